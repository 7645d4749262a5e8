"""Starts and talks to the child process (`child.py`) in which HTCondor's library reads users' text."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Self

from ...classads.bindings import BLANK_CONFIG
from ...errors import BadInput, EmulatorError


class Refused(Exception):
    """The library did not accept the text. The message is its own."""


class Runaway(Refused):
    """The library ran out of time or memory."""


class Sandbox:
    """The child starts at the first request, and again after a text has killed it."""

    def __init__(self) -> None:
        self._cleanup = contextlib.ExitStack()
        self._child: subprocess.Popen[str] | None = None
        self.configured = False  # a config of ours has replaced what the library detected
        self.folder: Path | None = None  # where the child's own folder is made; by default under TMPDIR

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._child, self.configured = None, False
        self._cleanup.close()

    def _start(self) -> subprocess.Popen[str]:
        scratch = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="poolemu-", dir=self.folder))
        self._log = Path(scratch, "log")
        here = Path(__file__).parent
        environment = {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "PATH") if name in os.environ}
        # The child must not import from the current folder, which holds the user's files.
        paths = [path for path in sys.path if Path(path).resolve() != Path.cwd() and path]
        with self._log.open("a") as log:
            child = subprocess.Popen(
                [sys.executable, "-I", "-S", "-X", "utf8", here / "child.py", scratch, *paths],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env={**environment, "CONDOR_CONFIG": str(BLANK_CONFIG), "TZ": "UTC"},
                text=True,
            )
        self._cleanup.enter_context(child)
        self._cleanup.callback(child.kill)
        assert child.stdout
        if not (greeting := child.stdout.readline()):
            raise EmulatorError(
                f"HTCondor's parser cannot be started in its sandbox:\n{self._log.read_text()}"
            )
        if cause := json.loads(greeting).get("error"):
            raise BadInput(
                f"config and submit files are read in a sandbox that needs libseccomp, which is unusable "
                f"({cause}); install it: `apt install libseccomp2` or `dnf install libseccomp`"
            )
        return child

    def ask(self, name: str, *arguments: Any) -> Any:
        """Call a method of `child.Library`."""
        child = self._child = self._child or self._start()
        assert child.stdin and child.stdout
        os.truncate(self._log, 0)
        print(json.dumps([name, arguments]), file=child.stdin, flush=True)
        if line := child.stdout.readline():
            answer = json.loads(line)
            if "error" in answer:
                raise Refused(answer["error"])
            return answer["result"]
        status, said = child.wait(), self._log.read_text(errors="replace")
        self.__exit__()
        if status < 0 and -status != signal.SIGINT:
            raise Runaway(
                "HTCondor's parser runs out of time or memory here: a macro loops, perhaps through one of "
                "HTCondor's defaults, or grows too large, or there are tens of thousands of settings"
            )
        raise Refused(said.strip())
