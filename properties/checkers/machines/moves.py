"""The property that every move of a slot has a cause, and that every cause moves the slot on time."""

from collections.abc import Callable, Iterator

from ....emulator import journal
from ....emulator.classads.evaluation import NO_AD
from ....emulator.daemons.core import events
from ....emulator.daemons.core.daemon import DAEMON_NO_RESTART
from ....emulator.messages import admin
from ...base import Property
from ..lapses import lapse
from . import policy
from .records import (
    BUSY,
    CLAIMED,
    CLEANING,
    DRAINED,
    DRAINING,
    IDLE,
    KILLING,
    MATCHED,
    OWNER,
    RETIRING,
    SUSPENDED,
    UNCLAIMED,
    VACATING,
    WORKING,
    Job,
    Machine,
    MachineStirs,
    PolicyActs,
    Slot,
    SlotMoves,
    StartdAsked,
)
from .tracker import Startds

HAMPERS = ("speed", "clock")


def _is_up(left_s: float | None) -> bool:
    """Whether a time may have run out."""
    return left_s is None or left_s <= 1


def _causeless(machine: Machine, slot: Slot, new: str, at: float) -> str:
    """Return why the slot may not make this move now, or nothing if it may."""
    old, job, drain = slot.state, slot.job, machine.drain
    if new in (VACATING, KILLING):
        return _wrongly_preempting(machine, slot, new, at)
    if old in WORKING and new in WORKING and job is not None:
        return _wrong_activity(machine, slot, job, new, at)
    if new == RETIRING:
        return "" if slot.told("retire", at) else "nothing had asked its claim to end"
    if new in (OWNER, IDLE, "Deleted") and job is not None:
        return "its starter still runs"
    if new == MATCHED:
        return "" if slot.told("match", at) else "it was told of no match"
    if old == MATCHED and new == OWNER:
        early = at < slot.since + machine.config.int("MATCH_TIMEOUT") and slot.since > machine.changed_at
        return "its match had not timed out" if early and slot.ordered_at < at else ""
    if new in (DRAINING, DRAINED):
        return (
            "there is no drain"
            if drain is None
            else "claims are left" * (new == DRAINED and bool(machine.claims))
        )
    if old in (DRAINING, DRAINED) and new == OWNER:
        return "" if drain is None else "its drain goes on"
    if {old, new} == {OWNER, UNCLAIMED} and not (new == OWNER and slot.told("request", at)):
        wrong = policy.ask(machine, slot, "IS_OWNER", at) is (new == UNCLAIMED)
        return f"IS_OWNER is {new == UNCLAIMED}" if wrong else ""
    return ""


def _wrong_activity(machine: Machine, slot: Slot, job: Job, new: str, at: float) -> str:
    if new == SUSPENDED:
        return "" if slot.told("suspend", at) or slot.told("SUSPEND", at) else "nothing had asked for that"
    if new == BUSY and machine.retires(slot):
        return "its job is still to retire"
    if new == RETIRING and not machine.retires(slot):
        return "nothing waits for its claim to end"
    if slot.state != SUSPENDED or any(slot.told(order, at) for order in ("continue", "retire", "PREEMPT")):
        return ""
    if job.suspended_by_user:
        return "its user has suspended the job"
    return "CONTINUE is false" if policy.ask(machine, slot, "CONTINUE", at) is False else ""


def _wrongly_preempting(machine: Machine, slot: Slot, new: str, at: float) -> str:
    claim, job = slot.claim, slot.job
    if claim is None or claim.ends == "kill":
        return "its job was to be killed at once" if job is not None and new == VACATING else ""
    if slot.state == VACATING:
        return "" if slot.told("KILL", at) else "nothing had asked to kill its job"
    if job is None:
        delay_s = machine.config.int("MAX_DRAINING_ACTIVATION_DELAY")
        drained = machine.drain and (
            at >= claim.began_at + delay_s or _is_up(policy.drain_left_s(machine, at))
        )
        told = claim.ends or slot.waiting or slot.state == RETIRING or slot.told("IS_OWNER", at)
        return (
            ""
            if told or drained or _is_up(policy.worklife_left_s(machine, slot, at))
            else "its claim was sound"
        )
    if claim.ends:
        return "its job was to get its time to vacate" if new == KILLING else ""
    if not machine.retires(slot):
        return "nothing waits for its claim to end"
    if not _is_up(left_s := policy.until_eviction_s(machine, slot, job, at)):
        return f"its job had {left_s:g} s of retirement left"
    wanted = job.preempted_at is None or policy.ask(machine, slot, "WANT_VACATE", at)
    if new == KILLING and wanted:
        return "its job was to get its time to vacate"
    # If PREEMPT is first asked as a retirement for another cause ends, WANT_VACATE is not.
    return "WANT_VACATE is false" if new == VACATING and wanted is False and len(job.codes) == 1 else ""


