"""Reading the records of a history file, one at a time, in any form that HTCondor writes.

The first line tells the form: JSON (`-json`, `-jsonl`), `Name = value` lines (the schedd's own file,
`-long`), or a table with a header (`-af:h`).
"""

import csv
import functools
import gzip
import io
import itertools
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from ....emulator.classads import ads
from ....emulator.classads.ads import Value
from ....emulator.errors import BadInput
from ....emulator.storage.atomic import note_input

_MOST_RECORD_CHARS = 16 * 2**20
_CHUNK_CHARS = 2**18
_LINES_TO_A_BANNER = 5000  # far more than one record has
_NAME = re.compile(r"[A-Za-z_][\w.]*", re.A)
_NUMBER = re.compile(r"-?\d+(\.\d+)?([eE][-+]?\d+)?", re.A)
_BETWEEN_OBJECTS = re.compile(r"[\s,\[\]\ufeff]*")
_FORMS = "give the schedd's history file, or the output of condor_history with -long, -json, -jsonl or -af:h"


class Record(NamedTuple):
    """One job's attributes. Their values are still as the file has them, since most are never looked at."""

    file: str
    line: int
    form: str  # "long", "json" or "table"
    raw: dict[str, Any]

    def refuse(self, why: str) -> BadInput:
        return BadInput(f"{self.file}:{self.line}: in the record that starts here, {why}")

    def value(self, name: str) -> Value | None:
        """Return the attribute as an ad holds it, or None if it is undefined. Raises ExpressionError."""
        raw = self.raw[name]
        if self.form == "json":
            value = _from_json(raw)
        else:
            value = ads.expr(raw) if self.form == "long" else _from_cell(raw)
        return None if ads.is_expr(value) and str(value).lower() == ads.UNDEFINED_VALUE.lower() else value


def _from_json(raw: Any) -> Value:
    if isinstance(raw, list):
        return f"{ads.MARK}{{{', '.join(ads.unparse(_from_json(item)) for item in raw)}}})/"
    if isinstance(raw, dict):
        members = "; ".join(f"{name} = {ads.unparse(_from_json(item))}" for name, item in raw.items())
        return f"{ads.MARK}[{members}])/"
    if ads.is_expr(raw):
        return ads.expr(ads.unparse(raw))
    return ads.UNDEFINED_VALUE if raw is None else raw


@functools.lru_cache(maxsize=4096)
def _from_cell(text: str) -> Value:
    """`-af` prints a string without quotes, so a cell is a string unless it can only be something else."""
    if _NUMBER.fullmatch(text):
        return int(text) if text.lstrip("-").isdigit() and len(text) < 19 else float(text)
    if text.lower() in ("true", "false", "undefined", "error") or re.fullmatch(r'".*"', text):
        return ads.expr(text)
    return ads.string(text)


def read_records(path: Path) -> Iterator[Record]:
    """Yield the records of a file, which may be gzipped. Raises BadInput for a malformed one."""
    note_input(path)
    try:
        with path.open("rb") as file:
            unpacked: Any = gzip.open(file) if file.peek(2)[:2] == b"\x1f\x8b" else file  # noqa: SIM115
            # Only arguments and the like can hold bytes that are not UTF-8, and those are not replayed.
            with io.TextIOWrapper(unpacked, encoding="utf-8-sig", errors="replace") as text:
                yield from _records(str(path), text)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise BadInput(f"{path}: the gzipped file is damaged or cut short: {error}") from error
    except OSError as error:
        raise BadInput(f"{path}: cannot be read: {error.strerror}") from error
    except RecursionError as error:
        raise BadInput(f"{path}: its values nest too deeply to be a history") from error


def _records(file: str, text: TextIO) -> Iterator[Record]:
    lines = enumerate(iter(functools.partial(text.readline, _MOST_RECORD_CHARS), ""), 1)
    number, first = next(((at, line) for at, line in lines if not _is_filler(line)), (0, ""))
    if "\0" in first:
        raise BadInput(f"{file}: holds NUL bytes, so it is binary or UTF-16; save it as UTF-8 text")
    lines_again = itertools.chain([(number, first)], lines)
    if first.lstrip().startswith(("[", "{")):
        return _json_records(file, text, number, first)
    if re.match(r"\s*([\w.]+\s*=|\*\*\*)", first):
        return _long_records(file, lines_again)
    return _table_records(file, lines_again) if first else iter(())


def _is_filler(line: str) -> bool:
    return line.lstrip()[:1] in ("", "#")


