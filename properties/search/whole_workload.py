"""Examples for a site's rules: the user's workload, whole and as written, with a few faults added.

Other examples submit a few of the jobs and hold or remove them at random. A rule such as "physics gets 60%"
says nothing of those runs, so rules are judged only here, and shrinking takes away nothing but faults.
"""

import contextlib
import math
import random
from collections.abc import Callable, Sequence

import attrs
from hypothesis import given, settings
from hypothesis import strategies as st

from ...faults import FAULTS
from ..plugins import strategy_of
from ..scenarios.scenario import Inject, Scenario, Step
from .drawing import Draw, chance, pick
from .shrinking import Spent

_CHOICE_BYTES = 4096
_LASTS_S = (15, 60, 300, 900, 3600, 7200)
_MOMENTS = 1000


def with_faults(scenario: Scenario, names: Sequence[str], busy_s: float, seed: str) -> Scenario:
    """Return the scenario with up to three of these faults, each begun within its first `busy_s` seconds."""
    faults: list[Inject] = []

    @settings(settings.get_profile("default"), database=None)
    @given(st.data())
    def draw_faults(data: st.DataObject) -> None:
        possible = [name for name in sorted(names) if not strategy_of(name, scenario).is_empty]
        for _ in range(pick(data.draw, (1, 1, 1, 2, 3)) if possible else 0):
            faults.append(_fault(data.draw, pick(data.draw, possible), scenario, busy_s))

    draw_faults.hypothesis.fuzz_one_input(random.Random(seed).randbytes(_CHOICE_BYTES))  # type: ignore[attr-defined]
    return attrs.evolve(scenario, steps=tuple(sorted((*faults, *scenario.steps), key=lambda step: step.at)))


def _fault(draw: Draw, name: str, scenario: Scenario, busy_s: float) -> Inject:
    at = 0 if chance(draw, 20) else math.floor(busy_s * pick(draw, range(_MOMENTS)) / _MOMENTS)
    lasts = pick(draw, _LASTS_S) if FAULTS[name].lasting else None
    return Inject(at, name, draw(strategy_of(name, scenario)), lasts)


def shrink_faults(scenario: Scenario, still_fails: Callable[[Scenario], bool]) -> None:
    """Offer `still_fails` the scenario with fewer faults, then with shorter ones. It may raise Spent."""
    steps = scenario.steps

    def keep_if_failing(candidate: tuple[Step, ...]) -> bool:
        nonlocal steps
        if failing := still_fails(attrs.evolve(scenario, steps=candidate)):
            steps = candidate
        return failing

    with contextlib.suppress(Spent):
        for index in reversed(range(len(steps))):
            if isinstance(steps[index], Inject):
                keep_if_failing(steps[:index] + steps[index + 1 :])
        for index, step in enumerate(steps):
            for lasts in _LASTS_S:
                if not isinstance(step, Inject) or lasts >= (step.lasts or 0):
                    break
                if keep_if_failing((*steps[:index], attrs.evolve(step, lasts=lasts), *steps[index + 1 :])):
                    break
