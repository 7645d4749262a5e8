"""The property that a schedd which started now would find the queue as it is."""

from collections import Counter

from ....emulator import codes, journal
from ....emulator.jobs import queue_log
from ....emulator.journal import JobName
from ....emulator.messages import directory, queue
from ....emulator.world.network import Sent
from ...base import Property
from .common import ACTIVE, broken, config_of, needs_a_slot

_UNSTORED = ("LastRejMatch",)  # the beginnings of the attributes that HTCondor keeps only in memory


class QueueStored(Property, name="queue-stored", small=True):
    """The queue log holds every job's ad, a change of status is synced, and no cluster number comes twice."""

    def __init__(self) -> None:
        self._read: dict[str, int] = {}  # by host: the length of its log when that was last read
        self._highest: Counter[str] = Counter()  # by host: of the clusters that were committed

    def on_advert(self, sent: Sent[directory.UpdateScheddAd]) -> None:
        """The log is read again once it has grown by half, so that the work stays linear."""
        length = len(self.pool.hosts[sent.source].records(queue_log.QUEUE_LOG))
        if not (read := self._read.get(sent.source, 0)) <= length <= 1.5 * read:
            self._read[sent.source] = length
            self._compare(sent.source)

    def finish(self) -> None:
        for host in self._read:
            self._compare(host)

    def _compare(self, name: str) -> None:
        host = self.pool.hosts[name]
        if (jobs := self.pool.queue(host)) is None:
            return
        self.checked()
        stored = self.pool.stored_queue(host)
        for id_ in (id_ for id_ in {**jobs, **stored} if jobs.get(id_) != stored.get(id_)):
            live, kept = jobs.get(id_, {}), stored.get(id_, {})
            for key in (key for key in {**live, **kept} if not key.startswith(_UNSTORED)):
                if live.get(key) != kept.get(key):
                    what = f"has {key} = {live.get(key)} for job {id_}, but its log has {kept.get(key)}"
                    broken(self, name, what, self.pool.now, {"files"})
                    return

    def on_status(self, event: journal.JobStatusChanged) -> None:
        if not (event.old in ACTIVE and event.new in ACTIVE):
            self._is_synced(event.job, f"became {codes.STATUS_NAMES[event.new].lower()}")

    def on_left(self, event: journal.JobLeft) -> None:
        self._is_synced(event.job, "left the queue")

    def on_event(self, event: journal.JobEvent) -> None:
        """A job's end is stored before it is logged, or a restarted schedd would run the job again."""
        if event.code != codes.TERMINATED or (ad := self.observer.queued(event.job)) is None:
            return
        host, id_ = JobName.parse(event.job)
        log = self.pool.hosts[host].records(queue_log.QUEUE_LOG)
        if needs_a_slot(ad):
            unsynced = not log.is_synced and "TerminationPending" in (log.last()[1].get(id_) or ())
            stored = ad.get("TerminationPending") is True and not unsynced
        else:
            stored = ad["JobUniverse"] != 7 or ad["JobStatus"] == codes.COMPLETED
        if not stored:
            broken(self, event.job, "was logged as terminated before the queue had stored that", event.at, ())

    def _is_synced(self, job: str, what: str) -> None:
        self.checked()
        if not self.pool.hosts[JobName.parse(job).host].records(queue_log.QUEUE_LOG).is_synced:
            broken(self, job, f"{what}, which a power cut would now undo", self.pool.now, ())

    def on_queued(self, event: journal.JobQueued) -> None:
        host = JobName.parse(event.job).host
        self._highest[host] = max(self._highest[host], event.ad["ClusterId"])

    def on_factory(self, event: journal.ClusterEvent) -> None:
        host, id_ = JobName.parse(event.job)
        self._highest[host] = max(self._highest[host], int(id_.partition(".")[0]))

    def on_granted(self, sent: Sent[queue.ClusterGranted]) -> None:
        config = config_of(self, sent.source)
        least = max(
            self._highest[sent.source] + 1, config.int("SCHEDD_CLUSTER_INITIAL_VALUE") if config else 0
        )
        if not sent.message.error and sent.message.cluster < least:
            broken(self, sent.source, f"gave out cluster {sent.message.cluster}, below {least}", 0, {"files"})
