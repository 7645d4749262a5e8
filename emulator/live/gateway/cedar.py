"""CEDAR's packets, values and ads (reli_sock.cpp, stream.cpp and classad_oldnew.cpp).

A message is one or more packets. A packet is a byte that is 1 on a message's last packet, a 4-byte length,
and the payload. An integer is 8 bytes, and a string ends in a NUL. An ad is a count, that many strings
`Name = expression`, and two strings that are no longer used.
"""

import contextlib
import struct
from collections.abc import Iterator

import trio

from ...classads import ads, old_syntax
from ...classads.ads import Ad, Value

MAX_PACKET_BYTES = 1 << 20  # HTCondor's own limit
MAX_MESSAGE_BYTES = 1 << 26
STALL_S = 20  # real seconds that a client may take to send a message, or to read one
_HEADER = struct.Struct(">BI")
_INTEGER = struct.Struct(">q")
_CHUNK_BYTES = 1 << 16

Item = int | str | Ad


class Hangup(Exception):
    """The connection is over: the client closed it, or the pool's own connection broke."""


class Refusal(Exception):
    """The request is malformed, or asks for what is not built. The text tells the user which."""


class Reader:
    """Reads the values of one message in turn. Each method raises Refusal if the message is malformed."""

    def __init__(self, data: bytes) -> None:
        self._data, self._position = data, 0

    def _take(self, size: int) -> bytes:
        start, self._position = self._position, self._position + size
        if self._position > len(self._data):
            raise Refusal("a message ends too soon")
        return self._data[start : self._position]

    def byte(self) -> int:
        return self._take(1)[0]

    def integer(self) -> int:
        return int(_INTEGER.unpack(self._take(_INTEGER.size))[0])

    def string(self) -> str:
        end = self._data.find(b"\0", self._position)
        if end < 0:
            raise Refusal("a string has no end")
        return _decoded(self._take(end + 1 - self._position)[:-1])

    def rest(self) -> str:
        return _decoded(self._take(len(self._data) - self._position))

    def unparsed_ad(self) -> dict[str, str]:
        """Return the text of each attribute by its name."""
        count, texts = self.integer(), {}
        if count < 0:
            raise Refusal(f"an ad has {count} attributes")
        for _ in range(count):
            name, equals, text = self.string().partition("=")
            if not equals:
                raise Refusal(f"the line {name[:40]!r} of an ad has no value")
            texts[attribute_name(name.strip())] = text.strip()
        self.string()
        self.string()
        return texts

    def ad(self) -> Ad:
        texts = self.unparsed_ad()
        return {ads.SPELLING.get(name.lower(), name): value_of(name, texts[name]) for name in texts}

    def end(self) -> None:
        if self._position < len(self._data):
            raise Refusal(f"a message has {len(self._data) - self._position} bytes too many")


def _decoded(data: bytes) -> str:
    # CEDAR sends a null pointer as this one byte.
    if data == b"\xff":
        return ""
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        near = data[max(0, error.start - 30) : error.end + 10]
        raise Refusal(f"poolemu takes only text in UTF-8, not {near!r}") from error


def attribute_name(name: str) -> str:
    """Return the name, or raise Refusal if no attribute can have it."""
    if not old_syntax.NAME.fullmatch(name):
        raise Refusal(f"{name[:40]!r} is not a valid attribute name")
    return name


def value_of(name: str, text: str) -> Value:
    """Parse the value of the attribute with this name. Raises Refusal."""
    try:
        return old_syntax.read_value(text)
    except ads.ExpressionError as error:
        raise Refusal(f"{name}: {error}") from error


def encode(*items: Item) -> bytes:
    """Return the payload of a message that holds these values."""
    parts = []
    for item in items:
        if isinstance(item, int):
            parts.append(_INTEGER.pack(item))
        elif isinstance(item, str):
            parts.append(item.replace("\0", "").encode() + b"\0")
        else:
            parts.append(encode(len(item), *(f"{name} = {ads.unparse(item[name])}" for name in item), "", ""))
    return b"".join(parts)


def packets(payload: bytes) -> bytes:
    """Return the packets that carry one message."""
    starts = range(0, len(payload) or 1, _CHUNK_BYTES)
    chunks = ((start == starts[-1], payload[start : start + _CHUNK_BYTES]) for start in starts)
    return b"".join(_HEADER.pack(last, len(chunk)) + chunk for last, chunk in chunks)


@contextlib.contextmanager
def _within(seconds: float) -> Iterator[None]:
    try:
        with trio.fail_after(seconds):
            yield
    except trio.TooSlowError as error:
        raise Refusal(f"the client stalled for {seconds:g} s") from error
    except trio.BrokenResourceError as error:
        raise Hangup from error


class Wire:
    """A real connection. Each method raises Hangup if it has closed, and Refusal if the client misbehaves."""

    def __init__(self, stream: trio.abc.Stream) -> None:
        self._stream = stream
        self._buffer = bytearray()

    async def _fill(self) -> None:
        if not (more := await self._stream.receive_some(_CHUNK_BYTES)):
            raise Hangup
        self._buffer += more

    async def _exactly(self, size: int) -> bytes:
        while len(self._buffer) < size:
            await self._fill()
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        return data

    async def receive(self, most_bytes: int = MAX_MESSAGE_BYTES, patience_s: float = 0) -> Reader:
        """Read one whole message. The client has `patience_s` to send it, by default STALL_S."""
        payload, last = bytearray(), False
        with _within(patience_s or STALL_S):
            while not last:
                last, size = _HEADER.unpack(await self._exactly(_HEADER.size))
                if last > 1:
                    raise Refusal("a packet is not in HTCondor's protocol")
                if size > MAX_PACKET_BYTES or len(payload) + size > most_bytes:
                    raise Refusal("a message is too large")
                payload += await self._exactly(size)
        return Reader(bytes(payload))

    async def receive_integer(self) -> int:
        message = await self.receive(_INTEGER.size)
        return message.integer()

    async def receive_ad(self) -> Ad:
        message = await self.receive()
        ad = message.ad()
        message.end()
        return ad

    async def receive_raw(self, size: int) -> bytes:
        """Read a file's bytes, which travel outside any packet."""
        chunks = []
        for start in range(0, size, MAX_PACKET_BYTES):
            with _within(STALL_S):
                chunks.append(await self._exactly(min(MAX_PACKET_BYTES, size - start)))
        return b"".join(chunks)

    async def send(self, *items: Item) -> None:
        """Send these values as one message."""
        await self.send_raw(packets(encode(*items)))

    async def send_raw(self, data: bytes) -> None:
        for start in range(0, len(data), MAX_PACKET_BYTES):
            with _within(STALL_S):
                await self._stream.send_all(data[start : start + MAX_PACKET_BYTES])

    async def watch(self) -> None:
        """Wait until cancelled, but raise Hangup as soon as the client closes the connection."""
        with _within(float("inf")):
            while len(self._buffer) < MAX_PACKET_BYTES:
                await self._fill()
        await trio.sleep_forever()
