"""What a run or a search exercised, and how each property fared."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from ...emulator.text import count
from ...faults import FaultBegan
from ...properties.registry import judged
from ..record import Record
from ..wording import listing


class CampaignCoverage(NamedTuple):
    """How often each fault took effect, and each property had something to check."""

    examples: int
    faults: Mapping[str, int]
    properties: Mapping[str, int]
    broken: Collection[str] = ()
    known: Mapping[str, Sequence[str]] = {}  # by property: the designs of HTCondor that broke it
    accepted: Mapping[str, int] = {}  # by property: the examples in which it broke as accepted
    errors: Sequence[str] = ()  # faults of the emulator itself

    def standing(self, name: str) -> tuple[str, str]:
        """Return a style and words for how the property fared."""
        excuses = [f"as accepted, in {count(times, 'example')}"] if (times := self.accepted.get(name)) else []
        excuses += [f"as is known ({listing(self.known[name])})"] if name in self.known else []
        if name in self.broken:
            return "failed", "; also ".join(["broke", *excuses])
        if excuses:
            return "excused", f"broke {', and '.join(excuses)}"
        return ("", "held") if self.properties[name] else ("muted", "unexercised")

    def property_lines(self) -> list[tuple[str, int, str, str]]:
        """Return each property's name, checks and standing. Those that broke come first."""
        lines = [(name, checks, *self.standing(name)) for name, checks in self.properties.items()]
        return sorted(lines, key=lambda line: ("failed", "excused", "", "muted").index(line[2]))

    def fault_lines(self) -> list[tuple[str, int, str, str]]:
        return [
            (name, n, "" if n else "muted", "" if n else "unexercised") for name, n in self.faults.items()
        ]


def checked(record: Record) -> dict[str, int]:
    """Return how often each judged property had something to check."""
    return {name: record.outcome.coverage.properties[name] for name in judged(record.scenario)}


def of_run(record: Record) -> CampaignCoverage:
    outcome = record.outcome
    faults = {event.fault: outcome.coverage.faults[event.fault] for event in record.of(FaultBegan)}
    known: dict[str, list[str]] = {}
    for found in outcome.known:
        known.setdefault(found.property, []).append(found.known)
    return CampaignCoverage(1, faults, checked(record), {v.property for v in outcome.violations}, known)
