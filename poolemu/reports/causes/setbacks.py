"""Holds, evictions and removals that no expression caused, read from the codes in the user log."""

from collections import Counter
from collections.abc import Iterator

import attrs

from ...emulator import codes, journal
from ...emulator.codes import Hold
from ..record import Record
from ..trials import Finding, Quote, Remedy, with_commands
from ..wording import clip, duration, ending, sentence, short, times
from .policies import more_memory, retirement

_BY_POLICY = (
    Hold.JobPolicy, Hold.SystemPolicy, Hold.StartdHeldJob, Hold.JobPolicyVacate, Hold.SystemPolicyVacate,
    Hold.StartdPreemptExpression, Hold.JobRemoved,
)  # fmt: skip
_BY_COMMAND: dict[int, tuple[str, ...]] = {
    Hold.UserRequest: ("condor_hold",),
    Hold.StartdVacateCommand: ("condor_vacate",),
    Hold.ScheddVacate: ("condor_vacate_job", "condor_off", "condor_restart"),
    Hold.StartdShutdown: ("condor_off", "condor_restart"),
    Hold.StartdDraining: ("condor_drain",),
}
_BY_PREEMPTION = {
    "rank": ("RANK", "startd", "a job that the machine ranks higher"),
    "priority": ("PREEMPTION_REQUIREMENTS", "negotiator", "a job of a user with a better priority"),
}
_FORMATS = {
    "no-shebang": ("is a script with no #! line", "Begin it with a #! line, such as #!/bin/sh."),
    "missing-interpreter": ("names an interpreter that the node lacks", "Correct its #! line."),
    "bad-format": ("is not a program that the node can run", "Build it for the node's platform."),
}


def findings(record: Record, job: str) -> Iterator[Finding]:
    events = record.logged(job, codes.EVICTED, codes.JOB_HELD)
    latest = {event.data.get("code", 0): event for event in events if event.data.get("status") is None}
    for code, event in latest.items():
        if code and code not in _BY_POLICY and (finding := _explain(record, job, code, event)):
            yield finding
    yield from _preempted(record, job)
    for event in record.logged(job, codes.ABORTED):
        if "condor_rm" in event.data.get("reason", "") and (
            command := record.last_command(event.at, "condor_rm")
        ):
            yield Finding(f"{command.user} removed it with `{clip(command.command, 80)}`.")
    for event in record.logged(job, codes.RECONNECT_FAILED)[-1:]:
        lease = record.command(job, "JobLeaseDuration")
        yield Finding(
            f"The submit host lost touch with {short(event.data['slot'])}, and could not take the job up "
            f"again: {sentence(event.data['reason'])}",
            quotes=(Quote(lease),) if lease and "lease" in event.data["reason"].lower() else (),
        )
    yield from _black_hole(record, job)


def submitted_on_hold(record: Record, job: str) -> Iterator[Finding]:
    if any(
        event.ad.get("HoldReasonCode") == Hold.SubmittedOnHold for event in record.of(journal.JobQueued, job)
    ):
        line = record.command(job, "hold")
        asked = any(job in action.jobs for action in record.of(journal.ActionBegun))
        remedies = () if asked else (Remedy(f"Release it: condor_release {record.label(job)}."),)
        yield Finding("The job was submitted on hold.", remedies, (Quote(line),) if line else ())


