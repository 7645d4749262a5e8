"""The property that a master starts, stops and reconfigures each daemon just when it should."""

import math

import attrs

from ....emulator import journal
from ....emulator.config.settings import Config
from ....emulator.daemons.core import events, kinds
from ....emulator.daemons.core.daemon import DAEMON_NO_RESTART
from ....emulator.messages import admin, directory
from ....emulator.world.host import Host
from ....emulator.world.network import Sent
from ....faults import FaultBegan, FaultHealed, FaultTookEffect
from ...base import Property
from ...running.observer import Observer
from ...running.troubles import BLOCKED_S
from ..lapses import lapse

_SLACK_S = 0.25
_ORDERED_RESTART_S = 1
_MOST_HOSTS = 32
_FOR_A_JUMP = "restarted for the jump of its clock"


@attrs.define
class _Child:
    starts_at: float  # when it is to be started next
    started_at: float | None = None  # while it lives
    off: bool = False
    deaths: int = 0  # since it last stayed up or was stopped in good order
    stopping: str = ""  # how it has been told to stop
    hardens_at: float = math.inf  # when a graceful stop is to turn fast, or a fast one into a kill
    owes: list[tuple[str, float]] = attrs.Factory(
        list
    )  # the signals that it has yet to act on, and since when


class _Master:
    """What one master must do, given what it has been told. `then` is "leave", "restart" or nothing."""

    def __init__(self, host: Host, at: float) -> None:
        self.host, self.started_at, self.offset_s = host, at, host.offset_s
        self.config: Config = host.config("master")
        self.children = {kind: _Child(at) for kind in self._listed()}
        self.stopping = self.then = self.after_drain = ""
        self.jump_s = 0.0  # of its clock, for which it owes a restart
        self.owes: dict[str, float] = {}  # what the master itself is to do, and since when

    def _listed(self) -> list[str]:
        return kinds.standing_on(self.host.spec, self.host.world.spec, self.config.settings)

    def start(self, child: _Child, at: float) -> None:
        child.off = False
        if child.started_at is None:
            child.starts_at = at

    def start_all(self, at: float) -> None:
        self.stopping = self.then = ""
        for kind in self._listed():
            self.start(self.children[kind], at)

    def stop(self, child: _Child, how: str, at: float) -> None:
        """Only a fast stop overrides an earlier one."""
        child.starts_at = math.inf
        if child.started_at is not None and (not child.stopping or how == "fast" != child.stopping):
            child.stopping = how
            child.owes.append((how, at))
            knob = f"SHUTDOWN_{how.upper()}_TIMEOUT"
            child.hardens_at = math.inf if how == "peaceful" else at + self.config.interval(knob)

    def stop_all(self, how: str, then: str, at: float) -> None:
        self.stopping, self.then, self.after_drain = how, then, ""
        for child in self.children.values():
            child.off, child.starts_at = True, math.inf
        self._go_on_stopping(at)

    def _go_on_stopping(self, at: float) -> None:
        """The startd goes first."""
        left = {
            kind: one
            for kind in self._listed()
            if (one := self.children[kind]).off and one.started_at is not None
        }
        for kind in ["startd"] if "startd" in left else left:
            self.stop(left[kind], self.stopping, at)
        if not left and self.then == "restart":
            for child in self.children.values():
                child.deaths = 0
            self.start_all(at)
        elif not left:
            self.stopping = ""
            if self.then == "leave":
                self.owes["exited"] = at

    def exited(self, kind: str, child: _Child, status: int, at: float) -> None:
        def knob(name: str) -> float:
            return self.config.float(f"MASTER_{kind.upper()}_{name}", self.config.float(f"MASTER_{name}"))

        orderly, lived_s = bool(child.stopping) and status == 0, at - (child.started_at or 0)
        child.off |= status == DAEMON_NO_RESTART
        child.started_at, child.stopping, child.hardens_at, child.owes = None, "", math.inf, []
        if orderly or lived_s >= knob("RECOVER_FACTOR"):
            child.deaths = 0
        if not child.off and orderly:
            child.starts_at = at + _ORDERED_RESTART_S
        elif not child.off:
            growth = math.ceil(min(knob("BACKOFF_FACTOR"), 1e6) ** min(child.deaths, 40))
            child.starts_at = at + min(
                max(1, int(knob("BACKOFF_CEILING"))), int(knob("BACKOFF_CONSTANT")) + growth
            )
            child.deaths += 1
        if kind == "startd" and self.after_drain:
            self.act_after_drain(self.after_drain, at)
        elif self.stopping:
            self._go_on_stopping(at)

    def act_after_drain(self, what: str, at: float) -> None:
        self.stop_all("graceful", {"off": "", "master-off": "leave", "restart": "restart"}[what], at)

    def reconfigured(self, at: float) -> None:
        self.config = self.host.config("master")
        listed = self._listed()
        for kind, child in self.children.items():
            if kind not in listed:
                child.off = True
                self.stop(child, "graceful", at)
            elif child.started_at is not None:
                child.owes.append(("reconfig", at))

    def overdue(self, now: float) -> str:
        for kind, child in self.children.items():
            if child.stopping == "graceful" and child.hardens_at <= now:
                self.stop(child, "fast", child.hardens_at)
            patience_s = _SLACK_S if kind == "startd" else 10 * BLOCKED_S
            if now > child.starts_at + _SLACK_S:
                return f"has not started the {kind}, which was due at {child.starts_at:.0f} s"
            if now > child.hardens_at + _SLACK_S:
                return f"has not killed the {kind}, though SHUTDOWN_FAST_TIMEOUT has passed"
            if child.owes and now > child.owes[0][1] + patience_s:
                return f"has not sent the {kind} the {child.owes[0][0]} signal that was due"
        return next((f"has not {what}" for what, since in self.owes.items() if now > since + _SLACK_S), "")


