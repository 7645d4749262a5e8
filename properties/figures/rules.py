"""A site's rules: ClassAd expressions over the table of figures, such as `by_group.physics.share >= 0.6`.

Names of users, groups and hosts may hold dots and hyphens, which ClassAd names cannot. So each figure that a
rule names is found here and replaced by a plain attribute, and HTCondor evaluates the rest.
"""

import functools
import re
from typing import NamedTuple

from ...emulator.classads import ads
from ...emulator.classads.evaluation import evaluate, references
from ...emulator.errors import BadInput
from ...faults.registry import did_you_mean
from .table import BREAKDOWNS, EMPTY_ROW, Figures, row_of

_STRING = r'"(?:[^"\\]|\\.)*"'
_BARE_KEY = rf"(?:(?!by_)[\w.@-])+?(?=\.(?:{'|'.join(EMPTY_ROW)})\b(?!\.))|[\w.@-]+(?=\.)"
_REFERENCE = re.compile(
    rf"""{_STRING}|(?<![\w.])(?:all|(?P<table>{"|".join(BREAKDOWNS)})
        (?:\.'(?P<quoted>[^']*)'|\[\s*"(?P<indexed>[^"]*)"\s*\]|\[\s*(?P<size>\d+)\s*\]|\.(?P<bare>{_BARE_KEY})))
        \.(?P<figure>\w+)""",
    re.I | re.X,
)
_NOUNS = {"by_user": "user", "by_group": "group", "by_cpus": "size of job", "by_host": "execute host"}
_FORMS = "all.FIGURE, by_user.NAME.FIGURE, by_group.NAME.FIGURE, by_cpus.CORES.FIGURE or by_host.NAME.FIGURE"


class Reference(NamedTuple):
    """One figure that a rule reads."""

    text: str  # as the rule has it
    table: str
    key: str  # empty for the table "all"
    figure: str

    def key_in(self, figures: Figures) -> str | None:
        """Return the row's name as the figures spell it, or None if they have no such row."""
        if self.table == "all" or self.key in figures[self.table]:
            return self.key
        return next((key for key in figures[self.table] if key.lower() == self.key.lower()), None)

    def value(self, figures: Figures) -> float:
        return row_of(figures, self.table, self.key_in(figures) or self.key)[self.figure]


class Rule(NamedTuple):
    text: str
    expression: ads.Value  # over the attributes Figure0, Figure1...
    reads: tuple[Reference, ...]

    def _result(self, values: list[float]) -> object:
        """Counts are given as reals too, or `all.failed / all.jobs` would be rounded down to 0."""
        return evaluate(self.expression, {f"Figure{n}": float(value) for n, value in enumerate(values)})

    def holds(self, figures: Figures) -> bool:
        return self._result([reference.value(figures) for reference in self.reads]) is True

    def saw(self, figures: Figures) -> str:
        """Return the figures that the rule read, in words."""
        return ", ".join(f"{reference.text} is {reference.value(figures):.10g}" for reference in self.reads)

    def has_meaning(self, figures: Figures) -> bool:
        """Return whether the figures have every row that the rule names, and make it true or false."""
        result = self._result([reference.value(figures) for reference in self.reads])
        return isinstance(result, bool) and all(one.key_in(figures) is not None for one in self.reads)

    def require_meaning(self, *runs: Figures) -> None:
        """Raise BadInput if no run has a row that the rule names, or in none it is true or false."""
        for reference in self.reads:
            if all(reference.key_in(figures) is None for figures in runs):
                cause = f"the run has no {_NOUNS[reference.table]} {reference.key!r}"
                raise _refusal(self.text, f"{cause}; {did_you_mean(reference.key, runs[0][reference.table])}")
        results = [self._result([reference.value(figures) for reference in self.reads]) for figures in runs]
        if not any(isinstance(result, bool) for result in results):
            raise _refusal(self.text, f"it gives {results[0]}, not true or false, since {self.saw(runs[0])}")


def _refusal(text: str, cause: str) -> BadInput:
    return BadInput(f"the rule `{text}`: {cause}")


@functools.cache
def parse_rule(text: str) -> Rule:
    """Raises BadInput if the rule does not parse, names no figure or an unknown one, or is no condition."""
    reads: dict[str, Reference] = {}

    def replace(found: re.Match[str]) -> str:
        if not found["figure"]:
            return found[0]
        figure = found["figure"].lower()
        if figure not in EMPTY_ROW:
            raise _refusal(text, f"there is no figure {figure!r}; {did_you_mean(figure, EMPTY_ROW)}")
        key = "".join(filter(None, found.group("quoted", "indexed", "size", "bare")))
        reads.setdefault(found[0], Reference(found[0], (found["table"] or "all").lower(), key, figure))
        return f"Figure{list(reads).index(found[0])}"

    try:
        expression = ads.expr(_REFERENCE.sub(replace, text))
    except ads.ExpressionError:
        raise _refusal(text, "it is not a ClassAd expression, as `all.wait_max_s < 12 * 3600` is") from None
    known = {f"Figure{number}": 0 for number in range(len(reads))}
    if unknown := [name for _, name, value in references(expression, known) if value is None]:
        raise _refusal(text, f"{unknown[0]!r} names no figure; write {_FORMS}")
    if not reads:
        raise _refusal(text, f"it names no figure; write {_FORMS}")
    rule = Rule(text, expression, tuple(reads.values()))
    # Any figures will do to learn the result's type. These differ, so that none divides by zero.
    if not isinstance(rule._result([2.0**number + 0.1 for number in range(len(reads))]), bool):
        raise _refusal(text, "it is not true or false; compare the figure with a number")
    return rule
