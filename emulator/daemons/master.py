"""The master: it starts its host's daemons, restarts those that die, and obeys the administrator.

When a daemon dies, the master kills its descendants, and restarts it after MASTER_BACKOFF_CONSTANT +
MASTER_BACKOFF_FACTOR ** n seconds. Here n counts its deaths since it last stayed up for
MASTER_RECOVER_FACTOR. A graceful shutdown that times out becomes a fast one, and a fast one that times out
becomes a kill. The master stops the startd before the other daemons.

A daemon that exits with DAEMON_NO_RESTART stays off. If the host's clock jumps by more than MAX_TIME_SKIP,
the master restarts with all its daemons.

Left out: new binaries, high availability, and the kill of a daemon that has hung for NOT_RESPONDING_TIMEOUT.
"""

import math
from collections.abc import Callable
from typing import Any

import attrs

from ..config.settings import Config
from ..messages import Address, Shutdown, admin, directory
from ..world.connection import Connection
from ..world.process import ConnectionLost, Process
from ..world.timers import NO_TIMER, Timer
from .core import events, kinds
from .core.daemon import DAEMON_NO_RESTART, Daemon, command

ORDERED_RESTART_S = 1
DRAIN_TIMEOUT_S = 20


def _setting(config: Config, daemon: str, knob: str) -> float:
    return config.float(f"MASTER_{daemon.upper()}_{knob}", config.float(f"MASTER_{knob}"))


def backoff_s(config: Config, daemon: str, restarts: int) -> int:
    """How long the master waits to restart a daemon that it has already restarted `restarts` times."""
    ceiling = max(1, int(_setting(config, daemon, "BACKOFF_CEILING")))
    try:
        growth = math.ceil(_setting(config, daemon, "BACKOFF_FACTOR") ** restarts)
    except OverflowError:
        return ceiling
    return min(ceiling, int(_setting(config, daemon, "BACKOFF_CONSTANT")) + int(growth))


def _kill_family(process: Process) -> None:
    descendants = list(process.children)
    process.kill()
    for descendant in descendants:
        _kill_family(descendant)


@attrs.define
class _Child:
    kind: str
    process: Process | None = None
    off: bool = False
    stopping: Shutdown | None = None
    restarts: int = 0
    started_at: float = 0
    start_time: int = 0  # by the host's clock
    timer: Timer = NO_TIMER  # for its restart, or for the next, harder step of stopping it


