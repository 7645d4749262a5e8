"""One machine: its accounts, files, clock and processes. Daemons reach the world only through it."""

from __future__ import annotations

import contextlib
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from .. import journal
from ..config.settings import Config
from ..journal.recorder import Journal
from ..spec import HostSpec, PoolSpec
from .files import ROOT, Access, Content, Files, Guard, ModelFiles
from .hooks import hooked, wrong_result
from .kernel import Kernel
from .names import NameService
from .network import Network
from .process import KILLED, Process
from .programs import Launch, LaunchHook, ProgramFilter, Programs, Running
from .spool import SPOOL, RecordFile

NOBODY = 65534
EXECUTE = "/var/lib/condor/execute"
UNTOUCHED_S = 86_400.0  # how long each keyboard has been idle at second 0
Launcher = Callable[["Host", Launch], Running]  # raises OSError as execve would


class World(NamedTuple):
    """What the hosts of one pool share. Nothing here leads to another host's processes or files."""

    spec: PoolSpec
    kernel: Kernel
    network: Network
    journal: Journal
    names: NameService
    daemon_types: dict[str, Callable[..., Process]]  # the installed daemons, by kind
    attempts: Counter[str]  # how often each job's program has started
    programs: Programs
    launcher: Launcher  # how a host starts a job's program, unless it is given another


