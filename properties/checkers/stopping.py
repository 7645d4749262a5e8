"""The properties of stopping a program: only for a cause, neither too soon nor too late, and everywhere."""

import math
import signal
from typing import NamedTuple

from ...emulator import codes, journal
from ...emulator.classads.evaluation import attribute, number
from ...emulator.journal import JobName
from ...emulator.journal.subscriptions import only
from ...emulator.messages import claims
from ...emulator.world.network import KEEPALIVE_PROBES_S, Sent
from ..base import Property
from ..running.observer import Observer
from ..running.orders import Order
from ..running.placements import Placement, ProgramOusted, RunEnded
from ..running.troubles import BLOCKED_S, DELAYS, Trouble
from .expressions import A_DAEMONS_BUG, fixed_seconds

_SLACK_S = 3  # for messages, and for daemons that count in whole seconds
_KILL_SIGNALS = ("KillSig", "RemoveKillSig", "HoldKillSig")


class _Pledge(NamedTuple):
    """The time that a machine gives a job. The vacate time can depend on the moment, so it has two bounds."""

    retirement_s: float
    least_vacate_s: float
    most_vacate_s: float


def _pledge(run: Placement, observer: Observer) -> _Pledge | None:
    """Return None if the times are expressions that may have changed since the program started."""
    job, slot, node = run.launch.ad, run.launch.slot_ad, observer.pool.hosts[run.hosts[0]]
    changed = (name for name, text in node.settings.items() if node.spec.settings.get(name) != text)
    if any("RETIREMENT" in name or "VACATE" in name for name in changed):
        return None
    retirement_s = fixed_seconds(slot.get("MaxJobRetirementTime", 0), slot, job)
    vacate_s = fixed_seconds(slot.get("MachineMaxVacateTime", 0), slot, job)
    own_retirement_s = fixed_seconds(job.get("MaxJobRetirementTime", 2**31), job, slot, True)
    own_vacate_s = fixed_seconds(
        job.get("JobMaxVacateTime", job.get("KillSigTimeout", vacate_s)), job, slot, True
    )
    if retirement_s is None or vacate_s is None or own_retirement_s is None or own_vacate_s is None:
        return None
    retirement_s = max(0, min(retirement_s, own_retirement_s))
    return _Pledge(retirement_s, min(vacate_s, own_vacate_s), min(own_vacate_s, max(vacate_s, retirement_s)))


def _wants_vacate(run: Placement, observer: Observer) -> bool | None:
    """Return the machine's WANT_VACATE, or None unless it is one constant for all jobs and slots."""
    node = observer.pool.hosts[run.hosts[0]]
    if any("WANT_VACATE" in name and name != "WANT_VACATE" for name in node.settings):
        return None
    value = node.config("startd").expr("WANT_VACATE")
    return value if isinstance(value, bool) else None


def _trouble(run: Placement, observer: Observer) -> Trouble | None:
    return observer.troubles.find(run.hosts, run.activated_at - BLOCKED_S)


def _who(run: Placement, observer: Observer) -> str:
    return f"The program of job {observer.name(run.job)} on {run.launch.slot}"


class NoNeedlessEviction(Property, name="no-needless-eviction"):
    """A program is stopped only for a command, a policy, a preempting match or a fault."""

    def on_ousted(self, event: ProgramOusted) -> None:
        run, observer = event.run, self.observer
        # A real program that outgrows its memory is killed by its starter, which no order shows.
        if not event.first or run.due == math.inf:
            return
        self.checked()
        if observer.orders.of(run):
            return
        if not self.exempt(_trouble(run, observer)):
            message = f"{_who(run, observer)} got signal {event.signal}, though nothing asked for its end."
            self.fail(message, [run.job], run.hosts, A_DAEMONS_BUG)

    @only(code=codes.DISCONNECTED)
    def on_event(self, event: journal.JobEvent) -> None:
        if run := self.observer.placements.running.get(event.data["slot"]):
            self.checked()
            # A shadow hangs up if the startd will not stop the job, as when that is shutting down.
            if run.job == event.job and not (self.observer.orders.of(run) or _trouble(run, self.observer)):
                message = f"Job {self.observer.name(run.job)} was disconnected, though nothing had failed."
                self.fail(message, [run.job], run.hosts, A_DAEMONS_BUG)


