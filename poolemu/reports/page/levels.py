"""The timeline's stacked charts: the queue, the pool's cores, and the share of each group or user."""

import functools
import itertools
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from ...emulator import journal
from ...emulator.daemons.negotiator.events import GroupsShared
from ...emulator.text import count
from ..figures import row_name
from ..wording import duration

MOST_POINTS, MOST_SHARES = 1_500, 8
_QUEUE = {"running": "running", "suspended": "suspended", "idle": "idle", "held": "held"}
_CORES = {
    "running": "running jobs",
    "suspended": "suspended",
    "preempting": "preempting",
    "idle": "claimed, no job",
    "owner": "owner",
    "drained": "drained",
    "free": "free",
    "down": "down",
}
_SLOT_KINDS = {
    "Claimed/Busy": "running",
    "Claimed/Retiring": "running",
    "Claimed/Suspended": "suspended",
    "Claimed": "idle",
    "Matched": "idle",
    "Preempting": "preempting",
    "Unclaimed": "free",
    "Drained": "drained",
    "Deleted": "",
}
_USER_LAYERS = {"running": 0, "suspended": 0, "idle": 1}


@functools.cache
def slot_kind(state: str) -> str:
    """Return the colour of a slot's state, or an empty string for a slot that is gone."""
    return _SLOT_KINDS.get(state, _SLOT_KINDS.get(state.partition("/")[0], "owner"))


class Series:
    """Some quantities over time. Each value holds until the next."""

    def __init__(self, layers: int) -> None:
        self.now = [0.0] * layers
        self._times, self._values = array("d", [0]), array("f", self.now)

    def add(self, at: float, layer: int, amount: float) -> None:
        self.now[layer] += amount
        self.set(at, self.now)

    def set(self, at: float, values: Sequence[float]) -> None:
        if at > self._times[-1]:
            self._times.append(at)
            self._values.extend(values)
        else:
            self._values[-len(values) :] = array("f", values)

    def _stretches(self, end: float) -> Iterator[tuple[float, float, Sequence[float]]]:
        size = len(self.now)
        for n, (start, stop) in enumerate(itertools.pairwise([*self._times, end])):
            yield start, stop, self._values[n * size : (n + 1) * size]

    def area(self, end: float, layer: int) -> float:
        return sum((stop - start) * values[layer] for start, stop, values in self._stretches(end))

    def points(self, end: float) -> tuple[list[list[float]], float]:
        """Return [time, *values] at each change, and 0. If those are too many, return the means over equal
        stretches of time, and their length.
        """
        if len(self._times) <= MOST_POINTS:
            return [[round(at, 3), *map(_tidy, values)] for at, _, values in self._stretches(end)], 0
        step = end / MOST_POINTS
        sums = [[0.0] * len(self.now) for _ in range(MOST_POINTS)]
        for start, stop, values in self._stretches(end):
            for n in range(int(start / step), min(int(stop / step) + 1, MOST_POINTS)):
                part = (min(stop, (n + 1) * step) - max(start, n * step)) / step
                sums[n] = [total + part * value for total, value in zip(sums[n], values, strict=True)]
        return [[round(n * step, 1), *map(_tidy, means)] for n, means in enumerate(sums)], step


def _tidy(value: float) -> float:
    value = round(value, 1)
    return int(value) if value == int(value) else value


def _no_cores() -> dict[str, float]:
    return dict.fromkeys(_CORES, 0)


