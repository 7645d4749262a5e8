"""The property that just the right files travel to a job's sandbox and back, and land where they should."""

import errno
import math
import posixpath
from collections.abc import Collection, Iterable

import attrs

from ....emulator import journal
from ....emulator.classads.ads import Ad
from ....emulator.codes import Hold
from ....emulator.jobs.jobad.transfer import URL, listed, remaps
from ....emulator.messages import claims
from ....emulator.world.files import ModelFiles
from ....emulator.world.host import Host
from ....emulator.world.programs import NULL
from ...base import Property
from ...running.observer import peek
from ...running.placements import RunBegan, RunEnded
from ...running.troubles import DELAYS
from ..lapses import lapse
from .records import Job, StarterTalks
from .tracker import Startds

_STDOUT, _STDERR = "_condor_stdout", "_condor_stderr"


@attrs.define
class _Sandbox:
    node: Host
    key: str = ""  # with which the present shadow takes files
    sent: claims.InputFiles | None = None
    scratch: str = ""  # once a program has started there
    found: dict[str, bytes] = attrs.Factory(dict)  # by name: the input, as it was at that start
    written: set[str] = attrs.Factory(set)
    ended: RunEnded | None = None
    returned: claims.OutputFiles | None = None  # since that end
    stored: bool = False  # the shadow has taken those files
    announced: bool = False  # the starter has told of its checkpoint


def _travels(ad: Ad, stream: str) -> bool:
    return ad.get(stream, NULL) != NULL and ad.get(f"Transfer{stream}") is not False


def _in_transit(ad: Ad, path: str, files: Iterable[str]) -> dict[str, str]:
    """Return those of the files that a listed path stands for, by their names on the other side.

    A folder travels under its own name, or with a final slash only its contents do.
    """
    whole = posixpath.normpath(path)
    keeps_path = ad.get("PreserveRelativePaths") is True and not path.startswith(("/", ".."))
    top = whole if keeps_path else posixpath.basename(path)
    inside = (file for file in files if file == whole or file.startswith(f"{whole}/"))
    return {posixpath.join(top, file[len(whole) + 1 :]).rstrip("/"): file for file in inside}


def _files(names: Iterable[str]) -> set[str]:
    return {name for name in names if not name.endswith("/")}


def _difference(due: Collection[str], sent: Collection[str]) -> str:
    missing, extra = sorted(set(due) - set(sent)), sorted(set(sent) - set(due))
    return f"left out {missing[0]}" if missing else f"included {extra[0]}" if extra else ""


