"""Commands that failed: a user's command that timed out, and any command that a daemon refused."""

import math
from collections.abc import Iterator

from ...emulator import journal
from ...emulator.commands.tool import TIMEOUT_S
from ...emulator.text import count
from ..record import Line, Record
from ..trials import Explanation, Quote, Remedy, with_knobs, with_line
from ..wording import clip, listing, times

_UPSHOTS = {
    "REQUEST_CLAIM": ", so the job is matched but never gets the slot",
    "UPDATE_STARTD_AD": ", so the pool does not know of its slots",
    "UPDATE_SCHEDD_AD": ", so the pool does not know of its jobs",
}


def findings(record: Record, job: str) -> Iterator[Explanation]:
    yield from _timeouts(record, job)
    yield from _denials(record, job)


def _timeouts(record: Record, job: str) -> Iterator[Explanation]:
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
            yield Explanation(cause, tuple(remedies), (Quote(knob),) if knob.origin else ())
            return


def _denials(record: Record, job: str) -> Iterator[Explanation]:
    """Yield an explanation for each ALLOW or DENY list that refused a command, naming the first such
    command."""
    groups: dict[tuple[str, str], list[journal.CommandReceived]] = {}
    for event in record.of(journal.CommandReceived):
        if event.knob:
            groups.setdefault((event.knob, event.peer), []).append(event)
    matched = {record.slot_host(match.slot).name for match in record.of(journal.Matched, job) if job}
    for (name, _), refusals in sorted(groups.items(), key=lambda group: -len(group[1]))[:2]:
        first = refusals[0]
        events = [event for event in refusals if event.command == first.command]
        host, peer = record.pool.host(first.host), record.pool.host(first.peer)
        config = record.config(host, first.at, first.daemon)
        line = Line(name, config.raw(name) or "", config.origin(name))
        allows = "ALLOW" in name
        cause = (
            f"The {first.daemon} on {listing(event.host for event in events)} refused {first.command} from "
            f"{peer.name} {times(len(events))}{_UPSHOTS.get(first.command, '')}. The command needs "
            f"{first.level} access, and {name} {'does not name' if allows else 'names'} {first.identity} "
            f"on {peer.fqdn}."
        )
        if allows:
            value = ", ".join(filter(None, [line.value, peer.fqdn]))
            text = f"Let it in{line.at}: {name} = {clip(value, 120)}, and run condor_reconfig."
        else:
            value, text = "", f"Take {peer.fqdn} out of {line.place}, and run condor_reconfig."
        remedy = Remedy(text, with_line(record, job, host, line, value))
        quotes = (Quote(line, where=host.name),) if line.value else ()
        # A refusal on a host that the job was never matched with is a cause only if lifting it helps.
        yield Explanation(cause, (remedy,), quotes, suspect=host.name not in matched)
