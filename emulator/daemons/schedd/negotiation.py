"""The schedd's side of a negotiation: it offers one job of each autocluster, and claims what is matched."""

import functools
from collections.abc import Callable

import attrs

from ...messages import Message, directory
from ...world.connection import Connection
from ...world.process import Process
from ..core.daemon import command
from .claims import Claims
from .idle import IdleJobs
from .lineup import Autocluster
from .queue import JobQueue


@attrs.define
class _Round:
    """One exchange with the negotiator about one submitter."""

    submitter: str
    asked: dict[int, Autocluster]
    matched: bool = False
    rejected: bool = False

    @property
    def went_well(self) -> bool:
        return self.matched and not self.rejected


class Negotiation:
    def __init__(
        self,
        schedd: Process,
        queue: JobQueue,
        idle: IdleJobs,
        claims: Claims,
        on_satisfied: Callable[[], None],
    ) -> None:
        """`on_satisfied` is called when a round has matched all the idle jobs of its submitter."""
        self._schedd, self._queue, self._idle, self._claims = schedd, queue, idle, claims
        self._on_satisfied = on_satisfied

    @command(directory.Negotiate, "NEGOTIATOR")
    def _negotiate(self, connection: Connection, message: directory.Negotiate) -> None:
        self._idle.watch(message.significant)
        room = self._claims.room()
        groups = self._idle.of(message.submitter) if room > 0 else []
        requests = [
            (group.number, min(room, len(group.members)), self._queue.jobs[group.first()[2]])
            for group in groups
        ]
        asked = {group.number: group for group in groups}
        connection.on_message = functools.partial(self._hear, _Round(message.submitter, asked))
        if self._schedd.kernel.in_full or not connection.is_faithful:
            connection.send(directory.ResourceRequests(requests))
            return
        news = requests.copy()
        for at, group in enumerate(groups):
            if group.told_on == message.last_line:
                news[at] = group.number, requests[at][1], group.rejection
            group.told_on = connection.line
        connection.send_briefly(directory.ResourceRequests(requests), directory.ResourceRequests(news))

    def _hear(self, round_: _Round, connection: Connection, message: Message) -> None:
        idle, claims, submitter, asked = self._idle, self._claims, round_.submitter, round_.asked
        if isinstance(message, directory.Permission) and claims.room() > 0:
            job = idle.first_of(asked[message.autocluster]) or claims.job_for(message.slot, submitter)
            if job is not None:
                round_.matched = True
                claims.request(message.claim_id, message.slot, submitter, job, message.victims)
        elif isinstance(message, directory.Rejected):
            round_.rejected = True
            if job := idle.first_of(group := asked[message.autocluster]):
                group.rejection = {
                    "LastRejMatchReason": message.reason,
                    "LastRejMatchTime": self._schedd.time(),
                    "LastRejMatchNegotiator": connection.remote.host.fqdn,
                }
                self._queue.jobs[job].update(group.rejection)
        elif isinstance(message, directory.EndNegotiate) and round_.went_well and not idle.of(submitter):
            self._on_satisfied()
