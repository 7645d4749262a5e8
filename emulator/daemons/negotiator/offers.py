"""The slots that one kind of job could have, in the order in which the negotiator would give them out.

The work is done by kind of slot. Kinds that no job can have are set aside once a cycle. Those that displace
nobody are ranked once for all the jobs that rank them alike, and a job is matched against them from the best
down, only as far as it needs. So a job costs little however many slots the pool has. A term of
PREEMPTION_REQUIREMENTS that compares two submitters is evaluated once for all the slots of a holder.
"""

import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ...classads.ads import Ad, Value
from ...classads.evaluation import matches
from ...jobs.sizes import Size, largest
from . import merging
from .census import Census
from .kinds import JobKind, Key, Kind, holder_of, weight_of
from .matching import Policy, Verdict, Way, allows, rank
from .requests import Request
from .slots import Slots
from .standing import Standing

_MOST_REMEMBERED = 256  # verdicts or ranks of one kind of slot, and rankings of one cycle


class Offer(NamedTuple):
    order: tuple[float, ...]  # the highest is the best
    verdict: Verdict
    weight: float
    holder: str  # the submitter that it displaces, if any
    names: list[str]  # the slots; the last is given out first
    merger: merging.Merger | None = None


class Offers:
    """The slots that are left during one cycle."""

    def __init__(self, policy: Policy, slots: Slots, standing: Standing, now: int) -> None:
        self._policy, self._slots, self._standing, self._now = policy, slots, standing, now
        self.taken: dict[str, None] = {}
        self._left: dict[Kind, list[str]] = {}
        self._studied: JobKind | None = None  # the job of the last call of `to`, unless nothing was on offer
        ads = {name: listing.ad for name, listing in slots.listings.items()} if policy.merges else {}
        self._families = merging.families(ads)
        self._sort_kinds()

    def census_of(self, *constraints: Value | None) -> Census:
        """The totals of the slots that meet these constraints, of which None is met by all."""
        slots, now = self._slots, self._now
        if all(constraint is None for constraint in constraints):
            return slots.census(now)
        kinds = slots.kinds(now)
        return Census(
            self._policy,
            (kind for kind in kinds if all(allows(one, kind.ad, {}, now) for one in constraints)),
        )

    def _sort_kinds(self) -> None:
        self.census = census = self.census_of(self._policy.slot_constraint)
        self._free, self._choosy = list(census.free), list(census.choosy)
        # The kinds that a job may have by its submitter's priority, and those that no job can have.
        never = self._policy.preemption_requirements is False
        self._held, self._locked = ({}, census.held) if never else (census.held, {})
        # These are worked out when a job first needs them.
        self._rankings: dict[Key, list[list[Kind]]] = {}
        self._largest: dict[str, list[Size]] = {}  # of each holder's kinds, and by "" of the free ones

    def has_next(self, names: list[str]) -> bool:
        """Drop from the end of the list the slots that cannot be given out. True if one is left."""
        while names and (names[-1] in self.taken or not self._slots.claim_ids.get(names[-1])):
            names.pop()
        return bool(names)

    def _left_of(self, kind: Kind) -> list[str]:
        if kind not in self._left:
            self._left[kind] = sorted(kind.members, key=self._slots.tie_order, reverse=True)
        self.has_next(self._left[kind])
        return self._left[kind]

    def _kind_of(self, job: Ad) -> JobKind:
        while (found := self._slots.study_job(job)) is None:
            self._sort_kinds()
        return found

    def _may_fit(self, job: JobKind | Request, holder: str, kinds: Iterable[Kind]) -> bool:
        if holder not in self._largest:
            self._largest[holder] = largest(kind.room for kind in kinds)
        return any(map(job.needs.within, self._largest[holder]))

    def remember(self, request: Request) -> None:
        """Keep what `to` has just learnt of the request's job, for later turns."""
        if self._studied is not None and self._slots.study is not None:
            request.needs, request.studied_in = self._studied.needs, self._slots.study

    def are_too_small_for(self, request: Request) -> bool:
        """Whether it is plain, without reading the job's ad, that it matches none of the slots."""
        if self._families or self._choosy or self._held or self._locked:
            return False
        if not self._free:
            return True
        if request.studied_in is None or request.studied_in is not self._slots.study:
            return False
        return not self._may_fit(request, "", self._free)

    def to(
        self, job: Ad, submitter: str, only_by_rank: bool, declined: Callable[[float], bool]
    ) -> tuple[Iterator[Offer], bool]:
        """The offers to the job, best first, and whether PREEMPTION_REQUIREMENTS withheld any.

        Free slots of a weight that is `declined` when their turn comes are left out, without being matched.
        """
        offers = list(self._mergers(job, submitter, only_by_rank)) if self._families else []
        forbidden = False
        free: Iterator[Offer] = iter(())
        for kinds in self._free, self._choosy:
            while kinds and not self._left_of(kinds[-1]):
                kinds.pop()
        self._studied = None
        if self._free or self._choosy or self._held:
            like = self._studied = self._kind_of(job)
            held, withheld = ([], []) if only_by_rank else self._by_priority(job, like, submitter)
            forbidden = any(self._verdict(kind, job, like, submitter) for kinds in withheld for kind in kinds)
            for kind in *self._choosy, *held:
                if kind.prefers_no_job and forbidden and self._is_withheld(kind, job, like):
                    continue  # a match could neither give an offer nor change the reason for a refusal
                verdict = self._verdict(kind, job, like, submitter)
                if verdict is None or (only_by_rank and verdict.way is not Way.RANK):
                    continue
                forbidden |= verdict.way is Way.FORBIDDEN
                for name in self._left_of(kind) if verdict.way is not Way.FORBIDDEN else ():
                    order = (*verdict.ranks, verdict.way, self.preemption_rank(name, job))
                    offers.append(Offer(order, verdict, kind.weight, kind.holder, [name]))
            if not only_by_rank and self._may_fit(like, "", self._free):
                free = self._free_offers(job, like, submitter, declined)
        if not offers:
            return free, forbidden
        offers.sort(key=lambda offer: self._slots.tie_order(offer.names[-1]), reverse=True)
        offers.sort(key=lambda offer: offer.order)
        return heapq.merge(reversed(offers), free, key=lambda offer: offer.order, reverse=True), forbidden

    def _by_priority(self, job: Ad, like: JobKind, submitter: str) -> tuple[list[Kind], list[Iterable[Kind]]]:
        """The kinds that the job may have by priority, and those of each holder whose standing forbids it."""
        held: list[Kind] = []
        withheld: list[Iterable[Kind]] = []
        for holder, kinds in self._held.items():
            if holder != submitter and self._may_fit(like, holder, kinds):
                standing = self._standing.claimed({}, holder)
                if all(allows(term, standing, job, self._now) for term in self._policy.of_standing):
                    held += kinds
                else:
                    withheld.append(kinds)
        return held, withheld

    def _is_withheld(self, kind: Kind, job: Ad, like: JobKind) -> bool:
        knob = self._policy.preemption_requirements
        return not (like.needs.within(kind.room) and allows(knob, self._seen(kind.ad), job, self._now))

    def _free_offers(
        self, job: Ad, like: JobKind, submitter: str, declined: Callable[[float], bool]
    ) -> Iterator[Offer]:
        tiers, at = self._ranking(job, like), 0
        while at < len(tiers):
            tier = tiers[at]
            fitting = [kind for kind in tier if like.needs.within(kind.room)]
            if gone := {kind for kind in fitting if not self._left_of(kind)}:
                tier[:], fitting = ([kind for kind in kinds if kind not in gone] for kinds in (tier, fitting))
            if not tier:
                del tiers[at]
                continue
            fitting.sort(key=lambda kind: self._slots.tie_order(self._left[kind][-1]))
            for kind in fitting:
                if not declined(kind.weight) and (verdict := self._verdict(kind, job, like, submitter)):
                    order = (*verdict.ranks, verdict.way)
                    yield Offer(order, verdict, kind.weight, kind.holder, self._left[kind])
            at += 1

    def _ranking(self, job: Ad, like: JobKind) -> list[list[Kind]]:
        """The free kinds in tiers of equal rank, best first."""
        if like.rank_key not in self._rankings:
            ranks = {kind: self._ranks(kind, job, like) for kind in self._free}
            order = sorted(ranks, key=ranks.__getitem__, reverse=True)
            if len(self._rankings) >= _MOST_REMEMBERED:
                self._rankings.clear()
            self._rankings[like.rank_key] = [list(tier) for _, tier in itertools.groupby(order, ranks.get)]
        return self._rankings[like.rank_key]

    def _ranks(self, kind: Kind, job: Ad, like: JobKind) -> tuple[float, ...]:
        if kind.traits.reads_clock or like.traits.reads_clock:
            return self._policy.ranks(job, kind.ad, self._now)
        if like.rank_key not in kind.ranks:
            if len(kind.ranks) >= _MOST_REMEMBERED:
                kind.ranks.clear()
            kind.ranks[like.rank_key] = self._policy.ranks(job, kind.ad, self._now)
        return kind.ranks[like.rank_key]

    def fits_locked(self, job: Ad, submitter: str) -> bool:
        """Whether the job matches a slot that it could have had but for PREEMPTION_REQUIREMENTS = False."""
        if not self._locked:
            return False
        like = self._kind_of(job)
        return any(
            self._verdict(kind, job, like, submitter)
            for holder, kinds in self._locked.items()
            if holder != submitter and self._may_fit(like, holder, kinds)
            for kind in kinds
        )

    def _seen(self, slot: Ad) -> Ad:
        holder = self._policy.preempts and holder_of(slot)
        return self._standing.claimed(slot, holder) if holder else slot

    def preemption_rank(self, name: str, job: Ad) -> float:
        return rank(self._policy.preemption_rank, self._seen(self._slots.ad(name)), job, self._now)

    def may_preempt(self, name: str, job: Ad) -> bool:
        return allows(self._policy.preemption_requirements, self._seen(self._slots.ad(name)), job, self._now)

    def _verdict(self, kind: Kind, job: Ad, like: JobKind, submitter: str) -> Verdict | None:
        """Return None if the job can have no slot of the kind. Like jobs share the verdicts."""
        if not (like.needs.within(kind.room) and self._left_of(kind)):
            return None
        key: Key = (kind.holder == submitter, like.key)
        if key in kind.verdicts:
            return kind.verdicts[key]
        verdict = self._policy.judge(job, self._seen(kind.ad), submitter, kind.holder, self._now)
        if not any(
            one.reads_clock or (kind.holder and one.reads_holder) for one in (kind.traits, like.traits)
        ):
            if len(kind.verdicts) >= _MOST_REMEMBERED:
                kind.verdicts.clear()
            kind.verdicts[key] = verdict
        return verdict

    def _mergers(self, job: Ad, submitter: str, only_by_rank: bool) -> Iterator[Offer]:
        policy, now = self._policy, self._now

        def gives_way(child: Ad) -> bool:
            # Here, unlike elsewhere, an unset PREEMPTION_REQUIREMENTS allows nothing.
            unset = policy.preemption_requirements is None
            return not (only_by_rank or unset) and self.may_preempt(child["Name"], job)

        for name, children in self._families.items():
            parent = self._slots.ad(name) if name in self._slots.listings else None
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
