"""The account of a run on a terminal."""

from collections.abc import Sequence
from pathlib import Path

from ..properties.player import Outcome
from ..properties.scenario import Violation


def account(outcome: Outcome, violation: Violation, trace: Path | None, plugins: Sequence[Path] = ()) -> str:
    lines = [f"BROKEN  {violation.property}, at {violation.at:g} s", violation.message, violation.advice]
    return "\n".join(lines + ([f"poolemu replay {trace}"] if trace else []))


def summary(outcome: Outcome, trace: Path | None, plugins: Sequence[Path] = ()) -> str:
    accounts = [account(outcome, violation, trace, plugins) for violation in outcome.violations[:3]]
    return "\n\n".join(accounts) or f"Nothing broke in {outcome.seconds:g} s."
