"""Replaying history files: each job once, in the clusters and at the times in which it was submitted."""

import datetime
import itertools
import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ....emulator.errors import BadInput
from ....emulator.text import count
from ..workload import MAX_WORKLOAD_JOBS, Arrival, Job, Kinds
from .recorded import GROUP_COMMANDS, GUESSES, Guess, Identity, Interpreter, Omission, Replayed
from .records import read_records

_MOST_NAMED = 10
_Fate = Replayed | Omission
_Cluster = dict[int, _Fate]  # by ProcId


class Moment(NamedTuple):
    """An end of a span: a Unix time, or a number of seconds after the history's first submission."""

    seconds: float
    is_date: bool

    def date(self, first: float) -> float:
        return self.seconds if self.is_date else first + self.seconds


class History(NamedTuple):
    arrivals: list[Arrival]  # an arrival's `host` is the name of the recorded schedd, if the record has it
    epoch: int  # the Unix time of the first arrival
    notes: list[str]


class _Collection:
    """The jobs read so far, by submission and schedd. A job that several files hold is kept once."""

    def __init__(self, kinds: Kinds, start: Moment | None, end: Moment | None) -> None:
        self._kinds, self._start, self._end = kinds, start, end
        self._submissions: dict[tuple[int, int, str], dict[str, _Cluster]] = {}
        self._first = math.inf  # the earliest QDate so far
        self._kept = 0
        self.repeats = self.outside = 0

    def may_want(self, queued: int) -> bool:
        """Whether the date may lie in the span. An earlier first date can only move the span earlier."""
        self._first = min(self._first, queued)
        start, end = self._start, self._end
        early = start is not None and start.is_date and queued < start.seconds
        return not early and (end is None or queued < end.date(self._first))

    def _in_span(self, queued: int) -> bool:
        return self.may_want(queued) and (self._start is None or queued >= self._start.date(self._first))

    def add(self, identity: Identity, fate: _Fate) -> None:
        cluster = self._submissions.setdefault(identity[:3], {}).setdefault(identity.schedd, {})
        # A record without an id cannot be recognised as a repeat, so it gets a place of its own.
        self._put(cluster, identity.proc if identity.proc >= 0 else -1 - len(cluster), fate)
        if self._kept > MAX_WORKLOAD_JOBS:
            self._drop_outside()
        if self._kept > MAX_WORKLOAD_JOBS:
            raise BadInput(
                f"the history has more than the limit of {MAX_WORKLOAD_JOBS:,} jobs; "
                "choose a span of it, between two dates"
            )

    def _put(self, cluster: _Cluster, proc: int, fate: _Fate) -> None:
        if proc in cluster:
            self.repeats += 1
            fate = max(cluster[proc], fate, key=self._fullness)
        else:
            self._kept += 1
        cluster[proc] = fate

    def _fullness(self, fate: _Fate) -> tuple[object, ...]:
        """Order two records of one job by how much they say, and then in any way but the files' order."""
        if isinstance(fate, Omission):
            return False, fate.name
        job, kind = fate.job, self._kinds.all[fate.job.kind]
        return True, -len(fate.guesses), len(kind), job.cpu, job.seconds, job.memory, job.status, kind

    def _drop_outside(self, is_inside: Callable[[int], bool] | None = None) -> None:
        is_inside = is_inside or self.may_want
        for key in [key for key in self._submissions if key[0] >= 0 and not is_inside(key[0])]:
            dropped = sum(map(len, self._submissions.pop(key).values()))
            self.outside, self._kept = self.outside + dropped, self._kept - dropped

    def clusters(self) -> Iterable[tuple[int, str, str, list[_Fate]]]:
        """Yield each submission's date, owner, schedd and jobs, in the order in which they were submitted."""
        self._drop_outside(self._in_span)
        for queued, number, owner in sorted(self._submissions):
            by_schedd = self._submissions.pop((queued, number, owner))
            # A table may lack the schedd's name that another form of the same record gives.
            if len(by_schedd) > 1 and "" in by_schedd:
                for proc, fate in by_schedd.pop("").items():
                    self._put(by_schedd[min(by_schedd)], proc, fate)
            for schedd, cluster in sorted(by_schedd.items()):
                yield queued, owner, schedd, [cluster[proc] for proc in sorted(cluster, key=abs)]


