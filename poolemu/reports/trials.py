"""Advice is tried before it is given: the scenario is played again with the one change.

A run is a pure function of its scenario, so what a trial shows is what the user will see after that change.
"""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import attrs

from ..emulator import codes, journal
from ..emulator.errors import BadInput, EmulatorError
from ..emulator.world.host import Host
from ..properties.running.player import play
from ..properties.scenarios.scenario import Configure, Run, Scenario
from .record import SETBACKS, Line, Record
from .wording import duration, fate, listing

# What one report may spend on playing the scenario again. It is counted in messages, not in seconds, so
# that the same run always gets the same explanation.
_BUDGET_MESSAGES = 240_000
_LEAST_COST = _BUDGET_MESSAGES // 12
# A trial waits for a running program this long, or twice as long as the run took.
_LEAST_HORIZON_S = 7 * 86400


class Remedy(NamedTuple):
    """A change to advise. `variant` is the scenario with that change, if the model can make it.

    A `last_resort` gives up one of the user's rules, so it is advised only if nothing else lets the job
    complete.
    """

    text: str
    variant: Scenario | None = None
    last_resort: bool = False
    stopgap: bool = False  # it leaves the cause in place, so it is listed after other remedies


class Quote(NamedTuple):
    """One of the user's lines, with the values that it saw."""

    line: Line
    saw: str = ""
    where: str = ""  # the hosts that read the line, if that matters


class Explanation(NamedTuple):
    """A cause, and the ways to remove it. A `suspect` is reported only if one of those cures the run."""

    cause: str
    remedies: tuple[Remedy, ...] = ()
    quotes: tuple[Quote, ...] = ()
    suspect: bool = False
    guess: bool = False  # a suspect that is left out if it could not be tried

    @property
    def gist(self) -> str:
        """The cause without its numbers and times, to recognise the same cause at another moment."""
        return re.sub(r"\b\d[\d,.]*(?: s\b|[dh] \d+[hm]\b)?", "", self.cause)


class TrialResult(NamedTuple):
    """What came of playing the scenario with one change."""

    cured: bool
    completed: bool  # the job completed
    text: str
    strands: bool  # the change leaves the job idle for good


class Trials:
    """Plays variants of a run's scenario, within a budget, and remembers the results."""

    def __init__(self, record: Record, may_play: bool = True) -> None:
        self._record = record
        self._left = _BUDGET_MESSAGES if may_play else 0
        self._played: list[tuple[Scenario, Record | None]] = []

    def result(self, variant: Scenario | None) -> Record | None:
        """Return the variant's run, or None if it cannot be played or the budget is spent."""
        if variant is None:
            return None
        for scenario, result in self._played:
            if scenario == variant:
                return result
        if self._left < max(self._record.pool.network.delivered, _LEAST_COST):
            return None
        horizon = min(variant.bounds.horizon, max(_LEAST_HORIZON_S, 2 * self._record.outcome.seconds))
        bounded = attrs.evolve(variant, bounds=attrs.evolve(variant.bounds, horizon=horizon))
        try:
            result = Record(play(bounded, "memory"))
        except (BadInput, EmulatorError):
            result = None  # the change makes a pool that cannot be played, which says nothing of this one
        self._left -= max(result.pool.network.delivered if result else 0, _LEAST_COST)
        self._played.append((variant, result))
        return result

    def verdict(self, variant: Scenario | None, broken: str, job: str) -> TrialResult | None:
        """Return whether the variant mends the `broken` property or, if none broke, helps the job.

        Returns None if the variant could not be tried.
        """
        after = self.result(variant)
        if not after:
            return None
        if job in after.outcome.unfinished and after.outcome.seconds < self._trouble_s(job):
            return None  # it stopped too soon to show anything
        still = [violation.promise() for violation in (*after.outcome.violations, *after.outcome.known)]
        if broken:
            cured = broken not in still
            text = f"{broken} holds, though {listing(still)} broke" if still else "nothing broke"
        else:
            cured = job in after.jobs and _fares_better(job, self._record, after)
            text = f"{listing(still)} broke" if still else ""
        ad = after.jobs.get(job)
        completed = ad is not None and ad["JobStatus"] == codes.COMPLETED
        lot = f"job {after.label(job)} {'' if completed else 'was '}{fate(ad)}" if ad else ""
        if job in after.outcome.unfinished:
            lot += f" when the trial stopped, at {duration(after.outcome.seconds)}"
        if completed and not broken and self._record.jobs[job]["JobStatus"] == codes.COMPLETED:
            now, before = (duration(record.spans(job)[-1].start) for record in (after, self._record))
            lot += f" at {now}, not {before}"
        return TrialResult(
            cured, completed, ", and ".join(filter(None, [text, lot])), self._strands(after, job)
        )

    def _trouble_s(self, job: str) -> float:
        """Return the second of the job's first setback in the original run."""
        return min((event.at for event in self._record.logged(job, codes.ABORTED, *SETBACKS)), default=0)

    def _strands(self, after: Record, job: str) -> bool:
        idle = job in after.jobs and after.jobs[job]["JobStatus"] == codes.IDLE
        ran = any(isinstance(event, journal.ProgramStarted) for event in self._record.by_job[job])
        return idle and ran and after.scenario.until is None and job not in after.outcome.unfinished


