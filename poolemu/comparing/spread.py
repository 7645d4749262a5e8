"""Tells a real difference in a figure from one that another seed could have given."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from ..properties.figures.table import BREAKDOWNS, EMPTY_ROW, Figures, row_of

_MORE_IS_BETTER = ("jobs", "completed", "share", "utilisation")
_NEITHER = ("core_hours", "running")
# A smaller difference matters to nobody, however well it repeats.
_LEAST_FRACTION, _LEAST_S, _LEAST_SHARE = 0.02, 1.0, 0.01


class Difference(NamedTuple):
    """One figure of one row, with its value for each seed on each side."""

    table: str
    key: str
    figure: str
    old: list[float]
    new: list[float]

    @property
    def change(self) -> float:
        return fmean(self.new) - fmean(self.old)

    @property
    def real(self) -> bool:
        """Whether the sides do not overlap, and their means are further apart than either side's seeds."""
        old, new = self.old, self.new
        apart = len(old) > 1 and (min(new) > max(old) or max(new) < min(old))
        least = _LEAST_S if self.figure.endswith("_s") else 0.0
        least = _LEAST_SHARE if self.figure in ("share", "utilisation") else least
        spread = max(max(old) - min(old), max(new) - min(new))
        return apart and abs(self.change) > max(spread, least, _LEAST_FRACTION * max(fmean(old), fmean(new)))

    @property
    def better(self) -> bool | None:
        """Whether the row's jobs gain by it. None for a figure that is neither good nor bad."""
        return None if self.figure in _NEITHER else (self.change > 0) == (self.figure in _MORE_IS_BETTER)


def values(runs: Sequence[Figures], table: str, key: str, figure: str) -> list[float]:
    return [row_of(figures, table, key)[figure] for figures in runs]


def keys_of(runs: Sequence[Figures], table: str) -> dict[str, None]:
    return {"": None} if table == "all" else {key: None for figures in runs for key in figures[table]}


def differences(old: Sequence[Figures], new: Sequence[Figures]) -> Iterator[Difference]:
    """Yield every figure of each row that both sides have. A host that only one has is no gain or loss."""
    for table in "all", *BREAKDOWNS:
        in_new = keys_of(new, table)
        for key in (key for key in keys_of(old, table) if key in in_new):
            for figure in EMPTY_ROW:
                yield Difference(
                    table, key, figure, values(old, table, key, figure), values(new, table, key, figure)
                )
