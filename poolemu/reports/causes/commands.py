"""Commands that failed: a user's that timed out, and any that a daemon refused."""

import math
import re
from collections.abc import Iterator

from ...emulator import journal
from ...emulator.tools.tool import TIMEOUT_S
from ..record import Line, Record
from ..trials import Finding, Quote, Remedy, with_knobs, with_line
from ..wording import clip, count, listing, times

_ACCESS_KNOB = re.compile(r"\b(?:HOST)?(?:ALLOW|DENY)_[A-Z_]+")


def findings(record: Record, job: str) -> Iterator[Finding]:
    yield from _timeouts(record, job)
    yield from _denials(record, job)


def _timeouts(record: Record, job: str) -> Iterator[Finding]:
    ends = {(event.host, event.number): event for event in record.of(journal.ActionEnded)}
    for action in reversed(record.of(journal.ActionBegun)):
        end = ends.get((action.host, action.number))
        if end is None or end.committed or (job and job not in action.jobs):
            continue
        runs = [
            run for run in record.of(journal.CommandRun) if run.exit and run.started_at <= action.at <= run.at
        ]
        for run in runs[-1:]:
            host = record.pool.host(run.host)
            knob = record.knob(host, "TOOL_TIMEOUT_MULTIPLIER", run.at, "tool")
            patience = TIMEOUT_S * max(1, record.config(host, run.at, "tool").int(knob.name))
            took = end.at - action.at
            if run.at - run.started_at < patience or took < patience:
                continue
            cause = (
                f"The schedd needs {took:.0f} s to {action.action} {count(len(action.jobs), 'job')}, but "
                f"`{clip(run.command, 60)}` waits only {patience} s for its answer. The schedd commits only "
                "if the command is still there to confirm, so it undid all of it, and will each time."
            )
            enough = str(math.floor(took / TIMEOUT_S) + 1)
            remedies = [
                Remedy(
                    f"Make commands wait longer: {knob.name} = {enough} on {host.name}.",
                    with_knobs(record, [host], {knob.name: enough}),
                )
            ]
            if batch := int(len(action.jobs) * patience / took / 2):
                rounded = round(batch, 1 - len(str(batch)))
                remedies.append(Remedy(f"{action.action.title()} fewer jobs at once, {rounded:,} or so."))
            yield Finding(cause, tuple(remedies), (Quote(knob),) if knob.origin else ())
            return


def _denials(record: Record, job: str) -> Iterator[Finding]:
    groups: dict[tuple[str, str, str], list[journal.CommandReceived]] = {}
    for event in record.of(journal.CommandReceived):
        if event.refusal:
            groups.setdefault((event.daemon, event.command, event.peer), []).append(event)
    for events in sorted(groups.values(), key=lambda events: -len(events))[:2]:
        last = events[-1]
        host, peer = record.pool.host(last.host), record.pool.host(last.peer)
        lines = _deciding(record, last)
        if not lines:
            continue
        purpose = {
            "REQUEST_CLAIM": ", so the job is matched but never gets the slot",
            "UPDATE_STARTD_AD": ", so the pool does not know of its slots",
            "UPDATE_SCHEDD_AD": ", so the pool does not know of its jobs",
        }.get(last.command, "")
        line = lines[0]
        allows = "ALLOW" in line.name
        cause = (
            f"The {last.daemon} on {listing(event.host for event in events)} refused {last.command} from "
            f"{peer.name} {times(len(events))}{purpose}. The command needs {last.level} access, and "
            f"{line.name} {'does not list' if allows else 'lists'} {peer.fqdn} ({peer.address})."
        )
        if allows:
            value = ", ".join(filter(None, [line.value, peer.fqdn]))
            text = f"Add {peer.fqdn} to {line.place}, and run condor_reconfig."
        else:
            value, text = "", f"Take {peer.fqdn} out of {line.place}, and run condor_reconfig."
        # A refusal that this job never met counts only if lifting it helps.
        met = (
            any(record.slot_host(match.slot) is host for match in record.of(journal.Matched, job))
            if job
            else False
        )
        remedy = Remedy(text, with_line(record, job, host, line, value))
        yield Finding(cause, (remedy,), (Quote(line, f"on {host.name}"),), suspect=not met)


def _deciding(record: Record, event: journal.CommandReceived) -> list[Line]:
    """The knobs that the refusal names, the user's own first."""
    config = record.config(record.pool.host(event.host), event.at, event.daemon)
    names = _ACCESS_KNOB.findall(event.refusal)
    lines = [Line(name, config.raw(name) or "", config.origin(name)) for name in names]
    return sorted(lines, key=lambda line: not line.origin)
