"""The slots that one kind of job could have, in the order in which the negotiator would give them out.

The work is done by kind of slot. Kinds that no job can have are set aside once a cycle, so that a full pool
costs little however many users wait.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ...classads.ads import Ad, is_expr
from ...classads.evaluation import matches, number
from . import merging
from .matching import Policy, Verdict, Way, allows, rank
from .slots import Key, Kind, Slots, holder_of, weight_of
from .standing import OF_HOLDER, Standing

_MAX_VERDICTS = 10_000


class Offer(NamedTuple):
    order: tuple[float, ...]  # the highest is the best
    verdict: Verdict
    weight: float
    holder: str  # the submitter that it displaces, if any
    names: list[str]  # the slots; the last is given out first
    merger: merging.Merger | None = None


class _KindsChanged(Exception):
    """A job refers to an attribute that tells apart slots which were of one kind."""


class Offers:
    """The slots that are left during one cycle."""

    def __init__(self, policy: Policy, slots: Slots, standing: Standing, now: int) -> None:
        self._policy, self._slots, self._standing, self._now = policy, slots, standing, now
        self.taken: dict[str, None] = {}
        self._free: dict[Kind, list[str]] = {}
        self._families = merging.families(slots.ads) if policy.merges else {}
        self._sort_kinds()

    def _sort_kinds(self) -> None:
        policy, now = self._policy, self._now
        self.kinds = [
            kind for kind in self._slots.kinds(now) if allows(policy.slot_constraint, kind.ad, {}, now)
        ]
        self._open: list[Kind] = []
        self._locked: list[Kind] = []  # claimed, and no job can preempt them
        for kind in filter(self.on_offer, self.kinds):
            if not (kind.full or (policy.merges and kind.ad.get("DynamicSlot") is True)):
                (self._locked if self._is_locked(kind) else self._open).append(kind)

    def on_offer(self, kind: Kind) -> bool:
        if self._policy.preempts:
            return self._policy.preempts_early or not kind.retires
        return not kind.claimed or kind.partitionable

    def _is_locked(self, kind: Kind) -> bool:
        if not (kind.holder and self._policy.preempts and self._policy.preemption_requirements is False):
            return False
        own = kind.ad.get("Rank")
        current = number(kind.ad.get("PreemptingRank"), number(kind.ad.get("CurrentRank")))
        return not is_expr(own) and number(own) <= current

    def has_next(self, names: list[str]) -> bool:
        """Drop from the end of the list the slots that cannot be given out. True if one is left."""
        while names and (names[-1] in self.taken or not self._slots.claim_ids.get(names[-1])):
            names.pop()
        return bool(names)

    def _left_of(self, kind: Kind) -> list[str]:
        if kind not in self._free:
            self._free[kind] = sorted(kind.members, key=self._slots.tie_order, reverse=True)
        self.has_next(self._free[kind])
        return self._free[kind]

    def to(self, job: Ad, submitter: str, only_by_rank: bool) -> tuple[list[Offer], bool]:
        """The offers to the job, best last, and whether PREEMPTION_REQUIREMENTS withheld any."""
        self._open = [kind for kind in self._open if self._left_of(kind)]
        try:
            verdicts = list(self._verdicts(self._open, job, submitter))
        except _KindsChanged:
            return self.to(job, submitter, only_by_rank)
        offers, forbidden = list(self._mergers(job, submitter, only_by_rank)), False
        for kind, verdict in verdicts:
            if only_by_rank and verdict.way is not Way.RANK:
                continue
            if verdict.way is Way.FORBIDDEN:
                forbidden = True
            elif verdict.way is Way.FREE:
                order = (*verdict.ranks, verdict.way)
                offers.append(Offer(order, verdict, kind.weight, kind.holder, self._left_of(kind)))
            else:
                for name in self._left_of(kind):
                    order = (*verdict.ranks, verdict.way, self.preemption_rank(name, job))
                    offers.append(Offer(order, verdict, kind.weight, kind.holder, [name]))
        offers.sort(key=lambda offer: self._slots.tie_order(offer.names[-1]), reverse=True)
        offers.sort(key=lambda offer: offer.order)
        return offers, forbidden

    def fits_locked(self, job: Ad, submitter: str) -> bool:
        """Whether the job matches a slot that it could have had but for PREEMPTION_REQUIREMENTS = False."""
        try:
            return any(self._left_of(kind) for kind, _ in self._verdicts(self._locked, job, submitter))
        except _KindsChanged:
            return self.fits_locked(job, submitter)

    def _seen(self, slot: Ad) -> Ad:
        holder = self._policy.preempts and holder_of(slot)
        return self._standing.claimed(slot, holder) if holder else slot

    def preemption_rank(self, name: str, job: Ad) -> float:
        return rank(self._policy.preemption_rank, self._seen(self._slots.ads[name]), job, self._now)

    def may_preempt(self, name: str, job: Ad) -> bool:
        return allows(self._policy.preemption_requirements, self._seen(self._slots.ads[name]), job, self._now)

    def _verdicts(self, kinds: list[Kind], job: Ad, submitter: str) -> Iterator[tuple[Kind, Verdict]]:
        """Yield the kinds that the job matches. Submitters with like jobs share the verdicts."""
        job_key = self._slots.key_of(job)
        for kind in kinds:
            key: Key = (kind.holder == submitter, job_key)
            if key in kind.verdicts:
                verdict = kind.verdicts[key]
            else:
                slot = self._seen(kind.ad)
                names, reads_clock = self._policy.reach(job, slot)
                if self._slots.watch(names):
                    self._sort_kinds()
                    raise _KindsChanged
                verdict = self._policy.judge(job, slot, submitter, kind.holder, self._now)
                if not reads_clock and not (kind.holder and OF_HOLDER.intersection(map(str.lower, names))):
                    if len(kind.verdicts) >= _MAX_VERDICTS:
                        kind.verdicts.clear()
                    kind.verdicts[key] = verdict
            if verdict is not None:
                yield kind, verdict

    def _mergers(self, job: Ad, submitter: str, only_by_rank: bool) -> Iterator[Offer]:
        policy, now = self._policy, self._now

        def gives_way(child: Ad) -> bool:
            # Here, unlike elsewhere, an unset PREEMPTION_REQUIREMENTS allows nothing.
            unset = policy.preemption_requirements is None
            return not (only_by_rank or unset) and self.may_preempt(child["Name"], job)

        for name, children in self._families.items():
            parent = self._slots.ads.get(name)
            if parent is None or name in self.taken or not allows(policy.slot_constraint, parent, {}, now):
                continue
            if matches(job, parent, now):
                continue
            if merger := merging.merge(job, parent, children, submitter, gives_way, now):
                # HTCondor offers a dynamic slot once a cycle, even if the job then takes another machine.
                children[:] = [child for child in children if child["Name"] not in merger.victims]
                verdict = policy.verdict(merger.way, job, merger.slot, now)
                order = (*verdict.ranks, verdict.way, rank(policy.preemption_rank, merger.slot, job, now))
                yield Offer(
                    order, verdict, weight_of(merger.slot, now), holder_of(merger.slot), [name], merger
                )
