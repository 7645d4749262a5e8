"""Which slots a submitter's jobs get in its turn. `sharing.py` has decided how much the turn may take."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import attrs

from ...classads.ads import Ad, is_expr
from ...classads.evaluation import number
from .accountant import Accountant
from .limits import Limits
from .matching import Policy, Verdict, Way, allows, rank
from .sharing import Supply, Turn
from .slots import Key, Kind, Slots

# The negotiator puts these into a claimed slot's ad. They change though the slot does not, so a verdict that
# depends on one is not kept.
_ACCOUNTED = frozenset({"remoteuserprio", "remoteuserresourcesinuse"})
_MAX_VERDICTS = 10_000


class Match(NamedTuple):
    slot: str
    way: Way
    limits: str


class _Offer(NamedTuple):
    order: tuple[float, ...]
    kind: Kind
    verdict: Verdict
    names: list[str]  # the slots; the last is given out first


class Placer:
    """The slots that are left during one cycle."""

    def __init__(
        self,
        policy: Policy,
        slots: Slots,
        accountant: Accountant,
        matched_limits: Mapping[str, str],
        now: int,
    ) -> None:
        """`matched_limits` are the concurrency limits that matches of earlier cycles still hold, by slot."""
        self._policy, self._slots, self._accountant, self._now = policy, slots, accountant, now
        self._limits = Limits(accountant.config)
        self._free: dict[Kind, list[str]] = {}
        self.taken: dict[str, None] = {}
        self._kinds = self._visible_kinds()
        for kind in self._kinds:
            if kind.limits:
                self._limits.take(kind.limits, len(kind.members))
        for limits in matched_limits.values():
            self._limits.take(limits)

    def _visible_kinds(self) -> list[Kind]:
        kinds, constraint = self._slots.kinds(self._now), self._policy.slot_constraint
        return (
            kinds
            if constraint is None
            else [kind for kind in kinds if allows(constraint, kind.ad, {}, self._now)]
        )

    def _on_offer(self, kind: Kind) -> bool:
        if self._policy.preempts:
            return self._policy.preempts_early or not kind.retires
        return not kind.claimed or kind.ad.get("PartitionableSlot") is True

    def claims(self) -> list[tuple[str, float, int]]:
        """What the accountant charges for: each a submitter, a slot's weight and a number of such slots."""
        discounts = self._policy.discounts_suspended
        return [
            (kind.user, kind.weight, len(kind.members))
            for kind in self._kinds
            if kind.user and not (discounts and kind.ad.get("Activity") == "Suspended")
        ]

    def supply(self) -> Supply:
        cost, constraint = self._accountant.cost, self._policy.size_constraint
        counted = [kind for kind in self._kinds if allows(constraint, kind.ad, {}, self._now)]
        on_offer = sum(len(kind.members) for kind in self._kinds if self._on_offer(kind))
        return Supply(
            sum(cost(kind.weight) * len(kind.members) for kind in counted),
            min((cost(kind.weight) for kind in self._kinds), default=math.inf),
            lambda: len(self.taken) >= on_offer,
        )

    def place(self, turn: Turn, job: Ad, count: int) -> tuple[list[Match], str | None]:
        """Find slots for `count` jobs like this one. If a job found no slot, also return the reason."""
        found: list[Match] = []
        search: _Search | None = None
        limits = job.get("ConcurrencyLimits")
        if not isinstance(limits, str) or is_expr(limits):
            limits = ""  # an expression is evaluated with each slot
        while len(found) < count:
            past_share = turn.used >= turn.limit
            if past_share and not turn.may_exceed:
                break
            if name := self._limits.reached(limits):
                return found, _limit_reached([name])
            if search is None or search.only_by_rank != past_share:
                search = _Search(*self._offers(turn.submitter.name, job, past_share), past_share)
            picked = self._pick(search, turn)
            if picked is None:
                turn.wants_more |= search.over_share or past_share
                return found, search.reason()
            found.append(self._take(turn, *picked))
        turn.wants_more |= turn.used >= turn.limit
        return found, None

    def _offers(self, submitter: str, job: Ad, only_by_rank: bool) -> tuple[list[_Offer], bool]:
        """The slots that the job could have, best last, and whether PREEMPTION_REQUIREMENTS withheld any."""
        priority = self._accountant.priority(submitter)
        job = {
            **job,
            "SubmitterUserPrio": priority,
            "SubmittorPrio": priority,
            "SubmitterUserResourcesInUse": float(self._accountant.usage(submitter)),
            "SubmitterNegotiatingGroup": "<none>",
            "SubmitterAutoregroup": False,
        }
        while (verdicts := self._verdicts(submitter, job)) is None:
            self._kinds = self._visible_kinds()
        offers, forbidden = [], False
        for kind, verdict in verdicts:
            if only_by_rank and verdict.way is not Way.RANK:
                continue
            if kind not in self._free:
                self._free[kind] = sorted(kind.members, reverse=True)
            if not self._has_next(free := self._free[kind]):
                continue
            if verdict.way is Way.FORBIDDEN:
                forbidden = True
            elif verdict.way is Way.FREE:
                offers.append(_Offer((*verdict.ranks, verdict.way), kind, verdict, free))
            else:
                for name in free:
                    slot = self._as_accounted(self._slots.ads[name], kind)
                    victim = rank(self._policy.preemption_rank, slot, job, self._now)
                    offers.append(_Offer((*verdict.ranks, verdict.way, victim), kind, verdict, [name]))
        offers.sort(key=lambda offer: offer.names[-1], reverse=True)
        offers.sort(key=lambda offer: offer.order)
        return offers, forbidden

    def _verdicts(self, submitter: str, job: Ad) -> list[tuple[Kind, Verdict]] | None:
        """Judge the job against each kind of slot. Return None if that split a kind: ask again."""
        key: Key = (submitter, self._slots.key_of(job))
        verdicts = []
        for kind in self._kinds:
            if not self._on_offer(kind):
                continue
            if key in kind.verdicts:
                verdict = kind.verdicts[key]
            else:
                slot = self._as_accounted(kind.ad, kind)
                names, reads_clock = self._policy.reach(job, slot)
                if self._slots.watch(names):
                    return None
                verdict = self._policy.judge(job, slot, submitter, kind.holder, self._now)
                if not reads_clock and not (kind.holder and _ACCOUNTED.intersection(map(str.lower, names))):
                    if len(kind.verdicts) >= _MAX_VERDICTS:
                        kind.verdicts.clear()
                    kind.verdicts[key] = verdict
            if verdict is not None:
                verdicts.append((kind, verdict))
        return verdicts

    def _as_accounted(self, slot: Ad, kind: Kind) -> Ad:
        if not (kind.holder and self._policy.preempts):
            return slot
        return {
            **slot,
            "RemoteUserPrio": self._accountant.priority(kind.holder),
            "RemoteUserFloor": 0,
            "RemoteUserResourcesInUse": float(self._accountant.usage(kind.holder)),
            "CurrentRank": number(slot.get("PreemptingRank"), number(slot.get("CurrentRank"))),
        }

    def _has_next(self, names: list[str]) -> bool:
        while names and (names[-1] in self.taken or not self._slots.claim_ids.get(names[-1])):
            names.pop()
        return bool(names)

    def _pick(self, search: "_Search", turn: Turn) -> tuple[_Offer, str] | None:
        fresh, search.fresh = search.fresh, False
        while search.offers:
            offer = search.offers[-1]
            if self._has_next(offer.names):
                way, cost = offer.verdict.way, self._accountant.cost(offer.kind.weight)
                # HTCondor has one rule for its first scan of the slots, and one for the list that it keeps.
                if way is Way.FREE:
                    within_share = turn.permits(turn.used_unclaimed, cost)
                elif fresh:
                    within_share = way is Way.RANK or turn.permits(turn.used, cost)
                else:
                    within_share = turn.permits(turn.used, cost) or turn.permits(turn.used_unclaimed, cost)
                if not within_share:
                    search.over_share = True
                elif name := self._limits.reached(offer.verdict.limits):
                    search.limits_reached[name] = None
                else:
                    return offer, offer.names.pop()
            search.offers.pop()
        return None

    def _take(self, turn: Turn, offer: _Offer, name: str) -> Match:
        cost = self._accountant.cost(offer.kind.weight)
        self.taken[name] = None
        turn.used += cost
        if not offer.kind.holder:
            turn.used_unclaimed += cost
        self._limits.take(offer.verdict.limits)
        self._accountant.charge(turn.submitter.name, self._slots.ads[name], offer.kind.weight)
        return Match(name, offer.verdict.way, offer.verdict.limits)


def _limit_reached(names: Sequence[str]) -> str:
    return f"concurrency limit {', '.join(sorted(names))} reached"


@attrs.define
class _Search:
    """The offers that are left for one kind of job, and why others were passed over."""

    offers: list[_Offer]
    forbidden: bool
    only_by_rank: bool
    fresh: bool = True
    over_share: bool = False
    limits_reached: dict[str, None] = attrs.Factory(dict)

    def reason(self) -> str:
        if self.limits_reached:
            return _limit_reached(list(self.limits_reached))
        if self.forbidden:
            return "PREEMPTION_REQUIREMENTS == False"
        return "submitter limit exceeded" if self.over_share else "no match found"
