"""The property that a whole negotiation cycle follows the rules, from its first turn to its last match."""

import math
from collections import deque

import attrs

from ....emulator import journal
from ....emulator.classads.ads import Ad
from ....emulator.classads.evaluation import references
from ....emulator.daemons.negotiator.events import GroupShare, GroupsShared
from ....emulator.messages import directory
from ....emulator.world.network import Sent
from ...base import Property
from ...running.troubles import DELAYS
from ..lapses import lapse
from .market import Books, Grant, Market, Request, Undecided, Unfair
from .pie import Pie

_MOST_SLOTS = 32
_MOST_CYCLES = 60  # of one run
_IDLE_CYCLES = 2  # of those in a row that match nothing while no slot or job changes


@attrs.define
class _Exchange:
    submitter: str
    host: str
    significant: set[str]
    requests: dict[int, Request] = attrs.Factory(dict)  # by autocluster


@attrs.define
class _Cycle:
    now: int
    slots: list[Ad]
    submitters: dict[str, list[Ad]]
    exchanges: dict[int, _Exchange] = attrs.Factory(dict)  # by line, in order


class CyclesFair(Property, name="cycles-fair", small=True):
    """A cycle gives each submitter its turn and its share, and each job the best slot that it may have."""

    def __init__(self) -> None:
        self._books = Books()
        self._cycle: _Cycle | None = None
        self._asked: dict[int, directory.SetFloor | directory.SetCeiling] = {}  # by line
        self._shares: dict[str, GroupShare] = {}
        self._new_limits: dict[str, str] = {}  # of this cycle's matches, by slot
        self._judged = self._idle = 0

    def on_setting(self, sent: Sent[directory.SetFloor | directory.SetCeiling]) -> None:
        self._asked[sent.line] = sent.message

    def on_answer(self, sent: Sent[directory.Acknowledged]) -> None:
        match self._asked.pop(sent.line, None):
            case directory.SetFloor(submitter, floor):
                self._books.floors[submitter] = floor
            case directory.SetCeiling(submitter, ceiling):
                self._books.ceilings[submitter] = ceiling
        self._idle = 0

    def on_start(self, event: journal.DaemonStarted) -> None:
        if event.daemon == "negotiator":
            self._books.matched_limits, self._new_limits, self._shares, self._cycle = {}, {}, {}, None

    def on_slot(self, event: journal.SlotChanged) -> None:
        self._idle = 0

    def on_queued(self, event: journal.JobQueued) -> None:
        self._idle = 0

    def on_ads(self, sent: Sent[directory.Changes]) -> None:
        """The collector's own ads are kept, and not the changes that it sends, so that those are judged."""
        books, told = self._books, self.pool.advertised_submitters()
        wanted = self._judged < _MOST_CYCLES and any(ad["IdleJobs"] for ad in told)
        slots = self.pool.advertised_slots() if wanted or books.matched_limits or self._new_limits else []
        books.claim_ids = ({} if sent.message.whole else books.claim_ids) | sent.message.claim_ids
        matched = {ad["Name"] for ad in slots if ad["State"] == "Matched"}
        limits = books.matched_limits | self._new_limits
        books.matched_limits, self._new_limits = {name: limits[name] for name in matched & limits.keys()}, {}
        books.quotas = {name: float(share.quota) for name, share in self._shares.items()}
        self._cycle = None
        if wanted and len(slots) <= _MOST_SLOTS:
            submitters: dict[str, list[Ad]] = {}
            for ad in told:
                submitters.setdefault(self.pool.host(ad["ScheddName"]).name, []).append(ad.copy())
            self._cycle = _Cycle(self.pool.manager.time(), [ad.copy() for ad in slots], submitters)

    def on_turn(self, sent: Sent[directory.Negotiate]) -> None:
        if self._cycle:
            significant = set(map(str.lower, sent.message.significant))
            self._cycle.exchanges[sent.line] = _Exchange(
                sent.message.submitter, sent.destination, significant
            )

    def on_requests(self, sent: Sent[directory.ResourceRequests]) -> None:
        if self._cycle and (exchange := self._cycle.exchanges.get(sent.line)):
            for autocluster, count, ad in sent.message.requests:
                name = self.observer.name(self.pool.job_name(ad))
                exchange.requests[autocluster] = Request(name, ad.copy(), count)

    def on_reply(self, sent: Sent[directory.Permission | directory.Rejected]) -> None:
        reply = sent.message
        if isinstance(reply, directory.Permission) and (limits := reply.slot.get("MatchedConcurrencyLimits")):
            self._new_limits[reply.slot["Name"]] = limits
        exchange = self._cycle and self._cycle.exchanges.get(sent.line)
        if exchange and (request := exchange.requests.get(reply.autocluster)):
            if isinstance(reply, directory.Rejected):
                request.refusal = reply.reason
            else:
                request.grants.append(Grant(reply.slot.copy(), len(reply.victims)))

    def on_shares(self, event: GroupsShared) -> None:
        self._shares = event.groups

    def on_cycle(self, event: journal.CycleEnded) -> None:
        cycle, self._cycle, manager = self._cycle, None, self.pool.manager
        self._idle = 0 if event.matches else self._idle + 1
        if cycle is None or cycle.now != manager.time() or self._idle > _IDLE_CYCLES or not cycle.submitters:
            return
        if self.observer.troubles.config_in_doubt(manager.name):
            return
        self._judged += 1
        self._books.priorities = {name: real * factor for name, (real, factor) in event.priorities.items()}
        try:
            self._replay(cycle, event)
        except Undecided:
            pass
        except Unfair as what:
            if "random" not in f"{cycle} {manager.settings}".lower():
                hosts = [manager.name, *cycle.submitters]
                lapse(self, f"The negotiator {what}.", hosts, event.started_at, harms=DELAYS | {"schedd"})

    def _replay(self, cycle: _Cycle, event: journal.CycleEnded) -> None:
        market = Market(self.pool.manager.config("negotiator"), cycle.slots, self._books, cycle.now)
        pie, exchanges = Pie(market, cycle.submitters), deque(cycle.exchanges.values())
        for seat, turn in pie.turns():
            self.checked()
            exchange = exchanges.popleft() if exchanges else None
            if exchange is None or (exchange.submitter, exchange.host) != seat[:2]:
                raise Unfair(
                    f"gave the turn of {seat.name} to {exchange.submitter if exchange else 'nobody'}"
                )
            for request in exchange.requests.values():
                _judge_significant(request, cycle.slots, exchange.significant)
                market.serve(turn, request)
        if exchanges:
            raise Unfair(f"gave {exchanges[0].submitter} a turn that was not due")
        for name in event.usage.keys() | market.usage.keys():
            if not math.isclose(charged := event.usage.get(name, 0), market.usage[name], abs_tol=1e-6):
                raise Unfair(f"charges {name} for {charged:g}, and not {market.usage[name]:g}")
        for group in market.groups.all if market.groups.defined else ():
            share = self._shares.get(group.name, GroupShare(0, 0, 0, 0, 0))
            due = market.quotas[group], pie.whole[group], pie.demand[group], pie.allowed[group]
            for what, given, amount in zip(("quota", "subtree quota", "demand", "allowance"), share, due):  # noqa: B905
                if not math.isclose(given, amount, abs_tol=1e-6):
                    raise Unfair(
                        f"puts the {what} of the group {group.name} at {given:g}, and not {amount:g}"
                    )


def _judge_significant(request: Request, slots: list[Ad], significant: set[str]) -> None:
    """The schedd must be told what the machines' policies read, or it takes unlike jobs to be alike."""
    willing = (slot for slot in slots if slot.get("Requirements") is not False)
    for slot in {(slot.get("Start"), slot.get("Rank")): slot for slot in willing}.values():
        for found in (one for name in ("Start", "Rank") for one in references(slot.get(name, 0), slot)):
            name = found.name.lower()
            of_a_run = name.startswith(("job", "remote", "submit", "total"))
            if found.value is None and found.name in request.job and not (name in significant or of_a_run):
                raise Unfair(f"did not tell the schedd that {slot['Name']} reads a job's {found.name}")
