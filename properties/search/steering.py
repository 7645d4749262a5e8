"""What each example is for. That follows from its number, and from what the earlier rounds never reached.

A campaign is played in rounds. All examples of one round are steered by the same, complete count of the
rounds before it, so the number of workers makes no difference.
"""

import random
from collections.abc import Mapping
from typing import NamedTuple

from . import reach
from .policy_lines import POLICY

ROUND = 100
_CALM, _STEERED = (0, 2), (4,)  # of every five examples
_CYCLE = 5


def round_end(played: int) -> int:
    """Return how many examples will have been played when the present round ends. Later rounds are longer."""
    end = ROUND
    while end <= played:
        end += ROUND if end < 4 * ROUND else end
    return end


class Aim(NamedTuple):
    """Something that was never reached, and the bundle that has most often led to the state before it."""

    target: str
    bundle: str = ""


class Purpose(NamedTuple):
    seed: int
    number: int
    calm: bool  # it has no drawn fault, so every promise is due in full
    turn: int  # how many examples before it were calm, if it is, and otherwise how many were not
    aim: Aim | None


def way(state: str, bundle: str) -> str:
    """The name under which a tally counts the examples with this bundle that entered this state."""
    return f"{state} | {bundle}"


def aims(reached: Mapping[str, int], ways: Mapping[str, int], generated: bool) -> tuple[Aim, ...]:
    """Return what is worth aiming at: the user's lines that never fired, and what is one step from a known
    state."""
    best: dict[str, str] = {}
    for name in sorted(ways, key=lambda name: (ways[name], name)):
        state, _, bundle = name.partition(" | ")
        best[state] = bundle
    found = []
    for target in sorted(target for target, count in reached.items() if not count):
        if target.startswith(POLICY):
            found.append(Aim(target))
        elif generated and (state := reach.state_of(target)) in best:
            # There are far fewer transitions than pairs, and they matter more.
            found += [Aim(target, best[state])] * (1 if reach.fault_of(target) else 8)
    return tuple(found)


def purpose(seed: int, number: int, wanted: tuple[Aim, ...]) -> Purpose:
    cycles, place = divmod(number, _CYCLE)
    calm = place in _CALM
    alike = [one for one in range(_CYCLE) if (one in _CALM) == calm]
    aim = None
    if wanted and (place in _STEERED or (calm and wanted[0].target.startswith(POLICY))):
        aim = random.Random(f"aim {seed} {number}").choice(wanted)
    return Purpose(seed, number, calm, cycles * len(alike) + alike.index(place), aim)
