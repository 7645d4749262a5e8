"""The timeline's rows: what each job and each slot was doing, and which rows the page has room for."""

from array import array
from collections.abc import Container, Iterable, Iterator
from typing import Any

import attrs

from ...emulator import codes, journal
from ...emulator.classads.ads import Ad
from ...emulator.classads.evaluation import attribute, number
from ...properties.running.meter import WorkWasted
from ..wording import clip, ending, short
from .labels import Words
from .levels import Levels, slot_kind

# The page has room for so many rows of each chart, so many bars in all of them, and so many in one.
MOST_ROWS, MOST_BARS, MOST_BARS_IN_A_ROW = 10_000, 30_000, 2_000
_JOB_KINDS = {codes.IDLE: "idle", codes.HELD: "held", codes.SUSPENDED: "suspended"}
_SETBACKS = {
    codes.EVICTED: "Evicted",
    codes.SHADOW_EXCEPTION: "Shadow exception",
    codes.RECONNECT_FAILED: "Reconnect failed",
}


@attrs.define
class Bar:
    """A stretch of one row. An `end` of None is the end of the run."""

    start: float
    end: float | None
    kind: str
    text: str


@attrs.define
class Lane:
    bars: list[Bar] = attrs.Factory(list)
    wasted: list[Bar] = attrs.Factory(list)
    marks: list[tuple[float, str]] = attrs.Factory(list)

    def turn(self, at: float, kind: str, text: str = "") -> None:
        """End the last bar, and begin one of that kind unless it is empty."""
        if self.bars and self.bars[-1].end is None:
            self.bars[-1].end = at
        if kind:
            self.bars.append(Bar(at, None, kind, text))

    def size(self) -> int:
        return sum(min(len(part), MOST_BARS_IN_A_ROW) for part in (self.bars, self.wasted, self.marks))

    def data(self, end: float, words: Words) -> list[list[float]]:
        """Return flat lists of the bars (start, end, kind, text) and of the marks (time, text)."""
        most = MOST_BARS_IN_A_ROW
        bars = self.bars[:most] + self.wasted[:most]
        if left := self.bars[most:]:
            bars.append(Bar(left[0].start, left[-1].end, "omitted", f"{len(left):,} changes are left out"))
        flat: list[float] = []
        for bar in bars:
            until = end if bar.end is None else bar.end
            flat += [round(bar.start, 3), round(until, 3), words[bar.kind], words[bar.text]]
        return [flat, [part for at, text in self.marks[:most] for part in (round(at, 3), words[text])]]


@attrs.define(kw_only=True)
class JobLane(Lane):
    user: str
    cores: float
    kind: str = ""
    slot: str = ""  # where it was last sent
    wait_s: float | None = None
    work: list[Bar] = attrs.Factory(list)  # when its program ran, less what is known to be wasted

    def waste(self, at: float, seconds: float) -> None:
        """Mark the last seconds of the job's work as wasted."""
        if self.work and self.work[-1].end is None:
            self.work[-1].end = at
            going = [Bar(at, None, "", self.slot)]
        else:
            going = []
        while self.work and seconds > 1e-3:
            run = self.work.pop()
            assert run.end is not None
            if (length := min(run.end - run.start, seconds)) > 0:
                self.wasted.append(Bar(run.end - length, run.end, "wasted", f"Wasted work on {run.text}"))
            if length < run.end - run.start:
                self.work.append(attrs.evolve(run, end=run.end - length))
            seconds -= length
        self.work += going

    def stop_work(self, at: float) -> bool:
        """Return whether its program was running."""
        if running := bool(self.work) and self.work[-1].end is None:
            self.work[-1].end = at
        return running

    def waited_s(self, end: float) -> float:
        if self.wait_s is not None:
            return self.wait_s
        return (end if (left := self.bars[-1].end) is None else left) - self.bars[0].start

    def troubled(self) -> bool:
        return bool(self.marks or self.wasted) or any(bar.kind in ("held", "suspended") for bar in self.bars)


