"""The queue of shadows and local starters that wait for JOB_START_DELAY. Their jobs already show as running.

HTCondor counts each delay from the moment at which it next looks at the queue. So after the first job, even
one that comes alone waits for the whole delay.
"""

from collections import deque
from collections.abc import Callable

from ...classads.ads import Ad
from ...classads.evaluation import attribute, number
from ...world.process import Process
from ...world.timers import NO_TIMER

Start = Callable[[], bool]  # starts a job, or returns False if the job is no longer to run


class StartThrottle:
    def __init__(self, schedd: Process) -> None:
        self._schedd = schedd
        self._waiting: deque[Start] = deque()
        self._timer = NO_TIMER
        self._starting = False
        self._in_burst = -1
        self._asked_delay_s = 0  # by the next_job_start_delay of the jobs that have just started

    def reconfigure(self) -> None:
        self._in_burst = -1

    def add(self, start: Start) -> None:
        self._waiting.append(start)
        if not self._timer.pending and not self._starting:
            self._start_due(wait_first=True)

    def started(self, ad: Ad, slot: Ad) -> None:
        """Note the delay that a job which has just started asks for before the next."""
        if "NextJobStartDelay" in ad:
            delay_s = int(number(attribute(ad, "NextJobStartDelay", slot, self._schedd.time())))
            most_s = self._schedd.config.int("MAX_NEXT_JOB_START_DELAY") or delay_s
            self._asked_delay_s = max(self._asked_delay_s, min(delay_s, most_s))

    def _next_delay_s(self) -> int:
        config = self._schedd.config
        delay_s, self._asked_delay_s = self._asked_delay_s, 0
        self._in_burst += 1
        if self._in_burst < config.int("JOB_START_COUNT"):
            return delay_s
        self._in_burst = 0
        return max(delay_s, config.int("JOB_START_DELAY"))

    def _start_due(self, wait_first: bool) -> None:
        self._starting, wait = True, wait_first
        while self._waiting:
            if wait and (delay_s := self._next_delay_s()) > 0:
                self._timer = self._schedd.after(delay_s, self._start_due, False)
                break
            wait = self._waiting.popleft()()
        self._starting = False
