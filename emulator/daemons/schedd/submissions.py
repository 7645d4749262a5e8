"""The schedd's side of a submit. While the transaction is open, the schedd does nothing else."""

from ...messages import queue
from ...world.network import Connection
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
    async def _submit(self, connection: Connection, message: queue.NewCluster) -> None:
        schedd, user = self._schedd, user_of(connection)
        cluster = max(self._queue.next_cluster, schedd.config.int("SCHEDD_CLUSTER_INITIAL_VALUE"))
        room, knob = self._room(user)
        if not room and knob == "MAX_JOBS_SUBMITTED":
            connection.send(queue.ClusterGranted(0, _over(knob)), close=True)
            return
        self._queue.next_cluster = cluster + 1
        connection.on_message = None
        factories = schedd.config.bool("SCHEDD_ALLOW_LATE_MATERIALIZE")
        connection.send(queue.ClusterGranted(cluster, "", room, _over(knob), factories))
        try:
            groups = (await schedd.receive(connection, queue.CommitJobs, CLIENT_TIMEOUT_S)).groups
        except ConnectionLost as lost:
            schedd.note(f"The submit of cluster {cluster} was aborted: {lost}")
            return
        try:
            warnings = await self._commit(cluster, user, groups)
        except Refused as refusal:
            self._intake.record_refusal(cluster, user, refusal)
            connection.send(queue.Committed(str(refusal)), close=True)
            return
        connection.send(queue.Committed(warning=warning_text(warnings)), close=True)
        self._adverts.ask_for_negotiation()

    async def _commit(self, cluster: int, user: str, groups: Groups) -> list[str]:
        """Queue a cluster's jobs, or start its factory. Return the warnings, or raise Refused."""
        schedd, count = self._schedd, sum(len(jobs) for _, jobs in groups)
        if not count:
            return []
        if "JobMaterializeLimit" in groups[0][0] and schedd.config.bool("SCHEDD_ALLOW_LATE_MATERIALIZE"):
            return self._factories.create(cluster, user, groups)
        room, knob = self._room(user)
        if count > room:
            raise Refused(_over(knob), knob)
        await schedd.work(count)
        written = (shared | own for shared, jobs in groups for own in jobs)
        new = [new_ad(schedd.host, user, cluster, proc, ad) for proc, ad in enumerate(written)]
        first = dict(new[0])
        admitted = [self._admission.admit(ad, first) for ad in new]
        self._intake.enqueue(admitted)
        return [warning for one in admitted for warning in one.warnings]
