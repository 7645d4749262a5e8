"""The shadow's updates of the job's ad in the schedd's queue."""

from ... import journal
from ...messages import Address, queue
from ...world.network import LATENCY_S
from ...world.process import ConnectionLost, Process
from ...world.timers import NO_TIMER
from .run import RunAccounts

QUEUE_TIMEOUT_S = 300


class QueueUpdates:
    def __init__(self, shadow: Process, run: RunAccounts) -> None:
        self._shadow, self._run = shadow, run
        self._timer = NO_TIMER
        self.taken = False  # whether the schedd took the last update

    async def send(self, durable: bool = True) -> bool:
        """Send the schedd the attributes that have changed. Return False if it did not take them."""
        shadow, run = self._shadow, self._run
        message = queue.UpdateJob(shadow.label, run.unsent, durable)
        try:
            await shadow.call(Address(shadow.host.name, "schedd"), message, queue.JobUpdated, QUEUE_TIMEOUT_S)
        except ConnectionLost as lost:
            shadow.note(f"Failed to update the job queue: {lost}", run.job)
            shadow.host.journal.add(journal.QueueUpdateFailed(shadow.now, run.job))
            self.taken = False
            return False
        run.unsent, self.taken = {}, True
        return True

    def start(self) -> None:
        """Send an update every SHADOW_QUEUE_UPDATE_INTERVAL from now on."""
        interval_s = self._shadow.config.interval("SHADOW_QUEUE_UPDATE_INTERVAL")
        self._timer = self._shadow.after(interval_s, self._send_periodically)

    def stop(self) -> None:
        self._timer.cancel()

    def resume(self) -> None:
        """Go on after `stop`, in the phase that the updates would have had if each had been sent."""
        shadow, due = self._shadow, self._timer.due
        interval_s, answered_at = shadow.config.interval("SHADOW_QUEUE_UPDATE_INTERVAL"), shadow.now
        while shadow.kernel.is_past(due, shadow.salt):
            answered_at = due + LATENCY_S + LATENCY_S
            due = answered_at + interval_s
        if answered_at > shadow.now:  # the shadow would still be waiting for the schedd
            shadow.post_first(shadow.sleep, answered_at - shadow.now)
        self._timer = shadow.at(due, self._send_periodically)

    async def _send_periodically(self) -> None:
        if self._run.unsent:
            await self.send(durable=False)
        self.start()
