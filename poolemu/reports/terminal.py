"""An account as labelled sections, and its layout on a terminal."""

import textwrap
from collections.abc import Iterable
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
