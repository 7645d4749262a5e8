"""Checks on the lines of a file, which are the same for config and for submit files."""

import re
from collections.abc import Callable, Container, Iterator, Sequence

from ..languages import macros
from ..languages.findings import Finding
from ..languages.statements import Statement
from . import catalog
from .report import place


def mentioned(statements: Sequence[Statement]) -> set[str]:
    """The upper-case names that some other line may use as a macro."""
    names = set()
    for statement in statements:
        words = macros.mentions(statement.text)
        if statement.kind in ("if", "elif", "use", "queue"):
            words += re.findall(r"[\w.]+", statement.text.upper())
        names.update(word for word in words if word != statement.name.upper())
    return names


def set_twice(statements: Sequence[Statement], key: Callable[[str], str | None]) -> Iterator[Finding]:
    """Lines that a later one of the same file silently replaces. `key` names what a line sets, if it matters."""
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
            if earlier and line and not (depth or builds_on or file.endswith(".toml")):
                if earlier.value and earlier.value != statement.value:
                    message = f"is set twice: this replaces the value of line {place(earlier.origin)[1]}"
                    yield Finding("warning", "set-twice", statement.origin, statement.name, message)


def undefined_macros(
    statement: Statement, defined: Container[str], names: Sequence[str]
) -> Iterator[Finding]:
    """`defined` holds upper-case names, and `names` are those to suggest."""
    for name in dict.fromkeys(re.findall(r"(?<!\$)\$\(([A-Za-z_][\w.]*)\)", statement.value)):
        if name.upper() not in defined and name.upper() not in (statement.name.upper(), "DOLLAR"):
            near = catalog.nearest(name, names)
            message = f"nothing sets the macro $({name}), so it is empty" + (
                f"; did you mean $({near})?" if near else ""
            )
            yield Finding("warning", "undefined-macro", statement.origin, statement.name, message)