class Master(Daemon):
    kind = "master"

    def start(self) -> None:
        self._daemons = {kind: _Child(kind) for kind in self._listed()}
        self._removed: list[_Child] = []  # those that are stopping, since DAEMON_LIST no longer names them
        self._after_drain: Callable[[], None] | None = None
        self._clock_s = self.host.offset_s
        self._stopping_all: Shutdown | None = None
        self._when_all_gone: Callable[[], None] | None = None
        self._updates: Connection | None = None
        self._update_timer = NO_TIMER
        self._begin_anew()

    def _listed(self) -> list[str]:
        return kinds.standing_on(self.host.spec, self.host.world.spec, self.config.settings)

    def _advertise(self) -> None:
        if self._updates is None or not self._updates.open:
            if self._updates is not None:
                self._updates.close()
            self._updates = self.connect(self.collector)
        ad = self.own_ad("DaemonMaster") | {
            "DetectedCpus": self.host.spec.cpus,
            "DetectedMemory": self.host.spec.memory,
            "DaemonStartTime": self._started_at,
            "MASTER_StartTime": self._started_at,
        }
        for child in self._daemons.values():
            ad[f"{child.kind.upper()}_StartTime"] = child.start_time if child.process else 0
        self.obey_shutdown_policy(ad)
        self._updates.send(directory.UpdateMasterAd(ad))
        self._update_timer.cancel()
        self._update_timer = self.after(self.config.interval("MASTER_UPDATE_INTERVAL"), self._advertise)

    # Starting

    def _start_all(self) -> None:
        self._stopping_all = self._when_all_gone = None
        for child in self._daemons.values():
            self._start(child)

    def _start(self, child: _Child) -> None:
        child.off = False
        if child.process is None:
            child.timer.cancel()
            child.started_at, child.start_time = self.now, self.time()
            child.process = self.host.spawn(child.kind, self)

    def child_exited(self, process: Process, status: int) -> None:
        child = next(child for child in (*self._daemons.values(), *self._removed) if child.process is process)
        self._removed = [other for other in self._removed if other is not child]
        _kill_family(process)
        child.off |= status == DAEMON_NO_RESTART
        ordered = child.stopping is not None and status == 0
        child.process = child.stopping = None
        child.timer.cancel()
        if ordered or self.now - child.started_at >= _setting(self.config, child.kind, "RECOVER_FACTOR"):
            child.restarts = 0
        if not child.off:
            delay_s = ORDERED_RESTART_S if ordered else backoff_s(self.config, child.kind, child.restarts)
            child.restarts += not ordered
            child.timer = self.after(delay_s, self._start, child)
            self.host.journal.add(events.RestartScheduled(self.now, self.host.name, child.kind, delay_s))
            self.note(f"restarting condor_{child.kind} in {delay_s} seconds")
            self._advertise()
        if child.kind == "startd" and self._after_drain is not None:
            self._after_drain()
        self._go_on_stopping()

    # Stopping

    def _stop(self, child: _Child, how: Shutdown) -> None:
        if child.process is None:
            child.timer.cancel()
            return
        if child.stopping == "fast" or (child.stopping is not None and how != "fast"):
            return
        child.timer.cancel()
        child.stopping = how
        child.process.signal("shutdown", how)
        if how == "graceful":
            child.timer = self.after(
                self.config.interval("SHUTDOWN_GRACEFUL_TIMEOUT"), self._stop, child, "fast"
            )
        elif how == "fast":
            child.timer = self.after(
                self.config.interval("SHUTDOWN_FAST_TIMEOUT"), _kill_family, child.process
            )

    def _stop_all(self, how: Shutdown, then: Callable[[], None] | None = None) -> None:
        self._stopping_all, self._when_all_gone, self._after_drain = how, then, None
        for child in self._daemons.values():
            child.off = True
            if child.process is None:
                child.timer.cancel()
        self._go_on_stopping()

    def _go_on_stopping(self) -> None:
        if self._stopping_all is None:
            return
        running = [child for child in self._daemons.values() if child.process is not None and child.off]
        for child in [child for child in running if child.kind == "startd"] or running:
            self._stop(child, self._stopping_all)
        if not running:
            then, self._stopping_all = self._when_all_gone, None
            if then is not None:
                then()

    def shut_down(self, how: Shutdown) -> None:
        self._stop_all(how, self._leave)

    def _leave(self) -> None:
        self.tell(self.collector, directory.InvalidateMasterAds())
        self.exit()

    def _begin_anew(self) -> None:
        for child in self._daemons.values():
            child.restarts = 0
        self.host.shared_port_id = self.host.serial()
        self._started_at = self.time()
        self._start_all()
        self._advertise()

    # Commands. Like the real master, this one ignores a daemon that its host does not run.

    def signalled(self, signal: str, *args: Any) -> Any:
        """Beside every daemon's signals, "on" starts the daemons that are off."""
        return self._start_all() if signal == "on" else super().signalled(signal, *args)

    def surroundings_changed(self) -> None:
        jump_s, self._clock_s = self.host.offset_s - self._clock_s, self.host.offset_s
        if abs(jump_s) > self.config.int("MAX_TIME_SKIP") and self._when_all_gone is None:
            self.note(f"The clock jumped by {jump_s:.0f} seconds, so all daemons are restarted")
            self.host.journal.add(
                events.ShutdownPolicyFired(self.now, self.host.name, self.kind, "MAX_TIME_SKIP")
            )
            self._stop_all("graceful", self._begin_anew)

    def reconfigure(self) -> None:
        listed = self._listed()
        for kind in [kind for kind in self._daemons if kind not in listed]:
            self._removed.append(child := self._daemons.pop(kind))
            child.off = True
            self._stop(child, "graceful")
        for child in self._daemons.values():
            if child.process is not None:
                child.process.signal("reconfig")
        for kind in [kind for kind in listed if kind not in self._daemons]:
            self._daemons[kind] = _Child(kind)
            self._start(self._daemons[kind])
        self._advertise()

    @command(directory.Reconfig, "ADMINISTRATOR")
    def _reconfig(self, connection: Connection, message: directory.Reconfig) -> None:
        connection.send(directory.Acknowledged(), close=True)
        self.signal("reconfig")

    @command(directory.DaemonsOn, "ADMINISTRATOR")
    def _daemons_on(self, connection: Connection, message: directory.DaemonsOn) -> None:
        connection.send(directory.Acknowledged(), close=True)
        if not message.daemon:
            self._start_all()
        elif child := self._daemons.get(message.daemon):
            self._start(child)

    @command(directory.DaemonsOff, "ADMINISTRATOR")
    def _daemons_off(self, connection: Connection, message: directory.DaemonsOff) -> None:
        connection.send(directory.Acknowledged(), close=True)
        if not message.daemon:
            self._stop_all(message.how)
        elif message.daemon == self.kind:
            self.shut_down(message.how)
        elif child := self._daemons.get(message.daemon):
            child.off = True
            self._stop(child, message.how)

    @command(directory.Restart, "ADMINISTRATOR")
    def _restart(self, connection: Connection, message: directory.Restart) -> None:
        connection.send(directory.Acknowledged(), close=True)
        self._stop_all(message.how, self._begin_anew)

    @command(admin.DrainThen, "ADMINISTRATOR")
    async def _drain_then(self, connection: Connection, message: admin.DrainThen) -> None:
        """Have the startd drain and exit, and then act. A later order to stop all daemons wins."""
        acts: dict[str, Callable[[], None]] = {
            "off": lambda: self._stop_all("graceful"),
            "master-off": lambda: self.shut_down("graceful"),
            "restart": lambda: self._stop_all("graceful", self._begin_anew),
        }
        act, child, error = acts.get(message.then), self._daemons.get("startd"), ""
        if child is not None and child.process is not None:
            startd = Address(self.host.name, "startd")
            try:
                error = (
                    await self.call(startd, message.drain, directory.Acknowledged, DRAIN_TIMEOUT_S)
                ).error
            except ConnectionLost as lost:
                error = str(lost)
            if act is not None and not error:
                child.stopping, self._after_drain = child.stopping or "peaceful", act
            act = None
        connection.send(directory.Acknowledged(error), close=True)
        if act is not None:
            act()
