"""Where each program runs, and what state each slot is in, as the journal shows them.

This is the one record of the running programs. The properties, the drain and the figures all read it.
"""

import math
import signal

import attrs

from ...emulator import journal
from ...emulator.journal import Event, JobName
from ...emulator.journal.subscriptions import only
from ...emulator.pool import Pool


@attrs.define(eq=False)
class SlotView:
    host: str
    name: str
    state: str = ""  # such as "Claimed/Busy"
    since: float = 0  # when it entered that activity
    state_since: float = 0  # when it entered the state before the slash
    claimed_at: float | None = None
    activated_at: float = 0  # when its last job came
    activations: int = 0  # of the present claim
    job: str = ""


@attrs.define(eq=False)
class Placement:
    """One run of a job's program on a slot, or on its submit host."""

    start: journal.ProgramStarted
    launch: journal.ProgramLaunched
    hosts: tuple[str, str]  # the execute host and the submit host
    claimed_at: float
    activated_at: float
    told_to_leave_at: float | None = None  # when it first got a signal other than to stop or continue
    stopped_at: float | None = None  # while it is stopped
    stopped_before_s: float = 0

    @property
    def job(self) -> str:
        return self.launch.job

    def stopped_s(self, now: float) -> float:
        return self.stopped_before_s + (0 if self.stopped_at is None else now - self.stopped_at)

    def worked_s(self, now: float) -> float:
        return now - self.start.at - self.stopped_s(now)

    @property
    def due(self) -> float:
        """When the program ends if it runs on. That is infinity for a real one, whose length is not known."""
        seconds = self.start.seconds
        return math.inf if seconds is None else self.start.at + seconds + self.stopped_before_s


class SlotLeft(Event):
    """The slot is about to go from the state that `slot` still shows to `new`."""

    slot: SlotView
    new: str
    transient = True


class ProgramOusted(Event):
    """The pool sent a program a signal that asks it to end, or that kills it."""

    run: Placement
    signal: int
    first: bool
    transient = True


class RunBegan(Event):
    """A program has started, on a slot or on its submit host."""

    run: Placement
    transient = True


class LocalRunEnded(Event):
    """A program that ran on its submit host, in no slot, has ended."""

    run: Placement
    exit: journal.ProgramExited
    transient = True


class RunEnded(Event):
    """A program on a slot has ended. `by_itself` is false if the pool had told it to leave."""

    run: Placement
    exit: journal.ProgramExited
    by_itself: bool
    transient = True


class Placements:
    def __init__(self, pool: Pool) -> None:
        self.slots: dict[str, SlotView] = {}  # by name
        self.programs: dict[str, list[Placement]] = {}  # by job. After a cut, one job may have two.
        self.running: dict[str, Placement] = {}  # those of them that run on a slot, by slot
        self.shadows: dict[str, float] = {}  # by job: when its shadow started, while that lives
        self._add = pool.journal.add
        subscribe = pool.journal.subscribe
        subscribe(journal.SlotChanged, self._on_slot)
        subscribe(journal.ClaimChanged, self._on_claim)
        subscribe(journal.ProgramStarted, self._on_start)
        subscribe(journal.ProgramLaunched, self._on_launch)
        subscribe(journal.ProgramSignalled, self._on_signal)
        subscribe(journal.ProgramExited, self._on_exit)
        subscribe(journal.DaemonStarted, self._on_daemon)
        subscribe(journal.DaemonExited, self._on_daemon)

    def find(self, job: str, slot: str) -> Placement | None:
        """Return the job's program on that slot. A submit host's own programs have its name as their slot."""
        for run in self.programs.get(job, ()):
            if run.launch.slot == slot:
                return run
        return None

    def _slot(self, event: journal.SlotChanged | journal.ClaimChanged | journal.ProgramLaunched) -> SlotView:
        if event.slot not in self.slots:
            self.slots[event.slot] = SlotView(event.host, event.slot, since=event.at, state_since=event.at)
        return self.slots[event.slot]

    def _on_slot(self, event: journal.SlotChanged) -> None:
        slot = self._slot(event)
        self._add(SlotLeft(event.at, slot, event.state))
        if event.state == "Deleted":
            del self.slots[event.slot]
            return
        if slot.state.partition("/")[0] != event.state.partition("/")[0]:
            slot.state_since = event.at
        if event.job and not slot.job:
            slot.activated_at = event.at
            slot.activations += 1
        slot.state, slot.since, slot.job = event.state, event.at, event.job

    def _on_claim(self, event: journal.ClaimChanged) -> None:
        slot = self._slot(event)
        slot.claimed_at, slot.activations, slot.job = event.at if event.submitter else None, 0, ""

    def _on_start(self, event: journal.ProgramStarted) -> None:
        self._start = event  # its ProgramLaunched comes next

    def _on_launch(self, event: journal.ProgramLaunched) -> None:
        hosts = event.host, JobName.parse(event.job).host
        run = Placement(self._start, event, hosts, -math.inf, event.at)
        self.programs.setdefault(event.job, []).append(run)
        if (slot := self.slots.get(event.slot)) is not None:
            run.claimed_at = -math.inf if slot.claimed_at is None else slot.claimed_at
            run.activated_at = slot.activated_at
            self.running[event.slot] = run
        self._add(RunBegan(event.at, run))

    def _on_signal(self, event: journal.ProgramSignalled) -> None:
        if (run := self.find(event.job, event.slot)) is None:
            return
        if event.signal in (signal.SIGSTOP, signal.SIGCONT):
            run.stopped_before_s = run.stopped_s(event.at)
            run.stopped_at = event.at if event.signal == signal.SIGSTOP else None
        else:
            if first := run.told_to_leave_at is None:
                run.told_to_leave_at = event.at
            if self.running.get(event.slot) is run:
                self._add(ProgramOusted(event.at, run, event.signal, first))

    def _on_exit(self, event: journal.ProgramExited) -> None:
        if (run := self.find(event.job, event.slot)) is None:
            return
        self.programs[event.job].remove(run)
        if not self.programs[event.job]:
            del self.programs[event.job]
        if self.running.get(event.slot) is run:
            del self.running[event.slot]
            self._add(RunEnded(event.at, run, event, run.told_to_leave_at is None))
        else:
            self._add(LocalRunEnded(event.at, run, event))

    @only(daemon="shadow")
    def _on_daemon(self, event: journal.DaemonStarted | journal.DaemonExited) -> None:
        job = JobName.text(event.host, event.label)
        if isinstance(event, journal.DaemonStarted):
            self.shadows[job] = event.at
        else:
            self.shadows.pop(job, None)
