"""Holds, evictions and removals that no expression caused, read from the codes in the user log."""

import errno
import math
import posixpath
from collections import Counter
from collections.abc import Iterator

import attrs

from ...emulator import codes, journal
from ...emulator.codes import Hold
from ...emulator.spec import FileSpec
from ...properties.scenarios.scenario import Run, Scenario
from ..record import SETBACKS, Record
from ..trials import Explanation, Quote, Remedy, with_commands, with_step
from ..wording import clip, duration, ending, job_id, listing, reason_of, sentence, short, times
from .machines import is_explained
from .policies import more_memory, retirement

_BY_POLICY = (
    Hold.JobPolicy, Hold.SystemPolicy, Hold.StartdHeldJob, Hold.JobPolicyVacate, Hold.SystemPolicyVacate,
    Hold.StartdPreemptExpression, Hold.JobRemoved, Hold.JobDurationExceeded, Hold.JobExecuteExceeded,
    Hold.SuccessfulCheckpoint,
)  # fmt: skip
_BY_COMMAND: dict[int, tuple[str, ...]] = {
    Hold.UserRequest: ("condor_hold",),
    Hold.StartdVacateCommand: ("condor_vacate",),
    Hold.ScheddVacate: ("condor_vacate_job", "condor_off", "condor_restart"),
    Hold.StartdShutdown: ("condor_off", "condor_restart"),
    Hold.StartdDraining: ("condor_drain", "condor_off", "condor_restart", "condor_reconfig"),
}
_BY_PREEMPTION = {
    "rank": ("RANK", "startd", "a job that the machine ranks higher"),
    "priority": ("PREEMPTION_REQUIREMENTS", "negotiator", "a job of a user with a better priority"),
}
_PATHS = ("Out", "Err", "UserLog", "In", "Cmd", "Iwd")
_FORMATS = {
    "no-shebang": ("is a script with no #! line", "Begin it with a #! line, such as #!/bin/sh."),
    "missing-interpreter": ("names an interpreter that the node lacks", "Correct its #! line."),
    "bad-format": ("is not a program that the node can run", "Build it for the node's platform."),
}


def findings(record: Record, job: str) -> Iterator[Explanation]:
    for event in _latest(record, job):
        if finding := _explain(record, job, event):
            yield finding
    yield from _preempted(record, job)
    if command := _remover(record, job):
        yield Explanation(f"{command.user} removed it with `{clip(command.command, 80)}`.")
    for event in record.logged(job, codes.RECONNECT_FAILED)[-1:]:
        lease = record.command(job, "JobLeaseDuration")
        yield Explanation(
            f"The submit host lost touch with {short(event.data['slot'])}, and could not take the job up "
            f"again: {sentence(event.data['reason'])}",
            quotes=(Quote(lease),) if lease and record.of(journal.LeaseExpired, job) else (),
        )
    yield from _black_hole(record, job)


def _latest(record: Record, job: str) -> list[journal.JobEvent]:
    """Return the last hold or eviction with each code, except those that a policy expression caused."""
    events = [e for e in record.logged(job, codes.EVICTED, codes.JOB_HELD) if not is_explained(record, e)]
    latest = {event.data.get("code", 0): event for event in events if event.data.get("status") is None}
    return [event for code, event in latest.items() if code not in _BY_POLICY]


def as_logged(record: Record, job: str, broken: bool) -> Iterator[Explanation]:
    """Yield the user log's own reason for each setback that `findings` cannot explain, and for a failed
    program.
    """
    events = [event for event in _latest(record, job) if not _explain(record, job, event)]
    if broken or any(_preempted(record, job)) or record.logged(job, codes.RECONNECT_FAILED, codes.ABORTED):
        events = [event for event in events if event.code == codes.JOB_HELD]
    held = bool(record.logged(job, codes.JOB_HELD))
    events += record.logged(job, codes.SHADOW_EXCEPTION)[-1:] if not (broken or held or events) else []
    for event in events:
        reason = reason_of(event.data.get("reason", "")) or "no reason is given"
        what = {codes.JOB_HELD: "was held", codes.EVICTED: "was evicted"}.get(event.code, "lost its shadow")
        cause = f"It {what} at {duration(event.at)}: {sentence(reason)}"
        yield _with_paths(record, job, cause, _failed_files(record, job, event))
    for end in () if broken or _requeued(record, job) else record.logged(job, codes.TERMINATED)[-1:]:
        if end.data["status"]:
            hosts = listing(event.host for event in record.of(journal.ProgramExited, job)[-1:])
            yield Explanation(f"Its program {ending(end.data['status'])} on {hosts}.")


