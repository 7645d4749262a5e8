"""Spooled jobs, whose files the client sends to the schedd and fetches back (schedd.cpp and qmgmt.cpp).

Such a job is submitted on hold with code 16. The schedd makes it a folder in the spool and points its Iwd
there, keeping the client's own paths as SUBMIT_Iwd and the like. It is released when its input has arrived.
Its LeaveJobInQueue keeps it in the queue until the output is fetched, and its folder goes when it leaves.
"""

import contextlib
import posixpath

from ...classads import ads
from ...classads.ads import Ad
from ...codes import COMPLETED, HELD, REMOVED, Hold
from ...jobs import queue_log, transfer
from ...jobs.jobad.transfer import NULL_FILE, URL, listed, remaps
from ...messages import queue
from ...world.connection import Connection
from ...world.files import ROOT
from ...world.host import Host
from ...world.process import Process
from ..core.daemon import command
from . import changes
from .adverts import Adverts
from .lifecycle import Lifecycle
from .permissions import may_change, user_of
from .queue import JobQueue, public

_STAGE_IN_LIMIT_S = 12 * 3600


def awaits_input(ad: Ad) -> bool:
    return bool(ad["JobStatus"] == HELD and ad.get("HoldReasonCode") == Hold.SpoolingInput)


def _folder(host: Host, job: str) -> str:
    return f"{host.spool_dir}/cluster{job.replace('.', '.proc')}.subproc0"


def _in_spool(ad: Ad, folder: str) -> Ad:
    """Return the attributes that change when a job's files move to this folder."""

    def input_name(path: str) -> str:
        kept = URL.match(path) or (ad.get("PreserveRelativePaths") is True and not path.startswith("/"))
        return path if kept else posixpath.basename(path.rstrip("/"))

    change = {"Iwd": folder}
    for name, switch in ("Cmd", "TransferExecutable"), ("In", "TransferIn"), ("UserLog", ""):
        if ad.get(name, NULL_FILE) != NULL_FILE and ad.get(switch) is not False:
            base = posixpath.basename(ad[name])
            change[name] = ads.string(base) if name == "In" else f"{folder}/{base}"
    if "TransferInput" in ad:
        change["TransferInput"] = ads.string(",".join(map(input_name, listed(ad["TransferInput"]))))
    saved = {f"SUBMIT_{name}": ad[name] for name in change if change[name] != ad[name]}
    if "TransferOutputRemaps" in ad:
        # A remap to a URL happens when the job ends. Any other is applied by the client that retrieves.
        targets = remaps(ad["TransferOutputRemaps"]).items()
        change["TransferOutputRemaps"] = ";".join(f"{name}={to}" for name, to in targets if URL.match(to))
        saved["SUBMIT_TransferOutputRemaps"] = ";".join(
            f"{name}={to}" for name, to in targets if not URL.match(to)
        )
    return change | saved


def move_to_spool(host: Host, ad: Ad) -> None:
    """Make the folder of a new job that awaits its input, and point the job's ad at it."""
    folder = _folder(host, queue_log.job_id(ad))
    ad.update(_in_spool(ad, folder))
    with contextlib.suppress(OSError, KeyError):  # the transfer of the input then fails
        if not host.files.is_dir(host.spool_dir):
            host.files.mkdir(host.spool_dir, ROOT)
        host.files.mkdir(folder, ROOT, 0o700, owner=host.users[ad["Owner"]])


