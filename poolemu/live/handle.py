"""A live pool for synchronous code.

It runs `poolemu exec` in a child process. The command given to `exec` prints the pool's PATH and config, then
waits for its standard input to close. That also happens if this process is killed, so the pool stops.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ..emulator.classads.bindings import BLANK_CONFIG
from ..emulator.errors import BadInput, EmulatorError
from ..emulator.live.gateway import overrides_in

FAULT_COMMAND = "poolemu-fault"
_HOLDER = 'printf "%s\\0%s\\0" "${PATH%%:*}" "$CONDOR_CONFIG"; exec >/dev/null; read _ || true'


class LivePool:
    """Inside a `with` block, the pool runs, and both this process's PATH and its bindings lead to it.

    The arguments are those of `poolemu exec`.
    """

    def __init__(
        self,
        scenario: str | Path | None = None,
        *,
        faults: Sequence[str] = (),
        speed: float = 1,
        nodes: Sequence[str] = (),
        config: Sequence[str | Path] = (),
        plugins: Sequence[str | Path] = (),
        out: str | Path | None = None,
        real_tools: bool = False,
    ) -> None:
        given: dict[str, Sequence[object]] = {
            "fault": faults,
            "speed": [speed],
            "nodes": nodes,
            "config": config,
            "plugin": plugins,
            "out": [] if out is None else [out],
        }
        self._arguments = [
            *([] if scenario is None else [str(scenario)]),
            *(f"--{name}={one}" for name, many in given.items() for one in several(many)),
            *["--real-tools"] * real_tools,
        ]

    def __enter__(self) -> "LivePool":
        self._errors = tempfile.TemporaryFile("w+", errors="replace")
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "poolemu", "exec", *self._arguments, "--", "/bin/sh", "-c", _HOLDER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            bufsize=0,
            start_new_session=True,  # so that after Ctrl-C the caller can still remove its jobs
        )
        assert self._process.stdout is not None
        told = b""
        while told.count(b"\0") < 2:
            if not (more := self._process.stdout.read(4096)):
                self._stop()
                raise EmulatorError("the live pool ended as it started")
            told += more
        self._commands, config, _ = os.fsdecode(told).split("\0")
        self._saved: dict[str, str | None] = {name: os.environ.pop(name) for name in overrides_in(os.environ)}
        self._saved |= {name: os.environ.get(name) for name in ("PATH", "CONDOR_CONFIG")}
        os.environ.update(PATH=os.pathsep.join([self._commands, *os.get_exec_path()]), CONDOR_CONFIG=config)
        _reload_bindings()
        return self

    def __exit__(self, *_: object) -> None:
        os.environ["CONDOR_CONFIG"] = self._saved["CONDOR_CONFIG"] or str(BLANK_CONFIG)
        _reload_bindings()
        for name, value in self._saved.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        self._stop()

    def _stop(self) -> None:
        if self._errors.closed:
            return
        self._process.communicate(b"\n")
        with self._errors:
            self._errors.seek(0)
            errors = self._errors.read()
        if self._process.returncode:
            raise (BadInput if self._process.returncode == 2 else EmulatorError)(errors.strip())
        sys.stderr.write(errors)

    def run(self, name: str, *arguments: str | Path, input: str = "") -> subprocess.CompletedProcess[str]:
        """Run one of the pool's commands in the current folder, and capture its output."""
        if not Path(self._commands).exists():
            self._stop()
            raise EmulatorError("the live pool has stopped")
        command = [Path(self._commands, name), *arguments]
        return subprocess.run(command, input=input, capture_output=True, text=True, errors="replace")

    def fault(self, name: str, **fields: object) -> None:
        """Inject a fault now, or `at` a second of the pool. Raises BadInput."""
        texts = {
            key: ",".join(value) if isinstance(value, list | tuple) else value
            for key, value in fields.items()
        }
        self._tell(name, *(f"{key}={text}" for key, text in texts.items()))

    def heal(self) -> None:
        """Heal the lasting faults that were given no `lasts`."""
        self._tell("--heal")

    def _tell(self, *words: str) -> None:
        result = self.run(FAULT_COMMAND, *words)
        if result.returncode:
            raise BadInput(result.stderr.strip())


def _reload_bindings() -> None:
    """Have bindings that are already imported read the config that CONDOR_CONFIG now names."""
    for name in "htcondor2", "htcondor":
        if reload := getattr(sys.modules.get(name), "reload_config", None):
            reload()


def several(values: Sequence[object]) -> list[str]:
    """Return an option's values as text. A lone string or path is one value."""
    return [str(values)] if isinstance(values, str | Path) else list(map(str, values))
