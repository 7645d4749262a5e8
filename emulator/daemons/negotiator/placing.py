"""Which slots a submitter's jobs get in its turn. `sharing.py` has decided how much the turn may take."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import attrs

from ...classads.ads import Ad, string
from ...classads.evaluation import attribute, number
from .accountant import Accountant
from .limits import Limits
from .matching import Policy, Way
from .offers import Offer, Offers
from .requests import Request
from .sharing import Turn
from .slots import Slots
from .standing import Standing


class Match(NamedTuple):
    slot: Ad  # as it is sent to the schedd
    way: Way
    limits: str
    victims: tuple[str, ...]  # the dynamic slots that must go to make room in a partitionable one


class Refusal(NamedTuple):
    text: str  # as the negotiator tells the schedd
    limits: tuple[str, ...] = ()  # the concurrency limits that had no room


_NO_MATCH = Refusal("no match found")


@attrs.define
class _Search:
    """The offers that are left for one kind of job, and why others were passed over."""

    offers: Iterator[Offer]  # best first
    forbidden: bool
    only_by_rank: bool
    fresh: bool = True
    over_share: bool = False
    limits_reached: dict[str, None] = attrs.Factory(dict)
    best: Offer | None = None  # it has been drawn from `offers`, and not passed over


class Placer:
    def __init__(
        self,
        policy: Policy,
        slots: Slots,
        accountant: Accountant,
        standing: Standing,
        matched_limits: Mapping[str, str],
        now: int,
    ) -> None:
        """`matched_limits` are the concurrency limits that matches of earlier cycles still hold, by slot."""
        self._policy, self._slots, self._accountant = policy, slots, accountant
        self._standing, self._now = standing, now
        self.offers = Offers(policy, slots, standing, now)
        self._limits = Limits(accountant.config)
        for limits, count in self.offers.census.limits.items():
            self._limits.take(limits, count)
        for limits in matched_limits.values():
            self._limits.take(limits)

    def place(self, turn: Turn, request: Request, count: int) -> tuple[list[Match], Refusal | None]:
        """Find slots for `count` jobs like this one. If a job found no slot, also return the reason."""
        found: list[Match] = []
        search: _Search | None = None
        job, limits = request.ad, request.limits
        while count > 0:
            past_share = turn.used >= turn.limit
            if (past_share and not turn.may_exceed) or turn.used >= turn.ceiling:
                break
            if name := self._limits.reached(limits):
                return found, _limit_reached([name])
            if search is None and self.offers.are_too_small_for(request):
                turn.wants_more |= past_share
                return found, _NO_MATCH
            if search is None or search.only_by_rank != past_share or self._is_stale(search, turn, job):
                job = {**job, **request.news, **self._standing.of_submitter(turn)}
                search = self._search(turn, job, past_share)
                self.offers.remember(request)
            offer = self._pick(search, turn)
            if offer is None:
                turn.wants_more |= search.over_share or past_share
                return found, self._reason(search, turn, job)
            found.append(self._take(turn, offer))
            count -= _jobs_that_fit(job, found[-1].slot, self._now) if self._policy.depth_first else 1
        turn.wants_more |= turn.used >= min(turn.limit, turn.ceiling)
        return found, None

    def _search(self, turn: Turn, job: Ad, only_by_rank: bool) -> _Search:
        # Where a knob is not STABLE, even an offer that is then declined decides whether to rank again.
        stable = self._policy.stable_requirements and self._policy.stable_rank

        def declined(weight: float) -> bool:
            """Once one offer was beyond the share, another such offer changes nothing."""
            return stable and search.over_share and not turn.permits_unclaimed(self._accountant.cost(weight))

        search = _Search(*self.offers.to(job, turn.submitter.name, only_by_rank, declined), only_by_rank)
        return search

    def _is_stale(self, search: _Search, turn: Turn, job: Ad) -> bool:
        """Whether to rank the slots again, because a preemption knob that is not STABLE answers anew."""
        policy, offers = self._policy, self.offers
        if policy.stable_requirements and policy.stable_rank:
            return False
        if (best := self._best(search)) is None:
            return not policy.stable_requirements
        job = job | self._standing.of_submitter(turn)
        way, name = best.verdict.way, best.names[-1]
        if way is Way.PRIORITY and not policy.stable_requirements and not offers.may_preempt(name, job):
            return True
        return (
            way is not Way.FREE
            and not policy.stable_rank
            and offers.preemption_rank(name, job) != best.order[-1]
        )

    def _best(self, search: _Search) -> Offer | None:
        while search.best is None or not self.offers.has_next(search.best.names):
            search.best = next(search.offers, None)
            if search.best is None:
                break
        return search.best

    def _pick(self, search: _Search, turn: Turn) -> Offer | None:
        fresh, search.fresh = search.fresh, False
        while offer := self._best(search):
            way, cost = offer.verdict.way, self._accountant.cost(offer.weight)
            # HTCondor has one rule for its first scan of the slots, and one for the list that it keeps.
            if way is Way.FREE:
                within_share = turn.permits_unclaimed(cost)
            elif fresh:
                within_share = way is Way.RANK or turn.permits(cost)
            else:
                within_share = turn.permits(cost) or turn.permits_unclaimed(cost)
            if not within_share:
                search.over_share = True
            elif name := self._limits.reached(offer.verdict.limits):
                search.limits_reached[name] = None
            else:
                return offer
            search.best = None
        return None

    def _take(self, turn: Turn, offer: Offer) -> Match:
        name, limits, cost = offer.names.pop(), offer.verdict.limits, self._accountant.cost(offer.weight)
        slot = (offer.merger.slot if offer.merger else self._slots.ad(name)) | self._standing.of_match(turn)
        if limits:
            slot["MatchedConcurrencyLimits"] = string(limits)
        self.offers.taken[name] = None
        turn.used += cost
        if not offer.holder:
            turn.used_unclaimed += cost
        self._limits.take(limits)
        self._accountant.charge(turn.submitter.name, slot, offer.weight)
        return Match(slot, offer.verdict.way, limits, offer.merger.victims if offer.merger else ())

    def _reason(self, search: _Search, turn: Turn, job: Ad) -> Refusal:
        if search.limits_reached:
            return _limit_reached(list(search.limits_reached))
        if search.forbidden or (
            not search.only_by_rank and self.offers.fits_locked(job, turn.submitter.name)
        ):
            return Refusal("PREEMPTION_REQUIREMENTS == False")
        return Refusal("submitter limit exceeded") if search.over_share else _NO_MATCH


def _limit_reached(names: Sequence[str]) -> Refusal:
    return Refusal(f"concurrency limit {', '.join(sorted(names))} reached", tuple(sorted(names)))


def _jobs_that_fit(job: Ad, slot: Ad, now: int) -> int:
    """How many such jobs NEGOTIATOR_DEPTH_FIRST expects the schedd to start with this one match."""
    return min(
        int(number(slot.get(name), 1)) // max(1, int(number(attribute(job, f"Request{name}", slot, now), 1)))
        for name in ("Cpus", "Memory")
    )
