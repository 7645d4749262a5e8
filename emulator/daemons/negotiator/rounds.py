"""The order in which groups negotiate in a cycle, and how much each may hold.

A cycle has up to GROUP_QUOTA_MAX_ALLOCATION_ROUNDS rounds. Each allocates the pool anew, and lets the groups
negotiate in the order of GROUP_SORT_EXPR. A group that did not use its allocation asks for no more in the
next round, so that the rest becomes surplus. Within a round, allowances rise in steps of
GROUP_QUOTA_ROUND_ROBIN_RATE, which by default is one step.
"""

import functools
import math
from collections.abc import Iterator, Mapping

from ...classads.ads import Ad, string
from ...classads.evaluation import evaluate, number, reads_clock
from ...config.groups import Group, Groups
from ...config.settings import Config
from . import quotas
from .accountant import Accountant
from .quotas import Share

_LAST = 3.4028234663852886e38  # the sort key of a group for which GROUP_SORT_EXPR gives no number
_MOST_REMEMBERED = 1024


class Rounds:
    """Lives from one reconfig to the next, because the round robin remembers who was served last."""

    def __init__(self, config: Config, accountant: Accountant) -> None:
        self._config, self._accountant = config, accountant
        self.groups = config.derived(Groups)
        self._root = quotas.grow(self.groups.root)
        by_group = {share.group: share for share in self._root.subtree()}
        self.shares = {group: by_group[group] for group in self.groups.all}
        self._limited_by = {
            share: [one for one in group.lineage() if not one.accepts_surplus]
            for group, share in self.shares.items()
        }
        self.allowed: dict[Group, int] = {}  # the most that each group was let hold in the last cycle
        self._sort_keys: dict[Group, float] = {}
        if (sort_expr := config.expr("GROUP_SORT_EXPR")) is None:
            raise config.refuse("GROUP_SORT_EXPR", "is empty, so the negotiator would exit")
        self._sort_expr, self._sorts_by_clock = sort_expr, reads_clock(sort_expr, {})
        self._weighs_slots = config.bool("NEGOTIATOR_USE_SLOT_WEIGHTS")
        self._pool: float | None = None  # what the quotas were last assigned from
        # From one cycle to the next, most groups' figures stay as they were.
        self._sort_key = functools.lru_cache(maxsize=_MOST_REMEMBERED)(self._evaluate_sort_key)
        self._allocations: dict[tuple[float, ...], list[tuple[float, float]]] = {}

    def allowances(self, pool: float, demand: Mapping[Group, float], now: int) -> Iterator[tuple[Group, int]]:
        """Yield a group and the weight that it may hold. It negotiates before the next is drawn."""
        config, root, shares, usage = self._config, self._root, self.shares.values(), self._usage
        if pool != self._pool or root.group.autoregroup:
            self._pool, self._allocations = pool, {}
            quotas.assign_quotas(root, pool, config.bool("NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION"))
        for share in shares:
            share.demand = share.unmet = demand.get(share.group, 0)
        self.allowed = dict.fromkeys(self.shares, 0)
        for _ in range(max(1, config.int("GROUP_QUOTA_MAX_ALLOCATION_ROUNDS"))):
            self._allocate(pool)
            yield from self._round(now)
            all_used = True
            for share in shares:
                if (held := usage(share)) >= share.allocated:
                    share.unmet += share.allocated
                else:
                    share.unmet, all_used = held, False
            if all_used:
                break
        for share in shares:
            if share.got_remainder or share.unmet <= 0:
                share.served_at = now

    def _usage(self, share: Share) -> float:
        return self._accountant.group_usage(share.group)

    def _allocate(self, pool: float) -> None:
        shares = self.shares.values()
        if not self._weighs_slots:
            for share in shares:
                share.got_remainder = False
            quotas.allocate(self._root)
            quotas.recover_remainders(self._root)
        # With autoregroup, the root's quota is larger from the second round on.
        elif known := self._allocations.get(wanted := (self._root.quota, *[one.unmet for one in shares])):
            for share, (allocated, unmet) in zip(shares, known, strict=True):
                share.allocated, share.unmet = allocated, unmet
        else:
            quotas.allocate(self._root)
            if len(self._allocations) >= _MOST_REMEMBERED:
                self._allocations.clear()
            self._allocations[wanted] = [(share.allocated, share.unmet) for share in shares]
        if self._root.group.autoregroup:
            self._root.quota = self._root.allocated = pool

    def _round(self, now: int) -> Iterator[tuple[Group, int]]:
        config, groups = self._config, self.groups
        held = {share: self._usage(share) for share in self.shares.values()}
        widest = max(
            max(0, (share.allocated if groups.any_accepts_surplus else share.quota) - usage)
            for share, usage in held.items()
        )
        time = now if self._sorts_by_clock else 0
        self._sort_keys = {
            share.group: self._sort_key(share.group, share.quota, share.allocated, usage, time)
            for share, usage in held.items()
        }
        last = groups.root if groups.root.autoregroup else None
        order = sorted(held, key=lambda share: (share.group is last, self._sort_keys[share.group]))
        step, reached = max(1, config.float("GROUP_QUOTA_ROUND_ROBIN_RATE")), 0.0
        while True:
            reached = min(reached + step, widest)
            for share in order:
                if share.allocated <= 0:
                    continue
                if held[share] >= share.allocated and not config.bool("NEGOTIATOR_CONSIDER_PREEMPTION"):
                    self.allowed[share.group] = max(self.allowed[share.group], int(share.allocated))
                    continue
                allowance = self._allowance(share, held[share], reached / widest if widest else 0)
                self.allowed[share.group] = max(self.allowed[share.group], allowance)
                yield share.group, allowance
            if reached >= widest:
                return

    def _evaluate_sort_key(
        self, group: Group, quota: float, allocated: float, usage: float, now: int
    ) -> float:
        ad = {
            "AccountingGroup": string(group.name),
            "GroupQuota": float(quota),
            "GroupResourcesAllocated": float(allocated),
            "GroupResourcesInUse": float(usage),
        }
        return number(evaluate(self._sort_expr, ad, now=now), _LAST)

    def _allowance(self, share: Share, held: float, progress: float) -> int:
        """`held` is the group's usage when the round began, and `progress` how far the round robin is."""
        target = max(share.allocated, share.quota)
        allowance = min(target, held + (target - held) * progress) if target > held else target
        if not self._weighs_slots:
            allowance = math.floor(allowance)
        if self._config.bool("NEGOTIATOR_STRICT_ENFORCE_QUOTA"):
            rooms = [self._room(group) for group in self._limited_by[share]]
            allowance = min([allowance - held, *rooms]) + held
        return int(allowance)

    def _room(self, group: Group) -> float:
        """How much the group and its descendants together may still take."""
        share = self.shares[group]
        most = group.quota if group.static else share.subtree_quota
        return max(0, most - sum(map(self._usage, share.subtree())))

    def quota_ad(self, group: Group) -> Ad:
        """The attributes that condor_userprio shows for a group, beside its usage."""
        share = self.shares[group]
        return {
            "EffectiveQuota": float(share.quota),
            "ConfigQuota": float(group.quota),
            "SubtreeQuota": float(share.subtree_quota),
            "GroupSortKey": float(self._sort_keys.get(group, 0)),
            "SurplusPolicy": "regroup" if group.autoregroup else "byquota" if group.accepts_surplus else "no",
            "Requested": float(share.demand),
        }
