"""Late materialization: a cluster whose jobs enter the queue a few at a time, as earlier ones start or leave.

HTCondor keeps a digest of the submit file and expands it for each job. Here the client has already expanded
every job, and the factory keeps them in the spool, where a restarted schedd finds them.
"""

import bisect
import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from ... import codes
from ...classads.ads import Ad
from ...classads.evaluation import number
from ...codes import HELD, IDLE, Hold
from ...jobs.joblog import log_cluster_event
from ...messages import queue
from ...world.process import Fatal, Process
from .admission import Admission, Refused
from .adverts import Adverts
from .intake import Groups, Intake, new_ad
from .queue import JobQueue, selects

FACTORY_LOG = "job_factories"
_PAUSED = "JobMaterializePaused"


class Factory(msgspec.Struct):
    cluster: Ad  # the cluster ad, with the factory's limits and its progress
    groups: Groups
    imposed: Ad  # what transforms and condor_qedit have set for the whole cluster

    @property
    def left(self) -> int:
        """How many jobs are still to materialize."""
        return int(self.cluster["TotalSubmitProcs"] - self.cluster["JobMaterializeNextProcId"])


class Factories:
    def __init__(
        self, schedd: Process, queue: JobQueue, adverts: Adverts, admission: Admission, intake: Intake
    ) -> None:
        self._schedd, self._queue, self._adverts = schedd, queue, adverts
        self._admission, self._intake = admission, intake
        self._log = schedd.host.records(FACTORY_LOG)
        self.by_cluster: dict[int, Factory] = {}
        self._statuses: dict[int, dict[str, int]] = {}  # of each factory's jobs in the queue
        self._due: dict[int, None] = {}
        for cluster, whole, change, imposed in self._log.read():
            if whole is not None:
                self.by_cluster[cluster], self._statuses[cluster] = msgspec.convert(whole, Factory), {}
            elif change is None:
                self.by_cluster.pop(cluster, None)
            elif factory := self.by_cluster.get(cluster):
                factory.cluster |= change
                factory.imposed |= imposed

    def _store(
        self, cluster: int, whole: Factory | None, change: Ad | None, imposed: Ad | None = None
    ) -> None:
        """Record a new factory, a change to one, or with neither its end."""
        try:
            if self.by_cluster:
                self._log.append((cluster, whole, change, imposed or {}))
            else:
                self._log.replace((cluster, None, None, {}))
        except OSError as error:
            raise Fatal(f"write to {error.filename} failed, errno = {error.errno}") from error

    def _change(self, factory: Factory, change: Ad, imposed: Ad | None = None) -> None:
        factory.cluster |= change
        factory.imposed |= imposed or {}
        self._store(factory.cluster["ClusterId"], None, change, imposed)

    def _log_event(self, factory: Factory, code: int, /, **data: Any) -> None:
        name = self._queue.name(f"{factory.cluster['ClusterId']}.-1")
        log_cluster_event(self._schedd.host, name, factory.cluster, code, data)

    def create(self, cluster: int, user: str, groups: Groups) -> list[str]:
        """Admit the cluster ad, and start the factory. Return the warnings, or raise Refused."""
        host = self._schedd.host
        first = new_ad(host, user, cluster, 0, groups[0][0] | groups[0][1][0])
        admitted = self._admission.admit(dict(first), first, ISCLUSTERAD="1", LATEMATERIALIZATION="1")
        imposed = {name: value for name, value in admitted.ad.items() if first.get(name) != value}
        ad = {name: value for name, value in admitted.ad.items() if name not in ("ProcId", "GlobalJobId")}
        ad |= {"TotalSubmitProcs": sum(len(jobs) for _, jobs in groups), "JobMaterializeNextProcId": 0}
        factory = self.by_cluster[cluster] = Factory(ad, groups, imposed)
        self._statuses[cluster] = {}
        self._queue.write({}, True)  # so that a later schedd does not give the cluster's number out again
        self._store(cluster, factory, None)
        self._log_event(factory, codes.CLUSTER_SUBMIT, address=host.sinful, jobs=factory.left)
        self._plan(cluster)
        return admitted.warnings

    def job_changed(self, job: str) -> None:
        """A job that leaves makes room in its factory. Under max_idle, so does one that starts."""
        cluster = int(job.partition(".")[0])
        if factory := self.by_cluster.get(cluster):
            statuses, ad = self._statuses[cluster], self._queue.jobs.get(job)
            old = statuses.pop(job, None)
            if ad is not None:
                statuses[job] = ad["JobStatus"]
            if ad is None or (
                old not in (None, ad["JobStatus"]) and "JobMaterializeMaxIdle" in factory.cluster
            ):
                self._plan(cluster)

    def plan_all(self) -> None:
        for cluster in self.by_cluster:
            self._plan(cluster)

    def restart_empty(self) -> None:
        """Try each factory that has no job in the queue, since no job's change will wake it."""
        for cluster in self.by_cluster:
            if not self._statuses[cluster]:
                self._plan(cluster)

    def _plan(self, cluster: int) -> None:
        if not self._due:
            self._schedd.post(self._run_due)
        self._due[cluster] = None

    def _run_due(self) -> None:
        due, self._due = self._due, {}
        for cluster in due:
            if (factory := self.by_cluster.get(cluster)) is None:
                continue
            if count := self._room(cluster, factory):
                self._materialize(factory, count)
            over = not factory.left or factory.cluster.get(_PAUSED) == codes.FACTORY_REMOVED
            if over and not self._statuses[cluster]:
                self._finish(cluster, factory)

    def _room(self, cluster: int, factory: Factory) -> int:
        config, ad, statuses = self._schedd.config, factory.cluster, self._statuses[cluster]
        if ad.get(_PAUSED) or not config.bool("SCHEDD_ALLOW_LATE_MATERIALIZE"):
            return 0
        limits = [config.int("MAX_MATERIALIZED_JOBS_PER_CLUSTER"), config.int("MAX_JOBS_PER_SUBMISSION")]
        # As in HTCondor, the cluster's own jobs count twice against MAX_JOBS_PER_OWNER.
        limits.append(config.int("MAX_JOBS_PER_OWNER") - self._queue.counted_for(ad["User"]))
        if (limit := int(number(ad.get("JobMaterializeLimit")))) > 0:
            limits.append(limit)
        room = min(factory.left, min(limits) - len(statuses))
        if (most_idle := int(number(ad.get("JobMaterializeMaxIdle"), -1))) >= 0:
            counts = Counter(statuses.values())
            room = min(room, most_idle - counts[IDLE] - counts[HELD])
        return max(0, room)

    def _next_ads(self, factory: Factory, count: int) -> Iterator[Ad]:
        host, cluster, groups = self._schedd.host, factory.cluster, factory.groups
        again = self._schedd.config.bool("TRANSFORM_FACTORY_AND_JOB_ADS")
        starts = [0, *itertools.accumulate(len(jobs) for _, jobs in groups)]
        first, proc = groups[0][0] | groups[0][1][0], cluster["JobMaterializeNextProcId"]
        for number_ in range(proc, proc + count):
            shared, jobs = groups[index := bisect.bisect_right(starts, number_) - 1]
            written = shared | jobs[number_ - starts[index]]
            # What differs from job to job comes from the submit file, and wins over the cluster ad.
            varying = {name: value for name, value in written.items() if again and first.get(name) != value}
            ad = new_ad(
                host, cluster["Owner"], cluster["ClusterId"], number_, written | factory.imposed | varying
            )
            yield ad | {"JobMaterializeDate": host.time(), "EnteredCurrentStatus": host.time()}

    def _materialize(self, factory: Factory, count: int) -> None:
        ad, again = factory.cluster, self._schedd.config.bool("TRANSFORM_FACTORY_AND_JOB_ADS")
        try:
            admitted = [
                self._admission.admit(job, ad, again, LATEMATERIALIZATION="1")
                for job in self._next_ads(factory, count)
            ]
        except Refused as refusal:
            # HTCondor only logs this, and tries the same jobs again at the next occasion.
            self._intake.record_refusal(ad["ClusterId"], ad["Owner"], refusal)
            return
        self._intake.enqueue(admitted)
        self._change(factory, {"JobMaterializeNextProcId": ad["JobMaterializeNextProcId"] + count})
        self._adverts.ask_for_negotiation()

    def _finish(self, cluster: int, factory: Factory) -> None:
        del self.by_cluster[cluster], self._statuses[cluster]
        self._store(cluster, None, None)
        made = factory.cluster["JobMaterializeNextProcId"]
        # Each row of item data has become one group. A plain `queue N` has no items.
        items = len(factory.groups) * made // factory.cluster["TotalSubmitProcs"] if factory.groups[1:] else 0
        self._log_event(factory, codes.CLUSTER_REMOVE, jobs=made, items=items, complete=not factory.left)

    def select(self, selection: queue.Selection) -> list[Factory]:
        """Return the factories that a command names by cluster, owner or constraint."""
        now = self._schedd.time()
        return [factory for factory in self.by_cluster.values() if selects(selection, factory.cluster, now)]

    def act(self, factory: Factory, action: queue.Action, reason: str) -> None:
        """A hold pauses the factory, a release resumes it, and a removal ends it."""
        if action == "hold":
            self._change(factory, {_PAUSED: codes.FACTORY_HELD})
            self._log_event(factory, codes.FACTORY_PAUSED, reason=reason, code=int(Hold.UserRequest))
        elif action == "release":
            self._change(factory, {_PAUSED: 0})
            self._log_event(factory, codes.FACTORY_RESUMED, reason=reason)
        else:
            self._change(factory, {_PAUSED: codes.FACTORY_REMOVED})
        self._plan(factory.cluster["ClusterId"])

    def edit(self, factory: Factory, attributes: Ad) -> None:
        self._change(factory, attributes, attributes)
        self._plan(factory.cluster["ClusterId"])
