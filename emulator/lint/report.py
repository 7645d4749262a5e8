"""What lint says of a set of files."""

from typing import Any, Literal, NamedTuple

import attrs

from ..languages.findings import Finding

Status = Literal["modelled", "harmless", "not-modelled"]


class Setting(NamedTuple):
    """One line that sets a knob or a submit command."""

    origin: str
    name: str
    status: Status
    reason: str = ""


def place(origin: str) -> tuple[str, int | None]:
    """The file and the line."""
    file, _, line = origin.rpartition(":")
    return (file, int(line)) if file and line.isdecimal() else (origin, None)


@attrs.frozen
class Report:
    settings: tuple[Setting, ...]
    findings: tuple[Finding, ...]

    def to_json(self) -> dict[str, Any]:
        def placed(item: Setting | Finding) -> dict[str, Any]:
            fields = item._asdict()
            file, line = place(fields.pop("origin"))
            return {"file": file, "line": line, **fields}

        return {"settings": list(map(placed, self.settings)), "findings": list(map(placed, self.findings))}