class Lanes:
    """Follows the jobs and slots through the journal.

    In a large run it forgets most jobs once they have ended, and follows the slots of only some `hosts`.
    """

    def __init__(self, levels: Levels, jobs: int, favoured: Container[str], hosts: Container[str]) -> None:
        self.slot_names: set[str] = set()
        self._favoured, self._hosts, self._every_nth = favoured, hosts, max(1, jobs // MOST_ROWS)
        self._waits_s = array("d")  # of the jobs that were forgotten
        self._ended = self._troubled = 0
        self._last_left = ""
        self.jobs: dict[str, JobLane] = {}
        self.slots: dict[tuple[str, str], Lane] = {}  # by host and name
        self._levels = levels
        self._suspended: set[str] = set()  # by their startds, which leaves JobStatus as it is

    def waits_s(self, end: float) -> Iterator[float]:
        """Yield each job's wait, as the figures define it."""
        yield from self._waits_s
        yield from (lane.waited_s(end) for lane in self.jobs.values())

    def queued(self, event: journal.JobQueued) -> None:
        if lost := self.jobs.get(event.job):  # a crash lost it, and its id is given out again
            self._turn(lost, event.at, "")
        ad: Ad = event.ad
        lane = JobLane(user=str(ad["Owner"]), cores=number(attribute(ad, "RequestCpus"), 1))
        self.jobs[event.job] = lane
        self._enter(lane, event.at, ad["JobStatus"], ad.get("HoldReasonCode"), str(ad.get("HoldReason")))

    def changed(self, event: journal.JobStatusChanged) -> None:
        if lane := self.jobs.get(event.job):
            code, _, reason = event.hold or (None, 0, "")
            self._enter(lane, event.at, event.new, code, reason)

    def left(self, event: journal.JobLeft) -> None:
        if lane := self.jobs.get(event.job):
            self._turn(lane, event.at, "")
            # The job before this one is judged, since what a job wasted is known only after it has left.
            job, self._last_left = self._last_left, event.job
            if job not in (event.job, "") and not self._is_worth_keeping(job):
                self._waits_s.append(self.jobs.pop(job).waited_s(event.at))

    def _is_worth_keeping(self, job: str) -> bool:
        if job in self._favoured or self.jobs[job].kind:
            return True
        self._ended += 1
        self._troubled += (troubled := self.jobs[job].troubled())
        return self._ended % self._every_nth == 0 or (troubled and self._troubled <= MOST_ROWS)

    def logged(self, event: journal.JobEvent) -> None:
        if not (lane := self.jobs.get(event.job)):
            return
        reason = f": {clip(reason, 200)}" if (reason := event.data.get("reason")) else ""
        if event.code == codes.EVICTED and (status := event.data.get("status")) is not None:
            lane.marks.append((event.at, f"It {ending(status)}, and went back to the queue"))
        elif event.code in _SETBACKS:
            lane.marks.append((event.at, _SETBACKS[event.code] + reason))
        elif event.code == codes.JOB_RELEASED:
            if hold := next((bar for bar in reversed(lane.bars) if bar.kind == "held"), None):
                hold.text += f"\nThen released{reason}"
        elif event.code == codes.ABORTED:
            lane.marks.append((event.at, f"Removed{reason}"))

    def started(self, event: journal.ProgramStarted) -> None:
        if lane := self.jobs.get(event.job):
            if lane.wait_s is None:
                lane.wait_s = event.at - lane.bars[0].start
            lane.stop_work(event.at)
            lane.work.append(Bar(event.at, None, "", lane.slot or event.host))
            if lane.kind == "running":
                lane.bars[-1].text = f"Running on {lane.slot or event.host}"

    def exited(self, event: journal.ProgramExited) -> None:
        if lane := self.jobs.get(event.job):
            lane.stop_work(event.at)
            self._go_on(event.job, event.at)

    def wasted(self, event: WorkWasted) -> None:
        if lane := self.jobs.get(event.job):
            lane.waste(event.at, event.seconds)

    def _follow_slot(self, event: journal.SlotChanged) -> None:
        text = f"{event.state}, job {journal.JobName.parse(event.job).id}" if event.job else event.state
        slot = self.slots.get((event.host, event.slot)) or Lane()
        if slot.bars and slot.bars[-1].end is None and slot.bars[-1].start == max(event.at, 0):
            slot.bars.pop()  # the slot only passed through that state
        slot.turn(max(event.at, 0), slot_kind(event.state), text)
        self.slots[event.host, event.slot] = slot

    def slot_changed(self, event: journal.SlotChanged) -> None:
        self.slot_names.add(event.slot)
        if event.host in self._hosts:
            self._follow_slot(event)
        if not (lane := self.jobs.get(event.job)):
            return
        if event.state == "Claimed/Suspended":
            if lane.stop_work(event.at):
                self._suspended.add(event.job)
            if lane.kind == "running":
                self._turn(lane, event.at, "suspended", f"Suspended on {lane.slot}")
        elif self._go_on(event.job, event.at):
            lane.work.append(Bar(event.at, None, "", lane.slot))
        elif event.state == "Claimed/Busy":
            lane.slot = short(event.slot)

    def _go_on(self, job: str, at: float) -> bool:
        """End the job's suspension. Return whether it had one."""
        if job not in self._suspended or job not in self.jobs:
            return False
        self._suspended.remove(job)
        if (lane := self.jobs[job]).kind == "suspended":
            self._turn(lane, at, "running", f"Running on {lane.slot}")
        return True

    def _enter(self, lane: JobLane, at: float, status: int, hold_code: object, reason: str) -> None:
        kind = "" if status in (codes.COMPLETED, codes.REMOVED) else _JOB_KINDS.get(status, "running")
        text = codes.STATUS_NAMES[status]
        if kind != lane.kind or kind == "held" or not lane.bars:
            held = f" with code {hold_code}: {clip(reason, 200)}" if kind == "held" else ""
            self._turn(lane, at, kind, text + held)

    def _turn(self, lane: JobLane, at: float, kind: str, text: str = "") -> None:
        self._levels.job_turned(at, lane.user, lane.cores, lane.kind, kind)
        lane.turn(at, kind, text)
        lane.kind = kind


def with_room(lanes: dict[Any, Any], *favoured: Iterable[Any]) -> list[Any]:
    """Return the keys of the lanes that the page has room for, in their order.

    Each group of `favoured` keys comes first, and leaves half of the room to the later ones if there are too
    many. Within a group, the choice is spread evenly.
    """
    rows, bars = MOST_ROWS, MOST_BARS
    if len(lanes) <= rows and sum(lane.size() for lane in lanes.values()) <= bars:
        return list(lanes)
    kept: set[Any] = set()
    for group, part in [*((group, 0.5) for group in favoured), (lanes, 1)]:
        keys = [key for key in group if key in lanes and key not in kept]
        if keys and bars > 0:
            fits = min(1, part * rows / len(keys), part * bars / (sum(lanes[k].size() for k in keys) or 1))
            chosen = max(1, int(len(keys) * fits))
            keys = [keys[n * len(keys) // chosen] for n in range(chosen)]
            rows, bars = rows - chosen, bars - sum(lanes[key].size() for key in keys)
            kept.update(keys)
    return [key for key in lanes if key in kept]
