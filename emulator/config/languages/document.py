"""Joins files and their includes into one text for HTCondor's library, and remembers each line's origin.

Each branch of an `if` sets a marker, so the library itself says which statements took effect. An `include` is
followed here: the library reads the text so far and expands the file's name, and the file is spliced in.
"""

import abc
import os
import re
from collections.abc import Iterable
from pathlib import Path

from ...errors import BadInput
from . import macros
from .findings import Finding
from .limits import MAX_DIRECTIVES, MAX_FILE_BYTES, MAX_INCLUDE_DEPTH
from .sandbox import Sandbox
from .statements import BOM, Statement, read_text, scan, shown_as

OURS = "POOLEMU_"
ASKED = OURS + "ASKED"
_PADDED = re.compile(r"^[^=]*=[ \t]*[\xa0\u202f]|[\xa0\u202f][ \t]*$")
_HINTS = {
    r"(?i)^\s*use\s+template\s*:": "submit templates are not modelled; paste the template's lines here",
    r"^[^=:]*$": "a setting is written NAME = value, and a line that goes on ends in a backslash",
}


def refuse_command(origin: str) -> BadInput:
    return BadInput(
        f"{origin}: this line asks for a command to be run, and poolemu runs none while it reads files; "
        "run it yourself, save its output, and name that file here in its place"
    )


def unparsable(statement: Statement, why: str = "") -> BadInput:
    if re.search("[\xa0\u2000-\u200b\u202f\ufeff]", statement.text):
        why = "it holds an invisible character, such as a no-break space; type it again"
    why = why or next((hint for pattern, hint in _HINTS.items() if re.search(pattern, statement.text)), "")
    shown = repr(statement.text.strip()[:120])
    return BadInput(f"{statement.origin}: HTCondor cannot parse {shown}{': ' if why else ''}{why}")


class Document(abc.ABC):
    def __init__(self, sandbox: Sandbox, base: Path) -> None:
        self.sandbox, self.base = sandbox, base
        self.statements: list[Statement] = []
        self.branches: list[str] = []  # for each statement, the marker of its branch, or nothing
        self.findings: list[Finding] = []
        self.files: list[Path] = []
        self._open: list[str] = []
        self._chars = self._directives = 0

    @abc.abstractmethod
    def expand_here(self, statement: Statement, text: str) -> str | None:
        """The text with its macros expanded after the statements so far; None in a branch not taken."""

    @abc.abstractmethod
    def locate(self, name: str, folder: Path) -> Path:
        """The file that an `include` names, in a file of that folder."""

    def is_this_machines(self, path: Path) -> bool:
        """Whether the file may belong to an HTCondor that is installed here."""
        return False

    def add_file(self, path: Path, depth: int = 0) -> None:
        shown = shown_as(path, self.base)
        # HTCondor takes any bytes, and a stray one is most often in a comment. `scan` refuses the others.
        text = read_text(path, shown, errors="surrogateescape")
        if text.startswith(BOM):
            message = (
                "begins with a byte-order mark, which real HTCondor refuses; save it as UTF-8 without one"
            )
            self.findings.append(Finding("warning", "byte-order-mark", f"{shown}:1", "", message))
        self.files.append(path.resolve())
        statements = scan(text, shown)
        for statement in statements:
            if statement.kind == "set" and _PADDED.search(statement.text):
                message = (
                    "a no-break space stands beside the value, and real HTCondor keeps it; type it again"
                )
                self.findings.append(
                    Finding("warning", "no-break-space", statement.origin, statement.name, message)
                )
        self.add(statements, path.parent, depth)

    def add(self, statements: Iterable[Statement], folder: Path, depth: int = 0) -> None:
        for statement in statements:
            self._chars += len(statement.text)
            if self._chars > MAX_FILE_BYTES:
                raise BadInput(
                    f"{statement.origin}: the files pass the limit of {MAX_FILE_BYTES // 2**20} MiB here"
                )
            self._directives += statement.kind in ("use", "include") or "$" in statement.name
            if self._directives > MAX_DIRECTIVES:
                raise BadInput(
                    f"{statement.origin}: more than the limit of {MAX_DIRECTIVES} `use` and `include` lines"
                )
            if statement.kind == "include":
                self._include(statement, folder, depth)
            self.append(statement)

    def append(self, statement: Statement) -> None:
        if statement.kind in ("elif", "else", "endif"):
            self._open.pop()
        self.branches.append(self._open[-1] if self._open else "")
        if statement.kind in ("if", "elif", "else"):
            self._open.append(self._marker(len(self.statements)))
        self.statements.append(statement)

    @staticmethod
    def _marker(index: int) -> str:
        return f"{OURS}TAKEN_{index}"

    def _include(self, statement: Statement, folder: Path, depth: int) -> None:
        name = self.expand_here(statement, statement.value)
        if name is None:
            return
        options = statement.name.lower().split()
        if "command" in options or "into" in options or name.endswith("|"):
            raise refuse_command(statement.origin)
        if options not in ([], ["ifexist"], ["ifexists"]):
            raise unparsable(statement, "only `ifexist` may stand between `include` and the colon")
        if depth >= MAX_INCLUDE_DEPTH:
            raise BadInput(f"{statement.origin}: includes loop, or nest more than {MAX_INCLUDE_DEPTH} deep")
        path = self.locate(name, folder)
        foreign = self.is_this_machines(path)
        if is_file(path) and not foreign:
            self.add_file(path, depth + 1)
        elif options:
            self.not_read(statement, name)
        elif foreign:
            cause = "a system folder of this machine is no part of the pool; copy the file beside yours"
            raise BadInput(f"{statement.origin}: cannot include {name}: {cause}")
        else:
            raise BadInput(
                f"{statement.origin}: cannot include {name}: there is no file {shown_as(path, self.base)}"
            )

    def not_read(self, statement: Statement, name: str) -> None:
        message = f"{name} is not among your files, so whatever it sets on the real host is left out"
        self.findings.append(Finding("warning", "not-read", statement.origin, statement.name, message))

    def pieces(self, start: int = 0, stop: int | None = None) -> list[str]:
        """The text of each statement for the library; then one more piece, which closes the open `if`s."""
        pieces, depth = [], 0
        for index, statement in enumerate(self.statements[start:stop], start):
            text = "" if statement.kind in ("include", "queue") else statement.text
            if statement.kind in ("if", "elif", "else"):
                text += f"\n{self._marker(index)} = 1"
            depth += {"if": 1, "endif": -1}.get(statement.kind, 0)
            pieces.append(text + "\n")
        return [*pieces, "endif\n" * depth]

    def note_environment(self, statement: Statement, known: Iterable[str] = ()) -> None:
        for name in macros.ENVIRONMENT.findall(statement.text):
            if name not in known:
                message = (
                    f"$ENV({name}) is taken as unset, since this machine's environment is not the pool's"
                )
                message += f"; write $ENV({name}:value) to give it a value"
                self.findings.append(
                    Finding("warning", "environment", statement.origin, statement.name, message)
                )


def is_file(path: Path) -> bool:
    """Like Path.is_file, but False for a name that is too long or a folder that may not be entered."""
    try:
        return path.is_file()
    except OSError:
        return False


def exists(path: Path) -> bool:
    """Whether there is a file or a folder at the path. Like `is_file`, it never raises."""
    return os.path.exists(path)  # noqa: PTH110 (Path.exists raises for such names)
