"""Submit files, read by HTCondor's library into groups of like jobs.

The library stops at the first `queue`, ignores slices and numbers no jobs. So it is given the text up to each
`queue` in turn, and each job's variables. Cluster and process numbers pass through it as stand-ins, which
keeps `queue 100000` one group, unless the file computes with them.
"""

import bisect
import contextlib
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from ...errors import BadInput
from ...spec import DEFAULT_EPOCH, JobGroup, Submission
from . import macros
from .config import ConfigDocument, Machine
from .document import ASKED, OURS, Document, refuse_command, unparsable
from .findings import Finding
from .limits import MAX_DOCUMENT_BYTES, MAX_JOBS, MAX_UNLIKE_JOBS
from .sandbox import Refused, Runaway, Sandbox
from .statements import BOM, Statement, read_text, scan, shown_as

_CLUSTER, _PROCESS = "poolemu-any-cluster", "poolemu-any-process"
_FOREACH = re.compile(
    r"(?P<head>.*?)(?<![^\s,])(?P<mode>in|from|matching)(?![^\s(\[])\s*(?:(?:files|dirs|any|table(?:\(.*?\))?)\s+)?"
    r"(?:\[(?P<slice>[^\]]*:[^\]]*|\s*-?\d+\s*)\])?(?P<items>.*)",
    re.I | re.S,
)
_BATCH = 5000


@attrs.frozen(kw_only=True)
class SubmitRequest:
    """What condor_submit is given. The folder is the real one that stands for where it runs."""

    source: Path | str | None  # a file, or the text itself
    name: str = "submit file"  # of the text, in messages
    folder: Path = Path()
    before: Sequence[str] = ()  # key=value arguments
    append: Sequence[str] = ()  # -append lines, which come before each `queue`
    queue: str | None = None  # the arguments of -queue
    environment: Mapping[str, str] = attrs.Factory(dict)  # what $ENV() sees
    now: int = DEFAULT_EPOCH


@attrs.frozen
class SubmitFile:
    groups: Submission
    statements: tuple[Statement, ...]  # the statements that took effect
    skipped: tuple[Statement, ...]
    findings: tuple[Finding, ...]


def command_key(key: str) -> str:
    """The key of a submit command in a JobGroup: lower case, or `my.Name` for a custom attribute."""
    custom = re.match(r"(?:my\.|\+)(.*)", key, re.I)
    return f"my.{custom[1]}" if custom else key.lower()


def _assignment(key: str, value: str) -> str:
    """Write `key = value`. The `@=` form is used only if needed, since it takes a leading # for a comment."""
    long = "\n" in value or value.endswith("\\")
    return f"{key} @={OURS}\n{value}\n@{OURS}\n" if long else f"{key} = {value}\n"