def read_history(
    paths: Sequence[Path],
    kinds: Kinds,
    is_standard: Callable[[str], bool],
    start: Moment | None = None,
    end: Moment | None = None,
) -> History:
    """Read the jobs submitted from `start` until before `end`. Raises BadInput if there are none."""
    interpreter, collection = Interpreter(kinds, is_standard), _Collection(kinds, start, end)
    notes = []
    for path in paths:
        empty = True
        for record in read_records(path):
            empty = False
            if found := interpreter.read(record, collection.may_want):
                collection.add(*found)
            else:
                collection.outside += 1
        notes += [f"{path} holds no records"] * empty
    omitted, guessed = Counter[str](), Counter[Guess]()
    dated = []
    for queued, owner, schedd, fates in collection.clusters():
        omitted.update(fate.value for fate in fates if isinstance(fate, Omission))
        replayed = [fate for fate in fates if isinstance(fate, Replayed)]
        guessed.update(guess for fate in replayed if fate.guesses for guess in fate.guesses)
        if replayed:
            dated.append((queued, owner, tuple(fate.job for fate in replayed), schedd))
    omitted.update({"outside the span of time": collection.outside, "read twice": collection.repeats})
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in sorted((+omitted).items()))
    left_out = f"{count(omitted.total(), 'record')} left out" + (f": {reasons}" if reasons else "")
    if not dated:
        names = ", ".join(map(str, paths))
        raise BadInput(f"{names}: there is no job to replay; {left_out if reasons else 'no records'}")
    epoch = dated[0][0]
    total, users = sum(len(one[2]) for one in dated), len({one[1] for one in dated})
    notes.append(
        f"history: {count(total, 'job')} of {count(users, 'user')}, submitted from {_date(epoch)} to "
        f"{_date(dated[-1][0])} UTC; {left_out}"
    )
    notes += (
        f"history: {guessed[guess]:,} of the jobs {text}" for guess, text in GUESSES.items() if guessed[guess]
    )
    arrivals = [Arrival(float(at - epoch), owner, jobs, schedd) for at, owner, jobs, schedd in dated]
    return History(arrivals, epoch, [*notes, *_remarks(arrivals, kinds)])


def _remarks(arrivals: Sequence[Arrival], kinds: Kinds) -> Iterator[str]:
    """Name the custom attributes that are replayed, and the users and groups that are spelt nearly alike."""
    used = {job.kind for arrival in arrivals for job in arrival.jobs}
    commands = {command for kind in used for command in kinds.all[kind]}
    groups = {text.strip('"') for key, text in commands if key in GROUP_COMMANDS}
    if custom := sorted({key[3:] for key, _ in commands if key[:3] == "my." and key not in GROUP_COMMANDS}):
        more = f" and {len(custom) - _MOST_NAMED} more" if custom[_MOST_NAMED:] else ""
        yield f"history: the jobs keep the attributes {', '.join(custom[:_MOST_NAMED])}{more}"
    for names in {arrival.user for arrival in arrivals}, groups:
        seen: dict[str, str] = {}
        for name in sorted(names):
            bare = unicodedata.normalize("NFKC", name).casefold().strip(" .")
            if (other := seen.setdefault(bare, name)) != name:
                yield f"history: {other!r} and {name!r} are spelt nearly alike, and each is replayed as it is"


def _date(unix_time: int) -> str:
    return f"{datetime.datetime.fromtimestamp(unix_time, datetime.UTC):%Y-%m-%d %H:%M:%S}"


def scaled(arrivals: Iterable[Arrival], load: float) -> list[Arrival]:
    """Repeat or drop jobs evenly, so that each user submits `load` times as many at the same times."""
    seen: defaultdict[str, itertools.count[int]] = defaultdict(itertools.count)

    def copies(user: str) -> int:
        place = next(seen[user])
        return math.floor((place + 1) * load + 0.5) - math.floor(place * load + 0.5)

    result = []
    for arrival in arrivals:
        jobs: tuple[Job, ...] = tuple(job for job in arrival.jobs for _ in range(copies(arrival.user)))
        if jobs:
            result.append(Arrival(arrival.at, arrival.user, jobs, arrival.host))
    return result
