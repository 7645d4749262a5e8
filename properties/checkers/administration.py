"""The properties that machines do as their users, their administrator and the defrag daemon's config say."""

import math
import signal
from typing import NamedTuple

from ...emulator import journal
from ...emulator.classads import ads
from ...emulator.classads.ads import Ad
from ...emulator.classads.evaluation import evaluate, is_true
from ...emulator.daemons.core import events
from ...emulator.daemons.core.daemon import DAEMON_NO_RESTART
from ...emulator.journal import JobName
from ...emulator.journal.subscriptions import only
from ...emulator.messages import admin, claims, directory, queue
from ...emulator.world.network import Sent
from ..base import Property
from ..running.placements import Placement, ProgramOusted, RunEnded, SlotLeft
from ..running.troubles import DELAYS, OF_A_RUN
from .lapses import lapse

_SOON_S = 5
_ToMaster = directory.DaemonsOff | directory.DaemonsOn | directory.Restart | admin.DrainThen | admin.DaemonOff
_OF_A_MASTER = DELAYS | {"master", "clock"}


class _Wish(NamedTuple):
    at: float
    suspended: bool
    run: Placement


class SuspensionObeyed(Property, name="suspension-obeyed"):
    """condor_suspend stops a program until condor_continue, and a stopped program is woken to be evicted."""

    def __init__(self) -> None:
        self._asked: dict[int, str] = {}  # by line
        self._wishes: dict[str, _Wish] = {}  # by job

    def on_action(self, sent: Sent[queue.ActOnJobs]) -> None:
        if sent.message.action in ("suspend", "continue"):
            self._asked[sent.line] = sent.message.action

    def on_results(self, sent: Sent[queue.ActOnJobsResult]) -> None:
        if (action := self._asked.pop(sent.line, None)) is None:
            return
        for run in self.observer.placements.running.values():
            host, id_ = JobName.parse(run.job)
            if host == sent.source and sent.message.results.get(id_) == "success":
                self._judge(run.job)
                # condor_continue does not undo what the machine's policy did.
                if action == "suspend" or run.job in self._wishes:
                    self._wishes[run.job] = _Wish(sent.at, action == "suspend", run)

    def on_signal(self, event: journal.ProgramSignalled) -> None:
        if (wish := self._wishes.get(event.job)) and event.signal == signal.SIGCONT:
            del self._wishes[event.job]
            if wish.suspended and event.at > wish.at + _SOON_S and not self.observer.orders.of(wish.run):
                self._broken(wish, "was continued, though its user had suspended it")

    def on_ousted(self, event: ProgramOusted) -> None:
        run = event.run
        self.checked()
        if event.first and event.signal != signal.SIGKILL and run.stopped_at is not None:
            self._broken(
                _Wish(event.at, False, run), "got its soft signal while stopped, and cannot act on it"
            )

    def on_end(self, event: RunEnded) -> None:
        self._judge(event.run.job)
        self._wishes.pop(event.run.job, None)

    def finish(self) -> None:
        for job in self._wishes:
            self._judge(job)

    def _judge(self, job: str) -> None:
        wish = self._wishes.get(job)
        if wish and self.pool.now > wish.at + _SOON_S and not self.observer.orders.of(wish.run):
            self.checked()
            if wish.suspended != (wish.run.stopped_at is not None):
                self._broken(wish, f"did not obey condor_{'suspend' if wish.suspended else 'continue'}")

    def _broken(self, wish: _Wish, what: str) -> None:
        run = wish.run
        message = f"The program of job {self.observer.name(run.job)} {what}."
        lapse(self, message, run.hosts, run.activated_at, run.job)


class _Due(NamedTuple):
    since: float
    by: float
    what: str


