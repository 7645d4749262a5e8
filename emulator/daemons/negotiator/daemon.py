"""The negotiator: every so often it reads the collector, asks the schedds for their jobs, and makes matches.

A cycle starts NEGOTIATOR_INTERVAL after the last one did, or sooner if a schedd asks, but never within
NEGOTIATOR_CYCLE_DELAY of the last one's end or NEGOTIATOR_MIN_INTERVAL of its start. A partitionable slot is
matched once a cycle. The negotiator blocks while it waits for a peer.

Left out: leases on floors and ceilings, consumption policies, flocking, and offline ads.
"""

import math
from collections import Counter
from typing import ClassVar

from ... import codes, journal
from ...classads.ads import Ad
from ...messages import Address, claims, directory
from ...world.connection import Connection
from ...world.process import ConnectionLost
from ...world.timers import NO_TIMER
from ..core.daemon import Daemon, command
from .accountant import MIN_PRIORITY, Accountant
from .cycle import Cycle
from .events import CeilingSet, GroupShare, GroupsShared, Restraint, SubmittersHeldBack
from .matching import Policy, Way
from .placing import Match, Placer, Refusal
from .requests import Requests
from .rounds import Rounds
from .sharing import Turn
from .slots import Slots
from .standing import Standing
from .ties import AsListed, ByName

ACCOUNTANT_LOG = "Accountantnew.log"


