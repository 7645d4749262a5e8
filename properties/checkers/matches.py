"""The properties of a negotiation cycle, judged from what the negotiator and the schedds tell each other."""

import itertools
from collections import Counter

import attrs

from ...emulator import journal
from ...emulator.classads.ads import Ad
from ...emulator.classads.evaluation import attribute, evaluate, is_true, matches, number, references
from ...emulator.config.settings import Config
from ...emulator.journal.subscriptions import only
from ...emulator.messages import directory
from ...emulator.world.network import Sent
from ..base import Property
from ..running.troubles import BLOCKED_S, DELAYS
from .expressions import A_DAEMONS_BUG
from .limits import most_of, tokens

_MOST_JUDGED = (
    8  # of the matches, the requests and the free slots of one cycle, so that a large pool stays fast
)
# With any of these, the pool is not one pie that is shared by priority alone.
_NOT_FLAT = (
    "GROUP_",
    "CONSTRAINT",
    "IGNORE_USER",
    "MAX_TIME",
    "SLOT_WEIGHT",
    "PSLOT",
    "CONSUMPTION",
    "DISCOUNT",
    "GLOBAL_JOB_PRIO",
)


def is_flat(config: Config) -> bool:
    return not any(word in name for name in config.settings for word in _NOT_FLAT)


def _is_exact(*ranks: float) -> bool:
    return all(abs(rank) < 2**20 and rank == int(rank) for rank in ranks)


def _holder(slot: Ad) -> str:
    names = "PreemptingAccountingGroup", "PreemptingUser", "AccountingGroup", "RemoteUser"
    return next((str(slot[name]) for name in names if name in slot), "")


def _is_known(job: Ad, slot: Ad) -> bool:
    """Whether the match reads none of the attributes that the negotiator adds to the two ads."""
    roots = [
        (ad.get(name, 0), ad, other)
        for ad, other in ((job, slot), (slot, job))
        for name in ("Requirements", "Rank")
    ]
    names = (found.name.lower() for root in roots for found in references(*root))
    return not any(name.startswith(("submitter", "submittor", "remoteuser", "remotegroup")) for name in names)


@attrs.define
class _Request:
    submitter: str
    job: Ad
    wanted: int


@attrs.define
class _Cycle:
    lines: dict[int, str] = attrs.Factory(dict)  # the submitter of each exchange, in the order of their turns
    requests: dict[tuple[int, int], _Request] = attrs.Factory(dict)  # by line and autocluster
    grants: list[tuple[_Request, Ad]] = attrs.Factory(
        list
    )  # the first few, each with a copy of its slot's ad
    taken: Counter[str] = attrs.Factory(Counter)  # by slot


