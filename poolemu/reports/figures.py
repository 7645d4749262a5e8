"""A run's figures on the terminal, and what its faults cost."""

from collections.abc import Iterator, Sequence

from ..emulator.text import count
from ..properties.figures.table import BREAKDOWNS, NO_GROUP, Figures, row_of
from .terminal import Row, Section, columns
from .wording import clip, duration, listing

LABELS = {
    "jobs": "jobs",
    "completed": "completed",
    "failed": "failed",
    "held": "left held",
    "removed": "removed",
    "idle": "left idle",
    "running": "left running",
    "wait_mean_s": "mean wait",
    "wait_median_s": "median wait",
    "wait_p95_s": "p95 wait",
    "wait_max_s": "longest wait",
    "makespan_s": "makespan",
    "core_hours": "core hours",
    "wasted_core_hours": "wasted hours",
    "share": "share",
    "utilisation": "utilisation",
    "evictions": "evictions",
    "holds": "holds",
}
_COLUMNS = ("jobs", "wait_mean_s", "wait_p95_s", "wait_max_s", "core_hours", "share")
_SETBACKS = ("wasted_core_hours", "evictions", "holds")
_COSTS = (
    "jobs", "completed", "failed", "held", "removed", "idle", "wait_mean_s", "wait_max_s", "makespan_s",
    *_SETBACKS, "utilisation",
)  # fmt: skip
_MOST_ROWS = {"by_user": 6, "by_group": 6, "by_cpus": 4, "by_host": 3}


def shown(figure: str, value: float) -> str:
    """Return the value with its unit, to about three digits."""
    if figure.endswith("_s"):
        return duration(value)
    if figure in ("share", "utilisation"):
        return f"{value:.0%}"
    if value >= 100 or value == int(value):
        return f"{value:,.0f}"
    return f"{value:.3g}" if value >= 0.1 else f"{value:.4f}".rstrip("0").rstrip(".")


def row_name(table: str, key: str) -> str:
    if table == "by_group":
        return "no group" if key == NO_GROUP else f"group {clip(key, 30)}"
    return {"all": "all", "by_cpus": f"{key}-core jobs"}.get(table, clip(key, 30))


def sections(figures: Figures, without_faults: Figures | None = None) -> list[Section]:
    """Return the summary's sections on the figures, or none if no job was queued."""
    whole = figures["all"]
    if not whole["jobs"]:
        return []
    names = (*_COLUMNS, *(name for name in _SETBACKS if whole[name]))
    rows = [["", *(LABELS[name] for name in names)], ["all", *(shown(name, whole[name]) for name in names)]]
    hidden = 0
    for table in BREAKDOWNS:
        keys = _ranked(figures, table) if len(figures[table]) > 1 else []
        hidden += len(keys[_MOST_ROWS[table] :])
        for key in keys[: _MOST_ROWS[table]]:
            rows.append([row_name(table, key), *(shown(name, figures[table][key][name]) for name in names)])
    use = f"Jobs used {whole['utilisation']:.0%} of the pool's cores over {duration(whole['makespan_s'])}."
    use += f" --json has {count(hidden, 'more row')}." if hidden else ""
    costs = [Row(_cost(figures, without_faults))] if without_faults else []
    return [Section("Figures", [*columns(rows), Row(use)]), Section("Cost", costs)]


def _ranked(figures: Figures, table: str) -> list[str]:
    """Return the table's keys. If not all can be shown, hosts go by wasted work, and the rest by share."""
    rows = figures[table]
    if len(rows) <= _MOST_ROWS[table]:
        return list(rows)
    if table == "by_host":
        return sorted(rows, key=lambda key: (-rows[key]["wasted_core_hours"], -rows[key]["share"]))
    return sorted(rows, key=lambda key: -rows[key]["share"])


def _changes(before: dict[str, float], after: dict[str, float], names: Sequence[str]) -> Iterator[str]:
    for name in names:
        old, new = shown(name, before[name]), shown(name, after[name])
        if old != new:
            yield f"{LABELS[name]} {old} -> {new}"


def _cost(figures: Figures, without_faults: Figures) -> str:
    changes = list(_changes(without_faults["all"], figures["all"], _COSTS))
    if not changes:
        return "The faults cost nothing: the same run without them gives the same figures."
    text = f"Against the same run without its faults: {listing(changes, len(changes))}."
    delays = {
        user: row["wait_mean_s"] - row_of(without_faults, "by_user", user)["wait_mean_s"]
        for user, row in figures["by_user"].items()
    }
    if len(delays) > 1 and (delay_s := max(delays.values())) >= 1:
        text += f" The mean wait of {max(delays, key=delays.__getitem__)} grew most, by {duration(delay_s)}."
    return text
