"""The totals of the pool that each cycle starts from. They are kept up to date as slots come and go."""

from collections.abc import Iterable
from typing import TypeVar

from ...classads.evaluation import number
from .kinds import Kind
from .matching import Policy

K = TypeVar("K")


def _count(counts: dict[K, int], key: K, step: int) -> None:
    if total := counts.get(key, 0) + step:
        counts[key] = total
    else:
        del counts[key]


class Census:
    """Each dict gives a number of slots, and has no key for which that would be 0."""

    def __init__(self, policy: Policy, kinds: Iterable[Kind] = ()) -> None:
        self._policy = policy
        self.weights: dict[float, int] = {}
        self.units: float = 0  # the slots, where a partitionable one counts as its free cores
        self.claims: dict[tuple[str, float], int] = {}  # by the submitter that is charged, and by weight
        self.limits: dict[str, int] = {}  # by the concurrency limits that they hold
        self.on_offer = 0
        # Those on offer that some job might match:
        self.free: dict[Kind, int] = {}  # a match displaces nobody
        self.choosy: dict[Kind, int] = {}  # claimed, and their RANK may prefer another job
        self.held: dict[str, dict[Kind, int]] = {}  # the other claimed ones, by holder
        for kind in kinds:
            self.add(kind, len(kind.members))

    def add(self, kind: Kind, step: int) -> None:
        """Count `step` more slots of the kind, or fewer if it is negative."""
        policy = self._policy
        _count(self.weights, kind.weight, step)
        self.units += step * (number(kind.ad.get("Cpus"), 1) if kind.partitionable else 1)
        if kind.user and not (policy.discounts_suspended and kind.ad.get("Activity") == "Suspended"):
            _count(self.claims, (kind.user, kind.weight), step)
        if kind.limits:
            _count(self.limits, kind.limits, step)
        if policy.preempts:
            on_offer = policy.preempts_early or not kind.retires
        else:
            on_offer = kind.partitionable or not kind.claimed
        if on_offer:
            self._offer(kind, step)

    def _offer(self, kind: Kind, step: int) -> None:
        policy = self._policy
        self.on_offer += step
        if kind.full or (policy.merges and kind.ad.get("DynamicSlot") is True):
            return
        if not (kind.holder and policy.preempts):
            _count(self.free, kind, step)
        elif kind.prefers_no_job:
            _count(self.held.setdefault(kind.holder, {}), kind, step)
            if not self.held[kind.holder]:
                del self.held[kind.holder]
        else:
            _count(self.choosy, kind, step)
