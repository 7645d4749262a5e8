"""What all daemons share: a command port with authorization, and the signals of their master."""

import functools
import operator
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from ... import codes, journal, messages
from ...classads.ads import Ad
from ...classads.evaluation import NO_AD, is_true
from ...classads.foresight import until_poll_s
from ...config.settings import Config
from ...jobs.rule import Rule
from ...messages import Address, Message, admin, directory
from ...world.connection import Connection
from ...world.process import Process
from ...world.timers import NO_TIMER
from . import events
from .authorization import Authorizer, Level
from .kinds import KINDS

DAEMON_NO_RESTART = 99  # the exit status with which a daemon asks to stay off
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


def _shutdown_policy(config: Config) -> list[tuple[messages.Shutdown, Rule]]:
    knobs: dict[messages.Shutdown, str] = {"fast": "DAEMON_SHUTDOWN_FAST", "graceful": "DAEMON_SHUTDOWN"}
    return [
        (how, Rule(knob, value, config.origin(knob)))
        for how, knob in knobs.items()
        if (value := config.expr(knob)) is not None
    ]


class Daemon(Process):
    """A daemon may own parts that handle commands. It names each in `parts`, by attribute and class."""

    parts: ClassVar[dict[str, type]] = {}
    commands: ClassVar[dict[type[Message], tuple[Callable[[Any], Any], Level]]] = {}
    _stopping_itself: messages.Shutdown | None = None
    _wants_restart = True
    _unsent_ad_timer = NO_TIMER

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
        self._launched_at, self._start_time = self.now, self.time()
        self.authorizer: Authorizer = self.parts["authorizer"](self.config)
        super().launch()
        self._watch_unsent_ad(first=True)

    @property
    def collector(self) -> Address:
        return Address(self.host.names.manager.name, "collector")

    def reconfigure(self) -> Any:
        """Called after a reconfig, when `self.config` holds the new values."""

    def shut_down(self, how: messages.Shutdown) -> Any:
        self.exit()

    def _begin_shutdown(self, how: messages.Shutdown, signalled: bool = False) -> Any:
        self.host.journal.add(events.ShutdownBegan(self.now, self.host.name, self.kind, how, signalled))
        return self.shut_down(how)

    def parent_died(self) -> Any:
        """Shut down at the next check for the master: 15 s after the start, then every two minutes."""
        self.after(until_poll_s(self.now, self._launched_at + 15, 120), self._begin_shutdown, "fast")

    def signalled(self, signal: str, *args: Any) -> Any:
        """Handle "reconfig", or "shutdown" with its `Shutdown` mode."""
        if signal == "shutdown":
            return self._begin_shutdown(args[0], signalled=True)
        self.config = self.host.config(self.kind)
        self.host.journal.add(events.ConfigRead(self.now, self.host.name, self.kind))
        self.authorizer = self.parts["authorizer"](self.config)
        self._watch_unsent_ad(first=True)
        return self.reconfigure()

    def own_ad(self, my_type: str) -> Ad:
        """The attributes that every daemon has in its own ad."""
        host = self.host
        return {
            "MyType": my_type,
            "Name": host.fqdn,
            "Machine": host.fqdn,
            "MyAddress": host.sinful,
            "CondorVersion": codes.CONDOR_VERSION,
            "DaemonStartTime": self._start_time,
            "MyCurrentTime": self.time(),
        }

    def has_shutdown_policy(self) -> bool:
        return bool(self.config.derived(_shutdown_policy))

    def obey_shutdown_policy(self, ad: Ad, unseen: str = "") -> None:
        """Evaluate DAEMON_SHUTDOWN and DAEMON_SHUTDOWN_FAST against an ad that is about to be sent."""
        for how, rule in self.config.derived(_shutdown_policy):
            seen = {name: value for name, value in ad.items() if name != unseen}
            if self._stopping_itself not in ("fast", how) and is_true(rule.ask(self.host, seen, NO_AD, "")):
                self.host.journal.add(
                    events.ShutdownPolicyFired(self.now, self.host.name, self.kind, rule.name)
                )
                self.stop_itself(how, restart=False)

    def _watch_unsent_ad(self, first: bool = False) -> None:
        """A daemon whose ad the emulator does not send still evaluates its shutdown policy on time."""
        self._unsent_ad_timer.cancel()
        if (knob := KINDS[self.kind].unsent_ad_interval) and self.config.derived(_shutdown_policy):
            if not first:
                self.obey_shutdown_policy(self.own_ad(self.kind.capitalize()))
            wait_s = 0 if first else self.config.interval(knob)
            self._unsent_ad_timer = self.after(wait_s, self._watch_unsent_ad)

    def stop_itself(self, how: messages.Shutdown, restart: bool = True) -> None:
        """Shut down without the master's order. Unless `restart` is false, the master starts it again."""
        self._wants_restart &= restart
        if self._stopping_itself not in ("fast", how):
            self._stopping_itself = how
            self.post(self._begin_shutdown, how)
            if how == "graceful":
                self.after(self.config.interval("SHUTDOWN_GRACEFUL_TIMEOUT"), self.stop_itself, "fast")

    @command(admin.DaemonOff, "ADMINISTRATOR")
    def _off(self, connection: Connection, message: admin.DaemonOff) -> None:
        connection.send(directory.Acknowledged(), close=True)
        self.stop_itself(message.how)

    def exit(self, status: int = 0, power_cut: bool = False) -> None:
        super().exit(status or (0 if self._wants_restart else DAEMON_NO_RESTART), power_cut)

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
        if self.kind in host.journal.follows:
            self._tell_taken(connection, message)
        return handler_of(self)(connection, message)

    def _tell_taken(self, connection: Connection, message: Message) -> None:
        host, peer = self.host, connection.remote.host.name
        host.journal.add(
            events.CommandTaken(self.now, host.name, self.kind, self.label, message, peer, connection.line)
        )

    async def _slowly(self, handler: Callable[..., Any], connection: Connection, message: Message) -> None:
        await self.work(1)
        if self.kind in self.host.journal.follows:
            self._tell_taken(connection, message)
        if (coroutine := handler(connection, message)) is not None:
            await coroutine
