"""Finding the name that a mistyped name was meant to be."""

import re
from collections.abc import Iterable


def _slips(typed: str, meant: str, most: int) -> bool:
    """Whether at most `most` letters added, dropped, changed or swapped turn `typed` into `meant`."""
    if abs(len(typed) - len(meant)) > most:
        return False
    same = next((i for i, (a, b) in enumerate(zip(typed, meant, strict=False)) if a != b), None)
    if same is None or not most:
        return same is None
    typed, meant = typed[same:], meant[same:]
    rests = [(typed[1:], meant), (typed, meant[1:]), (typed[1:], meant[1:])]
    rests += [(typed[2:], meant[2:])] if typed[:2] == meant[1::-1] else []
    return any(_slips(one, other, most - 1) for one, other in rests)


def nearest(name: str, names: Iterable[str]) -> str | None:
    """Return the one of `names` that is a typo away, or None. A short name must be closer than a long one."""
    typed = re.sub("[-_]", "", name.lower())
    letters = [(other.lower().replace("_", ""), other) for other in names if other.lower() != name.lower()]
    for most in range(1 + (len(typed) >= 4) + (len(typed) >= 11)):
        for meant, other in letters:
            if _slips(typed, meant, most) and (
                min(len(typed), len(meant)) > 4 or sorted(typed) == sorted(meant)
            ):
                return other
    return None
