"""One run of `poolemu exec`: a pool in real time, for as long as a command runs against it."""

import contextlib
import errno
import functools
import itertools
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path

import attrs
import trio

from ..emulator.classads.ads import Ad
from ..emulator.config.languages.sandbox import Sandbox
from ..emulator.errors import BadInput
from ..emulator.live import server
from ..emulator.live.children import MARK, Children
from ..emulator.live.clock import PacedClock
from ..emulator.live.disk import SPOOL_IN_SCRATCH, LiveFiles
from ..emulator.live.gateway import Backend, Gateway, for_client
from ..emulator.live.programs import LiveLauncher, Measurement
from ..emulator.pool import Pool
from ..emulator.text import plain
from ..emulator.world.files import ModelFiles
from ..properties.running.player import Player, open_player
from ..properties.scenarios.scenario import Scenario
from .commands import NAMES, Commands, shell_status
from .pools import with_live_user
from .real_tools import find_real_tools, why_dagman_fails
from .recording import Recording

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
GRACE_S = 5  # real seconds for which the pool still answers a command that was asked to stop
_MOST_REFUSALS = 50


class CannotRun(BadInput):
    """The command could not be started. `status` is the exit status that a shell would give."""

    def __init__(self, name: str, error: OSError) -> None:
        super().__init__(f"cannot run {name}: {error.strerror}")
        self.status = 127 if error.errno == errno.ENOENT else 126


