"""The two tasks that a worker is given: play some examples, or shrink a finding.

An example is a pure function of the search, its number and its round's aims. Hypothesis reads its choices
from bytes that follow from the first two, so it does not matter which process plays an example, nor what that
process played before.
"""

import functools
import random
from collections import Counter
from collections.abc import Sequence
from typing import Any, cast

import attrs
from hypothesis import Verbosity, settings
from hypothesis.stateful import get_state_machine_test

from ...emulator.codes import MODEL_VERSION
from ...emulator.errors import BadInput
from ..accepted import AcceptedFailure
from ..base import PropertyBroken
from ..registry import SITE_RULES
from ..running.outcome import Outcome
from ..running.player import play
from ..scenarios.scenario import Bounds, Inject, Scenario, Trace
from . import findings
from .findings import Finding, FindingKind
from .machine import RULES_AN_EXAMPLE, PoolMachine
from .moves import drawn_faults
from .reach import Reach
from .shrinking import Spent, shrink
from .steering import Aim, purpose, way
from .whole_workload import shrink_faults, with_faults

RERUN_EVERY = 20
# The random bytes given to Hypothesis for one example: about ten times what it reads.
_CHOICE_BYTES = 8192
# How many runs one shrink may use; a large run counts as several. Known behaviour gets few.
_SHRINK_RUNS = {"failure": 250, "crash": 100, "known": 25}
_MESSAGES_A_RUN = 2000
_SETTINGS = settings(
    settings.get_profile("default"),
    database=None,
    stateful_step_count=RULES_AN_EXAMPLE,
    verbosity=Verbosity.quiet,
)


@attrs.frozen(kw_only=True)
class Search:
    """The settings that decide a campaign's examples. Without a scenario, the pools are drawn too."""

    scenario: Scenario | None = None
    quirks: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()  # none means all
    properties: tuple[str, ...] = ()  # none means all
    bounds: Bounds | None = None  # of the pools that are drawn
    seed: int = 0
    exhaustive: bool = False
    transport: str = "loopback"
    rules: tuple[str, ...] = ()  # the site's rules, for pools that are drawn; a scenario has its own
    busy_s: float = 0  # how long the scenario's jobs take with no fault

    def as_written(self, *first: Inject) -> Scenario:
        """The user's scenario with its own steps, less the faults that the search leaves out."""
        scenario = self.scenario
        assert scenario is not None
        steps = [
            step
            for step in scenario.steps
            if self.exhaustive or not (self.faults and isinstance(step, Inject)) or step.fault in self.faults
        ]
        return attrs.evolve(
            scenario,
            steps=(*first, *steps),
            quirks=tuple(dict.fromkeys((*scenario.quirks, *self.quirks))),
            properties=self.properties or scenario.properties,
            also_properties=() if self.properties else scenario.also_properties,
        )

    def keeps_workload(self, number: int) -> bool:
        """Return whether this example is for the scenario's rules: every other one, or all if only they
        count."""
        has_rules = self.scenario is not None and bool(self.scenario.rules)
        return has_rules and (number % 2 == 1 or self.properties == (SITE_RULES,))


@attrs.define
class Tally:
    examples: int = 0
    reruns: int = 0
    seconds: float = 0  # virtual
    messages: int = 0
    faults: Counter[str] = attrs.Factory(Counter)
    properties: Counter[str] = attrs.Factory(Counter)
    exemptions: Counter[str] = attrs.Factory(Counter)  # by property: the lapses that a fault explained
    reach: Counter[str] = attrs.Factory(Counter)  # the examples that reached each target of `reach`
    ways: Counter[str] = attrs.Factory(Counter)  # see `steering.way`

    def add(self, other: "Tally") -> None:
        self.examples += other.examples
        self.reruns += other.reruns
        self.seconds += other.seconds
        self.messages += other.messages
        self.faults.update(other.faults)
        self.properties.update(other.properties)
        self.exemptions.update(other.exemptions)
        self.reach.update(other.reach)
        self.ways.update(other.ways)


# An example's number, and in an exhaustive search its fault.
Example = tuple[int, Inject | None]


