"""Advice is tried before it is given: the scenario is played again with the one change.

A run is a pure function of its scenario, so what a trial shows is what the user will see after that change.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import attrs

from ..emulator.errors import BadInput
from ..emulator.pool import Pool
from ..emulator.spec import JobGroup
from ..properties.player import play
from ..properties.scenario import Configure, Scenario
from .record import Record
from .wording import fate, listing

# What one explanation may spend on playing the scenario again. It is counted in messages, not in seconds,
# so that the same run always gets the same explanation.
_BUDGET_MESSAGES = 120_000
_LEAST_COST = _BUDGET_MESSAGES // 12


class Remedy(NamedTuple):
    """What to change. `variant` is the scenario with that change, where it can be made."""

    text: str
    variant: Scenario | None = None


class Finding(NamedTuple):
    """A cause, and the ways to remove it. A `suspect` is told only if one of them cures the run."""

    cause: str
    remedies: tuple[Remedy, ...] = ()
    suspect: bool = False


class Verdict(NamedTuple):
    cured: bool
    text: str


class Trials:
    def __init__(self, pool: Pool, allowed: bool = True) -> None:
        self._left = _BUDGET_MESSAGES // max(pool.network.delivered, _LEAST_COST) if allowed else 0

    def afford(self) -> bool:
        """Whether the scenario may be played once more, which is then paid for."""
        self._left -= 1
        return self._left >= 0

    def verdict(self, variant: Scenario | None, broken: str, job: str) -> Verdict | None:
        """Whether the change mends the `broken` property, and what becomes of the job. None if untried."""
        if variant is None or not self.afford():
            return None
        try:
            outcome = play(variant, "memory")
        except BadInput:
            return None  # a later step needs what the change took away
        still = [violation.property for violation in outcome.violations]
        if broken in still:
            return Verdict(False, f"{broken} still breaks")
        record = Record(variant, outcome.pool)
        text = f"{broken or 'all else'} holds, though {listing(still)} breaks" if still else "nothing breaks"
        if job in record.jobs:
            text += f", and job {record.label(job)} is {fate(record.jobs[job])}"
        return Verdict(True, text)


def with_knobs(scenario: Scenario, hosts: Iterable[str], knobs: Mapping[str, str]) -> Scenario:
    """The knobs hold from the start, in place of whatever those hosts' files and steps set."""
    names = set(hosts)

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


def with_account(scenario: Scenario, hosts: Iterable[str], user: str, uid: int) -> Scenario:
    names = set(hosts)
    changed = [
        attrs.evolve(host, users={user: uid} | host.users) if host.name in names else host
        for host in scenario.hosts
    ]
    return attrs.evolve(scenario, hosts=tuple(changed))


def with_commands(scenario: Scenario, like: JobGroup, commands: Mapping[str, str]) -> Scenario:
    """The commands stand in the submit file that `like` is part of."""
    spellings = {name.replace("_", "") for name in commands}

    def edited(group: JobGroup) -> JobGroup:
        kept = {name: value for name, value in group.commands.items() if name.replace("_", "") not in spellings}
        return attrs.evolve(group, commands={**kept, **commands})

    submits = {
        key: tuple(map(edited, groups)) if like in groups else groups for key, groups in scenario.submits.items()
    }
    return attrs.evolve(scenario, submits=submits)
