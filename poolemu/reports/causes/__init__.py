"""What led to a job's trouble or to a broken property, and what to change.

Each module reads one kind of evidence from the journal, the ads and the hosts. Faults and quirks are found
by experiment instead: one is a cause if the trouble goes when the scenario is played without it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import attrs

from ...emulator.quirks import QUIRKS
from ...faults import FaultBegan, FaultTookEffect
from ...properties.scenario import Inject, Violation
from ..record import Record
from ..trials import Finding, Quote, Remedy, Trials
from ..wording import duration, sentence, uncapitalised
from . import commands, places, policies, setbacks, waits

_MOST_FAULTS = 4
_UNTRIED = "Perhaps (not tried): "


class Diagnosis(NamedTuple):
    causes: list[str]
    quotes: list[Quote]
    changes: list[str]
    evident: bool  # some cause was read from the run, and not only found by experiment


def diagnose(record: Record, trials: Trials, job: str, violation: Violation | None) -> Diagnosis:
    """`job` is empty where the violation concerns none."""
    broken = violation.property if violation else ""
    # A hold that the submitter asked for is a reason to wait, and never one for a property to break.
    findings = list(setbacks.submitted_on_hold(record, job)) if job and not broken else []
    findings += commands.findings(record, job)
    if job:
        for source in places, setbacks, policies:
            findings += source.findings(record, job)
        set_back = len(record.waits(job)) > 1 or any(not finding.suspect for finding in findings)
        findings += waits.findings(record, job, bool(broken) or set_back)
    evident = any(not finding.suspect for finding in findings)

    # Experiments have the first claim on the budget: without them the cause itself may be missed.
    for name, needed in needed_quirks(record, trials, broken, job).items():
        cause = f"Old behaviour is switched on, the quirk {name}: {uncapitalised(QUIRKS[name].summary)}."
        text = "Use an HTCondor that behaves as 25.14 does; --no-quirks plays that."
        remedy = Remedy(text, attrs.evolve(record.scenario, quirks=()))
        findings.append(Finding(cause if needed else _UNTRIED + cause, (remedy,)))
    for finding in _faults(record):
        # One that cannot be tried is not worth a guess: the steps and the events have it already.
        if trials.verdict(finding.remedies[0].variant, broken, job):
            findings.append(finding)

    quotes: list[Quote] = []
    causes, changes = [], []
    for finding in findings:
        tried = [(remedy, trials.verdict(remedy.variant, broken, job)) for remedy in finding.remedies]
        if not finding.suspect or any(verdict and verdict.cured for _, verdict in tried):
            causes.append(finding.cause)
        elif not any(verdict for _, verdict in tried):
            causes.append(_UNTRIED + finding.cause)
        else:
            continue
        quotes += finding.quotes
        for remedy, verdict in tried:
            if remedy.text and verdict is None:
                changes.append((2, remedy.text))
            elif remedy.text and verdict and verdict.cured:
                changes.append((0 if verdict.completed else 1, f"{remedy.text} Tried: {verdict.text}."))
    if violation and violation.advice and not (evident and any(rank < 2 for rank, _ in changes)):
        changes.append((3, sentence(violation.advice)))
    texts = dict.fromkeys(text for _, text in sorted(changes, key=lambda change: change[0]))
    return Diagnosis(causes, list(dict.fromkeys(quotes)), list(texts), evident)


def needed_quirks(record: Record, trials: Trials, broken: str, job: str) -> dict[str, bool]:
    """Those without which the trouble goes; and, as False, those that could not be tried."""
    scenario, needed = record.scenario, {}
    for name in scenario.quirks:
        without = attrs.evolve(scenario, quirks=tuple(other for other in scenario.quirks if other != name))
        verdict = trials.verdict(without, broken, job)
        if verdict is None or verdict.cured:
            needed[name] = verdict is not None
    return needed


def _faults(record: Record) -> Iterator[Finding]:
    """There is no advice in these: a fault stands for what will happen one day, whatever the user does."""
    scenario = record.scenario
    injections = [number for number, step in enumerate(scenario.steps) if isinstance(step, Inject)]
    began = {event.number: event for event in record.of(FaultBegan)}
    for effect in record.of(FaultTookEffect)[-_MOST_FAULTS:]:
        event = began[effect.number]
        alike = [
            number
            for number in injections
            if isinstance(step := scenario.steps[number], Inject)
            and (step.fault, step.fields) == (event.fault, event.fields)
            and step.at <= event.at
        ]
        steps = tuple(step for number, step in enumerate(scenario.steps) if number not in alike[-1:])
        cause = f"The fault {effect.fault} set it off at {duration(effect.at)}: {effect.what}."
        yield Finding(cause, (Remedy("", attrs.evolve(scenario, steps=steps)),), suspect=True)