def _requeued(record: Record, job: str) -> bool:
    return any(event.data.get("status") is not None for event in record.logged(job, *SETBACKS))


def _failed_files(record: Record, job: str, setback: journal.JobEvent) -> dict[str, int]:
    """Return the errno of each file that failed in the try that this setback ended, by its path."""
    moves = record.of(journal.JobStatusChanged, job)
    since = max((move.at for move in moves if move.new == codes.RUNNING and move.at <= setback.at), default=0)
    failures = record.of(journal.FileFailed, job)
    return {
        posixpath.normpath(event.path): event.errno for event in failures if since <= event.at <= setback.at
    }


def _with_paths(record: Record, job: str, cause: str, failed: dict[str, int]) -> Explanation:
    """Return the cause with quotes of the submit commands whose files were in the way."""
    lines = {record.path(job, name): line for name in _PATHS if (line := record.command(job, name))}
    for path, line in lines.items():
        if path in failed:
            inside = [other for below, other in lines.items() if below.startswith(f"{path}/")]
            remedies = []
            if inside and line.name != "initialdir":
                cause += f" {line.name} names {path} as a file, and {inside[0].name} needs it as a folder."
                name = posixpath.join(line.value, line.name)
                text = f"Give it a name of its own{line.at}: {line.name} = {name}."
                remedies.append(Remedy(text, with_commands(record, job, {line.name: name})))
            return Explanation(cause, tuple(remedies), tuple(map(Quote, [line, *inside[:1]])))
    return Explanation(cause)


def _actor(record: Record, move: journal.JobStatusChanged, name: str) -> journal.CommandRun | None:
    """Return the command that changed the job's status. It may have ended long before the job stopped."""
    host = record.submit_host(move.job).name
    for action in record.of(journal.ActionBegun):
        if (action.host, action.number) == (host, move.action):
            return record.last_command(action.at, name)
    return None


def _remover(record: Record, job: str) -> journal.CommandRun | None:
    moves = [move for move in record.of(journal.JobStatusChanged, job) if move.new == codes.REMOVED]
    return _actor(record, moves[-1], "condor_rm") if moves and record.logged(job, codes.ABORTED) else None


def _commanded(record: Record, job: str, event: journal.JobEvent) -> journal.CommandRun | None:
    """Return the command that began this hold or eviction. Others may have run while the job was vacating."""
    code = event.data.get("code", 0)
    if code == Hold.UserRequest:
        moves = [
            move
            for move in record.of(journal.JobStatusChanged, job)
            if move.new == codes.HELD and move.action and move.at <= event.at
        ]
        if moves:
            return _actor(record, moves[-1], "condor_hold")
    started = max((at for at, _ in record.visits(job) if at <= event.at), default=event.at)
    vacating = [
        change.at
        for change in record.of(journal.SlotChanged, job)
        if started <= change.at <= event.at and change.state.startswith(("Preempting", "Claimed/Retiring"))
    ]
    return record.last_command(min(vacating, default=event.at), *_BY_COMMAND.get(code, ()))


def _release(record: Record, job: str) -> Remedy:
    """Return the advice to release the job. The trial does so a minute after the job was last held."""
    at = math.ceil(record.spans(job)[-1].start) + 60
    step = Run(at, f"condor_release {job_id(job)}", record.submit_host(job).name, record.jobs[job]["Owner"])
    played = record.scenario.until is None
    return Remedy(f"Release it: condor_release {job_id(job)}.", with_step(record, step) if played else None)


