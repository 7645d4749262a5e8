"""A running command: a process of its user's, with standard output, standard error and an exit status."""

from __future__ import annotations

import re
import shlex
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import attrs

from .. import journal
from ..classads.ads import Ad, Value
from ..errors import BadInput
from ..messages import Address, Message, directory, queue
from ..spec import Submission
from ..world.connection import Connection
from ..world.names import HostName
from ..world.process import KILLED, ConnectionLost, M, Process
from .options import Arguments

if TYPE_CHECKING:
    from ..world.host import Host

TIMEOUT_S = 20
JOB_ID = re.compile(r"([0-9]{1,18})(?:\.([0-9]{1,18}))?")


@attrs.frozen
class CommandResult:
    exit: int
    stdout: str
    stderr: str
    valid: bool  # false if it was rightly refused, as for bad usage or a job that does not exist

    @property
    def output(self) -> str:
        return (self.stdout + self.stderr).strip()


class Failure(Exception):
    """Ends a command with exit status 1 and this text on standard error.

    `valid` is true if the request was sound and should have worked, as when a daemon did not answer. It is
    false if the request was rightly refused.
    """

    def __init__(self, text: str, valid: bool = False) -> None:
        super().__init__(text)
        self.valid = valid


CommandBody = Callable[["Tool"], Awaitable[None]]
# A command parses its arguments, raising BadInput if they are wrong, and returns the body to run.
Command = Callable[[Sequence[str]], CommandBody]


class Contact(NamedTuple):
    """A daemon that a command talks to, and what the command says when that fails."""

    host: HostName
    kind: str
    complaint: str = ""


class Tool(Process):
    kind = "tool"

    def __init__(
        self,
        host: Host,
        command: Command,
        argv: Sequence[str],
        user: str,
        cwd: str,
        on_done: Callable[[CommandResult], None],
        submission: Submission | None,
        environment: Mapping[str, str],
    ) -> None:
        super().__init__(host, str(host.serial()))
        self.argv, self.user, self.cwd = argv, user, cwd
        self.submission, self.environment = submission, environment
        self.identity = f"{user}@{host.uid_domain}"
        self.timeout_s: float | None = TIMEOUT_S * max(1, self.config.int("TOOL_TIMEOUT_MULTIPLIER"))
        self._command, self._on_done = command, on_done
        self._started_at = self.now
        self._stdout: list[str] = []
        self._stderr: list[str] = []
        self._status, self._valid = KILLED, True

    @property
    def uid(self) -> int:
        return self.host.users[self.user]

    def write(self, text: str) -> None:
        self._stdout.append(text)

    def warn(self, line: str) -> None:
        self._stderr.append(line + "\n")

    def fail(self, failure: Failure) -> None:
        """Print the failure and set the exit status to 1, without ending the command."""
        self._valid = failure.valid or (self._status == 1 and self._valid)
        self._status = 1
        self.warn(str(failure))

    async def start(self) -> None:
        try:
            if not self.host.up:
                raise Failure(f"{self.host.name} is down")
            if self.user not in self.host.users:
                raise Failure(f"{self.host.name} has no user {self.user}")
            await self._command(self.argv)(self)
        except Failure as failure:
            self.fail(failure)
        except BadInput as error:
            self.fail(Failure(str(error)))
        self._status = max(0, self._status)
        self.exit()

    def died(self) -> None:
        result = CommandResult(self._status, "".join(self._stdout), "".join(self._stderr), self._valid)
        self.host.journal.add(
            journal.CommandRun(
                self.now, self._started_at, self.host.name, self.user, shlex.join(self.argv), result.exit,
                result.output, result.valid,
            )
        )  # fmt: skip
        self._on_done(result)

    # Finding daemons

    def named(self, name: str, kind: str, complaint: str = "") -> HostName:
        """Return the host of the daemon or slot with this name. Raises Failure if there is none."""
        try:
            return self.host.names.find(name.rpartition("@")[2])
        except BadInput as error:
            raise Failure(complaint or f"Can't find address for {kind} {name}") from error

    def schedd_host(self, arguments: Arguments) -> HostName:
        self.check_pool(arguments)
        name = arguments.text("name")
        host = self.named(name, "schedd") if name else self.host.known_as
        if "submit" not in host.roles:
            raise Failure(
                f"Can't find address for schedd {name}" if name else "Can't find address of local schedd"
            )
        return host

    def check_pool(self, arguments: Arguments) -> None:
        name = arguments.text("pool").partition(":")[0]
        if name and self.named(name, "collector") is not self.host.names.manager:
            raise Failure(f"Can't find address for collector {name}")

    # Talking to them

    def open(self, peer: Contact, message: Message) -> Connection:
        connection = self.connect(Address(peer.host.name, peer.kind))
        connection.send(message)
        return connection

    async def reply(self, peer: Contact, connection: Connection, expected: type[M], loss: str = "") -> M:
        """Wait for the next message. `loss` is the real tool's error for a connection that breaks here."""
        try:
            return await self.receive(connection, expected, self.timeout_s)
        except ConnectionLost as lost:
            if connection.connected:
                cause = loss or "SECMAN:2007:Failed to end classad message."
            else:
                cause = f"CEDAR:6001:Failed to connect to {peer.host.sinful}"
            raise Failure("\n".join(filter(None, (peer.complaint, cause))), valid=True) from lost

    async def request(self, peer: Contact, message: Message, expected: type[M]) -> M:
        connection = self.open(peer, message)
        answer = await self.reply(peer, connection, expected)
        connection.close()
        return answer

    async def query_collector(self, kind: directory.AdKind, constraint: Value = True) -> list[Ad]:
        collector = Contact(self.host.names.manager, "collector", "Error: communication error")
        return (await self.request(collector, directory.QueryAds(kind, constraint), directory.Ads)).ads


def job_selection(words: Sequence[str], constraint: Value) -> queue.Selection:
    """Return the selection of jobs named by the job ids, cluster ids and owners on a command line."""
    ids = (id_ for word in words if (id_ := JOB_ID.fullmatch(word)))
    return queue.Selection(
        tuple(".".join(str(int(part)) for part in id_.groups() if part) for id_ in ids),
        tuple(word.partition("@")[0] for word in words if not JOB_ID.fullmatch(word)),
        constraint,
    )
