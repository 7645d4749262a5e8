"""The shadow's polls of its job's periodic policy.

The shadow evaluates the policy at each report of the starter, and every PERIODIC_EXPR_INTERVAL after the
last report. The emulator skips the polls whose answer cannot have changed.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

from ...classads.evaluation import attribute, number, references
from ...classads.foresight import until_poll_s
from ...jobs.policy import ATTRIBUTES, Decision, JobPolicy
from ...world.process import Process
from ...world.timers import NO_TIMER
from .run import CPU_TIMES, RunAccounts


@functools.lru_cache(maxsize=1024)
def _lowered(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(str.lower, names))


class Polls:
    def __init__(self, shadow: Process, run: RunAccounts, obey: Callable[[Decision], Any]) -> None:
        self._shadow, self._run, self._obey = shadow, run, obey
        self._policy = shadow.config.derived(JobPolicy)
        self._interval_s = shadow.config.int("PERIODIC_EXPR_INTERVAL")
        self._origin = shadow.now
        self._quiet_until = -math.inf
        self._read: frozenset[str] | None = None  # the attributes that the policy reaches, in lower case
        self._timer = self._deadline = NO_TIMER
        if (allowed_s := number(attribute(run.ad, "AllowedJobDuration"), -1)) >= 0:
            self._deadline = shadow.after(allowed_s + 1, self.ask_now)
        self.forget()

    def stop(self) -> None:
        self._timer.cancel()
        self._deadline.cancel()

    def _matter(self) -> bool:
        return self._interval_s > 0 and self._policy.concerns(self._run.ad)

    def forget(self) -> None:
        """Stop skipping polls, because the ad or the clock has changed."""
        self._quiet_until, self._read = -math.inf, None
        if self._matter():
            self._plan_next()

    def reads(self, names: tuple[str, ...]) -> bool:
        """Whether the policy can reach any of these attributes of the job."""
        if self._read is None:
            ad = self._run.ad
            own = (ad[name] for name in ATTRIBUTES if name in ad)
            values = *own, *(rule.value for _, rule in self._policy.rules(ad))
            self._read = _lowered(tuple(found.name for value in values for found in references(value, ad)))
        return not self._read.isdisjoint(_lowered(names))

    def are_skipped(self) -> bool:
        """Whether a report that tells only of CPU time would leave the policy unasked."""
        return self._shadow.now < self._quiet_until and not self.reads(CPU_TIMES)

    def report_missed(self, due: float) -> None:
        self._origin = due

    def ask_now(self) -> Any:
        self._origin = self._shadow.now
        return self._poll() if self._origin > self._quiet_until else None

    def decision(self) -> Decision | None:
        if not self._matter():
            return None
        return self._policy.periodic(self._shadow.host, self._run.job, self._run.for_policy())

    def _plan_next(self) -> None:
        self._timer.cancel()
        wait_s = until_poll_s(self._shadow.now, self._origin, self._interval_s)
        self._timer = self._shadow.after(wait_s, self._poll)

    def _poll(self) -> Any:
        self._timer.cancel()
        if decision := self.decision():
            return self._obey(decision)
        shadow = self._shadow
        steps = self._matter() and self._policy.quiet_steps(
            shadow.host, self._run.for_policy(), self._interval_s
        )
        self._quiet_until = shadow.now + (steps - 1) * self._interval_s if steps else math.inf
        if steps:
            self._timer = shadow.after(self._quiet_until - shadow.now, self._plan_next)
        return None