def _fares_better(job: str, before: Record, after: Record) -> bool:
    def stuck(record: Record) -> bool:
        ad = record.jobs[job]
        return ad["JobStatus"] in (codes.IDLE, codes.HELD, codes.REMOVED) or bool(ad.get("ExitCode"))

    def waited(record: Record) -> float:
        return sum(span.seconds for span in record.spans(job) if span.status in (codes.IDLE, codes.HELD))

    fewer = len(after.logged(job, *SETBACKS)) < len(before.logged(job, *SETBACKS))
    return not stuck(after) and (stuck(before) or fewer or waited(after) < waited(before) * 2 / 3)


def with_knobs(record: Record, hosts: Iterable[Host], knobs: Mapping[str, str]) -> Scenario:
    """Return the scenario with these knobs set on the hosts from the start, whatever their files and steps
    set.
    """
    scenario, names = record.scenario, {host.name for host in hosts}

    def others(settings: dict[str, str]) -> dict[str, str]:
        return {key: value for key, value in settings.items() if key.rpartition(".")[2] not in knobs}

    return attrs.evolve(
        scenario,
        hosts=tuple(
            attrs.evolve(host, settings={**others(host.settings), **knobs}) if host.name in names else host
            for host in scenario.hosts
        ),
        steps=tuple(
            attrs.evolve(step, settings=others(step.settings))
            if isinstance(step, Configure) and step.host in names
            else step
            for step in scenario.steps
        ),
    )


def with_commands(record: Record, job: str, commands: Mapping[str, str]) -> Scenario:
    """Return the scenario with these commands in the submit file that made the job."""
    spellings = {name.replace("_", "") for name in commands}
    like, submits = record.group(job), dict(record.scenario.submits)
    for key, groups in submits.items():
        if like in groups:
            kept = [
                {
                    name: text
                    for name, text in group.commands.items()
                    if name.replace("_", "") not in spellings
                }
                for group in groups
            ]
            submits[key] = tuple(
                attrs.evolve(group, commands={**own, **commands})
                for group, own in zip(groups, kept, strict=True)
            )
    return attrs.evolve(record.scenario, submits=submits)


def with_step(record: Record, step: Run) -> Scenario:
    """Return the scenario with one more step."""
    steps = sorted((*record.scenario.steps, step), key=lambda step: step.at)
    return attrs.evolve(record.scenario, steps=tuple(steps))


def with_line(record: Record, job: str, host: Host, line: Line, value: str) -> Scenario:
    """Return the scenario with a new value for the line, on every host that reads it.

    A name in capitals is a knob, and any other a submit command.
    """
    if not line.name.isupper():
        return with_commands(record, job, {line.name: value})
    readers = [other for other in record.pool.hosts.values() if line.origin in other.origins.values()]
    return with_knobs(record, [host, *readers], {line.name: value})
