"""Connections between processes, with TCP's guarantees and its ways of failing.

Frames of one connection arrive in order. Across a cut they wait, as retransmissions do, and arrive when it
heals. An end learns that its peer is unreachable only from TCP keepalives: after TCP_KEEPALIVE_INTERVAL of
silence and five probes, five seconds apart. A lost frame therefore takes the rest of its connection with it.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

import msgspec

from .. import journal, messages
from ..journal.recorder import Journal
from ..messages import Message
from .connection import HUNG_UP, Connection, Holder, Node
from .kernel import Kernel
from .rules import Envelope, Fate, Rule, alterations, apply
from .transport import Frame, MemoryTransport

LATENCY_S = 1 / 1024  # a power of two, so that sums of times are exact
KEEPALIVE_PROBES_S = 5 * 5
CONNECT_TIMEOUT_S = 20
_RETRANSMIT_S = 1
BROKEN_PIPE = "broken pipe"  # why a connection ended, for the side whose last write failed


M = TypeVar("M", bound=Message, covariant=True)


class Sent(msgspec.Struct, Generic[M], frozen=True, gc=False):
    """A message that a process has just sent, as a property overhears it. It may never arrive.

    The message holds its sender's own ads: read them at once, and change nothing.
    """

    at: float
    name: str
    message: M
    source: str  # host names
    destination: str
    sender: str  # "schedd", "shadow", "tool"...
    receiver: str
    label: str  # of a sender that is a shadow, its job's id; of a starter, its slot's, as in "slot1_2"
    identity: str  # who the sender has authenticated as
    line: int  # the same for all messages of one connection, in both directions


Cut = Callable[[str, str], bool]  # whether packets from one host to another are dropped


class Network:
    def __init__(self, kernel: Kernel, log: Journal, transport: MemoryTransport) -> None:
        self.kernel = kernel
        self.delivered = 0
        self.journal = log
        self._transport = transport
        self._uncarried: list[Frame] = []  # they all cross the transport when the first of them is due
        self._hosts: dict[str, Node] = {}
        self._rules: list[Rule] = []
        self._listeners: dict[type[Message], list[Callable[[Sent[Any]], object]]] = {}
        self._lines = itertools.count(1)
        self._cuts: list[Cut] = []
        self._unsteady_cuts = 0
        self._retransmitting = False
        self._waiting: dict[Connection, None] = {}  # ends whose frames stand behind a cut
        self._dialled: dict[Connection, None] = {}

    def attach(self, host: Node) -> None:
        self._hosts[host.name] = host

    def overhear(self, kind: type[Message], listener: Callable[[Sent[Any]], object]) -> None:
        """Call the listener with each message of that kind as it is sent. It must not act on the pool."""
        self._listeners.setdefault(kind, []).append(listener)

    def stop_overhearing(self, kind: type[Message], listener: Callable[[Sent[Any]], object]) -> None:
        if others := [other for other in self._listeners.pop(kind) if other != listener]:
            self._listeners[kind] = others

    @contextlib.contextmanager
    def rule(self, rule: Rule) -> Iterator[None]:
        """Apply the rule to every message that is sent until the block ends."""
        self._rules.append(rule)
        try:
            yield
        finally:
            self._rules.remove(rule)

    @contextlib.contextmanager
    def cut(self, cut: Cut, steady: bool = False) -> Iterator[None]:
        """Drop the packets that `cut` names, until the block ends.

        A cut in either direction stops a TCP connection. While frames wait behind it, it is asked again
        each second, since it may read the clock. One that is `steady` changes only in a timer of the pool.
        """
        self._cuts.append(cut)
        self._unsteady_cuts += not steady
        self._plan_retransmission()
        self.reachability_changed()
        try:
            yield
        finally:
            self._cuts.remove(cut)
            self._unsteady_cuts -= not steady
            self.reachability_changed()

    @property
    def has_rules(self) -> bool:
        return bool(self._rules)

    def _reachable(self, a: Node, b: Node) -> bool:
        if not (a.up and b.up):
            return False
        return (
            a is b
            or not self._cuts
            or not any(cut(a.name, b.name) or cut(b.name, a.name) for cut in self._cuts)
        )

    def cuts_changed(self) -> None:
        if self._cuts:
            self.reachability_changed()

    def _plan_retransmission(self) -> None:
        if self._unsteady_cuts and self._waiting and not self._retransmitting:
            self._retransmitting = True
            self.kernel.call_at(self.kernel.now // 1 + _RETRANSMIT_S, 0, self._retransmit)

    def _retransmit(self) -> None:
        self._retransmitting = False
        self._release_frames()
        self._plan_retransmission()

    def _release_frames(self) -> None:
        for end in list(self._waiting):
            if self._reachable(end.host, end._peer.host):
                del self._waiting[end]
                frames, end.blocked = end.blocked or [], None
                for frame, last in frames:
                    self._arrive(end, frame, last)

    def reachability_changed(self) -> None:
        self._release_frames()
        for end in list(self._dialled):
            if not self._reachable(end.host, end._peer.host):
                self._start_probing(end)
                self._start_probing(end._peer)

    def dial(self, process: Holder, host: str, service: str) -> Connection:
        near = Connection(self, process.host, process.kind, 0)
        far = Connection(self, self._hosts[host], service.partition("#")[0], 1)
        far.port = service
        near._peer, far._peer = far, near
        near.line = far.line = next(self._lines)
        near.owner, near.identity = process, process.identity
        process.connections[near] = self._dialled[near] = None
        return near

    def send(
        self, end: Connection, message: Message | None, last: bool, brief: Message | None = None
    ) -> None:
        owner = end.owner
        salt = owner.salt if owner is not None else 0
        if message is not None and type(message) in self._listeners:
            self._tell_listeners(end, message, self.kernel.now)
        if last:
            self._close(end)
        if end.ended:
            return
        when = self.kernel.now + LATENCY_S
        fate = None
        if message is not None and self._rules:
            peer = end._peer
            envelope = Envelope(
                messages.name_of(message), message, end.host.name, peer.host.name, end.service, peer.service
            )
            message, delay_s, fate = apply(tuple(self._rules), envelope)
            when += delay_s
            if message is not envelope.message:
                for altered in alterations(self.kernel.now, envelope, message):
                    self.journal.add(altered)
        # A frame must not overtake one that was delayed, or that a previous holder of this end sent.
        if when <= end.ready_at:
            when = end.ready_at + 2**-20
        end.ready_at = when
        if fate is None:
            frame = None
            if message is not None:
                frame = Frame(messages.encode(message if brief is None else brief))
                self._uncarried.append(frame)
            self.kernel.call_at(when, salt, self._arrive, end, frame, last)
        else:
            self.kernel.call_at(when, salt, self._suffer, end, message, fate)

    def _tell_listeners(self, end: Connection, message: Message, at: float) -> None:
        owner, peer = end.owner, end._peer
        sent = Sent(
            at, messages.name_of(message), message, end.host.name, peer.host.name,
            end.service, peer.service, owner.label if owner else "", end.identity, end.line,
        )  # fmt: skip
        for listener in self._listeners.get(type(message), ()):
            listener(sent)

    def undisturbed_peer(self, end: Connection, kinds: Iterable[type[Message]]) -> Holder | None:
        """Return who holds the other end, if the line is sound and nothing would notice such messages."""
        if self._rules or self._cuts or self.journal.wants_messages or end.closed:
            return None
        for side in end, end._peer:
            if not side.open or side.silent or side.blocked is not None or side.ready_at > self.kernel.now:
                return None
        return end._peer.owner if self._listeners.keys().isdisjoint(kinds) else None

    def fetch_missed(self, end: Connection, message: Message, due: float) -> Message:
        """Carry to this end a message that its peer skipped, as if it had arrived at `due`."""
        frame, peer = Frame(messages.encode(message)), end._peer
        self._tell_listeners(peer, message, due - LATENCY_S)
        self._uncarried.append(frame)
        self._carry()
        self.delivered += 1
        peer.ready_at = end.heard_at = peer.heard_at = due
        found: Message = messages.decode(frame.data)
        return found

    def send_missed(self, end: Connection, message: Message, due: float, salt: int) -> None:
        """Have a message that its peer skipped arrive at this end at `due`, which is yet to come."""
        self._tell_listeners(end._peer, message, due - LATENCY_S)
        end._peer.ready_at = due
        self._uncarried.append(frame := Frame(messages.encode(message)))
        self.kernel.call_at(due, salt, self._arrive, end._peer, frame, False)

    def _carry(self) -> None:
        self._transport.carry(self._uncarried)
        self._uncarried.clear()

    def _close(self, end: Connection) -> None:
        end.closed = True
        end.on_message = end.on_close = None
        if end.owner is not None:
            end.owner.connections.pop(end, None)
            end.owner = None
            end.arrivals.clear()
        if end.ended == HUNG_UP and (peer := end._peer).closed and not peer.ended:
            # Nothing is left to cross. The ends must not keep each other until a search for garbage.
            peer.ended = HUNG_UP
            del peer._peer

    def vanish(self, end: Connection) -> None:
        """Close an end whose host has lost power.

        No FIN is sent, and whatever reaches the host later is reset.
        """
        self._close(end)
        end.silent = True

    def _suffer(self, end: Connection, message: Message, fate: Fate) -> None:
        if end.silent or end.ended:
            return
        self._record(end, message, 0, fate.value)
        if fate is Fate.LOSE:
            end.silent = end._peer.silent = True
            self._start_probing(end)
            self._start_probing(end._peer)
            return
        self._transport.sever()
        self._end(end._peer, HUNG_UP)
        self._end(end, BROKEN_PIPE)

    def _arrive(self, end: Connection, frame: Frame | None, last: bool) -> None:
        peer = end._peer
        if end.silent or peer.ended:
            return
        if end.blocked is not None or (
            (self._cuts or not peer.host.up) and not self._reachable(end.host, peer.host)
        ):
            if end.blocked is None:
                end.blocked = []
                self._waiting[end] = None
                self._plan_retransmission()
                if peer.accepted:
                    self._start_probing(end)
                else:
                    self._probe(end, self.kernel.now + CONNECT_TIMEOUT_S)
            end.blocked.append((frame, last))
            return
        if peer.closed:
            if peer.silent:
                self._end(end, "reset by peer")
            if last:
                self._retire(end)
            return
        if not peer.accepted:
            listener = peer.host.listeners.get(peer.port)
            if listener is None or frame is None:
                peer.closed = True
                self._end(end, "connection refused")
                return
            peer.accepted = True
            listener.accept(peer)
        if frame is not None:
            if not frame.carried:
                self._carry()
            message = messages.decode(frame.data)
            self.delivered += 1
            end.heard_at = peer.heard_at = self.kernel.now
            if self.journal.wants_messages:
                self._record(end, message, len(frame.data), "delivered")
            assert peer.owner is not None
            peer.owner.deliver(peer, message)
        if last:
            self._end(peer, HUNG_UP)

    def _record(self, end: Connection, message: Message, size: int, fate: str) -> None:
        peer = end._peer
        self.journal.add(
            journal.MessageSent(
                self.kernel.now, end.host.name, end.service, peer.host.name, peer.service,
                messages.name_of(message), size, fate, end.line, message.complaint(),
            )
        )  # fmt: skip

    def _end(self, end: Connection, why: str) -> None:
        if not end.ended:
            end.ended = why
            if not end.closed and end.owner is not None:
                end.owner.deliver_end(end)
        if end._peer.closed or end._peer.ended or not end._peer.accepted:
            self._retire(end)

    def _retire(self, end: Connection) -> None:
        self._dialled.pop(end._peer if end.side else end, None)

    def _start_probing(self, end: Connection) -> None:
        if end.ended or not end.accepted:
            return
        idle_s = end.owner.config.int("TCP_KEEPALIVE_INTERVAL") if end.owner else 0
        if idle_s <= 0:
            idle_s = 7200  # the kernel's own default
        now = self.kernel.now
        first_probe_at = now + idle_s - (now - end.heard_at) % idle_s
        self.kernel.call_at(first_probe_at, 0, self._probe, end, first_probe_at + KEEPALIVE_PROBES_S)

    def _probe(self, end: Connection, give_up_at: float) -> None:
        if end.ended:
            return
        now, peer = self.kernel.now, end._peer
        lost = end.silent and peer.silent
        if not lost and self._reachable(end.host, peer.host):
            if peer.silent:
                self._end(end, "reset by peer")
        elif now < give_up_at:
            self.kernel.call_at(now + 5, 0, self._probe, end, give_up_at)
        else:
            end.silent = True
            self._waiting.pop(end, None)
            self._end(end, "timed out")
            if not lost and not peer.closed:
                self._start_probing(peer)