def _json_records(file: str, text: TextIO, line: int, buffer: str) -> Iterator[Record]:
    """Yield each object, whether it has a line of its own or stands in an array that spans the file."""
    decode = json.JSONDecoder(object_pairs_hook=_without_repeats).raw_decode
    at = open_arrays = 0
    while True:
        gap = _BETWEEN_OBJECTS.match(buffer, at)
        assert gap is not None
        at, line = gap.end(), line + gap[0].count("\n")
        open_arrays += gap[0].count("[") - gap[0].count("]")
        try:
            raw, end = decode(buffer, at)
        except json.JSONDecodeError as error:
            # The object may only be incomplete. A stream cannot tell until it has read enough of it.
            left = len(buffer) - at
            if left < _MOST_RECORD_CHARS and (more := text.read(max(_CHUNK_CHARS, left))):
                buffer, at = buffer[at:] + more, 0
                continue
            if not left and open_arrays <= 0:
                return
            line += buffer.count("\n", at, min(error.pos, len(buffer.rstrip())))
            cause = error.msg.removesuffix(" at") if left else "the closing ] is missing"
            last = "\n" not in buffer[error.pos :].strip()
            raise BadInput(
                f"{file}:{line}: is not valid JSON: {cause}" + "; the file may be cut short" * last
            ) from error
        except ValueError as error:
            raise BadInput(f"{file}:{line}: in the record that starts here, {error}") from error
        if not isinstance(raw, dict):
            raise BadInput(f"{file}:{line}: is not a job's record; {_FORMS}")
        yield Record(file, line, "json", raw)
        at, line = end, line + buffer.count("\n", at, end)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        for name, value in pairs:
            if found[name] != value:
                raise ValueError(f"{name} has two values")
    return found


def _long_records(file: str, lines: Iterator[tuple[int, str]]) -> Iterator[Record]:
    """The schedd ends each record with a banner, `*** ...`, and condor_history with a blank line."""
    ahead = list(itertools.islice(lines, _LINES_TO_A_BANNER))
    has_banners = any(line.lstrip().startswith("***") for _, line in ahead)
    names: dict[str, str] = {}  # by the text before the equals sign
    start, raw = 0, dict[str, str]()
    for number, line in itertools.chain(ahead, lines):
        before, _, value = line.partition("=")
        if (name := names.get(before)) is None:
            name = before.strip().lstrip("\ufeff")
            if name.startswith("***") or not (line.strip() or has_banners):
                if raw:
                    yield Record(file, start, "long", raw)
                raw = {}
                continue
            if _is_filler(line):
                continue
            if _NAME.fullmatch(name):
                names[before] = name
        if not (value := value.strip()) or before not in names:
            raise BadInput(f"{file}:{number}: {line.strip()[:60]!r} is not `Name = value`")
        if name in raw and raw[name] != value:
            raise BadInput(
                f"{file}:{number}: {name} has a second value in the record that starts at line {start}; "
                "the line that ends a record may be missing"
            )
        start, raw[name] = start if raw else number, value
    if raw and has_banners:
        raise BadInput(
            f"{file}:{start}: the record that starts here has no closing *** line, so the file is cut short"
        )
    if raw:
        yield Record(file, start, "long", raw)


def _table_records(file: str, lines: Iterator[tuple[int, str]]) -> Iterator[Record]:
    number, header = next(lines)
    separator = next((mark for mark in "\t,;" if mark in header.strip()), "")

    def cells(line: str) -> list[str]:
        if not separator:
            return line.split()
        return [cell.strip() for cell in next(csv.reader([line.strip("\n")], delimiter=separator))]

    names = cells(header)
    if "qdate" not in map(str.lower, names):
        raise BadInput(
            f"{file}:{number}: is neither a job's record nor a header with a column QDate; {_FORMS}"
        )
    if odd := [name for name in names if name and not _NAME.fullmatch(name)]:
        raise BadInput(f"{file}:{number}: the heading {odd[0][:60]!r} is not the name of an attribute")
    for number, line in lines:
        try:
            row = names if _is_filler(line) else cells(line)
        except csv.Error as error:
            raise BadInput(f"{file}:{number}: {error}") from error
        if row == names or not any(row):  # outputs that were joined repeat the header
            continue
        if len(row) != len(names):
            raise BadInput(
                f"{file}:{number}: has {len(row)} values under {len(names)} headings; if the file is whole, "
                "a value is empty or holds a space, so write it with -af:ht or -jsonl"
            )
        raw = {name: cell for name, cell in zip(names, row, strict=True) if cell and name}
        if job := re.fullmatch(r"(\d+)\.(\d+)", raw.get("ID", "")):  # the column that -af:j adds
            del raw["ID"]
            raw = {"ClusterId": job[1], "ProcId": job[2]} | raw
        yield Record(file, number, "table", raw)