def _with_file(record: Record, job: str, attribute: str, name: str) -> Scenario:
    """Return the scenario in which the program writes the missing output, or the missing input exists."""
    scenario = record.scenario
    if attribute == "TransferOutput":
        programs = {
            key: attrs.evolve(program, creates=(*program.creates, name))
            for key, program in scenario.programs.items()
        }
        return attrs.evolve(scenario, programs=programs)
    iwd = record.path(job, "Iwd")
    file = FileSpec(f"{iwd}/" if attribute == "Iwd" else posixpath.join(iwd, name), mode=0o755)
    submit = record.submit_host(job).name
    hosts = [attrs.evolve(h, files=(*h.files, file)) if h.name == submit else h for h in scenario.hosts]
    return attrs.evolve(scenario, hosts=tuple(hosts))


def submitted_on_hold(record: Record, job: str) -> Iterator[Explanation]:
    if record.jobs[job].get("HoldReasonCode") == Hold.SpoolingInput:
        yield Explanation("The job was submitted for spooling, and its client has not sent its input files.")
    if any(
        event.ad.get("HoldReasonCode") == Hold.SubmittedOnHold for event in record.of(journal.JobQueued, job)
    ):
        line = record.command(job, "hold")
        asked = any(job in action.jobs for action in record.of(journal.ActionBegun))
        remedies = () if asked or record.jobs[job]["JobStatus"] != codes.HELD else (_release(record, job),)
        yield Explanation("The job was submitted on hold.", remedies, (Quote(line),) if line else ())


def _explain(record: Record, job: str, event: journal.JobEvent) -> Explanation | None:
    code = event.data.get("code", 0)
    held = event.code == codes.JOB_HELD
    verb = "held" if held else "evicted"
    if code in _BY_COMMAND and (command := _commanded(record, job, event)):
        cause = f"{command.user} ran `{clip(command.command, 80)}` at {duration(command.started_at)}"
        waiting = held and record.jobs[job]["JobStatus"] == codes.HELD
        remedies = (_release(record, job),) if waiting else ()
        return Explanation(f"{cause}, which {verb} the job.", remedies)
    if code == Hold.JobOutOfResources:
        line = record.command(job, "RequestMemory")
        cause = f"The job uses more memory than its slot has, so the node killed it and it was {verb}."
        return Explanation(cause, tuple(more_memory(record, job)), (Quote(line),) if line else ())
    if code == Hold.FailedToCreateProcess and (format_ := record.program(job).format) in _FORMATS:
        fault, cure = _FORMATS[format_]
        programs = {
            name: attrs.evolve(program, format="script") for name, program in record.scenario.programs.items()
        }
        remedy = Remedy(cure, attrs.evolve(record.scenario, programs=programs))
        return Explanation(f"{record.path(job, 'Cmd')} {fault}, so it cannot be started.", (remedy,))
    if absent := [
        path for path, number in _failed_files(record, job, event).items() if number == errno.ENOENT
    ]:
        for attribute in "TransferOutput", "TransferInput", "In", "Iwd", "Cmd":
            line = record.command(job, attribute)
            names = [name.strip() for name in line.value.split(",")] if line else []
            if line and (missing := next((name for name in names if _is_named(absent[0], name)), "")):
                maker = "Have the program write it" if attribute == "TransferOutput" else "Put it there"
                remedy = Remedy(
                    f"{maker}, or correct {line.place}.", _with_file(record, job, attribute, missing)
                )
                on_node = attribute == "TransferOutput" or code == Hold.FailedToCreateProcess
                host = record.visits(job)[-1][1] if on_node else record.submit_host(job)
                cause = f"The job needs {missing}, which does not exist on {host.name}, so it was {verb}."
                return Explanation(cause, (remedy,), (Quote(line),))
    return None


def _is_named(path: str, written: str) -> bool:
    """Return whether the path is, or is under, a file or folder as a submit file gives it."""
    return bool(written) and f"/{posixpath.normpath(written).strip('/')}/" in f"/{path}/"


def _preempted(record: Record, job: str) -> Iterator[Explanation]:
    """Explain a preemption from the negotiator's matches, since the eviction's code often does not show
    it."""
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
    yield Explanation(cause, (remedy,), (Quote(record.knob(host, knob, match.at, daemon)),))


def _black_hole(record: Record, job: str) -> Iterator[Explanation]:
    """Explain retries that keep failing on one node. A node that fails jobs quickly is the first to be free
    again, so it gets the retries.
    """
    exits = [event for event in record.of(journal.ProgramExited, job) if not event.checkpoint]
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
            yield Explanation(cause, (remedy,), suspect=True)
