"""Paces a pool's virtual clock by the real one, and lets real clients act between two of its events.

Daemons see only virtual time, so on a machine too busy to keep the pace the pool runs late and no timeout
trips. Real and virtual time race in one place: a real program must react to a signal before the pool's vacate
time is up. The clock slows down to real time for that.
"""

import math
import time
from collections import deque
from collections.abc import Awaitable, Callable

import trio

from ..world.kernel import Kernel

GRACE_S = 5  # real seconds for which a program that was asked to stop keeps the clock at real time
_MAX_LAG_S = 3600  # virtual seconds that a late pool tries to make up
_STRIDE_S = 1  # how far the pool runs past its next event before waiting actions get a turn

Action = Callable[[], Awaitable[object] | None]


class PacedClock:
    def __init__(self, kernel: Kernel, advance: Callable[[float], Awaitable[None]], speed: float) -> None:
        self._kernel, self._advance, self._speed = kernel, advance, speed
        self._due = kernel.now
        self._read_at = time.monotonic()
        self._actions: deque[Action] = deque()
        self._graces: dict[object, float] = {}  # the real time at which each ends
        self._wake = trio.Event()
        self._stopped = False

    def soon(self, action: Action) -> None:
        """Have `action` called at the pool's present second, while no daemon runs."""
        self._actions.append(action)
        self._wake.set()

    def at(self, second: float, action: Action) -> None:
        def arrive() -> None:
            self.soon(action)
            self._kernel.stop()

        self._kernel.call_at(second, 0, arrive)

    async def call(self, action: Callable[[], Awaitable[None]]) -> None:
        """Schedule `action` as `soon` does, and wait until it is done."""
        done = trio.Event()
        self.soon(action)
        self.soon(done.set)
        await done.wait()

    def begin_grace(self, program: object) -> None:
        if self._speed > 1:
            self._graces.setdefault(program, time.monotonic() + GRACE_S)
            self._due, self._read_at = self._kernel.now, time.monotonic()

    def end_grace(self, program: object) -> None:
        self._graces.pop(program, None)

    def stop(self) -> None:
        self._stopped = True
        self._wake.set()

    async def run(self) -> None:
        """Run the pool until `stop` is called. Do not cancel this: the pool would stop in mid-event."""
        kernel = self._kernel
        self._read_at = time.monotonic()
        while not self._stopped:
            self._wake = trio.Event()
            self._read()
            await self._advance(max(kernel.now, min(self._due, self._next_at() + _STRIDE_S)))
            while self._actions:
                if (work := self._actions.popleft()()) is not None:
                    await work
            self._read()
            grace_s = self._grace_s()
            wait_s = self._next_at() - self._due
            with trio.move_on_after(max(0, min(wait_s, grace_s) if grace_s else wait_s / self._speed)):
                await self._wake.wait()

    def _next_at(self) -> float:
        at = self._kernel.next_event_at()
        return math.inf if at is None else at

    def _grace_s(self) -> float:
        return max(0, max(self._graces.values(), default=0) - self._read_at)

    def _read(self) -> None:
        now = time.monotonic()
        passed_s = now - self._read_at
        slow_s = min(passed_s, self._grace_s())
        self._due = min(self._due + slow_s + (passed_s - slow_s) * self._speed, self._kernel.now + _MAX_LAG_S)
        self._read_at = now
