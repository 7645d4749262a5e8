"""Finds values for the attributes that a job and a slot lack, with which the two would match.

The values are drawn from the literals of the expressions themselves, and HTCondor's own code judges each try.
"""

import itertools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from . import ads
from .ads import Ad, Value
from .analysis import operands
from .evaluation import evaluate, is_true, references

_LITERAL = re.compile(r'"((?:[^"\\]|\\.)*)"|(?<![\w.])(\d{1,15}(?:\.\d+)?)(?![\w.])')
_OWN_ATTRIBUTE = re.compile(r"(?:my\.)?([a-z_]\w*)", re.I)
_MOST_TRIES = 3000
_MOST_DEPTH = 30


class Condition(NamedTuple):
    """An expression that must be true. It stands in the job's ad, in the slot's, or in the negotiator."""

    text: str
    of_job: bool = False
    alone: bool = False  # it sees the slot and no job


class Supplied(NamedTuple):
    of_job: bool
    name: str
    value: Value
    reader: Condition  # the clause that asks for it


# Decides who gets a missing attribute. Its arguments are the clause, the attribute's name, and whether the
# clause looks for it in the job. It returns True for the job, False for the slot, and None for neither.
Chooser = Callable[[Condition, str, bool], bool | None]


def _values(texts: list[str]) -> list[Value]:
    values: list[Value] = []
    for text, number in _LITERAL.findall(" ".join(texts)):
        if number:
            value = float(number) if "." in number else int(number)
            values += [value, value + 1, value - 1]
        else:
            values += map(ads.string, [text, *re.findall(r"\w[\w.@-]*", text)[:3]])
    # In a comparison, numbers are tried first: true would satisfy `Capability < 8`, but is no real value.
    first = values[:30] if re.search("[<>]", texts[0]) else []
    ordered = (*first, True, *values[:30], False, 1, "any")
    return list({(type(value), value): value for value in ordered}.values())


class Supplier:
    def __init__(self, job: Ad, slot: Ad, now: float, choose: Chooser) -> None:
        self._ads, self._now, self._choose = {True: job, False: slot}, now, choose
        self._tries = 0

    def solve(self, conditions: list[Condition]) -> list[Supplied] | None:
        """Return attributes with which all the conditions hold, or None if none were found."""
        given: list[Supplied] | None = []
        kept: list[Condition] = []
        for condition in conditions:
            given = None if given is None else self._satisfy(condition, given, kept, 0)
        return given if given is not None and self._hold(conditions, given) else None

    def _sides(self, condition: Condition, given: list[Supplied]) -> tuple[Ad, Ad]:
        sides = {side: dict(ad) for side, ad in self._ads.items()}
        for one in given:
            ads.put(sides[one.of_job], one.name, one.value)
        return sides[condition.of_job], {} if condition.alone else sides[not condition.of_job]

    def _hold(self, conditions: list[Condition], given: list[Supplied]) -> bool:
        return all(
            is_true(evaluate(ads.expr(one.text), *self._sides(one, given), self._now)) for one in conditions
        )

    def _satisfy(
        self, condition: Condition, given: list[Supplied], kept: list[Condition], depth: int
    ) -> list[Supplied] | None:
        """`kept` are the clauses that hold so far, and must go on holding."""
        if self._hold([condition], given):
            kept.append(condition)
            return given
        if depth > _MOST_DEPTH:
            return None
        operator, parts = operands(condition.text)
        pieces = [condition._replace(text=part) for part in parts]
        if operator == "&&":
            found: list[Supplied] | None = given
            for piece in pieces:
                found = None if found is None else self._satisfy(piece, found, kept, depth + 1)
            return found
        if operator == "||":
            for piece in pieces:
                own = list(kept)
                if (found := self._satisfy(piece, given, own, depth + 1)) is not None:
                    kept[:] = own
                    return found
            return None
        ad, named = self._ads[condition.of_job], _OWN_ATTRIBUTE.fullmatch(parts[0])
        if named and (key := ads.find(ad, named[1])) and ads.is_expr(ad[key]):
            return self._satisfy(condition._replace(text=ads.unparse(ad[key])), given, kept, depth + 1)
        for found in self._changes(pieces[0], given):
            self._tries += 1
            if self._tries > _MOST_TRIES:
                break
            if self._hold([condition, *kept], found):
                kept.append(condition)
                return found
        return None

    def _changes(self, clause: Condition, given: list[Supplied]) -> Iterator[list[Supplied]]:
        """Yield each way to set one attribute that the clause reads, and then each way to set two."""
        reached = references(ads.expr(clause.text), *self._sides(clause, []))
        texts = [
            clause.text,
            *(ads.unparse(one.value) for one in reached if one.value is not None and ads.is_expr(one.value)),
        ]
        # Other attributes' values are worth a try too, for a clause that compares two.
        texts += [ads.unparse(one.value) for one in reached if one.value is not None]
        open_ = {
            (side, one.name.lower()): one.name
            for one in sorted(reached, key=lambda one: one.value is not None)
            if (side := self._choose(clause, one.name, clause.of_job != one.in_target)) is not None
        }
        for size in 1, 2:
            for keys in itertools.combinations(open_, size):
                others = [one for one in given if (one.of_job, one.name.lower()) not in keys]
                for values in itertools.product(_values(texts), repeat=size):
                    pairs = zip(keys, values, strict=True)
                    yield [*others, *(Supplied(key[0], open_[key], value, clause) for key, value in pairs)]
