"""The property that a completed job's ad gives a true account of where it ran and of what it used."""

import posixpath
from collections.abc import Iterator

import attrs

from ...emulator import codes, journal
from ...emulator.classads.ads import Ad
from ...emulator.classads.evaluation import number
from ...emulator.journal import JobName
from ...emulator.journal.subscriptions import only
from ...emulator.messages import claims, queue
from ...emulator.world.network import Sent
from ...faults.base import HARMS
from ..base import Property
from ..running.placements import Placement, RunEnded
from .lapses import lapse

_VANILLA = 5
_Range = tuple[str, float, float]  # an attribute, and the least and the most that it may be


@attrs.define
class _Life:
    queued_at: float
    first_start: object = None
    starts: int = 0
    whole_runs: int = 0
    suspended_s: float = 0
    suspended_at: float = 0
    suspensions: int = 0
    received: int = 0
    smooth: bool = True  # it was never held, and no starter gave it up
    last: Placement | None = None
    ran_s: float = 0  # of the last run


class UsageRecorded(Property, name="usage-recorded"):
    """A completed job's ad says truly where and when it ran, and what time, memory and input it used."""

    def __init__(self) -> None:
        self._lives: dict[str, _Life] = {}

    def on_queued(self, event: journal.JobQueued) -> None:
        if event.ad["JobUniverse"] == _VANILLA:
            self._lives[event.job] = _Life(event.at)

    def on_edit(self, sent: Sent[queue.EditJobs]) -> None:
        host = sent.destination
        self._lives = {job: life for job, life in self._lives.items() if JobName.parse(job).host != host}

    def on_input(self, sent: Sent[claims.InputFiles]) -> None:
        if life := self._lives.get(JobName.text(sent.source, sent.label)):
            life.received += sum(file.size for name, file in sent.message.files.items() if name[-1] != "/")

    def on_output(self, sent: Sent[claims.OutputReceived]) -> None:
        """A starter whose output is refused gives up without its last report of usage."""
        if sent.message.failure and (life := self._lives.get(JobName.text(sent.source, sent.label))):
            life.smooth = False

    @only(code=(codes.JOB_SUSPENDED, codes.JOB_UNSUSPENDED))
    def on_suspension(self, event: journal.JobEvent) -> None:
        if (life := self._lives.get(event.job)) is None:
            return
        if event.code == codes.JOB_SUSPENDED:
            life.suspended_at = event.at
        else:
            life.suspended_s += event.at - life.suspended_at
            life.suspensions += 1

    @only(code=(codes.REMOTE_ERROR, codes.JOB_HELD, codes.JOB_RELEASED, codes.RECONNECT_FAILED))
    def on_setback(self, event: journal.JobEvent) -> None:
        """After a failed reconnect, the program may have run to its end with no shadow to count that."""
        if life := self._lives.get(event.job):
            life.smooth = False

    def on_end(self, event: RunEnded) -> None:
        if life := self._lives.get(event.run.job):
            life.last, life.ran_s = event.run, event.at - event.run.launch.at - event.run.stopped_s(event.at)
            life.whole_runs += event.by_itself and not event.exit.checkpoint

    def on_left(self, event: journal.JobLeft) -> None:
        self._lives.pop(event.job, None)

    def on_status(self, event: journal.JobStatusChanged) -> None:
        life, ad = self._lives.get(event.job), self.observer.queued(event.job)
        if life is None or ad is None:
            return
        if event.new == codes.RUNNING and ad.get("TerminationPending") is True:
            del self._lives[event.job]  # it was held as it ended, and is matched again only to log that end
        elif (event.old, event.new) == (codes.IDLE, codes.RUNNING):
            life.starts += 1
            life.first_start = life.first_start or ad.get("JobCurrentStartDate")
        elif (event.old, event.new) == (codes.RUNNING, codes.COMPLETED) and life.last is not None:
            self.checked()
            if wrong := next(self._wrongs(life, life.last, ad), ""):
                message = f"Job {self.observer.name(event.job)} completed with {wrong}."
                lapse(self, message, life.last.hosts, life.queued_at, event.job, HARMS)

    def _wrongs(self, life: _Life, run: Placement, ad: Ad) -> Iterator[str]:
        exact = {
            "JobStartDate": life.first_start,
            "LastRemoteHost": run.launch.slot,
            "NumJobMatches": life.starts,
            "CurrentHosts": 0,
        }
        for name, value in exact.items():
            if ad.get(name) != value and not self._came_with(run.job, name):
                yield f"{name} = {ad.get(name, 'undefined')}, where what happened gives {value}"
        for name, least, most in (*self._times(life, ad), *self._resources(life, run, ad)):
            if not least <= number(ad.get(name)) <= most and not self._came_with(run.job, name):
                yield f"{name} = {ad.get(name, 'undefined')}, and not from {least:g} to {most:g}"

    def _came_with(self, job: str, name: str) -> bool:
        """Whether the job had a value of the attribute already when it was queued."""
        return bool(self.observer.ads[job].get(name))

    def _times(self, life: _Life, ad: Ad) -> Iterator[_Range]:
        wall_s, last_s = (
            number(ad.get("RemoteWallClockTime")),
            ad["CompletionDate"] - ad["JobCurrentStartDate"],
        )
        slack_s = life.suspensions
        yield "CumulativeSuspensionTime", life.suspended_s - slack_s, life.suspended_s + slack_s
        yield "LastRemoteWallClockTime", last_s - 1, last_s + 1
        if "SuccessCheckpointExitCode" in ad:
            yield "CommittedTime", 0, wall_s + 2
        else:
            yield "CommittedTime", last_s - 2, last_s + 2
        if life.starts == 1:
            weight = number(ad.get("MachineAttrSlotWeight0"), 1)
            yield "CumulativeSlotTime", weight * (wall_s - 1), weight * (wall_s + 1)
        if life.smooth and life.whole_runs == life.starts:
            yield "NumJobCompletions", life.starts, life.starts

    def _resources(self, life: _Life, run: Placement, ad: Ad) -> Iterator[_Range]:
        if not (life.smooth and life.starts == 1) or "SuccessCheckpointExitCode" in ad:
            return
        yield "BytesRecvd", life.received, life.received
        program = self.scenario.programs.get(posixpath.basename(ad["Cmd"]))
        # Only a program that is declared, and the same for all its jobs, is known to use just so much.
        if program is None or program.variants or self.scenario.workload:
            return
        if abs(life.ran_s - program.seconds) > 0.01:
            return
        if program.memory_ramp <= program.seconds and program.memory:
            yield "ResidentSetSize_RAW", program.memory * 1024 - 1, program.memory * 1024 + 1
        if program.cpu is None and ad.get("RequestCpus") == 1:
            yield "RemoteUserCpu", life.ran_s - 1.01, life.ran_s + 1
