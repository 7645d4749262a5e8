"""What caused a job's trouble or a broken property, and what to change.

Each module reads one kind of evidence from the journal, the ads and the hosts. Faults and quirks are found by
experiment instead: one is a cause if the scenario plays well without it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import attrs

from ...emulator.jobs.universes import runs_on_submit_host
from ...emulator.quirks import QUIRKS
from ...faults import FaultBegan, FaultTookEffect
from ...properties.scenarios.scenario import Inject, Violation
from ..record import Record
from ..trials import Explanation, Quote, Remedy, Trials
from ..wording import duration, sentence, uncapitalised
from . import (
    checkpoints,
    commands,
    lacking,
    machines,
    macros,
    mends,
    places,
    policies,
    schedd,
    setbacks,
    waits,
)
from .advice import UNTRIED, Adviser

_MOST_FAULTS = 4


class Diagnosis(NamedTuple):
    causes: list[str]
    quotes: list[Quote]
    changes: list[str]
    evident: bool  # some cause was read from the run, and not only found by experiment


def diagnose(
    record: Record, trials: Trials, job: str, violation: Violation | None, brief: bool = False
) -> Diagnosis:
    """Explain the violation, or with none the job's trouble. `job` is empty if the violation names no job.

    A `brief` diagnosis leaves out whatever needs the run played again.
    """
    broken = violation.promise() if violation else ""
    # An ordinary wait or a hold that was asked for can break a site's rule, though no other property.
    strict = "" if violation and violation.rule else broken
    trials = Trials(record, may_play=False) if brief else trials
    findings = _evidence(record, job, strict, brief)
    evident = any(not finding.suspect for finding in findings)

    # Quirks and faults are tried before any advice, so that the budget of trials cannot hide a cause.
    for name, needed in needed_quirks(record, trials, broken, job).items():
        cause = f"Old behaviour is switched on, the quirk {name}: {uncapitalised(QUIRKS[name].summary)}."
        text = "Use an HTCondor that behaves as 25.14 does; --no-quirks plays that."
        remedy = Remedy(text, attrs.evolve(record.scenario, quirks=()))
        findings.append(Explanation(cause if needed else UNTRIED + cause, (remedy,)))
    for finding in _faults(record):
        # A fault that cannot be tried is left out. The steps and the events show it anyway.
        if trials.verdict(finding.remedies[0].variant, broken, job):
            findings.append(finding)

    advice = Adviser(trials, broken, job, lambda after: _evidence(after, job, strict)).advise(findings)
    changes = advice.changes
    further = f"`poolemu why` on job {record.label(job)} plays this long run again, and may find more."
    if violation and violation.advice and not (evident and advice.tried):
        changes.append(f"{sentence(violation.advice)} Not tried.")
    # A line is quoted once, with its values if some finding has them.
    quotes = [quote for finding in advice.causes for quote in finding.quotes]
    full = [quote for quote in quotes if quote.saw or quote.where]
    seen = {quote.line.origin for quote in full if quote.line.origin}
    quotes = [quote for quote in dict.fromkeys(quotes) if quote in full or quote.line.origin not in seen]
    causes = list(dict.fromkeys(finding.cause for finding in advice.causes))
    return Diagnosis(causes + [further] * brief, quotes, changes, evident)


def _evidence(record: Record, job: str, broken: str, brief: bool = False) -> list[Explanation]:
    """Return the explanations that can be read from the run itself, without trying a change."""
    # A hold that the submitter asked for is a reason to wait, and never one for a property to break.
    findings = list(setbacks.submitted_on_hold(record, job)) if job and not broken else []
    findings += [
        *lacking.findings(record, job),
        *commands.findings(record, job),
        *machines.findings(record, job),
    ]
    if job:
        placed = [*(() if brief else places.findings(record, job)), *macros.findings(record, job)]
        placed += checkpoints.findings(record, job)
        findings += [*placed, *setbacks.findings(record, job), *policies.findings(record, job)]
        if not placed and not (broken and any(not finding.suspect for finding in findings)):
            findings += setbacks.as_logged(record, job, bool(broken))
        findings += checkpoints.asides(record, job)
        set_back = len(record.waits(job)) > 1 or any(not finding.suspect for finding in findings)
        findings += () if brief else schedd.findings(record, job, broken)
        if not (brief or runs_on_submit_host(record.jobs[job])):
            findings += waits.findings(record, job, broken, set_back)
    return findings + mends.findings(record, job, (q.line for finding in findings for q in finding.quotes))


def needed_quirks(record: Record, trials: Trials, broken: str, job: str) -> dict[str, bool]:
    """Return the quirks without which the trouble goes away (True), and those that were not tried (False)."""
    scenario, needed = record.scenario, {}
    for name in scenario.quirks:
        without = attrs.evolve(scenario, quirks=tuple(other for other in scenario.quirks if other != name))
        verdict = trials.verdict(without, broken, job)
        if verdict is None or verdict.cured:
            needed[name] = verdict is not None
    return needed


def _faults(record: Record) -> Iterator[Explanation]:
    """Yield the last faults that took effect, as suspects. No advice goes with them: a user cannot prevent a
    fault.
    """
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
        yield Explanation(cause, (Remedy("", attrs.evolve(scenario, steps=steps)),), suspect=True)
