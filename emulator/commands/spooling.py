"""The client's side of spooling: `condor_submit -spool` and condor_transfer_data."""

import posixpath
import re
from collections.abc import Mapping, Sequence

from .. import codes
from ..classads import ads
from ..classads.ads import Ad
from ..jobs import queue_log, transfer
from ..jobs.jobad.commands import Commands
from ..jobs.jobad.transfer import NULL_FILE, remaps
from ..messages import queue
from ..messages.content import Content
from .options import Arguments, Option
from .tool import CommandBody, Contact, Failure, Tool, job_selection

_WHERE = (Option("name", 1, 1), Option("pool", 1, 1))
_SPOOLED = re.compile(r"([0-9]{1,9}\.[0-9]{1,9})(?:/(.+)=([0-9]{1,18}))?", re.S)
_HELD_FOR_INPUT: Ad = {
    "JobStatus": codes.HELD,
    "HoldReasonCode": codes.Hold.SpoolingInput.value,
    "HoldReason": "Spooling input data files",
}
# A completed job stays for ten days, or until its output is fetched.
_UNTIL_FETCHED = (
    "JobStatus == 4 && (time() - (CompletionDate ?: time())) < 864000 && "
    "(StageOutFinish ?: 0) < EnteredCurrentStatus"
)


def for_spooling(shared: Ad, jobs: list[Ad], commands: Commands) -> tuple[Ad, list[Ad]]:
    """Return a group's ads as `condor_submit -spool` sends them. Raises Failure."""
    if commands.truth("hold"):
        raise Failure("\nERROR: Cannot set hold to 'true' when using -remote or -spool")
    stays = {} if "leave_in_queue" in commands else {"LeaveJobInQueue": ads.expr(_UNTIL_FETCHED)}
    return shared | _HELD_FOR_INPUT | stays, [own | _streams_remapped(shared | own) for own in jobs]


def _streams_remapped(ad: Ad) -> Ad:
    """Give a stream whose path has a folder a plain name in the spool, and a remap that takes it home."""
    change: Ad = {}
    pairs = [ad["TransferOutputRemaps"]] if ad.get("TransferOutputRemaps") else []
    for stream in transfer.STREAMS:
        if "/" in ad[stream] and ad[stream] != NULL_FILE and ad.get(f"Stream{stream}") is not True:
            change[stream] = transfer.sandbox_name(ad, stream)
            pairs.append(f"{change[stream]}={ad[stream]}")
    return change and change | {"TransferOutputRemaps": ";".join(dict.fromkeys(pairs))}


async def spool_cluster(tool: Tool, schedd: Contact, cluster: int, groups: list[tuple[Ad, list[Ad]]]) -> None:
    """Send the input of the jobs that were just submitted. Raises Failure."""
    files, unread = {}, []
    for proc, ad in enumerate(shared | own for shared, jobs in groups for own in jobs):
        files[f"{cluster}.{proc}"], failures = transfer.pack_input(tool.host.files, ad, tool.uid)
        unread += [
            f"File transfer failed for target job {cluster}.{proc}: "
            f"reading from file {error.filename}: (errno {error.errno}) {error.strerror}"
            for error in failures
        ]
    if unread:
        tool.warn(unread[0])
    await send_input(tool, schedd, files, complete=not unread)


def stays_inside(name: str) -> bool:
    """Return whether a transferred file with this name lands inside the folder that receives it."""
    return bool(name) and not name.startswith("/") and ".." not in name.split("/")


def command_line(message: queue.SpoolJobFiles) -> list[str]:
    """Return the `spool_input` step that sends files of the same names and sizes."""
    words = ["spool_input", *["-incomplete"] * (not message.complete)]
    for job, files in message.files.items():
        words += [f"{job}/{name}={content.size}" for name, content in files.items()] or [job]
    return words


def spool_input(argv: Sequence[str]) -> CommandBody:
    """The step by which a trace repeats a real client's spooling. Each word is JOB/NAME=SIZE, or a job."""
    arguments = Arguments(argv, (*_WHERE, Option("incomplete", 1)))
    files: dict[str, transfer.Bundle] = {}
    for word in arguments.words:
        found = _SPOOLED.fullmatch(word)
        if found is None or not stays_inside(found[2] or "."):
            raise arguments.refuse(f"name each file as in 1.0/job.sh=100, not {word!r}")
        files.setdefault(found[1], {}).update(
            {found[2]: Content(b"", int(found[3]), 0o755)} if found[2] else {}
        )

    async def run(tool: Tool) -> None:
        await send_input(
            tool, Contact(tool.schedd_host(arguments), "schedd"), files, "incomplete" not in arguments
        )

    return run


async def send_input(
    tool: Tool, schedd: Contact, files: Mapping[str, transfer.Bundle], complete: bool
) -> None:
    """Spool each job's files. Unless they are `complete`, the schedd removes the jobs. Raises Failure."""
    schedd = schedd._replace(complaint="ERROR: Failed to spool job files.")
    answer = await tool.request(schedd, queue.SpoolJobFiles(dict(files), complete), queue.JobFilesSpooled)
    if answer.error:
        raise Failure(f"{answer.error}\n{schedd.complaint}")


def _write_output(tool: Tool, ad: Ad, files: transfer.Bundle) -> None:
    targets = remaps(str(ad.get("SUBMIT_TransferOutputRemaps", "")))
    if isinstance(log := ad.get("SUBMIT_UserLog"), str):
        targets[posixpath.basename(log)] = log
    for error in transfer.unpack(tool.host.files, files, str(ad.get("SUBMIT_Iwd")), tool.uid, targets):
        raise Failure(
            f"File transfer failed for target job {queue_log.job_id(ad)}: "
            f"writing to file {error.filename}: (errno {error.errno}) {error.strerror}"
        )


def condor_transfer_data(argv: Sequence[str]) -> CommandBody:
    arguments = Arguments(argv, (*_WHERE, Option("all", 2), Option("constraint", 1, 1)))
    if not (arguments.words or "all" in arguments or "constraint" in arguments):
        raise arguments.refuse("You did not specify any jobs")
    selection = job_selection(arguments.words, arguments.constraint())

    async def run(tool: Tool) -> None:
        schedd = Contact(tool.schedd_host(arguments), "schedd", "ERROR: Failed to spool job files.")
        tool.write("Fetching data files...\n")
        connection = tool.open(schedd, queue.TransferData(selection))
        answer = await tool.reply(schedd, connection, queue.JobSandboxes)
        if answer.error:
            raise Failure(f"{answer.error}\n{schedd.complaint}")
        for ad, files in answer.jobs:
            _write_output(tool, ad, files)
        connection.send(queue.TransferDataOk(), close=True)

    return run
