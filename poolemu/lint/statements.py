"""Checks on the lines of a file, which are the same for config and for submit files."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from ..emulator.config.languages import macros
from ..emulator.config.languages.findings import Finding
from ..emulator.config.languages.statements import Statement
from . import catalog, expressions
from .report import Setting, place

_MOST_CANDIDATES = 2000


def mentioned(statements: Sequence[Statement]) -> set[str]:
    """The upper-case names that some other line may use as a macro."""
    names: set[str] = set()
    for statement in statements:
        words = macros.mentions(statement.text)
        if statement.kind in ("if", "elif", "use", "queue"):
            words += re.findall(r"[\w.]+", statement.text.upper())
        names.update(word for word in words if word != statement.name.upper())
    return names


def set_twice(statements: Sequence[Statement], key: Callable[[str], str | None]) -> Iterator[Finding]:
    """Find the lines that a later line of the same file replaces.

    `key` returns the name that a line sets, or None to skip the line.
    """
    last: dict[tuple[str, str], Statement] = {}
    depth = 0
    for statement in statements:
        depth += {"if": 1, "endif": -1}.get(statement.kind, 0)
        if statement.kind in ("queue", "include", "use"):
            last.clear()
        elif statement.kind == "set" and (name := key(statement.name)):
            file, line = place(statement.origin)
            earlier = last.get((file, name))
            last[file, name] = statement
            builds_on = statement.appends or statement.name.upper() in macros.mentions(statement.value)
            # Each `configure` step of a scenario is meant to replace what came before.
            meant = depth or builds_on or file.endswith(".toml")
            if earlier and line and not meant and earlier.value not in ("", statement.value):
                message = f"is set twice: this replaces the value of line {place(earlier.origin)[1]}"
                yield Finding("warning", "set-twice", statement.origin, statement.name, message)


def not_taken(skipped: Sequence[Statement]) -> list[Setting]:
    reason = "in a branch that is not taken"
    return [Setting(line.origin, line.name, "harmless", reason) for line in skipped if line.kind == "set"]


def undefined_macros(
    line: Statement, defined: Mapping[str, str], excused: Callable[[str], bool] = lambda _: False
) -> Iterator[Finding]:
    """Find the macros that a line uses and nothing sets.

    `defined` maps each macro's upper-case name to its spelling.
    """
    for name in dict.fromkeys(re.findall(r"(?<!\$)\$\(([A-Za-z_][\w.]*)\)", line.value)):
        if not (name.upper() in defined or name.upper() == "DOLLAR" or excused(name.upper())):
            near = catalog.nearest(name, itertools.islice(reversed(list(defined.values())), _MOST_CANDIDATES))
            advice = f"; did you mean $({near})?" if near else ""
            message = f"nothing sets the macro $({name}), so it is empty{advice}"
            yield Finding("warning", "undefined-macro", line.origin, line.name, message)


def bad_numbers(line: Statement, values: Mapping[str, str]) -> Iterator[Finding]:
    """Find a `$INT()` or `$REAL()` of something that is no number.

    HTCondor's library expands it to nothing, while a real daemon stops. `values` is keyed by upper-case name.
    """
    for call, name in re.findall(r"(\$(?:INT|REAL))\(([A-Za-z_][\w.]*)[,)]", line.value, re.I):
        text = values.get(name.upper()) or name
        if wrong := expressions.check(line.origin, line.name, text, "float", (), ()):
            yield wrong[0]._replace(message=f"in {call}({name}), {wrong[0].message}")