class HostCommandsObeyed(Property, name="host-commands-obeyed"):
    """A startd starts, stops and leaves a drain when it is told to, and stops by itself only as
    configured."""

    def __init__(self) -> None:
        self._asked: dict[int, _ToMaster] = {}  # by line, until it is answered
        self._exits: dict[str, _Due] = {}  # these by host: its startd is to exit,
        self._starts: dict[str, _Due] = {}  # is to start,
        self._retired: dict[str, float] = {}  # or has asked not to be restarted
        self._told_at: dict[str, float] = {}
        self._started_at: dict[str, float] = {}
        self._claimed_at: dict[str, float] = {}  # the last time that a claim had lasted a whole update
        self._drains: dict[str, events.DrainBegan] = {}
        self._undrained_at: dict[str, float] = {}

    def on_command(self, sent: Sent[_ToMaster]) -> None:
        self._asked[sent.line] = sent.message

    def on_answer(self, sent: Sent[directory.Acknowledged]) -> None:
        command, host, at = self._asked.pop(sent.line, None), sent.source, sent.at
        if command is None or sent.message.error:
            return
        self._judge(host)
        fresh = self._told_at.get(host, -math.inf) < self._started_at.get(host, -math.inf)
        self._told_at[host] = at
        for promises in self._exits, self._starts, self._retired:
            promises.pop(host, None)
        if (
            isinstance(command, admin.DrainThen | admin.DaemonOff)
            or "execute" not in self.pool.hosts[host].spec.roles
        ):
            return
        if not isinstance(command, directory.Restart) and command.daemon not in ("", "startd"):
            return
        is_down = (host, "startd") in self.observer.down
        if isinstance(command, directory.DaemonsOn):
            if is_down and len(self.pool.hosts[host].spec.roles) == 1:
                self._starts[host] = _Due(at, at + _SOON_S, "was not started by condor_on")
        elif fresh and not is_down and command.how != "peaceful":
            config = self.pool.hosts[host].config("master")
            patience_s = config.int("SHUTDOWN_GRACEFUL_TIMEOUT") * (command.how == "graceful")
            by = at + patience_s + config.int("KILLING_TIMEOUT") + _SOON_S
            self._exits[host] = _Due(at, by, f"still ran {by - at:.0f} s after a {command.how} shutdown")

    def on_host(self, event: journal.HostChanged) -> None:
        self._judge(event.host)
        for promises in self._exits, self._starts, self._retired:
            promises.pop(event.host, None)

    @only(daemon=("master", "startd"))
    def on_start(self, event: journal.DaemonStarted) -> None:
        if event.daemon == "master":
            self._retired.pop(event.host, None)
        elif event.daemon == "startd":
            self.checked()
            self._judge(event.host)
            self._starts.pop(event.host, None)
            self._started_at[event.host] = self._claimed_at[event.host] = event.at
            at = self._retired.pop(event.host, None)
            if at is not None and not self.observer.troubles.named("node-join", event.host, at):
                self._broken(event.host, "was restarted, though it had asked not to be", at)

    @only(daemon="startd")
    def on_exit(self, event: journal.DaemonExited) -> None:
        self._judge(event.host)
        for known in self._exits, self._drains, self._undrained_at:
            known.pop(event.host, None)
        untold = self._told_at.get(event.host, -math.inf) < self._started_at.get(event.host, 0)
        if event.status == DAEMON_NO_RESTART and untold:
            self._retired[event.host] = event.at

    def on_slot(self, event: SlotLeft) -> None:
        slot, host = event.slot, event.slot.host
        if slot.claimed_at is not None and self._stays_an_update(host, slot.claimed_at):
            self._claimed_at[host] = event.at
        if slot.state == "Drained/Idle" and event.new == "Owner/Idle" and host in self._drains:
            self._broken(host, "left its drain, which was neither cancelled nor to resume", event.at)

    def _stays_an_update(self, host: str, since: float) -> bool:
        config = self.pool.hosts[host].config("startd")
        return bool(config.raw("STARTD_NOCLAIM_SHUTDOWN")) and self.pool.now - since > config.interval(
            "UPDATE_INTERVAL"
        )

    def on_shutdown(self, event: events.ShutdownPolicyFired) -> None:
        self._told_at[event.host] = event.at
        self._starts.pop(event.host, None)
        if event.knob == "STARTD_NOCLAIM_SHUTDOWN" and event.host not in self.observer.troubles.configured_at:
            config, slots = self.pool.hosts[event.host].config("startd"), self.observer.placements.slots
            busy = any(slot.host == event.host and slot.claimed_at is not None for slot in slots.values())
            idle_s = event.at - self._claimed_at.get(event.host, 0) + config.interval("UPDATE_INTERVAL")
            if busy or idle_s + 1 < config.int(event.knob):
                since = self._claimed_at.get(event.host, 0)
                self._broken(event.host, f"shut down before it had been unclaimed for {event.knob}", since)

    def on_drain(self, event: events.DrainBegan) -> None:
        self._judge(event.host)
        self._drains[event.host] = event
        self._undrained_at.pop(event.host, None)

    def on_cancel(self, sent: Sent[claims.CancelDrain]) -> None:
        self._drains.pop(sent.destination, None)

    def on_drained(self, event: events.DrainEnded) -> None:
        drain = self._drains.get(event.host)
        then = drain.on_completion if drain and event.completed else "resume" if not event.completed else ""
        if then in ("exit", "restart"):
            self._exits[event.host] = _Due(event.at, event.at + _SOON_S, f"did not {then} after its drain")
        elif then in ("resume", "reconfig"):
            self._drains.pop(event.host, None)
            self._undrained_at[event.host] = event.at

    def finish(self) -> None:
        for host in {**self._exits, **self._starts, **self._undrained_at}:
            self._judge(host)

    def _judge(self, host: str) -> None:
        for promises in self._exits, self._starts:
            if (due := promises.get(host)) and self.pool.now > due.by:
                del promises[host]
                self._broken(host, due.what, due.since)
        if self.pool.now > self._undrained_at.get(host, math.inf) + _SOON_S:
            at, slots = self._undrained_at.pop(host), self.observer.placements.slots.values()
            if any(slot.host == host and slot.state.startswith("Drained") for slot in slots):
                self._broken(host, "is still drained, though its drain has ended", at)

    def _broken(self, host: str, what: str, since: float) -> None:
        lapse(self, f"The startd on {host} {what}.", [host], since, harms=_OF_A_MASTER)