def _overdue(machine: Machine, slot: Slot, now: float) -> Iterator[str]:
    """Yield what should have moved the slot by now."""
    state, job, claim, config = slot.state, slot.job, slot.claim, machine.config
    if slot.owes:
        yield f"it was given the order to {slot.owes.lower()}"
    if state == MATCHED and slot.since > machine.changed_at:
        if now > slot.since + config.int("MATCH_TIMEOUT") + 1:
            yield "its match has timed out"
    elif state in (OWNER, UNCLAIMED) and (machine.drain or slot.parent):
        yield "the machine is draining" if machine.drain else "a dynamic slot lasts only as long as its claim"
    elif state in (DRAINING, DRAINED) and machine.drain is None:
        yield "the drain is over"
    elif state in (*WORKING, CLEANING, VACATING, KILLING) and (job is None or job.starter_status is not None):
        yield "it has no starter"
    elif state == IDLE and claim and (claim.ends or slot.waiting):
        yield "its claim is to end"
    elif state == BUSY and job and (slot.waiting or job.must_go):
        yield "its job is to retire"
    window_s = 2 * config.interval("POLLING_INTERVAL") + 1
    if state in (OWNER, UNCLAIMED) and not any(one.began_at < now - window_s for one in machine.claims):
        window_s = config.interval("UPDATE_INTERVAL") + 1
    since = max(slot.since, slot.ordered_at, machine.changed_at, machine.moved_at if machine.drain else 0)
    if now > since + window_s:
        yield from _overdue_at_a_poll(machine, slot, now - window_s, now)


def _overdue_at_a_poll(machine: Machine, slot: Slot, since: float, now: float) -> Iterator[str]:
    state, job, claim = slot.state, slot.job, slot.claim

    def throughout(holds: Callable[[float], bool]) -> bool:
        return holds(now) and all(holds(since + second) for second in range(min(int(now - since), 600)))

    def stays(knob: str, result: bool = True) -> bool:
        job_ad = NO_AD if claim is None or (knob == "IS_OWNER" and claim.activations) else claim.ad
        return throughout(lambda at: policy.ask(machine, slot, knob, at, job_ad) is result)

    def has_run_out(left_s: Callable[[float], float | None]) -> bool:
        return throughout(lambda at: (left := left_s(at)) is not None and left <= 0)

    if state in (OWNER, UNCLAIMED, IDLE) and stays("IS_OWNER", state != OWNER):
        yield f"IS_OWNER is {state != OWNER}"
    if state == IDLE and claim is not None:
        if has_run_out(lambda at: policy.worklife_left_s(machine, slot, at)):
            yield "its claim is past CLAIM_WORKLIFE"
        if machine.drain and since > claim.began_at + machine.config.int("MAX_DRAINING_ACTIVATION_DELAY"):
            yield "it has had no job within MAX_DRAINING_ACTIVATION_DELAY"
    if state == VACATING and stays("KILL"):
        yield "KILL is true"
    if state not in WORKING or job is None:
        return
    if machine.retires(slot) and has_run_out(lambda at: policy.until_eviction_s(machine, slot, job, at)):
        yield "its job's retirement is over"
    if state == RETIRING and not machine.retires(slot):
        yield "nothing waits for its claim to end"
    if job.preempted_at is None and stays("PREEMPT") and (state == SUSPENDED or stays("WANT_SUSPEND", False)):
        yield "PREEMPT is true"
    if state != SUSPENDED and stays("SUSPEND") and stays("WANT_SUSPEND"):
        yield "SUSPEND is true"
    if state == SUSPENDED and not job.suspended_by_user and stays("CONTINUE"):
        yield "CONTINUE is true"


