"""The two kinds of choice from which nearly every strategy of the search is made.

Both reuse cached strategies, because building a new one for each draw would double the cost of drawing a
pool.
"""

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
    """Draw one of the choices. One that is listed twice is twice as likely. Shrinks to the first."""
    index: int = draw(_below(len(choices)))
    return choices[index]


def chance(draw: Draw, percent: int) -> bool:
    """Draw True with this probability. Shrinks to False."""
    return pick(draw, range(100)) >= 100 - percent
