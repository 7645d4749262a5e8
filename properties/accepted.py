"""Lint findings and broken properties that a site has accepted, so that CI fails only on new ones."""

import functools
import re
from collections.abc import Iterable

import attrs

from .scenarios.scenario import Inject, Scenario, Violation

_LINE_NUMBER = re.compile(r"(?<=\S):\d+\b|(?<=\bline) \d+")
# What differs from run to run: ids, counts, times and hosts. A number that a policy compares with stays.
_RUN_NUMBER = re.compile(r"[<>=] ?[\d.]+|(\d+(?:[.,]\d+)*)")


def _unnumbered(text: str) -> str:
    return " ".join(_LINE_NUMBER.sub("", text).split())


def _general(message: str) -> str:
    return _RUN_NUMBER.sub(lambda found: "#" if found[1] else found[0], _unnumbered(message))


@functools.cache
def _pattern(text: str) -> re.Pattern[str]:
    """Three dots stand for any text. A star cannot, since expressions hold it."""
    first, *rest = map(re.escape, text.split("..."))
    middle = "".join(f"(?>.*?{part})" for part in rest[:-1])
    return re.compile(first + middle + "".join(f".*{part}" for part in rest[-1:]))


@attrs.frozen(kw_only=True)
class AcceptedFinding:
    file: str
    name: str = ""
    message: str
    why: str = ""

    @classmethod
    def of(cls, origin: str, name: str, message: str) -> "AcceptedFinding":
        return cls(file=_unnumbered(origin), name=name, message=_unnumbered(message))

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.file, self.name, self.message)))

    def covers(self, finding: str) -> bool:
        """`finding` is as a warning shows it: "file:line: name: message"."""
        return _pattern(_unnumbered(str(self))).fullmatch(_unnumbered(finding)) is not None


@attrs.frozen(kw_only=True)
class AcceptedFailure:
    """A broken property that is accepted in any run that has all of the `faults`."""

    property: str
    message: str
    faults: tuple[str, ...] = ()
    why: str = ""

    @classmethod
    def of(cls, violation: Violation, scenario: Scenario) -> "AcceptedFailure":
        faults = sorted({step.fault for step in scenario.steps if isinstance(step, Inject)})
        return cls(property=violation.property, message=_general(violation.message), faults=tuple(faults))

    def __str__(self) -> str:
        return f"{self.property}: {self.message}"

    def covers(self, failure: "AcceptedFailure") -> bool:
        return (
            self.property == failure.property
            and set(self.faults) <= set(failure.faults)
            and _pattern(_general(self.message)).fullmatch(failure.message) is not None
        )


def fewest(failures: Iterable[AcceptedFailure]) -> list[AcceptedFailure]:
    """Entries that cover all the failures. One that needs a fault is never widened to runs without it."""
    kept: list[AcceptedFailure] = []
    for failure in sorted(set(failures), key=lambda one: (str(one), len(one.faults), one.faults)):
        if not any(entry.covers(failure) for entry in kept):
            kept.append(failure)
    return kept


@attrs.frozen
class Accepted:
    findings: tuple[AcceptedFinding, ...] = ()
    failures: tuple[AcceptedFailure, ...] = ()

    def covers(self, finding: str) -> bool:
        return any(entry.covers(finding) for entry in self.findings)
