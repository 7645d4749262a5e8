"""The shadow's line to the other side: activating the claim, reconnecting within the lease, deactivating."""

import math
from typing import Any

from ... import codes, journal
from ...classads.ads import Ad
from ...classads.evaluation import attribute, number
from ...codes import Hold
from ...messages import Address, Message, claims
from ...messages.claims import Reason
from ...world.host import Host
from ...world.network import Connection
from ...world.process import NO_TIMER, ConnectionLost, Process
from .run import Run

STARTD_TIMEOUT_S = 20
ACTIVATION_TRIES = 6
DEACTIVATION_TRIES, DEACTIVATION_PAUSE_S = 3, 5
MISSED_UPDATES = 3


class Link(Process):
    kind = "shadow"

    def __init__(
        self, host: Host, label: str, parent: Process, ad: Ad, startd: Address, reconnect: bool
    ) -> None:
        super().__init__(host, label, parent)
        self._claim_id: str = ad.pop("ClaimId")
        self._password = (
            self._claim_id if self.config.bool("SEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION") else ""
        )
        self._startd = startd
        self.run = Run(host, f"{host.name}#{label}", ad)
        self.transfer_key = f"{label}#{ad['NumShadowStarts']}"
        self.starter: Connection | None = None
        self.recovering = reconnect  # after a restart of the schedd, until the starter is found
        self.job_done = False  # the starter has said its last word
        self.claim_closing = False
        self._lease_s = number(attribute(ad, "JobLeaseDuration"))
        self.heard_at = self.now - (self.time() - ad["LastJobLeaseRenewal"])
        self._deactivated: list[str] = []
        self._attempts = 0
        self._silent_at = math.inf
        self._watchdog = self._retry = NO_TIMER

    def launch(self) -> None:
        self.host.journal.add(journal.DaemonStarted(self.now, self.host.name, self.kind, self.label))
        super().launch()

    def parent_died(self) -> None:
        self.kill()

    def died(self) -> None:
        self._watchdog.cancel()
        self._retry.cancel()

    def hear(self, message: Message) -> Any:
        raise NotImplementedError

    async def wind_up(self) -> None:
        """The starter has hung up after its last word."""
        raise NotImplementedError

    async def reconnected(self) -> None:
        raise NotImplementedError

    async def give_up(self, reason: Reason) -> None:
        """The starter is out of reach for good."""
        raise NotImplementedError

    async def activate(self) -> Reason | None:
        """Why the claim could not be activated."""
        for attempt in range(1, ACTIVATION_TRIES + 1):
            connection = self.connect(self._startd)
            connection.send(claims.ActivateClaim(self._claim_id, self._password, self.run.ad))
            try:
                reply = await self.receive(connection, claims.ActivateReply, STARTD_TIMEOUT_S)
            except ConnectionLost as lost:
                return Reason(f"Failed to activate claim: {lost}", Hold.FailedToActivateClaim)
            if reply.refusal is None:
                self._attach(connection)
                return None
            connection.close()
            if reply.try_again and attempt < ACTIVATION_TRIES:
                await self.sleep(attempt)
            else:
                break
        return reply.refusal

    def _attach(self, connection: Connection) -> None:
        self.starter = connection
        self.renew_lease()
        self.listen(connection, self._on_message, self.hang_up)

    def renew_lease(self) -> None:
        self.heard_at = self.now

    def _on_message(self, connection: Connection, message: Message) -> Any:
        self.renew_lease()
        return self.hear(message)

    def expect_update_within(self, seconds: float) -> None:
        self._silent_at = self.now + MISSED_UPDATES * seconds
        if not self._watchdog.pending:
            self._watchdog = self.after(self._silent_at - self.now, self._check_updates)

    def _check_updates(self) -> Any:
        if self.now < self._silent_at:
            self._watchdog = self.after(self._silent_at - self.now, self._check_updates)
        elif self.starter is not None:
            self.note("Missed three updates from the starter: disconnecting", self.run.job)
            return self.hang_up(self.starter)
        return None

    def hang_up(self, connection: Connection) -> Any:
        connection.close()
        self._watchdog.cancel()
        if self.job_done:
            return self.wind_up()
        self.starter = None
        if self._lease_s <= 0:
            return self.give_up(Reason("Reconnect is not supported", Hold.ReconnectFailed))
        return self.disconnected("Socket between submit and execute hosts closed unexpectedly")

    def disconnected(self, why: str) -> Any:
        run = self.run
        run.log(codes.DISCONNECTED, reason=why, slot=run.slot, address=run.ad["StartdIpAddr"])
        self._attempts = 0
        return self._plan_reconnect()

    def lease_left_s(self) -> float:
        return max(0, self.heard_at + self._lease_s - self.now)

    def _plan_reconnect(self) -> Any:
        if not (left_s := self.lease_left_s()):
            text = f"Job disconnected too long: JobLeaseDuration ({int(self._lease_s)} seconds) expired"
            return self.give_up(Reason(text, Hold.ReconnectFailed))
        growth = self.config.float("RECONNECT_BACKOFF_FACTOR") ** min(self._attempts + 2, 32)
        delay_s = (
            min(math.ceil(growth), self.config.interval("RECONNECT_BACKOFF_CEILING")) if self._attempts else 0
        )
        self._attempts += 1
        self._retry = self.after(min(delay_s, left_s), self._reconnect)
        return None

    async def _reconnect(self) -> None:
        run = self.run
        locate = claims.LocateStarter(self._claim_id, self._password, run.ad["GlobalJobId"])
        try:
            starter = (await self.call(self._startd, locate, claims.StarterLocated, STARTD_TIMEOUT_S)).starter
            if starter is None:
                self.job_done = True
                await self.give_up(Reason("Job not found at execution machine", Hold.ReconnectFailed))
                return
            connection = self.connect(starter)
            connection.send(claims.ReconnectJob(self._claim_id, self.transfer_key))
            await self.receive(connection, claims.Reconnected, STARTD_TIMEOUT_S)
        except ConnectionLost:
            if (giving_up := self._plan_reconnect()) is not None:
                await giving_up
            return
        self.recovering = False
        run.add("NumJobReconnects")
        run.log(codes.RECONNECTED, slot=run.slot, address=run.ad["StartdIpAddr"])
        self._attach(connection)
        await self.reconnected()

    async def deactivate(self, graceful: bool) -> bool:
        """Have the startd end the starter. False if it cannot be told."""
        if ("graceful" if graceful else "forcibly") in self._deactivated:
            return True
        message = claims.DeactivateClaim(
            self._claim_id,
            self._password,
            "job-done" if self.job_done else "graceful" if graceful else "forcibly",
        )
        for attempt in range(1 if self.job_done else DEACTIVATION_TRIES):
            if attempt:
                await self.sleep(DEACTIVATION_PAUSE_S)
            try:
                reply = await self.call(self._startd, message, claims.DeactivateReply, STARTD_TIMEOUT_S)
            except ConnectionLost as lost:
                self.note(f"Could not send DEACTIVATE_CLAIM to the startd: {lost}", self.run.job)
                continue
            self.claim_closing = reply.closing
            self._deactivated.append("graceful" if graceful else "forcibly")
            return True
        return False