def _explain(record: Record, job: str, code: int, event: journal.JobEvent) -> Finding | None:
    held = event.code == codes.JOB_HELD
    verb, reason = "held" if held else "evicted", event.data.get("reason", "")
    if code in _BY_COMMAND and (command := record.last_command(event.at, *_BY_COMMAND[code])):
        cause = f"{command.user} ran `{clip(command.command, 80)}` at {duration(command.started_at)}"
        waiting = held and record.jobs[job]["JobStatus"] == codes.HELD
        remedies = (Remedy(f"Release it: condor_release {record.label(job)}."),) if waiting else ()
        return Finding(f"{cause}, which {verb} the job.", remedies)
    if code == Hold.JobOutOfResources:
        line = record.command(job, "RequestMemory")
        cause = f"The job uses more memory than its slot has, so the node killed it and it was {verb}."
        return Finding(cause, (more_memory(record, job),), (Quote(line),) if line else ())
    if code == Hold.FailedToCreateProcess and (format_ := record.program(job).format) in _FORMATS:
        fault, cure = _FORMATS[format_]
        programs = {
            name: attrs.evolve(program, format="script") for name, program in record.scenario.programs.items()
        }
        remedy = Remedy(cure, attrs.evolve(record.scenario, programs=programs))
        return Finding(f"{record.path(job, 'Cmd')} {fault}, so it cannot be started.", (remedy,))
    if "No such file" in reason:
        for attribute in "TransferOutput", "TransferInput", "In", "Iwd", "Cmd":
            line = record.command(job, attribute)
            names = [name.strip() for name in line.value.split(",")] if line else []
            if line and (missing := next((name for name in names if name in reason), "")):
                maker = "Have the program write it" if attribute == "TransferOutput" else "Put it there"
                remedy = Remedy(f"{maker}, or correct {line.place}.")
                on_node = attribute == "TransferOutput" or code == Hold.FailedToCreateProcess
                host = record.visits(job)[-1][1] if on_node else record.submit_host(job)
                cause = f"The job needs {missing}, which does not exist on {host.name}, so it was {verb}."
                return Finding(cause, (remedy,), (Quote(line),))
    return None


def _preempted(record: Record, job: str) -> Iterator[Finding]:
    """The eviction's own code often says nothing of it, so this goes by the negotiator's matches."""
    starts = record.logged(job, codes.EXECUTE)
    preemptions = [match for match in record.of(journal.Matched) if match.preempts]
    losses = [
        match
        for eviction in record.logged(job, codes.EVICTED)
        for start in [start for start in starts if start.at <= eviction.at][-1:]
        for match in preemptions
        if match.slot == start.data["slot"] and start.at <= match.at <= eviction.at
    ]
    if not losses:
        return
    match = losses[-1]
    knob, daemon, by = _BY_PREEMPTION[match.preempts]
    host = record.slot_host(match.slot) if daemon == "startd" else record.pool.manager
    remedy = retirement(record, job, record.slot_host(match.slot), match.at)
    winner = f"{record.label(match.job)} of {match.submitter.partition('@')[0]}"
    cause = f"At {duration(match.at)} {short(match.slot)} was given to {by}: {winner}."
    cause += f" It lost its slot to another job {times(len(losses))}." * (len(losses) > 1)
    yield Finding(cause, (remedy,), (Quote(record.knob(host, knob, match.at, daemon)),))


def _black_hole(record: Record, job: str) -> Iterator[Finding]:
    """A node that fails at once is the first to be free again, so it draws the retries."""
    exits = record.of(journal.ProgramExited, job)
    for (host, status), number in Counter((e.host, e.status) for e in exits if e.status > 0).most_common(1):
        others = [spec for spec in record.scenario.hosts if "execute" in spec.roles and spec.name != host]
        if number > 1 and others:
            written = record.command(job, "Requirements")
            avoid = "TARGET.Machine =!= MY.MachineAttrMachine1"
            commands = {
                "job_machine_attrs": "Machine",
                "job_machine_attrs_history_length": "2",
                "requirements": f"({written.value}) && ({avoid})" if written else avoid,
            }
            text = "; ".join(f"{name} = {clip(value, 100)}" for name, value in commands.items())
            remedy = Remedy(
                f"Keep a retry off the node that failed: {text}.", with_commands(record, job, commands)
            )
            cause = f"It {ending(status)} on {host} {times(number)}: nothing sends a retry to another node."
            yield Finding(cause, (remedy,), suspect=True)
