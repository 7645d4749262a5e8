"""What the startd measures: the load that its jobs make, its statistics of jobs, and its benchmarks."""

import math

from ...classads.ads import Ad
from ...classads.evaluation import evaluate, is_true
from ...config.settings import Config

LOAD_WINDOW_S = 60
# The Recent* statistics cover the present quantum and the four before it. No knob changes the startd's.
QUANTUM_S, _QUANTA = 240, 5
RECENT_S = QUANTUM_S * _QUANTA
_COUNTERS = ("JobStarts", "JobPreemptions", "JobRankPreemptions", "JobUserPrioPreemptions")
_PROBES = ("JobBusyTime", "JobDuration")
_RECENT_COUNTS = (*(f"Recent{name}" for name in _COUNTERS), *(f"Recent{name}Count" for name in _PROBES))
_LOADS = ("LoadAvg", "TotalLoadAvg", "CondorLoadAvg", "TotalCondorLoadAvg")
_SPEEDS = {"Mips": 25_000, "KFlops": 1_500_000}  # made up; a host's own attributes replace them


class Load:
    """The cores that were kept busy, on average, in the last minute."""

    def __init__(self) -> None:
        self.cores = self._settled = 0.0  # the second is the average, once every change is a minute old
        self._changes: list[tuple[float, float]] = []  # when, and by how much
        self._sum = self._moment = 0.0  # the sum of the changes, and of each change times its time

    def add(self, now: float, cores: float) -> None:
        self.cores += cores
        self._settled = max(0.0, round(self.cores, 2))
        self._changes.append((now, cores))
        self._sum += cores
        self._moment += cores * now

    def is_steady(self, now: float) -> bool:
        changes = self._changes
        while changes and changes[0][0] + LOAD_WINDOW_S <= now:
            at, cores = changes.pop(0)
            self._sum, self._moment = (self._sum - cores, self._moment - cores * at) if changes else (0, 0)
        return not changes

    def average(self, now: float) -> float:
        if not self._changes or self.is_steady(now):
            return self._settled
        unfelt = self._sum - (now * self._sum - self._moment) / LOAD_WINDOW_S
        return max(0.0, round(self.cores - unfelt, 2))


class _Tally:
    def __init__(self) -> None:
        self.count, self.sum, self.least, self.most = 0, 0.0, math.inf, 0.0

    def add(self, value: float) -> None:
        self.count, self.sum = self.count + 1, self.sum + value
        self.least, self.most = min(self.least, value), max(self.most, value)


class Statistics:
    """The whole machine's job statistics since the startd began. Every slot's ad shows them."""

    def __init__(self, config: Config, now: float) -> None:
        listed = {name.lower() for name in config.list("STATISTICS_TO_PUBLISH_LIST")}
        probes = [
            probe
            for probe in _PROBES
            if listed & {probe.lower(), f"{probe}Count".lower(), f"Recent{probe}Count".lower()}
        ]
        self._began_at, self._quantum = now, 0
        self.names = (*_COUNTERS, *probes)
        self._totals = {name: _Tally() for name in self.names}
        self._recent: dict[str, dict[int, _Tally]] = {name: {} for name in self._totals}  # by quantum
        self._shown: Ad = {prefix + name: 0 for name in _COUNTERS for prefix in ("", "Recent")}

    def add(self, name: str, now: float, value: float = 1) -> None:
        if name in self._totals:
            self.shown(now)
            self._totals[name].add(value)
            self._recent[name].setdefault(self._quantum, _Tally()).add(value)
            self._show(name)

    def shown(self, now: float) -> Ad:
        if (quantum := int((now - self._began_at) // QUANTUM_S)) != self._quantum:
            self._quantum = quantum
            for name, recent in self._recent.items():
                if old := [number for number in recent if number <= quantum - _QUANTA]:
                    for number in old:
                        del recent[number]
                    self._show(name)
        return self._shown

    def steady_for_s(self, now: float) -> float:
        self.shown(now)
        return QUANTUM_S - (now - self._began_at) % QUANTUM_S if any(self._recent.values()) else math.inf

    def _show(self, name: str) -> None:
        for title, tallies in (name, [self._totals[name]]), (f"Recent{name}", [*self._recent[name].values()]):
            count = sum(tally.count for tally in tallies)
            self._shown[title if name in _COUNTERS else f"{title}Count"] = count
            # With nothing left to average, HTCondor leaves the last figures in the ad.
            if count and name in _PROBES:
                self._shown[f"{title}Avg"] = round(sum(tally.sum for tally in tallies) / count, 6)
                self._shown[f"{title}Min"] = round(min(tally.least for tally in tallies), 6)
                self._shown[f"{title}Max"] = round(max(tally.most for tally in tallies), 6)


class Gauges:
    """One machine's load and job statistics."""

    def __init__(self, config: Config, now: float) -> None:
        self.load, self.statistics = Load(), Statistics(config, now)

    def steady_for_s(self, now: float) -> float:
        """How long the load and the statistics stay as they are, if no job starts or stops."""
        return self.statistics.steady_for_s(now) if self.load.is_steady(now) else 0


def moves(name: str) -> bool:
    """Whether `at_rest` may change the attribute."""
    return name in _LOADS or name in _RECENT_COUNTS


def at_rest(slot: Ad, later_s: float) -> Ad:
    """The changes to a slot's ad after `later_s` seconds in which no job runs on the machine."""
    changes: Ad = {}
    if later_s >= LOAD_WINDOW_S:
        others = round(slot["TotalLoadAvg"] - slot["TotalCondorLoadAvg"], 2)
        changes |= zip(_LOADS, (others, others, 0.0, 0.0), strict=True)
    if later_s >= RECENT_S:
        changes |= {name: 0 for name in _RECENT_COUNTS if name in slot}
    return changes


def benchmarks(config: Config, machine: Ad, now: int) -> Ad:
    """The attributes that the startd's first benchmarks give, if RUNBENCHMARKS lets it run them."""
    before = machine | {"LastBenchmark": 0}
    if not is_true(evaluate(config.expr("RUNBENCHMARKS") or False, before, now=now)):
        return {"LastBenchmark": 0}
    listed = [name.lower() for name in config.list("BENCHMARKS_JOBLIST")]
    return {
        "LastBenchmark": now,
        **{name: speed for name, speed in _SPEEDS.items() if name.lower() in listed},
    }
