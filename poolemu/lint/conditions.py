"""Comparisons that can never hold, or never fail, and attributes that are looked for in the wrong ad."""

import math
import re
from collections.abc import Container, Iterator

from . import catalog
from .operands import EQUALITIES, ORDERINGS, Flaw, Typed, quoted
from .terms import Term

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_HELD = 5
# RANK is left out, since it is also a submit command, with the two ads the other way round.
_SLOT_KNOB = re.compile(r"(slot_type_\d+_)?(start|suspend|continue|preempt|kill|want_(hold|suspend|vacate))")
_JOB_POLICY = re.compile(
    r"(system_)?periodic_(hold|release|remove|vacate)\w*|on_exit_\w+|submit_requirement_\w+"
)
_JOB_REQUIREMENTS = re.compile(r"requirements|append_req\w+")


def _test(typed: Typed, term: Term) -> tuple[str, str, float | str] | None:
    """If the term compares an attribute with a constant, return the attribute as written, the operator and
    the constant.
    """
    if term.operator in EQUALITIES + ORDERINGS:
        for operator, (one, other) in (
            (term.operator, term.parts),
            (_MIRRORED.get(term.operator, term.operator), term.parts[::-1]),
        ):
            if typed[one].attribute and (value := typed[other].value) is not None:
                return one.text.strip("() "), operator, value
    return None


def _span(operator: str, value: float) -> tuple[float, float]:
    """Return the least and the greatest number that pass the comparison."""
    low = {">": math.nextafter(value, math.inf), ">=": value, "==": value, "=?=": value}
    high = {"<": math.nextafter(value, -math.inf), "<=": value, "==": value, "=?=": value}
    return low.get(operator, -math.inf), high.get(operator, math.inf)


def _exclude(one: tuple[str, float | str], other: tuple[str, float | str]) -> bool:
    """Whether no value passes both tests."""
    if isinstance(one[1], float) and isinstance(other[1], float):
        lows, highs = zip(_span(one[0], one[1]), _span(other[0], other[1]), strict=True)
        return bool(max(lows) > min(highs))
    return {one[0], other[0]} <= {"==", "=?="} and str(one[1]).lower() != str(other[1]).lower()


def _joined(whole: Term, operator: str) -> list[Term]:
    """The terms that a chain of one operator joins."""
    found, pending = [], [whole]
    while pending:
        term = pending.pop()
        if term.operator in (operator, "("):
            pending += term.parts[::-1]
        else:
            found.append(term)
    return found


def _clash(typed: Typed, chain: Term) -> Flaw | None:
    """Find two tests of one attribute that no value passes together (&&), or that no value fails together
    (||).
    """
    seen: dict[str, tuple[Term, tuple[str, float | str]]] = {}
    for term in _joined(chain, chain.operator):
        if test := _test(typed, term):
            name, operator, value = test
            if chain.operator == "||":
                operator = {"!=": "==", "=!=": "=?="}.get(operator, "")
            earlier = seen.setdefault(name.lower(), (term, (operator, value)))
            if _exclude(earlier[1], (operator, value)):
                both, other = ("true", "||") if chain.operator == "&&" else ("false", "&&")
                message = f"{quoted(earlier[0])} and {quoted(term)} are never both {both}"
                return Flaw("impossible", f"{message}; did you mean {other}?")
    return None


def _no_such_value(term: Term, name: str, operator: str, value: float | str) -> Iterator[Flaw]:
    tables = catalog.table("operands")
    plain = name.rpartition(".")[2].strip().lower()
    choices = next((values for key, values in tables["choices"].items() if key.lower() == plain), None)
    span = next((values for key, values in tables["spans"].items() if key.lower() == plain), None)
    if choices and isinstance(value, str) and operator in EQUALITIES and value not in choices:
        same = next((choice for choice in choices if choice.lower() == value.lower()), None)
        if same is None or operator in ("=?=", "=!="):
            near = same or catalog.nearest(value, choices)
            advice = f'did you mean "{near}"?' if near else f"it is one of {', '.join(choices)}"
            case = f"{operator} minds the letter case, and " if same else ""
            mend = (term.text, term.text.replace(f'"{value}"', f'"{near}"')) if near else None
            yield Flaw("impossible", f'{case}{name} is never "{value}"; {advice}', mend)
    elif span and isinstance(value, float):
        low, high = _span(operator, value)
        if low > span[1] or high < span[0]:
            yield Flaw("impossible", f"{quoted(term)} is never true: {name} is {span[0]} to {span[1]}")


def _wrong_status(typed: Typed, setting: str) -> Iterator[Flaw]:
    """The schedd tries release policies only on held jobs, and hold policies only on the others."""
    policy = re.fullmatch(r"(?:system_)?periodic_(hold|release)(?!\w*_(?:reason|subcode)$)\w*", setting)
    for term in _joined(typed.terms[-1], "&&") if policy else ():
        test = _test(typed, term)
        if policy and test and test[0].lower().endswith("jobstatus") and "last" not in test[0].lower():
            if policy[1] == "release" and test[1] in ("==", "=?=") and test[2] != _HELD:
                yield Flaw("impossible", f"{quoted(term)} is never true of a held job, whose JobStatus is 5")
            elif policy[1] == "hold" and test[1] in ("==", "=?=") and test[2] == _HELD:
                yield Flaw("impossible", f"{quoted(term)} is true only of a job that is held already")


def _wrong_ad(term: Term, setting: str, defined: Container[str]) -> Iterator[Flaw]:
    scope, _, name = "".join(term.text.split()).rpartition(".")
    owner = catalog.keyed("operands", "only").get(name.lower())
    if not owner or name.lower() in defined or scope.lower() not in ("", "my", "target"):
        return
    if _JOB_POLICY.fullmatch(setting):
        if owner == "slot" and not scope:
            asked = f"; did you mean Request{name}?" if name.lower() in ("cpus", "memory", "disk") else ""
            message = f"the attribute {name} is a slot's, and this is evaluated in the job's ad{asked}"
            yield Flaw("undefined-attribute", message, (name, f"Request{name}") if asked else None)
        return
    mine = "job" if _JOB_REQUIREMENTS.fullmatch(setting) else "slot"
    if scope and (mine == "job" or _SLOT_KNOB.fullmatch(setting)):
        right = "MY" if owner == mine else "TARGET"
        if scope.upper() != right:
            other = "job" if owner == "slot" else "slot"
            message = f"the attribute {name} is a {owner}'s, and {scope} is the {other} here"
            mended = f"{right}.{name}"
            yield Flaw("undefined-attribute", f"{message}; write {mended}", (term.text, mended))


def flaws(typed: Typed, setting: str, defined: Container[str]) -> Iterator[Flaw]:
    """Yield the flaws of one expression.

    `setting` is its knob or submit command, and `defined` holds the site's attributes. All are in lower case.
    """
    inner = {id(part) for term in typed.terms for part in term.parts if part.operator == term.operator}
    for term in typed.terms:
        if not term.operator:
            yield from _wrong_ad(term, setting, defined)
        elif test := _test(typed, term):
            if typed[term.parts[0]].attribute not in defined:
                yield from _no_such_value(term, *test)
        elif term.operator in ("&&", "||") and id(term) not in inner and (clash := _clash(typed, term)):
            yield clash
    if typed.terms:
        yield from _wrong_status(typed, setting)
