"""Following each startd: what it is told, what it answers and advertises, and how its slots move.

The record is costly, so it is kept only of the first machines of a run, and only for the run's first events.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from ....emulator import journal
from ....emulator.classads import ads
from ....emulator.classads.evaluation import attribute, number
from ....emulator.codes import Hold
from ....emulator.config import cron
from ....emulator.daemons.core import events
from ....emulator.daemons.core.listings import Listing, Source
from ....emulator.messages import Message, claims, directory
from ....emulator.world.network import Sent
from ...running.observer import Observer
from ...running.orders import machine_knob
from . import obligations, policy
from .records import (
    IDLE,
    KILLING,
    OWNER,
    SUSPENDED,
    UNCLAIMED,
    AdsSent,
    Claim,
    Drain,
    Job,
    Machine,
    MachineStirs,
    PolicyActs,
    Slot,
    SlotMoves,
    StartdAnswers,
    StartdAsked,
    StarterTalks,
)

MOST_MACHINES, MOST_SLOTS, MOST_EVENTS = 24, 32, 2000
_ANSWERS = (
    claims.ClaimReply, claims.ActivateReply, claims.DeactivateReply, claims.StarterLocated,
    directory.Acknowledged,
)  # fmt: skip
_OF_A_JOB = (
    claims.JobInfo, claims.InputFiles, claims.JobUpdate, claims.OutputFiles, claims.OutputReceived,
    claims.CheckpointTaken, claims.StarterError, claims.JobExit, claims.Reconnected,
)  # fmt: skip


class _Feed(NamedTuple):
    """What a startd has told the collector on one connection, by slot."""

    line: int
    source: Source
    listings: dict[str, Listing]


class Startds:
    def __init__(self, observer: Observer) -> None:
        self.machines: dict[str, Machine] = {}  # by host, while its startd lives
        self._pool = pool = observer.pool
        self._add, self._events = pool.journal.add, 0
        self._stirred_at: dict[str, float] = {}
        self._asked: dict[int, Message] = {}  # by line, until it is answered
        self._request: Claim | None = None  # the last one
        self._jobs: dict[int, tuple[Machine, Slot, Job]] = {}  # by the line between shadow and starter
        self._feeds: dict[str, _Feed] = {}  # by host
        pool.journal.follows |= {"startd", "starter"}
        self._connect(pool.journal.subscribe, pool.network.overhear)

    def _connect(self, to_event: Callable[..., None], to_message: Callable[..., None]) -> None:
        handlers: dict[type[journal.Event], Callable[..., None]] = {
            journal.DaemonStarted: self._on_start,
            journal.DaemonExited: self._on_exit,
            journal.SlotsDivided: self._on_divided,
            journal.SlotChanged: self._on_slot,
            journal.ClaimChanged: self._on_claim,
            journal.ClaimExpired: self._on_expiry,
            journal.PolicyFired: self._on_policy,
            journal.CronPublished: self._on_cron,
            events.CommandTaken: self._on_command,
            events.ConfigRead: self._on_config,
            events.ShutdownBegan: self._on_shutdown,
            events.DrainEnded: self._on_drained,
        }
        for kind, handler in handlers.items():
            to_event(kind, handler)
        to_message(directory.UpdateStartdAd, self._on_update)
        for answer in _ANSWERS:
            to_message(answer, self._on_answer)
        for message in _OF_A_JOB:
            to_message(message, self._on_talk)

    @property
    def is_following(self) -> bool:
        return self._events <= MOST_EVENTS

    def stir(self, host: str) -> Machine | None:
        """Return the host's record, if one is kept, after the properties have judged it as it stands."""
        if (machine := self.machines.get(host)) is None:
            return None
        if self._stirred_at[host] < (now := self._pool.now):
            self._stirred_at[host] = now
            for slot in machine.slots.values():
                del slot.waiting[:-1]  # those that were displaced get no answer if their schedd has hung up
            self._add(MachineStirs(now, machine))
        self._events += 1
        if not self.is_following:
            self.machines.clear()
            self._connect(self._pool.journal.unsubscribe, self._pool.network.stop_overhearing)
            self._pool.journal.follows -= {"startd", "starter"}
            return None
        return machine

    def stir_all(self) -> None:
        for host in list(self.machines):
            self.stir(host)

    def slot(self, host: str, name: str) -> tuple[Machine, Slot] | None:
        machine = self.machines.get(host)
        return (machine, machine.slots[name]) if machine and name in machine.slots else None

    def _on_start(self, event: journal.DaemonStarted) -> None:
        if event.daemon == "startd" and self.is_following and len(self.machines) < MOST_MACHINES:
            host, at = self._pool.hosts[event.host], event.at
            self.machines[event.host] = Machine(host, host.config("startd"), at, at, at)
            self._stirred_at[event.host] = at

    def _on_exit(self, event: journal.DaemonExited) -> None:
        if event.daemon == "startd":
            self.machines.pop(event.host, None)
        elif event.daemon == "starter" and (machine := self.stir(event.host)):
            slot = machine.slots.get(f"{event.label}@{machine.host.fqdn}")
            if slot and slot.job:
                slot.job.starter_status = event.status

    def _on_divided(self, event: journal.SlotsDivided) -> None:
        if len(event.slots) > MOST_SLOTS:
            self.machines.pop(event.host, None)
        elif machine := self.stir(event.host):
            for name, size in event.slots.items():
                if name not in machine.slots:
                    label, _, fqdn = name.partition("@")
                    parent = machine.slots[f"{label.partition('_')[0]}@{fqdn}"] if "_" in label else None
                    state = OWNER if parent is None else UNCLAIMED
                    machine.slots[name] = Slot(name, parent, size, state, event.at, event.at)
                slot = machine.slots[name]
                if slot.told("victim", event.at) and slot.size["Cpus"] > size["Cpus"]:
                    obligations.stripped(machine, slot, event.at)
                slot.size = size

    def _living(self, event: journal.SlotChanged | journal.ClaimChanged) -> Machine | None:
        """A startd that dies leaves its claims and its slots without a move of its own."""
        machine = self.stir(event.host)
        return machine if machine and machine.host.running("startd") else None

    def _on_slot(self, event: journal.SlotChanged) -> None:
        if (machine := self._living(event)) is None or (event.state == KILLING and not event.reason):
            return
        slot, at = machine.slots[event.slot], event.at
        if not event.job:
            self._vacant(slot, at)
        self._add(SlotMoves(at, machine, slot, event.state))
        if slot.state.partition("/")[0] != event.state.partition("/")[0]:
            slot.state_since = at
        slot.state, slot.since, slot.owes, machine.moved_at = event.state, at, "", at
        if job := slot.job:
            job.ran_s, job.running_since = job.age_s(at), None if event.state == SUSPENDED else math.floor(at)
            obligations.moved(machine, slot, job, at)
        if event.state in (OWNER, "Deleted"):
            slot.offers.clear()
            slot.waiting.clear()
        if event.state == "Deleted":
            del machine.slots[event.slot]

    def _vacant(self, slot: Slot, at: float) -> None:
        if slot.job is not None and slot.job.starter_status is not None:
            slot.last_job, slot.job, slot.vacant_since = slot.job, None, at

    def _on_claim(self, event: journal.ClaimChanged) -> None:
        if (machine := self._living(event)) is None:
            return
        slot = machine.slots[event.slot]
        self._vacant(slot, event.at)
        if not event.submitter:
            slot.claim = None
            obligations.order(slot, "claim-ended", event.at)
            if machine.drain is not None and all(claim.in_drain for claim in machine.claims):
                obligations.drain_closes(machine, machine.drain, event.at)
        elif claim := slot.waiting.pop() if slot.waiting else self._request:
            slot.claim, claim.began_at, claim.in_drain = claim, event.at, machine.drain is not None
            machine.by_claim_id[claim.request.claim_id] = slot
            slot.offers.clear()

    def _on_expiry(self, event: journal.ClaimExpired) -> None:
        if machine := self.stir(event.host):
            obligations.end_claim(machine, machine.slots[event.slot], "kill", None, event.at)

    def _on_policy(self, event: journal.PolicyFired) -> None:
        if event.slot and (machine := self.stir(event.host)) and (slot := machine.slots.get(event.slot)):
            if not event.job:
                self._vacant(slot, event.at)
            knob = machine_knob(event.name).replace("ISOWNER", "IS_OWNER")
            self._add(PolicyActs(event.at, machine, slot, knob))
            obligations.policy_fired(slot, knob, event.at)

    def _on_cron(self, event: journal.CronPublished) -> None:
        if machine := self.stir(event.host):
            machine.changed_at = event.at
            machine.memo.clear()
            if machine.config.text("STARTD_CRON_AUTOPUBLISH").lower() in ("always", "if_changed"):
                machine.moved_at = event.at
            machine.cron_names |= {name.lower() for name in event.values} - set(cron.SELECTORS)
            # The record keeps a job's ad only if it prints one at a time, for all slots or for one SlotID.
            program = self._pool.spec.programs[event.program]
            texts = program.stdout, *(variant.stdout or "" for variant in program.variants)
            selectors = [name for name in event.values if name.lower() in cron.SELECTORS and name != "SlotID"]
            if selectors or any(line.startswith("-") for text in texts for line in text.split("\n")):
                machine.printed[event.name] = {}
            else:
                machine.printed[event.name] = {name: ads.expr(text) for name, text in event.values.items()}

    def _on_config(self, event: events.ConfigRead) -> None:
        if event.daemon == "startd" and (machine := self.stir(event.host)):
            machine.config, machine.changed_at = machine.host.config("startd"), event.at
            machine.memo.clear()
            listed = {job.name for job in cron.cron_jobs(machine.config)}
            machine.printed = {name: ad for name, ad in machine.printed.items() if name in listed}

    def _on_shutdown(self, event: events.ShutdownBegan) -> None:
        if event.daemon == "startd" and (machine := self.stir(event.host)):
            machine.stopping, machine.changed_at = event.how, event.at
            obligations.evict(machine, machine.slots.values(), event.how, Hold.StartdShutdown, event.at)

    def _on_drained(self, event: events.DrainEnded) -> None:
        machine = self.stir(event.host) if event.completed else None
        if machine and machine.drain and machine.drain.request.on_completion in ("resume", "reconfig"):
            machine.drain, machine.changed_at = None, event.at

    def _on_command(self, event: events.CommandTaken) -> None:
        if event.daemon not in ("startd", "starter") or (machine := self.stir(event.host)) is None:
            return
        message, at = event.message, event.at
        if event.daemon == "starter":
            slot = machine.slots.get(f"{event.label}@{machine.host.fqdn}")
            if slot and slot.job:
                self._jobs[event.line] = machine, slot, slot.job
                self._add(StarterTalks(at, machine, slot, slot.job, message))
            return
        self._add(StartdAsked(at, machine, message, event.line))
        self._asked[event.line] = message
        if isinstance(message, claims.RequestClaim):
            self._take_request(machine, message, event)
        else:
            obligations.command_taken(machine, message, event.peer, at)

    def _take_request(
        self, machine: Machine, request: claims.RequestClaim, event: events.CommandTaken
    ) -> None:
        slot, at = machine.by_claim_id.get(request.claim_id), event.at
        lease_s = number(attribute(request.job, "JobLeaseDuration"))
        if not 0 < lease_s < math.inf:
            lease_s = max(1, request.alive_interval * machine.config.int("MAX_CLAIM_ALIVES_MISSED"))
        rank = policy.amount(machine, slot, "Rank", request.job, at) if slot else None
        self._request = claim = Claim(request, event.peer, event.line, at, request.job, rank, lease_s)
        if slot is not None and request.claim_id in slot.offers:
            slot.offers.clear()
            obligations.order(slot, "request", at)
            if slot.claim is not None:
                slot.waiting.append(claim)
            for victim in filter(None, map(machine.by_claim_id.get, request.victims)):
                obligations.order(victim, "victim", at)

    def _on_answer(self, sent: Sent[Message]) -> None:
        if sent.sender != "startd" or (machine := self.stir(sent.source)) is None:
            return
        asked, answer, at = self._asked.pop(sent.line, None), sent.message, sent.at
        self._add(StartdAnswers(at, machine, answer, sent.line))
        match asked, answer:
            case claims.RequestClaim(), claims.ClaimReply():
                self._claim_answered(machine, answer, sent.line)
            case claims.ActivateClaim(), claims.ActivateReply(refusal=None):
                self._activated(machine, asked, sent)
            case claims.DrainJobs(), directory.Acknowledged(error=""):
                graceful = asked.how == "graceful"
                start = (
                    machine.config.expr("DEFAULT_DRAINING_START_EXPR") if asked.start is None else asked.start
                )
                machine.drain = Drain(asked, at, start if graceful else None, graceful and start is not None)
                machine.drains, machine.changed_at = machine.drains + 1, at
                obligations.evict(machine, machine.slots.values(), asked.how, Hold.StartdDraining, at)
            case claims.CancelDrain(), directory.Acknowledged(error=""):
                machine.drain, machine.changed_at = None, at
            case claims.DeactivateClaim(), claims.DeactivateReply():
                obligations.deactivated(machine, asked, answer.closing, at)

    def _claim_answered(self, machine: Machine, reply: claims.ClaimReply, line: int) -> None:
        for slot in machine.slots.values():
            slot.waiting = [claim for claim in slot.waiting if claim.line != line]
        if reply.leftovers is not None:
            self._offered(machine, reply.leftovers["Name"], reply.leftovers_claim_id)

    def _offered(self, machine: Machine, name: str, claim_id: str) -> None:
        if slot := machine.slots.get(name):
            slot.offers = {claim_id}
            machine.by_claim_id[claim_id] = slot

    def _activated(self, machine: Machine, asked: claims.ActivateClaim, sent: Sent[Message]) -> None:
        slot, ad, at = machine.by_claim_id.get(asked.claim_id), dict(asked.job), sent.at
        if slot is None or (claim := slot.claim) is None or slot.state != IDLE:
            return
        claim.rank = policy.amount(machine, slot, "Rank", ad, at)
        vacate_s = policy.amount(machine, slot, "MachineMaxVacateTime", ad, at)
        claim.ad, claim.activations = ad, claim.activations + 1
        name, config = self._pool.job_name(ad), machine.host.config("starter")
        slot.job = Job(name, ad, sent.destination, at, config, vacate_s)
        self._jobs[sent.line] = machine, slot, slot.job
        machine.counts.setdefault("JobStarts", []).append(at)

    def _on_talk(self, sent: Sent[Message]) -> None:
        if (found := self._jobs.get(sent.line)) and self.machines.get(found[0].host.name) is found[0]:
            self._add(StarterTalks(sent.at, *found, sent.message))

    def _on_update(self, sent: Sent[directory.UpdateStartdAd]) -> None:
        if (machine := self.stir(sent.source)) is None:
            return
        update, feed = sent.message, self._feeds.get(sent.source)
        if feed is None or feed.line != sent.line:
            feed = self._feeds[sent.source] = _Feed(sent.line, Source(dict(update.base or {})), {})
        feed.source.heard = directory.Heard(machine.host.time(), update.tick or feed.source.heard.tick)
        for name in update.gone:
            feed.listings.pop(name, None)
        for name, change in update.slots.items():
            feed.listings.setdefault(name, Listing(feed.source)).change(change, update.clocks.get(name))
        ticked = (name for name, listing in feed.listings.items() if update.tick and listing.clocks)
        named = list(dict.fromkeys((*update.slots, *ticked)))
        for name in machine.slots.keys() & named:
            machine.slots[name].ad = feed.listings[name].ad
        for name, claim_id in update.claim_ids.items():
            self._offered(machine, name, claim_id)
        self._add(AdsSent(sent.at, machine, named, set(feed.listings)))
