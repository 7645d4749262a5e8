"""What is known of one knob."""

import fnmatch
import functools
from collections.abc import Callable
from typing import Literal, NamedTuple


class Knob(NamedTuple):
    kind: Literal["int", "float", "bool", "expr", "text"]
    default: str = ""  # empty where HTCondor has none, or where it depends on the host
    fallback: str = ""  # for an expression: what its daemon uses if the knob is set to nothing

    @property
    def when_emptied(self) -> str:
        """The value after `KNOB =`. Only a number or a truth value gets its default back."""
        return self.fallback if self.kind in ("expr", "text") else self.default


def lookup_in(table: dict[str, Knob]) -> Callable[[str], Knob | None]:
    """Find an upper-case name in a table whose keys may hold a `*`, as in SLOT_TYPE_*."""
    patterns = sorted((name for name in table if "*" in name), key=len, reverse=True)

    @functools.lru_cache(maxsize=4096)
    def lookup(name: str) -> Knob | None:
        return table.get(name) or next((table[p] for p in patterns if fnmatch.fnmatchcase(name, p)), None)

    return lookup
