"""Whether a job that is retried again and again will stop by itself.

A round is one try of the job, and a cap is a policy or a requirement that ends the loop in some later round.
The job's last rounds show which of its attributes grow, and by how much. Those are carried forward, with the
clock, and the job's policies are asked about the result. A limit on a counter that never grows is no cap.
"""

import bisect
import functools
import itertools
import re
from collections import deque
from collections.abc import Callable, Set
from typing import NamedTuple

from ...emulator import codes
from ...emulator.classads.ads import MARK, Ad, Value, expr, unparse
from ...emulator.classads.analysis import operands, when_empty, whole_slots
from ...emulator.classads.evaluation import attribute, evaluate, is_true, matches, number, references
from ...emulator.daemons.startd.rules import REQUIREMENTS
from ...emulator.jobs.policy import JobPolicy
from ...emulator.pool import Pool
from ...emulator.world.host import Host

_STAYS_KEPT = 15
_AHEAD = tuple(2**power for power in range(33))
_COUNT = re.compile(r"(\w+) = (\d+)")  # in NumHoldsByReason and its like
_ENTERED = "EnteredCurrentStatus"
_YEAR_S = 366 * 86400


class Cap(NamedTuple):
    by: str  # the policy, or the attribute, that ends the loop
    rounds: int  # from now
    seconds: float
    certain: bool  # the cap is sure to act, so the rounds up to it need not be played


class _Stay(NamedTuple):
    """A job's time in one status, as its policies saw it at the end."""

    ad: Ad
    time: int
    then: int  # the next status
    exited: bool  # its program's exit was put to on_exit_hold and on_exit_remove


def _counts(ad: Ad) -> dict[tuple[str, str], float]:
    counts: dict[tuple[str, str], float] = {}
    for name, value in ad.items():
        if isinstance(value, int | float) and not isinstance(value, bool):
            counts[name, ""] = value
        elif name.endswith("ByReason"):
            counts |= {(name, reason): int(count) for reason, count in _COUNT.findall(str(value))}
    return counts


