"""The properties that a job's log tells its story in a legal order, and that its ad agrees with the story."""

import math

import attrs

from ...emulator import codes, journal
from ...emulator.classads.ads import Ad
from ...emulator.classads.evaluation import NO_AD, number
from ...emulator.journal import JobName
from ...emulator.journal.subscriptions import only
from ...emulator.messages import queue
from ...emulator.world.network import Sent
from ..base import Property
from ..running.observer import host_of, schedd_of
from ..running.placements import RunEnded
from ..running.troubles import BLOCKED_S, OF_A_RUN
from .expressions import A_DAEMONS_BUG

_VANILLA = 5
_ENDINGS = {
    codes.EVICTED: "idle",
    codes.SHADOW_EXCEPTION: "idle",
    codes.TERMINATED: "ended",
    codes.ABORTED: "over",
    codes.JOB_HELD: "held",
    codes.REMOTE_ERROR: "failed",
}
# By what the log has said of the job so far: the events that may come next, and what each then says.
_MOVES: dict[str, dict[int, str]] = {
    "new": {codes.SUBMIT: "idle"},
    "idle": {codes.EXECUTE: "running", codes.JOB_RELEASED: "idle"} | _ENDINGS,
    "running": {codes.JOB_SUSPENDED: "suspended", codes.JOB_RELEASED: "running"} | _ENDINGS,
    "suspended": {codes.JOB_UNSUSPENDED: "running", codes.JOB_RELEASED: "suspended"} | _ENDINGS,
    "failed": {codes.JOB_RELEASED: "failed"} | _ENDINGS,
    "held": {codes.JOB_RELEASED: "idle", codes.JOB_HELD: "held", codes.ABORTED: "over"},
    # The schedd keeps a hold that came before the shadow exited. After a release, a new shadow logs the end.
    "ended": {
        codes.JOB_HELD: "held",
        codes.JOB_RELEASED: "ended",
        codes.ABORTED: "over",
        codes.TERMINATED: "ended",
    },
    "over": {codes.ABORTED: "over", codes.TERMINATED: "over"},
}
_ORDERED = {code for moves in _MOVES.values() for code in moves}


@attrs.define
class _Story:
    queued_at: float
    phase: str = "new"
    held_since: float | None = None
    releases: int = 0  # that the log has yet to tell of
    started: bool = False  # the log has an event 001 for the present run
    evicted: bool = False  # and an event 004
    slots: tuple[str, ...] = ()  # to which it was last sent, and the time before


