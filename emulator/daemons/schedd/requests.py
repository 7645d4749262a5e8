"""The schedd's answers to condor_q, condor_history and condor_qedit."""

from ...classads import ads
from ...jobs import queue_log
from ...messages import queue
from ...world.connection import Connection
from ...world.process import Process
from ..core.daemon import command
from .factories import Factories
from .permissions import may_change, may_edit, user_of
from .queue import JobQueue, public, selects
from .shadows import Shadows


class Requests:
    def __init__(self, schedd: Process, queue: JobQueue, shadows: Shadows, factories: Factories) -> None:
        self._schedd, self._queue, self._shadows, self._factories = schedd, queue, shadows, factories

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
        config, user = self._schedd.config, user_of(connection)
        own = [job for job in selected if may_change(config, user, jobs[job])]
        factories = [
            one for one in self._factories.select(message.selection) if may_change(config, user, one.cluster)
        ]
        for name, value in message.attributes.items():
            if not may_edit(config, user, name, value):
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
        for factory in factories if not error else ():
            self._factories.edit(factory, message.attributes)
        connection.send(queue.JobsEdited(0 if error else len(own) or len(factories), error), close=True)
