"""Refuses a run whose queue will not fit in memory, before the kernel or a failed allocation ends it."""

import contextlib
import math
import resource
from pathlib import Path

import psutil

from ...emulator import journal
from ...emulator.errors import BadInput
from ...emulator.pool import Pool

_MIB = 2**20
_JOB_BYTES = 7000  # what a job takes while condor_submit hands it over, a little more than in the queue
_RESERVE_BYTES = 150 * _MIB  # for the running jobs' daemons, and for the report
_EVERY = 1024  # jobs that are queued or started between two looks; a smaller submit gets no look of its own
_CGROUP_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def free_bytes() -> float:
    """Return how much more this process may take, by the machine, its container and `ulimit -v`."""
    used = psutil.Process().memory_info()
    address_limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    rooms = [psutil.virtual_memory().available, math.inf if address_limit < 0 else address_limit - used.vms]
    for path in _CGROUP_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # there is no such file, or it says "max"
            rooms.append(int(path.read_text()) - used.rss)
    return float(min(rooms))


class Headroom:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._events = 0
        pool.journal.subscribe(journal.ClusterGranted, self._on_submit)
        pool.journal.subscribe(journal.JobQueued, self._on_growth)
        pool.journal.subscribe(journal.ProgramStarted, self._on_growth)

    def _on_submit(self, event: journal.ClusterGranted) -> None:
        count = sum(group.count for group in self._pool.spec.submits.get(event.arguments, ()))
        # The schedd refuses a larger submit, or takes it as a factory, which makes its jobs bit by bit.
        most = self._pool.hosts[event.host].config("schedd").int("MAX_JOBS_PER_SUBMISSION")
        if _EVERY <= count <= most:
            self._require(count)

    def _on_growth(self, event: journal.JobQueued | journal.ProgramStarted) -> None:
        self._events += 1
        if self._events % _EVERY == 0:
            self._require(0)

    def _require(self, new_jobs: int) -> None:
        needed, free = _RESERVE_BYTES + new_jobs * _JOB_BYTES, free_bytes()
        if needed > free:
            pool = self._pool
            queued = sum(len(pool.queue(host) or ()) for host in pool.submit_hosts)
            more = f"{new_jobs:,} more jobs need" if new_jobs else "going on needs"
            refusal = BadInput(
                f"the run does not fit in memory: at second {pool.now:,.0f}, with {queued:,} jobs in the "
                f"queue, {more} about {needed / _MIB:,.0f} MiB, and {max(0, free) / _MIB:,.0f} MiB are free. "
                "Queue fewer jobs at a time, such as with max_idle in the submit file, or allow more memory"
            )
            pool.kernel.fail(refusal, "a look at the memory")  # or a tool would take it for its own failure
            raise refusal