class SubmitDocument(Document):
    def __init__(self, sandbox: Sandbox, base: Path, request: SubmitRequest) -> None:
        super().__init__(sandbox, base)
        self._request = request
        self._groups: list[JobGroup] = []
        self._jobs = self._expanded = 0
        self._origins: dict[str, str] = {}  # by upper-case name
        self._taken = {""}
        self._noted = 0  # how many statements have had their origins recorded
        self._start = 0  # how many statements `_state` already includes
        source, today = request.source, time.gmtime(request.now)
        self._shown = shown_as(source, base) if isinstance(source, Path) else request.name
        self._automatic = {
            "SUBMIT_FILE": source.name if isinstance(source, Path) else "",
            "SUBMIT_TIME": str(request.now),
            **{
                name: time.strftime(form, today)
                for name, form in (("YEAR", "%Y"), ("MONTH", "%m"), ("DAY", "%d"))
            },
        }
        self._state = dict(self._automatic)

    def read(self) -> SubmitFile:
        request = self._request
        if re.search("[\ud800-\udfff]", self._automatic["SUBMIT_FILE"]):
            raise BadInput(f"{self._shown}: the name of this file is not UTF-8; rename it")
        if not self.sandbox.configured:
            ConfigDocument(self.sandbox, self.base, Machine()).load()
        self.add(scan("\n".join(request.before), "condor_submit's arguments", 0), request.folder)
        if isinstance(request.source, Path):
            self.add_file(request.source)
        else:
            self.add(scan(request.source or "", self._shown), request.folder)
        queue = next((statement for statement in self.statements if statement.kind == "queue"), None)
        if request.queue is not None:
            if queue:
                raise BadInput(
                    f"{queue.origin}: -queue cannot be used with a file that has a queue statement"
                )
            self.add(scan(f"queue {request.queue}", "-queue", 0), request.folder)
        self._parse()
        if not queue and request.queue is None:
            message = "has no `queue` statement, so it submits nothing"
            self.findings.append(Finding("error", "no-jobs", self._shown, "", message))
        pairs = list(zip(self.statements, self.branches, strict=True))
        live = tuple(statement for statement, branch in pairs if branch in self._taken)
        for statement in live:
            self.note_environment(statement, request.environment)
        skipped = tuple(statement for statement, branch in pairs if branch not in self._taken)
        return SubmitFile(tuple(self._groups), live, skipped, tuple(dict.fromkeys(self.findings)))

    def locate(self, name: str, folder: Path) -> Path:
        return self._request.folder / name

    def append(self, statement: Statement) -> None:
        if statement.kind == "queue":
            self.add(scan("\n".join(self._request.append), "-append", 0), self._request.folder)
            with self._blaming_the_environment(statement):
                if (arguments := self.expand_here(statement, statement.value)) is not None:
                    self._queue(statement, arguments)
        super().append(statement)

    def _include(self, statement: Statement, folder: Path, depth: int) -> None:
        with self._blaming_the_environment(statement):
            super()._include(statement, folder, depth)

    def _unset(self, statement: Statement) -> str:
        """Say which $ENV() that the statement reads, itself or through macros, has no value, if any."""
        values = [(line.name, line.value) for line in self.statements if line.kind == "set"]
        values.append((ASKED, statement.value))
        for holder, value in reversed(values):
            for name in macros.ENVIRONMENT.findall(value):
                unset = name not in self._request.environment
                if unset and ASKED in macros.dependants([holder.upper()], values):
                    return f"$ENV({name}) is unset here; write $ENV({name}:value) to give it a value"
        return ""

    @contextlib.contextmanager
    def _blaming_the_environment(self, statement: Statement) -> Iterator[None]:
        try:
            yield
        except BadInput as error:
            said = str(error).removeprefix(f"{statement.origin}: ")
            if said != str(error) and (cause := self._unset(statement)):
                raise BadInput(f"{statement.origin}: {cause}. Without it: {said}") from error
            raise

    def _ask(self, statement: Statement, name: str, *arguments: Any) -> Any:
        try:
            return self.sandbox.ask(name, *arguments)
        except Refused as refusal:
            said = re.sub(r'^ERROR "(.*)" at line \d+ in file .*', r"\1", str(refusal), flags=re.S)
            raise BadInput(f"{statement.origin}: {said.strip()}") from refusal

    def _try(self, stop: int | None, extra: str = "", after: str = "") -> dict[str, str]:
        state = "".join(_assignment(key, value) for key, value in self._state.items())
        *pieces, closing = self.pieces(self._start, stop)
        text = state + "".join(pieces) + extra + closing + after
        folder, environment = str(self._request.folder.absolute()), dict(self._request.environment)
        commands: dict[str, str] = self.sandbox.ask("submit", text, folder, environment)
        return commands

    def _fails(self, index: int) -> bool:
        try:
            self._try(index + 1)
        except Refused:
            return True
        return False

    def _parse(self, extra: str = "") -> dict[str, str]:
        """The unexpanded commands after the statements so far."""
        try:
            commands = self._try(None, extra)
        except Runaway as refusal:
            raise BadInput(f"{self._shown}: {refusal}") from refusal
        except Refused as refusal:
            # The library's errors name no line.
            index = bisect.bisect_left(range(len(self.statements) - 1), True, self._start, key=self._fails)
            raise unparsable(self.statements[index]) from refusal
        self._taken.update(key for key in commands if key.startswith(OURS))
        for statement, branch in zip(
            self.statements[self._noted :], self.branches[self._noted :], strict=True
        ):
            if statement.kind == "set" and branch in self._taken:
                self._origins[statement.name.upper()] = statement.origin
        self._noted = len(self.statements)
        ours = {key: value for key, value in commands.items() if not key.startswith(OURS)}
        macros.refuse_loops({key.upper(): value for key, value in ours.items()}, self._origins)
        if not self._open:
            self._state, self._start = ours, len(self.statements)
        return commands

    def expand_here(self, statement: Statement, text: str) -> str | None:
        if ASKED not in self._parse(f"{ASKED} = {text}\n"):
            return None
        return str(self._ask(statement, "expand", [ASKED], [{}])[0][0])

    def _items(self, statement: Statement, found: re.Match[str]) -> list[dict[str, str]]:
        name = found["items"].strip()
        if found["mode"].lower() != "from" or name.startswith("("):
            return list(self._ask(statement, "items"))
        # The library fails on a blank line, and keeps a byte-order mark as part of the first item.
        path = self._request.folder / name
        shown = shown_as(path, self.base)
        try:
            text = read_text(path, shown, MAX_DOCUMENT_BYTES)
        except BadInput as error:
            raise BadInput(f"{statement.origin}: {error}") from error
        lines = text.removeprefix(BOM).removesuffix("\n").split("\n") if text else []
        if len(lines) > MAX_UNLIKE_JOBS:
            raise BadInput(
                f"{statement.origin}: {shown} has more than the limit of {MAX_UNLIKE_JOBS:,} items"
            )
        if blank := next((number for number, line in enumerate(lines, 1) if not line.strip()), None):
            message = "is blank: it is skipped here, but real condor_submit queues a job for each blank line"
            self.findings.append(Finding("warning", "blank-item", f"{shown}:{blank}", "", message))
        head = found.string[: found.start("items")]
        return list(self._ask(statement, "items_of", head, [line for line in lines if line.strip()]))

    def _rows(self, statement: Statement, arguments: str) -> tuple[int, list[tuple[int, dict[str, str]]]]:
        """The number of jobs for each item, and the items with their numbers."""
        rows: list[tuple[int, dict[str, str]]] = [(0, {})]
        if found := _FOREACH.fullmatch(arguments):
            if found["items"].rstrip().endswith("|"):
                raise refuse_command(statement.origin)
            items = self._items(statement, found)
            rows = list(enumerate(items))
            if not items:
                message = f"`queue {statement.value}` finds no items here, so it submits no job"
                message += f": {cause}" if (cause := self._unset(statement)) else ""
                self.findings.append(Finding("warning", "no-jobs", statement.origin, "", message))
                return 0, []
            rows = rows[_slice(statement, found["slice"] or ":")]
            arguments = re.sub(r"(?:(?<![^\s,])[A-Za-z_][\w.]*[\s,]*)*$", "", found["head"])
        try:
            return self.sandbox.ask("count", arguments.strip() or "1"), rows
        except Refused as refusal:
            why = "after `queue` come a number of jobs, or items with in, from or matching"
            if "#" in arguments:
                why = "a # starts a comment only at the start of a line"
            raise unparsable(statement, why) from refusal

    def _queue(self, statement: Statement, arguments: str) -> None:
        try:
            commands = self._try(None, after=statement.text + "\n")
        except Refused as refusal:
            raise unparsable(statement) from refusal
        raw = {key: value for key, value in commands.items() if not key.startswith(OURS)}
        count, rows = self._rows(statement, arguments)
        if self._jobs + count * len(rows) > MAX_JOBS:
            raise BadInput(f"{statement.origin}: more than the limit of {MAX_JOBS:,} jobs")
        if not rows or not count:
            return
        raw = {key: value for key, value in raw.items() if self._automatic.get(key) != value}
        variables = list(rows[0][1])
        texts = [
            *raw.items(),
            *((name, value) for _, item in rows for name, value in item.items() if "$" in value),
        ]
        computed = {name for _, value in texts if macros.calculates(value) for name in macros.mentions(value)}
        numbered = bool(computed & macros.dependants(["PROCESS", "PROCID"], texts))
        cluster = _CLUSTER
        if computed & macros.dependants(["CLUSTER", "CLUSTERID"], texts):
            cluster = "1"
            message = "the file computes with the cluster's number, which is taken to be 1 throughout"
            self.findings.append(Finding("warning", "not-modelled", statement.origin, "", message))
        alone = numbered or any(macros.rolls(value) or "STEP" in macros.mentions(value) for _, value in texts)
        steps = range(count if alone else 1)
        self._expanded += len(rows) * len(steps)
        if self._expanded > MAX_UNLIKE_JOBS:
            raise BadInput(
                f"{statement.origin}: more than the limit of {MAX_UNLIKE_JOBS:,} jobs that all differ"
            )
        jobs = []
        for position, (row, item) in enumerate(rows):
            for step in steps:
                process = str(self._jobs + position * count + step) if numbered else _PROCESS
                numbers = {"Cluster": cluster, "ClusterId": cluster, "Process": process, "ProcId": process}
                jobs.append({**numbers, "Step": str(step), "Row": str(row), "ItemIndex": str(row), **item})
        self._jobs += count * len(rows)
        fixed = {command_key(key): value for key, value in raw.items()}
        origins = {command_key(key): self._origins.get(key.upper(), statement.origin) for key in raw}
        origins |= {command_key(name): statement.origin for name in variables}
        names = [key for key, value in raw.items() if "$" in value] + variables
        keys = [command_key(name) for name in names]
        for start in range(0, len(jobs), _BATCH):
            for values in self._ask(statement, "expand", names, jobs[start : start + _BATCH]):
                filled = (
                    value.replace(_CLUSTER, "$(Cluster)").replace(_PROCESS, "$(Process)") for value in values
                )
                self._add_jobs(fixed | dict(zip(keys, filled, strict=True)), 1 if alone else count, origins)

    def _add_jobs(self, commands: dict[str, str], count: int, origins: dict[str, str]) -> None:
        if self._groups and self._groups[-1].commands == commands:
            count += self._groups.pop().count
        self._groups.append(JobGroup(commands, count, origins))


def _slice(statement: Statement, text: str) -> slice:
    try:
        parts = [int(part) if part.strip() else None for part in text.split(":")]
    except ValueError:
        parts = []
    if len(parts) == 1 and parts[0] is not None:
        parts.append(parts[0] + 1 or None)
    if len(parts) not in (2, 3) or (len(parts) == 3 and parts[2] is not None and parts[2] < 1):
        raise unparsable(statement, "a slice is [start:stop:step], with a step of 1 or more")
    return slice(*parts)
