"""One run of the client: `poolemu exec` in a process of its own, in a fresh copy of the folder."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs
import msgspec

from ..emulator.errors import BadInput, EmulatorError
from .facts import Facts
from .folders import Folder

_KEPT_BYTES = 2**16  # of the end of a run's output
_STOP_S = 60  # for `exec` to stop its pool and save its trace
_POLL_S = 0.05


@attrs.frozen
class Client:
    """The command under test, and the pool that it gets."""

    argv: tuple[str, ...]
    verify: str | None = None  # a shell command that judges a run that claims success
    typed: tuple[str, ...] = ()  # the arguments of `exec` that describe the pool, as the user gave them
    absolute: tuple[str, ...] = ()  # the same, with paths that hold in any folder

    def exec_line(self, faults: Sequence[str], speed: float, verified: bool) -> str:
        """Return the command line that repeats a run."""
        words = ["poolemu", "exec", *self.typed, "--list-jobs", *_options(faults, speed), "--", *self.argv]
        if verified and self.verify:
            words += ["sh", "-c", self.verify]
            return f"{shlex.join(words[:-3])} && {shlex.join(words[-3:])}"
        return shlex.join(words)


def pool_arguments(
    scenario: str | Path | None, options: Mapping[str, object], absolute: bool
) -> tuple[str, ...]:
    """Write the scenario and options as arguments of `exec`. An option may have one value or several."""

    def text(value: object) -> str:
        return str(value.absolute() if absolute and isinstance(value, Path) else value)

    words = [] if scenario is None else [text(Path(scenario) if Path(scenario).exists() else scenario)]
    for name, given in options.items():
        option = f"--{name.replace('_', '-')}"
        if isinstance(given, bool):
            words += [option] * given
        elif given is not None:
            values = given if isinstance(given, list | tuple) else [given]
            words += [f"{option}={text(value)}" for value in values]
    return tuple(words)


def _options(faults: Sequence[str], speed: float) -> list[str]:
    words = [] if speed == 1 else ["--speed", f"{speed:g}"]
    return words + [word for fault in faults for word in ("--fault", fault)]


@attrs.frozen
class Trial:
    """How a run went. `status` is None if the client was stopped at its limit."""

    faults: tuple[str, ...]
    speed: float
    limit_s: float
    status: int | None
    real_s: float
    facts: Facts  # with the user's folder in place of the copy
    output: str
    verified: bool | None = None  # None if --verify did not run
    verify_output: str = ""


class Stopped(Exception):
    """The search was stopped while this run went on."""


@attrs.frozen
class Runner:
    client: Client
    folder: Folder
    scratch: Path
    stopping: threading.Event = attrs.Factory(threading.Event)

    def run(self, faults: Sequence[str], speed: float, limit_s: float, out: Path | None = None) -> Trial:
        """Run the client once. Several threads may call this at a time."""
        with (
            tempfile.TemporaryDirectory(dir=self.scratch, prefix="run-", ignore_cleanup_errors=True) as name,
            # Clients keep locks in TMPDIR, as luigi does, and runs side by side must not share those.
            tempfile.TemporaryDirectory(prefix="run-", ignore_cleanup_errors=True) as tmp,
        ):
            (Path(name) / "copy").mkdir()
            copy, file = self.folder.copy_into(Path(name) / "copy"), Path(name) / "facts.json"
            words = [sys.executable, "-P", "-m", "poolemu", "exec", *self.client.absolute, f"--facts={file}"]
            words += [*_options(faults, speed), *([f"--out={out.absolute()}"] if out else []), "--"]
            words += [self._in_copy(word, copy) for word in self.client.argv]
            began = time.monotonic()
            status, output = self._finish(words, copy, tmp, limit_s)
            real_s = time.monotonic() - began
            if not file.exists() or not file.stat().st_size:
                raise _no_run(status, output, limit_s)
            facts = msgspec.json.decode(file.read_bytes(), type=Facts)
            for job in facts.jobs:
                job.command = job.command.replace(str(copy), str(self.folder.path))
                job.setting = job.setting.replace(str(copy), str(self.folder.path))
            trial = Trial(tuple(faults), speed, limit_s, status, real_s, facts, output)
            if status != 0 or self.client.verify is None:
                return trial
            verify = ["/bin/sh", "-c", self.folder.redirect(self.client.verify, copy)]
            status, output = self._finish(verify, copy, tmp, limit_s)
            return attrs.evolve(trial, verified=status == 0, verify_output=output)

    def _in_copy(self, word: str, copy: Path) -> str:
        """A path that leaves the folder must lead to the same place from the copy."""
        if word.startswith("../") and os.path.exists(self.folder.path / word):  # noqa: PTH110
            word = os.path.normpath(self.folder.path / word)
        return self.folder.redirect(word, copy)

    def _finish(self, argv: list[str], copy: Path, tmp: str, limit_s: float) -> tuple[int | None, str]:
        """Run a command to its end or its limit. Return its status, and the end of its output."""
        environment = {name: self.folder.redirect(value, copy) for name, value in os.environ.items()}
        environment["TMPDIR"] = tmp
        if self.folder.shares_packages:
            environment["PYTHONDONTWRITEBYTECODE"] = "1"
        with tempfile.TemporaryFile() as log:
            process = subprocess.Popen(
                argv, cwd=copy, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                start_new_session=True,
            )  # fmt: skip
            deadline = time.monotonic() + limit_s
            try:
                while process.poll() is None and time.monotonic() < deadline:
                    if self.stopping.wait(_POLL_S):
                        raise Stopped
                status = process.poll()
            finally:
                _stop(process)
            log.seek(max(0, log.seek(0, os.SEEK_END) - _KEPT_BYTES))
            return status, log.read().decode(errors="replace").replace(str(copy), str(self.folder.path))


def _stop(process: subprocess.Popen[bytes]) -> None:
    """End a process that leads its own group, if it still runs."""
    if process.poll() is None:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_STOP_S)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _no_run(status: int | None, output: str, limit_s: float) -> Exception:
    """Return the error for an `exec` that did not get as far as the end of its command."""
    if status is None:
        return BadInput(f"the pool did not start within {limit_s:g} s; give a longer --timeout")
    said = output.rpartition("poolemu: ")[2].strip()
    return BadInput(said) if status in (2, 126, 127) else EmulatorError(output.strip() or f"status {status}")
