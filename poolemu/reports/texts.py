"""Several text files that grow side by side, and may together be too large for memory."""

from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

from ..emulator.storage.shelf import Shelf

N = TypeVar("N", bound=Hashable)
_PIECE_BYTES = 2**14


class Text:
    """One of them. It has enough of a file's methods for a logger to write to it."""

    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        self._pieces: list[int] = []
        self._tail = bytearray()

    def write(self, text: str) -> None:
        self._tail += text.encode()
        if len(self._tail) > _PIECE_BYTES:
            self._pieces.append(self._shelf.append(bytes(self._tail)))
            self._tail.clear()

    def flush(self) -> None:
        """Do nothing, since a reader already sees all that was written."""

    def __iter__(self) -> Iterator[bytes]:
        yield from map(self._shelf.__getitem__, self._pieces)
        yield bytes(self._tail)


class Texts(dict[N, Text], Generic[N]):
    """Texts by name. Each is begun when it is first asked for."""

    def __init__(self) -> None:
        self._shelf = Shelf()

    def __missing__(self, name: N) -> Text:
        self[name] = Text(self._shelf)
        return self[name]
