"""The order in which the negotiator takes slots that rank alike.

HTCondor takes the first that the collector lists. The collector keeps its ads in a hash table, so that order
follows from the slots' names, and changes whenever more ads than ever before make the table grow.
"""

import functools
import random

_FIRST_SIZE = 7
_FULL = 0.8  # ads for each bucket


@functools.lru_cache(maxsize=16_384)
def _hash(name: str) -> int:
    return functools.reduce(lambda total, byte: (total * 33 + byte) % 2**64, name.encode(), 0)


class ByName:
    """The order of a run without jitter, which a reader can foresee."""

    def key(self, name: str) -> tuple[int, str]:
        return 0, name

    def hold(self, ads: int) -> None:
        """Take note that the collector has this many slot ads."""


class AsListed(ByName):
    """The collector's order. A real pool's names are not these, so the seed picks the end to start from."""

    def __init__(self, seed: int) -> None:
        self._size, self._direction = _FIRST_SIZE, random.Random(f"{seed} ties").choice((1, -1))

    def key(self, name: str) -> tuple[int, str]:
        return self._direction * (_hash(name) % self._size), name

    def hold(self, ads: int) -> None:
        while ads >= _FULL * self._size:
            self._size = 2 * self._size + 1
