"""Something to tell the user about one line of their files."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    level: Literal["error", "warning"]
    kind: str  # as listed in docs/lint.md
    origin: str  # "file:line"
    name: str  # the knob or the command, if it is about one
    message: str
    mend: tuple[str, str] | None = None  # text of the value, and what should stand in its place

    def __str__(self) -> str:
        return ": ".join(part for part in (self.origin, self.name, self.message) if part)
