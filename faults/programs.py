"""Faults of the jobs' programs: they cannot be started, or take more than they asked for."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec

from ..emulator.pool import Pool
from ..emulator.spec import PoolSpec
from ..emulator.world.programs import Launch, Mishap
from . import draws
from .base import Fault

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

Factor = Annotated[float, msgspec.Meta(ge=0, le=1e6)]


class ExecFailure(
    Fault,
    name="exec-failure",
    harms=["programs"],
    role="execute",
    choices={"error": ["ENOEXEC", "EACCES", "ENOENT"]},
):
    """No job's program can be started on a host: execve fails with the given error."""

    host: str
    error: Literal["ENOEXEC", "EACCES", "ENOENT", "ENOMEM", "ETXTBSY"] = "ENOEXEC"

    def inject(self, pool: Pool) -> Iterator[None]:
        code = getattr(errno, self.error)

        def refuse(launch: Launch) -> None:
            self.took_effect(f"{launch.executable} could not be started on {self.host}: {os.strerror(code)}")
            raise OSError(code, os.strerror(code), launch.executable)

        with pool.host(self.host).launching(refuse):
            yield


class JobOveruse(Fault, name="job-overuse", harms=["programs"]):
    """Jobs that start on a host use more memory than their slot has, or run longer than declared."""

    host: str
    memory: Factor = 2  # times the slot's memory; 0 leaves it as declared
    runtime: Factor = 1  # times the declared seconds

    @classmethod
    def strategy(cls, scenario: PoolSpec) -> SearchStrategy[dict[str, Any]]:
        excesses: list[dict[str, Any]] = [{}, {"memory": 0, "runtime": 10}, {"memory": 1.1}, {"memory": 8}]
        excess = draws.choice(excesses)
        return draws.merged(draws.fields(host=draws.host_names(scenario, "execute")), excess)

    def inject(self, pool: Pool) -> Iterator[None]:
        excesses: dict[str, Mishap] = {}  # by job

        def infect(launch: Launch) -> Mishap | None:
            if launch.job in excesses or (not self.memory and self.runtime == 1):
                return None
            mib = int(self.memory * launch.slot_ad.get("Memory", 0))
            use = [f"use {mib} MiB"] * bool(mib) + [f"run {self.runtime:g} times as long"] * (
                self.runtime != 1
            )
            self.took_effect(f"a job on {self.host} set out to {' and '.join(use)}")
            excesses[launch.job] = Mishap(memory=mib, slowdown=self.runtime)
            return excesses[launch.job]

        # The excess belongs to the job, so the job has it on every later try, on any host.
        for host in pool.hosts.values():
            self.for_the_run(host.launching(lambda launch: excesses.get(launch.job)))
        with pool.host(self.host).launching(infect):
            yield
