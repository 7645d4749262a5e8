"""The schedd's answers to condor_q, condor_history and condor_qedit."""

from ...classads import ads
from ...jobs import queue_log
from ...messages import queue
from ...world.network import Connection
from ...world.process import Process
from ..core.daemon import command
from .permissions import may_change, user_of
from .queue import JobQueue, public, selects
from .shadows import Shadows

_PROTECTED = frozenset(
    """
    claimid clusterid globaljobid jobstatus lastjobleaserenewal mytype owner procid provisionedresources
    remotehost startdipaddr targettype user
    """.split()
)
_PATHS = "Cmd Iwd In Out Err UserLog TransferInput TransferOutput TransferOutputRemaps".split()


class Requests:
    def __init__(self, schedd: Process, queue: JobQueue, shadows: Shadows) -> None:
        self._schedd, self._queue, self._shadows = schedd, queue, shadows

    @command(queue.QueryJobs, "READ")
    async def _query(self, connection: Connection, message: queue.QueryJobs) -> None:
        if message.history:
            past, now = {queue_log.job_id(ad): ad for ad in self._queue.history.read()}, self._schedd.time()
            found = [ad for ad in reversed(past.values()) if selects(message.selection, ad, now)]
        else:
            found = [public(self._queue.jobs[job]) for job in self._queue.select(message.selection)]
        await self._schedd.work(len(found))
        connection.send(queue.JobAds(found, self._queue.totals()), close=True)

    @command(queue.EditJobs, "WRITE")
    async def _edit(self, connection: Connection, message: queue.EditJobs) -> None:
        jobs, error = self._queue.jobs, ""
        selected = list(self._queue.select(message.selection))
        own = [job for job in selected if may_change(self._schedd.config, user_of(connection), jobs[job])]
        for name, value in message.attributes.items():
            if name.lower() in _PROTECTED or (
                name in _PATHS and (type(value) is not str or ads.is_expr(value))
            ):
                error = f'Update of attribute "{name}" is not allowed.'
            elif selected and not own:
                error = f'Failed to set attribute "{name}": permission denied.'
        if own and not error:
            await self._schedd.work(len(own))
            edits = message.attributes.items()
            change = {job: {ads.spell(jobs[job], name): value for name, value in edits} for job in own}
            self._queue.commit(change)
            for job in own if message.forward else ():
                if shadow := self._shadows.of_job.get(job):
                    shadow.signal("edited", change[job])
        connection.send(queue.JobsEdited(0 if error else len(own), error), close=True)
