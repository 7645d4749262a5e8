"""The properties that the schedd keeps the site's rules on what enters its queue, and on what it starts."""

from collections import defaultdict

from ...emulator import codes, journal
from ...emulator.classads import ads
from ...emulator.classads.evaluation import evaluate, number
from ...emulator.jobs.universes import cool_down_left_s, runs_on_submit_host
from ...emulator.journal import JobName
from ..base import Property
from ..running.observer import schedd_of, short_name
from ..running.schedd_waits import LocalView


def _cluster(job: str) -> str:
    return job.rpartition(".")[0]


class ScheddRulesKept(Property, name="schedd-rules-kept"):
    """The schedd keeps its submit requirements, its factories' limits, cool-downs and START_*_UNIVERSE."""

    def __init__(self) -> None:
        self._materialized: defaultdict[str, dict[str, int]] = defaultdict(dict)  # statuses, by cluster

    def on_queued(self, event: journal.JobQueued) -> None:
        host, name = schedd_of(event.job, self.pool), short_name(event.job, self.pool)
        config = host.config("schedd")
        for tag in config.list("SUBMIT_REQUIREMENT_NAMES"):
            knob = f"SUBMIT_REQUIREMENT_{tag}"
            try:
                result = evaluate(ads.expr(config.text(knob)), event.ad, event.ad, host.time())
            except ads.ExpressionError:
                continue
            # A requirement that reads the schedd's own ad has no value here, and is not judged.
            if (
                isinstance(result, bool)
                and not config.bool(f"{knob}_IS_WARNING")
                and "MY." not in config.text(knob).upper()
            ):
                self.check(result, f"Job {name} was queued, though {knob} is false of it.", jobs=[event.job])
        if "JobMaterializeDate" in event.ad:
            self._judge_materialized(event, name)

    def _judge_materialized(self, event: journal.JobQueued, name: str) -> None:
        present = self._materialized[_cluster(event.job)]
        present[event.job] = event.ad["JobStatus"]
        waiting = sum(status in (codes.IDLE, codes.HELD) for status in present.values())
        for command, attribute, count in (
            ("max_materialize", "JobMaterializeLimit", len(present)),
            ("max_idle", "JobMaterializeMaxIdle", waiting),
        ):
            if (most := number(event.ad.get(attribute))) > 0:
                message = f"Job {name} materialized as number {count}, though {command} is {most}."
                self.check(count <= most, message, jobs=[event.job])

    def on_left(self, event: journal.JobLeft) -> None:
        if self._materialized:
            self._materialized[_cluster(event.job)].pop(event.job, None)

    def on_recovered(self, event: journal.QueueRecovered) -> None:
        for present in self._materialized.values():
            for job in [job for job in present if JobName.parse(job).host == event.host]:
                if (status := event.statuses.get(JobName.parse(job).id)) is None:
                    del present[job]
                else:
                    present[job] = status

    def on_status(self, event: journal.JobStatusChanged) -> None:
        if self._materialized and event.job in (present := self._materialized[_cluster(event.job)]):
            present[event.job] = event.new
        if (event.old, event.new) != (codes.IDLE, codes.RUNNING):
            return
        host = schedd_of(event.job, self.pool)
        queue, number_ = self.pool.queue(host) or {}, JobName.parse(event.job).id
        ad = queue.get(number_, {})
        if "JobCoolDownExpiration" in ad:
            left_s = cool_down_left_s(ad, host.time())
            message = f"Job {short_name(event.job, self.pool)} started {left_s} s before its cool-down ended."
            self.check(not left_s, message, jobs=[event.job])
        if runs_on_submit_host(ad):
            before = ad | {"JobStatus": codes.IDLE}
            barred = LocalView.of(host, (queue | {number_: before}).values()).obstacle(before)
            message = f"Job {short_name(event.job, self.pool)} started, though {barred} did not allow that."
            # The job's own Requirements may read what its start has just changed.
            self.check(barred in ("", "Requirements"), message, jobs=[event.job])


class FactoriesFinish(Property, name="factories-finish", liveness=True):
    """A cluster that materializes late gets all its jobs, unless a user holds or removes it."""

    def __init__(self) -> None:
        self._owed: dict[str, int] = {}  # by cluster: the jobs that have not materialized
        self._paused: set[str] = set()
        self._refusals: dict[str, journal.SubmitRefused] = {}

    def on_cluster(self, event: journal.ClusterEvent) -> None:
        cluster = _cluster(event.job)
        if event.code == codes.CLUSTER_SUBMIT:
            self._owed[cluster] = event.data["jobs"]
        elif event.code == codes.FACTORY_PAUSED:
            self._paused.add(cluster)
        elif event.code == codes.FACTORY_RESUMED:
            self._paused.discard(cluster)
        elif (owed := self._owed.pop(cluster, None)) is not None and event.data["complete"]:
            self.check(not owed, f"Cluster {cluster} was logged as complete with {owed} jobs unmade.")

    def on_queued(self, event: journal.JobQueued) -> None:
        if self._owed and _cluster(event.job) in self._owed:
            self._owed[_cluster(event.job)] -= 1

    def on_refused(self, event: journal.SubmitRefused) -> None:
        self._refusals[str(JobName(event.host, str(event.cluster)))] = event

    def finish(self) -> None:
        for cluster, owed in self._owed.items():
            host, number_ = schedd_of(cluster, self.pool), JobName.parse(cluster).id
            queue = self.pool.queue(host)
            if queue is None or cluster in self._paused:
                continue
            message = f"Cluster {number_} has no job in the queue, and {owed:,} that will never materialize."
            advice = "Raise MAX_JOBS_PER_OWNER, or max_idle if it is 0."
            if refusal := self._refusals.get(cluster):
                message += f" {refusal.knob} refuses the next one: {refusal.reason}"
                advice = "Mend the submit file's items, remove the cluster, and submit it again."
            waits = any(_cluster(job) == number_ for job in queue)
            self.check(waits or owed <= 0, message, hosts=[host.name], advice=advice)
