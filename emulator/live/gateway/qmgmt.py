"""The queue management protocol, which submits and edits jobs (qmgmt_send_stubs.cpp).

The client makes calls in a transaction. A new cluster's number comes from the schedd at once, and the schedd
is then blocked until the transaction ends. Attributes are collected here, and reach the schedd at the commit.
Closing the connection without a commit discards them.
"""

import contextlib
import errno
from collections.abc import Awaitable, Callable

from ...classads import ads
from ...classads.ads import Ad, Value
from ...classads.evaluation import attribute
from ...commands import finished_ads
from ...commands.tool import Failure
from ...jobs.queue_log import job_id
from ...messages import queue
from .cedar import Item, Reader, Refusal, attribute_name, value_of
from .numbers import call_name
from .queries import fetch_jobs
from .relay import Client, Exchange
from .submits import ITEMS_FILE, NewCluster

QMGMT_READ, QMGMT_WRITE = 1111, 1112
_CLOSE = 10028
_IDLE_S = 300  # real seconds between two calls: HTCondor's QMGMT_TIMEOUT
_NO_ACK, _FORWARD, _ONLY_MY_JOBS, _DRY_RUN = 2, 4, 16, 32  # flags of the calls that set attributes
_CAPABILITIES: Ad = {"LateMaterialize": True, "LateMaterializeVersion": 2, "UseJobsets": False}
# What NewProc returns for each limit. The client turns it into its own message.
_TOO_MANY_JOBS = {"MAX_JOBS_SUBMITTED": -2, "MAX_JOBS_PER_OWNER": -3, "MAX_JOBS_PER_SUBMISSION": -4}

Reply = tuple[Item, ...]  # empty if the call has no reply


class _Failed(Exception):
    """A call fails with this errno, and the connection goes on."""

    def __init__(self, number: int, reason: str = "") -> None:
        super().__init__(reason)
        self.number = number


class _Transaction:
    """What the client has asked for since its last commit."""

    def __init__(self) -> None:
        self.cleanup = contextlib.ExitStack()
        self.submit: Exchange | None = None  # open from the first new cluster on
        self.argv: list[str] = []  # the command line under which that submit is recorded
        self.clusters: dict[int, NewCluster] = {}
        self.room, self.past_room = 0, ""  # how many more jobs the schedd allows, and its error for more
        self.edits: dict[str, Ad] = {}  # by the id of a job or cluster that is already in the queue
        self.forward = False  # whether running jobs are to be told of the edits
        self.fetched: dict[str, Ad] = {}  # queued jobs, by id
        self.error: _Failed | None = None  # of a call that had no reply; it fails the commit