class Host:
    def __init__(self, world: World, spec: HostSpec) -> None:
        self.world, self.spec = world, spec
        self.kernel, self.network, self.journal = world.kernel, world.network, world.journal
        self.names = world.names
        self.known_as = known_as = world.names.find(spec.name)
        self.name, self.fqdn, self.address = known_as.name, known_as.fqdn, known_as.address
        self.sinful = known_as.sinful
        self.up = False
        self.pauses = 0
        self.offset_s: float = world.spec.epoch  # added to the run's seconds to give Unix time
        self.owner_loads: list[float] = []  # one for each person who is now at the keyboard
        self.keyboard_used_at = -UNTOUCHED_S
        self.users = {"root": ROOT, "nobody": NOBODY, **spec.users}
        self.files: Files = self._new_files()
        self.execute_dir, self.spool_dir = EXECUTE, SPOOL
        self.launcher = world.launcher
        self.processes: dict[Process, None] = {}
        self.listeners: dict[str, Process] = {}
        self.settings, self.origins = spec.settings, spec.origins
        # Where faults take hold, beside `files.guards` and the network's rules and cuts.
        self.command_guards: list[Callable[[str], str | None]] = []  # why a command is denied
        self.work_costs: list[Callable[[str, int], float]] = []  # seconds for a daemon and units of work
        self.launch_hooks: list[LaunchHook] = []
        self.program_filters: list[ProgramFilter] = []  # how a workload declares its programs
        self._configs: dict[str, Config] = {}
        self._records: dict[str, RecordFile] = {}
        self._serial = 0
        self.pids = itertools.count(1)
        self.shared_port_id = 0  # of the present master: part of the address of each daemon that it starts
        self._read_domains()
        self.network.attach(self)

    def _new_files(self) -> ModelFiles:
        files = ModelFiles()
        for path, mode in ("/home", 0o755), ("/root", 0o700), ("/tmp", 0o777), (EXECUTE, 0o755):
            files.install(path, ROOT, mode)
        for user, uid in self.spec.users.items():
            files.install(self.home(user), uid, 0o755)
            for name, program in self.world.spec.programs.items() if "submit" in self.spec.roles else ():
                files.install(f"{self.home(user)}/{name}", uid, 0o755, Content(size=program.size))
        for file in self.spec.files:
            at_home = next(
                (user for user in self.spec.users if file.path.startswith(f"/home/{user}/")), "root"
            )
            folder = file.path.endswith("/")
            mode = file.mode if file.mode is not None else 0o755
            files.install(
                file.path,
                self.users[file.owner or at_home],
                mode,
                None if folder else Content(size=file.size),
            )
        return files

    def home(self, user: str) -> str:
        return "/root" if user == "root" else f"/home/{user}"

    def time(self) -> int:
        return int(self.kernel.now + self.offset_s)

    @property
    def clock_s(self) -> float:
        """The clock's `offset_s`. Setting it through this property also tells the host's processes."""
        return self.offset_s

    @clock_s.setter
    def clock_s(self, offset_s: float) -> None:
        self.offset_s = offset_s
        self._surroundings_changed()

    @contextlib.contextmanager
    def owner_working(self, load: float) -> Iterator[None]:
        """Somebody types at the machine and adds to its load, until the block ends."""
        self.owner_loads.append(load)
        self._surroundings_changed()
        try:
            yield
        finally:
            self.owner_loads.remove(load)
            self.keyboard_used_at = self.kernel.now
            self._surroundings_changed()

    def launching(self, hook: LaunchHook) -> AbstractContextManager[None]:
        """Ask the hook about each program that is to start here, until the block ends."""
        return hooked(self.launch_hooks, hook)

    def denying(self, hook: Callable[[str], str | None]) -> AbstractContextManager[None]:
        """Have the daemons deny each command for which the hook gives a reason, until the block ends."""

        def guard(command: str) -> str | None:
            if (reason := hook(command)) and not isinstance(reason, str):
                raise wrong_result(hook, reason, "None or a reason")
            return reason or None

        return hooked(self.command_guards, guard)

    def failing_files(self, hook: Guard) -> AbstractContextManager[None]:
        """Fail each read and write for which the hook gives an errno, until the block ends."""

        def guard(access: Access, path: str) -> int | None:
            if (number := hook(access, path)) and type(number) is not int:
                raise wrong_result(hook, number, "None or an errno")
            return number

        return hooked(self.files.guards, guard)

    def slowed(self, hook: Callable[[str, int], float]) -> AbstractContextManager[None]:
        """Let work cost the seconds that the hook gives for a daemon and a count, until the block ends."""

        def cost_s(daemon: str, units: int) -> float:
            if not isinstance(seconds := hook(daemon, units) or 0, int | float) or not seconds >= 0:
                raise wrong_result(hook, seconds, "seconds")
            return seconds

        return hooked(self.work_costs, cost_s)

    def running(self, daemon: str) -> int:
        """Return how many daemons of that kind are alive here."""
        return len(self.find(daemon))

    def kill(self, daemon: str) -> None:
        """Send SIGKILL to the oldest daemon of that kind, if there is one."""
        for process in self.find(daemon)[:1]:
            process.kill()

    def _surroundings_changed(self) -> None:
        for process in self.processes:
            process.post(process.surroundings_changed)

    def serial(self) -> int:
        """Return a number that this host has not given out before, to serve as a process id."""
        self._serial += 1
        return self._serial

    def records(self, name: str) -> RecordFile:
        """Return the named file in the spool, which outlives the daemon that writes it."""
        if name not in self._records:
            self._records[name] = RecordFile(name, self.files.guards, lambda: self.kernel.now)
        return self._records[name]

    def delete_records(self, name: str) -> None:
        self._records.pop(name, None)

    def cost_s(self, daemon: str, units: int) -> float:
        return sum(cost(daemon, units) for cost in self.work_costs)

    def config(self, subsystem: str) -> Config:
        if subsystem not in self._configs:
            self._configs[subsystem] = Config(self.settings, self.origins, subsystem)
        return self._configs[subsystem]

    def configure(self, settings: Mapping[str, str], origins: Mapping[str, str]) -> None:
        """Change the config files, and tell the master."""
        self.settings, self.origins = {**self.settings, **settings}, {**self.origins, **origins}
        self._configs = {}
        self._read_domains()
        self.journal.add(journal.HostChanged(self.kernel.now, self.name, "configured"))
        for master in self.find("master"):
            master.signal("reconfig")

    def _read_domains(self) -> None:
        self.uid_domain = self.config("master").text("UID_DOMAIN") or self.fqdn
        self.filesystem_domain = self.config("master").text("FILESYSTEM_DOMAIN") or self.fqdn

    def spawn(self, kind: str, parent: Process | None, label: str = "", **arguments: Any) -> Process:
        """Start a daemon by its kind, so that no daemon imports another."""
        process = self.world.daemon_types[kind](self, label, parent, **arguments)
        process.launch()
        return process

    def find(self, kind: str) -> list[Process]:
        """The live processes of a kind, oldest first."""
        return [process for process in self.processes if process.kind == kind]

    def boot(self) -> None:
        if not self.up:
            self.up = True
            self.journal.add(journal.HostChanged(self.kernel.now, self.name, "booted"))
            self.spawn("master", None)
            self.network.reachability_changed()

    def crash(self) -> None:
        """Cut the power: nothing is sent, every program dies, and what was not synced is lost."""
        if self.up:
            self.up = False
            self.journal.add(journal.HostChanged(self.kernel.now, self.name, "crashed"))
            for process in reversed(list(self.processes)):
                process.exit(KILLED, power_cut=True)
            for records in self._records.values():
                records.crash()
            self.network.reachability_changed()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the daemons, as SIGSTOP does. Jobs, commands and the TCP stack go on."""
        self.pauses += 1
        for process in self.processes:
            if process.kind != "tool":
                process.pause()
        try:
            yield
        finally:
            self.pauses -= 1
            for process in list(self.processes) if not self.pauses else ():
                process.resume()
