"""The property that a spooled job waits for its input, and for its output to be fetched, and no longer."""

import posixpath

from ....emulator import codes, journal
from ....emulator.classads.ads import Ad
from ....emulator.classads.evaluation import number
from ....emulator.codes import COMPLETED, HELD, IDLE, REMOVED, Hold
from ....emulator.jobs import queue_log
from ....emulator.journal import JobName
from ....emulator.messages import queue
from ....emulator.world.network import Sent
from ...base import Property
from ...running.observer import peek
from .common import HOLDUPS, broken, config_of, may_change, queue_of
from .requests import is_selected

_STAGE_IN_S = 12 * 3600


def _awaits_input(ad: Ad) -> bool:
    return bool(ad["JobStatus"] == HELD and ad.get("HoldReasonCode") == Hold.SpoolingInput)


class SpoolKept(Property, name="spool-kept", small=True):
    """A spooled job runs once its input has come, is removed if none comes, and gives back its output."""

    def __init__(self) -> None:
        self._waiting: dict[str, float] = {}  # by job: since when this schedd has waited for its input
        self._offers: dict[str, Sent[queue.SpoolJobFiles]] = {}  # by job
        self._asked: dict[int, Sent[queue.SpoolJobFiles | queue.TransferData]] = {}  # by line
        self._policed: set[str] = set()
        self._made: dict[str, list[str]] = {}  # by job: the files of its last run that are to come back
        self._fetched: dict[int, list[str]] = {}  # by line: the jobs that had ended
        self._taken_at: dict[str, float] = {}  # by job: when its owner had all its output

    def on_queued(self, event: journal.JobQueued) -> None:
        if _awaits_input(event.ad):
            self._waiting[event.job] = event.at
            self.checked()
            if not event.ad["Iwd"].startswith(self.pool.hosts[JobName.parse(event.job).host].spool_dir):
                broken(self, event.job, "was spooled, but its folder is not in the spool", event.at, ())

    def on_recovered(self, event: journal.QueueRecovered) -> None:
        self._waiting |= {
            job: event.at for job, ad in queue_of(self, event.host).items() if _awaits_input(ad)
        }

    def on_request(self, sent: Sent[queue.SpoolJobFiles | queue.TransferData]) -> None:
        self._asked[sent.line] = sent
        if isinstance(sent.message, queue.SpoolJobFiles):
            self._offers |= {str(JobName(sent.destination, id_)): sent for id_ in sent.message.files}  # type: ignore[misc]

    def on_policy(self, event: journal.PolicyFired) -> None:
        self._policed.add(event.job)

    def on_status(self, event: journal.JobStatusChanged) -> None:
        job, ad = event.job, self.observer.ad(event.job)
        since, offer = self._waiting.pop(job, None), self._offers.get(job)
        policed = job in self._policed
        if "SUBMIT_Iwd" not in ad or event.action:
            return
        self.checked()
        config = self.pool.hosts[JobName.parse(job).host].config("schedd")
        allowed = offer is not None and may_change(config, offer.identity, ad)
        if since is None:
            if event.old == HELD and not policed:
                broken(
                    self,
                    job,
                    f"became {codes.STATUS_NAMES[event.new].lower()}, and no policy or user asked",
                    event.at,
                    (),
                )
        elif event.new == IDLE and not (offer and allowed and offer.message.complete):
            broken(self, job, "was released before its owner had sent its input", event.at, ())
        elif event.new == REMOVED and not (allowed or policed) and abs(event.at - since - _STAGE_IN_S) > 1:
            broken(
                self, job, f"was removed after it had waited {event.at - since:.0f} s for its input", since
            )

    def on_spooled(self, sent: Sent[queue.JobFilesSpooled]) -> None:
        asked, host = self._asked.pop(sent.line, None), self.pool.hosts[sent.source]
        if asked is None or not isinstance(offer := asked.message, queue.SpoolJobFiles):
            return
        for id_, files in offer.files.items():
            job = str(JobName(host.name, id_))
            if (ad := self.observer.queued(job)) is None:
                continue
            lacking = [
                name for name in files if name[-1] != "/" and not peek(host, posixpath.join(ad["Iwd"], name))
            ]
            own = may_change(host.config("schedd"), asked.identity, ad)
            if not sent.message.error and (lacking or ad["JobStatus"] != IDLE or not own):
                broken(
                    self,
                    job,
                    "had its input acknowledged, but lacks a file, is not idle or is another's",
                    sent.at,
                    (),
                )
            elif sent.message.error and own and len(offer.files) == 1 and _awaits_input(ad):
                broken(self, job, "still waits for input that has failed to come", sent.at, ())
            if not own:
                self._offers.pop(job, None)

    def on_exit(self, event: journal.ProgramExited) -> None:
        ad = self.observer.ad(event.job)
        if "SUBMIT_Iwd" in ad and "TransferOutput" not in ad and event.status == 0:
            paths = (path for path in event.written if path not in (event.stdout, event.stderr))
            names = [posixpath.basename(path) for path in paths if posixpath.dirname(path) == event.cwd]
            self._made[event.job] = names + [ad["Out"]] * (
                event.stdout in event.written and "/" not in ad["Out"]
            )

    def on_output(self, sent: Sent[queue.JobSandboxes]) -> None:
        asked, host, config = (
            self._asked.pop(sent.line, None),
            self.pool.hosts[sent.source],
            config_of(self, sent.source),
        )
        if (
            asked is None
            or not isinstance(ask := asked.message, queue.TransferData)
            or not config
            or sent.message.error
        ):
            return
        given = {str(JobName(host.name, queue_log.job_id(ad))): files for ad, files in sent.message.jobs}
        jobs = queue_of(self, host.name)
        self._fetched[sent.line] = [job for job in given if jobs[job]["JobStatus"] in (COMPLETED, REMOVED)]
        for job, ad in jobs.items():
            self.checked()
            if (job in given) != (
                is_selected(ask.selection, ad, host.time()) and may_change(config, asked.identity, ad)
            ):
                broken(self, job, f"was wrongly given to, or kept from, {asked.identity}", sent.at, ())
            elif (
                job in given
                and ad["JobStatus"] == COMPLETED
                and ad.get("ShouldTransferFiles") == "YES"
                and ad["JobUniverse"] == 5
            ):
                for name in (name for name in self._made.get(job, ()) if name not in given[job]):
                    broken(self, job, f"had its output fetched without {name}", 0, HOLDUPS | {"files"})
            elif job in given and job not in self._fetched[sent.line] and number(ad.get("StageOutStart")):
                broken(self, job, "was marked as fetched before it had ended", sent.at, ())

    def on_fetched(self, sent: Sent[queue.TransferDataOk]) -> None:
        self._taken_at |= dict.fromkeys(self._fetched.pop(sent.line, ()), sent.at)

    def on_left(self, event: journal.JobLeft) -> None:
        if "StageOutFinish" in event.ad and event.job not in self._taken_at:
            broken(
                self, event.job, "was marked as fetched, though no client had taken its output", event.at, ()
            )
        self._taken_at.pop(event.job, None)

    def finish(self) -> None:
        for job, since in self._waiting.items():
            if self.pool.now > since + _STAGE_IN_S + 1 and self.observer.queued(job):
                broken(self, job, "still waits for its input after 12 hours", since, HOLDUPS | {"schedd"})
        for job, at in self._taken_at.items():
            if (ad := self.observer.queued(job)) and self.pool.now > at + 1 and "StageOutFinish" not in ad:
                broken(
                    self,
                    job,
                    "is not marked as fetched, though its owner has its output",
                    at,
                    HOLDUPS | {"schedd"},
                )
