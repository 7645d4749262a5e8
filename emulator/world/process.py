"""A process of the pool: one Trio task with one inbox, which handles one thing at a time."""

from __future__ import annotations

import contextvars
import math
import sys
import types
from collections.abc import Callable, Coroutine, Generator
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from .. import codes, journal
from ..classads import user_maps
from ..config.user_maps import maps_of
from ..messages import Address, Message
from .connection import Connection
from .kernel import Runner
from .timers import Timer

if TYPE_CHECKING:
    from .host import Host

M = TypeVar("M", bound=Message)
KILLED = -9
_INBOX = object()


class ConnectionLost(Exception):
    """The awaited message will not come: the connection was refused, closed or timed out."""


class Fatal(Exception):
    """HTCondor's EXCEPT: the process logs this and exits with status 4."""


def _same(coroutine: object) -> object:
    return coroutine


class Process(Runner):
    """The base class of daemons, shadows, starters and commands.

    A handler is a plain function that returns None, or a coroutine function. While a coroutine waits, the
    process is blocked, and everything else queues in its inbox. To save a switch of task, whichever task
    holds the baton runs a handler up to its first wait. The process's own task takes it on from there.

    A killed process's task unwinds at some later moment, so no `finally` block may act on the pool.
    """

    __slots__ = (
        "_awaits", "_blocked", "_context", "_inbox", "_running", "_wait_number", "_woken_in_pause", "alive",
        "children", "config", "connections", "host", "identity", "kernel", "label", "on_wake", "parent",
        "paused", "pid", "routine", "salt",
    )  # fmt: skip

    kind: ClassVar[str]

    def __init__(self, host: Host, label: str = "", parent: Process | None = None) -> None:
        super().__init__()
        self.host = host
        self.label = label  # tells one shadow, starter or tool from another
        self.parent = parent
        self.pid = next(host.pids)
        self.kernel = host.kernel
        self.config = host.config(self.kind)
        self.identity = host.spec.identity or sys.intern(f"condor@{host.uid_domain}")
        self.salt = self.kernel.salt(f"{host.name} {self.kind} {label}")
        self.alive = True
        self.paused = False
        self.connections: dict[Connection, None] = {}
        self.children: dict[Process, None] = {}
        self._inbox: list[tuple[Callable[..., Any], tuple[Any, ...]]] = []  # a deque takes 760 bytes
        self._awaits: object = None  # the inbox, a connection or a sleep; None while it has work
        self._wait_number = 0
        self._woken_in_pause = False
        self.on_wake: Callable[[], None] | None = None  # called before the process next acts, or dies
        self.routine: Callable[[], Any] | None = None  # gives a message that it could skip: see `lull`
        self._running = False  # its own task holds the baton
        self._blocked: Coroutine[None, None, None] | None = None  # the handler that waits
        self._context = contextvars.copy_context()  # for the handlers, whichever task calls them

    # What a kind of process overrides

    def start(self) -> Any:
        """Handle the start of the process. This runs before any other handler."""

    def child_exited(self, child: Any, status: int) -> Any:
        """Handle the end of a child. `status` is its exit status, or minus the signal that killed it."""

    def parent_died(self) -> Any:
        """The parent exited or was killed, and left this process running."""

    def signalled(self, signal: str, *args: Any) -> Any:
        """Another process on this host called `signal`."""

    def surroundings_changed(self) -> Any:
        """Handle a change of the host's clock or of its owner's presence, after which a policy may turn at
        another time.
        """

    def died(self) -> None:
        """Clean up as the operating system does when a process ends, whether it exited or was killed."""

    def gone(self) -> None:
        """Let go of memory. The process has died, and none of its handlers is running any more."""

    def accept(self, connection: Connection) -> None:
        raise NotImplementedError

    # Life

    def launch(self) -> None:
        self.host.processes[self] = None
        if self.parent is not None:
            self.parent.children[self] = None
        self._context.run(user_maps.use, self._maps)
        self._inbox.append((self.start, ()))
        self.kernel.nursery.start_soon(self._live, name=self.kind)
        self.paused = self.host.pauses > 0 and self.kind != "tool"
        self._wake()

    def _maps(self) -> tuple[user_maps.UserMap, ...]:
        return self.config.derived(maps_of)

    def needs_baton(self) -> bool:
        """Handle the inbox until it is empty or a handler waits. Only the end of a wait needs the baton."""
        if self._blocked is not None:
            return True
        inbox, run = self._inbox, self._context.run
        try:
            while inbox:
                function, args = inbox.pop(0)
                if (coroutine := run(function, *args)) is None:
                    continue
                if not self.alive:
                    coroutine.close()
                    break
                try:
                    run(coroutine.send, None)
                except StopIteration:
                    continue
                self._blocked = coroutine
                return False
        except Fatal as fatal:
            self._die_of(fatal)
        except Exception as error:
            self.kernel.fail(error, f"the {self.kind} on {self.host.name}")
        if self.alive:
            self._awaits = _INBOX
        return False

    async def _live(self) -> None:
        await self.wait_for_baton()
        while self.alive:
            self._inbox.insert(0, (_same, (self._blocked,)))
            self._running, self._blocked = True, None
            self.needs_baton()
            self._running = False
            if not self.alive:
                self.kernel.next_runner().give_baton()
            elif (runner := self.kernel.next_runner()) is not self:
                await self.pass_baton(runner)
        # These refer back to the process, which would keep it until Python's rare search for garbage.
        self._blocked = self._own_task = self.routine = None
        self._context = contextvars.Context()
        self.gone()

    def _die_of(self, fatal: Fatal) -> None:
        try:
            self.note(f'ERROR "{fatal}"')
            self.exit(codes.EXCEPTION)
        except Exception as error:
            self.kernel.fail(error, f"the {self.kind} on {self.host.name}")

    def _wake(self) -> None:
        self._awaits = None
        if self.on_wake is not None:
            self.on_wake()
        if self.paused:
            self._woken_in_pause = True
        else:
            self.kernel.ready.append(self)

    @property
    def has_work(self) -> bool:
        return bool(self._inbox)

    @property
    def is_waiting(self) -> bool:
        """Whether the process is in no handler, and waits for its inbox."""
        return self._awaits is _INBOX

    def pause(self) -> None:
        self.paused = True
        if self in self.kernel.ready:
            self.kernel.ready.remove(self)
            self._woken_in_pause = True

    def resume(self) -> None:
        self.paused = False
        if self._woken_in_pause:
            self._woken_in_pause = False
            self._wake()

    def exit(self, status: int = 0, power_cut: bool = False) -> None:
        """End the process. A process that calls this on itself must then return without waiting again."""
        if not self.alive:
            return
        if self.on_wake is not None:
            self.on_wake()
        self.alive = self._woken_in_pause = False
        self._awaits = None
        if not self._running:
            self.give_baton()  # only to unwind: it will find itself dead, and pass nothing on
            if self in self.kernel.ready:
                self.kernel.ready.remove(self)
        host = self.host
        del host.processes[self]
        if host.listeners.get(service := self.address.service) is self:
            del host.listeners[service]
        for connection in list(self.connections):
            if power_cut:
                host.network.vanish(connection)
            else:
                connection.close()
        self._inbox.clear()
        self.died()
        if self.kind != "tool":
            host.journal.add(journal.DaemonExited(self.kernel.now, host.name, self.kind, self.label, status))
        if self.parent is not None:
            del self.parent.children[self]
            self.parent.post(self.parent.child_exited, self, status)
        for child in self.children:
            child.parent = None
            child.post(child.parent_died)

    def kill(self) -> None:
        """End the process at once, as SIGKILL does."""
        self.exit(KILLED)

    def signal(self, signal: str, *args: Any) -> None:
        self.post(self.signalled, signal, *args)

    # Time

    @property
    def now(self) -> float:
        """The seconds since the run began. Durations and the journal use this."""
        return self.kernel.now

    def time(self) -> int:
        """Return the Unix time by this host's clock. Ads and expressions use this."""
        return int(self.kernel.now + self.host.offset_s)

    def post(self, function: Callable[..., Any], *args: Any) -> None:
        if self.alive:
            self._inbox.append((function, args))
            if self._awaits is _INBOX:
                self._wake()

    def post_first(self, function: Callable[..., Any], *args: Any) -> None:
        self._inbox.insert(0, (function, args))
        if self._awaits is _INBOX:
            self._wake()

    def at(self, due: float, function: Callable[..., Any]) -> Timer:
        timer = Timer(self, due, function, ())
        timer.call = self.kernel.call_at(due, self.salt, Timer.ring, timer)
        return timer

    def after(self, seconds: float, function: Callable[..., Any], *args: Any) -> Timer:
        timer = Timer(self, self.kernel.now + seconds, function, args)
        timer.call = self.kernel.call_at(timer.due, self.salt, Timer.ring, timer)
        return timer

    async def sleep(self, seconds: float) -> None:
        """Block the process for this long, as slow work does."""
        await self._block_for(self, seconds)

    async def work(self, units: int) -> None:
        """Spend the time that handling this many jobs or ads takes.

        That is none unless a fault has slowed the host.
        """
        if self.host.work_costs and (seconds := self.host.cost_s(self.kind, units)):
            await self.sleep(seconds)

    @types.coroutine
    def _block_for(self, on: object, seconds: float | None) -> Generator[None]:
        self._wait_number += 1
        kernel = self.kernel
        due = math.inf if seconds is None else kernel.now + seconds
        timeout = kernel.call_at(due, self.salt, self._wait_over, self._wait_number)
        self._awaits = on
        yield
        kernel.withdraw(timeout)
        self._wait_number += 1

    def _wait_over(self, number: int) -> None:
        if number == self._wait_number and self._awaits is not None:
            self._wake()

    # Messages

    @property
    def address(self) -> Address:
        return Address(self.host.name, self.kind)

    def connect(self, address: Address) -> Connection:
        """Open a connection without waiting.

        If it is refused, that shows when the connection is next used.
        """
        return self.host.network.dial(self, address.host, address.service)

    def tell(self, address: Address, message: Message) -> None:
        """Send one message and hang up."""
        self.connect(address).send(message, close=True)

    def ask(self, address: Address, message: Message, timeout_s: float, then: Callable[[Any], Any]) -> None:
        """Send a request without blocking. `then` gets the reply, or None if none comes."""

        def finish(connection: Connection, reply: Message | None = None) -> Any:
            timer.cancel()
            if reply is None:
                connection.give_up()
            connection.close()
            return then(reply)

        connection = self.connect(address)
        connection.on_message = connection.on_close = finish
        timer = self.after(timeout_s, finish, connection)
        connection.send(message)

    async def call(self, address: Address, message: Message, reply: type[M], timeout_s: float) -> M:
        """Send a request and block for its reply. Raises ConnectionLost."""
        connection = self.connect(address)
        connection.send(message)
        answer = await self.receive(connection, reply, timeout_s)
        connection.close()
        return answer

    async def receive(self, connection: Connection, expected: type[M], timeout_s: float | None) -> M:
        """Block for the next message. Raises ConnectionLost, and closes the connection, if none comes."""
        if not connection.arrivals and connection.open:
            await self._block_for(connection, timeout_s)
        if not connection.arrivals:
            connection.give_up()
            raise ConnectionLost(connection.ended or "timed out")
        message = connection.arrivals.pop(0)
        assert isinstance(message, expected), message
        return message

    def listen(
        self,
        connection: Connection,
        on_message: Callable[[Connection, Any], Any],
        on_close: Callable[[Connection], Any],
    ) -> None:
        """Handle what comes on the connection from now on, and what has come already."""
        connection.on_message, connection.on_close = on_message, on_close
        for _ in connection.arrivals:
            self.post(self._dispatch, connection)
        if connection.ended:
            self.post(self._dispatch_end, connection)

    def deliver(self, connection: Connection, message: Message) -> None:
        connection.arrivals.append(message)
        if self._awaits is connection:
            self._wake()
        elif connection.on_message is not None:
            self._inbox.append((self._dispatch, (connection,)))
            if self._awaits is _INBOX:
                self._wake()

    def _dispatch(self, connection: Connection) -> Any:
        if connection.arrivals and connection.on_message is not None:
            return connection.on_message(connection, connection.arrivals.pop(0))
        return None

    def deliver_end(self, connection: Connection) -> None:
        if self._awaits is connection:
            self._wake()
        elif connection.on_close is not None or connection.on_message is not None:
            self.post(self._dispatch_end, connection)

    def _dispatch_end(self, connection: Connection) -> Any:
        on_close = connection.on_close
        connection.close()
        return None if on_close is None else on_close(connection)

    def note(self, text: str, job: str = "") -> None:
        """Write a line to this daemon's log."""
        self.host.journal.add(journal.Note(self.kernel.now, self.host.name, self.kind, text, job))