class SlotMovesExplained(Property, name="slot-moves-explained", small=True):
    """A slot changes its state, and a startd stops, only for a cause, and each cause acts on time."""

    _needs = (Startds,)

    def __init__(self) -> None:
        self._reported: set[Machine] = set()
        self._stays_off: set[str] = set()  # the hosts whose startd is to ask not to be restarted
        self._due: dict[Machine, dict[str, float]] = {}  # by when it is to begin each kind of shutdown
        self._last: dict[str, Machine] = {}  # by host

    def on_move(self, event: SlotMoves) -> None:
        slot = event.slot
        self.checked()
        if why := _causeless(event.machine, slot, event.new, event.at):
            self._broken(
                event.machine, f"{slot.name} went from {slot.state} to {event.new}, though {why}", slot
            )

    def on_policy(self, event: PolicyActs) -> None:
        machine, slot, knob, at, job = event.machine, event.slot, event.knob, event.at, event.slot.job
        ad = NO_AD if knob == "IS_OWNER" and slot.claim and slot.claim.activations else None
        suspends = policy.ask(machine, slot, "WANT_SUSPEND", at) if knob in ("SUSPEND", "PREEMPT") else None
        why = ""
        if policy.ask(machine, slot, knob, at, ad) is False:
            why = "it is false"
        elif knob == "SUSPEND" and suspends is False:
            why = "WANT_SUSPEND is false"
        elif knob == "PREEMPT" and suspends and slot.state != SUSPENDED and not machine.retires(slot):
            why = "WANT_SUSPEND is true, and the job is not suspended"
        elif knob == "WANT_HOLD" and job is not None and job.preempted_at is None:
            why = "PREEMPT never did"
        if why:
            self._broken(machine, f"{knob} acted on {slot.name}, though {why}", slot)

    def on_stir(self, event: MachineStirs) -> None:
        machine, host = event.machine, event.machine.host.name
        self._last[host] = machine
        for slot in machine.slots.values():
            if why := next(_overdue(machine, slot, event.at), ""):
                self._broken(machine, f"{slot.name} is still {slot.state}, though {why}", slot)
        if machine.stopping and not machine.claims:
            self._broken(
                machine, f"The startd on {host} is shutting down and has no claim, but has not exited"
            )
        for how, by in self._due.get(machine, {}).items():
            if event.at > by:
                self._broken(machine, f"The startd on {host} has not begun the {how} shutdown that was due")

    def finish(self) -> None:
        self.observer.shared(Startds).stir_all()

    def on_asked(self, event: StartdAsked) -> None:
        if isinstance(event.message, admin.DaemonOff) and not event.machine.stopping:
            self._due.setdefault(event.machine, {})[event.message.how] = event.at

    def on_drained(self, event: events.DrainEnded) -> None:
        machine = self.observer.shared(Startds).machines.get(event.host)
        if machine is None or not event.completed:
            return
        if machine.claims:
            self._broken(machine, f"The drain of {event.host} was called complete, though claims are left")
        if machine.drain and machine.drain.request.on_completion == "exit":
            self._stays_off.add(event.host)

    def on_shutdown_policy(self, event: events.ShutdownPolicyFired) -> None:
        if event.daemon == "startd" and event.knob.startswith("DAEMON_SHUTDOWN"):
            self._stays_off.add(event.host)

    def on_shutdown(self, event: events.ShutdownBegan) -> None:
        machine = self.observer.shared(Startds).machines.get(event.host) if event.daemon == "startd" else None
        if machine is not None:
            due = self._due.setdefault(machine, {})
            due.pop(event.how, None)
            if event.how == "graceful" and not event.signalled:
                due.setdefault("fast", event.at + machine.config.interval("SHUTDOWN_GRACEFUL_TIMEOUT") + 1)

    def on_exit(self, event: journal.DaemonExited) -> None:
        if event.daemon != "startd":
            return
        stays_off, machine = event.host in self._stays_off, self._last.pop(event.host, None)
        self._stays_off.discard(event.host)
        followed = machine is not None and self.observer.shared(Startds).is_following
        if machine is None or not followed or event.status not in (0, DAEMON_NO_RESTART):
            return
        if any(slot.state in CLAIMED for slot in machine.slots.values()):
            self._broken(machine, f"The startd on {event.host} exited, though it still had a claim")
        elif stays_off != (event.status == DAEMON_NO_RESTART):
            asked = "to be restarted" if stays_off else "to stay off"
            self._broken(machine, f"The startd on {event.host} wrongly asked {asked} as it exited")

    def _broken(self, machine: Machine, what: str, slot: Slot | None = None) -> None:
        if machine not in self._reported:
            self._reported.add(machine)
            since = machine.started_at if slot is None or slot.claim is None else slot.claim.asked_at
            job = slot.job.name if slot and slot.job else ""
            lapse(self, f"{what}.", [machine.host.name], since, job, HAMPERS)
