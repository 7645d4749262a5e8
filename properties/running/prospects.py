"""A waiting job's prospects: whether time alone will hold, release, remove or match it, and by when.

The drain uses this to decide how long to wait. The policies are evaluated at a sample of later times, so the
answer is a time by which the change has come, and not its exact second.
"""

import time
from collections.abc import Callable, Iterator
from typing import Any

from ...emulator import codes
from ...emulator.classads.ads import Ad, Value, expr
from ...emulator.classads.analysis import when_empty, whole_slots
from ...emulator.classads.evaluation import evaluate, is_true, matches, reads_clock, references
from ...emulator.daemons.master import backoff_s
from ...emulator.daemons.startd.gauges import at_rest, moves
from ...emulator.jobs.policy import JobPolicy
from ...emulator.jobs.universes import cool_down_left_s
from ..scenarios.scenario import Bounds
from .observer import DAY_S, schedd_of
from .waiting import Survey

_HOUR_S = 3600
# The later times that are tried. Those that double find a threshold; the hours of a week find a time of day.
_LATER_S = sorted({0, *(60 * 2**power for power in range(26)), *range(_HOUR_S, 7 * DAY_S, _HOUR_S)})
_KINDS_TRIED = 50
_GROWING = ("KeyboardIdle", "ConsoleIdle")
_CALENDAR = ("ClockMin", "ClockDay")


def horizon_s(bounds: Bounds) -> float:
    """Return how far off a program's end or a policy's turn may be, and still be waited for."""
    return max(bounds.horizon, bounds.wait or 0)


def next_change_at(survey: Survey) -> float:
    """Return the second by which some waiting job will have moved, or now if none has that prospect."""
    within_s = horizon_s(survey.observer.scenario.bounds)
    changes = [*_policy_changes(survey), *_match_changes(survey, within_s), *_cool_downs(survey, within_s)]
    return survey.pool.now + max(
        [min(changes, default=0), *_cron_changes(survey, within_s), *_resumptions(survey)]
    )


def _cron_changes(survey: Survey, within_s: float) -> Iterator[float]:
    """Yield how long each startd's cron jobs take to print their last change, which may move any job."""
    pool = survey.pool
    cycle_s = pool.manager.config("negotiator").interval("NEGOTIATOR_INTERVAL")
    for host in pool.hosts.values() if survey.waits else ():
        startd: Any = host.listeners.get("startd")
        if startd is not None and 0 < (due_s := startd.cron.settles_in_s()) <= within_s:
            yield due_s + startd.config.interval("UPDATE_INTERVAL") + 2 * cycle_s


def _cool_downs(survey: Survey, within_s: float) -> Iterator[float]:
    """Yield how long it takes until each job that is cooling down, or has just done so, is tried again."""
    cycle_s = survey.pool.manager.config("negotiator").interval("NEGOTIATOR_INTERVAL")
    for job, ad in survey.jobs.items():
        if (
            "JobCoolDownExpiration" in ad
            and ad["JobStatus"] == codes.IDLE
            and job not in survey.observer.looping
        ):
            host = schedd_of(job, survey.pool)
            if (left_s := cool_down_left_s(ad, host.time())) <= within_s:
                yield left_s + host.config("schedd").interval("SCHEDD_INTERVAL") + 2 * cycle_s


def _resumptions(survey: Survey) -> Iterator[float]:
    """Yield how long each draining machine, once it is empty, can take to return to service."""
    pool = survey.pool
    cycle_s = pool.manager.config("negotiator").interval("NEGOTIATOR_INTERVAL")
    for host in pool.hosts.values() if survey.waits else ():
        startd: Any = host.listeners.get("startd")
        if startd is not None and startd.will_leave_drain():
            restart_s = backoff_s(host.config("master"), "startd", 0)
            yield 2 * startd.config.interval("UPDATE_INTERVAL") + restart_s + 2 * cycle_s


def _first(holds: Callable[[int], bool], within_s: float) -> Iterator[int]:
    for later_s in (*(later_s for later_s in _LATER_S if later_s < within_s), int(min(within_s, 2**40))):
        if holds(later_s):
            yield later_s
            return


def _policy_changes(survey: Survey) -> Iterator[float]:
    bounds = survey.observer.scenario.bounds
    cleanup_s = horizon_s(bounds) if bounds.cleanup is None else max(bounds.cleanup, bounds.wait or 0)
    tried: set[object] = set()
    for job, ad in survey.jobs.items():
        if job in survey.observer.looping:
            continue
        host = schedd_of(job, survey.pool)
        config = host.config("schedd")
        for action, rule in config.derived(JobPolicy).rules(ad):
            key = (rule.value, *references(rule.value, ad))
            timed = reads_clock(rule.value, ad)
            if key in tried or (timed and len(tried) >= _KINDS_TRIED):
                continue
            tried.add(key)
            tidies = action != "release" and ad["JobStatus"] != codes.RUNNING
            within_s = (cleanup_s if tidies else horizon_s(bounds)) if timed else 0
            for later_s in _when_true(rule.value, ad, host.time(), within_s):
                yield later_s + 2 * config.interval("PERIODIC_EXPR_INTERVAL")


def _when_true(policy: Value, ad: Ad, now: int, within_s: float) -> Iterator[int]:
    return _first(lambda later_s: is_true(evaluate(policy, ad, now=now + later_s)), within_s)


def _aged(slot: Ad, now: int, later_s: int) -> Ad:
    """Return the slot's ad as it will be `later_s` from now, if nobody uses the machine."""
    date = time.gmtime(now + later_s)
    changes = {name: slot[name] + later_s for name in _GROWING if type(slot.get(name)) is int}
    changes |= at_rest(slot, later_s)
    return slot | changes | {"ClockMin": date.tm_hour * 60 + date.tm_min, "ClockDay": (date.tm_wday + 1) % 7}


def _match_changes(survey: Survey, within_s: float) -> Iterator[float]:
    pool, both = survey.pool, expr("MY.Requirements && TARGET.Requirements")
    now = pool.manager.time()
    tried: set[object] = set()
    for ad in survey.unmatched[:_KINDS_TRIED]:
        for slot in map(when_empty, whole_slots(survey.slots)):
            key = tuple(references(both, ad, slot))
            timed = reads_clock(both, ad, slot) or any(name in _GROWING + _CALENDAR for _, name, _ in key)
            timed = timed or any(moves(name) for _, name, _ in key)
            if timed and key not in tried and len(tried) < _KINDS_TRIED:
                tried.add(key)
                update_s = pool.host(slot["Machine"]).config("startd").interval("UPDATE_INTERVAL")
                cycle_s = pool.manager.config("negotiator").interval("NEGOTIATOR_INTERVAL")
                for later_s in _when_matched(ad, slot, now, within_s):
                    yield later_s + update_s + 2 * cycle_s


def _when_matched(ad: Ad, slot: Ad, now: int, within_s: float) -> Iterator[int]:
    return _first(lambda later_s: matches(ad, _aged(slot, now, later_s), now + later_s), within_s)
