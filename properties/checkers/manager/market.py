"""Which slot each job of a turn should get, worked out by trying every job against every slot.

The negotiator sorts jobs and slots into kinds and remembers its verdicts. Nothing here does, so a mistake in
that shows as a difference. The rules are those of matchmaker.cpp.
"""

import ctypes
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import attrs

from ....emulator.classads.ads import Ad, is_expr, string
from ....emulator.classads.evaluation import attribute, evaluate, is_true, matches, number
from ....emulator.config.groups import ROOT, Group, Groups
from ....emulator.config.settings import Config
from ..limits import most_of, tokens

_BY_PRIORITY, _BY_RANK, _FREE = range(3)  # among slots that rank alike, a later way is better


class Unfair(Exception):
    """The negotiator did not do what the rules say. The message goes on from "The negotiator"."""


class Undecided(Exception):
    """The rules leave the rest of the cycle open."""


class Grant(NamedTuple):
    slot: Ad
    victims: int


@attrs.define
class Request:
    """One kind of job that a schedd offered, and what the negotiator answered."""

    name: str
    job: Ad
    count: int
    grants: list[Grant] = attrs.Factory(list)
    refusal: str = ""


@attrs.define
class Turn:
    """A submitter's turn. All amounts are slot weight."""

    name: str
    group: Group | None
    share: float  # what it may add
    free_share: float  # what it may add in unclaimed slots
    headroom: float  # below its ceiling
    by_rank_too: bool  # past its share, it may have the slots that prefer its jobs
    got: float = 0
    got_free: float = 0
    unsated: bool = False


class _Offer(NamedTuple):
    merit: tuple[float, ...]
    way: int
    slot: Ad
    victims: int = 0


def _text(ad: Ad, *names: str) -> str:
    return next((ad[name] for name in names if isinstance(ad.get(name), str)), "")


def _holder(slot: Ad) -> str:
    return _text(slot, "PreemptingAccountingGroup", "PreemptingUser", "AccountingGroup", "RemoteUser")


def _is_claimed(slot: Ad) -> bool:
    return slot.get("State") in ("Claimed", "Preempting")


def _retires(slot: Ad) -> bool:
    return number(slot.get("RetirementTimeRemaining")) > 0


def _has_room(used: float, cost: float, share: float) -> bool:
    return used + cost <= share or used <= 0 < share


@attrs.define
class Books:
    """What the negotiator carries from one cycle to the next."""

    priorities: dict[str, float] = attrs.Factory(dict)  # effective
    floors: dict[str, int] = attrs.Factory(dict)
    ceilings: dict[str, int] = attrs.Factory(dict)
    quotas: dict[str, float] = attrs.Factory(dict)  # of the last cycle, by group
    claim_ids: dict[str, str] = attrs.Factory(dict)  # by slot
    matched_limits: dict[str, str] = attrs.Factory(dict)  # by slot, until that leaves the Matched state


