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
# The kinds of example in turn, on generated pools and on a user's. The last of each cycle is steered.
_CYCLE = (
    "calm", "troubled", "scene", "troubled", "calm", "scene", "troubled", "calm", "scene", "troubled",
)  # fmt: skip
_OWN_CYCLE = ("calm", "troubled", "calm", "troubled", "troubled")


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
    turn: int  # how many examples of its kind came before it
    aim: Aim | None
    scene: bool = False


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


def purpose(seed: int, number: int, wanted: tuple[Aim, ...], generated: bool = True) -> Purpose:
    cycle = _CYCLE if generated else _OWN_CYCLE
    cycles, place = divmod(number, len(cycle))
    kind, aim = cycle[place], None
    if wanted and (place == len(cycle) - 1 or (kind == "calm" and wanted[0].target.startswith(POLICY))):
        aim = random.Random(f"aim {seed} {number}").choice(wanted)
    turn = cycles * cycle.count(kind) + cycle[:place].count(kind)
    return Purpose(seed, number, kind != "troubled", turn, aim, kind == "scene")
