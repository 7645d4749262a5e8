"""Storage for what a long run has left behind, which moves to a temporary file once it grows."""

import contextlib
import functools
import os
import tempfile
import weakref
from array import array
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any, TypedDict

import msgspec

from ..errors import BadInput

_BUFFER_BYTES = 2**20


encode = msgspec.msgpack.Encoder().encode


@functools.cache
def decoder_of(names: tuple[str, ...]) -> Callable[[bytes], Any]:
    """Return a function that decodes only these keys of a dict, which is faster; or with none, all."""
    some = TypedDict("some", dict.fromkeys(names, Any), total=False)  # type: ignore[misc]
    return msgspec.msgpack.Decoder(some if names else Any).decode


def _discard(file: IO[bytes]) -> None:
    with contextlib.suppress(OSError):  # on a full disk, closing tries the failed write again
        file.close()


class Shelf:
    """A list of byte strings. Only the last megabyte is in memory, and a short list never gets a file."""

    def __init__(self) -> None:
        self._bounds = array("Q", [0])  # where each item begins, and where the last one ends
        self._tail = bytearray()  # what follows the file's part
        self._filed = 0  # how many bytes that part has
        self._file: IO[bytes] | None = None

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __getitem__(self, number: int) -> bytes:
        start, end = self._bounds[number], self._bounds[number + 1]
        if self._file is None or start >= self._filed:
            return bytes(self._tail[start - self._filed : end - self._filed])
        return os.pread(self._file.fileno(), end - start, start)

    def __iter__(self) -> Iterator[bytes]:
        return map(self.__getitem__, range(len(self)))

    def append(self, item: bytes) -> int:
        """Return the item's number. Raises BadInput if the temporary folder cannot take it."""
        self._tail += item
        self._bounds.append(self._filed + (buffered := len(self._tail)))
        if buffered > _BUFFER_BYTES:
            self._file_tail()
        return len(self._bounds) - 2

    def truncate(self, length: int) -> None:
        """Keep only that many items."""
        del self._bounds[length + 1 :]
        self._filed = min(self._filed, self._bounds[-1])
        del self._tail[self._bounds[-1] - self._filed :]

    def _file_tail(self) -> None:
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the shelf)
                weakref.finalize(self, _discard, self._file)
            self._file.seek(self._filed)
            self._file.write(self._tail)
            self._file.flush()
        except OSError as error:
            raise BadInput(
                f"a run this large keeps its past in a temporary file, which cannot be written: "
                f"{error.strerror}; set TMPDIR to a folder with more room"
            ) from error
        self._filed += len(self._tail)
        self._tail.clear()


class ShelvedAds(Mapping[str, dict[str, Any]]):
    """Ads by name, in the order in which the names first came. Each look-up gives a new copy."""

    def __init__(self) -> None:
        self._shelf = Shelf()
        self._numbers: dict[str, int] = {}

    def put(self, name: str, ad: dict[str, Any]) -> None:
        self._numbers[name] = self._shelf.append(encode(ad))

    def __getitem__(self, name: str) -> dict[str, Any]:
        return self.part(name)

    def part(self, name: str, *attributes: str) -> dict[str, Any]:
        """Return those of the attributes that the ad has."""
        ad: dict[str, Any] = decoder_of(attributes)(self._shelf[self._numbers[name]])
        return ad

    def __contains__(self, name: object) -> bool:
        return name in self._numbers

    def __iter__(self) -> Iterator[str]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)