class GraceGiven(Property, name="grace-given"):
    """An evicted job gets its retirement time, then its soft signal, and then its vacate time."""

    def on_ousted(self, event: ProgramOusted) -> None:
        run, observer = event.run, self.observer
        if not (orders := observer.orders.of(run)) or (pledge := _pledge(run, observer)) is None:
            return
        self.checked()
        lapse = self._too_early(event, orders, pledge) or self._too_harsh(event, orders, pledge)
        if lapse and not self.exempt(_trouble(run, observer)):
            self.fail(f"{_who(run, observer)} {lapse}.", [run.job], run.hosts, A_DAEMONS_BUG)

    def _too_early(self, event: ProgramOusted, orders: list[Order], pledge: _Pledge) -> str:
        run = event.run
        if not event.first or not all(
            order.retires and event.at < order.at + order.kills_after_s for order in orders
        ):
            return ""
        if all(order.what == "a peaceful shutdown" for order in orders):
            limited = (
                "MaxJobRetirementTime" in run.launch.ad or run.launch.slot_ad["MaxJobRetirementTime"] == -1
            )
            return "" if limited else "was evicted by a peaceful shutdown"
        ran_s = event.at - run.activated_at - run.stopped_s(event.at)
        if ran_s + _SLACK_S >= pledge.retirement_s - pledge.most_vacate_s:
            return ""
        return (
            f"was evicted by {orders[0].what} after {ran_s:.0f} s, though it has a retirement time of "
            f"{pledge.retirement_s:g} s, of which {pledge.most_vacate_s:g} s are for vacating"
        )

    def _too_harsh(self, event: ProgramOusted, orders: list[Order], pledge: _Pledge) -> str:
        run, ad = event.run, event.run.launch.ad
        names = [str(ad[name]) for name in _KILL_SIGNALS if name in ad]
        # A job that the machine holds gets its HoldKillSig or SIGTERM, and not its KillSig.
        if "KillSig" not in ad or any(order.haste == "optional" and not order.retires for order in orders):
            names.append("SIGTERM")
        asked = [signal.Signals.__members__.get(name) for name in names]
        if event.signal != signal.SIGKILL:
            wrong = None not in asked and event.signal not in asked
            return f"got signal {event.signal} in place of {names[0]}" if wrong else ""
        if signal.SIGKILL in asked or any(
            event.at + _SLACK_S >= one.at + one.kills_after_s for one in orders
        ):
            return ""
        if any(order.by_machine for order in orders) and not _wants_vacate(run, self.observer):
            return ""
        given_s = event.at - (run.told_to_leave_at or event.at)
        if given_s + _SLACK_S >= pledge.least_vacate_s:
            return ""
        return f"was killed for {orders[0].what} after {given_s:.0f} of {pledge.least_vacate_s:g} s to vacate"


