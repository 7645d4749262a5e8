"""Where a journal keeps its events: the newest in memory, and the older ones in batches on a shelf.

A batch has one column for each class of event, so reading one class passes over the others. The columns are
pickled, which keeps tuples and integers as they were. Only the process that wrote them ever reads them.
"""

import pickle
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice, starmap
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from .shelf import Shelf

E = TypeVar("E", bound=msgspec.Struct)
K = TypeVar("K")
BATCH = 8192  # events
_BATCHES_GATHERED = 8  # how many are sorted by job before the pieces are shelved
_PACKAGE = __name__.partition(".")[0] + "."


class _Batch(NamedTuple):
    # By class: the column's number on the shelf. A plugin's events may hold anything, and stay as they are.
    columns: dict[type, int | list[Any]]
    order: int  # the number on the shelf of an array that gives each event's column


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith(_PACKAGE)


class EventStore(Generic[E]):
    def __init__(self) -> None:
        self._recent: list[E] = []
        self._batches: list[_Batch] = []
        self._shelf = Shelf()
        self._by_job: tuple[int, JobIndex[E]] | None = None  # with the number of events that it covers

    def __len__(self) -> int:
        return len(self._batches) * BATCH + len(self._recent)

    def __iter__(self) -> Iterator[E]:
        for batch in self._batches:
            yield from self._whole(batch)
        yield from self._recent

    def since(self, count: int) -> Iterator[E]:
        """Yield the events that came after the first `count`."""
        shelved = chain.from_iterable(map(self._whole, self._batches[count // BATCH :]))
        return islice(chain(shelved, self._recent), count % BATCH, None)

    def append(self, event: E) -> None:
        self._recent.append(event)
        if len(self._recent) >= BATCH:
            self._shelve()

    def of(self, kind: type[K]) -> Iterator[K]:
        """Yield the events of this class and its subclasses."""
        return self.among(kind)

    def among(self, *kinds: type) -> Iterator[Any]:
        """Yield the events of these classes and their subclasses, in order."""
        for batch in self._batches:
            columns = {
                place: self._column(batch, one)
                for place, one in enumerate(batch.columns)
                if issubclass(one, kinds)
            }
            if len(columns) == 1:
                yield from columns.popitem()[1]
            elif columns:
                places = filter(columns.__contains__, array("H", self._shelf[batch.order]))
                yield from map(next, map(columns.__getitem__, places))
        yield from [event for event in self._recent if isinstance(event, kinds)]

    def by_job(self) -> "JobIndex[E]":
        if self._by_job is None or self._by_job[0] != len(self):
            self._by_job = len(self), JobIndex(self)
        return self._by_job[1]

    def _shelve(self) -> None:
        events = self._recent
        by_kind: defaultdict[type, list[E]] = defaultdict(list)
        for event in events:
            by_kind[type(event)].append(event)
        places = {kind: place for place, kind in enumerate(by_kind)}
        order = array("H", map(places.__getitem__, map(type, events)))
        columns = {kind: self._put(column) if _is_ours(kind) else column for kind, column in by_kind.items()}
        self._batches.append(_Batch(columns, self._shelf.append(order.tobytes())))
        self._recent = []  # only now, so that a write that failed is tried again and fails again

    def _put(self, column: list[E]) -> int:
        return self._shelf.append(pickle.dumps(list(map(msgspec.structs.astuple, column))))

    def _column(self, batch: _Batch, kind: type) -> Iterator[Any]:
        column = batch.columns[kind]
        return iter(column) if isinstance(column, list) else starmap(kind, pickle.loads(self._shelf[column]))

    def _whole(self, batch: _Batch) -> Iterator[E]:
        columns = [self._column(batch, kind) for kind in batch.columns]
        return map(next, map(columns.__getitem__, array("H", self._shelf[batch.order])))


class JobIndex(Generic[E]):
    """Each job's events, in order. A job that has none gives an empty list."""

    def __init__(self, store: EventStore[E]) -> None:
        self._shelf = Shelf()
        self._kinds: dict[type, int] = {}
        self._pieces: dict[str, list[int | list[E]]] = {}  # as a batch's columns are kept
        gathered: defaultdict[str, list[E]] = defaultdict(list)
        for count, event in enumerate(store, 1):
            if job := getattr(event, "job", ""):
                gathered[job].append(event)
            if count % (_BATCHES_GATHERED * BATCH) == 0:
                for job, events in gathered.items():
                    self._pieces.setdefault(job, []).append(self._put(events))
                gathered.clear()
        for job, events in gathered.items():
            self._pieces.setdefault(job, []).append(events)
        self._classes = list(self._kinds)

    def _put(self, events: list[E]) -> int | list[E]:
        for kind in set(map(type, events)).difference(self._kinds):
            if not _is_ours(kind):
                return events
            self._kinds[kind] = len(self._kinds)
        rows = [(self._kinds[type(event)], msgspec.structs.astuple(event)) for event in events]
        return self._shelf.append(pickle.dumps(rows))

    def __getitem__(self, job: str) -> Sequence[E]:
        events: list[E] = []
        for piece in self._pieces.get(job, ()):
            if isinstance(piece, list):
                events += piece
            else:
                events += [self._classes[kind](*row) for kind, row in pickle.loads(self._shelf[piece])]
        return events

    def items(self) -> Iterator[tuple[str, Sequence[E]]]:
        return ((job, self[job]) for job in self._pieces)
