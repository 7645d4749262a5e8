"""One end of a connection, as the process that holds it sees it. `network.py` carries its messages."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import msgspec

from .. import journal
from ..config.settings import Config
from ..messages import Message
from .names import HostName
from .transport import Frame

if TYPE_CHECKING:
    from .network import Network

HUNG_UP = "closed by peer"


class Node(Protocol):
    """What the network needs of a host."""

    name: str
    known_as: HostName
    up: bool

    @property
    def listeners(self) -> Mapping[str, Holder]: ...


class Holder(Protocol):
    """What the network needs of a process that holds connections."""

    kind: ClassVar[str]
    identity: str
    label: str
    pid: int
    salt: int
    config: Config
    connections: dict[Connection, None]

    @property
    def host(self) -> Node: ...
    def accept(self, connection: Connection) -> None: ...
    def deliver(self, connection: Connection, message: Message) -> None: ...
    def deliver_end(self, connection: Connection) -> None: ...


class Remote(msgspec.Struct, frozen=True, gc=False):
    """All that a process can know of the other end of a connection."""

    host: HostName
    service: str  # the kind of process
    identity: str  # who it has authenticated as: user@domain
    pid: int  # 0 if no process holds that end


class Connection:
    """One end of a connection. The process that holds it sets `on_message` and `on_close`, or receives."""

    __slots__ = (
        "_peer",
        "accepted",
        "arrivals",
        "blocked",
        "closed",
        "ended",
        "heard_at",
        "host",
        "identity",
        "line", "network",
        "on_close",
        "on_message",
        "owner",
        "port",
        "ready_at",
        "service",
        "side",
        "silent",
    )  # fmt: skip

    def __init__(self, network: Network, host: Node, service: str, side: int) -> None:
        self.network = network
        self.host = host
        self.service = self.port = service  # the kind of process at this end, and where it listens
        self.side = side  # 0 dialled, 1 was dialled
        self.owner: Holder | None = None
        self._peer = self
        self.identity = ""  # who the process at this end has authenticated as
        self.on_message: Callable[[Connection, Any], Any] | None = None
        self.on_close: Callable[[Connection], Any] | None = None
        self.arrivals: list[Message] = []
        self.accepted = side == 0
        self.closed = False  # by its holder
        self.ended = ""  # why the other end is gone
        self.silent = False  # nothing from this end will ever arrive again
        self.blocked: list[tuple[Frame | None, bool]] | None = None
        self.ready_at = self.heard_at = network.kernel.now
        self.line = 0

    @property
    def open(self) -> bool:
        return not self.closed and not self.ended

    @property
    def remote(self) -> Remote:
        peer = self._peer
        return Remote(peer.host.known_as, peer.service, peer.identity, peer.owner.pid if peer.owner else 0)

    @property
    def connected(self) -> bool:
        """Whether a process at the other end ever accepted the connection."""
        return self._peer.accepted

    def send(self, message: Message, close: bool = False) -> None:
        """Send a message. Like a write to a socket, this does not tell whether the peer is still there."""
        if not self.closed:
            self.network.send(self, message, close)

    @property
    def is_faithful(self) -> bool:
        """Whether no fault could read or change a message that is sent now."""
        return not self.network.has_rules

    def send_briefly(self, message: Message, brief: Message) -> None:
        """Send `brief`, from which the peer can make the whole message. Properties overhear the whole.

        The connection must be faithful.
        """
        if not self.closed:
            self.network.send(self, message, False, brief)

    def close(self) -> None:
        if not self.closed:
            self.network.send(self, None, True)

    def give_up(self) -> None:
        """Close the connection, because the message that its holder waited for has not come."""
        if self.network.journal.detailed and not self.closed and self.ended != HUNG_UP:
            peer, why = self._peer, self.ended or "timed out"
            ends = self.host.name, self.service, peer.host.name, peer.service
            self.network.journal.add(journal.ReplyMissed(self.network.kernel.now, *ends, self.line, why))
        self.close()

    def hand_to(self, process: Holder) -> None:
        """Let another process on this host inherit the connection."""
        if self.owner is not None:
            self.owner.connections.pop(self, None)
        self.owner, self.service = process, process.kind
        self.on_message = self.on_close = None
        process.connections[self] = None
