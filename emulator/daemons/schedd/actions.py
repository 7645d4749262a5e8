"""The schedd's side of condor_hold, condor_release, condor_rm, condor_vacate_job and their kin.

The schedd says what it would do, and commits it as one transaction once the client agrees. It does nothing
else while it waits.
"""

from typing import NamedTuple

from ... import journal
from ...classads.ads import Ad
from ...classads.evaluation import number
from ...codes import COMPLETED, HELD, IDLE, REMOVED, RUNNING, SUSPENDED, Hold
from ...config.settings import Config
from ...jobs.universes import runs_on_submit_host
from ...messages import queue
from ...messages.claims import Reason
from ...world.connection import Connection
from ...world.process import ConnectionLost, Process
from ..core.daemon import command
from . import changes
from .factories import Factories, Factory
from .lifecycle import Lifecycle
from .permissions import CLIENT_TIMEOUT_S, is_super_user, may_change, user_of
from .queue import JobQueue
from .spooling import awaits_input

# The statuses on which each action works.
_SUITS: dict[queue.Action, tuple[int, ...]] = {
    "hold": (IDLE, RUNNING, SUSPENDED, HELD),
    "release": (HELD,),
    "remove": (IDLE, RUNNING, SUSPENDED, HELD, COMPLETED),
    "remove-x": (REMOVED,),
    "vacate": (RUNNING,),
    "vacate-fast": (RUNNING,),
    "suspend": (RUNNING,),
    "continue": (SUSPENDED,),
}
_CHANGE_STATUS = ("hold", "release", "remove")


class StatusChange(NamedTuple):
    """A hold, release or removal that the schedd has accepted."""

    number: int  # as in the journal's ActionBegun
    action: queue.Action
    jobs: list[str]
    reason: Reason


def _result(config: Config, user: str, action: queue.Action, ad: Ad) -> queue.ActionResult:
    status = ad["JobStatus"]
    if awaits_input(ad) and action in ("hold", "release"):
        return "already-done" if action == "hold" else "bad-status"
    held_by_user = status == HELD and ad.get("HoldReasonCode") == Hold.UserRequest
    if (action == "hold" and held_by_user) or (action == "remove" and status == REMOVED):
        return "already-done"
    if status not in _SUITS[action]:
        return "permission-denied" if action == "hold" else "bad-status"
    if not may_change(config, user, ad):
        return "permission-denied"
    capped = action == "release" and 0 <= config.int("SYSTEM_MAX_RELEASES") < number(ad.get("NumHolds"))
    return "limit-exceeded" if capped and not is_super_user(config, user) else "success"


class Actions:
    def __init__(self, schedd: Process, queue: JobQueue, lifecycle: Lifecycle, factories: Factories) -> None:
        self._schedd, self._queue, self._lifecycle, self._factories = schedd, queue, lifecycle, factories

    def _judge(self, user: str, message: queue.ActOnJobs) -> dict[str, queue.ActionResult]:
        named = dict.fromkeys(job for job in message.selection.ids if "." in job)
        results: dict[str, queue.ActionResult] = dict.fromkeys(named, "not-found")
        for job in self._queue.select(message.selection):
            ad = self._queue.jobs[job]
            cannot = message.action == "suspend" and runs_on_submit_host(ad)
            if job in named or (ad["JobStatus"] in _SUITS[message.action] and not cannot):
                results[job] = _result(self._schedd.config, user, message.action, ad)
        return results

    def _factories_for(self, user: str, message: queue.ActOnJobs) -> list[Factory]:
        """Return the factories on which the action works. Naming a single job leaves its factory alone."""
        selected = (
            self._factories.select(message.selection)
            if message.action in (*_CHANGE_STATUS, "remove-x")
            else []
        )
        return [factory for factory in selected if may_change(self._schedd.config, user, factory.cluster)]

    def open_transaction(self, accepted: StatusChange) -> dict[str, Ad]:
        """Return each job's changes, which are committed when the client agrees."""
        jobs, now = self._queue.jobs, self._schedd.time()
        if accepted.action == "hold":
            return {job: changes.held(jobs[job], accepted.reason, now) for job in accepted.jobs}
        change = changes.released if accepted.action == "release" else changes.removed
        return {job: change(jobs[job], accepted.reason.text, now) for job in accepted.jobs}

    @command(queue.ActOnJobs, "WRITE")
    async def _act(self, connection: Connection, message: queue.ActOnJobs) -> None:
        schedd, host = self._schedd, self._schedd.host
        user, action = user_of(connection), message.action
        results = self._judge(user, message)
        jobs = [job for job, result in results.items() if result == "success"]
        factories = self._factories_for(user, message)
        results |= {f"{factory.cluster['ClusterId']}.-1": "success" for factory in factories}
        connection.on_message = None
        if not jobs and not factories:
            connection.send(queue.ActOnJobsResult(results, len(self._queue.jobs)), close=True)
            return
        serial = host.serial() if jobs and action in _CHANGE_STATUS else 0
        if serial:
            names = list(map(self._queue.name, jobs))
            host.journal.add(journal.ActionBegun(schedd.now, host.name, serial, action, names))
        await schedd.work(len(jobs))
        reason = Reason(f"{message.reason} (by user {user})", Hold.UserRequest, message.subcode)
        transaction = self.open_transaction(StatusChange(serial, action, jobs, reason)) if serial else {}
        connection.send(queue.ActOnJobsResult(results, len(self._queue.jobs)))
        try:
            await schedd.receive(connection, queue.ActOnJobsOk, CLIENT_TIMEOUT_S)
        except ConnectionLost:
            schedd.note("actOnJobs: couldn't send results to client: aborting")
            jobs, factories, transaction = [], [], {}
        for factory in factories:
            self._factories.act(factory, action, reason.text)
        if transaction:
            self._queue.commit(transaction, action=serial)
        if serial:
            host.journal.add(journal.ActionEnded(schedd.now, host.name, serial, bool(jobs)))
        connection.send(queue.ActOnJobsDone(), close=True)
        schedd.post(self._follow_up, jobs, action)

    def _follow_up(self, jobs: list[str], action: queue.Action) -> None:
        for job in jobs:
            self._lifecycle.follow_up(job, action)
