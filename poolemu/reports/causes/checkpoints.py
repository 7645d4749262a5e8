"""What went wrong with a job's checkpoints, and why a shadow waited for its job's lease to end."""

import posixpath
from collections.abc import Iterator

from ...emulator import codes, journal
from ...emulator.codes import Hold
from ...emulator.jobs.checkpoints import exit_status
from ...emulator.world.programs import CHECKPOINT_EXIT_CODE, PROGRESS_FILE
from ...emulator.world.spool import SPOOL
from ..record import Record
from ..trials import Explanation, Quote, Remedy, with_commands, with_knobs
from ..wording import duration, times

_CHECK = "CHECK_REACTIVATE_AFTER_CHECKPOINT"


def findings(record: Record, job: str) -> Iterator[Explanation]:
    if exit_status(record.jobs[job]) is None:
        yield from _undeclared(record, job)
    else:
        yield from _not_uploaded(record, job)
        yield from _left_out(record, job)


def asides(record: Record, job: str) -> Iterator[Explanation]:
    """Yield what delayed the job, beside whatever else the user log gives as a cause."""
    evictions = record.logged(job, codes.EVICTED)
    if moves := [event for event in evictions if event.data.get("code") == Hold.SuccessfulCheckpoint]:
        nodes = [host for host in record.pool.hosts.values() if "execute" in host.spec.roles]
        cause = (
            f"It was requeued after a checkpoint {times(len(moves))}, with no work lost, because its claim "
            "was closing: past CLAIM_WORKLIFE, retiring, draining or wanted by another job."
        )
        text = f"Let it restart on the same slot all the same: {_CHECK} = False on the nodes."
        yield Explanation(cause, (Remedy(text, with_knobs(record, nodes, {_CHECK: "False"})),), suspect=True)
    for wait in record.of(journal.LeaseAwaited, job)[-1:]:
        lease = record.command(job, "JobLeaseDuration")
        cause = (
            f"At {duration(wait.at)} its shadow could not have the startd stop it: the startd was out of "
            f"reach, or was already evicting the job. The shadow then does nothing for the "
            f"{duration(wait.seconds)} left of the job's lease."
        )
        yield Explanation(cause, quotes=(Quote(lease),) if lease else ())


def _names(record: Record, job: str) -> tuple[str, tuple[Quote, ...]]:
    """Return the submit command that lists the files of a checkpoint, and its quote."""
    line = record.command(job, "TransferCheckpoint") or record.command(job, "TransferOutput")
    return (line.name, (Quote(line),)) if line else ("the job", ())


def _list_progress(record: Record, job: str) -> tuple[Remedy, ...]:
    if not record.program(job).checkpoint_every:
        return ()
    text = f"List the file that the program writes: transfer_checkpoint_files = {PROGRESS_FILE}."
    return (Remedy(text, with_commands(record, job, {"transfer_checkpoint_files": PROGRESS_FILE})),)


def _undeclared(record: Record, job: str) -> Iterator[Explanation]:
    for end in record.of(journal.ProgramExited, job)[-1:]:
        if end.status == CHECKPOINT_EXIT_CODE and posixpath.join(end.cwd, PROGRESS_FILE) in end.written:
            command = {"checkpoint_exit_code": str(CHECKPOINT_EXIT_CODE)}
            cause = (
                f"Its program exited with {end.status} to take a checkpoint. The submit file has no "
                "checkpoint_exit_code, so HTCondor took that for the job's end."
            )
            text = f"Add checkpoint_exit_code = {CHECKPOINT_EXIT_CODE}."
            yield Explanation(cause, (Remedy(text, with_commands(record, job, command)),))


def _not_uploaded(record: Record, job: str) -> Iterator[Explanation]:
    holds = [e for e in record.logged(job, codes.JOB_HELD) if e.data["code"] == Hold.FailedToCheckpoint]
    failures = [e for e in record.of(journal.FileFailed, job) if holds and e.at <= holds[-1].at]
    for failure in failures[-1:]:
        if failure.path.startswith(SPOOL):
            yield Explanation(
                f"It was held because {failure.host} could not write its checkpoint to the spool."
            )
            return
        name, quotes = _names(record, job)
        cause = (
            f"It was held at its first checkpoint that lacked {posixpath.basename(failure.path)}. Each file "
            f"that {name} lists must exist whenever the program exits to checkpoint."
        )
        yield Explanation(cause, _list_progress(record, job), quotes)


def _left_out(record: Record, job: str) -> Iterator[Explanation]:
    commits = record.of(journal.CheckpointCommitted, job)
    if not commits or any(PROGRESS_FILE in commit.files for commit in commits):
        return
    starts = [start for start in record.of(journal.ProgramStarted, job) if start.at > commits[0].at]
    if record.program(job).checkpoint_every and any(not start.restart for start in starts):
        name, quotes = _names(record, job)
        cause = f"It began again from nothing: {name} leaves the file {PROGRESS_FILE} out of its checkpoints."
        yield Explanation(cause, _list_progress(record, job), quotes)
