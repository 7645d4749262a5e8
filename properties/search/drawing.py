"""Two kinds of choice that nearly every strategy here is made of. Both reuse one cached strategy, since
building a new one for each draw would cost as much as the pool that is drawn."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from hypothesis import strategies as st

T = TypeVar("T")
Draw = Callable[[st.SearchStrategy[Any]], Any]


@functools.cache
def _below(bound: int) -> st.SearchStrategy[int]:
    return st.sampled_from(range(bound))


def pick(draw: Draw, choices: Sequence[T]) -> T:
    """Shrinks to the first. A choice that is listed twice is twice as likely."""
    index: int = draw(_below(len(choices)))
    return choices[index]


def chance(draw: Draw, percent: int) -> bool:
    """Shrinks to False."""
    return pick(draw, range(100)) >= 100 - percent