class _Session:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._open = _Transaction()
        self._calls: dict[int, Callable[[Reader], Awaitable[Reply]]] = {
            10009: self._get_integer,
            10010: self._get_string,
            10011: self._get_expression,
            10018: self._get_job_ad,
            10036: self._capabilities,
        }
        if client.command == QMGMT_WRITE:
            self._calls |= {
                10002: self._new_cluster,
                10003: self._new_proc,
                10004: self._destroy_cluster,
                10006: lambda call: self._set(call, flagged=False),
                10027: lambda call: self._set(call, flagged=True),
                10021: lambda call: self._set_by_constraint(call, flagged=False),
                10032: lambda call: self._set_by_constraint(call, flagged=True),
                10007: self._commit,
                10031: self._commit,
                10023: self._begin,
                10024: self._abort,
                10037: self._set_factory,
                10039: self._take_items,
            }

    async def serve(self) -> None:
        wire = self._client.wire
        try:
            while True:
                if self._open.submit is not None:
                    self._open.submit.await_client()
                call = await wire.receive(patience_s=_IDLE_S)
                if (number := call.integer()) == _CLOSE:
                    return
                if number not in self._calls:
                    raise Refusal(f"poolemu does not have the queue call {call_name(number)}")
                try:
                    reply = await self._calls[number](call)
                except _Failed as failed:
                    reason = {"ErrorCode": failed.number, "ErrorReason": ads.string(str(failed))}
                    reply = (-1, failed.number, reason) if str(failed) else (-1, failed.number)
                if reply:
                    await wire.send(*reply)
        finally:
            self._end("The client did not commit its transaction")

    def _end(self, failure: str = "") -> None:
        ended, self._open = self._open, _Transaction()
        if failure and ended.submit is not None:
            ended.submit.failure = ended.submit.failure or Failure(failure)
        ended.cleanup.close()

    async def _capabilities(self, call: Reader) -> Reply:
        return (_CAPABILITIES,)

    async def _begin(self, call: Reader) -> Reply:
        return (0,)

    async def _abort(self, call: Reader) -> Reply:
        self._end("The client aborted its transaction")
        return (0,)

    # Submitting

    async def _new_cluster(self, call: Reader) -> Reply:
        client, open_ = self._client, self._open
        if open_.submit is None:
            open_.argv = finished_ads.command_line(next(client.backend.submit_numbers))
            open_.submit = open_.cleanup.enter_context(client.with_schedd(open_.argv, None))
        client.backend.on_submit(open_.argv, finished_ads.uncommitted(len(open_.clusters) + 1))
        granted = await open_.submit.ask(queue.NewCluster(), queue.ClusterGranted, client_speaks_next=True)
        if granted.error:
            self._end(granted.error)
            raise _Failed(errno.EINVAL, granted.error)
        open_.clusters[granted.cluster] = NewCluster(granted.cluster)
        open_.past_room = granted.past_room
        open_.room = granted.room - sum(len(cluster.jobs) for cluster in open_.clusters.values())
        return (granted.cluster,)

    def _cluster(self, number: int) -> NewCluster:
        if number not in self._open.clusters:
            raise Refusal(f"cluster {number} is not one that this transaction made")
        return self._open.clusters[number]

    async def _new_proc(self, call: Reader) -> Reply:
        cluster = self._cluster(call.integer())
        if self._open.room <= 0:
            self._client.backend.on_refusal(self._open.past_room)
            return _TOO_MANY_JOBS[self._open.past_room.rpartition(" ")[2]], errno.EINVAL
        self._open.room -= 1
        return (cluster.new_proc(),)

    async def _destroy_cluster(self, call: Reader) -> Reply:
        number = self._cluster(call.integer()).number
        self._open.clusters[number] = NewCluster(number)
        return (0,)

    async def _take_items(self, call: Reader) -> Reply:
        cluster, _flags = self._cluster(call.integer()), call.integer()
        cluster.items = call.rest().split("\n")[:-1]
        return ITEMS_FILE, len(cluster.items), 0

    async def _set_factory(self, call: Reader) -> Reply:
        cluster = self._cluster(call.integer())
        cluster.limit, _file_name, cluster.digest = call.integer(), call.string(), call.string()
        return (0,)

    # Reading and setting attributes

    def _new_ad(self, cluster: int, proc: int) -> Ad | None:
        """Return the ad that this transaction is making for a job, or with proc -1, for its cluster."""
        return self._open.clusters[cluster].own_ad(proc) if cluster in self._open.clusters else None

    async def _set(self, call: Reader, flagged: bool) -> Reply:
        cluster, proc, text, name = call.integer(), call.integer(), call.string(), call.string()
        flags = call.byte() if flagged else 0
        try:
            value = self._checked(name, text)
            if cluster < 1 or proc < -1:
                raise _Failed(errno.ENOENT, f"There is no job {cluster}.{proc}")
        except _Failed as failed:
            if not flags & _NO_ACK:
                raise _Failed(failed.number) from failed
            self._open.error = self._open.error or failed
            return ()
        if (ad := self._new_ad(cluster, proc)) is not None:
            ads.put(ad, name, value)
        else:
            self._edit([f"{cluster}.{proc}".removesuffix(".-1")], name, value, flags)
        return () if flags & _NO_ACK else (0,)

    def _checked(self, name: str, text: str) -> Value:
        try:
            return value_of(attribute_name(name), text)
        except Refusal as refusal:
            self._client.backend.on_refusal(str(refusal))
            raise _Failed(errno.EINVAL, str(refusal)) from refusal

    def _edit(self, ids: list[str], name: str, value: Value, flags: int) -> None:
        for id_ in () if flags & _DRY_RUN else ids:
            ads.put(self._open.edits.setdefault(id_, {}), name, value)
            self._open.forward |= bool(flags & _FORWARD)

    async def _fetch(self, selection: queue.Selection) -> list[Ad]:
        if self._open.submit is not None:
            raise Refusal("poolemu cannot look at queued jobs in a transaction that has begun a submit")
        return (await fetch_jobs(self._client, selection, None)).ads

    async def _set_by_constraint(self, call: Reader, flagged: bool) -> Reply:
        constraint, text, name = call.string(), call.string(), call.string()
        flags = call.byte() if flagged else 0
        try:
            selection = queue.Selection(constraint=self._checked("Constraint", constraint))
            value = self._checked(name, text)
        except _Failed as failed:
            raise _Failed(failed.number) from failed
        jobs = await self._fetch(selection)
        if flags & _ONLY_MY_JOBS:
            jobs = [ad for ad in jobs if ad["Owner"] == self._client.backend.user]
        if not jobs:
            raise _Failed(errno.ENOENT)
        self._edit([job_id(ad) for ad in jobs], name, value, flags)
        return (len(jobs),)

    async def _job(self, call: Reader) -> Ad:
        """Return the ad of the job that the call names, with this transaction's changes."""
        cluster, proc, open_ = call.integer(), call.integer(), self._open
        if (own := self._new_ad(cluster, proc)) is not None:
            return open_.clusters[cluster].shared | own
        if cluster < 1 or proc < 0:
            raise _Failed(errno.ENOENT)
        job = f"{cluster}.{proc}"
        if job not in open_.fetched:
            open_.fetched[job] = next(iter(await self._fetch(queue.Selection((job,)))), {})
        if not open_.fetched[job]:
            raise _Failed(errno.ENOENT)
        return open_.fetched[job] | open_.edits.get(job, {})

    async def _get_job_ad(self, call: Reader) -> Reply:
        return 0, await self._job(call)

    async def _evaluated(self, call: Reader) -> object:
        return attribute(await self._job(call), call.string(), now=self._client.backend.host.time())

    async def _get_integer(self, call: Reader) -> Reply:
        value = await self._evaluated(call)
        if not isinstance(value, int | float) or not abs(value) < 2**63:
            raise _Failed(errno.EINVAL)
        return 0, int(value)

    async def _get_string(self, call: Reader) -> Reply:
        if not isinstance(value := await self._evaluated(call), str):
            raise _Failed(errno.EINVAL)
        return 0, value

    async def _get_expression(self, call: Reader) -> Reply:
        ad = await self._job(call)
        if (key := ads.find(ad, call.string())) is None:
            raise _Failed(errno.EINVAL)
        return 0, ads.unparse(ad[key])

    # Committing

    async def _commit(self, call: Reader) -> Reply:
        open_ = self._open
        try:
            if open_.error is not None:
                raise open_.error
            warning = "" if open_.submit is None else await self._commit_jobs(open_.submit)
        except _Failed as failed:
            self._end(str(failed))
            raise
        self._end()
        await self._commit_edits(open_)
        return (0, {"WarningReason": ads.string(warning)}) if warning else (0,)

    async def _commit_jobs(self, submit: Exchange) -> str:
        """Send the new jobs to the schedd, and return the warning for the client, if any."""
        backend, clusters = self._client.backend, self._open.clusters.values()
        try:
            groups = [cluster.finished(backend) for cluster in clusters]
        except Refusal as refusal:
            backend.on_refusal(str(refusal))
            raise _Failed(errno.EINVAL, str(refusal)) from refusal
        backend.on_submit(self._open.argv, finished_ads.as_submission(groups))
        committed = await submit.ask(
            queue.CommitJobs([group for group in groups if group[1]]), queue.Committed
        )
        if committed.error:
            raise _Failed(errno.EINVAL, committed.error)
        for text in (text for cluster in clusters for text in cluster.warnings):
            backend.on_refusal(text)
        return committed.warning

    async def _commit_edits(self, ended: _Transaction) -> None:
        """Send one message for each set of jobs that get the same changes."""
        alike: dict[tuple[str, ...], list[str]] = {}
        for id_, change in ended.edits.items():
            alike.setdefault(tuple(f"{name}={ads.unparse(change[name])}" for name in change), []).append(id_)
        for assignments, ids in alike.items():
            argv = ["condor_qedit", *ids, *assignments, *["-forward"] * ended.forward]
            with self._client.with_schedd(argv, None) as exchange:
                message = queue.EditJobs(queue.Selection(tuple(ids)), ended.edits[ids[0]], ended.forward)
                answer = await exchange.ask(message, queue.JobsEdited)
                if answer.error or not answer.count:
                    exchange.failure = Failure(answer.error or f"There is no job {ids[0]}")
                    raise _Failed(errno.EACCES if answer.error else errno.ENOENT, str(exchange.failure))


async def manage_queue(client: Client) -> None:
    await _Session(client).serve()
