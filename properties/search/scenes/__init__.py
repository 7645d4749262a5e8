"""Scenes: whole examples in which many features of one daemon meet, with no drawn fault to excuse a lapse."""

import attrs

from ...scenarios.scenario import Scenario
from ..drawing import Dealer, Draw
from .contests import contest
from .outages import outage
from .queues import busy_queue, long_day

_ROTATION = (*(busy_queue, contest, outage, busy_queue, contest) * 9, long_day)


def scene(draw: Draw, seed: int, turn: int) -> Scenario:
    """Return the campaign's scene of that turn. Each kind deals its choices from decks of its own."""
    rounds, place = divmod(turn, len(_ROTATION))
    kind = _ROTATION[place]
    own_turn = rounds * _ROTATION.count(kind) + _ROTATION[:place].count(kind)
    pool = kind(Dealer(draw, f"{kind.__name__} {seed}", own_turn))
    return attrs.evolve(pool, steps=tuple(sorted(pool.steps, key=lambda step: step.at)))