class LogInOrder(Property, name="log-in-order"):
    """A job's log has its events in a legal order, with one for each start, hold and release."""

    def __init__(self) -> None:
        self._stories: dict[str, _Story] = {}

    def on_queued(self, event: journal.JobQueued) -> None:
        if event.ad.get("JobUniverse") == _VANILLA:
            self._stories[event.job] = _Story(event.at)

    @only(code=tuple(_ORDERED))
    def on_event(self, event: journal.JobEvent) -> None:
        if (story := self._stories.get(event.job)) is None:
            return
        self.checked()
        story.releases -= event.code == codes.JOB_RELEASED
        if event.code == codes.EXECUTE:
            late, story.started = story.evicted and not story.started, True
            if late and story.phase == "idle":
                return  # the shadow was busy evicting the job when the starter told it of the start
        story.evicted |= event.code == codes.EVICTED
        if (phase := _MOVES[story.phase].get(event.code)) is None:
            self._broken(event.job, f"has an event {event.code:03}, where it had left the job {story.phase}")
        else:
            story.phase = phase

    def on_status(self, event: journal.JobStatusChanged) -> None:
        if (story := self._stories.get(event.job)) is not None and self._is_told(event.job, story):
            if event.new == codes.COMPLETED and story.phase == "ended":
                story.phase = "over"
            story.held_since = event.at if event.new == codes.HELD else None
            if (event.old, event.new) == (codes.HELD, codes.IDLE):
                # The hold under which input is spooled is logged neither as it begins nor as it ends.
                code = self.observer.ad(event.job).get("LastHoldReasonCode")
                story.releases += code != codes.Hold.SpoolingInput
            if (event.old, event.new) == (codes.IDLE, codes.RUNNING):
                story.started = story.evicted = False
                story.slots = self.observer.ad(event.job).get("RemoteHost", ""), *story.slots[:1]

    def on_end(self, event: RunEnded) -> None:
        """A program can end before its shadow hears of its start, or after the shadow has hung up on it."""
        run, story = event.run, self._stories.get(event.run.job)
        if story is None or story.started or event.exit.status < 0 or story.phase == "new":
            return
        if event.at > run.launch.at + 1 and not self.observer.orders.of_job(run.job):
            self._broken(run.job, "has no event 001 for a run that ended by itself")

    def on_left(self, event: journal.JobLeft) -> None:
        if (story := self._stories.get(event.job)) is not None:
            self._is_told(event.job, story)
            self._stories.pop(event.job, None)

    def finish(self) -> None:
        for job, story in list(self._stories.items()):
            if self.pool.now > max(story.queued_at, self.observer.progress_at):
                self._is_told(job, story)

    def _is_told(self, job: str, story: _Story) -> bool:
        """Whether the log has caught up with the job's past. A hold is logged when the shadow is gone."""
        now = self.pool.now
        # A job that waits for its shadow, or runs on the submit host, has a ShadowBday until it has stopped.
        stopped = "ShadowBday" not in self.observer.ad(job)
        held = story.held_since is not None and now > story.held_since + 1 and stopped
        if story.phase == "new" and now > story.queued_at:
            self._broken(job, "has no event 000")
        elif story.releases > 0 and now > story.queued_at + 1 and job in self.observer.placements.shadows:
            self._broken(job, "has no event 013 for a release")
        elif held and story.phase != "held" and job not in self.observer.placements.shadows:
            self._broken(job, "has no event 012 for a hold")
        return job in self._stories

    def _broken(self, job: str, what: str) -> None:
        story = self._stories.pop(job)
        hosts = [JobName.parse(job).host, *(host_of(slot, self.pool).name for slot in story.slots if slot)]
        if not self.exempt(self.observer.troubles.find(hosts, story.queued_at - BLOCKED_S)):
            message = f"The log of job {self.observer.name(job)} {what}."
            self.fail(message, [job], [schedd_of(job, self.pool).name], A_DAEMONS_BUG)


@attrs.define
class _Counts:
    """What the job's counters should have added since it was queued."""

    queued_at: float
    before: dict[str, float]
    holds: int = 0
    holds_again: int = 0  # a user may hold a job that is held
    starts: int = 0
    late_starts: int = 0  # logged after their eviction, when the shadow had last updated the queue
    evicted: bool = False  # by the present shadow
    suspensions: int = 0
    shadows: int = 0
    shadowed_s: float = 0
    shadow_since: float = 0
    shadow_gone_at: float = -math.inf
    awaits_shadow: bool = False  # the job is running, and JOB_START_DELAY keeps its shadow back


_COUNTERS = (
    "NumHolds",
    "NumJobStarts",
    "TotalSuspensions",
    "NumShadowStarts",
    "JobRunCount",
    "RemoteWallClockTime",
)
_WITH_A_SHADOW = ("RemoteHost", "ShadowBday", "ClaimId")


