"""The schedd's side of a submit. While the transaction is open, the schedd does nothing else."""

from ... import codes
from ...classads.ads import Ad
from ...codes import HELD, IDLE, Hold
from ...messages import queue
from ...world.network import Connection
from ...world.process import ConnectionLost, Process
from ..core.daemon import command
from . import changes
from .adverts import Adverts
from .permissions import CLIENT_TIMEOUT_S, user_of
from .queue import JobQueue


class Submissions:
    def __init__(self, schedd: Process, queue: JobQueue, adverts: Adverts) -> None:
        self._schedd, self._queue, self._adverts = schedd, queue, adverts

    def _over_limit(self, user: str, count: int) -> str:
        """Return the reason for refusing that many more jobs of the user, or an empty string."""
        mine = sum(self._queue.totals().get(f"{user}@{self._schedd.host.uid_domain}", {}).values())
        for knob, present in ("SUBMITTED", len(self._queue.jobs)), ("PER_OWNER", mine), ("PER_SUBMISSION", 0):
            if present + count > self._schedd.config.int(f"MAX_JOBS_{knob}"):
                return f"Number of submitted jobs would exceed MAX_JOBS_{knob}"
        return ""

    @command(queue.NewCluster, "WRITE")
    async def _submit(self, connection: Connection, message: queue.NewCluster) -> None:
        schedd, user = self._schedd, user_of(connection)
        cluster = max(self._queue.next_cluster, schedd.config.int("SCHEDD_CLUSTER_INITIAL_VALUE"))
        if error := self._over_limit(user, 1):
            connection.send(queue.ClusterGranted(0, error), close=True)
            return
        self._queue.next_cluster = cluster + 1
        connection.on_message = None
        connection.send(queue.ClusterGranted(cluster))
        try:
            groups = (await schedd.receive(connection, queue.CommitJobs, CLIENT_TIMEOUT_S)).groups
        except ConnectionLost as lost:
            schedd.note(f"The submit of cluster {cluster} was aborted: {lost}")
            return
        count = sum(len(jobs) for _, jobs in groups)
        if error := self._over_limit(user, count):
            connection.send(queue.Committed(error), close=True)
            return
        await schedd.work(count)
        new = self._new_ads(user, cluster, groups)
        self._queue.add(new)
        for job in new:
            self._queue.log(job, codes.SUBMIT, address=schedd.host.sinful)
        connection.send(queue.Committed(), close=True)
        self._adverts.ask_for_negotiation()

    def _new_ads(self, user: str, cluster: int, groups: list[tuple[Ad, list[Ad]]]) -> dict[str, Ad]:
        new: dict[str, Ad] = {}
        host, now = self._schedd.host, self._schedd.time()
        for shared, jobs in groups:
            shared = changes.rounded(shared) | {"ClusterId": cluster, "Owner": user}
            shared["User"] = f"{user}@{host.uid_domain}"
            for own in jobs:
                job = f"{cluster}.{len(new)}"
                ad = {**shared, **own, "ProcId": len(new), "GlobalJobId": f"{host.fqdn}#{job}#{now}"}
                if ad["JobStatus"] == HELD:
                    ad |= changes.counted({}, "Holds", Hold.SubmittedOnHold)
                else:
                    ad["JobStatus"] = IDLE
                new[job] = ad
        return new
