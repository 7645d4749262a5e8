"""The process in which HTCondor's library parses users' text. It imports no module of poolemu.

The library exits on a syntax error and spins on a macro loop, so it gets a process of its own, with limits on
time and memory. The kernel denies that process programs, the network and new executable code.

Each line of standard input is a request, `[name, arguments]`, and is answered by one line of JSON.
"""

import ctypes
import errno
import importlib
import json
import mmap
import os
import resource
import signal
import socket
import sys
import zlib
from pathlib import Path
from typing import Any

CPU_S = 3  # for one parse, or for the expansion of one job
WAIT_S = 120  # a file that never ends uses no CPU
MEMORY_BYTES = 2 * 2**30
MAX_VALUE_CHARS = 1_000_000
PROBE = "POOLEMU_PROBE"


def confine() -> None:
    seccomp = importlib.import_module("pyseccomp")
    rules, deny = seccomp.SyscallFilter(seccomp.ALLOW), seccomp.ERRNO(errno.EPERM)
    for call in "execve", "execveat", "connect":
        rules.add_rule(deny, call)
    for family in socket.AF_INET, socket.AF_INET6:
        rules.add_rule(deny, "socket", seccomp.Arg(0, seccomp.EQ, family))
    rules.add_rule(deny, "mmap", seccomp.Arg(2, seccomp.MASKED_EQ, mmap.PROT_EXEC, mmap.PROT_EXEC))
    rules.load()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    hard = resource.getrlimit(resource.RLIMIT_AS)[1]
    if hard == resource.RLIM_INFINITY or hard > MEMORY_BYTES:
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))


def restart_timers() -> None:
    signal.setitimer(signal.ITIMER_PROF, CPU_S)
    signal.alarm(WAIT_S)


class Library:
    def __init__(self, scratch: Path) -> None:
        self._root = scratch / "root"
        self._htcondor = importlib.import_module("htcondor2")
        self._classad = importlib.import_module("classad2")
        self._libc = ctypes.CDLL(None)
        self._submit: Any = None
        self._seed = ""
        self._htcondor.param[PROBE] = "$RANDOM_INTEGER(0,1)"
        self._htcondor.param[PROBE]  # the first roll seeds the generator from the pid

    def _roll_for(self, name: str) -> None:
        self._libc.srand48(zlib.crc32(f"{self._seed} {name}".encode()))

    @staticmethod
    def _checked(name: str, value: str) -> str:
        if len(value) > MAX_VALUE_CHARS:
            raise ValueError(f"{name} expands to more than {MAX_VALUE_CHARS:,} characters")
        return value.strip()

    def config(self, text: str, subsystem: str, detected: dict[str, str], seed: str) -> None:
        self._seed = seed
        self._roll_for("")
        self._root.write_text(text, encoding="utf-8")
        os.environ.clear()
        os.environ["CONDOR_CONFIG"] = str(self._root)
        self._htcondor.set_subsystem(subsystem, self._htcondor.SubsystemType.Tool)
        self._htcondor.reload_config()
        os.environ.clear()
        self._htcondor.param.update(detected)  # reloading restored this machine's own values

    def knobs(self, names: list[str] | None) -> dict[str, str]:
        """Expand the named knobs, or all. Each is read as a macro, or a bad number would give the default."""
        param, values = self._htcondor.param, {}
        param[PROBE] = ""
        for name in [name.upper() for name in param] if names is None else names:
            self._roll_for(name)
            param[PROBE] = f"$({name})"
            values[name] = self._checked(name, param.get(PROBE, ""))
        return values

    def submit(self, text: str, folder: str, environment: dict[str, str]) -> dict[str, str]:
        """The commands that the text sets, unexpanded."""
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        self._roll_for("")
        self._submit = self._htcondor.Submit(text)
        return dict(self._submit)

    def items(self) -> list[dict[str, str]]:
        try:
            return list(self._submit.itemdata() or ())
        except UnicodeDecodeError as error:
            line = error.object.split(b"\n")[error.object.count(b"\n", 0, error.start)]
            name = line.decode(errors="backslashreplace")
            raise ValueError(f"the name of the file {name} is not UTF-8; rename it") from error

    def items_of(self, arguments: str, lines: list[str]) -> list[dict[str, str]]:
        """The items of `queue ARGUMENTS FILE`, where the file holds these lines."""
        self._root.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return list(self._htcondor.Submit(f"queue {arguments} {self._root}\n").itemdata() or ())

    def count(self, text: str) -> int:
        value = self._classad.ExprTree(text).eval()
        if type(value) not in (int, float) or value < 0:
            raise ValueError(f"{text!r} is not a number of jobs")
        return int(value)

    def _expanded(self, name: str) -> str:
        try:
            return str(self._submit.expand(name))
        except KeyError:  # the library raises this for an empty value
            return ""

    def expand(self, names: list[str], jobs: list[dict[str, str]]) -> list[list[str]]:
        """For each job's variables, the values of the named commands."""
        rows = []
        for variables in jobs:
            restart_timers()
            self._roll_for(str(variables))
            for name, value in variables.items():
                self._submit[name] = value
            rows.append([self._checked(name, self._expanded(name)) for name in names])
        return rows


def main() -> None:
    requests, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.path[:] = sys.argv[2:]
    library = Library(Path(sys.argv[1]))
    try:
        confine()
    except (ImportError, RuntimeError, OSError) as error:
        print(json.dumps({"error": str(error)}), file=answers, flush=True)
        return
    print("{}", file=answers, flush=True)
    for line in requests:
        name, arguments = json.loads(line)
        restart_timers()
        try:
            answer = {"result": getattr(library, name)(*arguments)}
        except Exception as error:
            answer = {"error": str(error) or type(error).__name__}
        signal.alarm(0)
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main()