class CountersAgree(Property, name="counters-agree"):
    """A job's counters and times, such as NumJobStarts and RemoteWallClockTime, fit what happened."""

    def __init__(self) -> None:
        self._counts: dict[str, _Counts] = {}
        self._edited_at: dict[str, float] = {}  # by attribute: when a user last asked to change it

    def on_queued(self, event: journal.JobQueued) -> None:
        ad = event.ad
        if ad.get("JobUniverse") == _VANILLA and "SuccessCheckpointExitCode" not in ad:
            before = {name: number(ad[name]) for name in _COUNTERS if ad.get(name)}
            self._counts[event.job] = _Counts(event.at, before or NO_AD)

    @only(code=(codes.EXECUTE, codes.EVICTED, codes.JOB_SUSPENDED))
    def on_event(self, event: journal.JobEvent) -> None:
        if (counts := self._counts.get(event.job)) is not None:
            counts.starts += event.code == codes.EXECUTE
            counts.late_starts += event.code == codes.EXECUTE and counts.evicted
            counts.evicted |= event.code == codes.EVICTED
            counts.suspensions += event.code == codes.JOB_SUSPENDED

    def on_action(self, event: journal.ActionBegun) -> None:
        for job in event.jobs if event.action == "hold" else ():
            if job in self._counts:
                self._counts[job].holds_again += 1

    @only(daemon="shadow")
    def on_shadow(self, event: journal.DaemonStarted) -> None:
        if counts := self._counts.get(JobName.text(event.host, event.label)):
            counts.shadows, counts.awaits_shadow = counts.shadows + 1, False

    @only(daemon="shadow")
    def on_shadow_gone(self, event: journal.DaemonExited) -> None:
        if counts := self._counts.get(JobName.text(event.host, event.label)):
            counts.shadowed_s += event.at - counts.shadow_since
            counts.shadow_gone_at = event.at
            if event.status < 0:
                del self._counts[JobName.text(event.host, event.label)]  # what it knew is lost

    def on_status(self, event: journal.JobStatusChanged) -> None:
        counts, ad = self._counts.get(event.job), self.observer.queued(event.job)
        if counts is None or ad is None:
            return
        if counts.awaits_shadow:
            del self._counts[event.job]  # the start was counted, and never came
            return
        self.checked()
        counts.holds += event.new == codes.HELD
        now = schedd_of(event.job, self.pool).time()
        expected: Ad = {"LastJobStatus": event.old, "EnteredCurrentStatus": now}
        if event.new == codes.COMPLETED:
            expected["CompletionDate"] = now
        elif (event.old, event.new) == (codes.IDLE, codes.RUNNING):
            expected["JobCurrentStartDate"], counts.shadow_since = now, event.at
            counts.awaits_shadow, counts.evicted = True, False
        elif event.old == codes.HELD:
            expected["HoldReasonCode"] = expected["HoldReason"] = None
        at_rest = (
            event.new not in (codes.RUNNING, codes.SUSPENDED)
            and event.job not in self.observer.placements.shadows
        )
        for name, value in expected.items():
            # A command's changes are dated before its client has agreed to them.
            if ad.get(name) != value and not (value == now and 0 <= now - number(ad.get(name)) <= 1):
                self._broken(event.job, name, ad.get(name), value)
                return
        # A command may reach the schedd between a shadow's exit and its reaping.
        unreaped = "ShadowBday" in ad and bool(event.action) and event.at < counts.shadow_gone_at + 1
        if at_rest and not unreaped:
            self._judge_totals(event.job, ad, counts)

    def on_left(self, event: journal.JobLeft) -> None:
        counts = self._counts.get(event.job)
        if (
            counts
            and event.ad["JobStatus"] == codes.REMOVED
            and event.job not in self.observer.placements.shadows
        ):
            self._judge_totals(event.job, event.ad, counts)
        self._counts.pop(event.job, None)

    def _judge_totals(self, job: str, ad: Ad, counts: _Counts) -> None:
        ranges = {
            "NumHolds": (counts.holds, counts.holds + counts.holds_again),
            "NumJobStarts": (counts.starts - counts.late_starts, counts.starts),
            "TotalSuspensions": (counts.suspensions, counts.suspensions),
            "NumShadowStarts": (counts.shadows, counts.shadows),
            "JobRunCount": (counts.shadows, counts.shadows),
            "RemoteWallClockTime": (counts.shadowed_s - counts.shadows, counts.shadowed_s + counts.shadows),
        }
        for name, (least, most) in ranges.items():
            before = counts.before.get(name, 0)
            if not least <= number(ad.get(name)) - before <= most:
                self._broken(job, name, ad.get(name), round(before + (least + most) / 2))
                return
        if name := next(
            (name for name in _WITH_A_SHADOW if name in ad and ad["JobStatus"] != codes.RUNNING), ""
        ):
            self._broken(job, name, "a value", None)

    def _broken(self, job: str, name: str, found: object, expected: object) -> None:
        counts, observer = self._counts.pop(job), self.observer
        if self._edited_at.get(name.lower(), -1) >= counts.queued_at:
            return
        if not self.exempt(observer.troubles.find([JobName.parse(job).host], counts.queued_at, OF_A_RUN)):
            has, should = ("undefined" if value is None else value for value in (found, expected))
            message = f"Job {observer.name(job)} has {name} = {has}, where what happened gives {should}."
            self.fail(message, [job], [JobName.parse(job).host], A_DAEMONS_BUG)

    def on_edit(self, sent: Sent[queue.EditJobs]) -> None:
        self._edited_at.update({name.lower(): sent.at for name in sent.message.attributes})
