"""How the pool is shared out: who gets a turn, in what order, and how much each may take.

Groups form a tree, and each group's part of the pool is a pie. The pie is shared among the group's
submitters in inverse proportion to their priorities, and they take turns, best first. What one submitter
leaves is shared again among the rest, in further spins, until nothing changes. In the first spin, a submitter
past its share may still have the slots that prefer its jobs by their RANK.

Nothing here looks at a job or a slot. The caller plays each turn, and writes the result into it, before it
asks for the next.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import attrs

from .accountant import Accountant
from .matching import Policy


class Submitter(NamedTuple):
    """One user's jobs at one schedd."""

    name: str
    host: str
    idle: int
    heard: int  # when the collector last heard of it, in Unix time


class Group(NamedTuple):
    """A node of the tree, with the submitters that belong to it and to none of its children."""

    name: str
    submitters: Sequence[Submitter]
    children: Sequence["Group"] = ()


class Supply(NamedTuple):
    """What sharing needs to know of the slots."""

    size: float  # the weight of the whole pool, claimed or not
    smallest: float  # the weight of the lightest slot
    exhausted: Callable[[], bool]  # whether every slot on offer has been matched in this cycle


@attrs.define
class Turn:
    """One submitter's chance to get slots. Matching fills in the last three fields."""

    submitter: Submitter
    limit: float  # the weight that the submitter may add to what it has
    may_exceed: bool  # past the limit, it may still have slots whose RANK prefers its jobs
    used: float = 0
    used_unclaimed: float = 0
    wants_more: bool = False  # its share held it back, so it stays for the next spin

    def permits(self, used: float, cost: float) -> bool:
        """A submitter with any share left gets its first slot, however large."""
        return used + cost <= self.limit or used <= 0 < self.limit


def turns(group: Group, supply: Supply, accountant: Accountant, policy: Policy) -> Iterator[Turn]:
    """The turns of a group's subtree. The children go before the group's own submitters."""
    for child in group.children:
        yield from turns(child, supply, accountant, policy)
    yield from _spin(list(group.submitters), supply, accountant, policy)


def _spin(
    submitters: list[Submitter], supply: Supply, accountant: Accountant, policy: Policy
) -> Iterator[Turn]:
    def limit(submitter: Submitter) -> float:
        if policy.ignores_priorities:
            return math.inf
        return max(0, shares[submitter.name] - accountant.usage(submitter.name))

    def precedence(submitter: Submitter) -> tuple[object, ...]:
        """The better priority goes first, then the one with less of its share. The ad's time breaks ties."""
        usage = accountant.usage(submitter.name)
        due = usage + limit(submitter)
        satisfied = usage / due if due > 0 else math.inf
        return accountant.priority(submitter.name), satisfied, submitter.heard % 1009, submitter

    first = True
    while submitters:
        shares = fair_shares({one.name: accountant.priority(one.name) for one in submitters}, supply.size)
        pie = pie_left = sum(map(limit, submitters))
        if pie <= 0 and not policy.preempts:
            return
        if first:
            submitters.sort(key=precedence)
        staying = []
        for submitter in submitters:
            turn = Turn(submitter, min(limit(submitter), pie_left), first and policy.preempts)
            if submitter.idle and not first and turn.limit < supply.smallest:
                turn.wants_more = True
            elif submitter.idle:
                yield turn
                pie_left -= turn.used
            if turn.wants_more:
                staying.append(submitter)
        if (pie_left >= pie and len(staying) == len(submitters)) or supply.exhausted():
            return
        submitters, first = staying, False


def fair_shares(priorities: Mapping[str, float], size: float) -> dict[str, float]:
    """Divide `size` in inverse proportion to the priorities."""
    worst = max(priorities.values())
    normal = sum(worst / priority for priority in priorities.values())
    return {name: worst / (priority * normal) * size for name, priority in priorities.items()}
