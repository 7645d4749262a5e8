"""Reducing a failing scenario to what matters: fewer steps first, then fewer hosts, jobs, settings and
seconds.

This works on the scenario, not on Hypothesis's choices: one step can go without redrawing all that follows,
and a scenario that was never drawn can be reduced as well. The effort is a number of runs and never a time,
so the result is the same on any machine.
"""

import contextlib
import itertools
import math
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import attrs

from ...emulator.spec import HostSpec, JobGroup, Program
from ..scenarios.scenario import Inject, Run, Scenario, Step, is_submit
from ..scenarios.workload import assembled
from .jobs import PLAIN

T = TypeVar("T")
_ACTION = re.compile(r"(condor_(?:hold|release|rm|vacate_job)) [\d.]+")
_SHARING = "FILESYSTEM_DOMAIN"


class Spent(Exception):
    """No more runs are allowed."""


def shrink(scenario: Scenario, still_fails: Callable[[Scenario], bool]) -> Scenario:
    """Return the smallest scenario found for which `still_fails` is true.

    `still_fails` may raise Spent to end the search. A user's own hosts, config and submit commands are kept.
    """
    shrinker = _Shrinker(scenario, still_fails)
    with contextlib.suppress(Spent):
        shrinker.reduce()
    return shrinker.best


def _with(items: Sequence[T], index: int, item: T) -> tuple[T, ...]:
    return (*items[:index], item, *items[index + 1 :])


