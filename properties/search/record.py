"""A campaign's results so far, kept in a folder as they come, so that an interruption loses none of them.

Each kind of finding has one trace. While a shorter one may yet come it is NAME-so-far.toml, and in the end
NAME.toml. `campaign.json` lists the traces with the coverage, for `poolemu merge`.
"""

import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import attrs
import msgspec

from ...emulator.errors import BadInput
from ...emulator.storage.atomic import guarding_inputs, note_input, write_atomically
from ..scenarios.loading import load_trace, save_trace
from .examples import Tally
from .findings import Finding, FindingKind
from .steering import Aim

_Count = Annotated[int, msgspec.Meta(ge=0)]


class Shard(NamedTuple):
    """One of `of` equal parts of a campaign: the examples whose number modulo `of` is `number`."""

    number: _Count = 0
    of: Annotated[int, msgspec.Meta(ge=1)] = 1

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"


class _Entry(msgspec.Struct):
    kind: FindingKind
    example: _Count
    trace: Annotated[str, msgspec.Meta(pattern=r"^[\w-]+\.toml$")]  # a file in the same folder
    message: str
    events: tuple[str, ...]
    shrunk: bool


class _File(msgspec.Struct):
    format: Literal[1]
    search: str
    seed: int
    shard: Shard
    finished: bool
    examples: _Count
    reruns: _Count
    seconds: float
    messages: _Count
    faults: dict[str, _Count]
    properties: dict[str, _Count]
    findings: list[_Entry]
    accepted: dict[str, _Count] = {}
    exemptions: dict[str, _Count] = {}
    rules: tuple[str, ...] = ()
    reach: dict[str, _Count] = {}
    ways: dict[str, _Count] = {}
    aims: tuple[Aim, ...] | None = None  # None in a file from before campaigns could be resumed


@attrs.define
class Record:
    """A campaign's findings and coverage. `search` is a hash of the settings that all shards must share."""

    folder: Path
    search: str
    seed: int
    tally: Tally
    shard: Shard = attrs.Factory(Shard)
    listed: bool = True  # whether campaign.json is written
    finished: bool = False
    findings: dict[FindingKind, Finding] = attrs.Factory(dict)
    paths: dict[FindingKind, Path] = attrs.Factory(dict)
    accepted: Counter[str] = attrs.Factory(Counter)  # how many accepted failures each property had
    rules: tuple[str, ...] = ()  # the site's own
    aims: tuple[Aim, ...] | None = ()  # of the round that is being played
    _drafts: list[Path] = attrs.Factory(list)  # traces that this record wrote, and so may remove

    @property
    def file(self) -> Path:
        return self.folder / ("campaign.json" if self.shard.of == 1 else f"campaign-{self.shard.number}.json")

    def take_up(self) -> None:
        """Go on from what the folder holds of the same campaign, if it holds anything. Raises BadInput."""
        if not self.file.exists():
            return
        with guarding_inputs():  # these files are this run's own, and may be written again
            earlier = _read(self.file)
        same = (earlier.search, earlier.seed, earlier.shard) == (self.search, self.seed, self.shard)
        if not same or earlier.aims is None:
            raise BadInput(
                f"--resume: {self.file} is of another campaign: the seed, shard, scenario, quirks, faults, "
                "properties and version of poolemu must be the same"
            )
        self.tally, self.accepted, self.aims = earlier.tally, earlier.accepted, earlier.aims
        self.findings, self.paths = earlier.findings, earlier.paths
        self._drafts = [path for path in self.paths.values() if "-so-far" in path.name]

    def offer(self, finding: Finding) -> None:
        """Save the finding if it is the best of its kind so far."""
        kind = finding.kind
        if kind not in self.findings or finding.rank < self.findings[kind].rank:
            before = list(self.folder.glob("*-so-far*.toml"))
            path = save_trace(finding.trace, self.folder, f"{kind.file_stem()}-so-far")
            self.findings[kind], self.paths[kind] = finding, path
            if path not in before:
                self._drafts.append(path)
            self.save()

    def finish(self) -> None:
        for kind in sorted(self.findings):
            self.paths[kind] = save_trace(self.findings[kind].trace, self.folder, kind.file_stem())
        self.finished = True
        self.save()

    def save(self) -> None:
        if self.listed:
            entries = [
                _Entry(kind, found.example, self.paths[kind].name, found.message, found.events, found.shrunk)
                for kind, found in sorted(self.findings.items())
            ]
            counts = attrs.asdict(self.tally, recurse=False)
            file = _File(1, self.search, self.seed, self.shard, self.finished, **counts, findings=entries)
            file.accepted, file.rules, file.aims = self.accepted, self.rules, self.aims
            write_atomically(self.file, msgspec.json.format(msgspec.json.encode(file)))
        for path in [path for path in self._drafts if path not in self.paths.values()]:
            path.unlink(missing_ok=True)
            self._drafts.remove(path)


