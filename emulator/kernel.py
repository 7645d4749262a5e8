"""Virtual time, and the baton that lets exactly one Trio task run at a time.

Timers and deliveries stand in one queue. A task that is about to block runs that queue until some task
has work, and hands the baton straight to it. Trio never has two of our tasks to choose between, so its
shuffling decides nothing, and time moves only when everybody waits.
"""

import heapq
import zlib
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

import trio
from trio.lowlevel import reschedule, wait_task_rescheduled

from .errors import BadInput, EmulatorError

# Far more than a pool of the largest size does in one instant.
MAX_EVENTS_AT_ONE_INSTANT = 20_000_000
_EVENTS_BETWEEN_CHECKS = 4096
_SOON_S = 2
_Event = tuple[float, int, int, Callable[..., object], tuple[Any, ...]]


class Runner:
    """A Trio task that takes turns with the baton."""

    __slots__ = ("_has_baton", "_own_task", "_task")

    def __init__(self) -> None:
        self._task: trio.lowlevel.Task | None = None
        self._has_baton = False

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
        """For a task that has had the baton from `wait_for_baton`, and now waits for it again."""
        if (task := runner._task) is None:
            runner._has_baton = True
        else:
            runner._task = None
            reschedule(task)
        self._task = self._own_task
        return wait_task_rescheduled(self._abort)


class Kernel:
    def __init__(self, nursery: trio.Nursery, seed: int, now: float) -> None:
        self.nursery = nursery
        self.now = now
        self.ready: deque[Runner] = deque()
        self._seed = seed
        # One queue in two heaps, so that a delivery need not sift through every timer of the pool.
        self._soon: list[_Event] = []
        self._later: list[_Event] = []
        self._count = 0
        self._driver = Runner()
        self._limit = now
        self._stopping = False
        self._failure: Exception | None = None
        self._spin = (now, 0)

    def salt(self, name: str) -> int:
        """What breaks ties for one named party, whatever other parties exist."""
        return zlib.crc32(f"{self._seed} {name}".encode())

    def call_at(self, when: float, salt: int, function: Callable[..., object], *args: Any) -> None:
        """Calls with one time and salt keep their order."""
        self._count += 1
        if when < self.now:
            when = self.now
        queue = self._soon if when < self.now + _SOON_S else self._later
        heapq.heappush(queue, (when, hash((salt, when)), self._count, function, args))

    def next_event_at(self) -> float | None:
        firsts = [queue[0][0] for queue in (self._soon, self._later) if queue]
        return self.now if self.ready else min(firsts, default=None)

    def next_runner(self) -> Runner:
        """Run the queue until a task has work. At the limit, that is the driver."""
        soon, later, ready = self._soon, self._later, self.ready
        try:
            while not ready and not self._stopping:
                queue = soon if soon and not (later and later[0] < soon[0]) else later
                if not queue or queue[0][0] > self._limit:
                    self.now = self._limit
                    break
                self.now, _, count, function, args = heapq.heappop(queue)
                function(*args)
                if count % _EVENTS_BETWEEN_CHECKS == 0:
                    self._check_progress()
        except Exception as error:
            self.fail(error, "a timer or a delivery")
        return ready.popleft() if ready and self._failure is None else self._driver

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
