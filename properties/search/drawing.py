"""The two kinds of choice from which nearly every strategy of the search is made.

Both reuse cached strategies, because building a new one for each draw would double the cost of drawing a
pool.
"""

import functools
import random
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from hypothesis import strategies as st

T = TypeVar("T")
Draw = Callable[[st.SearchStrategy[Any]], Any]
_PERCENT, _CARDS_FOR_A_CHANCE = 100, 4


@functools.cache
def _below(bound: int) -> st.SearchStrategy[int]:
    return st.sampled_from(range(bound))


class Dealer:
    """Stands in for `draw`, and deals choices as from a deck: each comes once before any comes again.

    `turn` counts the times that `name` has been dealt before. Each of its picks has a deck of its own.
    """

    def __init__(self, draw: Draw, name: str, turn: int) -> None:
        self._draw, self._name, self._turn, self._picks = draw, name, turn, 0

    def __call__(self, strategy: st.SearchStrategy[Any]) -> Any:
        return self._draw(strategy)

    def below(self, bound: int) -> int:
        self._picks += 1
        cards = bound if bound < _PERCENT else _CARDS_FOR_A_CHANCE
        shuffles, place = divmod(self._turn, cards)
        shuffler = random.Random(f"{self._name} {self._picks} {shuffles}")
        card = shuffler.sample(range(cards), cards)[place]
        return int((card + shuffler.random()) * bound / cards)

    def deal(self, cards: int, count: int) -> list[int]:
        """Return this turn's cards from one deck. A card that comes twice at a shuffle is given once."""
        self._picks += 1
        places = (divmod(place, cards) for place in range(self._turn * count, (self._turn + 1) * count))
        hand = (
            random.Random(f"{self._name} {self._picks} {shuffles}").sample(range(cards), cards)[place]
            for shuffles, place in places
        )
        return list(dict.fromkeys(hand))


def pick(draw: Draw, choices: Sequence[T]) -> T:
    """Draw one of the choices. One that is listed twice is twice as likely. Shrinks to the first."""
    index: int = draw.below(len(choices)) if isinstance(draw, Dealer) else draw(_below(len(choices)))
    return choices[index]


def chance(draw: Draw, percent: int) -> bool:
    """Draw True with this probability. Shrinks to False."""
    return pick(draw, range(_PERCENT)) >= _PERCENT - percent


def several(draw: Draw, choices: Sequence[T], count: int) -> list[T]:
    """Draw that many of the choices, each at most once."""
    places = draw.deal(len(choices), count) if isinstance(draw, Dealer) else []
    while len(places) < count:
        places.append(pick(draw, [place for place in range(len(choices)) if place not in places]))
    return [choices[place] for place in places]
