"""What daemons keep on their host's disk, and what is left of it after a crash."""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from ..storage.shelf import Shelf, decoder_of, encode
from .files import Guard, fail

SPOOL = "/var/lib/condor/spool"
# Linux writes dirty pages out once they are 30 s old (vm.dirty_expire_centisecs).
WRITEBACK_S = 30


class RecordFile:
    """A file of records that is appended to. A crash loses those that were not yet synced."""

    def __init__(self, name: str, guards: list[Guard], clock: Callable[[], float]) -> None:
        self.path = f"{SPOOL}/{name}"
        self._guards = guards
        self._clock = clock
        self._records = Shelf()
        self._unsynced_at: list[float] = []

    def __len__(self) -> int:
        return len(self._records)

    @property
    def is_synced(self) -> bool:
        """Whether every record would survive a crash now."""
        return not self._unsynced_at

    def last(self, *keys: str) -> Any:
        """Return the newest record, or None if there is none. Of a dict, return only the keys, if given."""
        return decoder_of(keys)(self._records[count - 1]) if (count := len(self._records)) else None

    def _check_writable(self) -> None:
        for guard in self._guards:
            if number := guard("write", self.path):
                raise fail(number, self.path)

    def append(self, record: object, sync: bool = True) -> None:
        """Append a record. Unless it is synced, a crash may lose it. Raises OSError."""
        if self._guards:
            self._check_writable()
        self._records.append(encode(record))
        if sync:
            self._unsynced_at.clear()
        else:
            self._unsynced_at.append(self._clock())

    def replace(self, record: object) -> None:
        """Atomically make this the only record. Raises OSError."""
        self.rewrite([record])

    def rewrite(self, records: Iterable[object]) -> None:
        """Atomically make these the only records. Raises OSError."""
        self._check_writable()
        self._records.truncate(0)
        for record in records:
            self._records.append(encode(record))
        self._unsynced_at.clear()

    def read(self) -> list[Any]:
        return list(map(msgspec.msgpack.decode, self._records))

    def crash(self) -> None:
        lost = sum(at > self._clock() - WRITEBACK_S for at in self._unsynced_at)
        self._records.truncate(len(self) - lost)
        self._unsynced_at.clear()
