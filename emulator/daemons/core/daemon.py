"""What all daemons share: a command port with authorization, and the signals of their master."""

import functools
import operator
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from ... import journal, messages
from ...classads.foresight import until_poll_s
from ...messages import Address, Message
from ...world.network import Connection
from ...world.process import Process
from .authorization import Authorizer, Level

F = TypeVar("F", bound=Callable[..., Any])


def command(message: type[Message], level: Level) -> Callable[[F], F]:
    """Make a method `(self, connection, message)` the handler of a command, for peers allowed that level."""

    def register(method: F) -> F:
        method.handles = (message, level)  # type: ignore[attr-defined]
        return method

    return register


@functools.cache
def commands_of(owner: type) -> dict[type[Message], tuple[str, Level]]:
    """The commands that a daemon's class, or a part's, handles: each method's name, and its level."""
    return {
        method.handles[0]: (name, method.handles[1])
        for base in reversed(owner.__mro__)
        for name, method in vars(base).items()
        if hasattr(method, "handles")
    }


class Daemon(Process):
    """A daemon may own parts that handle commands. It names each in `parts`, by attribute and class."""

    parts: ClassVar[dict[str, type]] = {}
    commands: ClassVar[dict[type[Message], tuple[Callable[[Any], Any], Level]]] = {}

    def __init_subclass__(cls) -> None:
        cls.parts = {"authorizer": Authorizer} | cls.parts
        owners: dict[str, type] = {f"{name}.": part for name, part in cls.parts.items()} | {"": cls}
        cls.commands = {
            message: (operator.attrgetter(path + name), level)
            for path, owner in owners.items()
            for message, (name, level) in commands_of(owner).items()
        }

    def launch(self) -> None:
        self.host.listeners[self.address.service] = self
        self.host.journal.add(journal.DaemonStarted(self.now, self.host.name, self.kind, self.label))
        self._launched_at = self.now
        self.authorizer: Authorizer = self.parts["authorizer"](self.config)
        super().launch()

    @property
    def collector(self) -> Address:
        return Address(self.host.names.manager.name, "collector")

    def reconfigure(self) -> Any:
        """Called after a reconfig, when `self.config` holds the new values."""

    def shut_down(self, how: messages.Shutdown) -> Any:
        self.exit()

    def parent_died(self) -> Any:
        """Shut down at the next check for the master: 15 s after the start, then every two minutes."""
        self.after(until_poll_s(self.now, self._launched_at + 15, 120), self.shut_down, "fast")

    def signalled(self, signal: str, *args: Any) -> Any:
        """Handle "reconfig", or "shutdown" with its `Shutdown` mode."""
        if signal == "shutdown":
            return self.shut_down(*args)
        self.config = self.host.config(self.kind)
        self.authorizer = self.parts["authorizer"](self.config)
        return self.reconfigure()

    def knows_claim(self, claim_id: str) -> bool:
        """Whether the claim id is a match password that this daemon honours."""
        return False

    def accept(self, connection: Connection) -> None:
        connection.hand_to(self)
        connection.identity = self.identity
        connection.on_message = self._on_command

    def _on_command(self, connection: Connection, message: Message) -> Any:
        handler_of, level = self.commands[type(message)]
        peer, host = connection.remote, self.host
        password = getattr(message, "password", "")
        if password and self.config.bool("SEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION"):
            by_password = self.knows_claim(password)
        else:
            by_password = False
        # The daemons of one master share a security session, to which the lists do not apply.
        in_family = (
            peer.host is host.known_as
            and peer.service != "tool"
            and self.config.bool("SEC_USE_FAMILY_SESSION")
        )
        listed = None if in_family else self.authorizer.check(level, peer.identity, peer.host, by_password)
        knob, refusal = listed or ("", None)
        name = messages.name_of(message)
        for guard in host.command_guards:
            refusal = refusal or guard(name)
        if refusal or host.journal.wants_commands:
            host.journal.add(
                journal.CommandReceived(
                    self.now, host.name, self.kind, name, level, peer.host.name, peer.identity,
                    by_password or in_family, refusal or "", knob,
                )
            )  # fmt: skip
        if refusal:
            connection.close()
            return None
        if host.work_costs:
            return self._slowly(handler_of(self), connection, message)
        return handler_of(self)(connection, message)

    async def _slowly(self, handler: Callable[..., Any], connection: Connection, message: Message) -> None:
        await self.work(1)
        if (coroutine := handler(connection, message)) is not None:
            await coroutine
