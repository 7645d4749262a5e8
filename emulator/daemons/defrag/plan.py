"""The defrag daemon's decisions: how many machines a poll may drain, which ones, and on what condition."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple, cast, get_args

from ...classads import ads
from ...classads.ads import Ad, Value
from ...classads.evaluation import evaluate, number
from ...config.settings import Config
from ...messages.claims import DrainSpeed

HOUR_S, DAY_S = 3600, 86400
RATE, MAX_DRAINING, MAX_WHOLE = (
    "DEFRAG_DRAINING_MACHINES_PER_HOUR", "DEFRAG_MAX_CONCURRENT_DRAINING", "DEFRAG_MAX_WHOLE_MACHINES",
)  # fmt: skip
_PARTITIONABLE = "PartitionableSlot && Offline =!= true"
# How much worse than its ad a machine's forecast may have become, when the request to drain arrives.
_BADPUT_GROWTH, _NEGLIGIBLE_S = 1.25, 1200


class Rate(NamedTuple):
    """An hourly rate in whole machines: so many at each poll, more each hour, and more each day."""

    interval_s: int
    each_poll: int
    each_hour: int
    each_day: int

    @classmethod
    def of(cls, per_hour: float, interval_s: int) -> "Rate":
        # With polls more than an hour apart, HTCondor sets the rate to 0.
        if per_hour <= 0 or not 0 < interval_s <= HOUR_S:
            return cls(interval_s, 0, 0, 0)
        exact = per_hour / HOUR_S * interval_s
        each_poll = math.floor(exact + 1e-5)
        hourly = (exact - each_poll) / interval_s * HOUR_S
        each_hour = math.floor(hourly + 1e-5)
        return cls(interval_s, each_poll, each_hour, max(0, math.floor((hourly - each_hour) * 24 + 0.5)))

    def allowed(self, last_poll: int | None, now: int) -> int:
        """How many machines this poll may drain. The first poll of an hour or a day gets that period's."""
        count = self.each_poll
        for extra, period_s in (self.each_hour, HOUR_S), (self.each_day, DAY_S):
            if last_poll is not None and last_poll // period_s != now // period_s:
                share = (period_s - now % period_s + self.interval_s) / period_s
                count += min(extra, math.floor(extra * share + 0.5))
        return count


class Plan:
    """The daemon's knobs. `draining`, `whole`, `cancel` and `candidates` select slot ads. Raises BadInput."""

    def __init__(self, config: Config, fqdn: str) -> None:
        def text(knob: str) -> str:
            config.expr(knob)
            return config.text(knob)

        name = config.text("DEFRAG_NAME")
        is_host = name.lower() in ("", fqdn, fqdn.partition(".")[0])
        self.name = fqdn if is_host else name if "@" in name else f"{name}@{fqdn}"
        self.reason = f"Defrag {self.name}"
        self.rate = Rate.of(config.float(RATE), config.int("DEFRAG_INTERVAL"))
        self.max_draining, self.max_whole = config.int(MAX_DRAINING), config.int(MAX_WHOLE)
        self.start, self._rank = config.expr("DEFRAG_DRAINING_START_EXPR"), config.expr("DEFRAG_RANK")
        speed = config.text("DEFRAG_DRAINING_SCHEDULE").lower()
        if speed not in get_args(DrainSpeed):
            raise config.refuse("DEFRAG_DRAINING_SCHEDULE", f"{speed!r} is not graceful, quick or fast")
        self.speed = cast(DrainSpeed, speed)
        if not (whole := text("DEFRAG_WHOLE_MACHINE_EXPR")):
            raise config.refuse("DEFRAG_WHOLE_MACHINE_EXPR", "the defrag daemon does not start without it")
        knob = "DEFRAG_CANCEL_REQUIREMENTS"
        cancel, wanted = whole if config.raw(knob) is None else text(knob), text("DEFRAG_REQUIREMENTS")
        mine = f"{_PARTITIONABLE} && (DrainReason is undefined || DrainReason == {ads.quote(self.reason)})"
        self.draining = ads.expr(f"{mine} && Draining", limited=False)
        # HTCondor puts no brackets around the knob, so the first half of an `||` selects any slot.
        self.whole = ads.expr(f"{whole} && {mine}", limited=False)
        self.cancel = ads.expr(f"{mine} && Draining && ({cancel})", limited=False) if cancel else None
        self.candidates = ads.expr(
            f"{_PARTITIONABLE} && Draining =!= true && ({wanted or 'true'})", limited=False
        )

    def limit_reached(self, allowed: int, draining: int, whole: int) -> str:
        """Return the knob that stops this poll from draining, or "" if none does.

        The limits are looked at once, so a poll that may drain several machines can overshoot them.
        """
        if allowed <= 0:
            return RATE
        if 0 <= self.max_draining <= draining:
            return MAX_DRAINING
        return MAX_WHOLE if 0 <= self.max_whole <= whole else ""

    def ranked(self, slots: Iterable[Ad], now: int, tie: Callable[[str], int]) -> list[Ad]:
        """The slots by DEFRAG_RANK, highest first. `tie` orders the names of slots of equal rank."""
        rank = self._rank or 0
        return sorted(slots, key=lambda slot: (-number(evaluate(rank, {}, slot, now)), tie(slot["Name"])))

    def check(self, slot: Ad) -> Value:
        """The condition that a drain has not become much dearer than the slot's ad says."""
        prefix = f"ExpectedMachine{'Graceful' if self.speed == 'graceful' else 'Quick'}Draining"
        end = int(number(slot.get(f"{prefix}Completion"))) + _NEGLIGIBLE_S
        badput = int(_BADPUT_GROWTH * number(slot.get(f"{prefix}Badput"))) + _NEGLIGIBLE_S
        return ads.expr(f"{prefix}Completion <= {end} && {prefix}Badput <= {badput}")
