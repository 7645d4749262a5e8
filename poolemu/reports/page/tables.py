"""The page's tables: the figures, the spread of waits, the site's rules, and old beside new."""

import bisect
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from ...comparing.comparison import Comparison
from ...emulator.text import count
from ...properties.figures.rules import parse_rule
from ...properties.figures.table import BREAKDOWNS, Figures
from ...properties.running.outcome import Outcome
from .. import comparison as told
from ..figures import LABELS, row_name, shown

_MOST_ROWS = 12
_TILES = ("jobs", "completed", "wait_mean_s", "wait_max_s", "makespan_s", "utilisation")
_COLUMNS = ("jobs", "wait_median_s", "wait_p95_s", "wait_max_s", "core_hours", "share")
_SETBACKS = ("wasted_core_hours", "evictions", "holds")
_NOUNS = {"by_user": "user", "by_group": "group", "by_cpus": "size", "by_host": "host"}
_WAITS = {
    30: "30 s", 60: "1 min", 120: "2 min", 300: "5 min", 600: "10 min", 1800: "30 min", 3600: "1 hour",
    7200: "2 hours", 21600: "6 hours", 43200: "12 hours", 86400: "1 day", 259200: "3 days",
}  # fmt: skip


def figures(table: Figures, waits_s: Sequence[float]) -> dict[str, Any] | None:
    """Return the headline figures, the rows of each breakdown and the histogram; or None if no job came."""
    whole = table["all"]
    if not whole["jobs"]:
        return None
    setbacks = [name for name in _SETBACKS if whole[name]]
    fates = [name for name in ("failed", "held", "removed", "idle", "running") if whole[name]]
    names = [*_COLUMNS, *setbacks]
    parts = []
    for breakdown in BREAKDOWNS:
        rows, noun = table[breakdown], _NOUNS[breakdown]
        first = "wasted_core_hours" if breakdown == "by_host" else "share"
        kept = sorted(rows, key=lambda key: (-rows[key][first], -rows[key]["share"]))[:_MOST_ROWS]
        cells = [
            # A host's name is whole, since the middle of it may be all that tells it from another.
            [key if noun == "host" else row_name(breakdown, key), *(shown(n, rows[key][n]) for n in names)]
            for key in rows
            if key in kept
        ]
        left = f"--json has {count(len(rows) - len(kept), f'more {noun}')}." if len(rows) > len(kept) else ""
        parts += [{"noun": noun, "rows": cells, "left": left}] if len(rows) > 1 else []
    return {
        "tiles": [(LABELS[name], shown(name, whole[name])) for name in (*_TILES, *fates, *setbacks)],
        "columns": [LABELS[name] for name in names],
        "parts": parts,
        "waits": _histogram(waits_s),
    }


def _histogram(waits_s: Sequence[float]) -> list[tuple[str, int]]:
    """Return how many jobs waited up to each time, and longer than the time before it."""
    limits, names = list(_WAITS), [*(f"up to {name}" for name in _WAITS.values()), "longer"]
    counts = Counter(bisect.bisect_left(limits, wait) for wait in waits_s)
    return [(names[n], counts[n]) for n in range(min(counts, default=0), max(counts, default=-1) + 1)]


def rules(outcome: Outcome) -> list[tuple[str, bool, str]]:
    """Return each of the site's rules, whether it holds, and the figures that it read."""
    parsed = map(parse_rule, outcome.scenario.rules)
    return [(rule.text, rule.holds(outcome.figures), rule.saw(outcome.figures)) for rule in parsed]


def old_and_new(result: Comparison) -> dict[str, Any]:
    """Return what `diff` prints, and bars for the mean wait of all jobs and of each row that it names."""
    *parts, verdict = told.parts(result)
    named = {"all", *(row[0] for part in parts if part.label == "Who" for row in part.table)}
    waits = [
        (name, one)
        for one in result.differences
        if one.figure == "wait_mean_s"
        and one.table != "by_host"
        and (name := row_name(one.table, one.key)) in named
    ]
    most = max((max(one.old + one.new) for _, one in waits), default=0) or 1
    bars = [
        (
            name,
            [
                (shown(one.figure, fmean(side)), *(round(100 * f(side) / most, 1) for f in (fmean, min, max)))
                for side in (one.old, one.new)
            ],
        )
        for name, one in waits
    ]
    return {"verdict": verdict.paragraphs[0], "parts": parts, "waits": bars, "seeds": len(result.seeds)}