class _Trend:
    """How a job's attributes grow, measured over the stays in one status of successive rounds."""

    def __init__(self, stays: list[_Stay]) -> None:
        self.first, self.last = stays[0], stays[-1]
        self.period_s = max(1, (self.last.time - self.first.time) // (len(stays) - 1))
        seen = [_counts(stay.ad) for stay in stays]
        self._counts = seen[-1]
        self._steps: dict[tuple[str, str], float] = {}
        self._dates: list[str] = []
        for key, value in self._counts.items():
            values = [counts[key] for counts in seen if key in counts]
            step = min((new - old for old, new in itertools.pairwise(values)), default=0)
            if step > 0 and abs(value - self.last.time) < _YEAR_S:
                self._dates.append(key[0])  # they keep pace with the clock exactly, whatever the jitter
            elif step > 0:
                self._steps[key] = step

    def named_rounds(self, values: list[Value]) -> set[int]:
        """Return the rounds in which a counter equals a number in the expressions: `NumJobStarts == 200`."""
        reached = [found for value in values for found in references(value, self.last.ad)]
        text = " ".join(str(part) for part in (*values, *(found.value for found in reached)))
        read = {found.name.lower() for found in reached}
        return {
            int(limit) - int(self._counts[key])
            for key, step in self._steps.items()
            if step == 1 and key[0].lower() in read
            for limit in re.findall(r"\b\d{1,9}\b", text)
            if int(limit) > self._counts[key]
        }

    def counted(self, rounds: int) -> Ad:
        """Return the ad with its counters, but not its dates, as they will be after that many rounds."""
        ad = dict(self.last.ad)
        nested: dict[str, list[str]] = {}
        for (name, reason), value in self._counts.items():
            later = value + rounds * self._steps.get((name, reason), 0)
            if reason:
                nested.setdefault(name, []).append(f"{reason} = {later}")
            else:
                ad[name] = min(later, 2**62)
        return ad | {name: f"{MARK}[ {'; '.join(counts)} ])/" for name, counts in nested.items()}

    def after(self, rounds: int) -> tuple[Ad, int]:
        ad, later_s = self.counted(rounds), rounds * self.period_s
        return ad | {name: ad[name] + later_s for name in self._dates}, self.last.time + later_s


def _only_waits(value: Value, ad: Ad, now: int) -> bool:
    """Whether the release is true now, or will be once the job has been held for long enough."""
    operator, parts = operands(unparse(value))
    if operator:
        return (all if operator == "&&" else any)(_only_waits(expr(part), ad, now) for part in parts)
    if any(is_true(evaluate(value, held, now=now)) for held in (ad, ad | {_ENTERED: -1e300})):
        return True
    reached = references(value, ad)
    text = " ".join(str(part) for part in (value, *(found.value for found in reached)))
    # A pause that doubles in each round overflows in the end. That does not count as a cap.
    doubles = re.search(r"\bpow\s*\(|<<", text, re.I)
    return bool(doubles) and any(found.name.lower() == _ENTERED.lower() for found in reached)


def _is_released(policy: JobPolicy, ad: Ad, now: int) -> bool:
    return any(action == "release" and _only_waits(rule.value, ad, now) for action, rule in policy.rules(ad))


def _removal_before_release(policy: JobPolicy, ad: Ad, now: int) -> str:
    """Return the policy that removes a held job first, as when a back-off has outgrown a removal's timer."""
    if not any(action == "remove" for action, _ in policy.rules(ad)):
        return ""
    entered = int(number(ad.get(_ENTERED), now))

    def acts(wait_s: int) -> bool:
        return policy.foresee(ad, entered + wait_s, False) is not None

    if (most_s := next(filter(acts, _AHEAD), None)) is None:
        return ""
    wait_s = bisect.bisect_left(range(most_s), True, most_s // 2, key=acts)
    first = policy.foresee(ad, entered + wait_s, False)
    return first[1].name if first and first[0] == "remove" else ""


def _policy_that_ends(policy: JobPolicy, trend: _Trend, rounds: int) -> str:
    """The name of the policy that takes the job out of its loop in that round, if one does."""
    stay, (ad, now) = trend.last, trend.after(rounds)
    was, will = policy.foresee(stay.ad, stay.time, stay.exited), policy.foresee(ad, now, stay.exited)
    if will and will[0] == "remove":
        return will[1].name
    if ad["JobStatus"] == codes.HELD:
        if was and was[0] == "release" and not _is_released(policy, ad, now):
            return (
                was[1].name if any(rule == was[1] for _, rule in policy.rules(ad)) else "SYSTEM_MAX_RELEASES"
            )
        return _removal_before_release(policy, ad, now)
    if will is None:
        return was[1].name if was else ""
    if will[0] == "hold" and will != was:
        code = codes.Hold.SystemPolicy if will[1].name.isupper() else codes.Hold.JobPolicy
        held = {"JobStatus": codes.HELD, "HoldReasonCode": int(code), "HoldReasonSubCode": 0, _ENTERED: now}
        holds = {"NumHolds": max(rounds, int(number(ad.get("NumHolds"))))}
        return "" if _is_released(policy, ad | held | holds, now) else will[1].name
    return ""


def _unmatched(slots: list[Ad], trend: _Trend, rounds: int) -> str:
    ad = trend.counted(rounds)
    return "" if any(matches(ad, slot, trend.last.time) for slot in slots) else "Requirements"


def _first(ends: Callable[[int], str], trend: _Trend, named: Set[int] = frozenset()) -> Cap | None:
    before = 0
    for rounds in sorted({*_AHEAD, *named}):
        if by := ends(rounds):
            while rounds - before > 1:
                middle = (before + rounds) // 2
                before, rounds = (before, middle) if ends(middle) else (middle, rounds)
            return Cap(by, rounds, rounds * trend.period_s, rounds in named or all(map(ends, _AHEAD[-8:])))
        before = rounds
    return None


class Rounds:
    """The last rounds of one job."""

    def __init__(self, pool: Pool, schedd: Host, ad: Ad) -> None:
        self._pool, self._schedd, self._entered = pool, schedd, dict(ad)
        self._stays: deque[_Stay] = deque(maxlen=_STAYS_KEPT)
        self.exited = False

    def moved(self, ad: Ad) -> None:
        """Record the stay that ended when the job took the status that its ad now has."""
        own = {name: self._entered[name] for name in ("JobStatus", _ENTERED) if name in self._entered}
        self._stays.append(_Stay(self._entered | ad | own, self._schedd.time(), ad["JobStatus"], self.exited))
        self._entered, self.exited = dict(ad), False

    def _trends(self) -> list[_Trend]:
        alike: dict[object, list[_Stay]] = {}
        for stay in self._stays:
            alike.setdefault((stay.ad["JobStatus"], stay.then, stay.exited), []).append(stay)
        return [_Trend(stays) for stays in alike.values() if len(stays) > 1]

    def asks_for_more(self) -> bool:
        """Whether the job's request has grown over these rounds. If so, it outgrows every machine at last."""
        return any(
            number(attribute(trend.last.ad, name)) > number(attribute(trend.first.ad, name))
            for trend in self._trends()
            if trend.last.then == codes.RUNNING
            for name in ("RequestMemory", "RequestDisk", "RequestCpus")
        )

    def cap(self) -> Cap | None:
        """Return the cap that will end the loop first, or None if none is found."""
        policy = self._schedd.config("schedd").derived(JobPolicy)
        caps = []
        for trend in self._trends():
            stay = trend.last
            if policy.concerns(stay.ad) or stay.exited:
                at_exit = [stay.ad.get(name, False) for name in ("OnExitHold", "OnExitRemove")]
                named = trend.named_rounds([*(rule.value for _, rule in policy.rules(stay.ad)), *at_exit])
                caps.append(_first(functools.partial(_policy_that_ends, policy, trend), trend, named))
            if stay.then == codes.RUNNING:
                slots = [
                    when_empty(slot) | {"Requirements": REQUIREMENTS}
                    for slot in whole_slots(self._pool.live_slots())
                ]
                ends = functools.partial(_unmatched, slots, trend)
                if not ends(0) and ends(_AHEAD[-1]):
                    caps.append(_first(ends, trend))
        return min(filter(None, caps), key=lambda cap: cap.seconds, default=None)
