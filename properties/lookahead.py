"""Whether time alone will move a waiting job, found by evaluating the policies at later times."""

import contextlib
import time
from collections.abc import Callable, Iterator

from ..emulator import codes
from ..emulator.ads import Ad, ExpressionError, Value, expr
from ..emulator.analysis import when_empty, whole_slots
from ..emulator.config import Config
from ..emulator.evaluation import evaluate, is_true, matches, reads_clock, references
from .observer import schedd_of
from .waiting import Survey

_HOUR_S, _DAY_S = 3600, 86400
# A job that would run again is waited for this long. So is a program's end.
HORIZON_S = 90 * _DAY_S
# A hold or a removal only replaces one stated reason with another, so it is not worth as long.
_TIDYING_HORIZON_S = _DAY_S
# Doubling finds a threshold, and the hours of one week find a window.
_LATER_S = sorted(
    {0, *(60 * 2**power for power in range(26)), *range(_HOUR_S, 7 * _DAY_S, _HOUR_S), HORIZON_S}
)
_KINDS_TRIED = 50
_GROWING = ("KeyboardIdle", "ConsoleIdle")
_CALENDAR = ("ClockMin", "ClockDay")


def next_change_at(survey: Survey, at_least_s: float) -> float:
    """The second by which some waiting job will have moved, or now if none is seen to."""
    pool = survey.pool
    changes = [*_policy_changes(survey, at_least_s), *_match_changes(survey, max(HORIZON_S, at_least_s))]
    return pool.now + min(changes, default=0)


def _first(holds: Callable[[int], bool], horizon_s: float) -> Iterator[int]:
    for later_s in _LATER_S:
        if later_s <= horizon_s and holds(later_s):
            yield later_s
            return


def _policies(ad: Ad, config: Config, action: str) -> list[Value]:
    knob = f"SYSTEM_PERIODIC_{action.upper()}"
    named = [f"{knob}_{name}" for name in config.list(f"{knob}_NAMES")]
    policies = [ad.get(f"Periodic{action}")]
    for text in filter(None, map(config.text, (knob, *named))):
        with contextlib.suppress(ExpressionError):  # the schedd goes on without it
            policies.append(expr(text))
    return [policy for policy in policies if policy not in (None, False)]


def _policy_changes(survey: Survey, at_least_s: float) -> Iterator[float]:
    tried: set[object] = set()
    for job, ad in survey.jobs.items():
        if job in survey.observer.looping:
            continue
        host = schedd_of(job, survey.pool)
        config = host.config("schedd")
        actions = {"Remove": _TIDYING_HORIZON_S}
        if ad["JobStatus"] != codes.HELD:
            actions["Hold"] = _TIDYING_HORIZON_S
        elif ad.get("HoldReasonCode") != codes.Hold.UserRequest:
            actions["Release"] = HORIZON_S
        for action, horizon_s in actions.items():
            for policy in _policies(ad, config, action):
                key = (policy, *references(policy, ad))
                timed = reads_clock(policy, ad)
                if key in tried or (timed and len(tried) >= _KINDS_TRIED):
                    continue
                tried.add(key)
                for later_s in _when_true(policy, ad, host.time(), max(horizon_s, at_least_s) * timed):
                    yield later_s + 2 * config.interval("PERIODIC_EXPR_INTERVAL")


def _when_true(policy: Value, ad: Ad, now: int, horizon_s: float) -> Iterator[int]:
    return _first(lambda later_s: is_true(evaluate(policy, ad, now=now + later_s)), horizon_s)


def _aged(slot: Ad, now: int, later_s: int) -> Ad:
    """The slot's ad as its startd will have it, if nobody touches the machine."""
    date = time.gmtime(now + later_s)
    changes = {name: slot[name] + later_s for name in _GROWING if type(slot.get(name)) is int}
    return slot | changes | {"ClockMin": date.tm_hour * 60 + date.tm_min, "ClockDay": (date.tm_wday + 1) % 7}


def _match_changes(survey: Survey, horizon_s: float) -> Iterator[float]:
    pool, both = survey.pool, expr("MY.Requirements && TARGET.Requirements")
    now = pool.manager.time()
    tried: set[object] = set()
    for ad in survey.unmatched[:_KINDS_TRIED]:
        for slot in map(when_empty, whole_slots(survey.slots)):
            key = tuple(references(both, ad, slot))
            timed = reads_clock(both, ad, slot) or any(name in _GROWING + _CALENDAR for _, name, _ in key)
            if timed and key not in tried and len(tried) < _KINDS_TRIED:
                tried.add(key)
                update_s = pool.host(slot["Machine"]).config("startd").interval("UPDATE_INTERVAL")
                cycle_s = pool.manager.config("negotiator").interval("NEGOTIATOR_INTERVAL")
                for later_s in _when_matched(ad, slot, now, horizon_s):
                    yield later_s + update_s + 2 * cycle_s


def _when_matched(ad: Ad, slot: Ad, now: int, horizon_s: float) -> Iterator[int]:
    return _first(lambda later_s: matches(ad, _aged(slot, now, later_s), now + later_s), horizon_s)