def _follow_masters(observer: Observer) -> None:
    observer.pool.journal.follows.add("master")


class MasterOrdersKept(Property, name="master-orders-kept", small=True):
    """A master starts, stops, kills and reconfigures each daemon just when its commands and its knobs say."""

    _needs = (_follow_masters,)

    def __init__(self) -> None:
        self._masters: dict[str, _Master] = {}  # by host
        self._draining: dict[int, admin.DrainThen] = {}  # by line, until it is answered
        self._after_drain: dict[str, str] = {}  # by host: what its startd does when its drain is complete
        self._healed_at = -math.inf

    def _master(self, host: str) -> _Master | None:
        """Return the record of the host's master, having judged what it should have done by now."""
        if (master := self._masters.get(host)) is not None:
            now, jump_s = self.pool.now, master.host.offset_s - master.offset_s
            master.offset_s = master.host.offset_s
            most_s = master.config.int("MAX_TIME_SKIP")
            # Faults that heal in one instant may cancel out. The last one's jump is seen here only later.
            if master.owes.get(_FOR_A_JUMP) == self._healed_at and abs(jump_s + master.jump_s) <= most_s:
                del master.owes[_FOR_A_JUMP]
            elif abs(jump_s) > most_s and not master.then:
                master.owes[_FOR_A_JUMP], master.jump_s = now, jump_s
            if what := master.overdue(now):
                self._broken(master, what)
        return self._masters.get(host)

    def on_start(self, event: journal.DaemonStarted) -> None:
        if event.daemon == "master":
            host = self.pool.hosts[event.host]
            if len(self._masters) < _MOST_HOSTS and not any(map(host.running, kinds.STANDING)):
                self._masters[event.host] = _Master(host, event.at)
        elif event.daemon in kinds.STANDING and (master := self._master(event.host)):
            self.checked()
            child = master.children.get(event.daemon)
            if child is None or event.at < child.starts_at - _SLACK_S:
                due = child and child.starts_at < math.inf and f"it was due only at {child.starts_at:.0f} s"
                self._broken(master, f"started the {event.daemon}, though {due or 'that was to stay off'}")
            else:
                child.started_at, child.starts_at = event.at, math.inf

    def on_exit(self, event: journal.DaemonExited) -> None:
        if kinds.KINDS[event.daemon].per_job or (master := self._master(event.host)) is None:
            return
        if event.daemon == "master" and event.status == 0 and "exited" not in master.owes:
            self._broken(master, "exited, though it was not told to or its daemons still ran")
        if event.daemon == "master" or not master.host.up:
            self._masters.pop(event.host, None)
        elif child := master.children.get(event.daemon):
            master.exited(event.daemon, child, event.status, event.at)

    def on_command(self, event: events.CommandTaken) -> None:
        if event.daemon != "master" or (master := self._master(event.host)) is None:
            return
        message, at = event.message, event.at
        child = master.children.get(getattr(message, "daemon", ""))
        match message:
            case directory.Reconfig():
                master.owes.setdefault("read its config again", at)
            case directory.DaemonsOn(daemon=""):
                master.start_all(at)
            case directory.DaemonsOn() if child:
                master.start(child, at)
            case directory.DaemonsOff(daemon="" | "master"):
                master.stop_all(message.how, "leave" if message.daemon else "", at)
            case directory.DaemonsOff() if child:
                child.off = True
                master.stop(child, message.how, at)
            case directory.Restart():
                master.stop_all(message.how, "restart", at)
            case admin.DrainThen() if message.then != "reconfig":
                self._draining[event.line] = message

    def on_answer(self, sent: Sent[directory.Acknowledged]) -> None:
        if (asked := self._draining.pop(sent.line, None)) and (master := self._master(sent.source)):
            startd = master.children.get("startd")
            if startd is None or startd.started_at is None:
                master.act_after_drain(asked.then, sent.at)
            elif not sent.message.error:
                startd.stopping, master.after_drain = startd.stopping or "peaceful", asked.then

    def on_config(self, event: events.ConfigRead) -> None:
        if (master := self._master(event.host)) is None:
            return
        if event.daemon != "master":
            self._signalled(master, event.daemon, "reconfig")
            return
        master.owes.pop("read its config again", None)
        before = kinds.standing_on(master.host.spec, self.pool.spec, master.config.settings)
        for kind in kinds.standing_on(master.host.spec, self.pool.spec, master.host.settings):
            if kind not in before:
                if kind in master.children and master.children[kind].started_at is not None:
                    del self._masters[event.host]  # two of a kind cannot be told apart
                master.children[kind] = _Child(event.at)
        master.reconfigured(event.at)

    def on_drain(self, event: events.DrainBegan) -> None:
        self._after_drain[event.host] = event.on_completion

    def on_drained(self, event: events.DrainEnded) -> None:
        reconfigures = event.completed and self._after_drain[event.host] == "reconfig"
        if reconfigures and (master := self._master(event.host)):
            master.children["startd"].owes.append(("reconfig", event.at))

    def on_shutdown(self, event: events.ShutdownBegan) -> None:
        if (master := self._master(event.host)) is None:
            return
        if event.daemon == "master":
            master.stop_all(event.how, "leave", event.at)
        elif event.signalled:
            self._signalled(master, event.daemon, event.how)

    def _signalled(self, master: _Master, kind: str, signal: str) -> None:
        self.checked()
        child = master.children.get(kind)
        if child is None or not child.owes or child.owes.pop(0)[0] != signal:
            self._broken(master, f"sent the {kind} a {signal} signal that was not due")

    def on_clock_jump(self, event: events.ShutdownPolicyFired) -> None:
        if event.knob == "MAX_TIME_SKIP" and (master := self._master(event.host)):
            if master.owes.pop(_FOR_A_JUMP, None) is None:
                self._broken(master, "restarted, though its clock had not jumped by MAX_TIME_SKIP")
            master.stop_all("graceful", "restart", event.at)

    def on_fault(self, event: FaultBegan) -> None:
        if event.fault == "node-join":
            self._masters.pop(event.fields["host"], None)

    def on_effect(self, event: FaultTookEffect) -> None:
        self.finish()

    def on_healed(self, event: FaultHealed) -> None:
        self.finish()
        self._healed_at = event.at

    def finish(self) -> None:
        for host in list(self._masters):
            self._master(host)

    def _broken(self, master: _Master, what: str) -> None:
        """The record is of no use from here on. The network can block a master that drains its startd."""
        host = master.host.name
        self._masters.pop(host, None)
        harms = ("speed", "network") if self._draining or master.after_drain else ("speed",)
        lapse(self, f"The master on {host} {what}.", [host], master.started_at, harms=harms)
