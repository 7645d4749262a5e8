"""How a frame's bytes get from one end of a connection to the other, at the moment of its delivery."""

import contextlib
import errno
import resource
import socket
import struct

from ..errors import BadInput, EmulatorError

LOOPBACK = "127.0.0.1"
# Small enough for a socket's buffer, so that a write never waits for the read that follows it.
CHUNK_BYTES = 16 * 1024

Wire = tuple[socket.socket, socket.socket]


class MemoryTransport:
    """A transport that uses no sockets, for pools that would pass the limit on file descriptors."""

    def lease(self) -> Wire | None:
        return None

    def carry(self, wire: Wire, side: int, frame: bytes) -> bytes:
        raise NotImplementedError

    def release(self, wire: Wire) -> None:
        raise NotImplementedError

    def sever(self, wire: Wire, side: int) -> None:
        raise NotImplementedError

    def close(self) -> None:
        pass


class LoopbackTransport(MemoryTransport):
    """A transport with a real TCP connection on loopback for each connection of the pool.

    Those that are closed in an orderly way are reused.
    """

    def __init__(self) -> None:
        self._listener = socket.create_server((LOOPBACK, 0))
        self._free: list[Wire] = []
        self._open: dict[Wire, None] = {}

    def lease(self) -> Wire:
        if self._free:
            return self._free.pop()
        try:
            return self._connect()
        except OSError as error:
            if error.errno not in (errno.EMFILE, errno.ENFILE, errno.EADDRNOTAVAIL):
                raise
            soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
            if error.errno != errno.EMFILE or soft == hard:
                raise BadInput(
                    f"this pool needs more sockets than this machine allows ({error.strerror}; the "
                    f"descriptor limit is {hard}): use --transport memory, which gives the same results"
                ) from error
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
            return self.lease()

    def _connect(self) -> Wire:
        with contextlib.ExitStack() as undo:
            client = undo.enter_context(socket.socket())
            client.connect(self._listener.getsockname())
            while True:
                server, peer = self._listener.accept()
                if peer == client.getsockname():
                    break
                server.close()  # not opened by the pool
            undo.pop_all()
        for end in client, server:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # A reset leaves no port in TIME_WAIT.
            end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self._open[client, server] = None
        return client, server

    def carry(self, wire: Wire, side: int, frame: bytes) -> bytes:
        if len(frame) <= CHUNK_BYTES:
            wire[side].sendall(frame)
            return wire[1 - side].recv(len(frame), socket.MSG_WAITALL)
        starts = range(0, len(frame), CHUNK_BYTES)
        return b"".join(self.carry(wire, side, frame[start : start + CHUNK_BYTES]) for start in starts)

    def release(self, wire: Wire) -> None:
        self._free.append(wire)

    def sever(self, wire: Wire, side: int) -> None:
        """Really close the writer's socket, and have the reader find it closed."""
        del self._open[wire]
        wire[side].close()
        with wire[1 - side] as reader, contextlib.suppress(ConnectionResetError):
            if reader.recv(1):
                raise EmulatorError("a closed socket still held bytes")

    def close(self) -> None:
        for wire in self._open:
            wire[0].close()
            wire[1].close()
        self._open.clear()
        self._listener.close()


TRANSPORTS = {"loopback": LoopbackTransport, "memory": MemoryTransport}