class Levels:
    def __init__(self) -> None:
        self._queue, self._cores = Series(len(_QUEUE)), Series(len(_CORES))
        self._users: defaultdict[str, Series] = defaultdict(lambda: Series(2))
        self._groups: defaultdict[str, Series] = defaultdict(lambda: Series(3))
        self._sizes: dict[str, dict[str, dict[str, float]]] = {}  # by host: what each slot holds
        self._totals: dict[str, float] = {}
        self._kinds: defaultdict[str, dict[str, str]] = defaultdict(dict)  # by host, of the slots that exist
        self._counted: defaultdict[str, dict[str, float]] = defaultdict(_no_cores)  # by host and kind

    def job_turned(self, at: float, user: str, cores: float, old: str, new: str) -> None:
        for kind, sign in (old, -1), (new, 1):
            if kind:
                self._queue.add(at, list(_QUEUE).index(kind), sign)
            if kind in _USER_LAYERS:
                self._users[user].add(at, _USER_LAYERS[kind], sign * cores)

    def divided(self, event: journal.SlotsDivided) -> None:
        self._sizes[event.host], self._totals[event.host] = event.slots, event.totals["Cpus"]
        cores = _no_cores()
        for slot, kind in self._kinds[event.host].items():
            cores[kind] += event.slots[slot]["Cpus"] if slot in event.slots else 0
        self._count(event.at, event.host, cores)

    def slot_changed(self, event: journal.SlotChanged) -> None:
        kinds, cores = self._kinds[event.host], self._counted[event.host].copy()
        size = self._sizes.get(event.host, {}).get(event.slot, {}).get("Cpus", 0)
        cores[kinds.pop(event.slot, "free")] -= size
        if kind := slot_kind(event.state):
            kinds[event.slot] = kind
            cores[kind] += size
        self._count(event.at, event.host, cores)

    def _count(self, at: float, host: str, cores: dict[str, float]) -> None:
        """Set the host's cores of each kind. The rest are free, or down if the host has no slot."""
        counts = cores | {"free": 0, "down": 0}
        counts["free" if self._kinds[host] else "down"] = self._totals.get(host, 0) - sum(counts.values())
        before, self._counted[host], series = self._counted[host], counts, self._cores
        series.now = [n + counts[kind] - before[kind] for n, kind in zip(series.now, _CORES, strict=True)]
        series.set(at, series.now)

    def shared(self, event: GroupsShared) -> None:
        for name in dict.fromkeys([*self._groups, *event.groups]):
            share = event.groups.get(name)
            values = [share.usage, max(share.demand - share.usage, 0), share.quota] if share else [0, 0, 0]
            self._groups[name].set(event.at, values)

    def charts(self, end: float) -> list[dict[str, Any]]:
        """Return each heading's legend, note and charts."""
        queue = _heading("Queue", _QUEUE, "job", {"queue": ("", self._queue)}, end)
        cores = _heading("Cores", _CORES, "core", {"cores": ("", self._cores)}, end)
        return [queue, cores, *self._shares(end)]

    def _shares(self, end: float) -> Iterator[dict[str, Any]]:
        groups = {name: s for name, s in self._groups.items() if s.area(end, 0) or s.area(end, 1)}
        every, noun = (groups, "group") if groups else (self._users, "user")
        if not groups and len(every) < 2:
            return
        largest = sorted(every, key=lambda name: -every[name].area(end, 0))[:MOST_SHARES]
        charts = {
            f"share-{n}": (row_name(f"by_{noun}", name).removeprefix("group "), every[name])
            for n, name in enumerate(sorted(largest))
        }
        layers = {"running": "claimed" if groups else "running", "idle": "wanted as well"}
        heading = _heading(
            f"Shares of {noun}s", layers | ({"quota": "quota"} if groups else {}), "core", charts, end
        )
        notes = ["In slot weight, as each negotiation cycle began."] if groups else []
        if left := len(every) - len(largest):
            notes.append(f"{count(left, f'smaller {noun}')} left out.")
        yield heading | {"note": " ".join([*notes, heading["note"]]).strip(), "shares": True}


def _heading(
    title: str, layers: dict[str, str], unit: str, charts: dict[str, tuple[str, Series]], end: float
) -> dict[str, Any]:
    drawn = {key: (name, *series.points(end)) for key, (name, series) in charts.items()}
    step = max(step for _, _, step in drawn.values())
    used = [any(p[n + 1] for _, points, _ in drawn.values() for p in points) for n in range(len(layers))]
    return {
        "title": title,
        "layers": list(layers.items()),
        "legend": list(itertools.compress(layers.items(), used)),
        "unit": unit,
        "note": f"Means over {duration(step) if step >= 1 else 'less than 1 s'}." if step else "",
        "charts": [{"id": key, "name": name, "points": points} for key, (name, points, _) in drawn.items()],
    }