class MatchesSound(Property, name="matches-sound"):
    """A match suits both sides, is the best by rank, and preempts only for a better rank or priority."""

    def __init__(self) -> None:
        self._cycle = _Cycle()
        self._capped = False  # some submitter may have a floor or a ceiling

    @only(daemon="negotiator")
    def on_command(self, event: journal.CommandReceived) -> None:
        self._capped |= event.level == "ADMINISTRATOR" and "FACTOR" not in event.command

    def on_query(self, sent: Sent[directory.QueryChanges]) -> None:
        if sent.sender == "negotiator":
            self._cycle = _Cycle()

    def on_turn(self, sent: Sent[directory.Negotiate]) -> None:
        self._cycle.lines[sent.line] = sent.message.submitter

    def on_requests(self, sent: Sent[directory.ResourceRequests]) -> None:
        if submitter := self._cycle.lines.get(sent.line):
            is_read = self.pool.manager.config("negotiator").derived(is_flat)
            for autocluster, count, ad, *_ in sent.message.requests[:_MOST_JUDGED]:
                job = ad.copy() if is_read else ad
                self._cycle.requests[sent.line, autocluster] = _Request(submitter, job, count)

    def on_grant(self, sent: Sent[directory.Permission]) -> None:
        cycle, slot = self._cycle, sent.message.slot
        cycle.taken[slot["Name"]] += 1
        if (request := cycle.requests.get((sent.line, sent.message.autocluster))) is not None:
            request.wanted -= 1
            if len(cycle.grants) < _MOST_JUDGED or _holder(slot):
                cycle.grants.append((request, slot.copy()))

    def on_cycle(self, event: journal.CycleEnded) -> None:
        cycle, self._cycle = self._cycle, _Cycle()
        manager, troubles = self.pool.manager, self.observer.troubles
        if (
            not cycle.requests
            or troubles.config_in_doubt(manager.name)
            or int(event.at) != int(event.started_at)
        ):
            return
        if troubles.find(
            self.pool.hosts, event.started_at - BLOCKED_S, DELAYS | {"clock", "schedd", "collector"}
        ):
            return
        config, now = manager.config("negotiator"), manager.time()
        free = self._free(cycle, now) if config.derived(is_flat) else []
        priorities = {name: real * factor for name, (real, factor) in event.priorities.items()}
        for request, slot in cycle.grants:
            self.checked()
            wrong = self._wrong(request, slot, free, priorities, config, now)
            if wrong and _is_known(request.job, slot):
                self._broken(request, f"was matched with {slot['Name']}, {wrong}")
        if config.derived(is_flat) and not self._capped:
            self._judge_turns(cycle, priorities)
            self._judge_waste(cycle, free, config, now)
            self._judge_neglect(cycle, event, priorities, config, now)

    def _free(self, cycle: _Cycle, now: int) -> list[Ad]:
        """The first few slots that the cycle left unclaimed."""
        listed = self.pool.listed_slots().items()
        ads = (
            one.ad for name, one in listed if one.outline["State"] == "Unclaimed" and name not in cycle.taken
        )
        # A slot's ad that came in this very second may have come too late for the cycle.
        return list(itertools.islice((ad for ad in ads if ad["LastHeardFrom"] < now), _MOST_JUDGED))

    def _wrong(
        self,
        request: _Request,
        slot: Ad,
        free: list[Ad],
        priorities: dict[str, float],
        config: Config,
        now: int,
    ) -> str:
        job, holder = request.job, _holder(slot)
        if not config.derived(is_flat):
            return ""
        if not matches(job, slot, now):
            return "though their requirements do not hold"
        if holder and not slot.get("PartitionableSlot"):
            return self._wrong_preemption(request, slot, priorities, config, now)
        if "ConcurrencyLimits" in job or len(set(self._cycle_weights(slot, free))) > 1:
            return ""  # a better slot may have been too much for a limit, or for the submitter's share

        def ranks(ad: Ad) -> tuple[float, float, float]:
            before, after = (
                number(evaluate(config.expr(f"NEGOTIATOR_{when}_JOB_RANK") or 0, ad, job, now))
                for when in ("PRE", "POST")
            )
            # The negotiator keeps its ranks in single precision, so only a small one is exact.
            return before, number(attribute(job, "Rank", ad, now)), after if _is_exact(before, after) else 0

        given = ranks(slot)
        for other in free:
            if (
                (own := ranks(other))[0] >= given[0]
                and (
                    own[0] > given[0] + 4
                    or (own[0] == given[0] and own > given and (own[1] > given[1] or all((own[2], given[2]))))
                )
                and matches(job, other, now)
            ):
                return f"though {other['Name']} is free and ranks higher"
        return ""

    @staticmethod
    def _cycle_weights(slot: Ad, free: list[Ad]) -> list[float]:
        return [number(attribute(ad, "SlotWeight"), 1) for ad in (slot, *free)]

    def _wrong_preemption(
        self, request: _Request, slot: Ad, priorities: dict[str, float], config: Config, now: int
    ) -> str:
        job, holder = request.job, _holder(slot)
        rank, current = (
            number(attribute(slot, "Rank", job, now)),
            number(slot.get("PreemptingRank", slot["CurrentRank"])),
        )
        if not config.bool("NEGOTIATOR_CONSIDER_PREEMPTION"):
            return "which is claimed, though NEGOTIATOR_CONSIDER_PREEMPTION is false"
        if number(slot.get("RetirementTimeRemaining")) > 0 and not config.bool(
            "NEGOTIATOR_CONSIDER_EARLY_PREEMPTION"
        ):
            return "whose job has retirement time left, though NEGOTIATOR_CONSIDER_EARLY_PREEMPTION is false"
        if rank != current:
            return "" if rank > current else "which ranks its present job higher"
        if holder == request.submitter:
            return "which the same submitter has at the same rank"
        wanted = config.expr("PREEMPTION_REQUIREMENTS")
        if wanted is None or holder not in priorities or request.submitter not in priorities:
            return ""
        slot = slot | {"RemoteUserPrio": priorities[holder]}
        job = job | {"SubmitterUserPrio": priorities[request.submitter]}
        if all(found.value is not None for found in references(wanted, slot, job)):
            return (
                ""
                if is_true(evaluate(wanted, slot, job, now))
                else "though PREEMPTION_REQUIREMENTS is not true"
            )
        return ""

    def _judge_turns(self, cycle: _Cycle, priorities: dict[str, float]) -> None:
        order = [name for name in dict.fromkeys(cycle.lines.values()) if name in priorities]
        for first, second in itertools.pairwise(order):
            self.checked()
            if priorities[first] > priorities[second] * (1 + 1e-6):
                message = f"The negotiator served {first} before {second}, whose priority is better."
                self.fail(message, hosts=[self.pool.manager.name], advice=A_DAEMONS_BUG)

    def _judge_waste(self, cycle: _Cycle, free: list[Ad], config: Config, now: int) -> None:
        """A submitter who has the pool to themselves is refused no free slot that suits their job."""
        last = next(reversed(cycle.lines))
        if len(set(cycle.lines.values())) > 1 or len(self.pool.submit_hosts) > 1 or cycle.taken:
            return
        for (line, _), request in cycle.requests.items():
            job = request.job
            if line != last or request.wanted <= 0 or self._is_limited(job, config):
                continue
            if slot := next((ad for ad in free if matches(job, ad, now) and _is_known(job, ad)), None):
                self._broken(request, f"was given no slot, though {slot['Name']} is free and suits it")
                return

    def _judge_neglect(
        self, cycle: _Cycle, event: journal.CycleEnded, priorities: dict[str, float], config: Config, now: int
    ) -> None:
        """A cycle that gives out nothing must have had no slot for a submitter who holds none."""
        if cycle.taken or not config.bool("NEGOTIATOR_CONSIDER_PREEMPTION"):
            return
        first = itertools.islice(self.pool.listed_slots().values(), _MOST_JUDGED)
        slots = [one.ad for one in first if one.ad["LastHeardFrom"] < now]
        for request in list(cycle.requests.values())[:_MOST_JUDGED]:
            job = request.job
            if event.usage.get(request.submitter) or "ConcurrencyLimits" in job or request.wanted <= 0:
                continue
            for slot in (ad for ad in slots if ad["Activity"] == "Busy" and "PreemptingUser" not in ad):
                if not (matches(job, slot, now) and _is_known(job, slot)):
                    continue
                wanted = config.expr("PREEMPTION_REQUIREMENTS")
                prefers = number(attribute(slot, "Rank", job, now)) > number(slot["CurrentRank"])
                reads = {found.name for found in references(wanted or 0, {})}
                decided = prefers or reads == {"RemoteUserPrio", "SubmitterUserPrio"}
                known = {_holder(slot), request.submitter} <= priorities.keys()
                if decided and known and not self._wrong_preemption(request, slot, priorities, config, now):
                    self._broken(request, f"was given no slot, though it may preempt {slot['Name']}")
                    return

    def _is_limited(self, job: Ad, config: Config) -> bool:
        if "ConcurrencyLimits" not in job:
            return False
        used: Counter[str] = Counter()
        for ad in self.pool.advertised_slots():
            if ad["State"] == "Matched" or ad["LastHeardFrom"] >= self.pool.manager.time():
                return True
            for name in "ConcurrencyLimits", "PreemptingConcurrencyLimits":
                used.update(tokens(ad.get(name)))
        own = tokens(job["ConcurrencyLimits"])
        return not own or any(used[name] + amount > most_of(name, config) for name, amount in own.items())

    def _broken(self, request: _Request, what: str) -> None:
        job = self.pool.job_name(request.job)
        self.fail(f"Job {self.observer.name(job)} {what}.", [job], [self.pool.manager.name], A_DAEMONS_BUG)
