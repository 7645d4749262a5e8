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


class FindingKind(NamedTuple):
    """What makes two findings the same. Of several findings of one kind, only the shortest is kept."""

    verdict: Literal["failure", "known", "crash", "divergence"]
    property: str = ""
    cause: str = ""  # the site's rule, the kind of known behaviour, or where the emulator raised

    def file_stem(self) -> str:
        return {"failure": self.property, "known": f"known-{self.cause}"}.get(self.verdict, EMULATOR_FAULT)


@attrs.frozen
class Finding:
    kind: FindingKind
    example: int
    trace: Trace
    message: str
    events: tuple[str, ...] = ()  # the events in the digest, kept to show where a replay differs
    shrunk: bool = False
    alike: tuple[Violation, ...] = ()  # the run's violations of this kind; the trace names one

    @property
    def steps(self) -> int:
        return len(self.trace.scenario.steps)

    @property
    def rank(self) -> tuple[int, bool, int]:
        """A sort key that puts the best finding first, whatever the order in which findings arrive."""
        return self.steps, not self.shrunk, self.example


def observed(outcome: Outcome) -> tuple[str, ...]:
    return tuple(repr(event) for event in outcome.pool.journal.events if event.observable)


def _failure(violation: Violation) -> FindingKind:
    return FindingKind("failure", violation.property, violation.rule)


def violations(outcome: Outcome, example: int) -> Iterator[Finding]:
    """Yield a finding for the first violation of each kind in the run."""
    kinds = {}
    for violation in reversed(outcome.violations):
        kinds[_failure(violation)] = violation
    for violation in reversed(outcome.known):
        kinds[FindingKind("known", violation.property, violation.known)] = violation
    for kind, violation in kinds.items():
        trace = Trace(outcome.scenario, MODEL_VERSION, outcome.digest, violation)
        alike = tuple(one for one in outcome.violations if _failure(one) == kind)
        yield Finding(kind, example, trace, violation.message, observed(outcome), alike=alike)


def unaccepted(finding: Finding, accepted: Sequence[AcceptedFailure]) -> Finding | None:
    """Return the finding, pointed at its first violation that is not accepted, or None if all are."""
    if not (accepted and finding.alike):
        return finding
    for violation in finding.alike:
        failure = AcceptedFailure.of(violation, finding.trace.scenario)
        if not any(entry.covers(failure) for entry in accepted):
            trace = attrs.evolve(finding.trace, violation=violation)
            return attrs.evolve(finding, trace=trace, message=violation.message)
    return None


def crash(error: Exception, scenario: Scenario, example: int) -> Finding:
    """Return the finding for an exception raised in a daemon, a fault or a property."""
    origin = error.__cause__ or error
    frame = traceback.extract_tb(origin.__traceback__)[-1]
    cause = f"{type(origin).__name__} at {Path(frame.filename).name}:{frame.lineno}"
    message = "".join([f"{error}\n" if origin is not error else "", *traceback.format_exception(origin)])
    return Finding(
        FindingKind("crash", cause=cause), example, Trace(scenario, MODEL_VERSION, None), message.strip()
    )


def divergence(trace: Trace, events: Sequence[str], again: Outcome, example: int) -> Finding | None:
    """Return a finding if the run `again` differs from the trace, else None."""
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
    # It is marked as shrunk, because a run that does not repeat cannot be shrunk.
    return Finding(FindingKind("divergence"), example, trace, message, tuple(events), shrunk=True)
