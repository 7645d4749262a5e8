"""The results of lint: the status of each setting, and the findings."""

from typing import Any, Literal, NamedTuple

import attrs

from ..emulator.config.languages.findings import Finding

Status = Literal["modelled", "harmless", "not-modelled"]


class Setting(NamedTuple):
    """One line that sets a knob or a submit command."""

    origin: str
    name: str
    status: Status
    reason: str = ""


class Classification(NamedTuple):
    """What lint makes of one knob or submit command, apart from the checks of its value."""

    status: Status
    reason: str = ""
    kind: str = "text"  # what the value must be
    finding: tuple[str, str] | None = None  # its kind and its message

    def findings(self, origin: str, name: str) -> list[Finding]:
        if self.finding is None:
            return []
        kind, message = self.finding
        return [Finding("error" if kind == "misspelt" else "warning", kind, origin, name, message)]


MACRO = Classification("modelled", "a macro that other lines use")
UNUSED = Classification("harmless", "a macro that no line uses")


def left_out(feature: str) -> Classification:
    """Return the result for a setting that is not modelled.

    `feature` is "this knob" or "this command" if it is part of no larger feature.
    """
    alone = feature in ("this knob", "this command")
    message = f"not modelled{'' if alone else f' ({feature})'}, though it would change behaviour"
    return Classification(
        "not-modelled",
        f"the model does not read {feature}" if alone else feature,
        finding=("not-modelled", message),
    )


def place(origin: str) -> tuple[str, int | None]:
    """Split an origin into its file and its line."""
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
