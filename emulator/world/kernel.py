"""Virtual time, and the baton that lets exactly one Trio task run at a time.

Timers and deliveries stand in one queue. A task that is about to block runs that queue until some task
has work that may block, and hands the baton straight to it. Trio never has two of our tasks to choose
between, so its shuffling decides nothing, and time moves only when everybody waits.
"""

import zlib
from collections import deque
from collections.abc import Awaitable, Callable
from heapq import heappop, heappush
from math import floor, inf
from typing import Any

import trio
from trio.lowlevel import reschedule, wait_task_rescheduled

from ..errors import BadInput, EmulatorError

# Far more than a pool of the largest size does in one instant.
MAX_EVENTS_AT_ONE_INSTANT = 20_000_000
_EVENTS_BETWEEN_CHECKS = 4096
Call = tuple[float, int, int, Callable[..., object], tuple[Any, ...]]


class Runner:
    """A Trio task that takes turns with the baton."""

    __slots__ = ("_has_baton", "_own_task", "_task")

    def __init__(self) -> None:
        self._task: trio.lowlevel.Task | None = None  # while it waits for the baton
        self._own_task: trio.lowlevel.Task | None = None
        self._has_baton = False

    def needs_baton(self) -> bool:
        """Do what work needs no switch of task. Return whether some is left for the runner's own task."""
        return True

    def give_baton(self) -> None:
        task, self._task = self._task, None
        if task is None:
            self._has_baton = True
        else:
            reschedule(task)

    def _abort(self, _raise_cancel: object) -> trio.lowlevel.Abort:
        self._task = None
        return trio.lowlevel.Abort.SUCCEEDED

    async def wait_for_baton(self) -> None:
        self._own_task = trio.lowlevel.current_task()
        if self._has_baton:
            self._has_baton = False
        else:
            self._task = self._own_task
            await wait_task_rescheduled(self._abort)

    def pass_baton(self, runner: "Runner") -> Awaitable[None]:
        """Give the baton to `runner`, and wait for it again.

        This task must have called `wait_for_baton` before.
        """
        if (task := runner._task) is None:
            runner._has_baton = True
        else:
            runner._task = None
            reschedule(task)
        if self._has_baton:  # it was killed while it ran the queue, and has only to unwind
            return trio.lowlevel.checkpoint()
        self._task = self._own_task
        return wait_task_rescheduled(self._abort)


class Kernel:
    def __init__(self, nursery: trio.Nursery, seed: int, now: float) -> None:
        self.nursery = nursery
        self.now = now
        self.ready: deque[Runner] = deque()
        # What whoever plays the pool has promised: see `lull`. The function takes a job's name and its host.
        self.undisturbed_until: Callable[[str, str], float] = lambda job, host: -inf
        self.in_full = False  # the daemons skip no message, and take no short cut in making one
        self._seed = seed
        # The queue is a calendar, so that a delivery need not sift through every timer of the pool.
        self._later: dict[int, dict[int, Call]] = {}  # by second and count
        self._seconds: list[int] = []  # its keys, as a heap
        self._opened_until = -inf
        self._due: list[Call] = []  # what the last second that was opened held, the last call first
        self._added: list[Call] = []  # a heap of what has been added to it since
        self._count = 0
        self._order: float = inf  # of the call that is being made, among those of its moment
        self._driver = Runner()
        self._limit = now
        self._stopping = False
        self._failure: Exception | None = None
        self._spin = (now, 0)

    def salt(self, name: str) -> int:
        """Return the number that breaks ties for the named party.

        It does not depend on which other parties exist.
        """
        return zlib.crc32(f"{self._seed} {name}".encode())

    def call_at(self, when: float, salt: int, function: Callable[..., object], *args: Any) -> Call:
        """Schedule a call.

        Calls with the same time and salt are made in the order in which they were scheduled.
        """
        self._count = count = self._count + 1
        if when < self.now:
            when = self.now
        call = (when, hash((salt, when)), count, function, args)
        if when < self._opened_until:
            heappush(self._added, call)
        elif when < inf:
            if (second := floor(when)) not in self._later:
                self._later[second] = {}
                heappush(self._seconds, second)
            self._later[second][count] = call
        return call

    def withdraw(self, call: Call) -> None:
        """Drop a scheduled call, to save work.

        A call that is due within the current second is still made, and must then do nothing.
        """
        if self._opened_until <= call[0] < inf:
            self._later[floor(call[0])].pop(call[2], None)

    def is_past(self, when: float, salt: int) -> bool:
        """Whether a call that had been scheduled with this time and salt would have been made by now."""
        return when < self.now or (when == self.now and hash((salt, when)) < self._order)

    def next_event_at(self) -> float | None:
        if self.ready:
            return self.now
        if opened := self._added[:1] + self._due[-1:]:
            return min(opened)[0]
        # A second that holds calls stays unopened, since all that came before it would go through the heap.
        while self._seconds:
            if calls := self._later[self._seconds[0]]:
                return min(calls.values())[0]
            self._open_second()
        return None

    def _open_second(self) -> None:
        second = heappop(self._seconds)
        self._opened_until = second + 1
        self._due[:] = sorted(self._later.pop(second).values(), reverse=True)

    def next_runner(self) -> Runner:
        """Make the calls that are due until some task needs the baton, and return that task.

        At the time limit, return the driver.
        """
        added, due, ready = self._added, self._due, self.ready
        try:
            while True:
                while ready and self._failure is None:
                    if (runner := ready.popleft()).needs_baton():
                        return runner
                if self._stopping:
                    break
                if added and not (due and due[-1] < added[0]):
                    if added[0][0] > self._limit:
                        self.now = self._limit
                        break
                    self.now, self._order, count, function, args = heappop(added)
                elif due and due[-1][0] <= self._limit:
                    self.now, self._order, count, function, args = due.pop()
                elif not due and self._seconds and self._seconds[0] <= self._limit:
                    self._open_second()
                    continue
                else:
                    self.now = self._limit
                    break
                function(*args)
                if count % _EVENTS_BETWEEN_CHECKS == 0:
                    self._check_progress()
        except Exception as error:
            self.fail(error, "a timer or a delivery")
        return self._driver

    def _check_progress(self) -> None:
        since, events = self._spin
        self._spin = (self.now, events + _EVENTS_BETWEEN_CHECKS if since == self.now else 0)
        if events > MAX_EVENTS_AT_ONE_INSTANT:
            raise EmulatorError(f"the pool spins at second {self.now} without time passing")

    def fail(self, error: Exception, where: str) -> None:
        if self._failure is None:
            if not isinstance(error, BadInput | EmulatorError):
                cause, error = error, EmulatorError(f"{error!r} in {where} at second {self.now:.3f}")
                error.__cause__ = cause
            self._failure = error
        self._stopping = True

    def stop(self) -> None:
        """Make `run_until` return early, before the next event. May be called from any thread."""
        self._stopping = True

    async def run_until(self, limit: float) -> None:
        """Let everything happen up to and including that second."""
        self._limit = max(limit, self.now)
        runner = self.next_runner()
        if runner is self._driver:
            await trio.lowlevel.checkpoint()
        else:
            runner.give_baton()
            try:
                await self._driver.wait_for_baton()
            except BaseException as interruption:
                self.fail(EmulatorError(f"the pool was interrupted by {interruption!r}"), "the driver")
                raise
        if self._failure is not None:
            raise self._failure
        self._stopping = False
