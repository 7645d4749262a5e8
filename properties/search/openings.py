"""How an example begins: its pool, its submit files, and the steps that are due at set times or states."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs

from ...emulator.spec import JobGroup, Program
from ..scenarios.scenario import Run, Scenario, Step, is_submit
from . import aiming, excerpts, jobs
from .bundles import Reaction, dealt_hand, drawn_hand, with_features
from .drawing import Dealer, Draw, chance, pick
from .policy_lines import policy_lines
from .pools import pools
from .scenes import scene
from .steering import Purpose

_FEATURES_A_CALM_POOL = 4
_FEATURES_A_POOL = (0, 0, 1, 1, 2)
_LONG_EVERY = 25  # of the examples on a user's pool, one in this many may have jobs that run for days


class Opening(NamedTuple):
    pool: Scenario
    calm: bool = False  # no fault is drawn, and few commands
    cues: Sequence[Step] = ()  # played at their seconds, among the moves
    reactions: Sequence[Reaction] = ()
    own_steps: tuple[Step, ...] = ()  # of the user's scenario, for the moves to choose among
    bundles: tuple[str, ...] = ()
    has_jobs: bool = False  # its cues submit jobs, and give the commands that they need


def generated(draw: Draw, purpose: Purpose | None) -> Opening:
    """Draw a pool with its bundles. In a campaign, which gives each example a purpose, they are dealt."""
    if purpose is not None and purpose.scene:
        pool = scene(draw, purpose.seed, purpose.turn)
        return Opening(pool, True, pool.steps, has_jobs=True)
    calm = chance(draw, 30) if purpose is None else purpose.calm
    aim = purpose and purpose.aim
    pool = draw(pools(plain=calm or bool(aim)))
    submits = {f"job{number}.sub": jobs.submission(draw) for number in (1, 2, 3)}
    if purpose is None:
        hand = drawn_hand(draw, _FEATURES_A_CALM_POOL if calm else pick(draw, _FEATURES_A_POOL))
    elif aim:
        hand = [(aim.bundle, draw)] if aim.bundle else []
    elif calm:
        first = purpose.turn * _FEATURES_A_CALM_POOL
        hand = dealt_hand(draw, f"calm {purpose.seed}", first, _FEATURES_A_CALM_POOL)
    else:
        cycles, place = divmod(purpose.turn, len(_FEATURES_A_POOL))
        first = cycles * sum(_FEATURES_A_POOL) + sum(_FEATURES_A_POOL[:place])
        hand = dealt_hand(draw, f"troubled {purpose.seed}", first, _FEATURES_A_POOL[place])
    pool, reactions = with_features(attrs.evolve(pool, submits=submits), hand, apart=calm)
    return Opening(pool, calm, pool.steps, reactions, bundles=tuple(dict(hand)), has_jobs=bool(hand))


def own(draw: Draw, pool: Scenario, purpose: Purpose | None) -> Opening:
    """Cut the user's scenario down to a few jobs, and perhaps aim it at one of its policy lines."""
    most, own_steps = pick(draw, (2, 1, 4, 8, 16)), pool.steps
    submits = {name: jobs.first_jobs(whole, most) for name, whole in pool.submits.items()}
    if pool.workload is not None:
        pool, again = excerpts.with_an_excerpt(draw, pool, most)
        submits |= {excerpts.SUBMIT_FILE: pool.submits[excerpts.SUBMIT_FILE]}
        own_steps += (again,)
    elif not any(map(is_submit, pool.steps)):
        pool = attrs.evolve(
            pool, programs={jobs.EXECUTABLES[0]: Program(stdout="UID: {uid}"), **pool.programs}
        )
        submits = {"job.sub": (JobGroup(jobs.PLAIN, most),)}
    pool = attrs.evolve(pool, submits=submits)
    lines = policy_lines(pool)
    if not (lines and purpose and (purpose.calm or purpose.aim)):
        return Opening(pool, own_steps=own_steps)
    dealer = Dealer(draw, f"lines {purpose.seed}", purpose.turn)
    line = (purpose.aim and lines.get(purpose.aim.target)) or pick(dealer, list(lines.values()))
    longest_s = aiming.SHORT_S if purpose.number % _LONG_EVERY != 2 else aiming.LONG_S
    with_a_submit = own_steps if any(map(is_submit, own_steps)) else (Run(0, "condor_submit job.sub"),)
    pool, cues = aiming.aimed_at(draw, line, attrs.evolve(pool, steps=with_a_submit), longest_s)
    return Opening(pool, purpose.calm, sorted(cues, key=lambda step: step.at), own_steps=own_steps)
