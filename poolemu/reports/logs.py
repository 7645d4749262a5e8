"""Each daemon's log, made from the journal, with the file names and the style that HTCondor uses.

Time stamps follow the run's own clock in UTC, even on a host whose clock is wrong, so that the logs of
different hosts can be compared.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import structlog

from ..emulator import codes, journal
from ..emulator.pool import Pool
from ..emulator.text import plain
from .texts import Texts
from .wording import ending, job_id, one_line

_FILES = {"schedd": "SchedLog", "startd": "StartLog"}
_SCHEDD_EVENTS = (codes.SUBMIT, codes.ABORTED, codes.JOB_RELEASED)


def daemon_logs(pool: Pool) -> Texts[tuple[str, str]]:
    """The text of each log, by host and file name."""

    def render(_logger: Any, _method: str, entry: Any) -> str:
        stamp = time.strftime("%m/%d/%y %H:%M:%S", time.gmtime(pool.spec.epoch + entry["at"]))
        job = f"({job_id(entry['job'])}) " if entry["job"] else ""
        return f"{stamp} {job}{plain(one_line(entry['event']))}"

    texts = Texts[tuple[str, str]]()
    loggers: dict[tuple[str, str], Any] = {}
    states: defaultdict[str, str] = defaultdict(lambda: "None/None")
    for event in pool.journal.events:
        for host, daemon, text in _lines(event, pool, states):
            key = host, _FILES.get(daemon, f"{daemon.title()}Log")
            if key not in loggers:
                file: Any = texts[key]
                loggers[key] = structlog.BoundLogger(structlog.WriteLogger(file), [render], {})
            loggers[key].info(text, at=event.at, job=getattr(event, "job", ""))
    return texts


def _lines(event: journal.Event, pool: Pool, states: dict[str, str]) -> Iterator[tuple[str, str, str]]:
    """Yield the host, daemon and text of each log line for the event. `states` holds each slot's last state,
    and is updated here.
    """
    manager = pool.manager.name
    match event:
        case journal.Note(host=host, daemon=daemon, text=text):
            yield host, daemon, text
        case journal.DaemonStarted(host=host, daemon=daemon):
            yield (
                host,
                daemon,
                f"** condor_{daemon} (CONDOR_{daemon.upper()}) STARTING UP {event.label}".strip(),
            )
        case journal.DaemonExited(host=host, daemon=daemon, status=status) if status >= 0:
            name = f"condor_{daemon} {event.label}".strip()
            yield host, daemon, f"**** {name} EXITING WITH STATUS {status}"
        case journal.CommandReceived(host=host, daemon=daemon, refusal=refusal) if refusal:
            peer = f"{event.identity} from host {pool.hosts[event.peer].address}"
            command = f"command {event.command}, access level {event.level}"
            yield host, daemon, f"PERMISSION DENIED to {peer} for {command}: reason: {refusal}"
        case journal.SlotChanged(host=host, slot=slot, state=state):
            name = slot.partition("@")[0]
            if event.reason:
                yield host, "startd", f"{name}: State change: {event.reason}"
            yield host, "startd", f"{name}: Changing state and activity: {states[slot]} -> {state}"
            states[slot] = state
        case journal.ProgramStarted(host=host):
            yield host, "starter", f"Create_Process succeeded, running as uid {event.uid}"
        case journal.ProgramExited(host=host):
            yield host, "starter", f"Process {ending(event.status)}"
        case journal.PolicyFired(host=host):
            yield host, "startd" if event.slot else "schedd", f"{event.name} fired: {event.expression}"
        case journal.JobStatusChanged(job=job):
            change = f"{codes.STATUS_NAMES[event.old]} -> {codes.STATUS_NAMES[event.new]}"
            yield journal.JobName.parse(job).host, "schedd", f"Job status {change}"
        case journal.JobEvent(job=job, data={"reason": reason}) if reason:
            daemon = "schedd" if event.code in _SCHEDD_EVENTS else "shadow"
            yield journal.JobName.parse(job).host, daemon, reason
        case journal.ActionBegun(host=host):
            yield host, "schedd", f"actOnJobs: {event.action} of {len(event.jobs)} jobs"
        case journal.QueueRecovered(host=host):
            yield host, "schedd", f"Read {len(event.statuses)} jobs from the job queue log"
        case journal.Matched():
            yield manager, "negotiator", f"Matched {event.submitter} with {event.slot}"
        case journal.MatchRejected():
            yield manager, "negotiator", f"Rejected {event.submitter}: {event.reason}"
        case journal.CycleEnded(host=host):
            yield (
                host,
                "negotiator",
                f"---------- Finished Negotiation Cycle ({event.matches} matches) ----------",
            )
