"""How the frames of a pool get from their senders to their receivers."""

import contextlib
import io
import operator
import socket
import struct
from collections.abc import Sequence

import msgspec

from ..errors import EmulatorError

LOOPBACK = "127.0.0.1"
# Small enough for a socket's buffer, so that a write never waits for the read that follows it.
CHUNK_BYTES = 16 * 1024

Wire = tuple[socket.socket, socket.socket]  # the end that writes, and the end that reads


_data_of = operator.attrgetter("data")


class Frame(msgspec.Struct, gc=False):
    """One encoded message. Once it is `carried`, `data` is what the transport read."""

    data: bytes
    carried: bool = False


class MemoryTransport:
    """A transport that uses no sockets."""

    def carry(self, frames: Sequence[Frame]) -> None:
        for frame in frames:
            frame.carried = True

    def sever(self) -> None:
        pass

    def close(self) -> None:
        pass


class LoopbackTransport(MemoryTransport):
    """A transport with a real TCP connection on loopback, which all connections of the pool share."""

    def __init__(self) -> None:
        self._listener = socket.create_server((LOOPBACK, 0))
        self._wire: Wire | None = None

    def wire(self) -> Wire:
        if self._wire is None:
            self._wire = self._connect()
        return self._wire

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
        return client, server

    def carry(self, frames: Sequence[Frame]) -> None:
        """Write the frames to the socket together, and read them at its other end."""
        read = io.BytesIO(self._cross(b"".join(map(_data_of, frames)))).read
        for frame in frames:
            frame.data = read(len(frame.data))
            frame.carried = True

    def _cross(self, data: bytes) -> bytes:
        if len(data) > CHUNK_BYTES:
            starts = range(0, len(data), CHUNK_BYTES)
            return b"".join([self._cross(data[start : start + CHUNK_BYTES]) for start in starts])
        writer, reader = self.wire()
        writer.sendall(data)
        return reader.recv(len(data), socket.MSG_WAITALL)

    def sever(self) -> None:
        """Really close the writer's socket, and have the reader find it closed."""
        (writer, reader), self._wire = self.wire(), None
        writer.close()
        with reader, contextlib.suppress(ConnectionResetError):
            if reader.recv(1):
                raise EmulatorError("a closed socket still held bytes")

    def close(self) -> None:
        for end in *(self._wire or ()), self._listener:
            end.close()


TRANSPORTS = {"loopback": LoopbackTransport, "memory": MemoryTransport}
