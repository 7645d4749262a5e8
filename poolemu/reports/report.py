"""The account of one finished run: what broke or what became of the jobs, why, and what to change."""

import functools
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..comparing.comparison import Comparison
from ..emulator import codes, journal
from ..emulator.errors import BadInput
from ..emulator.text import count
from ..properties.base import MAX_VIOLATIONS_OF_A_KIND
from ..properties.registry import PROPERTIES, judged
from ..properties.running.outcome import Outcome
from ..properties.scenarios.scenario import Violation
from . import story
from .causes import Diagnosis, diagnose, needed_quirks
from .folder import write_files
from .overview import Overview, overview
from .page import write_page
from .record import SETBACKS, Record, headline
from .terminal import Row, Section, layout
from .trials import Trials
from .wording import clip, duration, fate, job_id, listing, sentence, uncapitalised

_MOST_CHANGES = 3
_MOST_WARNINGS = 3


class Report:
    """`trace` is a file that holds this run, and `plugins` are the files that replaying it needs.

    If several properties broke, `about` names the one that the summary explains.
    """

    def __init__(
        self, outcome: Outcome, trace: Path | None = None, plugins: Sequence[Path] = (), about: str = ""
    ) -> None:
        self.outcome, self.trace, self._plugins = outcome, trace, plugins
        self.headline = headline(outcome, about)
        self.record = Record(outcome)
        self._trials = Trials(self.record)
        self._diagnoses: dict[Violation | None, Diagnosis] = {}

    def account(self, violation: Violation) -> str:
        """Return the explanation of one violation, which fits on a screen."""
        return layout(self.sections(violation))

    def summary(self) -> str:
        """Return what became of the jobs, then the account of a violation or of the job that fared worst."""
        lead = self.overview.sections() if self.headline else []
        return layout([*lead, *self.sections(self.headline)])

    @functools.cached_property
    def overview(self) -> Overview:
        return overview(self.outcome)

    def lead(self) -> str:
        """Return the opening lines: what became of the jobs, and what is notable."""
        return self.overview.text()

    def lead_json(self) -> dict[str, Any]:
        return self.overview.to_json()

    def why(self, name: str) -> str:
        """Return the explanation of one job's waits, holds and evictions."""
        job = self._find(name)
        broken = (*self.outcome.violations, *self.outcome.known)
        violation = next((found for found in broken if job in found.jobs), None)
        head, found = self._standing(job), diagnose(self.record, self._trials, job, violation)
        if violation:
            head.rows.append(Row(f"It broke {violation.property}: {_symptom(violation, found)}"))
        elif not found.causes:
            head.rows.append(Row("No rule of the pool held it up."))
        return layout([head, *self._explained(job, violation, found), *self._warnings()])

    def write(self, folder: Path, comparison: Comparison | None = None) -> None:
        """Write everything that `--out` holds, except the trace. A `comparison` leads the page."""
        write_files(self.record, folder)
        violation = self.headline
        sections, job = self.sections(violation), self.subject(violation)
        write_page(folder / "report.html", self.record, sections, violation, job, comparison=comparison)

    def subject(self, violation: Violation | None) -> str:
        """Return the job that an account follows, or an empty string if it follows none."""
        if violation:
            return next((job for job in violation.jobs if job in self.record.jobs), "")
        return self._worst_off

    def sections(self, violation: Violation | None) -> list[Section]:
        job = self.subject(violation)
        if violation is None:
            explained = (
                [self._standing(job), *self._explained(job, None, self._diagnosis(None))] if job else []
            )
            lead = [self._all_held(), self.overview.stop(), self.overview.notes()]
            return [*lead, *explained, *self._warnings(), *self._replay()]
        alike = [other for other in self.outcome.violations if other.promise() == violation.promise()]
        jobs = {job for other in alike for job in other.jobs} - set(violation.jobs)
        least = "at least " * (len(alike) >= MAX_VIOLATIONS_OF_A_KIND)
        more = f" The same befell {least}{count(len(jobs), 'other job')}." if jobs else ""
        promise = uncapitalised(PROPERTIES[violation.property].summary)
        head = [
            Row(f"{violation.property}, at {duration(violation.at)}. What should hold: {promise}"),
            Row(_symptom(violation, self._diagnosis(violation)) + more),
        ]
        explained = self._explained(job, violation, self._diagnosis(violation))
        also = self._also(violation)
        return [Section("BROKEN", head), *explained, also, *self._warnings(), *self._replay()]

    def _diagnosis(self, violation: Violation | None) -> Diagnosis:
        if violation not in self._diagnoses:
            record = self.record.up_to(violation.at) if violation else self.record
            brief = violation is None and record.is_large
            self._diagnoses[violation] = diagnose(
                record, self._trials, self.subject(violation), violation, brief
            )
        return self._diagnoses[violation]

    def _explained(self, job: str, violation: Violation | None, found: Diagnosis) -> list[Section]:
        return [
            Section("Steps", _timed(story.steps(self.record))),
            Section("Events", _timed(story.events(self.record, job, violation))),
            *_told(found),
        ]

    def _standing(self, job: str) -> Section:
        record = self.record
        spent: Counter[str] = Counter()
        for span in record.spans(job):
            spent[codes.STATUS_NAMES[span.status].lower()] += round(span.seconds)
        parts = listing(f"{duration(seconds)} {status}" for status, seconds in spent.items() if seconds)
        head = f"{record.label(job)} of {record.jobs[job]['Owner']} is {fate(record.jobs[job])}"
        return Section("Job", [Row(f"{head}, after {parts}." if parts else f"{head}.")])

    def _all_held(self) -> Section:
        outcome = self.outcome
        rows = [Row(f"No property broke in {duration(outcome.seconds)}. Jobs: {self.overview.jobs}.")]
        names = judged(outcome.scenario)
        if idle := [name for name in names if not outcome.coverage.properties[name]]:
            cut = (
                " (`until` ends the run before liveness is judged)"
                if outcome.scenario.until is not None
                else ""
            )
            rows.append(Row(f"Unexercised, so not passed{cut}: {', '.join(idle)}."))
        if exempted := [f"{name} {times:,}" for name, times in outcome.exemptions.items()]:
            rows.append(Row(f"Lapses that a fault explains: {', '.join(exempted)}."))
        rows += [Row(f"Known ({found.known}): {sentence(found.message)}") for found in outcome.known[:1]]
        return Section("OK", rows)

    @functools.cached_property
    def _worst_off(self) -> str:
        record = self.record
        rejected = {event.job for event in record.of(journal.MatchRejected)}
        set_back = {event.job for event in record.stream(journal.JobEvent) if event.code in SETBACKS}
        changes = [event.at for event in record.of(journal.HostChanged) if event.change == "configured"]
        changes += [run.at for run in record.of(journal.CommandRun) if run.command.startswith("condor_qedit")]

        def trouble(job: str) -> int:
            status = record.jobs[job]["JobStatus"]
            if status == codes.HELD:
                return 4
            if status == codes.IDLE and (job in rejected or job in self.outcome.waiting):
                return 3
            if job in set_back or status == codes.REMOVED:
                return 2
            # A job that waited until a config or an ad was changed may have been stuck without that change.
            return job in rejected and any(w.start < at <= w.end for w in record.waits(job) for at in changes)

        worst = max(record.jobs, key=trouble, default="")
        return worst if worst and trouble(worst) else ""

    def _also(self, violation: Violation) -> Section:
        others = {found.promise(): found for found in reversed(self.outcome.violations)}
        rows = []
        for name, other in reversed(others.items()):
            if name != violation.promise():
                quirks = needed_quirks(self.record, self._trials, name, "")
                needed = listing(f"the quirk {quirk}" for quirk in quirks if quirks[quirk])
                because = f", by {needed}" if needed else ""
                rows.append(
                    Row(f"{other.property} broke at {duration(other.at)}{because}: {sentence(other.message)}")
                )
        return Section("Also", rows)

    def _warnings(self) -> list[Section]:
        """Return a warning for each policy that was undefined, which HTCondor silently takes as false."""
        texts: dict[str, None] = {}
        events = {
            (e.name, e.origin, *e.missing): e for e in reversed(self.record.of(journal.PolicyUndefined))
        }
        for event in reversed(events.values()):
            line = self.record.policy(event) if not event.job or event.job in self.record.jobs else None
            because = f", since nothing defined {listing(event.missing)}" if event.missing else ""
            texts[
                f"{line.place if line else event.name} evaluated to {event.result}{because}. HTCondor "
                f"silently takes that as false: {clip(event.expression, 120)}"
            ] = None
        rows = [Row(text) for text in texts]
        if len(rows) > _MOST_WARNINGS + 1:
            rows[_MOST_WARNINGS:] = [
                Row(f"{len(rows) - _MOST_WARNINGS} more are in the journal (--out DIR).")
            ]
        return [Section("Warning", rows)]

    def _replay(self) -> list[Section]:
        if self.trace is None:
            return []
        plugins = [word for path in self._plugins for word in ("--plugin", str(path))]
        return [
            Section(
                "Replay", [Row(shlex.join(["poolemu", "replay", str(self.trace), *plugins]), command=True)]
            )
        ]

    def _find(self, name: str) -> str:
        """Return the job that the user means by 1.0, by 1 (the cluster's first job) or by HOST#1.0."""
        host, number = journal.JobName.parse(name.strip()) if "#" in name else ("", name.strip())
        parts = [part.lstrip("0") or "0" for part in number.split(".")]
        wanted = ".".join(parts if len(parts) > 1 else [*parts, "0"])
        for job in self.record.jobs:
            if job_id(job) == wanted and host in ("", journal.JobName.parse(job).host):
                return job
        known = listing(map(self.record.label, self.record.jobs), 8) or "none"
        raise BadInput(f"the run has no job {name!r}; it has {known}")


def _symptom(violation: Violation, found: Diagnosis) -> str:
    """Return the violation's message. If the account gives the cause itself, only the first clause is
    kept."""
    return sentence(re.split(r"[.;] ", violation.message)[0] if found.evident else violation.message)


def _timed(rows: list[story.Timed]) -> list[Row]:
    return [Row(text, "..." if at is None else duration(at)) for at, text in rows]


def _numbered(texts: list[str], lead: str = "-") -> list[Row]:
    return [Row(text, lead if len(texts) > 1 else "") for text in texts]


def _told(found: Diagnosis) -> list[Section]:
    config = []
    for line, saw, where in found.quotes:
        if where:
            config.append(f"{line}  (on {where})")
        else:
            config += [str(line), *([f"  saw {clip(saw, 200)}"] if saw else [])]
    changes = [Row(text, "or" if number else "") for number, text in enumerate(found.changes[:_MOST_CHANGES])]
    return [
        Section("Cause", _numbered(found.causes)),
        Section("Config", [Row(text, indent=6) for text in config]),
        Section("Change", changes),
    ]
