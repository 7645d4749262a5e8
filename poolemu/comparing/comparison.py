"""Plays both sides over several seeds, and then mixes of the two, to find the lines behind each
difference."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import attrs

from ..emulator.errors import BadInput
from ..properties.figures.rules import Rule, parse_rule
from ..properties.figures.table import Figures
from ..properties.scenarios.scenario import Scenario
from .changes import Change, changes_between, mixed
from .spread import Difference, differences, values

# A change accounts for a difference if it makes this much of it, or less of it but beyond the seeds' spread.
_MOST, _SOME = 0.5, 0.2


class Sample(NamedTuple):
    """What is kept of one run."""

    figures: Figures
    digest: str
    broken: dict[str, str]  # the first message of each property that broke
    refusal: str  # what the first condor_submit that failed said


# Plays the scenarios side by side. For one that is bad input, it gives the error in place of a sample.
Play = Callable[[Sequence[Scenario]], list[Sample | BadInput]]


class RuleResult(NamedTuple):
    rule: Rule
    old: list[bool]  # whether it holds, for each seed
    new: list[bool]


@attrs.define
class Attribution:
    """What trying one change showed."""

    change: Change
    tried: bool = True
    inert: bool = False  # without it, the first seed gave the very figures of NEW
    alone: bool = False  # it was made alone in OLD, since taking it out of NEW undid nothing
    accounts_for: list[Difference] = attrs.Factory(list)
    breaks: list[str] = attrs.Factory(list)  # the rules that hold without it


@attrs.frozen
class Comparison:
    seeds: list[int]
    changes: list[Change]
    old: list[Sample]
    new: list[Sample]
    differences: list[Difference]  # of every figure, real or not
    rules: list[RuleResult]
    attributions: list[Attribution] = attrs.Factory(list)

    @property
    def real(self) -> list[Difference]:
        """The real differences, except those of single hosts."""
        return [one for one in self.differences if one.table != "by_host" and one.real]

    @property
    def broken_rules(self) -> list[RuleResult]:
        return [result for result in self.rules if not all(result.new)]

    def broken_properties(self) -> dict[str, tuple[int, int]]:
        """Return the number of seeds in which each property broke under OLD and under NEW."""
        old, new = (Counter(name for run in side for name in run.broken) for side in (self.old, self.new))
        return {name: (old[name], new[name]) for name in new | old}


def seeded(scenario: Scenario, seed: int) -> Scenario:
    """Return the scenario as `diff` plays it. Rules are judged afterwards, on the figures of both sides."""
    return attrs.evolve(scenario, seed=seed, jitter=True, rules=())


def compare(old: Scenario, new: Scenario, seeds: Sequence[int], most_tried: int, play: Play) -> Comparison:
    """Compare the sides, and judge the rules of `new`. Raises BadInput."""
    samples = []
    for run in play([seeded(side, seed) for side in (old, new) for seed in seeds]):
        if isinstance(run, BadInput):
            raise run
        samples.append(run)
    sides = samples[: len(seeds)], samples[len(seeds) :]
    before, after = ([sample.figures for sample in side] for side in sides)
    if not any(sample.figures["all"]["jobs"] for sample in samples):
        raise BadInput(f"no job was queued on either side, so nothing was compared. {samples[0].refusal}")
    rules = []
    for rule in map(parse_rule, new.rules):
        rule.require_meaning(*after, *before)
        rules.append(RuleResult(rule, [*map(rule.holds, before)], [*map(rule.holds, after)]))
    result = Comparison(list(seeds), changes_between(old, new), *sides, [*differences(before, after)], rules)
    if most_tried and (result.real or _newly_broken(result)):
        result.attributions.extend(_Trials(old, new, result, play).attribute(most_tried))
    return result


def _newly_broken(result: Comparison) -> list[Rule]:
    return [one.rule for one in result.broken_rules if all(one.old)]


class _Trials:
    def __init__(self, old: Scenario, new: Scenario, result: Comparison, play: Play) -> None:
        self._old, self._new, self._result, self._play = old, new, result, play
        self._all = frozenset(result.changes)
        # By the changes that are made, and the seed. None is a mix that cannot be played.
        self._figures: dict[tuple[frozenset[Change], int], Figures | None] = {}
        for made, side in (frozenset[Change](), result.old), (self._all, result.new):
            self._figures |= {(made, seed): run.figures for seed, run in zip(result.seeds, side, strict=True)}

    def _runs(self, mixes: Iterable[frozenset[Change]], seeds: Sequence[int]) -> list[list[Figures | None]]:
        """Return the figures of each mix for each seed. Those that are not yet known are played together."""
        wanted = [[(made, seed) for seed in seeds] for made in mixes]
        missing = list(dict.fromkeys(key for keys in wanted for key in keys if key not in self._figures))
        changes = self._result.changes
        results = self._play(
            [seeded(mixed(self._old, self._new, changes, made), seed) for made, seed in missing]
        )
        for key, result in zip(missing, results, strict=True):
            self._figures[key] = None if isinstance(result, BadInput) else result.figures
        return [[self._figures[key] for key in keys] for keys in wanted]

    def _suspects(self) -> list[Change]:
        """Return the changes that have any effect. Halving clears a long list of others in a few runs."""
        changes, first = self._result.changes, self._result.seeds[:1]
        suspects: list[Change] = []
        groups = [changes]
        while groups:
            suspects += (group[0] for group in groups if len(group) == 1)
            groups = [group for group in groups if len(group) > 1]
            halves = [(group[: len(group) // 2], group[len(group) // 2 :]) for group in groups]
            runs = iter(self._runs((self._all.difference(half) for pair in halves for half in pair), first))
            groups = []
            for pair in halves:
                felt = [half for half in pair if next(runs) != [self._result.new[0].figures]]
                # If neither half is missed, each does what the other does.
                suspects += () if felt else (*pair[0], *pair[1])
                groups += felt
        return [change for change in changes if change in suspects]

    def attribute(self, most_tried: int) -> list[Attribution]:
        """Take each change out of NEW. If that leaves a difference unexplained, make each alone in OLD."""
        result, suspects = self._result, self._suspects()
        tried = suspects[:most_tried]
        found = {
            change: Attribution(change, change in tried or change not in suspects, change not in suspects)
            for change in result.changes
        }
        for change, runs in zip(
            tried, self._runs((self._all - {c} for c in tried), result.seeds), strict=True
        ):
            without = [figures for figures in runs if figures]
            found[change].tried = len(without) == len(runs)
            if found[change].tried:
                found[change].accounts_for = [one for one in result.real if _makes(one, without=without)]
                found[change].breaks = [r.text for r in _newly_broken(result) if all(map(r.holds, without))]
        left = [one for one in result.real if not any(one in a.accounts_for for a in found.values())]
        others = [change for change in tried if left and not found[change].accounts_for]
        for change, runs in zip(
            others, self._runs((frozenset({c}) for c in others), result.seeds), strict=True
        ):
            alone = [figures for figures in runs if figures]
            if len(alone) == len(runs) and (made := [one for one in left if _makes(one, alone=alone)]):
                found[change].tried, found[change].alone, found[change].accounts_for = True, True, made
        return list(found.values())


def _makes(whole: Difference, without: Sequence[Figures] = (), alone: Sequence[Figures] = ()) -> bool:
    """Return whether a change accounts for a difference, from runs of NEW `without` it or OLD with it
    `alone`."""
    trial = values(without or alone, whole.table, whole.key, whole.figure)
    part = whole._replace(old=trial) if without else whole._replace(new=trial)
    return part.change / whole.change >= (_SOME if part.real else _MOST)
