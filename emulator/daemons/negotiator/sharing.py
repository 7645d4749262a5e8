"""How a group's part of the pool is shared among its submitters: who gets a turn, and how much it may take.

The part is a pie, shared in inverse proportion to the submitters' priorities. They take turns, best first.
What one submitter leaves is shared again among the rest, in further spins, until nothing changes. In the
first spin, a submitter past its share may still have the slots that prefer its jobs by their RANK.
Submitters that are below their floor first get one spin to themselves.

Nothing here looks at a job or a slot. The caller plays each turn, and writes the result into it, before it
asks for the next.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import attrs

from ...config.groups import Group
from .accountant import Accountant
from .matching import Policy


class Submitter(NamedTuple):
    """One user's jobs at one schedd."""

    name: str
    host: str
    idle: int
    heard: int  # when the collector last heard of it, in Unix time
    demand: float  # its running and idle jobs, as group quotas count them


class Supply(NamedTuple):
    """What sharing needs to know of the slots."""

    size: float  # the weight of the whole pool, claimed or not
    for_quotas: float  # the same, but without slot weights a partitionable slot counts as its free cores
    smallest: float  # the weight of the lightest slot
    exhausted: Callable[[], bool]  # whether every slot on offer has been matched in this cycle


@attrs.define
class Turn:
    """One submitter's chance to get slots. Placing fills in the last three fields."""

    submitter: Submitter
    group: Group | None  # whose quota it negotiates under; None without groups, and for autoregroup
    limit: float  # the weight that the submitter may add to what it has
    limit_unclaimed: float  # the same for unclaimed slots, which the group's quota limits too
    ceiling: float  # the weight that it may add before it reaches its ceiling
    may_exceed: bool  # past the limit, it may still have slots whose RANK prefers its jobs
    used: float = 0
    used_unclaimed: float = 0
    wants_more: bool = False  # its share held it back, so it stays for the next spin

    def permits(self, cost: float) -> bool:
        """A submitter with any share left gets its first slot, however large."""
        return self.used + cost <= self.limit or self.used <= 0 < self.limit

    def permits_unclaimed(self, cost: float) -> bool:
        used, limit = self.used_unclaimed, self.limit_unclaimed
        return used + cost <= limit or used <= 0 < limit


class Pie(NamedTuple):
    """What is shared out: the whole pool, or as much as one group may hold."""

    supply: Supply
    accountant: Accountant
    policy: Policy
    group: Group | None = None
    allowance: float = math.inf

    def room(self) -> float:
        """The weight that the group may still add."""
        return max(0, self.allowance - self.accountant.group_usage(self.group)) if self.group else math.inf


def turns(pie: Pie, submitters: list[Submitter]) -> Iterator[Turn]:
    """Submitters that want no more are removed from the list, and so sit out the cycle's later rounds."""
    if not any(submitter.idle for submitter in submitters):
        return
    accountant = pie.accountant
    if needy := [
        one for one in submitters if accountant.usage(one.name) < accountant.account(one.name).floor
    ]:
        yield from _spins(pie, needy, to_floor=True)
    yield from _spins(pie, submitters, to_floor=False)


def below_ceiling(accountant: Accountant, submitter: str, smallest: float) -> float:
    """The weight that the submitter may add. It is 0 if even the pool's lightest slot is too heavy."""
    account = accountant.account(submitter)
    room = math.inf if account.ceiling < 0 else account.ceiling - int(account.weight)
    return room if room >= smallest else 0


def _spins(pie: Pie, submitters: list[Submitter], to_floor: bool) -> Iterator[Turn]:
    supply, accountant, policy = pie.supply, pie.accountant, pie.policy

    def limit(submitter: Submitter) -> float:
        due = math.inf if policy.ignores_priorities else shares[submitter.name]
        left = max(0, due - accountant.usage(submitter.name))
        return left if policy.preempts else min(left, room)

    def precedence(submitter: Submitter) -> tuple[object, ...]:
        """The better priority goes first, then the one with less of its share. The ad's time breaks ties."""
        usage = accountant.usage(submitter.name)
        due = usage + limit(submitter)
        satisfied = usage / due if due > 0 else math.inf
        return accountant.priority(submitter.name), satisfied, submitter.heard % 1009, submitter

    first = True
    while submitters:
        # As in HTCondor, the group's room is measured once a spin, so its submitters together can overshoot.
        may_exceed, room = first and policy.preempts, pie.room()
        priorities = {one.name: accountant.priority(one.name) for one in submitters}
        shares = fair_shares(priorities, min(supply.size, pie.allowance))
        whole = left = sum(map(limit, submitters))
        if whole <= 0 and not policy.preempts:
            return
        if first:
            submitters.sort(key=precedence)
        done = set()
        for submitter in submitters:
            if not may_exceed and pie.room() <= 0:
                break
            most = min(limit(submitter), left, accountant.account(submitter.name).floor if to_floor else left)
            ceiling = below_ceiling(accountant, submitter.name, supply.smallest)
            turn = Turn(submitter, pie.group, most, min(limit(submitter), room), ceiling, may_exceed)
            if submitter.idle and not first and turn.limit < supply.smallest:
                continue
            if submitter.idle and ceiling > 0:
                yield turn
                left -= turn.used
            if not turn.wants_more:
                done.add(submitter)
        submitters[:] = [submitter for submitter in submitters if submitter not in done]
        if to_floor or (left >= whole and not done) or supply.exhausted():
            return
        first = False


def fair_shares(priorities: Mapping[str, float], size: float) -> dict[str, float]:
    """Divide `size` in inverse proportion to the priorities."""
    worst = max(priorities.values())
    normal = sum(worst / priority for priority in priorities.values())
    return {name: worst / (priority * normal) * size for name, priority in priorities.items()}
