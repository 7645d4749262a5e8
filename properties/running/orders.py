"""The reasons that the pool has been given to stop a running job: commands, policies and matches."""

import math
import re
from typing import Literal, NamedTuple

from ...emulator import codes, journal
from ...emulator.daemons.core import events
from ...emulator.daemons.core.events import ShutdownPolicyFired
from ...emulator.daemons.core.kinds import LASTING
from ...emulator.journal import JobName
from ...emulator.journal.subscriptions import only
from ...emulator.messages import Message, admin, claims, directory, queue
from ...emulator.pool import Pool
from ...emulator.world.network import Sent
from .placements import Placement, Placements

# How soon the job must go: killed at once, told to leave at once, or after its retirement time. An order
# that is "optional" lets the pool stop the job, and does not oblige it to.
Haste = Literal["kill", "vacate", "retire", "optional"]
_MACHINE_KNOB = re.compile(r"(?:SLOT_TYPE_\d+_)?(\w+?)(?:_VANILLA)?")
_NO_EVICTION = ("SUSPEND", "CONTINUE", "IS_OWNER", "WANT_SUSPEND", "OnExitRemove", "OnExitHold")
_FORCED = "condor_rm -forcex"
_TO_A_HOST = claims.VacateClaims, admin.DaemonOff, directory.DaemonsOff, directory.Restart


class Order(NamedTuple):
    at: float
    what: str  # in words, for a message
    haste: Haste
    retires: bool = False  # the job is owed its retirement time
    kills_after_s: float = math.inf  # from then on, the job is no longer owed its vacate time
    by_machine: bool = False


def machine_knob(name: str) -> str:
    """Return the startd's knob that a policy stands for: PREEMPT for SLOT_TYPE_1_PREEMPT_VANILLA."""
    return found[1] if (found := _MACHINE_KNOB.fullmatch(name)) else name


