"""The shadow's connections to the execute host.

The shadow activates the claim, reconnects to the starter within the job's lease, and deactivates the claim.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from ... import codes, journal
from ...classads.ads import UNDEFINED_VALUE
from ...classads.evaluation import attribute, number
from ...codes import Hold
from ...messages import Address, Message, claims
from ...messages.claims import Reason
from ...world.connection import Connection
from ...world.process import ConnectionLost
from ...world.timers import NO_TIMER

if TYPE_CHECKING:
    from .daemon import Shadow

STARTD_TIMEOUT_S = 20
ACTIVATION_TRIES, LONGEST_ACTIVATION_PAUSE_S = 7, 5
DEACTIVATION_TRIES, DEACTIVATION_PAUSE_S = 3, 5
MISSED_UPDATES = 3


class StarterLink:
    def __init__(self, shadow: Shadow, startd: Address, claim_id: str) -> None:
        self._shadow, self._run, self._startd, self._claim_id = shadow, shadow.run, startd, claim_id
        self._password = claim_id if shadow.config.bool("SEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION") else ""
        self.starter: Connection | None = None
        self.job_done = False  # the starter has reported the job's end, or is known to be gone
        self.claim_closing = False
        self._lease_s = number(attribute(shadow.run.ad, "JobLeaseDuration"))
        self.heard_at = shadow.now - (shadow.time() - shadow.run.ad["LastJobLeaseRenewal"])
        self._deactivated: list[str] = []
        self._attempts = 0
        self._silent_at = math.inf
        self._watchdog = self._retry = NO_TIMER

    def stop(self) -> None:
        self._watchdog.cancel()
        self._retry.cancel()

    @property
    def connected(self) -> bool:
        return self.starter is not None and not self.starter.closed

    def reply(self, message: Message) -> None:
        assert self.starter is not None
        self.starter.send(message)

    async def activate(self) -> Reason | None:
        """Ask the startd to run the job. Return the reason if it does not."""
        for attempt in range(1, ACTIVATION_TRIES + 1):
            connection = self._shadow.connect(self._startd)
            connection.send(claims.ActivateClaim(self._claim_id, self._password, self._run.ad))
            try:
                reply = await self._shadow.receive(connection, claims.ActivateReply, STARTD_TIMEOUT_S)
            except ConnectionLost as lost:
                return Reason(f"Failed to activate claim: {lost}", Hold.FailedToActivateClaim)
            if reply.refusal is None:
                self._attach(connection)
                return None
            connection.close()
            if reply.try_again and attempt < ACTIVATION_TRIES:
                await self._shadow.sleep(min(attempt, LONGEST_ACTIVATION_PAUSE_S))
            else:
                break
        return reply.refusal

    def _attach(self, connection: Connection) -> None:
        self.starter = connection
        self.renew_lease()
        self._shadow.listen(connection, self._on_message, self._closed)

    def renew_lease(self) -> None:
        self.heard_at = self._shadow.now

    def _on_message(self, connection: Connection, message: Message) -> Any:
        self.renew_lease()
        return self._shadow.hear(message)

    def expect_update_within(self, seconds: float) -> None:
        """Hang up on the starter if it is silent for three times as long as it has promised."""
        self._silent_at = self._shadow.now + MISSED_UPDATES * seconds
        if not self._watchdog.pending:
            self._watchdog = self._shadow.after(self._silent_at - self._shadow.now, self._check_updates)

    def stop_watching(self) -> None:
        self._watchdog.cancel()

    def watch_again(self, heard_at: float) -> None:
        """Go on after a silence, at which the starter's last report was due at `heard_at`."""
        self._silent_at += heard_at - self.heard_at
        self.heard_at = heard_at
        self._watchdog = self._shadow.at(self._silent_at, self._check_updates)

    def _check_updates(self) -> Any:
        if self._shadow.now < self._silent_at:
            self._watchdog = self._shadow.after(self._silent_at - self._shadow.now, self._check_updates)
        elif self.connected and not self.job_done:
            self._shadow.note("Missed three updates from the starter: disconnecting", self._run.job)
            return self.hang_up()
        return None

    def _closed(self, connection: Connection) -> Any:
        """The starter's end is gone. That is expected once the job is done or the claim is deactivated."""
        if not (self.job_done or self._deactivated):
            return self.hang_up()
        self._watchdog.cancel()
        return self._shadow.wind_up()

    def hang_up(self) -> Any:
        """Close the connection to the starter, and begin to reconnect."""
        assert self.starter is not None
        self.starter.close()
        self._watchdog.cancel()
        self.starter = None
        if self._lease_s <= 0:
            return self._shadow.give_up(Reason("Reconnect is not supported", Hold.ReconnectFailed))
        return self.disconnected("Socket between submit and execute hosts closed unexpectedly")

    def disconnected(self, why: str) -> Any:
        """Log event 022, and begin to reconnect."""
        run = self._run
        run.log(codes.DISCONNECTED, reason=why, slot=run.slot, address=run.ad["StartdIpAddr"])
        self._attempts = 0
        return self._plan_reconnect()

    def lease_left_s(self) -> float:
        return max(0, self.heard_at + self._lease_s - self._shadow.now)

    def _plan_reconnect(self) -> Any:
        if not (left_s := self.lease_left_s()):
            self._shadow.host.journal.add(journal.LeaseExpired(self._shadow.now, self._run.job))
            text = f"Job disconnected too long: JobLeaseDuration ({int(self._lease_s)} seconds) expired"
            return self._shadow.give_up(Reason(text, Hold.ReconnectFailed))
        growth = self._shadow.config.float("RECONNECT_BACKOFF_FACTOR") ** min(self._attempts + 2, 32)
        delay_s = (
            min(math.ceil(growth), self._shadow.config.interval("RECONNECT_BACKOFF_CEILING"))
            if self._attempts
            else 0
        )
        self._attempts += 1
        self._retry = self._shadow.after(min(delay_s, left_s), self._reconnect)
        return None

    async def _reconnect(self) -> None:
        run = self._run
        run.set(JobCurrentReconnectAttempt=self._attempts)
        run.add("TotalJobReconnectAttempts")
        await self._shadow.updates.send()
        locate = claims.LocateStarter(self._claim_id, self._password, run.ad["GlobalJobId"])
        try:
            starter = (
                await self._shadow.call(self._startd, locate, claims.StarterLocated, STARTD_TIMEOUT_S)
            ).starter
            if starter is None:
                self.job_done = True
                await self._shadow.give_up(Reason("Job not found at execution machine", Hold.ReconnectFailed))
                return
            connection = self._shadow.connect(starter)
            connection.send(claims.ReconnectJob(self._claim_id, self._shadow.files.transfer_key))
            await self._shadow.receive(connection, claims.Reconnected, STARTD_TIMEOUT_S)
        except ConnectionLost:
            if (giving_up := self._plan_reconnect()) is not None:
                await giving_up
            return
        run.set(JobCurrentReconnectAttempt=UNDEFINED_VALUE)
        await self._shadow.updates.send()
        run.add("NumJobReconnects")
        run.log(codes.RECONNECTED, slot=run.slot, address=run.ad["StartdIpAddr"])
        self._attach(connection)
        await self._shadow.reconnected()

    def suspend(self, suspended: bool) -> None:
        """Pass on condor_suspend or condor_continue. The starter's next update shows the result."""
        message = claims.SuspendClaim if suspended else claims.ContinueClaim
        self._shadow.tell(self._startd, message(self._claim_id, self._password))

    async def deactivate(self, graceful: bool) -> bool:
        """Ask the startd to stop the starter. Return False if the startd cannot be told."""
        if ("graceful" if graceful else "forcibly") in self._deactivated:
            return True
        message = claims.DeactivateClaim(
            self._claim_id,
            self._password,
            "job-done" if self.job_done else "graceful" if graceful else "forcibly",
        )
        for attempt in range(1 if self.job_done else DEACTIVATION_TRIES):
            if attempt:
                await self._shadow.sleep(DEACTIVATION_PAUSE_S)
            try:
                reply = await self._shadow.call(
                    self._startd, message, claims.DeactivateReply, STARTD_TIMEOUT_S
                )
            except ConnectionLost as lost:
                if not self.job_done:  # after an eviction, it is usual for the startd not to answer
                    self._shadow.note(f"Could not send DEACTIVATE_CLAIM to the startd: {lost}", self._run.job)
                continue
            self.claim_closing = reply.closing
            self._deactivated.append("graceful" if graceful else "forcibly")
            return True
        return False
