"""The arithmetic of group quotas, as plain functions over a tree. The rules are those of GroupEntry.cpp.

Quotas flow down from the root. Each group is allocated what it asks for, up to its quota. What is left over
is surplus: it goes first to the group's siblings that accept surplus, and what they do not want goes up to
the parent. The negotiator cuts a group's allowance to a whole number, so the order of the floating-point
operations here matters, and follows HTCondor's.
"""

import math
from collections.abc import Callable, Iterator

import attrs

from ...config.groups import Group


@attrs.define(eq=False)
class Share:
    """One group's figures, in slot weight. Those without `subtree` leave out the group's children."""

    group: Group
    children: list["Share"]
    quota: float = 0
    subtree_quota: float = 0
    demand: float = 0  # the running and idle jobs of its submitters
    allocated: float = 0
    unmet: float = 0  # the demand that has not been allocated
    subtree_unmet: float = 0  # with that of the children that accept surplus
    served_at: float = 0  # when it last got a remainder, or wanted none
    subtree_served_at: float = 0
    got_remainder: bool = False

    def subtree(self) -> Iterator["Share"]:
        yield self
        for child in self.children:
            yield from child.subtree()

    def takers(self) -> list["Share"]:
        """The children that want surplus and may have it."""
        return [child for child in self.children if child.group.accepts_surplus and child.subtree_unmet > 0]


def grow(group: Group) -> Share:
    return Share(group, [grow(child) for child in group.children.values()])


def assign_quotas(share: Share, quota: float, oversubscribe: bool) -> None:
    """Divide a subtree's quota. Static quotas come first, and the dynamic ones are fractions of the rest."""
    share.subtree_quota = quota
    static = sum(child.group.quota for child in share.children if child.group.static)
    dynamic = sum(child.group.quota for child in share.children if not child.group.static)
    for_static = static if oversubscribe else min(static, quota)
    for_dynamic = max(0, quota - for_static)
    given = 0.0
    for child in share.children:
        scale = for_static / (static or 1) if child.group.static else for_dynamic / max(dynamic, 1)
        assign_quotas(child, child.group.quota * scale if quota > 0 else 0, oversubscribe)
        given += child.subtree_quota
    share.quota = quota if oversubscribe and share.group.parent else max(0, quota - given)


def allocate(share: Share) -> float:
    """Meet the subtree's unmet demand from its quotas and their surplus. Return the surplus that is left."""
    share.allocated = min(share.unmet, share.quota)
    share.unmet = share.subtree_unmet = share.unmet - share.allocated
    surplus = share.quota - share.allocated
    for child in share.children:
        surplus += allocate(child)
        if child.group.accepts_surplus:
            share.subtree_unmet += child.subtree_unmet
    return _spread_surplus(share, surplus) if share.children else surplus


def _spread_surplus(share: Share, surplus: float) -> float:
    """The group's own submitters compete with its children: first by quota, then in equal parts."""
    if surplus <= 0 or share.subtree_unmet <= 0:
        return max(0, surplus)
    takers = share.takers()
    wanted = [*(child.subtree_unmet for child in takers), share.unmet]
    if surplus >= share.subtree_unmet:
        given, left = wanted, surplus - share.subtree_unmet
    else:
        given = [0.0] * len(wanted)
        left = _in_proportion(
            surplus, [*(child.subtree_quota for child in takers), share.quota], wanted, given
        )
        left = _in_proportion(left, [1.0] * len(wanted), wanted, given)
    _hand_down(share, takers, given, _spread_surplus)
    return left


def _in_proportion(surplus: float, weights: list[float], wanted: list[float], given: list[float]) -> float:
    """Move surplus from `wanted` to `given` in proportion to the weights. Return what nobody takes."""
    while surplus > 0:
        open_ = [index for index, amount in enumerate(wanted) if amount > 0]
        total = sum(weights[index] for index in open_)
        if total <= 0:
            return surplus
        offers = {index: surplus * (weights[index] / total) for index in open_}
        all_taken = all(offer <= wanted[index] for index, offer in offers.items())
        taken = {index: min(offer, wanted[index]) for index, offer in offers.items()}
        for index, amount in taken.items():
            given[index] += amount
            wanted[index] -= amount
        surplus = 0 if all_taken else surplus - sum(taken.values())
    return 0


def _hand_down(
    share: Share, takers: list[Share], given: list[float], spread: Callable[[Share, float], float]
) -> None:
    """`given` has an amount for each taker, and last the amount for the group's own submitters."""
    for child, amount in zip(takers, given, strict=False):
        if amount > 0:
            spread(child, amount)
    share.allocated += given[-1]
    share.unmet -= given[-1]
    share.subtree_unmet = max(0, share.subtree_unmet - sum(given))


def recover_remainders(share: Share) -> float:
    """Without slot weights, round allocations down and deal the fractions out as whole slots."""
    surplus = share.allocated - math.floor(share.allocated)
    share.allocated = math.floor(share.allocated)
    share.unmet = share.subtree_unmet = math.floor(share.unmet + surplus + 0.5)
    share.subtree_served_at = share.served_at if share.unmet > 0 else math.inf
    for child in share.children:
        surplus += recover_remainders(child)
    for child in share.takers():
        share.subtree_unmet += child.subtree_unmet
        share.subtree_served_at = min(share.subtree_served_at, child.subtree_served_at)
    return _deal(share, surplus) if share.children else surplus


def _deal(share: Share, surplus: float) -> float:
    """Deal out whole slots round robin, starting with whoever was served longest ago."""
    takers = share.takers()
    wanted = [*(child.subtree_unmet for child in takers), share.unmet]
    keys = [(child.subtree_served_at, -child.subtree_quota, -child.subtree_unmet) for child in takers]
    keys.append((share.served_at, -share.quota, -share.unmet))
    given, members = [0.0] * len(wanted), [*takers, share]
    order = sorted(range(len(wanted)), key=keys.__getitem__)
    while surplus >= 1 and (order := [index for index in order if wanted[index] > 0]):
        most = max(1, math.floor(surplus / len(order)))
        for index in order:
            amount = min(wanted[index], most)
            given[index] += amount
            wanted[index] -= amount
            surplus -= amount
            members[index].got_remainder = True
            if surplus < most:
                break
    _hand_down(share, takers, given, _deal)
    return surplus
