"""The table of a run's figures: waits, utilisation, wasted work, evictions, holds and shares.

docs/figures.md defines each figure. `meter.py` fills in the totals from which the table is made.
"""

import math
from array import array
from collections import Counter
from typing import Any

import attrs

from ...emulator import codes
from ...emulator.classads.ads import Ad
from ...emulator.classads.evaluation import attribute

Row = dict[str, float]
# "all" is a row. Each of BREAKDOWNS is a row for each user, group, number of cores or host.
Figures = dict[str, Any]

BREAKDOWNS = ("by_user", "by_group", "by_cpus", "by_host")
FATES = ("completed", "failed", "held", "removed", "idle", "running")
NO_GROUP = "<none>"  # as the negotiator calls it
_HOUR_S = 3600


@attrs.define(eq=False)
class Totals:
    """The sums behind one row. A job that has left the queue adds one number to them: its wait."""

    waits_s: "array[float]" = attrs.Factory(lambda: array("d"))
    fates: Counter[str] = attrs.Factory(Counter)
    evictions: int = 0
    holds: int = 0
    core_s: float = 0
    wasted_core_s: float = 0
    began_at: float = math.inf  # the first submission
    ended_at: float = -math.inf  # the last time that a job ran or left the queue
    # By figure, a job that adds to it, for an account to follow.
    examples: dict[str, str] = attrs.Factory(dict)
    _longest_wait_s: float = -1

    def count_job(self, job: str, fate: str, wait_s: float) -> None:
        self.fates[fate] += 1
        self.examples.setdefault(fate, job)
        self.waits_s.append(wait_s)
        if wait_s > self._longest_wait_s:
            self._longest_wait_s, self.examples["wait_max_s"] = wait_s, job

    def row(self, all_core_s: float, capacity_core_s: float) -> Row:
        waits = sorted(self.waits_s) or [0.0]
        return {
            "jobs": len(self.waits_s),
            **{fate: self.fates[fate] for fate in FATES},
            "evictions": self.evictions,
            "holds": self.holds,
            "wait_mean_s": round(math.fsum(waits) / len(waits), 1),
            "wait_median_s": round(_percentile(waits, 50), 1),
            "wait_p95_s": round(_percentile(waits, 95), 1),
            "wait_max_s": round(waits[-1], 1),
            "core_hours": round(self.core_s / _HOUR_S, 6),
            "wasted_core_hours": round(self.wasted_core_s / _HOUR_S, 6),
            "share": round(self.core_s / all_core_s, 4) if all_core_s else 0.0,
            "utilisation": round(self.core_s / capacity_core_s, 4) if capacity_core_s else 0.0,
            "makespan_s": round(max(0.0, self.ended_at - self.began_at), 1),
        }


def _percentile(ordered: list[float], percent: int) -> float:
    """Return the least value that this percentage of the values do not exceed."""
    return ordered[math.ceil(len(ordered) * percent / 100) - 1]


EMPTY_ROW = Totals().row(0, 0)


def row_of(figures: Figures, table: str, key: str) -> Row:
    """Return a row of the figures, or zeros for a user, group, size or host that had no job."""
    row: Row = figures["all"] if table == "all" else figures[table].get(key, EMPTY_ROW)
    return row


def group_of(ad: Ad) -> str:
    """Return the job's accounting group. AccountingGroup is the group, then a dot and the user."""
    full, group = attribute(ad, "AccountingGroup"), attribute(ad, "AcctGroup")
    if not isinstance(full, str):
        return group if group and isinstance(group, str) else NO_GROUP
    if isinstance(group, str) and group and f"{full}.".startswith(f"{group}."):
        return group
    if full == attribute(ad, "AcctGroupUser"):
        return NO_GROUP
    return full.partition("@")[0].rpartition(".")[0] or full or NO_GROUP


def fate_of(ad: Ad) -> str:
    """Return which of FATES the job counts under."""
    status = ad["JobStatus"]
    if status == codes.COMPLETED:
        return "failed" if ad.get("ExitBySignal") or ad.get("ExitCode") else "completed"
    return {codes.IDLE: "idle", codes.HELD: "held", codes.REMOVED: "removed"}.get(status, "running")
