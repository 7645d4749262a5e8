"""The schedd's side of a submit. While the transaction is open, the schedd does nothing else."""

from ... import codes
from ...messages import Message, queue
from ...world.connection import Connection
from ...world.process import ConnectionLost, Process
from ..core.daemon import command
from .admission import Admission, Refused
from .adverts import Adverts
from .factories import Factories
from .intake import Groups, Intake, new_ad, warning_text
from .permissions import CLIENT_TIMEOUT_S, user_of
from .queue import JobQueue


def _over(knob: str) -> str:
    return f"Number of submitted jobs would exceed {knob}"


class Submissions:
    def __init__(
        self,
        schedd: Process,
        queue: JobQueue,
        adverts: Adverts,
        admission: Admission,
        intake: Intake,
        factories: Factories,
    ) -> None:
        self._schedd, self._queue, self._adverts = schedd, queue, adverts
        self._admission, self._intake, self._factories = admission, intake, factories

    def _room(self, user: str) -> tuple[int, str]:
        """Return how many jobs the user may submit at once, and the knob that allows no more."""
        present = {
            "MAX_JOBS_SUBMITTED": len(self._queue.jobs),
            "MAX_JOBS_PER_OWNER": self._queue.counted_for(f"{user}@{self._schedd.host.uid_domain}"),
            "MAX_JOBS_PER_SUBMISSION": 0,
        }
        rooms = {knob: max(0, self._schedd.config.int(knob) - count) for knob, count in present.items()}
        knob = min(rooms, key=rooms.__getitem__)
        return rooms[knob], knob

    @command(queue.NewCluster, "WRITE")
    async def _submit(self, connection: Connection, message: Message) -> None:
        schedd, user = self._schedd, user_of(connection)
        connection.on_message = None
        clusters: list[int] = []
        while not isinstance(message, queue.CommitJobs):
            granted = self._grant(user)
            connection.send(granted, close=bool(granted.error))
            if granted.error:
                return
            clusters.append(granted.cluster)
            try:
                message = await schedd.receive(connection, Message, CLIENT_TIMEOUT_S)
            except ConnectionLost as lost:
                schedd.note(f"The submit of cluster {granted.cluster} was aborted: {lost}")
                return
        try:
            warnings = await self._commit(user, _by_cluster(clusters, message.groups))
        except Refused as refusal:
            self._intake.record_refusal(clusters[0], user, refusal)
            connection.send(queue.Committed(str(refusal)), close=True)
            return
        connection.send(queue.Committed(warning=warning_text(warnings)), close=True)
        if any(shared.get("JobStatus") != codes.HELD for shared, _ in message.groups):
            self._adverts.idle_jobs_submitted()

    def _grant(self, user: str) -> queue.ClusterGranted:
        config = self._schedd.config
        cluster = max(self._queue.next_cluster, config.int("SCHEDD_CLUSTER_INITIAL_VALUE"))
        room, knob = self._room(user)
        if not room and knob == "MAX_JOBS_SUBMITTED":
            return queue.ClusterGranted(0, _over(knob))
        self._queue.next_cluster = cluster + 1
        return queue.ClusterGranted(
            cluster, "", room, _over(knob), config.bool("SCHEDD_ALLOW_LATE_MATERIALIZE")
        )

    async def _commit(self, user: str, clusters: dict[int, Groups]) -> list[str]:
        """Queue each cluster's jobs, or start its factory. Return the warnings, or raise Refused."""
        schedd = self._schedd
        allowed = schedd.config.bool("SCHEDD_ALLOW_LATE_MATERIALIZE")
        late = [
            cluster
            for cluster, groups in clusters.items()
            if allowed and "JobMaterializeLimit" in groups[0][0]
        ]
        plain = {cluster: groups for cluster, groups in clusters.items() if cluster not in late}
        count = sum(len(jobs) for groups in plain.values() for _, jobs in groups)
        room, knob = self._room(user)
        if count > room:
            raise Refused(_over(knob), knob)
        if count:
            await schedd.work(count)
        admitted = []
        for cluster, groups in plain.items():
            written = (shared | own for shared, jobs in groups for own in jobs)
            new = [new_ad(schedd.host, user, cluster, proc, ad) for proc, ad in enumerate(written)]
            first = dict(new[0])
            admitted += [self._admission.admit(ad, first) for ad in new]
        warnings = [
            text for cluster in late for text in self._factories.create(cluster, user, clusters[cluster])
        ]
        if admitted:
            self._intake.enqueue(admitted)
        return warnings + [text for one in admitted for text in one.warnings]


def _by_cluster(clusters: list[int], groups: Groups) -> dict[int, Groups]:
    """Sort out the groups that have jobs. In a transaction of several clusters, each names its own."""
    found: dict[int, Groups] = {}
    for shared, jobs in groups:
        if jobs:
            found.setdefault(shared["ClusterId"] if len(clusters) > 1 else clusters[0], []).append(
                (shared, jobs)
            )
    return found