class Negotiator(Daemon):
    kind = "negotiator"
    parts: ClassVar[dict[str, type]] = {"_accountant": Accountant}

    def start(self) -> None:
        self._log = self.host.records(ACCOUNTANT_LOG)
        self._accountant: Accountant = self.parts["_accountant"](self.config, *self._log.read())
        spec = self.host.world.spec
        self._slots = Slots(AsListed(spec.seed) if spec.jitter else ByName(), Policy(self.config))
        self._submitters: dict[str, list[Ad]] = {}
        self._requests = Requests(self.host.names)
        self._queries: Connection | None = None
        self._matched_limits: dict[str, str] = {}  # concurrency limits, by slot in the Matched state
        self._rejections: dict[str, Refusal] = {}  # of the last cycle, by job
        self._shares: dict[str, GroupShare] = {}  # of the last cycle, as is the next
        self._held_back: dict[str, Restraint] | None = None
        self._last_start = self._last_end = -math.inf
        self._asked = False
        self._timer = NO_TIMER
        self.reconfigure()
        self._wake_in(0)

    def reconfigure(self) -> None:
        self._accountant.configure(self.config)
        self._policy = Policy(self.config)
        self._rounds = Rounds(self.config, self._accountant)
        self._slots.reset(self._policy)

    def _save(self) -> None:
        try:
            self._log.replace(self._accountant.state())
        except OSError as error:
            self.note(f'ERROR "write to {self._log.path} failed, errno = {error.errno}"')
            self.exit(codes.EXCEPTION)

    # Commands

    @command(directory.Reschedule, "ADVERTISE_SCHEDD")
    def _reschedule(self, connection: Connection, message: directory.Reschedule) -> None:
        if not self._asked:
            self._asked = True
            self._wake_in(0)

    @command(directory.GetPriorities, "READ")
    def _get_priorities(self, connection: Connection, message: directory.GetPriorities) -> None:
        connection.send(directory.Ads(self._accountant.report(self._rounds.quota_ad)), close=True)

    @command(directory.SetPriorityFactor, "ADMINISTRATOR")
    def _set_priority_factor(self, connection: Connection, message: directory.SetPriorityFactor) -> None:
        self._accountant.set_factor(message.submitter, message.factor)
        self._acknowledge(connection)

    @command(directory.SetPriority, "ADMINISTRATOR")
    def _set_priority(self, connection: Connection, message: directory.SetPriority) -> None:
        self._accountant.account(message.submitter).priority = max(MIN_PRIORITY, message.priority)
        self._acknowledge(connection)

    @command(directory.SetFloor, "ADMINISTRATOR")
    def _set_floor(self, connection: Connection, message: directory.SetFloor) -> None:
        self._accountant.account(message.submitter).floor = message.floor
        self._acknowledge(connection)

    @command(directory.SetCeiling, "ADMINISTRATOR")
    def _set_ceiling(self, connection: Connection, message: directory.SetCeiling) -> None:
        self._accountant.account(message.submitter).ceiling = message.ceiling
        self._acknowledge(connection)
        if self.alive:
            self.host.journal.add(CeilingSet(self.now, self.host.name, message.submitter, message.ceiling))

    def _acknowledge(self, connection: Connection) -> None:
        self._save()
        connection.send(directory.Acknowledged(), close=True)

    # The cycle

    def _wake_in(self, seconds: float) -> None:
        self._timer.cancel()
        self._timer = self.after(seconds, self._negotiate)

    async def _negotiate(self) -> None:
        config, started_at = self.config, self.now
        delay_s, interval_s = config.int("NEGOTIATOR_CYCLE_DELAY"), config.interval("NEGOTIATOR_INTERVAL")
        earliest = max(self._last_end + delay_s, self._last_start + config.int("NEGOTIATOR_MIN_INTERVAL"))
        # HTCondor counts these intervals in whole seconds.
        if (second := math.floor(started_at)) < earliest:
            self._wake_in(earliest - second)
            return
        self._asked = False
        try:
            await self._read_collector()
        except ConnectionLost as error:
            self.note(f"Aborting negotiation cycle: couldn't fetch ads: {error}")
            self._wake_in(interval_s)
            return
        policy, accountant, now = self._policy, self._accountant, self.time()
        last_quotas = {name: float(share.quota) for name, share in self._shares.items()}
        standing = Standing(accountant, self._rounds, last_quotas)
        placer = Placer(policy, self._slots, accountant, standing, self._matched_limits, now)
        cycle = Cycle(policy, placer, accountant, self._rounds, self._submitters, now)
        rejections: dict[str, tuple[str, Refusal]] = {}
        spent_s: Counter[object] = Counter()
        for turn in cycle.turns():
            submitter, began = turn.submitter, math.floor(self.now)
            if (
                began - second < config.int("NEGOTIATOR_MAX_TIME_PER_CYCLE")
                and spent_s[submitter.host] < config.int("NEGOTIATOR_MAX_TIME_PER_SCHEDD")
                and spent_s[submitter] < config.int("NEGOTIATOR_MAX_TIME_PER_SUBMITTER")
            ):
                await self._play(placer, turn, rejections)
                if took_s := math.floor(self.now) - began:
                    spent_s.update(dict.fromkeys((submitter.host, submitter), took_s))
        self._record_shares(cycle)
        self._record(started_at, len(placer.offers.taken), rejections)
        self._last_start, self._last_end = second, math.floor(self.now)
        self._wake_in(max(delay_s, interval_s - (self._last_end - second)))
        self._save()

    async def _read_collector(self) -> None:
        """Fetch the ads that changed since the last cycle. Raises ConnectionLost."""
        if self._queries is None or not self._queries.open:
            if self._queries is not None:
                self._queries.close()
            self._queries = self.connect(self.collector)
        self._queries.send(directory.QueryChanges())
        changes = await self.receive(self._queries, directory.Changes, self.config.interval("QUERY_TIMEOUT"))
        self._slots.apply(changes)
        if changes.submitters is not None:
            self._submitters = changes.submitters
            self._requests.keep_only(changes.submitters)
        slots = self._slots.listings
        self._matched_limits = {
            name: limits
            for name, limits in self._matched_limits.items()
            if name in slots and slots[name].outline.get("State") == "Matched"
        }
        await self.work(len(slots))

    async def _play(self, placer: Placer, turn: Turn, rejections: dict[str, tuple[str, Refusal]]) -> None:
        submitter, timeout_s = turn.submitter, self.config.interval("NEGOTIATOR_TIMEOUT")
        schedd = self.connect(Address(submitter.host, "schedd"))
        last_line = self._requests.last_line(submitter)
        schedd.send(directory.Negotiate(submitter.name, self._slots.significant(), last_line))
        try:
            answer = await self.receive(schedd, directory.ResourceRequests, timeout_s)
        except ConnectionLost as error:
            self.note(f"Failed to get reply from schedd {submitter.host} for {submitter.name}: {error}")
            return
        await self.work(len(answer.requests))
        for autocluster, count, request in self._requests.complete(submitter, schedd.line, answer.requests):
            job = request.job
            found, reason = placer.place(turn, request, count)
            for match in found:
                self._grant(schedd, autocluster, match)
                preempts = "" if match.way is Way.FREE else match.way.name.lower()
                self.host.journal.add(
                    journal.Matched(self.now, job, submitter.name, match.slot["Name"], preempts)
                )
            if reason:
                schedd.send(directory.Rejected(autocluster, reason.text))
            if found:
                rejections.pop(job, None)
            elif reason:
                rejections[job] = submitter.name, reason
        schedd.send(directory.EndNegotiate(), close=True)
        # The real negotiator has one socket to each schedd, so its next exchange cannot overtake this one.
        await self.sleep(min(schedd.ready_at - self.now, timeout_s))

    def _grant(self, schedd: Connection, autocluster: int, match: Match) -> None:
        name, claim_ids = match.slot["Name"], self._slots.claim_ids
        if match.limits:
            self._matched_limits[name] = match.limits
        if self.config.bool("NEGOTIATOR_INFORM_STARTD"):
            self.tell(claims.startd_of(claim_ids[name]), directory.MatchInfo(claim_ids[name]))
        victims = tuple(claim_ids.get(victim, "") for victim in match.victims)
        schedd.send(directory.Permission(autocluster, match.slot, claim_ids[name], victims))

    def _record_shares(self, cycle: Cycle) -> None:
        shares, held_back, add = cycle.group_shares(), cycle.held_back(), self.host.journal.add
        if shares != self._shares:
            add(GroupsShared(self.now, self.host.name, shares))
        if held_back != self._held_back:
            add(SubmittersHeldBack(self.now, self.host.name, held_back))
        self._shares, self._held_back = shares, held_back

    def _record(self, started_at: float, matches: int, rejections: dict[str, tuple[str, Refusal]]) -> None:
        add = self.host.journal.add
        for job, (submitter, reason) in rejections.items():
            if self._rejections.get(job) != reason:
                add(journal.MatchRejected(self.now, job, submitter, *reason))
        self._rejections = {job: reason for job, (_, reason) in rejections.items()}
        accounts = self._accountant.accounts.items()
        usage = {name: account.weight for name, account in accounts}
        priorities = {name: (account.priority, account.factor) for name, account in accounts}
        add(journal.CycleEnded(self.now, self.host.name, started_at, matches, usage, priorities))