def read_records(folder: Path) -> list[Record]:
    """Read every record in a folder. There are several if shards shared it."""
    files = sorted(folder.glob("campaign*.json"))
    if not files:
        raise BadInput(f"{folder}: not a folder that `poolemu check --out` wrote: it has no campaign.json")
    return [_read(path) for path in files]


def _read(path: Path) -> Record:
    note_input(path)
    try:
        file = msgspec.json.decode(path.read_bytes(), type=_File)
    except OSError as error:
        raise BadInput(f"{path}: cannot be read: {error.strerror}") from error
    except (msgspec.DecodeError, UnicodeError) as error:
        raise BadInput(f"{path}: damaged, or written by a newer poolemu: {error}") from error
    coverage = [
        Counter(one) for one in (file.faults, file.properties, file.exemptions, file.reach, file.ways)
    ]
    tally = Tally(file.examples, file.reruns, file.seconds, file.messages, *coverage)
    record = Record(path.parent, file.search, file.seed, tally, file.shard, finished=file.finished)
    record.accepted.update(file.accepted)
    record.rules, record.aims = file.rules, file.aims
    for entry in file.findings:
        if not re.fullmatch(r"[a-z0-9-]+", entry.kind.file_stem()):
            raise BadInput(f"{path}: damaged: {entry.kind.file_stem()!r} is not the name of a finding")
        record.paths[entry.kind] = path.with_name(entry.trace)
        trace = load_trace(record.paths[entry.kind])
        record.findings[entry.kind] = Finding(
            entry.kind, entry.example, trace, entry.message, entry.events, entry.shrunk
        )
    return record


def merged(records: list[Record], folder: Path) -> Record:
    """Merge the shards' records: sum their coverage, and keep the shortest finding of each kind."""
    first = records[0]
    seen: dict[tuple[int, Shard], Record] = {}
    for record in records:
        if (record.search, record.shard.of) != (first.search, first.shard.of):
            raise BadInput(
                f"{record.folder} and {first.folder} are of different campaigns: their scenario, quirks, "
                "faults, properties, number of shards and model must be the same"
            )
        if (earlier := seen.setdefault((record.seed, record.shard), record)) is not record:
            raise BadInput(
                f"{earlier.folder} and {record.folder} both hold shard {record.shard} of seed {record.seed}, "
                "which would count twice"
            )
    whole = Record(folder, first.search, first.seed, Tally(), listed=False, rules=first.rules)
    for record in records:
        whole.tally.add(record.tally)
        whole.accepted.update(record.accepted)
        for finding in record.findings.values():
            whole.offer(finding)
    whole.finish()
    return whole


def gaps(records: list[Record]) -> list[str]:
    """Describe the shards that are missing from the records or were interrupted."""
    present = {(record.seed, record.shard.number) for record in records}
    count = records[0].shard.of
    lacks = [
        f"shard {record.shard} in {record.folder} was interrupted"
        for record in records
        if not record.finished
    ]
    for seed in sorted({record.seed for record in records}):
        if missing := [str(number) for number in range(count) if (seed, number) not in present]:
            lacks.append(f"of the {count} shards of seed {seed}, these are missing: {', '.join(missing)}")
    return lacks
