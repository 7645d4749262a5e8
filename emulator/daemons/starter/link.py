"""The starter's connection to its shadow, and the lease within which a shadow may reconnect."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from ...classads.evaluation import attribute, number
from ...messages import Message, claims
from ...world.connection import Connection
from ...world.process import ConnectionLost, M
from ...world.timers import NO_TIMER
from ..core.daemon import command

if TYPE_CHECKING:
    from .daemon import Starter


class ShadowLink:
    def __init__(self, starter: Starter, connection: Connection) -> None:
        self._starter, self._connection = starter, connection
        self.submit_host: str = connection.remote.host.name
        self.transfer_key = ""
        self._unfinished: Callable[[], None] | None = None
        self._lease = NO_TIMER
        connection.hand_to(starter)

    @property
    def open(self) -> bool:
        return self._connection.open

    def listen(self) -> None:
        self._starter.listen(self._connection, self._starter.hear, self._lost)

    def send(self, message: Message) -> None:
        self._connection.send(message)

    async def call(self, message: Message, reply: type[M], timeout_s: float) -> M | None:
        """Block until the shadow answers. If it does not, the link is lost and the result is None."""
        self.send(message)
        try:
            return await self._starter.receive(self._connection, reply, timeout_s)
        except ConnectionLost:
            self._starter.lost_shadow()
            return None

    def until_done(self, step: Callable[[], None]) -> None:
        """Take a step that needs the shadow: now if it is connected, and again after each reconnect."""
        self._unfinished = step
        if self.open:
            step()

    def close(self) -> None:
        self._connection.close()
        self._lease.cancel()
        self._unfinished = None

    def _lost(self, connection: Connection) -> None:
        self._starter.lost_shadow()

    def await_reconnect(self) -> None:
        starter, connection = self._starter, self._connection
        lease_s = number(attribute(starter.ad, "JobLeaseDuration"))
        left_s = max(0, connection.heard_at + lease_s - starter.now)
        text = f"Lost connection to shadow, waiting {math.ceil(left_s)} secs for reconnect"
        starter.note(text, starter.job)
        self._lease.cancel()
        self._lease = starter.after(left_s, starter.lease_expired)

    @command(claims.ReconnectJob, "WRITE")
    def _reconnect(self, connection: Connection, message: claims.ReconnectJob) -> None:
        starter = self._starter
        if not (starter.accepts_reconnect() and starter.knows_claim(message.password)):
            connection.close()
            return
        self._lease.cancel()
        self._connection.close()
        self._connection, self.transfer_key = connection, message.transfer_key
        connection.on_message, connection.on_close = starter.hear, self._lost
        connection.send(claims.Reconnected())
        if self._unfinished is not None:
            self._unfinished()
