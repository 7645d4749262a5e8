"""The master: it starts its host's daemons, restarts those that die, and obeys the administrator.

When a daemon dies, the master kills its descendants, and restarts it after MASTER_BACKOFF_CONSTANT +
MASTER_BACKOFF_FACTOR ** n seconds. Here n counts its deaths since it last stayed up for
MASTER_RECOVER_FACTOR. A graceful shutdown that times out becomes a fast one, and a fast one that times out
becomes a kill. The master stops the startd before the other daemons.

Left out: DAEMON_LIST (a host's roles decide), new binaries, high availability, and the kill of a daemon
that has hung for NOT_RESPONDING_TIMEOUT.
"""

import math
from collections.abc import Callable
from typing import Any

import attrs

from .. import codes
from ..config.settings import Config
from ..messages import Shutdown, directory
from ..world.network import Connection
from ..world.process import NO_TIMER, Process, Timer
from .core import kinds
from .core.daemon import Daemon, command

ORDERED_RESTART_S = 1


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
    timer: Timer = NO_TIMER  # for its restart, or for the next, harder step of stopping it


class Master(Daemon):
    kind = "master"

    def start(self) -> None:
        self._daemons = {kind: _Child(kind) for kind in kinds.standing_on(self.host.spec.roles)}
        self._stopping_all: Shutdown | None = None
        self._when_all_gone: Callable[[], None] | None = None
        self._updates: Connection | None = None
        self._update_timer = NO_TIMER
        self._begin_anew()

    def _advertise(self) -> None:
        if self._updates is None or not self._updates.open:
            if self._updates is not None:
                self._updates.close()
            self._updates = self.connect(self.collector)
        host = self.host
        ad = {
            "MyType": "DaemonMaster",
            "Name": host.fqdn,
            "Machine": host.fqdn,
            "MyAddress": host.sinful,
            "CondorVersion": codes.CONDOR_VERSION,
            "DetectedCpus": host.spec.cpus,
            "DetectedMemory": host.spec.memory,
            "DaemonStartTime": self._started_at,
        }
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
            child.started_at = self.now
            child.process = self.host.spawn(child.kind, self)

    def child_exited(self, process: Process, status: int) -> None:
        child = self._daemons[process.kind]
        _kill_family(process)
        ordered = child.stopping is not None and status == 0
        child.process = child.stopping = None
        child.timer.cancel()
        if ordered or self.now - child.started_at >= _setting(self.config, child.kind, "RECOVER_FACTOR"):
            child.restarts = 0
        if not child.off:
            delay_s = ORDERED_RESTART_S if ordered else backoff_s(self.config, child.kind, child.restarts)
            child.restarts += not ordered
            child.timer = self.after(delay_s, self._start, child)
            self.note(f"restarting condor_{child.kind} in {delay_s} seconds")
            self._advertise()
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
        self._stopping_all, self._when_all_gone = how, then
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

    def reconfigure(self) -> None:
        for child in self._daemons.values():
            if child.process is not None:
                child.process.signal("reconfig")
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
        if message.daemon in ("", self.kind):
            self._stop_all(message.how, self._begin_anew)
        elif (child := self._daemons.get(message.daemon)) and child.process is not None:
            self._stop(child, message.how)