class _Shrinker:
    def __init__(self, scenario: Scenario, still_fails: Callable[[Scenario], bool]) -> None:
        self.best = scenario
        self._still_fails = still_fails
        self._tried: set[str] = set()

    def reduce(self) -> None:
        passes = [
            self._steps,
            self._arrivals,
            self._job_counts,
            self._times,
            self._pairs_of_steps,
            self._step_details,
        ]
        if self.best.generated:
            passes[1:1] = [self._hosts]
            passes += [self._submit_commands, self._settings, self._host_details, self._programs]
        before = None
        while before != self.best:
            before = self.best
            for reduce in passes:
                reduce()

    def _try(self, **changes: object) -> bool:
        candidate = _without_unused_files(attrs.evolve(self.best, **changes))  # type: ignore[arg-type]
        key = repr(candidate)
        if candidate == self.best or key in self._tried:
            return False
        self._tried.add(key)
        if self._still_fails(candidate):
            self.best = candidate
        return self.best is candidate

    def _drop(self, items: Iterable[T], keep_only: Callable[[list[T]], bool]) -> None:
        """Drop all the items, or failing that halves, quarters and so on, from the end."""
        kept = list(items)
        size = len(kept)
        while size:
            for end in range(len(kept), 0, -size):
                fewer = kept[: max(0, end - size)] + kept[end:]
                if keep_only(fewer):
                    kept = fewer
            size = min(size // 2, len(kept))

    def _steps(self) -> None:
        self._drop(self.best.steps, lambda steps: self._try(steps=tuple(steps)))

    def _arrivals(self) -> None:
        """Drop arrivals of a workload, unless rules judge it whole. A step may submit the first one again."""
        if (workload := self.best.workload) and not self.best.rules:
            first = workload.arrivals[:1]
            self._drop(
                workload.arrivals[1:],
                lambda kept: self._try(workload=assembled(workload.kinds, (*first, *kept))),
            )

    def _pairs_of_steps(self) -> None:
        """Drop steps that cannot be dropped one at a time.

        A hold and its release must go together. Steps that only fill the time before a later submit can go if
        every later step is moved earlier.
        """
        for first in reversed(range(1, len(self.best.steps))):
            steps = self.best.steps
            if first < len(steps):
                self._try(steps=_moved(steps[first:], 0, steps[first].at))
        steps = self.best.steps
        for pair in itertools.combinations(range(len(steps)), 2) if 3 < len(steps) < 12 else ():
            if self._try(steps=tuple(step for index, step in enumerate(steps) if index not in pair)):
                return

    def _times(self) -> None:
        for index in range(len(self.best.steps)):
            steps = self.best.steps
            previous = steps[index - 1].at if index else 0
            gap = steps[index].at - previous
            for shorter in 0, 1, 5, 30, gap / 4, gap / 2, gap:
                at = math.floor(previous + shorter)
                if previous <= at < steps[index].at and self._try(
                    steps=_moved(steps, index, steps[index].at - at)
                ):
                    break

    def _step_details(self) -> None:
        for index, step in enumerate(self.best.steps):
            for plainer in _plainer_steps(step):
                if self._try(steps=_with(self.best.steps, index, plainer)):
                    break

    def _hosts(self) -> None:
        """Try dropping each host that no step names, except the central manager."""
        for host in reversed(self.best.hosts):
            if "manager" not in host.roles and host.name not in repr(self.best.steps):
                self._try(hosts=tuple(other for other in self.best.hosts if other is not host))

    def _change_hosts(self, change: Callable[[HostSpec], HostSpec]) -> bool:
        return self._try(hosts=tuple(map(change, self.best.hosts)))

    def _settings(self) -> None:
        """Drop settings, except the two domains: a pool without them is more unusual, not simpler."""
        knobs = {knob: None for host in self.best.hosts for knob in host.settings}
        fixed = ["UID_DOMAIN", _SHARING]
        self._drop(
            (knob for knob in knobs if knob not in fixed),
            lambda kept: self._change_hosts(lambda host: _keeping(host, kept + fixed)),
        )

    def _host_details(self) -> None:
        def unshared(host: HostSpec) -> HostSpec:
            return attrs.evolve(_keeping(host, set(host.settings) - {_SHARING}), mounts=())

        self._change_hosts(unshared)
        if "transfer_input_files" not in repr(self.best.submits):
            self._change_hosts(lambda host: attrs.evolve(host, files=()))
        first = self.best.hosts[0]
        domain = {knob: value for knob, value in first.settings.items() if knob == "UID_DOMAIN"}
        self._change_hosts(
            lambda host: attrs.evolve(host, settings=host.settings | domain, users=first.users)
        )

    def _groups(self) -> Iterator[tuple[str, int]]:
        """Yield (submit file, index) for each job group, skipping files that are dropped meanwhile."""
        for name in list(self.best.submits):
            yield from ((name, index) for index in range(len(self.best.submits.get(name, ()))))

    def _try_group(self, name: str, index: int, group: JobGroup) -> bool:
        submits = self.best.submits
        return name in submits and self._try(submits={**submits, name: _with(submits[name], index, group)})

    def _job_counts(self) -> None:
        for name, index in self._groups():
            group = self.best.submits[name][index]
            for count in 1, 2, group.count // 2:
                if 0 < count < group.count and self._try_group(name, index, attrs.evolve(group, count=count)):
                    break

    def _submit_commands(self) -> None:
        for name, index in self._groups():
            self._commands_of(name, index, self.best.submits[name][index])

    def _commands_of(self, name: str, index: int, group: JobGroup) -> None:
        plain = PLAIN | {"executable": group.commands["executable"]}
        self._drop(
            (item for item in group.commands.items() if item not in plain.items()),
            lambda kept: self._try_group(name, index, attrs.evolve(group, commands=plain | dict(kept))),
        )

    def _programs(self) -> None:
        for name, program in self.best.programs.items():
            plain = Program(seconds=program.seconds, stdout=program.stdout)
            self._try(programs={**self.best.programs, name: plain})


def _keeping(host: HostSpec, knobs: Iterable[str]) -> HostSpec:
    kept = set(knobs)
    return attrs.evolve(host, settings={knob: value for knob, value in host.settings.items() if knob in kept})


def _moved(steps: Sequence[Step], first: int, earlier_s: float) -> tuple[Step, ...]:
    return (*steps[:first], *(attrs.evolve(step, at=step.at - earlier_s) for step in steps[first:]))


def _plainer_steps(step: Step) -> Iterator[Step]:
    if isinstance(step, Inject):
        for lasts in 5, 15, 60:
            if step.lasts is not None and lasts < step.lasts:
                yield attrs.evolve(step, lasts=lasts)
        for field in step.fields:
            yield attrs.evolve(
                step, fields={name: step.fields[name] for name in step.fields if name != field}
            )
    elif isinstance(step, Run) and (action := _ACTION.fullmatch(step.run)):
        yield attrs.evolve(step, run=f"{action[1]} -all")  # -all depends on no earlier submit


def _without_unused_files(scenario: Scenario) -> Scenario:
    """Drop the submit files and programs that no step uses. That cannot change the run."""
    if not scenario.generated:
        return scenario
    lines = [step.run for step in scenario.steps if isinstance(step, Run) and is_submit(step)]
    used = [shlex.join(shlex.split(line)[1:]) for line in lines]
    submits = {name: file for name, file in scenario.submits.items() if name in used}
    executables = [group.commands["executable"] for file in submits.values() for group in file]
    programs = {name: program for name, program in scenario.programs.items() if name in executables}
    return attrs.evolve(scenario, submits=submits, programs=programs)