class StoppedInTime(Property, name="stopped-in-time"):
    """A hold, a removal or an eviction stops the program, within its retirement and vacate times."""

    def on_end(self, event: RunEnded) -> None:
        self._judge(event.run)

    def finish(self) -> None:
        for run in self.observer.placements.running.values():
            self._judge(run)

    def _judge(self, run: Placement) -> None:
        observer, now = self.observer, self.pool.now
        binding = [
            one for one in observer.orders.of(run) if one.haste != "optional" and one.at > run.activated_at
        ]
        if not binding or (pledge := _pledge(run, observer)) is None:
            return
        self.checked()
        peaceful = any(order.what == "a peaceful shutdown" for order in observer.orders.of(run))
        for order in binding:
            if peaceful and order.haste == "retire":
                continue
            told_by, gone_by = self._deadlines(run, order, pledge)
            if (run.told_to_leave_at or now) > told_by or now > gone_by:
                if not self.exempt(_trouble(run, observer)):
                    message = (
                        f"{_who(run, observer)} still ran {now - order.at:.0f} s after {order.what}. "
                        f"It should have been told to leave within {told_by - order.at:.0f} s, "
                        f"and have been gone within {gone_by - order.at:.0f} s."
                    )
                    self.fail(message, [run.job], run.hosts, A_DAEMONS_BUG)
                return

    def _deadlines(self, run: Placement, order: Order, pledge: _Pledge) -> tuple[float, float]:
        """Return by when the program must have got a signal, and by when it must have ended."""
        at = max(order.at, run.launch.at) + _SLACK_S
        slot = self.observer.placements.slots.get(run.launch.slot)
        # A startd that is evicting the job already does not take the shadow's order to hurry.
        evicting = slot is not None and slot.state.startswith("Preempting") and slot.state_since < at
        if order.haste == "kill" and (order.what != "condor_vacate_job -fast" or not evicting):
            return at, at
        vacate_s = pledge.most_vacate_s
        if order.haste == "retire":
            retired_at = run.activated_at + run.stopped_s(self.pool.now) + pledge.retirement_s + _SLACK_S
            poll_s = self.pool.hosts[run.hosts[0]].config("startd").interval("POLLING_INTERVAL")
            poll_s *= 1 + self.observer.troubles.reconfigs(run.hosts[0], order.at)
            if order.what == "PREEMPT" and _wants_vacate(run, self.observer) is False:
                return (at := max(at, retired_at) + poll_s), at
            at = max(at, retired_at - pledge.least_vacate_s) + poll_s
            if any(other.what == "a drain" for other in self.observer.orders.of(run)):
                return math.inf, math.inf
        return at, at + vacate_s


class NoOrphanRun(Property, name="no-orphan-run"):
    """A program outlives its shadow only for as long as its lease explains, so a job seldom runs twice."""

    def __init__(self) -> None:
        self._orphaned_at: dict[str, float] = {}  # by slot

    def on_launch(self, event: journal.ProgramLaunched) -> None:
        observer = self.observer
        self.checked()
        for other in self._on_slots(event.job):
            if other.launch is event:
                continue
            slot = other.launch.slot
            killed = any(order.kills_after_s == 0 for order in observer.orders.of(other))
            if not killed and not self.exempt(_trouble(other, observer)):
                message = f"Job {observer.name(event.job)} started on {event.slot} while it ran on {slot}."
                self.fail(message, [event.job], [*other.hosts, event.host], A_DAEMONS_BUG)

    def _on_slots(self, job: str) -> list[Placement]:
        placements = self.observer.placements
        return [run for run in placements.programs.get(job, ()) if run.launch.slot in placements.running]

    @only(daemon="shadow")
    def on_daemon(self, event: journal.DaemonExited) -> None:
        for run in self._on_slots(JobName.text(event.host, event.label)):
            self._orphaned_at.setdefault(run.launch.slot, event.at)

    def on_reconnect(self, sent: Sent[claims.Reconnected]) -> None:
        self._orphaned_at.pop(f"{sent.label}@{self.pool.hosts[sent.source].fqdn}", None)

    def on_end(self, event: RunEnded) -> None:
        self._judge(event.run)

    def finish(self) -> None:
        for run in self.observer.placements.running.values():
            self._judge(run)

    def _judge(self, run: Placement) -> None:
        if (since := self._orphaned_at.pop(run.launch.slot, None)) is None:
            return
        self.checked()
        troubles, lease_s = self.observer.troubles, number(attribute(run.launch.ad, "JobLeaseDuration"))
        allowed_s = lease_s
        if troubles.find(run.hosts, run.activated_at, DELAYS):
            # The starter learns of a connection that fell silent only from TCP's keepalives.
            keepalive_s = self.pool.hosts[run.hosts[0]].config("starter").int("TCP_KEEPALIVE_INTERVAL")
            allowed_s = max(lease_s, (keepalive_s if keepalive_s > 0 else 7200) + KEEPALIVE_PROBES_S + 5)
        if (alone_s := self.pool.now - since) <= allowed_s + _SLACK_S:
            return
        late = (
            one for one in troubles.all if one.cut is None and one.end >= since and one.touches(run.hosts)
        )
        if not self.exempt(next((one for one in late if not DELAYS.isdisjoint(one.harms)), None)):
            message = (
                f"{_who(run, self.observer)} still ran {alone_s:.0f} s after its shadow had gone, though its "
                f"lease is {lease_s:g} s."
            )
            self.fail(message, [run.job], run.hosts, A_DAEMONS_BUG)
