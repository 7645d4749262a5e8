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
from ..wording import duration, sentence
from . import commands, places, policies, setbacks, waits

_MOST_FAULTS = 4


class Diagnosis(NamedTuple):
    causes: list[str]
    quotes: list[Quote]
    changes: list[str]


def diagnose(record: Record, trials: Trials, job: str, violation: Violation | None) -> Diagnosis:
    """`job` is empty where the violation concerns none."""
    broken = violation.property if violation else ""
    findings = list(commands.findings(record, job))
    if job:
        findings += [*policies.findings(record, job), *places.findings(record, job)]
        findings += setbacks.findings(record, job)
        set_back = len(record.waits(job)) > 1 or any(not finding.suspect for finding in findings)
        findings += waits.findings(record, job, bool(broken) or set_back)
    suspects = [*quirks(record), *faults(record)]
    # Experiments have the first claim on the budget: without them the cause itself may be missed.
    for finding in suspects:
        trials.verdict(finding.remedies[0].variant, broken, job)

    quotes: list[Quote] = []
    causes, changes = [], []
    for finding in *findings, *suspects:
        tried = [(remedy, trials.verdict(remedy.variant, broken, job)) for remedy in finding.remedies]
        if not finding.suspect or any(verdict and verdict.cured for _, verdict in tried):
            causes.append(finding.cause)
        elif not any(verdict for _, verdict in tried):
            causes.append(f"Perhaps, but this could not be tried: {finding.cause}")
        else:
            continue
        quotes += finding.quotes
        for remedy, verdict in tried:
            if remedy.text and verdict is None:
                changes.append((2, remedy.text))
            elif remedy.text and verdict and verdict.cured:
                changes.append((0 if verdict.completed else 1, f"{remedy.text} Tried: {verdict.text}."))
    if violation and violation.advice and not any(rank < 2 for rank, _ in changes):
        changes.append((3, sentence(violation.advice)))
    changes.sort(key=lambda change: change[0])
    return Diagnosis(causes, list(dict.fromkeys(quotes)), list(dict.fromkeys(text for _, text in changes)))


def quirks(record: Record) -> Iterator[Finding]:
    scenario = record.scenario
    for name in scenario.quirks:
        without = attrs.evolve(scenario, quirks=tuple(other for other in scenario.quirks if other != name))
        remedy = Remedy(f"Run without {name}, as today's HTCondor does (--no-quirks).", without)
        yield Finding(f"The quirk {name} is on: {sentence(QUIRKS[name].summary)}", (remedy,), suspect=True)


def faults(record: Record) -> Iterator[Finding]:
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