class Spooling:
    def __init__(self, schedd: Process, queue: JobQueue, lifecycle: Lifecycle, adverts: Adverts) -> None:
        self._schedd, self._queue, self._lifecycle, self._adverts = schedd, queue, lifecycle, adverts
        self._jobs: set[str] = set()  # those that have a folder

    def job_changed(self, job: str) -> None:
        schedd, ad = self._schedd, self._queue.jobs.get(job)
        if ad is None:
            if job in self._jobs:
                self._jobs.remove(job)
                schedd.host.files.remove(_folder(schedd.host, job))
        elif "SUBMIT_Iwd" in ad and job not in self._jobs:
            self._jobs.add(job)
            if awaits_input(ad):
                schedd.after(_STAGE_IN_LIMIT_S, self._give_up, job)

    def _give_up(self, job: str) -> None:
        if job in self._queue.jobs and awaits_input(self._queue.jobs[job]):
            self._lifecycle.remove(job, "Spooling is taking too long")

    def _refusal(self, user: str, job: str) -> str:
        """Return the reason why this user may not spool the job's input, or an empty string."""
        ad = self._queue.jobs.get(job)
        if ad is None or not may_change(self._schedd.config, user, ad):
            return f"user {user} may not spool files for job {job}"
        return "" if awaits_input(ad) else f"job {job} is not waiting for its input files"

    @command(queue.SpoolJobFiles, "WRITE")
    def _take_input(self, connection: Connection, message: queue.SpoolJobFiles) -> None:
        host, now = self._schedd.host, self._schedd.time()
        refusals = (self._refusal(user_of(connection), job) for job in message.files)
        if error := next(filter(None, refusals), ""):
            connection.send(queue.JobFilesSpooled(error), close=True)
            return
        error = "" if message.complete else "the client could not send every file"
        for job, files in message.files.items() if message.complete else ():
            uid = host.users.get(self._queue.jobs[job]["Owner"], ROOT)
            for failure in transfer.unpack(host.files, files, _folder(host, job), uid, {}):
                error = error or f"cannot write {failure.filename}: {failure.strerror}"
        for job in message.files:
            if error:
                self._lifecycle.remove(job, "Staging of job files failed")
            else:
                released = changes.released(self._queue.jobs[job], "Data files spooled", now)
                self._queue.commit({job: released | {"StageInStart": now, "StageInFinish": now - 1}})
        connection.send(queue.JobFilesSpooled(error), close=True)
        self._adverts.ask_for_negotiation()

    def _output(self, ad: Ad) -> transfer.Bundle:
        """Read what came back to the job's folder, and its user log. Raises OSError."""
        host = self._schedd.host
        paths = listed(str(ad.get("SpooledOutputFiles", ""))) + [
            ad.get(name) for name in ("Out", "Err", "UserLog")
        ]
        names = [posixpath.relpath(posixpath.join(ad["Iwd"], path), ad["Iwd"]) for path in paths if path]
        present = [name for name in names if "/" not in name and host.files.exists(f"{ad['Iwd']}/{name}")]
        as_input = {"Iwd": ad["Iwd"], "Cmd": "", "In": NULL_FILE, "TransferExecutable": False}
        as_input["TransferInput"] = ",".join(present)
        files, failures = transfer.pack_input(host.files, as_input, host.users.get(ad["Owner"], ROOT))
        if failures:
            raise failures[0]
        return files

    @command(queue.TransferData, "WRITE")
    def _send_output(self, connection: Connection, message: queue.TransferData) -> None:
        """A child of the real schedd does this, so the schedd is not blocked while the client writes."""
        jobs, user = self._queue.jobs, user_of(connection)
        own = [
            job
            for job in self._queue.select(message.selection)
            if may_change(self._schedd.config, user, jobs[job])
        ]
        ended = [job for job in own if jobs[job]["JobStatus"] in (COMPLETED, REMOVED)]
        try:
            sandboxes = [
                (public(jobs[job]), self._output(jobs[job]) if job in self._jobs else {}) for job in own
            ]
        except OSError as error:
            connection.send(
                queue.JobSandboxes([], f"cannot read {error.filename}: {error.strerror}"), close=True
            )
            return

        def stamp(attribute: str) -> None:
            if change := {job: {attribute: self._schedd.time()} for job in ended if job in jobs}:
                self._queue.commit(change)

        stamp("StageOutStart")
        connection.on_message = lambda connection, ok: stamp("StageOutFinish")
        connection.send(queue.JobSandboxes(sandboxes))
