"""Faults of the jobs' programs: they cannot be started, or take more than they asked for."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

import attrs
import msgspec

from ..emulator.classads.evaluation import attribute, number
from ..emulator.pool import Pool
from ..emulator.spec import PoolSpec, Program
from ..emulator.world.files import fail
from ..emulator.world.programs import Launch
from . import draws
from .base import Fault, hooked

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

Factor = Annotated[float, msgspec.Meta(ge=0, le=1e6)]


class ExecFailure(Fault, name="exec-failure", harms=["programs"]):
    """No job's program can be started on a host: execve fails with the given error."""

    host: str
    error: Literal["ENOEXEC", "EACCES", "ENOENT", "ENOMEM", "ETXTBSY"] = "ENOEXEC"

    @classmethod
    def strategy(cls, scenario: PoolSpec) -> SearchStrategy[dict[str, Any]]:
        return draws.fields(host=draws.host_names(scenario, "execute"), error=[None, "EACCES", "ENOENT"])

    def inject(self, pool: Pool) -> Iterator[None]:
        code = getattr(errno, self.error)

        def refuse(launch: Launch, program: Program) -> Program:
            self.took_effect(f"{launch.executable} could not be started on {self.host}: {os.strerror(code)}")
            raise fail(code, launch.executable)

        with hooked(pool.host(self.host).program_filters, refuse):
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
        appetites: dict[str, int] = {}  # MiB, by job

        def infect(launch: Launch, program: Program) -> Program:
            slot_mib = number(attribute(launch.slot_ad, "Memory"))
            appetites.setdefault(launch.job, int(self.memory * slot_mib))
            return program

        def inflate(launch: Launch, program: Program) -> Program:
            if launch.job not in appetites:
                return program
            memory = max(program.memory, appetites[launch.job])
            greedy = attrs.evolve(program, memory=memory, seconds=program.seconds * self.runtime)
            if greedy != program:
                self.took_effect(f"a job on {self.host} set out to use {memory} MiB for {greedy.seconds:g} s")
            return greedy

        with hooked(pool.host(self.host).program_filters, infect):
            # The excess belongs to the job, so the job has it on every later try, on any host.
            for host in pool.hosts.values():
                host.program_filters.append(inflate)
            yield