class Market:
    """The slots, the usage and the concurrency limits of one cycle, as its matches change them."""

    def __init__(self, config: Config, slots: list[Ad], books: Books, now: int) -> None:
        self.config, self.books, self.now, self.groups = config, books, now, config.derived(Groups)
        self.preempts = config.bool("NEGOTIATOR_CONSIDER_PREEMPTION")
        self.slots = [slot for slot in slots if self.allows("NEGOTIATOR_SLOT_CONSTRAINT", slot)]
        self.usage: defaultdict[str, float] = defaultdict(float)
        self.of_group: defaultdict[Group, float] = defaultdict(float)
        self.quotas: dict[Group, float] = {}
        self._limits: defaultdict[str, float] = defaultdict(float)
        discounts = config.bool("NEGOTIATOR_DISCOUNT_SUSPENDED_RESOURCES")
        for slot in self.slots:
            user = _text(slot, "AccountingGroup", "RemoteUser")
            if user and _is_claimed(slot) and not (discounts and slot["Activity"] == "Suspended"):
                self._charge(user, slot)
            self._take(slot.get("ConcurrencyLimits"), slot.get("PreemptingConcurrencyLimits"))
        self._take(*books.matched_limits.values())
        if self.preempts:
            early = config.bool("NEGOTIATOR_CONSIDER_EARLY_PREEMPTION")
            self.left = {slot["Name"]: slot for slot in self.slots if early or not _retires(slot)}
        else:
            self.left = {slot["Name"]: slot for slot in self.slots if not _is_claimed(slot)}
        self._merges = self.preempts and config.bool("ALLOW_PSLOT_PREEMPTION")
        self._pieces = [slot for slot in slots if self._merges and slot.get("DynamicSlot") is True]
        self._pieces.sort(key=lambda slot: (number(slot.get("CurrentRank")), number(slot.get("DSlotId"))))

    def allows(self, knob: str, my: Ad, target: Ad | None = None) -> bool:
        rule = self.config.expr(knob)
        return rule is None or is_true(evaluate(rule, my, target or {}, self.now))

    def cost(self, slot: Ad) -> float:
        weight = number(attribute(slot, "SlotWeight", now=self.now), 1)
        return weight if weight >= 0 and self.config.bool("NEGOTIATOR_USE_SLOT_WEIGHTS") else 1

    def priority(self, name: str) -> float:
        return self.books.priorities.get(name, math.inf)

    def _charge(self, name: str, slot: Ad) -> None:
        self.usage[name] += self.cost(slot)
        self.of_group[self.groups.of(name)] += self.cost(slot)

    def _take(self, *limits: object) -> None:
        for text in limits:
            for name, amount in tokens(text).items():
                self._limits[name] += amount

    def _is_limited(self, limits: object) -> bool:
        wanted = tokens(limits).items()
        return any(self._limits[name] + amount > most_of(name, self.config) for name, amount in wanted)

    def serve(self, turn: Turn, request: Request) -> None:
        """Follow the answers to one request. Raises Unfair or Undecided."""
        grants, wanted, job, limits = list(request.grants), request.count, request.job, ""
        if not is_expr(job.get("ConcurrencyLimits")):
            limits = job.get("ConcurrencyLimits", "")
        stable = all(self.config.bool(f"PREEMPTION_{knob}_STABLE") for knob in ("REQUIREMENTS", "RANK"))
        offers: list[_Offer] = []
        was_past, refused, too_much = None, False, False
        while wanted > 0:
            past = turn.got >= turn.share
            if (past and not turn.by_rank_too) or turn.got >= turn.headroom:
                break
            if refused := self._is_limited(limits):
                break
            if first := past is not was_past:
                job, too_much = job | self._standing(turn), False
                offers, was_past = list(self._offers(turn, job, past)), past
            elif not stable and any(offer.way != _FREE for offer in offers):
                plain = all(one.way != _FREE and self._affords(turn, one, first) for one in offers)
                self._judge_anew(turn, request, grants if plain and "ConcurrencyLimits" not in job else [])
            affordable = [offer for offer in offers if self._affords(turn, offer, first)]
            too_much |= len(affordable) < len(offers)
            open_ = [offer for offer in affordable if not self._is_limited(self._limits_on(job, offer.slot))]
            if refused := not open_:
                turn.unsated |= too_much or past
                break
            best = max(open_, key=lambda offer: offer.merit)
            if not grants:
                raise Unfair(f"gave job {request.name} no slot, though it may have {best.slot['Name']}")
            chosen = self._chosen(turn, request, grants.pop(0), open_, best)
            if any(one.merit == best.merit and one.way != _FREE and one not in affordable for one in offers):
                raise Undecided
            offers = [one for one in offers if one.merit <= best.merit and one is not chosen]
            wanted -= self._give(turn, job, chosen)
        if grants:
            raise Unfair(f"gave {grants[0].slot['Name']} to job {request.name}, past its share or a limit")
        if refused != bool(request.refusal):
            raise Unfair(f"{'did not tell' if refused else 'told'} job {request.name} that it found no slot")
        turn.unsated |= not refused and turn.got >= min(turn.share, turn.headroom)

    def _judge_anew(self, turn: Turn, request: Request, grants: list[Grant]) -> None:
        """With a knob that is not STABLE, only the next preemption's right to its slot is sure."""
        if grants and not self.config.bool("PREEMPTION_REQUIREMENTS_STABLE") and not self._merges:
            job, slot = request.job | self._standing(turn), grants[0].slot
            if self._way(turn, job, self._as_seen(slot)) is None:
                raise Unfair(f"gave {slot['Name']} to job {request.name}, against PREEMPTION_REQUIREMENTS")
        raise Undecided

    def _chosen(
        self, turn: Turn, request: Request, grant: Grant, open_: list[_Offer], best: _Offer
    ) -> _Offer:
        name = grant.slot["Name"]
        gave = f"gave {name} to job {request.name}"
        chosen = next((offer for offer in open_ if offer.slot["Name"] == name), None)
        if chosen is None or chosen.victims != grant.victims:
            raise Unfair(f"{gave}, which may not have it in that way")
        if chosen.merit < best.merit:
            raise Unfair(f"{gave}, though {best.slot['Name']} ranks higher")
        added = {"RemoteNegotiatingGroup": string(turn.group.name) if turn.group else ROOT}
        added |= {"RemoteGroup": string(self.groups.of(turn.name).name)} if self.groups.defined else {}
        if limits := self._limits_on(request.job, chosen.slot):
            added["MatchedConcurrencyLimits"] = string(limits)
        for key, value in (chosen.slot | added).items():
            if grant.slot.get(key) != value:
                raise Unfair(f"{gave} with {key} = {grant.slot.get(key, 'undefined')}, and not {value}")
        return chosen

    def _give(self, turn: Turn, job: Ad, offer: _Offer) -> int:
        """Return how many jobs the match counts for."""
        slot = offer.slot
        self.left.pop(slot["Name"], None)
        turn.got += self.cost(slot)
        turn.got_free += 0 if _holder(slot) else self.cost(slot)
        self._charge(turn.name, slot)
        self._take(self._limits_on(job, slot))
        if not self.config.bool("NEGOTIATOR_DEPTH_FIRST"):
            return 1
        asked = {
            name: number(attribute(job, f"Request{name}", slot, self.now), 1) for name in ("Cpus", "Memory")
        }
        return min(int(number(slot.get(name), 1)) // max(1, int(size)) for name, size in asked.items())

    def _limits_on(self, job: Ad, slot: Ad) -> str:
        limits = attribute(job, "ConcurrencyLimits", slot, self.now)
        return limits.lower() if isinstance(limits, str) else ""

    def _affords(self, turn: Turn, offer: _Offer, first: bool) -> bool:
        cost = self.cost(offer.slot)
        as_free, as_any = (
            _has_room(turn.got_free, cost, turn.free_share),
            _has_room(turn.got, cost, turn.share),
        )
        if offer.way == _FREE:
            return as_free
        return as_any or (offer.way == _BY_RANK if first else as_free)

    def _standing(self, turn: Turn) -> Ad:
        group = self.groups.of(turn.name)
        added: Ad = dict.fromkeys(("SubmitterUserPrio", "SubmittorPrio"), self.priority(turn.name))
        added["SubmitterUserResourcesInUse"] = self.usage[turn.name]
        added["SubmitterNegotiatingGroup"] = string(turn.group.name) if turn.group else ROOT
        added["SubmitterAutoregroup"] = turn.group is None and self.groups.root.autoregroup
        if self.groups.defined:
            added["SubmitterGroup"], added["SubmitterGroupQuota"] = (
                string(group.name),
                float(self.quotas[group]),
            )
            added["SubmitterGroupResourcesInUse"] = self.of_group[group]
        return added

    def _as_seen(self, slot: Ad) -> Ad:
        if not (self.preempts and (holder := _holder(slot))):
            return slot
        group = self.groups.of(holder)
        seen = slot | {"RemoteUserPrio": min(self.priority(holder), 1e300)}
        seen |= {"RemoteUserResourcesInUse": self.usage[holder]}
        seen |= {"RemoteUserFloor": self.books.floors.get(holder, 0)}
        seen["CurrentRank"] = number(slot.get("PreemptingRank", slot.get("CurrentRank")))
        if group.name in self.books.quotas:
            seen |= {"RemoteGroup": string(group.name), "RemoteGroupQuota": self.books.quotas[group.name]}
            seen["RemoteGroupResourcesInUse"] = self.of_group[group]
        return seen

    def _way(self, turn: Turn, job: Ad, slot: Ad) -> int | None:
        if not matches(job, slot, self.now):
            return None
        if not (self.preempts and (holder := _holder(slot))):
            return _FREE
        rank = attribute(slot, "Rank", job, self.now)
        if not isinstance(rank, int | float) or rank < slot["CurrentRank"]:
            return None
        if rank > slot["CurrentRank"]:
            return _BY_RANK
        return (
            _BY_PRIORITY
            if holder != turn.name and self.allows("PREEMPTION_REQUIREMENTS", slot, job)
            else None
        )

    def _merit(self, way: int, job: Ad, slot: Ad) -> tuple[float, ...]:
        def knob(name: str) -> float:
            rule = self.config.expr(name)
            result = None if rule is None else evaluate(rule, slot, job, self.now)
            return ctypes.c_float(number(result, -math.inf)).value

        own = number(attribute(job, "Rank", slot, self.now))
        merit = knob("NEGOTIATOR_PRE_JOB_RANK"), own, knob("NEGOTIATOR_POST_JOB_RANK"), way
        return merit if way == _FREE else (*merit, knob("PREEMPTION_RANK"))

    def _offers(self, turn: Turn, job: Ad, only_by_rank: bool) -> Iterator[_Offer]:
        for name, slot in self.left.items():
            if not self.books.claim_ids.get(name) or (self._merges and slot.get("DynamicSlot") is True):
                continue
            seen = self._as_seen(slot)
            if (way := self._way(turn, job, seen)) is None:
                yield from self._merged(turn, job, slot, only_by_rank)
            elif way == _BY_RANK or not only_by_rank:
                yield _Offer(self._merit(way, job, seen), way, slot)

    def _merged(self, turn: Turn, job: Ad, parent: Ad, only_by_rank: bool) -> Iterator[_Offer]:
        """Yield the partitionable slot with as many of its dynamic slots as the job needs and may preempt."""
        label, _, machine = parent["Name"].partition("@")
        pieces = [
            one
            for one in self._pieces
            if one["Name"].startswith(f"{label}_") and one["Name"].endswith(f"@{machine}")
        ]
        rank, whole, taken, way = number(attribute(parent, "Rank", job, self.now)), dict(parent), [], _BY_RANK
        by_priority = not only_by_rank and self.config.expr("PREEMPTION_REQUIREMENTS") is not None
        for piece in pieces:
            current = number(piece.get("CurrentRank"))
            if rank < current or _retires(piece) or piece["State"] == "Preempting":
                continue
            if rank == current:
                allowed = by_priority and self.allows("PREEMPTION_REQUIREMENTS", self._as_seen(piece), job)
                if _holder(piece) == turn.name or not allowed:
                    continue
                way = _BY_PRIORITY
            taken.append(piece)
            for name in [name for name in whole if f"TotalSlot{name}" in whole]:
                whole[name] = number(whole[name]) + number(piece.get(name))
            if matches(job, whole, self.now):
                self._pieces = [one for one in self._pieces if one not in taken]
                whole["RemoteUser"] = "various_dSlot_users"
                yield _Offer(self._merit(way, job, whole), way, whole, len(taken))
                return
