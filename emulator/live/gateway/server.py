"""The gateway's port: it accepts real connections, and gives each to the handler of its command."""

import contextlib
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Self

import trio

from ...errors import BadInput
from ...world.names import HostName
from . import actions, handshake, qmgmt, queries, spooling
from .cedar import Hangup, Refusal, Wire
from .config import write_client_config
from .numbers import command_name
from .relay import Backend, Client

MAX_STRANGERS = 128  # connections that have yet to authenticate
_PORT_TRIES = 20


async def _nothing(client: Client) -> None:
    """Serve a client that wants only the handshake."""


_SCHEDD_HANDLERS: dict[int, Callable[[Client], Awaitable[None]]] = {
    421: actions.reschedule,
    478: actions.act_on_jobs,
    515: queries.query_history,
    516: queries.query_jobs,
    519: queries.query_jobs,
    qmgmt.QMGMT_READ: qmgmt.manage_queue,
    qmgmt.QMGMT_WRITE: qmgmt.manage_queue,
    spooling.SPOOL_JOB_FILES: spooling.spool,
    spooling.TRANSFER_DATA: spooling.retrieve,
    handshake.DC_AUTHENTICATE: _nothing,
}
_HANDLERS = _SCHEDD_HANDLERS | dict.fromkeys(queries.COLLECTOR_COMMANDS, queries.query_collector)


class Gateway:
    """A context manager that holds a loopback port. `folder` must be one that only its owner can enter."""

    def __init__(self, backend: Backend, folder: Path) -> None:
        self._backend, self._folder = backend, folder
        self._sockets = contextlib.ExitStack()
        self._strangers: dict[trio.CancelScope, None] = {}

    def __enter__(self) -> Self:
        self._proofs = self._folder / "authentication"
        self._proofs.mkdir(0o700)
        self._listen()
        self.config = write_client_config(self._backend.host, self._folder, self.port)  # for CONDOR_CONFIG
        return self

    def __exit__(self, *_: object) -> None:
        self._sockets.close()

    def _listen(self) -> None:
        """Take a TCP port and its UDP twin, because condor_release sends a datagram to the same number."""
        for _ in range(_PORT_TRIES):
            self._listener = self._sockets.enter_context(socket.socket())
            datagrams = self._sockets.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            try:
                self._listener.bind(("127.0.0.1", 0))
                self.port: int = self._listener.getsockname()[1]
                datagrams.bind(("127.0.0.1", self.port))
                self._listener.listen(socket.SOMAXCONN)
                return
            except OSError as error:
                self._sockets.close()
                cause = error.strerror
        raise BadInput(f"the live pool cannot listen on 127.0.0.1: {cause}")

    async def serve(self) -> None:
        """Serve clients until cancelled."""
        with trio.socket.from_stdlib_socket(self._listener) as listener:
            await trio.serve_listeners(self._answer, [trio.SocketListener(listener)])

    async def _answer(self, stream: trio.SocketStream) -> None:
        try:
            await self._converse(Wire(stream))
        except Hangup:
            pass
        except Refusal as refusal:
            self._backend.on_refusal(str(refusal))

    async def _authenticate(self, wire: Wire) -> handshake.Greeting:
        """Run the handshake. If too many are under way, end the oldest, so that idle ones lock nobody out."""
        if len(self._strangers) >= MAX_STRANGERS:
            oldest = next(iter(self._strangers))
            del self._strangers[oldest]
            oldest.cancel()
        with trio.CancelScope() as scope:
            self._strangers[scope] = None
            try:
                return await handshake.authenticate(wire, self._proofs, self.port)
            finally:
                self._strangers.pop(scope, None)
        raise Hangup

    async def _converse(self, wire: Wire) -> None:
        command, alias = await self._authenticate(wire)
        dialled = self._dialled(alias)
        client = Client(wire, self._backend, command, dialled, self.port)
        refusal = ""
        if command not in _HANDLERS:
            refusal = f"poolemu does not have the command {command_name(command)} of HTCondor's wire protocol"
        elif command in _SCHEDD_HANDLERS and "submit" not in dialled.roles:
            refusal = f"{dialled.fqdn} has no schedd"
        await handshake.conclude(wire, client.identity, refusal)
        if refusal:
            raise Refusal(refusal)
        await _HANDLERS[command](client)

    def _dialled(self, alias: str) -> HostName:
        """Return the host that an address names, by default the client's own."""
        host = self._backend.host
        with contextlib.suppress(BadInput):
            return host.names.find(alias)
        return host.known_as
