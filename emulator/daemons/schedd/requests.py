"""What users' commands and shadows ask of the queue. An open transaction blocks the schedd."""

from ... import codes, journal
from ...classads import ads
from ...classads.ads import Ad
from ...classads.evaluation import number as to_number
from ...codes import COMPLETED, HELD, IDLE, REMOVED, RUNNING, SUSPENDED, Hold
from ...jobs import queue_log
from ...messages import queue
from ...messages.claims import Reason
from ...world.network import Connection
from ...world.process import ConnectionLost
from ..core.daemon import command
from . import changes
from .jobs import JobKeeper
from .queue import public, selects

CLIENT_TIMEOUT_S = 20
# The statuses on which an action works.
_SUITS: dict[queue.Action, tuple[int, ...]] = {
    "hold": (IDLE, RUNNING, SUSPENDED, HELD),
    "release": (HELD,),
    "remove": (IDLE, RUNNING, SUSPENDED, HELD, COMPLETED),
    "remove-x": (REMOVED,),
    "vacate": (RUNNING,),
    "vacate-fast": (RUNNING,),
}
_PROTECTED = frozenset(
    """
    claimid clusterid globaljobid jobstatus lastjobleaserenewal mytype owner procid provisionedresources
    remotehost startdipaddr targettype user
    """.split()
)
_PATHS = "Cmd Iwd In Out Err UserLog TransferInput TransferOutput TransferOutputRemaps".split()


def _user_of(connection: Connection) -> str:
    return connection.remote.identity.partition("@")[0]


