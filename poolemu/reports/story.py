"""The Steps and Events of an account: the few that matter, with repeats told once."""

import math
import re
from collections.abc import Iterator

from ..emulator import codes, journal
from ..emulator.text import count
from ..faults import FaultHealed, FaultTookEffect
from ..properties.scenarios.scenario import Look, Violation
from .record import Record
from .wording import clip, describe, describe_step, duration

Timed = tuple[float | None, str]
_MOST_STEPS = 8
_MOST_EVENTS = 7
_NUMBERS = re.compile(r"(?<![\w.])\d+(?![\w.])|(?<=_)\d+")
# The classes of events that an account may tell of.
_OF_ONE_JOB = (
    journal.JobEvent, journal.ProgramStarted, journal.ProgramExited, journal.MatchRejected,
    journal.JobTransformed, journal.CoolDownBegan,
)  # fmt: skip
_OF_ANY_JOB = (
    journal.Matched, journal.Note, journal.CommandReceived, journal.SubmitRefused, journal.ActionBegun,
    journal.ActionEnded, FaultTookEffect, FaultHealed, journal.CommandRun, journal.QueueRecovered,
    journal.HostChanged,
)  # fmt: skip


def steps(record: Record) -> list[Timed]:
    played = [step for step in record.scenario.steps if not isinstance(step, Look)]
    rows = _folded(
        [(step.at, describe_step(step)) for step in played if step.at <= record.outcome.seconds], False
    )
    return _shortened(rows, _MOST_STEPS, _MOST_STEPS - 3, "step")


def events(record: Record, job: str, violation: Violation | None) -> list[Timed]:
    spans = record.spans(job) if job else []
    until = violation.at if violation else spans[-1].end if spans else record.outcome.seconds
    relevant = list(_relevant(record, job, violation, until))
    # If there are too many events, drop the daemons' notes first, then the events that changed nothing.
    for spared in (), (journal.Note,), (journal.Note, journal.MatchRejected, FaultHealed):
        kept = [event for event in relevant if not isinstance(event, spared)]
        rows = _folded([(event.at, clip(text, 180)) for event in kept if (text := describe(event))], True)
        if len(rows) <= _MOST_EVENTS:
            break
    return _shortened(rows, _MOST_EVENTS, 1, "event")


def _relevant(record: Record, job: str, violation: Violation | None, until: float) -> Iterator[journal.Event]:
    own = record.by_job[job] if job else []
    since = own[0].at if own else 0
    hosts = {*(violation.hosts if violation else ()), journal.JobName.parse(job).host}
    hosts |= {node.name for _, node in record.visits(job)} if job else set()
    hosts |= (
        {record.slot_host(event.slot).name for event in record.of(journal.Matched, job)} if job else set()
    )
    started = bool(job and record.visits(job))
    reasons = [event.data.get("reason") or "\0" for event in own if isinstance(event, journal.JobEvent)]
    hold_reasons = {event.data["reason"] for event in record.logged(job, codes.JOB_HELD) if job}
    failed = any(run.exit for run in record.of(journal.CommandRun))
    actions = set()
    for event in record.pool.journal.events.among(*_OF_ONE_JOB, *_OF_ANY_JOB):
        if event.at > until:
            return
        if isinstance(event, _OF_ONE_JOB) and event.job != job:
            continue
        match event:
            case journal.Matched():
                wanted = event.job == job and not started if job else True
            case journal.Note(job=about) if about:
                wanted = about == job and not any(reason in event.text for reason in reasons)
            case journal.JobEvent(code=codes.SUBMIT):
                wanted = False
            case journal.JobEvent(code=codes.EVICTED):
                wanted = event.job == job and event.data.get("reason") not in hold_reasons
            case journal.JobEvent(code=codes.REMOTE_ERROR):
                wanted = event.job == job and not any(
                    event.data["reason"] in r for r in reasons if r != event.data["reason"]
                )
            case journal.ProgramStarted():
                wanted = event.job == job and event.resumed_s > 0 and not event.restart
            case journal.ProgramExited():
                wanted = (
                    event.job == job and violation is not None and bool(event.written) and not event.status
                )
            case journal.MatchRejected():
                wanted = event.job == job and not (violation and started)
            case journal.CommandReceived(command="RELEASE_CLAIM"):
                wanted = False  # it only follows a refused request
            case journal.SubmitRefused():
                wanted = not job or job.startswith(f"{journal.JobName(event.host, str(event.cluster))}.")
            case journal.JobEvent() | journal.JobTransformed() | journal.CoolDownBegan():
                wanted = event.job == job
            case journal.ActionBegun():
                wanted = (
                    (job in event.jobs or not job)
                    and (failed or violation is not None)
                    and len(event.jobs) > 1
                )
                actions |= {(event.host, event.number)} if wanted else set()
            case journal.ActionEnded():
                wanted = (event.host, event.number) in actions
            case FaultTookEffect() | FaultHealed() | journal.CommandRun():
                wanted = True
            case (
                journal.CommandReceived()
                | journal.QueueRecovered()
                | journal.HostChanged(change="configured")
            ):
                wanted = event.at > since and (event.host in hosts or not job)
            case _:
                wanted = False
        if wanted:
            yield event


def _folded(rows: list[tuple[float, str]], loosely: bool) -> list[Timed]:
    """Replace the repeats of a sequence of rows with one row that counts them.

    With `loosely`, rows that differ only in their numbers count as repeats.
    """
    keys = [_NUMBERS.sub("", text) if loosely else text for _, text in rows]
    folded: list[Timed] = []
    start = 0
    while start < len(rows):
        best = (0, 1)
        for period in range(1, 7):
            end = start + period
            while end < len(rows) and keys[end] == keys[end - period]:
                end += 1
            repeated = end - start - period
            repeated -= repeated % period if end < len(rows) or repeated < period else 0
            if repeated >= 2:
                best = max(best, (repeated, period), key=lambda found: found[0])
        repeated, period = best
        folded += rows[start : start + period]
        start += period + repeated
        if repeated:
            rounds, until = math.ceil(repeated / period) + 1, duration(rows[start - 1][0])
            what = "that recurs" if period == 1 else f"those {period} recur"
            folded.append((None, f"{what} until {until}: {rounds:,} rounds in all"))
    return folded


def _shortened(rows: list[Timed], most: int, first: int, noun: str) -> list[Timed]:
    """Keep `most` rows: the `first` few, the last ones, and between them a row that counts the rest."""
    if len(rows) <= most:
        return rows
    last = most - first - 1
    last -= rows[-last][0] is None  # do not start with a "that recurs" row
    return [*rows[:first], (None, count(len(rows) - first - last, f"other {noun}")), *rows[-last:]]
