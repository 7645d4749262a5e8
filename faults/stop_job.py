"""One job is evicted or fails, for clients that must cope with that."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from ..emulator import codes, journal
from ..emulator.pool import Pool
from ..emulator.spec import PoolSpec
from ..emulator.world.host import Host
from ..emulator.world.programs import Launch, Mishap
from . import draws
from .base import Fault
from .force_hold import check_job

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


class _OneJob(Fault, abstract=True):
    job: str  # "1.0", or "1" for each job of the cluster
    host: str | None = None  # the schedd's host; by default the first submit host

    _drawn = False  # to the pool these are condor_vacate_job and a program that fails, which the search has

    @classmethod
    def strategy(cls, scenario: PoolSpec) -> SearchStrategy[dict[str, Any]]:
        return draws.fields(job=["1.0", "1", "1.1", "2.0"])

    def validate(self, scenario: PoolSpec) -> None:
        check_job(self.job, self.host, scenario)

    def _schedd_host(self, pool: Pool) -> Host:
        return pool.submit_hosts[0] if self.host is None else pool.host(self.host)

    def _claim(self, pool: Pool, name: str, struck: set[str]) -> str:
        """Return the job's id if the fault is aimed at it and has not struck it yet, or an empty string."""
        host, job = journal.JobName.parse(name)
        if host != self._schedd_host(pool).name or job in struck:
            return ""
        struck.add(job)
        return job if self.job in (job, job.partition(".")[0]) else ""


class ForceEvict(_OneJob, name="force-evict"):
    """A job, or each job of a cluster, is evicted once, as soon as it next runs."""

    def inject(self, pool: Pool) -> None:
        struck: set[str] = set()

        def evict(schedd: Any, job: str) -> None:
            if schedd.queue.jobs.get(job, {}).get("JobStatus") == codes.RUNNING:
                self.took_effect(f"job {job} was told to vacate its slot")
                schedd.lifecycle.follow_up(job, "vacate-fast")

        def on_event(event: journal.JobEvent) -> None:
            if event.code == codes.EXECUTE and (job := self._claim(pool, event.job, struck)):
                for schedd in self._schedd_host(pool).find("schedd"):
                    pool.kernel.call_at(pool.now, 0, schedd.post, evict, schedd, job)

        pool.journal.subscribe(journal.JobEvent, on_event)


class JobFailure(_OneJob, name="job-failure"):
    """The next run of a job, or of each job of a cluster, does none of its work and exits with an error."""

    exit_code: Annotated[int, msgspec.Meta(ge=1, le=255)] = 1

    def inject(self, pool: Pool) -> None:
        struck: set[str] = set()

        def spoil(launch: Launch) -> Mishap | None:
            if not (job := self._claim(pool, launch.job, struck)):
                return None
            self.took_effect(f"the program of job {job} exited with {self.exit_code}")
            return Mishap(exit_code=self.exit_code)

        for host in pool.hosts.values():
            self.for_the_run(host.launching(spoil))