class QueueServer(JobKeeper):
    def _may_change(self, user: str, ad: Ad) -> bool:
        return user == ad["Owner"] or self.config.bool("QUEUE_ALL_USERS_TRUSTED") or self._is_super_user(user)

    def _is_super_user(self, user: str) -> bool:
        return user in (name.partition("@")[0] for name in self.config.list("QUEUE_SUPER_USERS"))

    # Submitting

    def _over_limit(self, user: str, count: int) -> str:
        mine = sum(self.queue.totals().get(f"{user}@{self.host.uid_domain}", {}).values())
        for knob, present in ("SUBMITTED", len(self.queue.jobs)), ("PER_OWNER", mine), ("PER_SUBMISSION", 0):
            if present + count > self.config.int(f"MAX_JOBS_{knob}"):
                return f"Number of submitted jobs would exceed MAX_JOBS_{knob}"
        return ""

    @command(queue.NewCluster, "WRITE")
    async def _submit(self, connection: Connection, message: queue.NewCluster) -> None:
        user = _user_of(connection)
        cluster = max(self.queue.next_cluster, self.config.int("SCHEDD_CLUSTER_INITIAL_VALUE"))
        if error := self._over_limit(user, 1):
            connection.send(queue.ClusterGranted(0, error), close=True)
            return
        self.queue.next_cluster = cluster + 1
        connection.on_message = None
        connection.send(queue.ClusterGranted(cluster))
        try:
            groups = (await self.receive(connection, queue.CommitJobs, CLIENT_TIMEOUT_S)).groups
        except ConnectionLost as lost:
            self.note(f"The submit of cluster {cluster} was aborted: {lost}")
            return
        count = sum(len(jobs) for _, jobs in groups)
        if error := self._over_limit(user, count):
            connection.send(queue.Committed(error), close=True)
            return
        await self.work(count)
        new = self._new_ads(user, cluster, groups)
        self.queue.add(new)
        for job in new:
            self.log(job, codes.SUBMIT, address=self.host.sinful)
        connection.send(queue.Committed(), close=True)
        self.need_reschedule()

    def _new_ads(self, user: str, cluster: int, groups: list[tuple[Ad, list[Ad]]]) -> dict[str, Ad]:
        new: dict[str, Ad] = {}
        now = self.time()
        for shared, jobs in groups:
            shared = changes.rounded(shared) | {"ClusterId": cluster, "Owner": user}
            shared["User"] = f"{user}@{self.host.uid_domain}"
            for own in jobs:
                job = f"{cluster}.{len(new)}"
                ad = {**shared, **own, "ProcId": len(new), "GlobalJobId": f"{self.host.fqdn}#{job}#{now}"}
                if ad["JobStatus"] == HELD:
                    ad |= changes.counted({}, "Holds", Hold.SubmittedOnHold)
                else:
                    ad["JobStatus"] = IDLE
                new[job] = ad
        return new

    # Reading and editing

    @command(queue.QueryJobs, "READ")
    async def _query(self, connection: Connection, message: queue.QueryJobs) -> None:
        if message.history:
            past = {queue_log.job_id(ad): ad for ad in self.queue.history.read()}
            found = [ad for ad in reversed(past.values()) if selects(message.selection, ad, self.time())]
        else:
            found = [public(self.queue.jobs[job]) for job in self.queue.select(message.selection)]
        await self.work(len(found))
        connection.send(queue.JobAds(found, self.queue.totals()), close=True)

    @command(queue.EditJobs, "WRITE")
    async def _edit(self, connection: Connection, message: queue.EditJobs) -> None:
        jobs, error = self.queue.jobs, ""
        selected = list(self.queue.select(message.selection))
        own = [job for job in selected if self._may_change(_user_of(connection), jobs[job])]
        for name, value in message.attributes.items():
            if name.lower() in _PROTECTED or (
                name in _PATHS and (type(value) is not str or ads.is_expr(value))
            ):
                error = f'Update of attribute "{name}" is not allowed.'
            elif selected and not own:
                error = f'Failed to set attribute "{name}": permission denied.'
        if own and not error:
            await self.work(len(own))
            edits = message.attributes.items()
            change = {job: {ads.spell(jobs[job], name): value for name, value in edits} for job in own}
            self.queue.commit(change)
            for job in own if message.forward else ():
                if shadow := self.claims.shadows.get(job):
                    shadow.signal("edited", change[job])
        connection.send(queue.JobsEdited(0 if error else len(own), error), close=True)

    @command(queue.UpdateJob, "WRITE")
    def _update(self, connection: Connection, message: queue.UpdateJob) -> None:
        ad, change = self.queue.jobs.get(message.job), changes.rounded(message.attributes)
        # A real transaction takes several round trips, which a dead or departed shadow cannot finish.
        if ad is not None and self.claims.shadows.get(message.job, self).pid == connection.remote.pid:
            if ad["JobStatus"] not in (RUNNING, SUSPENDED):
                # A hold or a removal that the shadow has not yet heard of stands.
                change = {
                    name: change[name] for name in change if not name.startswith(("JobStatus", "HoldReason"))
                }
            elif change.get("JobStatus", ad["JobStatus"]) != ad["JobStatus"]:
                change |= changes.status(ad, change["JobStatus"], self.time())
            self.queue.commit({message.job: change}, message.durable)
        connection.send(queue.JobUpdated(), close=True)

    # Holding, releasing, removing and vacating

    def _judge(self, user: str, message: queue.ActOnJobs) -> dict[str, queue.ActionResult]:
        named = dict.fromkeys(job for job in message.selection.ids if "." in job)
        results: dict[str, queue.ActionResult] = dict.fromkeys(named, "not-found")
        for job in self.queue.select(message.selection):
            ad = self.queue.jobs[job]
            if job in named or ad["JobStatus"] in _SUITS[message.action]:
                results[job] = self._result(user, message.action, ad)
        return results

    def _result(self, user: str, action: queue.Action, ad: Ad) -> queue.ActionResult:
        status = ad["JobStatus"]
        held_by_user = status == HELD and ad.get("HoldReasonCode") == Hold.UserRequest
        if (action == "hold" and held_by_user) or (action == "remove" and status == REMOVED):
            return "already-done"
        if status not in _SUITS[action]:
            return "permission-denied" if action == "hold" else "bad-status"
        if not self._may_change(user, ad):
            return "permission-denied"
        capped = action == "release" and 0 <= self.config.int("SYSTEM_MAX_RELEASES") < to_number(
            ad.get("NumHolds")
        )
        return "limit-exceeded" if capped and not self._is_super_user(user) else "success"

    def _change_for(self, ad: Ad, message: queue.ActOnJobs, reason: str) -> Ad:
        if message.action == "hold":
            return changes.held(ad, Reason(reason, Hold.UserRequest, message.subcode), self.time())
        if message.action == "release":
            return changes.released(ad, reason, self.time())
        return changes.removed(ad, reason, self.time()) if message.action == "remove" else {}

    @command(queue.ActOnJobs, "WRITE")
    async def _act(self, connection: Connection, message: queue.ActOnJobs) -> None:
        user, action, add = _user_of(connection), message.action, self.host.journal.add
        results = self._judge(user, message)
        jobs = [job for job, result in results.items() if result == "success"]
        connection.on_message = None
        if not jobs:
            connection.send(queue.ActOnJobsResult(results), close=True)
            return
        number = self.host.serial() if action in ("hold", "release", "remove") else 0
        if number:
            add(
                journal.ActionBegun(
                    self.now, self.host.name, number, action, list(map(self.queue.name, jobs))
                )
            )
        await self.work(len(jobs))
        reason = f"{message.reason} (by user {user})"
        change = {job: self._change_for(self.queue.jobs[job], message, reason) for job in jobs}
        transaction = self.open_transaction(change, number) if number else {}
        connection.send(queue.ActOnJobsResult(results))
        try:
            await self.receive(connection, queue.ActOnJobsOk, CLIENT_TIMEOUT_S)
        except ConnectionLost:
            self.note("actOnJobs: couldn't send results to client: aborting")
            jobs, transaction = [], {}
        if transaction:
            self.queue.commit(transaction, action=number)
        if number:
            add(journal.ActionEnded(self.now, self.host.name, number, bool(jobs)))
        connection.send(queue.ActOnJobsDone(), close=True)
        self.post(self._follow_up_each, jobs, action)

    def open_transaction(self, change: dict[str, Ad], number: int) -> dict[str, Ad]:
        """What waits for the client's OK: all of it."""
        return change

    def _follow_up_each(self, jobs: list[str], action: str) -> None:
        for job in jobs:
            self.follow_up(job, action)
