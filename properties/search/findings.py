"""What a search finds in a run, and whether a second run of the same steps agrees with the first."""

import itertools
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import attrs

from ...emulator.codes import MODEL_VERSION
from ..accepted import AcceptedFailure
from ..running.outcome import Outcome
from ..scenarios.scenario import Scenario, Trace, Violation

EMULATOR_FAULT = "emulator-fault"


class Kind(NamedTuple):
    """Findings of one kind are merged, and the shortest is kept."""

    verdict: Literal["failure", "known", "crash", "divergence"]
    property: str = ""
    cause: str = ""  # the kind of known behaviour, or where the emulator raised

    def file_stem(self) -> str:
        return {"failure": self.property, "known": f"known-{self.cause}"}.get(self.verdict, EMULATOR_FAULT)


@attrs.frozen
class Finding:
    kind: Kind
    example: int
    trace: Trace
    message: str
    events: tuple[str, ...] = ()  # what the digest covers, to name the first that a replay changes
    shrunk: bool = False
    alike: tuple[Violation, ...] = ()  # all of this kind in the run, of which the trace names one

    @property
    def steps(self) -> int:
        return len(self.trace.scenario.steps)

    @property
    def rank(self) -> tuple[int, bool, int]:
        """The least is the best, whatever the order in which findings arrive."""
        return self.steps, not self.shrunk, self.example


def observed(outcome: Outcome) -> tuple[str, ...]:
    return tuple(repr(event) for event in outcome.pool.journal.events if event.observable)


def violations(outcome: Outcome, example: int) -> Iterator[Finding]:
    """The first of each kind."""
    kinds = {}
    for violation in reversed(outcome.violations):
        kinds[Kind("failure", violation.property)] = violation
    for violation in reversed(outcome.known):
        kinds[Kind("known", violation.property, violation.known)] = violation
    for kind, violation in kinds.items():
        trace = Trace(outcome.scenario, MODEL_VERSION, outcome.digest, violation)
        alike = tuple(one for one in outcome.violations if Kind("failure", one.property) == kind)
        yield Finding(kind, example, trace, violation.message, observed(outcome), alike=alike)


def unaccepted(finding: Finding, accepted: Sequence[AcceptedFailure]) -> Finding | None:
    """The finding, for the first of its violations that is not accepted; or None if all are."""
    if not (accepted and finding.alike):
        return finding
    for violation in finding.alike:
        failure = AcceptedFailure.of(violation, finding.trace.scenario)
        if not any(entry.covers(failure) for entry in accepted):
            trace = attrs.evolve(finding.trace, violation=violation)
            return attrs.evolve(finding, trace=trace, message=violation.message)
    return None


def crash(error: Exception, scenario: Scenario, example: int) -> Finding:
    """An exception in a daemon, a fault or a property."""
    origin = error.__cause__ or error
    frame = traceback.extract_tb(origin.__traceback__)[-1]
    cause = f"{type(origin).__name__} at {Path(frame.filename).name}:{frame.lineno}"
    message = "".join([f"{error}\n" if origin is not error else "", *traceback.format_exception(origin)])
    return Finding(Kind("crash", cause=cause), example, Trace(scenario, MODEL_VERSION, None), message.strip())


def divergence(trace: Trace, events: Sequence[str], again: Outcome, example: int) -> Finding | None:
    """None if the second run is the recorded one."""
    if again.digest == trace.digest:
        return None
    message = f"the same steps gave two runs, with digests {str(trace.digest)[:12]} and {again.digest[:12]}. "
    pairs = itertools.zip_longest(events, observed(again), fillvalue="nothing more")
    for number, (first, second) in enumerate(pairs, 1):
        if first != second:
            message += (
                f"The first event that differs is number {number}:\n  first: {first}\n  then:  {second}"
            )
            break
    else:
        message += "Their events agree; their jobs' output files differ."
    # There is no telling whether fewer steps would differ as well.
    return Finding(Kind("divergence"), example, trace, message, tuple(events), shrunk=True)
