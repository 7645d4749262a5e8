"""Starts real child processes, tells which job each belongs to, and ends them all.

This process adopts every orphan among its descendants, so that a program cannot escape by daemonising. An
orphan is matched to its job by its session or by a mark in its environment, as HTCondor does without cgroups.
"""

import contextlib
import ctypes
import os
import resource
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

from . import guardian

# HTCondor's own name for this is _CONDOR_ANCESTOR_PID, but DAGMan aborts if such a variable is long.
MARK = f"_POOLEMU_ANCESTOR_{os.getpid()}"
_PR_SET_CHILD_SUBREAPER = 36
_DEATH_S = 2  # how long a killed process may take to go


class Children:
    """A context manager that kills all descendants on exit, except those that existed before it was made."""

    def __init__(self) -> None:
        self._started: dict[int, tuple[subprocess.Popen[bytes], Callable[[int], None]]] = {}
        self.cpu_s: dict[int, float] = {}  # of each started process that has ended, with its children
        self._strangers = psutil.Process().children()
        self._guardian: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> "Children":
        _adopt_orphans(True)
        return self

    def __exit__(self, *_: object) -> None:
        killed = _signal_all(self._descendants, signal.SIGKILL)
        # Twice, because a grandchild can be collected only once its parent has died and left it to us.
        psutil.wait_procs(psutil.wait_procs(killed, _DEATH_S)[1], 0)
        for process, _on_exit in self._started.values():
            process.poll()
        if self._guardian is not None and self._guardian.stdin is not None:
            self._guardian.stdin.close()
        _adopt_orphans(False)

    def guard(self, folder: Path) -> None:
        """Start a process that, if this one is killed, kills the others and removes the folder.

        It finds those that have a session of their own, or MARK set to a path in the folder.
        """
        self._guardian = self.start(
            [sys.executable, "-IS", guardian.__file__, MARK, str(folder)], lambda _: None,
            stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
            cwd="/", bufsize=0, start_new_session=True,
        )  # fmt: skip

    def _tell_guardian(self, line: str) -> None:
        if self._guardian is not None and self._guardian.stdin is not None:
            with contextlib.suppress(BrokenPipeError):
                self._guardian.stdin.write(f"{line}\n".encode())

    def start(
        self, argv: list[str], on_exit: Callable[[int], None], **options: Any
    ) -> subprocess.Popen[bytes]:
        """Start a process. When it ends, `reap` calls `on_exit` with its exit code, or minus its signal."""
        process = subprocess.Popen(argv, **options)
        self._started[process.pid] = process, on_exit
        if options.get("start_new_session"):
            self._tell_guardian(f"+{process.pid}")
        return process

    def reap(self) -> None:
        """Collect the children that have ended. Call it at each SIGCHLD."""
        for pid in list(self._started):
            self._poll(pid)
        with contextlib.suppress(ChildProcessError):
            while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                if ended.si_pid in self._started:
                    self._poll(ended.si_pid)
                else:
                    os.waitpid(ended.si_pid, 0)

    def _poll(self, pid: int) -> None:
        process, on_exit = self._started[pid]
        before_s = _collected_cpu_s()
        if (status := process.poll()) is not None:
            self.cpu_s[pid] = _collected_cpu_s() - before_s
            del self._started[pid]
            self._tell_guardian(f"-{pid}")
            on_exit(status)

    def family(self, leader: int, mark: str) -> list[psutil.Process]:
        """Return a job's remaining processes. `leader` is its first process, which leads a session."""
        found: dict[int, psutil.Process] = {}
        for process in self._descendants():
            with contextlib.suppress(psutil.Error, ProcessLookupError):
                parent = process.ppid()
                adopted = parent == os.getpid() and process.pid not in self._started
                if (
                    os.getsid(process.pid) == leader
                    or parent in found
                    or (adopted and process.environ().get(MARK) == mark)
                ):
                    found[process.pid] = process
        return list(found.values())

    def signal_family(self, leader: int, mark: str, number: int) -> None:
        _signal_all(lambda: self.family(leader, mark), number)

    def _descendants(self) -> list[psutil.Process]:
        """Return the descendants that this object answers for, parents before their children."""
        spared = set(self._strangers)
        for stranger in self._strangers:
            with contextlib.suppress(psutil.Error):
                spared.update(stranger.children(recursive=True))
        return [process for process in psutil.Process().children(recursive=True) if process not in spared]


def _collected_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _signal_all(find: Callable[[], list[psutil.Process]], number: int) -> list[psutil.Process]:
    """Signal the processes that `find` returns. For SIGKILL and SIGSTOP, repeat to catch fresh forks."""
    reached: dict[psutil.Process, None] = {}
    while fresh := [process for process in find() if process not in reached]:
        for process in fresh:
            reached[process] = None
            with contextlib.suppress(psutil.Error):
                process.send_signal(number)
        if number not in (signal.SIGKILL, signal.SIGSTOP):
            break
    return list(reached)


def _adopt_orphans(adopt: bool) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (adopt, 0, 0, 0)))