def explore(
    search: Search, examples: Sequence[Example], aims: tuple[Aim, ...] = ()
) -> tuple[Tally, list[Finding]]:
    tally = Tally(examples=len(examples))
    found: list[Finding] = []
    result: Outcome | Finding | None
    bundles: tuple[str, ...]
    for number, fault in examples:
        reach, bundles = Reach(), ()
        if search.scenario is not None and (number == 0 or fault is not None):
            result = _play(search.as_written(*filter(None, [fault])), search.transport, number, reach)
        elif search.keeps_workload(number):
            names, seed = drawn_faults(search.faults), f"{search.seed} {number}"
            result = _play(
                with_faults(search.as_written(), names, search.busy_s, seed), search.transport, number, reach
            )
        else:
            result = _drawer().play(search, number, aims, reach)
            bundles = _drawer().bundles
            if search.rules and isinstance(result, Outcome):
                result = _play(attrs.evolve(result.scenario, rules=search.rules), search.transport, number)
        tally.reach.update(reach.counts())
        tally.ways.update(way(state, bundle) for state in reach.entered for bundle in bundles)
        if isinstance(result, Finding):
            found.append(result)
        elif result is not None:
            tally.add(
                Tally(
                    0, 0, result.seconds, result.pool.network.delivered, *result.coverage, result.exemptions
                )
            )
            found += findings.violations(result, number)
            if number % RERUN_EVERY == 1:  # number 0 may be a large scenario, as the user wrote it
                tally.reruns += 1
                trace = Trace(result.scenario, MODEL_VERSION, result.digest)
                found += filter(None, [_rerun(trace, findings.observed(result), number)])
    return tally, found


def _play(scenario: Scenario, transport: str, number: int, reach: Reach | None = None) -> Outcome | Finding:
    try:
        return play(scenario, transport, prepare=reach.watch if reach else None)
    except BadInput:
        raise
    except Exception as error:
        return findings.crash(error, scenario, number)


def _rerun(trace: Trace, events: Sequence[str], number: int) -> Finding | None:
    """Replay a trace on the memory transport, and return a finding if it differs from the first run."""
    again = _play(trace.scenario, "memory", number)
    return again if isinstance(again, Finding) else findings.divergence(trace, events, again, number)


class _Drawer:
    """Runs PoolMachine on given random bytes. It is made once, because Hypothesis is slow to set it up."""

    def __init__(self) -> None:
        test: Any = get_state_machine_test(cast(type[PoolMachine], self._new_machine), settings=_SETTINGS)
        self._fuzz = test.hypothesis.fuzz_one_input

    def _new_machine(self) -> PoolMachine:
        self._machine = machine = PoolMachine()
        search = self._search
        machine.scenario, machine.quirks, machine.transport = search.scenario, search.quirks, search.transport
        machine.faults, machine.properties, machine._bounds = search.faults, search.properties, search.bounds
        machine._purpose, machine._reach = self._purpose, self._reach
        return machine

    @property
    def bundles(self) -> tuple[str, ...]:
        """Those of the last example."""
        return self._machine._opening.bundles if self._machine.played() else ()

    def play(
        self, search: Search, number: int, aims: tuple[Aim, ...], reach: Reach
    ) -> Outcome | Finding | None:
        """Play the example with this number. Return None if a strategy rejected it."""
        self._search, self._reach = search, reach
        self._purpose = purpose(search.seed, number, aims, search.scenario is None)
        try:
            self._fuzz(random.Random(f"{search.seed} {number}").randbytes(_CHOICE_BYTES))
        except PropertyBroken:
            pass
        except BadInput:
            raise
        except Exception as error:
            played = self._machine.played()
            if played is None:
                raise
            return findings.crash(error, played, number)
        return self._machine.outcome


_drawer = functools.cache(_Drawer)


def reduce(finding: Finding, accepted: Sequence[AcceptedFailure] = ()) -> Finding:
    """Shrink a finding to as few steps as possible. Return a divergence if its steps do not repeat it."""
    kind, trace, number = finding.kind, finding.trace, finding.example
    if trace.digest is not None and (different := _rerun(trace, finding.events, number)):
        return different
    best, runs = finding, _SHRINK_RUNS[kind.verdict]

    def still_fails(scenario: Scenario) -> bool:
        nonlocal best, runs
        if runs <= 0:
            raise Spent
        runs -= 1
        try:
            result = _play(scenario, "memory", number)
        except BadInput:
            return False
        if isinstance(result, Finding):
            found = [result]
        else:
            runs -= result.pool.network.delivered // _MESSAGES_A_RUN
            every = findings.violations(result, number)
            found = [new for one in every if (new := findings.unaccepted(one, accepted))]
        for same in (other for other in found if _cause(other) == _cause(finding)):
            best = same
            return True
        return False

    if kind.property == SITE_RULES and not trace.scenario.generated:
        shrink_faults(trace.scenario, still_fails)
    else:
        shrink(trace.scenario, still_fails)
    return attrs.evolve(best, shrunk=True)


def _cause(finding: Finding) -> tuple[FindingKind, str]:
    """Return what shrinking must preserve, so that a new failure cannot turn into known behaviour."""
    violation = finding.trace.violation
    return finding.kind, violation.known if violation else ""
