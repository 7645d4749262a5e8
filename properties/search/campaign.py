"""A campaign plays numbered examples in batches on workers, then shrinks and merges their findings.

Batches may end in any order, but their results are handled in the order of their numbers, so the outcome does
not depend on the workers. The first finding of each kind is shrunk at once, and the shortest at the end.
A round of examples starts only when the one before it is over, since that decides what it is aimed at.
"""

import concurrent.futures
import hashlib
import itertools
import math
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import attrs

from ...emulator import quirks
from ...emulator.codes import MODEL_VERSION
from ...faults import FAULTS
from ..accepted import AcceptedFailure
from ..registry import PROPERTIES, SITE_RULES, STEP_BY_STEP, expanded, judged
from . import exhaustive, reach, steering
from .examples import Example, Search, Tally, explore, reduce
from .findings import Finding, FindingKind, unaccepted
from .moves import drawn_faults
from .policy_lines import policy_lines
from .record import Record, Shard
from .workers import Workers

BATCH = 5
_TICK_S = 0.5
_SAVE_EVERY_S = 10

_Batch = Future[tuple[Tally, list[Finding]]]


class Campaign:
    """One run of `poolemu check`.

    With no number of examples it goes on until its time is up. An exhaustive search also ends when it has
    tried every message.
    """

    def __init__(
        self,
        search: Search,
        folder: Path,
        examples: int | None = None,
        seconds: float = math.inf,
        shard: Shard | None = None,
        accepted: Sequence[AcceptedFailure] = (),
    ) -> None:
        self._search, self._seconds, self._shard = search, seconds, shard or Shard()
        own = search.scenario
        quirks.daemon_types(search.quirks)
        faults = search.faults or (exhaustive.DEFAULT_FAULTS if search.exhaustive else drawn_faults(()))
        rules = own.rules if own else search.rules
        usual = *judged(own), *[STEP_BY_STEP] * (own is None and not search.quirks)
        properties = expanded((*(search.properties or usual), *[SITE_RULES] * bool(rules)))
        tally = Tally(
            faults=Counter({FAULTS.find(name).name: 0 for name in faults}),
            properties=Counter({PROPERTIES.find(name).name: 0 for name in properties}),
            reach=Counter(dict.fromkeys([*reach.targets(faults), *(policy_lines(own) if own else ())], 0)),
        )
        self._aimed = (
            exhaustive.faults_at_each_message(search.as_written(), faults) if search.exhaustive else []
        )
        self.possible = len(self._aimed) + 1 if search.exhaustive else None  # examples that there are
        self._end = min(filter(None, (examples, self.possible)), default=None)
        what = MODEL_VERSION, attrs.evolve(search, seed=0, transport=""), sorted(faults), sorted(properties)
        fingerprint = hashlib.sha256(repr(what).encode()).hexdigest()[:16]
        self.record = Record(folder, fingerprint, search.seed, tally, self._shard, rules=rules)
        self._accepted = tuple(accepted)
        self.failures: set[AcceptedFailure] = set()  # every failure seen, in the form of --accept's entries
        self._playing: dict[_Batch, None] = {}
        self._in_order: deque[_Batch] = deque()
        self._shrinking: dict[Future[Finding], FindingKind] = {}
        self._first: dict[FindingKind, Finding] = {}
        self._shortest: dict[FindingKind, Finding] = {}

    @property
    def planned(self) -> int | None:
        """The number of examples that this shard is to play, or None if there is no limit."""
        if self._end is None:
            return None
        return len(range(self._shard.number, self._end, self._shard.of))

    def run(self, workers: Workers) -> Iterator[list[FindingKind]]:
        """Play the campaign. Each time it makes progress, yield the kinds of finding being shrunk."""
        batches = self._batches()
        for finding in self.record.findings.values():  # those of a campaign that is resumed
            self._consider(finding, workers)
        saved_at = time.monotonic()
        self.record.save()
        while True:
            room = workers.room() - len(self._playing) - len(self._shrinking)
            for batch in itertools.islice(batches, max(0, room)):
                if not batch:
                    break
                future = workers.submit(explore, self._search, batch, self.record.aims or ())
                self._playing[future] = None
                self._in_order.append(future)
            if room > 0 and not self._playing:
                break
            self._collect()
            while self._in_order and self._in_order[0] not in self._playing:
                tally, found = self._in_order.popleft().result()
                self._count(tally)
                for finding in self.screened(found):
                    self._consider(finding, workers)
            if time.monotonic() > saved_at + _SAVE_EVERY_S:
                saved_at = time.monotonic()
                self.record.save()
            yield list(self._shrinking.values())
        for kind, finding in self._shortest.items():
            if finding is not self._first.get(kind):
                self._shrink(finding, workers)
        while self._shrinking:
            yield list(self._shrinking.values())
            self._collect()
        self.record.finish()

    def findings_in_order(self) -> Iterator[Finding]:
        """Play the same examples as `run`, in this process, and yield each finding. Nothing is saved."""
        for batch in self._batches():
            for example in batch:
                tally, found = explore(self._search, [example], self.record.aims or ())
                self._count(tally)
                yield from found

    def _batches(self) -> Iterator[list[Example]]:
        """Yield batches of examples until the time is up, and an empty one while a round has yet to end."""
        deadline, given = time.monotonic() + self._seconds, self.record.tally.examples
        first = self._shard.number + given * self._shard.of
        numbers = itertools.islice(itertools.count(), first, self._end, self._shard.of)
        while batch := list(itertools.islice(numbers, min(BATCH, steering.round_end(given) - given))):
            while steering.round_end(self.record.tally.examples) <= given:
                yield []
            yield [(number, self._aimed[number - 1] if self._aimed and number else None) for number in batch]
            given += len(batch)
            if time.monotonic() >= deadline:
                return

    def _count(self, tally: Tally) -> None:
        """Add the next examples in order. If they end a round, choose the aims of the next."""
        whole = self.record.tally
        end = steering.round_end(whole.examples)
        whole.add(tally)
        if whole.examples == end:
            self.record.aims = steering.aims(whole.reach, whole.ways, self._search.scenario is None)

    def _collect(self) -> None:
        under_way: list[Future[Any]] = [*self._playing, *self._shrinking]
        done = concurrent.futures.wait(under_way, _TICK_S, concurrent.futures.FIRST_COMPLETED).done
        for future in (future for future in under_way if future in done):
            if future in self._playing:
                found = [new for one in future.result()[1] if (new := unaccepted(one, self._accepted))]
                del self._playing[future]
            else:
                found = [future.result()]
                del self._shrinking[future]
            for finding in found:
                self.record.offer(finding)

    def screened(self, found: Iterable[Finding]) -> list[Finding]:
        """Return the findings that the user has not accepted, and count the accepted ones."""
        kept = []
        for finding in found:
            self.failures.update(AcceptedFailure.of(one, finding.trace.scenario) for one in finding.alike)
            if new := unaccepted(finding, self._accepted):
                kept.append(new)
            else:
                self.record.accepted[finding.kind.property] += 1
        return kept

    def _consider(self, finding: Finding, workers: Workers) -> None:
        kind = finding.kind
        if finding.shrunk:
            return
        if kind not in self._shortest or finding.rank < self._shortest[kind].rank:
            self._shortest[kind] = finding
        if kind not in self._first and kind.verdict != "known":
            self._first[kind] = finding
            self._shrink(finding, workers)

    def _shrink(self, finding: Finding, workers: Workers) -> None:
        self._shrinking[workers.submit(reduce, finding, self._accepted)] = finding.kind
