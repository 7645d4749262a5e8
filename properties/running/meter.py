"""The meter gathers a run's figures as the journal's events come. It forgets each job that leaves the queue.

A run's work is wasted if its job does not build on it. That is known when the job next starts, from how much
work that start takes over from a checkpoint, or else when the job leaves the queue or the run ends.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator

import attrs

from ...emulator import codes, journal
from ...emulator.classads.ads import Ad
from ...emulator.classads.evaluation import attribute, number
from ...emulator.journal.subscriptions import only
from ...emulator.pool import Pool
from ..figures.table import BREAKDOWNS, Figures, Totals, fate_of, group_of
from .placements import LocalRunEnded, Placement, RunBegan, RunEnded

_Key = tuple[str, str]  # a table, and a row of it
_ALL = "all", ""


class WorkWasted(journal.Event):
    """The job will not build on the last `seconds` of its work. Only a detailed journal keeps this."""

    job: str
    seconds: float
    routine = True


@attrs.define
class _Work:
    """What one run has done."""

    host: str
    cores: float
    seconds: float = 0  # it is counted when the program ends
    lost: bool = False  # the job has started elsewhere or left the queue, and this program still runs


@attrs.define
class _Job:
    name: str
    rows: list[Totals]  # all, and its user's, group's and size's
    queued_at: float
    started_at: float | None = None
    host: str = ""  # where it was last sent
    slot_cores: float = 0  # it stays 0 for a job that runs on the submit host, in no slot
    work: tuple[_Work, ...] = ()  # its runs that are not known to be wasted, oldest first
    saved_s: float = 0  # how much of that work a checkpoint holds


class Meter:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._totals: defaultdict[_Key, Totals] = defaultdict(Totals)
        self._row_lists: dict[tuple[_Key, ...], list[Totals]] = {}  # like jobs share one
        self._jobs: dict[str, _Job] = {}
        self._uncounted: dict[Placement, tuple[_Job, _Work]] = {}
        self._slots: dict[str, dict[str, dict[str, float]]] = {}  # what each slot of each host holds
        # By host, each time that its number of cores changed. A host that is down still counts.
        self._cores: dict[str, list[tuple[float, float]]] = {
            host.name: [(pool.now, host.cpus * host.joined)]
            for host in pool.spec.hosts
            if "execute" in host.roles
        }
        self._figures: Figures | None = None
        subscribe = pool.journal.subscribe
        subscribe(journal.JobQueued, self._on_queued)
        subscribe(journal.JobLeft, self._on_left)
        subscribe(journal.JobEvent, self._on_logged)
        subscribe(journal.JobStatusChanged, self._on_status)
        subscribe(journal.SlotsDivided, self._on_division)
        subscribe(journal.SlotChanged, self._on_slot)
        subscribe(RunBegan, self._on_start)
        subscribe(RunEnded, self._on_exit)
        subscribe(LocalRunEnded, self._on_exit)

    def figures(self) -> Figures:
        """Return the table. Call this only once the run is over: it counts the jobs still in the queue."""
        if self._figures is None:
            self._close()
            self._figures = self._table()
        return self._figures

    def example(self, table: str, key: str, figure: str) -> str:
        """Return a job that adds to the figure, or else the job of that row that waited longest."""
        examples = self._totals.get((table, key), Totals()).examples
        return examples.get(figure) or examples.get("wait_max_s", "")

    # Jobs

    def _on_queued(self, event: journal.JobQueued) -> None:
        ad = event.ad
        cpus = number(attribute(ad, "RequestCpus"), 1)
        keys = _ALL, ("by_user", str(ad["Owner"])), ("by_group", group_of(ad)), ("by_cpus", f"{cpus:g}")
        if lost := self._jobs.get(event.job):  # a crash lost it, and its id is given out again
            self._settle(lost, "removed", event.at)
        if (rows := self._row_lists.get(keys)) is None:
            rows = self._row_lists[keys] = [self._totals[key] for key in keys]
            for row in rows:
                row.began_at = min(row.began_at, event.at)
        self._jobs[event.job] = _Job(event.job, rows, event.at)

    def _on_left(self, event: journal.JobLeft) -> None:
        if job := self._jobs.pop(event.job, None):
            for row in self._rows(job, job.host):
                row.ended_at = event.at
            self._settle(job, fate_of(event.ad), event.at)

    def _settle(self, job: _Job, fate: str, at: float) -> None:
        """Count the job, and the work that it will not build on."""
        if fate in ("idle", "held", "removed"):
            self._lose(job, keep_s=job.saved_s)
        wait_s = (at if job.started_at is None else job.started_at) - job.queued_at
        for row in self._rows(job, job.host):
            row.count_job(job.name, fate, wait_s)

    def _rows(self, job: _Job, host: str) -> list[Totals]:
        return [*job.rows, self._totals["by_host", host]] if host else job.rows

    @only(code=codes.EVICTED)
    def _on_logged(self, event: journal.JobEvent) -> None:
        # The user log also calls it an eviction when a program ends by itself and is to be run again.
        if event.data.get("status") is None and (job := self._jobs.get(event.job)):
            for row in self._rows(job, job.host):
                row.evictions += 1
                row.examples.setdefault("evictions", job.name)

    @only(new=codes.HELD)
    def _on_status(self, event: journal.JobStatusChanged) -> None:
        if job := self._jobs.get(event.job):
            for row in self._rows(job, job.host if event.old != codes.IDLE else ""):
                row.holds += 1
                row.examples.setdefault("holds", job.name)

    # Machines

    def _on_division(self, event: journal.SlotsDivided) -> None:
        self._slots[event.host] = event.slots
        changes, cores = self._cores[event.host], event.totals["Cpus"]
        if changes[-1][1] != cores:
            changes.append((event.at, cores))

    @only(state="Claimed/Busy")
    def _on_slot(self, event: journal.SlotChanged) -> None:
        if job := self._jobs.get(event.job):
            job.host = event.host
            job.slot_cores = self._slots[event.host].get(event.slot, {}).get("Cpus", 1)

    # Work

    def _on_start(self, began: RunBegan) -> None:
        event = began.run.start
        job = self._jobs.get(event.job)
        if job is None:
            return
        if job.started_at is None:
            job.started_at = event.at
        self._lose(job, keep_s=event.resumed_s)
        job.saved_s = event.resumed_s
        host, number_ = journal.JobName.parse(event.job)
        ad: Ad = (self._pool.queue(self._pool.hosts[host]) or {}).get(number_, {})
        request = number(attribute(ad, "RequestCpus"), job.slot_cores)
        work = _Work(event.host, min(request, job.slot_cores) or job.slot_cores)
        job.work += (work,)
        self._uncounted[began.run] = job, work
        row = self._totals["by_host", event.host]
        row.began_at = min(row.began_at, event.at)

    def _on_exit(self, event: RunEnded | LocalRunEnded) -> None:
        if uncounted := self._uncounted.pop(event.run, None):
            job, work = uncounted
            self._count_work(event.run, job, work)
            if event.exit.checkpoint and not work.lost:
                job.saved_s = sum(part.seconds for part in job.work)

    def _count_work(self, run: Placement, job: _Job, work: _Work) -> None:
        """Add what a program has done, once it has ended or the run is over."""
        now = self._pool.now
        work.seconds = run.worked_s(now)
        for row in self._rows(job, work.host):
            row.core_s += work.seconds * work.cores
            row.ended_at = max(row.ended_at, now if run.stopped_at is None else run.stopped_at)
        if work.lost:
            self._waste(job, work, work.seconds)

    def _lose(self, job: _Job, keep_s: float) -> None:
        """Count all the job's work as wasted, except for its first `keep_s` seconds."""
        kept: list[_Work] = []
        for work in job.work:
            part = min(work.seconds, keep_s)
            keep_s -= part
            self._waste(job, work, work.seconds - part)
            work.lost = True
            if kept and (kept[-1].host, kept[-1].cores) == (work.host, work.cores):
                kept[-1].seconds += part
            elif part:
                kept.append(_Work(work.host, work.cores, part))
        job.work = tuple(kept)

    def _waste(self, job: _Job, work: _Work, seconds: float) -> None:
        if seconds > 1e-6:  # less is the rounding of a checkpoint's seconds
            self._pool.journal.add(WorkWasted(self._pool.now, job.name, seconds))
            for row in self._rows(job, work.host):
                row.wasted_core_s += seconds * work.cores
                row.examples.setdefault("wasted_core_hours", job.name)

    # The table

    def _close(self) -> None:
        pool = self._pool
        for run, (job, work) in self._uncounted.items():
            self._count_work(run, job, work)
        queued = {
            journal.JobName.text(host.name, job): ad
            for host in pool.submit_hosts
            for job, ad in pool.latest_queue(host).items()
        }
        for name, job in self._jobs.items():
            self._settle(job, fate_of(queued[name]) if name in queued else "removed", pool.now)

    def _capacities(self, began_at: float, ended_at: float) -> Iterator[tuple[str, float]]:
        """Yield the core seconds that each host had between those times."""
        for host, changes in self._cores.items():
            spans = itertools.pairwise([*changes, (ended_at, 0)])
            yield (
                host,
                sum(
                    cores * max(0, min(end, ended_at) - max(at, began_at)) for (at, cores), (end, _) in spans
                ),
            )

    def _table(self) -> Figures:
        whole = self._totals[_ALL]
        capacity = dict(self._capacities(whole.began_at, whole.ended_at))
        pool_core_s = sum(capacity.values())
        figures: Figures = {"all": whole.row(whole.core_s, pool_core_s)} | {name: {} for name in BREAKDOWNS}
        for host, core_s in capacity.items():
            figures["by_host"][host] = self._totals["by_host", host].row(whole.core_s, core_s)
        for table, key in sorted(self._totals, key=lambda key: (key[0] == "by_cpus" and float(key[1]), key)):
            if table not in ("all", "by_host"):
                figures[table][key] = self._totals[table, key].row(whole.core_s, pool_core_s)
        return figures
