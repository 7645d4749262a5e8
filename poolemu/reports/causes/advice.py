"""Tries the remedies of each explanation, to learn which suspects were causes and which changes help."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..record import Record
from ..trials import Explanation, Remedy, TrialResult, Trials

UNTRIED = "Perhaps (not tried): "
_MOST_CHANGES_TOGETHER = 3


class Advice(NamedTuple):
    causes: list[Explanation]
    changes: list[str]  # the best first
    tried: bool  # some change was seen to help


class Adviser:
    """`evidence` returns the explanations of a trial's run, in which a further cause may appear."""

    def __init__(
        self, trials: Trials, broken: str, job: str, evidence: Callable[[Record], list[Explanation]]
    ) -> None:
        self._trials, self._broken, self._job, self._evidence = trials, broken, job, evidence

    def advise(self, findings: list[Explanation]) -> Advice:
        causes, changes = [], []
        for finding in findings:
            verdicts = [self._verdict(remedy) for remedy in finding.remedies if not remedy.last_resort]
            if not finding.suspect or any(verdict and verdict.cured for verdict in verdicts):
                causes.append(finding)
            elif not any(verdicts) and not finding.guess:
                causes.append(finding._replace(cause=UNTRIED + finding.cause))
        for last_resort in False, True:
            for _, remedy in _remedies(causes, last_resort):
                if (verdict := self._verdict(remedy)) is None or _helps(verdict):
                    changes.append((remedy, verdict))
            if not any(verdict for _, verdict in changes) and (
                steps := self._together(findings, last_resort)
            ):
                told = {finding.gist for finding in causes}
                for finding, _ in steps:
                    behind = finding.gist not in {other.gist for other in findings}
                    cause = "Once that is mended, another cause shows. " * behind + finding.cause
                    causes += [finding._replace(cause=cause)] * (finding.gist not in told)
                text = " And also: ".join(remedy.text for _, remedy in steps)
                changes.append((Remedy(text), self._verdict(steps[-1][1])))
            if any(verdict and verdict.completed for _, verdict in changes):
                break
        changes.sort(key=lambda change: _rank(*change))
        texts = [
            f"{remedy.text} Tried: {verdict.text}." if verdict else f"{remedy.text} Not tried."
            for remedy, verdict in changes
        ]
        return Advice(causes, list(dict.fromkeys(texts)), any(verdict for _, verdict in changes))

    def _verdict(self, remedy: Remedy) -> TrialResult | None:
        return self._trials.verdict(remedy.variant, self._broken, self._job)

    def _together(
        self, findings: list[Explanation], last_resort: bool, most: int = _MOST_CHANGES_TOGETHER
    ) -> list[tuple[Explanation, Remedy]]:
        """Return up to `most` changes that help only together. Each is made on top of those before it, and
        removes some cause.
        """
        shown = {finding.gist for finding in findings if not finding.suspect}
        for finding, remedy in _remedies(findings, last_resort) if most > 1 else ():
            after = self._trials.result(remedy.variant)
            if after is None or self._job not in after.jobs:
                continue
            further = self._evidence(after)
            if shown <= {other.gist for other in further}:
                continue
            for resort in False, True:
                for step in _remedies(further, resort):
                    if (verdict := self._verdict(step[1])) and _helps(verdict):
                        return [(finding, remedy), step]
                if rest := self._together(further, resort, most - 1):
                    return [(finding, remedy), *rest]
            break
        return []


def _rank(remedy: Remedy, verdict: TrialResult | None) -> tuple[bool, ...]:
    return verdict is None, remedy.stopgap, not (verdict and verdict.completed)


def _helps(verdict: TrialResult) -> bool:
    return verdict.cured and not verdict.strands


def _remedies(findings: list[Explanation], last_resort: bool) -> Iterator[tuple[Explanation, Remedy]]:
    for finding in findings:
        for remedy in finding.remedies:
            if remedy.text and remedy.last_resort == last_resort:
                yield finding, remedy
