"""Where the statements of a config or submit file begin and end.

HTCondor's library gives values, but not the lines that they came from; it opens whatever a file includes, and
stops at a submit file's first `queue`. So files are cut into statements here, and the library is handed those
statements, unchanged, as one text. What they mean is left to it.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ...errors import BadInput
from ...storage.atomic import note_input
from ...text import plain
from .limits import MAX_FILE_BYTES

BOM = "\ufeff"
_NOT_UTF_8 = re.compile("[\ud800-\udfff]")
_KEYWORD = re.compile(r"[:@]?(if|elif|else|endif)(?:\s+(?![\s=])|$)(.*)", re.I | re.S)
_DIRECTIVE = re.compile(r"@?(include|use|error|warning)(?:\s+([^:=]*))?:(.*)", re.I | re.S)
_QUEUE = re.compile(r"(?:queue|iterate)(?:\s+(?![\s=])|$)(.*)", re.I | re.S)
_ASSIGNMENT = re.compile(r"([^\s=:]+?)(?:\s+(@=|\+[^\w\s=]{0,2}=)|\s*([=:]))(.*)", re.S)


class Statement(NamedTuple):
    kind: str  # set, include, use, error, warning, queue, if, elif, else, endif or other
    name: str  # what is set, with MY.Name for +Name; or the words between a directive and its colon
    value: str
    text: str  # as written
    origin: str
    appends: bool = False  # NAME += value


def read_text(path: Path, shown: str, limit: int = MAX_FILE_BYTES, errors: str = "strict") -> str:
    """A user's file, with Unix line ends and any byte-order mark still on."""
    note_input(path)
    try:
        with path.open(encoding="utf-8", errors=errors) as file:
            text = file.read(limit + 1)
    except OSError as error:
        raise BadInput(f"{shown}: cannot be read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise BadInput(f"{shown}:{line}: is not UTF-8 text; save it as UTF-8") from error
    except ValueError as error:
        raise BadInput(f"{shown!r} is not a file name") from error
    if len(text) > limit:
        raise BadInput(f"{shown}: is larger than the limit of {limit // 2**20} MiB")
    if "\0" in text:
        raise BadInput(f"{shown}: holds NUL bytes, so it is binary or UTF-16; save it as UTF-8 text")
    return text


def shown_as(path: Path, base: Path) -> str:
    """The path as messages show it: relative to the base folder, unless that would start with ../../."""
    near = os.path.relpath(path, base)
    return plain(str(path) if path.is_absolute() and near.startswith("../../") else near)


def _logical_lines(text: str) -> Iterator[tuple[int, str, str]]:
    """The first line's number, the lines joined at their backslashes, and the lines as written."""
    first, joined, written = 0, list[str](), list[str]()
    for number, line in enumerate([*re.split(r"\r\n|\r|\n", text), ""], 1):
        bare = line.strip(" \t\f\v")
        if bare.startswith("#") or not (bare or written):
            continue
        first = first if written else number
        joined.append(bare.removesuffix("\\"))
        written.append(line)
        if not bare.endswith("\\"):
            yield first, "".join(joined), "\n".join(written)
            joined, written = [], []


def scan(text: str, file: str, line: int | None = None) -> list[Statement]:
    """Cut the text into statements. For a string inside another file, `line` is the origin of all."""
    statements = []
    open_ifs: list[str] = []
    lines = _logical_lines(text.removeprefix(BOM))
    for number, joined, written in lines:
        origin = file if line == 0 else f"{file}:{line or number}"
        kind, name, value, appends, end = "other", "", joined, False, None
        if found := _KEYWORD.fullmatch(joined):
            kind, value = found[1].lower(), found[2]
            if kind == "if":
                open_ifs.append(origin)
            elif not open_ifs:
                raise BadInput(f"{origin}: `{kind}` without an `if`")
            elif kind == "endif":
                open_ifs.pop()
        elif found := _DIRECTIVE.fullmatch(joined):
            kind, name, value = found[1].lower(), (found[2] or "").strip(), found[3]
        elif found := _QUEUE.fullmatch(joined):
            kind, value = "queue", found[1]
            end = ")" if re.search(r"\b(in|from|matching)\b.*\([^)]*$", value, re.I) else None
        elif found := _ASSIGNMENT.fullmatch(joined):
            kind, name, value = "set", re.sub(r"^[+-]", "MY.", found[1]), found[4]
            appends = (found[2] or "").startswith("+")
            end = "@" + value.strip() if found[2] == "@=" else None
        if end:
            body = []
            for _, joined, more in lines:
                written += "\n" + more
                if joined == end or (kind == "queue" and joined.startswith(end)):
                    break
                body.append(joined)
            else:
                raise BadInput(f"{origin}: the file ends before the line `{end}` that closes this statement")
            value = value if kind == "queue" else "\n".join(body)
        if _NOT_UTF_8.search(written):
            raise BadInput(f"{origin}: is not UTF-8 text; save it as UTF-8")
        statements.append(Statement(kind, name, value.strip(), written, origin, appends))
    if open_ifs:
        raise BadInput(f"{open_ifs[-1]}: this `if` has no `endif`")
    return statements