class FilesCarried(Property, name="files-carried", small=True):
    """A job's input, checkpoints and output are just the files that it names, and each lands in its place."""

    _needs = (Startds,)

    def __init__(self) -> None:
        self._sandboxes: dict[Job, _Sandbox] = {}
        self._saved: dict[str, set[str]] = {}  # by job: the files of all its checkpoints

    def on_commit(self, event: journal.CheckpointCommitted) -> None:
        self._saved.setdefault(event.job, set()).update(event.files)

    def on_talk(self, event: StarterTalks) -> None:
        job, message = event.job, event.message
        if not isinstance(event.machine.host.files, ModelFiles):
            return
        box = self._sandboxes.setdefault(job, _Sandbox(event.machine.host))
        match message:
            case claims.JobInfo() | claims.ReconnectJob():
                box.key = message.transfer_key
            case claims.InputFiles() if message.failure is None:
                box.sent = claims.InputFiles(dict(message.files), None, message.spooled)
                self._judge_input(job, box, message)
            case claims.OutputFiles() if box.scratch and box.ended:
                box.returned = message
                self._judge_output(job, box, box.ended, message)
            case claims.OutputReceived() if box.returned and not (message.failure or box.returned.failure):
                box.stored = True
                self._judge_arrival(job, box, box.returned)
            case claims.StarterError(reason=(_, Hold.FailedToCreateProcess, errno.EACCES)) if box.sent:
                if job.ad.get("TransferExecutable") is not False:
                    self._broken(
                        job, box, "executable arrived with no right to run it", ["files", "programs"]
                    )
            case claims.CheckpointTaken():
                box.announced = True
                if not box.stored:
                    self._broken(job, box, "checkpoint was announced, though it had not been stored")
            case claims.JobExit() if box.scratch and box.ended and box.returned is None:
                at_eviction = str(job.ad.get("WhenToTransferOutput")).upper() == "ON_EXIT_OR_EVICT"
                unhurried = min(job.hard_at, job.kill_due) > box.ended.at + 0.5 and job.kill_due < math.inf
                if not message.evicted or (at_eviction and unhurried):
                    self._broken(job, box, "output was not sent back")

    def _sandbox(self, event: RunBegan | RunEnded) -> tuple[Job, _Sandbox] | None:
        found = self.observer.shared(Startds).slot(event.run.hosts[0], event.run.launch.slot)
        job = found[1].job if found else None
        return (job, self._sandboxes[job]) if job in self._sandboxes and job else None

    def on_launch(self, event: RunBegan) -> None:
        launch = event.run.launch
        if (found := self._sandbox(event)) is None or found[1].sent is None:
            return
        job, box = found
        if box.ended is not None:
            self._judge_restart(job, box)
        elif box.sent is not None:
            box.scratch = launch.scratch
            for name in sorted(_files(box.sent.files)):
                if (file := peek(box.node, f"{launch.scratch}/{name}")) is None:
                    self._broken(job, box, f"input file {name} is not in its sandbox")
                else:
                    box.found[name] = file.data
            if _travels(job.ad, "In") and peek(box.node, launch.stdin) is None:
                self._broken(job, box, f"standard input {launch.stdin} does not exist")
        box.ended, box.returned, box.stored, box.announced = None, None, False, False

    def _judge_restart(self, job: Job, box: _Sandbox) -> None:
        """A checkpoint is stored and announced before the program goes on, unless the shadow is away."""
        shadow_at = self.observer.placements.shadows.get(job.name, math.inf)
        if box.returned is None and shadow_at < job.began_at and not job.deactivated:
            self._broken(job, box, "checkpoint was not sent", DELAYS)
        elif box.stored and not box.announced:
            self._broken(job, box, "checkpoint was stored, but not announced", DELAYS)
        elif box.returned and box.returned.failure and box.returned.failure.subcode == errno.ENOENT:
            self._broken(job, box, "program went on, though a file of its checkpoint was missing", DELAYS)

    def on_end(self, event: RunEnded) -> None:
        if (found := self._sandbox(event)) and (box := found[1]).scratch:
            inside = (path for path in event.exit.written if path.startswith(f"{box.scratch}/"))
            box.written |= {posixpath.relpath(path, box.scratch) for path in inside}
            box.ended = event

    def _judge_input(self, job: Job, box: _Sandbox, message: claims.InputFiles) -> None:
        ad, home = job.ad, self.pool.hosts[job.submit_host]
        paths = listed(str(ad.get("TransferInput", ""))) + [ad["In"]] * _travels(ad, "In")
        paths += [ad["Cmd"]] * (ad.get("TransferExecutable") is not False)
        declared = [
            posixpath.relpath(file.path, ad["Iwd"]) for file in home.spec.files if file.path[-1] != "/"
        ]
        sent, tops = _files(message.files), set[str]()
        self.checked()
        for path in paths:
            if URL.match(path):
                tops.add(posixpath.basename(path.rstrip("/")))
                continue
            whole = posixpath.normpath(path)
            there = [one for one in (whole, *declared) if peek(home, posixpath.join(ad["Iwd"], one))]
            due = _in_transit(ad, path, there)
            if missing := sorted(due.keys() - sent):
                self._broken(job, box, f"input left out {missing[0]}")
            tops |= due.keys() if whole in there else sent
        if wrong := _difference(self._saved.get(job.name, ()), message.spooled):
            self._broken(job, box, f"saved files {wrong}", ["files", "schedd"])
        if extra := sorted(sent - tops - set(message.spooled)):
            self._broken(job, box, f"input included {extra[0]}")

    def _judge_output(self, job: Job, box: _Sandbox, ended: RunEnded, message: claims.OutputFiles) -> None:
        ad = job.ad
        self.checked()
        evicted = min(job.soft_at, job.hard_at) < ended.at or not ended.by_itself
        if message.transfer_key != box.key:
            self._broken(job, box, "output came with the key of an earlier shadow", DELAYS)
        if ended.by_itself and min(job.soft_at, job.hard_at) < ended.at + 1:
            return  # the order to leave and the program's own end may have come in either order
        checkpoint = ended.exit.checkpoint and not evicted
        if evicted and str(ad.get("WhenToTransferOutput")).upper() != "ON_EXIT_OR_EVICT":
            self._broken(job, box, "files were sent back at an eviction")
        elif evicted and job.hard_at <= ended.at:
            self._broken(job, box, "files were sent back, though it was to be killed at once")
        final = not (checkpoint or (evicted and ad.get("SpoolOnEvict") is not False))
        if message.to_spool == final:
            self._broken(job, box, f"files went to {'the spool' if final else 'its own folder'}")
        listing = "TransferCheckpoint" if checkpoint and "TransferCheckpoint" in ad else "TransferOutput"
        failed = final and ended.exit.status != ad.get("JobSuccessExitCode", ended.exit.status)
        due, lacking = ({}, False) if failed else self._due(ad, box, listing, final)
        if due is None:
            return
        if _travels(ad, "Out"):
            due[_STDOUT] = _STDOUT
        if _travels(ad, "Err"):
            name = _STDOUT if ad["Err"] == ad.get("Out") else _STDERR
            due[name] = name
        if lacking != bool(message.failure):
            self._broken(job, box, "transfer did not fail" if lacking else "transfer failed", ["files"])
        elif wrong := _difference(due, _files(message.files)):
            self._broken(job, box, f"{'output' if final else 'checkpoint'} {wrong}", ["files"])
        for name in due.keys() & message.files.keys():
            file = peek(box.node, f"{box.scratch}/{due[name]}")
            if file is not None and file.data != message.files[name].data:
                self._broken(job, box, f"file {name} was sent with other bytes than it has", ["files"])

    def _due(self, ad: Ad, box: _Sandbox, listing: str, final: bool) -> tuple[dict[str, str] | None, bool]:
        """Return the files that are to travel, by their names in transit, and whether one is lacking.

        Unless the job lists them, these are the new and changed files at the top. The last transfer also
        returns those that came from a checkpoint.
        """
        present = box.found.keys() | box.written
        if listing in ad:
            paths = listed(str(ad[listing]))
            if any(path.startswith(("/", ".")) for path in paths):
                return None, False
            due = {name: file for path in paths for name, file in _in_transit(ad, path, present).items()}
            return due, not all(box.node.files.exists(f"{box.scratch}/{path}") for path in paths)
        spooled = box.sent.spooled if final and box.sent else ()

        def is_news(name: str) -> bool:
            file = peek(box.node, f"{box.scratch}/{name}")
            return name in spooled or (file is not None and file.data != box.found.get(name))

        tops = (name for name in present if "/" not in name and name != posixpath.basename(ad["Cmd"]))
        return {name: name for name in tops if is_news(name)}, False

    def _judge_arrival(self, job: Job, box: _Sandbox, returned: claims.OutputFiles) -> None:
        home, renamed = self.pool.hosts[job.submit_host], remaps(str(job.ad.get("TransferOutputRemaps", "")))
        for name in () if returned.to_spool else sorted(_files(returned.files) - {_STDOUT, _STDERR}):
            top, slash, rest = name.partition("/")
            target = renamed.get(name) or renamed.get(top, top) + slash + rest
            if not URL.match(target) and peek(home, posixpath.join(job.ad["Iwd"], target)) is None:
                self._broken(job, box, f"file {name} did not arrive as {target}")

    def _broken(self, job: Job, box: _Sandbox, what: str, harms: Collection[str] = ("speed",)) -> None:
        message = f"Job {self.observer.name(job.name)} ran on {box.node.name}, and its {what}."
        lapse(self, message, [box.node.name, job.submit_host], job.began_at, job.name, harms)
