"""A live run as a scenario that needs neither the client nor the real disk.

Commands become steps, submit files are stored as they were read, the real files that the pool used become
declared ones, and each real program becomes what was measured of it.
"""

import contextlib
import math
import os
import posixpath
import shlex
import stat
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import attrs

from ..emulator.commands import check_command
from ..emulator.errors import BadInput
from ..emulator.live.disk import is_utf8
from ..emulator.live.programs import Measurement
from ..emulator.spec import FileSpec, HostSpec, Program, Submission, Variant
from ..emulator.world.files import Access
from ..faults import FAULTS
from ..properties.scenarios.scenario import Inject, Run, Scenario, Step

_RIGHTS = {os.R_OK: stat.S_IRUSR, os.W_OK: stat.S_IWUSR, os.X_OK: stat.S_IXUSR}


class Recording:
    def __init__(self, scenario: Scenario, user: str) -> None:
        self.steps: list[Step] = []
        self.measurements: list[Measurement] = []
        self._scenario, self._user = scenario, user
        self._submit_host = next(host.name for host in scenario.hosts if "submit" in host.roles)
        self._submits = dict(scenario.submits)
        self._files: dict[str, FileSpec] = {}
        self._present: dict[str, bool] = {}  # whether a replay has the path by now
        self._mounts: defaultdict[str, set[str]] = defaultdict(set)

    def command(self, at: float, argv: Sequence[str], cwd: str, submission: Submission | None) -> None:
        # A scenario finds a submission by the arguments, and a client may use one file for many.
        if submission is not None:
            if self._submits.get(shlex.join(argv[1:]), submission) != submission:
                argv = [argv[0], f"revision={len(self._submits)}", *argv[1:]]
            self._submits[shlex.join(argv[1:])] = submission
        self.steps.append(Run(at, shlex.join(argv), None, self._user, cwd))

    def exchange(self, at: float, argv: Sequence[str]) -> None:
        """Record a real client's exchange with a daemon, as the command that sends the same messages."""
        with contextlib.suppress(BadInput):  # no command line can hold a string that ends in a backslash
            check_command(argv)
            self.command(at, argv, "/", None)

    def submitted(self, argv: Sequence[str], submission: Submission) -> None:
        """Record the jobs of such an exchange, which are known only after it has begun."""
        self._submits[shlex.join(argv[1:])] = submission

    def healed(self, at: float) -> None:
        """Record a heal: each lasting fault with no `lasts` gets one that ends at this second."""
        for number, step in enumerate(self.steps):
            if isinstance(step, Inject) and step.lasts is None and FAULTS[step.fault].lasting:
                self.steps[number] = attrs.evolve(step, lasts=at - step.at)

    def witness(self, host: str, access: Access, path: str) -> None:
        path = posixpath.normpath(path)
        folder = posixpath.dirname(path)
        self._look_at(folder)
        self._look_at(path)
        if access == "write":
            self._present[path] = self._present[folder]
        shared = path if os.path.isdir(path) else folder  # noqa: PTH112
        if host != self._submit_host and self._present[shared] and shared != "/":
            self._mounts[host].add(shared)

    def _look_at(self, path: str) -> None:
        if self._present.get(path):
            return
        was_missing = path in self._present
        self._present[path] = False
        with contextlib.suppress(OSError):
            status = Path(path).stat()
            self._present[path], is_folder = True, stat.S_ISDIR(status.st_mode)
            # In a replay the user owns the file, so their real rights become the owner's bits.
            mode = status.st_mode & 0o77 | sum(
                bit for right, bit in _RIGHTS.items() if os.access(path, right)
            )
            if was_missing:
                self._appeared(["mkdir", "-p", path] if is_folder else ["touch", path])
                self._appeared(["chmod", f"{mode:o}", path])
            elif path != "/":
                name, size = (path + "/", 0) if is_folder else (path, status.st_size)
                self._files[path] = FileSpec(name, size, self._user, mode)

    def _appeared(self, argv: list[str]) -> None:
        """Record that the client made a file that was missing earlier, just before its latest command."""
        self.steps.insert(-1, Run(self.steps[-1].at, shlex.join(argv), None, self._user, "/"))

    def scenario(self, until: float) -> Scenario:
        return attrs.evolve(
            self._scenario,
            hosts=tuple(map(self._host, self._scenario.hosts)),
            programs=self._programs(until),
            submits=self._submits,
            steps=tuple(self.steps),
            until=until,
            from_exec=True,
        )

    def _host(self, host: HostSpec) -> HostSpec:
        files = [self._files[path] for path in sorted(self._files) if host.name == self._submit_host]
        return attrs.evolve(
            host, files=(*host.files, *files), mounts=(*host.mounts, *sorted(self._mounts[host.name]))
        )

    def _programs(self, until: float) -> dict[str, Program]:
        runs: defaultdict[tuple[str, int, int], list[Measurement]] = defaultdict(list)
        for run in self.measurements:
            runs[posixpath.basename(run.ad["Cmd"]), run.ad["ClusterId"], run.ad["ProcId"]].append(run)
        variants: defaultdict[str, list[Variant]] = defaultdict(list)
        for (name, _, _), (*earlier, last) in runs.items():
            # The last run also stands for any further one that a replay makes.
            variants[name] += [_variant(last, None, until), *(_variant(r, r.attempt, until) for r in earlier)]
        programs = dict(self._scenario.programs)
        for name, measured in variants.items():
            program = programs.get(name) or programs.get("*") or Program()
            programs[name] = attrs.evolve(program, variants=(*program.variants, *measured))
        return programs


def _variant(run: Measurement, attempt: int | None, until: float) -> Variant:
    """Declare a measured run. A program that was stopped, or was still running, outlasts the scenario."""
    status = None if run.killed or run.soft_signal else run.status
    return Variant(
        cluster=run.ad["ClusterId"],
        proc=run.ad["ProcId"],
        attempt=attempt,
        seconds=math.ceil(until) + 1 if status is None else round(run.seconds, 3),
        memory=math.ceil(run.memory_mib),
        cpu=round(run.cores, 2),
        exit_code=max(0, status or 0),
        signal=max(0, -(status or 0)),
        stdout="",
        creates=tuple(filter(is_utf8, run.creates)),
        format=run.format,
        ignores_sigterm=run.killed and bool(run.soft_signal),
    )