class Orders:
    def __init__(self, pool: Pool, placements: Placements) -> None:
        self._pool, self._placements = pool, placements
        self._of_job: dict[str, list[Order]] = {}  # since the job was last sent out
        self._of_slot: dict[str, list[Order]] = {}  # since the slot was claimed
        self._standing: dict[tuple[str, str], list[Order]] = {}  # by host and daemon, while that one lives
        self._draining: set[str] = set()  # hosts
        self._commands: dict[int, Message] = {}  # by line: a command to a host, until it is answered
        self._acting: dict[int, str] = {}  # by line: the action that a tool has asked for
        subscribe, overhear = pool.journal.subscribe, pool.network.overhear
        subscribe(journal.JobStatusChanged, self._on_status)
        subscribe(journal.JobLeft, self._on_left)
        subscribe(journal.PolicyFired, self._on_policy)
        subscribe(ShutdownPolicyFired, self._on_shutdown_policy)
        subscribe(journal.LeaseAwaited, self._on_lease_awaited)
        subscribe(journal.LeaseExpired, self._on_lease_awaited)
        subscribe(journal.Matched, self._on_match)
        subscribe(journal.ClaimChanged, self._on_claim)
        subscribe(journal.DaemonStarted, self._on_daemon)
        subscribe(events.DrainBegan, self._on_drain)
        subscribe(events.DrainEnded, lambda event: self._draining.discard(event.host))
        subscribe(events.ShutdownPolicyFired, lambda event: self._to_host(event.host, event.at, event.knob))
        overhear(queue.ActOnJobs, self._on_action)
        overhear(queue.ActOnJobsResult, self._on_results)
        overhear(admin.DrainThen, self._on_drain_then)
        overhear(claims.StarterError, self._on_starter_error)
        overhear(directory.Acknowledged, self._on_answer)
        for kind in _TO_A_HOST:
            overhear(kind, lambda sent: self._commands.update({sent.line: sent.message}))

    def of(self, run: Placement) -> list[Order]:
        """Return every order that bears on the run."""
        node, submit = run.hosts
        standing = *self._standing.get((node, "startd"), ()), *self._standing.get((submit, "schedd"), ())
        return [*self._of_job.get(run.job, ()), *self._of_slot.get(run.launch.slot, ()), *standing]

    def is_told_to_stop(self, host: str, daemon: str) -> bool:
        return (host, daemon) in self._standing

    def of_job(self, job: str) -> list[Order]:
        return self._of_job.get(job, [])

    def _to_job(self, job: str, order: Order) -> None:
        if job in self._placements.shadows:
            self._of_job.setdefault(job, []).append(order)

    def _on_left(self, event: journal.JobLeft) -> None:
        """A job that is removed by force leaves before its program has ended. Its slot keeps the orders."""
        orders = self._of_job.pop(event.job, [])
        for slot in self._placements.slots.values() if any(one.what == _FORCED for one in orders) else ():
            if slot.job == event.job:
                self._of_slot.setdefault(slot.name, []).extend(orders)

    def _to_slots(self, host: str, order: Order, name: str = "") -> None:
        """Give the order to the claimed slots of a host, or to the one of that name and those cut from it."""
        label = name.partition("@")[0]
        for slot in self._placements.slots.values():
            named = not label or slot.name.startswith((f"{label}@", f"{label}_"))
            if slot.host == host and slot.claimed_at is not None and named:
                self._of_slot.setdefault(slot.name, []).append(order)

    def _kills_after_s(self, job: str) -> float:
        host, id_ = JobName.parse(job)
        ad = (self._pool.queue(self._pool.hosts[host]) or {}).get(id_, {})
        graceful = self._pool.hosts[host].config("shadow").bool("GRACEFULLY_REMOVE_JOBS")
        return math.inf if ad.get("WantGracefulRemoval", graceful) is True else 0

    def _on_status(self, event: journal.JobStatusChanged) -> None:
        if event.old == codes.IDLE and event.new == codes.RUNNING:
            self._of_job.pop(event.job, None)
        elif event.new in (codes.HELD, codes.REMOVED) and event.job in self._placements.shadows:
            what = "its hold" if event.new == codes.HELD else "its removal"
            self._to_job(event.job, Order(event.at, what, "vacate", False, self._kills_after_s(event.job)))

    def _on_policy(self, event: journal.PolicyFired) -> None:
        at, knob = event.at, machine_knob(event.name)
        if knob in _NO_EVICTION:
            return
        if event.slot and event.job:
            order = Order(at, event.name, "kill" if knob == "KILL" else "optional", False, 0, True)
            if knob == "PREEMPT":
                order = Order(at, event.name, "retire", True, by_machine=True)
            self._of_slot.setdefault(event.slot, []).append(order)
        elif event.job:
            # A shadow that vacates its job leaves at once, and the claim's release then kills the program.
            patience_s = 0 if "VACATE" in knob.upper() else self._kills_after_s(event.job)
            self._to_job(event.job, Order(at, event.name, "vacate", False, patience_s))
        else:
            self._to_host(event.host, at, event.name)

    def _on_lease_awaited(self, event: journal.LeaseAwaited | journal.LeaseExpired) -> None:
        """A shadow that the startd does not answer hangs up, and the lease's end kills the program."""
        if self.of_job(event.job):
            left_s = event.seconds if isinstance(event, journal.LeaseAwaited) else 0
            self._to_job(event.job, Order(event.at, "the end of its lease", "optional", False, left_s))

    def _to_host(self, host: str, at: float, policy: str) -> None:
        for daemon in "startd", "schedd":
            self._standing.setdefault((host, daemon), []).append(Order(at, policy, "optional", False, 0))

    @only(daemon=LASTING)
    def _on_daemon(self, event: journal.DaemonStarted) -> None:
        self._standing.pop((event.host, event.daemon), None)
        if event.daemon == "startd":
            self._draining.discard(event.host)

    def _on_claim(self, event: journal.ClaimChanged) -> None:
        """A claim that a drain admits has no retirement time of its own."""
        self._of_slot.pop(event.slot, None)
        if event.submitter and event.host in self._draining:
            self._of_slot[event.slot] = [Order(event.at, "a drain", "optional", by_machine=True)]

    def _on_drain(self, event: events.DrainBegan) -> None:
        self._draining.add(event.host)
        # A graceful drain may let every job stay as long as the one that retires last.
        order = Order(event.at, "a drain", "optional", event.how == "graceful", by_machine=True)
        if event.how == "fast":
            order = order._replace(haste="kill", kills_after_s=0)
        self._standing.setdefault((event.host, "startd"), []).append(order)

    def _on_shutdown_policy(self, event: ShutdownPolicyFired) -> None:
        whole_host = event.daemon == "master" or event.knob == "STARTD_NOCLAIM_SHUTDOWN"
        for daemon in ("startd", "schedd") if whole_host else (event.daemon,):
            order = Order(event.at, event.knob, "optional", False, 0)
            self._standing.setdefault((event.host, daemon), []).append(order)

    def _on_match(self, event: journal.Matched) -> None:
        if event.preempts:
            order = Order(event.at, f"a match by {event.preempts}", "optional", True, by_machine=True)
            if (slot := self._placements.slots.get(event.slot)) and slot.claimed_at is not None:
                self._of_slot.setdefault(event.slot, []).append(order)
            else:  # a partitionable slot kills the dynamic slots whose resources it needs
                order = order._replace(retires=False, kills_after_s=0)
                self._to_slots(self._pool.host(event.slot.rpartition("@")[2]).name, order, event.slot)

    def _on_drain_then(self, sent: Sent[admin.DrainThen]) -> None:
        """The drain has an order of its own. The schedd of the same host is stopped after it."""
        order = Order(sent.at, "a shutdown after a drain", "optional", False, 0)
        self._standing.setdefault((sent.destination, "schedd"), []).append(order)

    def _on_starter_error(self, sent: Sent[claims.StarterError]) -> None:
        slot = f"{sent.label}@{self._pool.hosts[sent.source].fqdn}"
        order = Order(sent.at, "the starter's error", "optional", False, 0)
        self._of_slot.setdefault(slot, []).append(order)
        if slot in self._placements.slots:
            self._to_job(self._placements.slots[slot].job, order)

    def _on_action(self, sent: Sent[queue.ActOnJobs]) -> None:
        if sent.message.action in ("vacate", "vacate-fast", "remove-x"):
            self._acting[sent.line] = sent.message.action

    def _on_results(self, sent: Sent[queue.ActOnJobsResult]) -> None:
        order = {
            "vacate": Order(sent.at, "condor_vacate_job", "vacate"),
            "vacate-fast": Order(sent.at, "condor_vacate_job -fast", "kill", False, 0),
            "remove-x": Order(sent.at, _FORCED, "optional", False, 0),
        }.get(self._acting.pop(sent.line, ""))
        for job, result in sent.message.results.items() if order else ():
            if order and result == "success":
                self._to_job(JobName.text(sent.source, job), order)

    def _on_answer(self, sent: Sent[directory.Acknowledged]) -> None:
        command, host, at = self._commands.pop(sent.line, None), sent.source, sent.at
        if sent.message.error:
            return
        match command:
            case claims.VacateClaims():
                fast = command.fast
                haste: Haste = "kill" if fast else "retire"
                order = Order(at, "condor_vacate", haste, not fast, 0 if fast else math.inf, True)
                self._to_slots(host, order, command.slot)
            case directory.DaemonsOff():
                self._shut_down(host, at, command)
            case directory.Restart():
                self._shut_down(host, at, directory.DaemonsOff(command.how))
            case admin.DaemonOff():
                self._shut_down(host, at, directory.DaemonsOff(command.how, sent.sender))

    def _shut_down(self, host: str, at: float, command: directory.DaemonsOff) -> None:
        config = self._pool.hosts[host].config("master")
        patience_s = {"fast": 0, "graceful": config.int("SHUTDOWN_GRACEFUL_TIMEOUT")}.get(
            command.how, math.inf
        )
        what = f"a {command.how} shutdown"
        if command.daemon in ("", "master", "startd"):
            standing = self._standing.setdefault((host, "startd"), [])
            haste: Haste = "retire" if command.how == "graceful" and not standing else "optional"
            fast = command.how == "fast"
            standing.append(Order(at, what, "kill" if fast else haste, not fast, patience_s, True))
        if command.daemon in ("", "master", "schedd"):
            orders = [Order(at, what, "optional", False, 0)] * (command.how != "peaceful")
            self._standing.setdefault((host, "schedd"), []).extend(orders)