class DefragObeysConfig(Property, name="defrag-obeys-config"):
    """Defrag drains when it may, at its configured speed, and only machines that are eligible and not
    whole."""

    def __init__(self) -> None:
        self._eligible: dict[str, bool] = {}  # by machine, at the last poll; empty if that is not known
        self._enough = False  # so many machines were whole that the poll may drain none
        self._owed: events.DefragPolled | None = None  # a poll that has yet to ask for a drain
        self._host = ""  # of the daemon
        self._polled_at = 0.0, 0.0  # the last poll but one, and the last

    def on_poll(self, event: events.DefragPolled) -> None:
        self.finish()
        self._host, self._polled_at = event.host, (self._polled_at[1], event.at)
        config, now = self.pool.hosts[event.host].config("defrag"), self.pool.manager.time()
        machines = [ad for ad in self.pool.advertised_slots() if ad.get("PartitionableSlot") is True]
        self._eligible, self._enough = {}, False
        plain = "||" not in config.text("DEFRAG_WHOLE_MACHINE_EXPR") and not config.raw(
            "DEFRAG_CANCEL_REQUIREMENTS"
        )
        if not plain or self.observer.troubles.config_in_doubt(event.host):
            return
        if any(ad["LastHeardFrom"] >= now - 1 and self._has_changed(ad) for ad in machines):
            return

        def meets(ad: Ad, knob: str) -> bool:
            return is_true(evaluate(ads.expr(config.text(knob) or "true"), ad, now=now))

        self.checked()
        whole = [ad for ad in machines if meets(ad, "DEFRAG_WHOLE_MACHINE_EXPR")]
        draining = [ad for ad in machines if ad.get("Draining") is True]
        for ad in machines:
            self._eligible[ad["Machine"]] = meets(ad, "DEFRAG_REQUIREMENTS") and ad not in whole
        most = config.int("DEFRAG_MAX_WHOLE_MACHINES")
        self._enough = 0 <= most <= sum(ad not in draining for ad in whole)
        each_poll = config.float("DEFRAG_DRAINING_MACHINES_PER_HOUR") * config.int("DEFRAG_INTERVAL") / 3600
        room = (
            not draining
            and config.int("DEFRAG_MAX_CONCURRENT_DRAINING")
            and config.int("DEFRAG_INTERVAL") <= 3600
        )
        if each_poll >= 1 and room and not self._enough and any(self._eligible.values()):
            self._owed = event

    def _has_changed(self, ad: Ad) -> bool:
        """Whether one of the machine's slots has just moved, so that the poll may have seen an older ad."""
        slots = self.observer.placements.slots.values()
        recent = (slot for slot in slots if slot.since > self.pool.now - _SOON_S)
        return (
            any(slot.name.endswith(f"@{ad['Machine']}") for slot in recent)
            or ad["LastHeardFrom"] == self.pool.manager.time()
        )

    def on_request(self, sent: Sent[claims.DrainJobs]) -> None:
        if sent.sender != "defrag":
            return
        self._owed, machine = None, self.pool.hosts[sent.destination].fqdn
        speed = self.pool.hosts[sent.source].config("defrag").text("DEFRAG_DRAINING_SCHEDULE").lower()
        if self._enough:
            self._broken(f"drained {machine}, though DEFRAG_MAX_WHOLE_MACHINES were whole")
        elif self._eligible.get(machine) is False:
            self._broken(f"drained {machine}, which is whole or fails DEFRAG_REQUIREMENTS")
        elif self._eligible and sent.message.how != speed:
            self._broken(f"asked for a {sent.message.how} drain, though its schedule is {speed}")

    def finish(self) -> None:
        owed, self._owed = self._owed, None
        if owed and self.pool.now > owed.at + 1:
            eligible = [self.pool.host(machine).name for machine, fits in self._eligible.items() if fits]
            self._broken("drained no machine, though one was eligible and no limit was reached", *eligible)

    def _broken(self, what: str, *machines: str) -> None:
        """A poll's allowance counts from the poll before it, so a trouble since then bears on it."""
        hosts = [self._host, self.pool.manager.name, *machines]
        harms = OF_A_RUN | {"collector", "defrag"}
        lapse(self, f"The defrag daemon {what}.", hosts, self._polled_at[0], harms=harms)