class Session:
    def __init__(
        self,
        scenario: Scenario,
        speed: float,
        real_tools: bool = False,
        watch: Callable[[Pool, str], None] | None = None,
    ) -> None:
        """`watch` is given the pool and the client's account there, before the command starts."""
        self._watch = watch
        self._scenario, self._user = with_live_user(
            attrs.evolve(scenario, epoch=int(time.time()), until=None)
        )
        self._speed, self._real_tools = speed, real_tools
        self._recording = Recording(self._scenario, self._user)
        self._children, self._sandbox = Children(), Sandbox()
        self._player: Player | None = None
        self._interrupted_by = 0
        self._status = 0
        self.refusals: list[str] = []  # why commands and requests of the wire protocol were refused
        self.jobs_left: list[Ad] = []  # the user's jobs that were in a queue when the command ended

    def recorded(self) -> Scenario:
        """Return the run so far as a scenario. This also works after the emulator has crashed."""
        return self._recording.scenario(0 if self._player is None else max(0, self._player.pool.now))

    async def run(self, argv: Sequence[str]) -> int:
        """Run the command and return its exit status. No process or temporary file is left behind."""
        caught = [number for number in STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
        with (
            trio.open_signal_receiver(signal.SIGCHLD, *caught) as signals,
            tempfile.TemporaryDirectory(prefix="poolemu-") as folder,
            self._children,
            self._sandbox,
        ):
            # With no sockets between the daemons, the gateway's port is the only one.
            async with open_player(self._scenario, "memory") as player:
                self._player = player
                if self._watch is not None:
                    self._watch(player.pool, self._user)
                try:
                    await self._serve(player, Path(folder).resolve(), argv, signals)
                except BaseExceptionGroup as group:
                    error = _first(group)
                    raise error from error.__cause__
        return self._status

    async def _serve(
        self, player: Player, folder: Path, argv: Sequence[str], signals: AsyncIterator[int]
    ) -> None:
        clock = PacedClock(player.pool.kernel, player.advance, self._speed)
        self._children.guard(folder)
        self._sandbox.folder = folder
        commands = Commands(player, clock, self._sandbox, self._recording, self._user, self._note_refusal)
        for step in self._scenario.steps:
            commands.schedule(step)
        with Gateway(self._backend(player, clock), folder) as gateway:
            self._make_real(player, folder, clock, gateway.config)
            await self._run_command(argv, folder, gateway, commands, signals)
        queues = map(player.pool.latest_queue, player.pool.submit_hosts)
        self.jobs_left = [dict(ad) for jobs in queues for ad in jobs.values() if ad["Owner"] == self._user]

    def _backend(self, player: Player, clock: PacedClock) -> Backend:
        recording = self._recording
        return Backend(
            player.pool.submit_hosts[0], self._user, clock, self._sandbox, itertools.count(1),
            recording.exchange, recording.submitted, self._refused,
        )  # fmt: skip

    def _note_refusal(self, reason: str) -> None:
        if reason not in self.refusals and len(self.refusals) < _MOST_REFUSALS:
            self.refusals.append(reason)

    def _refused(self, reason: str) -> None:
        """Say once why a request was refused, since most clients show only that it failed."""
        known = len(self.refusals)
        self._note_refusal(reason)
        if len(self.refusals) > known:
            with contextlib.suppress(OSError):
                sys.stderr.write(f"poolemu: {plain(reason)}\n")

    async def _run_command(
        self,
        argv: Sequence[str],
        folder: Path,
        gateway: Gateway,
        commands: Commands,
        signals: AsyncIterator[int],
    ) -> None:
        clock = commands.clock
        scripts = server.install_commands(folder, NAMES, find_real_tools(self._real_tools))
        environment = for_client(os.environ, gateway.config) | {
            "PATH": os.pathsep.join([str(scripts), *os.get_exec_path()]),
            MARK: str(scripts),
        }
        async with trio.open_nursery() as nursery:
            await nursery.start(server.serve, folder, commands.answer)
            nursery.start_soon(gateway.serve)

            def ended(status: int) -> None:
                self._status = shell_status(status)
                clock.stop()

            try:
                process = self._children.start(list(argv), ended, env=environment, close_fds=False)
            except OSError as error:
                raise CannotRun(argv[0], error) from error
            for number in STOP_SIGNALS:
                if signal.getsignal(number) == signal.SIG_IGN:
                    # The signal is ignored, as under nohup. Jobs must not inherit that.
                    signal.signal(number, lambda *_: None)
            nursery.start_soon(self._take_signals, signals, process, clock)
            await clock.run()
            nursery.cancel_scope.cancel()

    def _make_real(self, player: Player, folder: Path, clock: PacedClock, config: Path) -> None:
        pool, recording = player.pool, self._recording
        uid = pool.submit_hosts[0].users[self._user]

        def started(run: Measurement) -> None:
            recording.measurements.append(run)
            if warning := why_dagman_fails(run.ad, pool.submit_hosts[0].config("tool")):
                self._refused(warning)

        launcher = LiveLauncher(self._user, self._children, clock, started, config)
        for number, host in enumerate(pool.hosts.values()):
            scratch = folder / f"execute{number}"
            scratch.mkdir()
            assert isinstance(host.files, ModelFiles)
            host.execute_dir, host.launcher = str(scratch), launcher
            host.spool_dir = f"{scratch}{SPOOL_IN_SCRATCH}"
            host.files = LiveFiles(
                host.files, uid, str(scratch), functools.partial(recording.witness, host.name)
            )

    async def _take_signals(
        self, signals: AsyncIterator[int], process: subprocess.Popen[bytes], clock: PacedClock
    ) -> None:
        with trio.CancelScope() as grace:
            async for number in signals:
                if number == signal.SIGCHLD:
                    self._children.reap()
                    continue
                # The parser's process may have had the signal too. It starts again when it is needed.
                self._sandbox.__exit__()
                if not (number in (signal.SIGINT, signal.SIGQUIT) and _in_the_foreground()):
                    process.send_signal(number)
                if number == signal.SIGINT == self._interrupted_by:
                    grace.cancel()
                if not self._interrupted_by:
                    self._interrupted_by, grace.deadline = number, trio.current_time() + GRACE_S
        self._status = shell_status(-self._interrupted_by)
        clock.stop()


def _in_the_foreground() -> bool:
    """Return whether we run in a terminal's foreground, where Ctrl-C reaches the command directly."""
    with contextlib.suppress(OSError), Path("/dev/tty").open("rb") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
