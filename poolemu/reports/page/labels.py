"""The page's texts: a table that holds each once, and short names that still tell hosts apart."""

from collections import Counter
from collections.abc import Iterable

_LONGEST = 20


class Words(dict[str, int]):
    """A table of the page's texts. The data refers to each text by its number, which keeps the page small."""

    def __missing__(self, text: str) -> int:
        self[text] = len(self)
        return self[text]


def short_hosts(names: Iterable[str]) -> dict[str, str]:
    """Return for each host the first of its abbreviations that fits no other host, or else its name."""
    choices = {name: _abbreviations(name) for name in names}
    uses = Counter(choice for some in choices.values() for choice in set(some))
    return {name: next((one for one in some if uses[one] == 1), name) for name, some in choices.items()}


def _abbreviations(name: str) -> list[str]:
    """Return a name that is short as it is. Of a long one return parts, first those that end at a dot."""
    if len(name) <= _LONGEST:
        return [name]
    dots = [place for place, letter in enumerate(f"{name}.") if letter == "."]
    hyphens = [place for place, letter in enumerate(name) if letter == "-"]
    return [
        "…" * (end > _LONGEST) + name[max(0, end - _LONGEST) : end] + "…" * (end not in dots)
        for end in [*dots, *reversed(hyphens), *range(_LONGEST, len(name))]
    ]
