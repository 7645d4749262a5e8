"""An account as labelled sections, and its layout on a terminal."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

WIDTH = 110
_LABEL = 9


class Row(NamedTuple):
    """A paragraph of a section. `lead` is a bullet or a time before it. A `command` is never wrapped."""

    text: str
    lead: str = ""
    command: bool = False
    indent: int = 0  # extra spaces before each line after the first


class Section(NamedTuple):
    label: str
    rows: list[Row]


def columns(table: Sequence[Sequence[str]]) -> list[Row]:
    """Return a table's rows, with the first column aligned left and the others right."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    rows = [[name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])] for name, *cells in table]
    return [Row("  ".join(cells).rstrip(), command=True) for cells in rows]


def layout(sections: Iterable[Section]) -> str:
    lines = []
    for label, rows in sections:
        pad = max((len(row.lead) for row in rows), default=0)
        for number, row in enumerate(rows):
            first = f"{'' if number else label:{_LABEL}}" + (f"{row.lead:>{pad}}  " if pad else "")
            if row.command:
                lines.append(first + row.text)
            else:
                lines += textwrap.wrap(
                    row.text,
                    WIDTH,
                    initial_indent=first,
                    subsequent_indent=" " * (len(first) + row.indent),
                    break_on_hyphens=False,
                    break_long_words=False,
                )
    return "\n".join(lines)
