"""Holds, evictions and removals that no expression caused, read from the codes in the user log."""

from collections import Counter
from collections.abc import Iterator

import attrs

from ...emulator import codes, journal
from ...emulator.codes import Hold
from ..record import Record
from ..trials import Finding, Quote, Remedy, with_commands, with_knobs
from ..wording import clip, duration, ending, sentence, short, times
from .policies import more_memory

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
_BY_PREEMPTION: dict[int, tuple[str, str, str]] = {
    Hold.StartdPreemptingClaimRank: ("RANK", "startd", "a job that the machine ranks higher"),
    Hold.StartdPreemptingClaimUserPrio: (
        "PREEMPTION_REQUIREMENTS", "negotiator", "a job of a user with a better priority",
    ),
}  # fmt: skip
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
    ad = record.jobs[job]
    if not events and ad["JobStatus"] == codes.HELD and ad.get("HoldReasonCode") == Hold.SubmittedOnHold:
        yield _submitted_on_hold(record, job)
    for event in record.logged(job, codes.ABORTED):
        if command := record.last_command(event.at, "condor_rm"):
            yield Finding(f"{command.user} removed it with `{clip(command.command, 80)}`.")
    for event in record.logged(job, codes.RECONNECT_FAILED)[-1:]:
        lease = record.command(job, "JobLeaseDuration")
        yield Finding(
            f"The submit host lost touch with {short(event.data['slot'])}, and could not take the job up "
            f"again: {sentence(event.data['reason'])}",
            quotes=(Quote(lease),) if lease and "lease" in event.data["reason"].lower() else (),
        )
    yield from _black_hole(record, job)


def _submitted_on_hold(record: Record, job: str) -> Finding:
    line = record.command(job, "hold")
    asked = any(job in action.jobs for action in record.of(journal.ActionBegun))
    remedies = () if asked else (Remedy(f"Release it: condor_release {record.label(job)}."),)
    return Finding("The job was submitted on hold.", remedies, (Quote(line),) if line else ())


def _explain(record: Record, job: str, code: int, event: journal.JobEvent) -> Finding | None:
    held = event.code == codes.JOB_HELD
    verb, reason = "held" if held else "evicted", event.data.get("reason", "")
    if code == Hold.SubmittedOnHold:
        return _submitted_on_hold(record, job)
    if code in _BY_COMMAND and (command := record.last_command(event.at, *_BY_COMMAND[code])):
        cause = f"{command.user} ran `{clip(command.command, 80)}` at {duration(command.started_at)}"
        waiting = held and record.jobs[job]["JobStatus"] == codes.HELD
        remedies = (Remedy(f"Release it: condor_release {record.label(job)}."),) if waiting else ()
        return Finding(f"{cause}, which {verb} the job.", remedies)
    if code in _BY_PREEMPTION:
        return _preempted(record, job, event, *_BY_PREEMPTION[code])
    if code == Hold.JobOutOfResources:
        return Finding(
            f"The job used more than its slot had: {sentence(reason)}", (more_memory(record, job),)
        )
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
                return Finding(f"{missing} does not exist: {sentence(reason)}", (remedy,), (Quote(line),))
    return None


def _preempted(record: Record, job: str, event: journal.JobEvent, knob: str, daemon: str, by: str) -> Finding:
    node = [node for at, node in record.visits(job) if at <= event.at][-1]
    line = record.knob(node if daemon == "startd" else record.pool.manager, knob, event.at, daemon)
    matches = [match for match in record.of(journal.Matched) if match.preempts and match.at <= event.at]
    winners = [match for match in matches if record.slot_host(match.slot) is node][-1:]
    winner = "".join(f" (job {record.label(match.job)} of {match.submitter})" for match in winners)
    seconds = int(record.program(job).seconds) + 60
    remedy = Remedy(
        f"To let a running job finish first, set MAXJOBRETIREMENTTIME = {seconds} on the nodes.",
        with_knobs(record, record.pool.hosts.values(), {"MAXJOBRETIREMENTTIME": str(seconds)}),
    )
    return Finding(f"Its slot on {node.name} was given to {by}{winner}.", (remedy,), (Quote(line),))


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
