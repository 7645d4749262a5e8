"""Carries a real client's request into the pool.

Each exchange with a daemon is made by a process on the client's host, of the same kind as a command. It is
journalled and recorded under the command line that sends the same messages, which is what a replay runs.
"""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import trio

from ...commands.tool import TIMEOUT_S, CommandBody, CommandResult, Failure, Tool
from ...config.languages.sandbox import Sandbox
from ...messages import Address, Message, name_of
from ...spec import Submission
from ...world.connection import Connection
from ...world.host import Host
from ...world.names import HostName
from ...world.process import M
from ...world.timers import NO_TIMER
from ..clock import PacedClock
from .cedar import Hangup, Refusal, Wire


class Backend(NamedTuple):
    """What the gateway needs of a live pool."""

    host: Host  # where real clients appear to run
    user: str  # their account there
    clock: PacedClock
    sandbox: Sandbox  # reads the digest of a late materialization
    submit_numbers: Iterator[int]  # to tell apart the submits in a recording
    on_command: Callable[[float, Sequence[str]], None]  # gets each exchange's second and command line
    on_submit: Callable[[Sequence[str], Submission], None]  # gets the jobs of a submit's command line
    on_refusal: Callable[[str], None]  # gets the reason for each request that is refused


class _Relay(Tool):
    """A command that sends the messages it is given. It passes on each reply, or None if none will come."""

    def __init__(
        self, backend: Backend, argv: Sequence[str], daemon: Address, hear: Callable[[Message | None], None]
    ) -> None:
        def ended(result: CommandResult) -> None:
            hear(None)

        super().__init__(backend.host, _no_body, argv, backend.user, "/", ended, None, {})
        self._daemon, self._hear = daemon, hear
        self._connection: Connection | None = None
        self._timer = NO_TIMER

    async def start(self) -> None:
        if not self.host.up:
            self.finish(Failure(f"{self.host.name} is down"))

    def forward(self, message: Message, timeout_s: float | None) -> None:
        if self._connection is None:
            self._connection = self.connect(self._daemon)
            self.listen(self._connection, self._replied, lambda _: self._hear(None))
        if timeout_s is not None:
            self._timer = self.after(timeout_s, self._hear, None)
        self._connection.send(message)

    def _replied(self, connection: Connection, message: Message) -> None:
        self._timer.cancel()
        self._hear(message)

    def finish(self, failure: Failure | None) -> None:
        if failure is not None:
            self.fail(failure)
        self._status = max(0, self._status)
        self.exit()


def _no_body(argv: Sequence[str]) -> CommandBody:
    raise AssertionError("a relay is driven by its client")


class Exchange:
    """One connection to a daemon of the pool, as the task that serves the real client uses it."""

    def __init__(
        self, backend: Backend, wire: Wire, argv: Sequence[str], daemon: Address, timeout_s: float | None
    ) -> None:
        self.failure: Failure | None = None  # how the exchange went wrong, for the journal
        self._clock, self._wire, self._timeout_s = backend.clock, wire, timeout_s
        self._replies: deque[Message | None] = deque()
        self._waiting = trio.CancelScope()
        self._client_speaks_next = False

        def start() -> None:
            backend.on_command(backend.host.kernel.now, argv)
            self._relay = _Relay(backend, argv, daemon, self._hear)
            self._relay.launch()

        self._clock.soon(start)

    def _hear(self, reply: Message | None) -> None:
        if self._client_speaks_next:
            self.await_client()
        self._replies.append(reply)
        self._waiting.cancel()

    def tell(self, message: Message) -> None:
        """Send a message without waiting for a reply."""
        if self._client_speaks_next:
            self.await_client()
        self._client_speaks_next = False
        self._clock.soon(lambda: self._clock.end_grace(self))
        self._clock.soon(lambda: self._relay.post(self._relay.forward, message, self._timeout_s))

    async def ask(self, message: Message, expected: type[M], client_speaks_next: bool = False) -> M:
        """Send a message and return the reply. Raises Hangup if none comes, or if the client leaves.

        With `client_speaks_next`, the daemon waits for the real client after its reply.
        """
        self.tell(message)
        self._client_speaks_next = client_speaks_next
        if not self._replies:
            with trio.CancelScope() as self._waiting:
                await self._wire.watch()
        reply = self._replies.popleft()
        if reply is None:
            self.failure = Failure(f"No reply came to {name_of(message)}", valid=True)
            raise Hangup
        assert isinstance(reply, expected), reply
        return reply

    def await_client(self) -> None:
        """Keep a fast clock at real time for a while, so that the daemon does not give up on the client."""
        self._clock.end_grace(self)
        self._clock.begin_grace(self)

    def close(self) -> None:
        self._client_speaks_next = False
        self._clock.end_grace(self)
        self._clock.soon(lambda: self._relay.post(self._relay.finish, self.failure))


class Client(NamedTuple):
    """An authenticated real connection."""

    wire: Wire
    backend: Backend
    command: int
    schedd: HostName  # the host of the schedd that it dialled
    port: int  # of the gateway

    @property
    def identity(self) -> str:
        return f"{self.backend.user}@{self.backend.host.uid_domain}"

    @property
    def timeout_s(self) -> float:
        """The pool's seconds after which a real client gives up on a schedd's reply to a query or action."""
        return TIMEOUT_S * max(1, self.backend.host.config("tool").int("TOOL_TIMEOUT_MULTIPLIER"))

    @contextlib.contextmanager
    def exchange(self, argv: Sequence[str], daemon: Address, timeout_s: float | None) -> Iterator[Exchange]:
        """Open a connection to a daemon. `argv` is the command line that would send the same messages."""
        exchange = Exchange(self.backend, self.wire, argv, daemon, timeout_s)
        try:
            yield exchange
        except (Hangup, Refusal) as error:
            exchange.failure = exchange.failure or Failure(str(error) or "The client closed its connection")
            raise
        finally:
            exchange.close()

    def with_schedd(
        self, argv: Sequence[str], timeout_s: float | None
    ) -> contextlib.AbstractContextManager[Exchange]:
        """Open a connection to the schedd that the client dialled. Without a timeout, it waits for ever."""
        named = [] if self.schedd is self.backend.host.known_as else ["-name", self.schedd.fqdn]
        return self.exchange([*argv, *named], Address(self.schedd.name, "schedd"), timeout_s)


def address_for(fqdn: str, port: int) -> str:
    """Return the address at which real clients reach the daemons of this host."""
    return f"<127.0.0.1:{port}?alias={fqdn}&noUDP>"
