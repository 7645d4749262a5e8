"""Operands whose types or units cannot agree.

Each term of an expression gets a type, from the table of attributes. What is not known agrees with anything.
"""

import math
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from . import catalog
from .terms import Term, terms_of

_BYTES = {"bytes": 1, "KiB": 2**10, "MiB": 2**20}
_NUMBERS = ("number", "count", "size", "ratio", "seconds", "date")
_NOUNS = {
    "text": "text",
    "boolean": "true or false",
    "number": "a number",
    "count": "a count",
    "size": "a size",
    "ratio": "a number",
    "seconds": "a length of time",
    "date": "a date, in seconds since 1970",
}
EQUALITIES = ("==", "!=", "=?=", "=!=")
ORDERINGS = ("<", "<=", ">", ">=")
_KEEP_TYPE = ("(", "+x", "debug(", "quantize(")
_ROUND = ("int(", "real(", "floor(", "ceiling(", "ceil(", "round(")
# A policy may allow some multiple of a request. These factors are past any such margin.
_MOST_MARGIN, _MOST_MARGIN_IN_ONE_UNIT = 32, 500
_HUGE_BYTES = {"KiB": 2**41 * 50, "MiB": 2**45 * 2}  # 100 TiB of disk, 64 TiB of memory
_EARLIEST_DATE = 10**8
_REASON = re.compile(r"\w*(hold|periodic|submit_requirement)\w*_reason")


class Flaw(NamedTuple):
    kind: str
    message: str
    mend: tuple[str, str] | None = None


class Operand(NamedTuple):
    type: str = ""  # a key of _NOUNS, or empty if unknown
    unit: str = ""  # of the attribute that a size was made from
    factor: float = 1  # by which that attribute was multiplied
    value: float | str | None = None  # of a constant
    attribute: str = ""  # in lower case and with no scope, if the term is nothing else

    @property
    def number(self) -> float | None:
        return self.value if isinstance(self.value, float) else None


def _of_unit(unit: str) -> Operand:
    return Operand("size", unit) if unit in _BYTES else Operand(unit)


def _leaf(text: str, custom: Mapping[str, str]) -> Operand:
    if text.startswith('"'):
        return Operand("text", value=text[1:-1])
    if text.lower() in ("true", "false"):
        return Operand("boolean")
    if re.fullmatch(r"(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", text, re.I):
        return Operand("number", value=float(text))
    name = re.sub(r"^(my|target)\s*\.\s*", "", text.lower())
    copied = re.sub(r"^machineattr(\w+?)\d+$", r"\1", name)
    unit = custom.get(name, catalog.keyed("operands", "attributes").get(copied, ""))
    return _of_unit(unit)._replace(attribute=name)


def type_of(text: str) -> str:
    """Return the type of a literal, such as a site's attribute has, or "" for any other expression."""
    terms = terms_of(text)
    operand = _leaf(text.strip(), {}) if len(terms) == 1 else Operand()
    return "" if operand.attribute else operand.type


def quoted(term: Term) -> str:
    line = " ".join(term.text.split())
    return f"`{line[:60]}...`" if len(line) > 60 else f"`{line}`"


def _enclosed(term: Term) -> str:
    return term.text if term.operator in ("", "*", "/") or term.operator.endswith("(") else f"({term.text})"


def _measure(term: Term, operand: Operand) -> str:
    factor = "" if operand.factor == 1 else f" times {operand.factor:g}"
    return f"{quoted(term)} is in {operand.unit}{factor}"


def _excess(one: Operand, other: Operand) -> int:
    """The power of 1024 by which the first size must be multiplied to be in the unit of the second."""
    ratio = math.log(_BYTES[one.unit] / _BYTES[other.unit]) - math.log(one.factor) + math.log(other.factor)
    margin = _MOST_MARGIN_IN_ONE_UNIT if one.unit == other.unit else _MOST_MARGIN
    return round(ratio / math.log(1024)) if abs(ratio) > math.log(margin) else 0


class Typed:
    """An expression with a type for each term.

    `custom` gives the types of the site's attributes, by lower-case name.
    """

    def __init__(self, text: str, custom: Mapping[str, str]) -> None:
        self.terms = terms_of(text)
        self.flaws: list[Flaw] = []
        self._operands: dict[int, Operand] = {}
        for term in self.terms:
            self._operands[id(term)] = self._combined(term) if term.operator else _leaf(term.text, custom)

    def __getitem__(self, term: Term) -> Operand:
        return self._operands[id(term)]

    def read_as(self, setting: str, is_condition: bool) -> Iterator[Flaw]:
        """Yield what is wrong with the expression as the value of `setting`, a lower-case knob or submit
        command.
        """
        if not self.terms:
            return
        whole = self.terms[-1]
        got = self[whole]
        if is_condition and got.type == "text":
            yield Flaw("operands", f"{quoted(whole)} is text, not a condition or a number")
        elif _REASON.fullmatch(setting) and got.type not in ("", "text"):
            yield Flaw("operands", f"{quoted(whole)} is {_NOUNS[got.type]}, but a reason must be text")
        if not (unit := catalog.keyed("operands", "settings").get(setting)):
            return
        wanted = _of_unit(unit)
        if got.type == wanted.type == "size" and (power := _excess(got, wanted)):
            mended = f"{_enclosed(whole)} {'*' if power > 0 else '/'} {1024 ** abs(power)}"
            message = f"{_measure(whole, got)}, but this is read as {unit}; write {mended}"
            yield Flaw("units", message, (whole.text, mended))
        elif 1 < (got.number or 0) <= int(catalog.keyed("operands", "tiny-settings").get(setting, 0)):
            yield Flaw("units", f"this is read as {unit}, so {quoted(whole)} means only {whole.text} {unit}")
        elif got.type == "date":
            yield Flaw("units", f"{quoted(whole)} is {_NOUNS['date']}, but this is read as {unit}")

    def _combined(self, term: Term) -> Operand:
        operator, parts = term.operator, [self[part] for part in term.parts]
        if operator in EQUALITIES + ORDERINGS:
            self.flaws += self._compared(term)
            return Operand("boolean")
        if operator in ("&&", "||", "!x"):
            self.flaws += self._not_conditions(term)
            return Operand("boolean")
        if operator in ("+", "-", "*", "/", "%"):
            return self._arithmetic(term)
        if parts and (operator in _KEEP_TYPE or (operator in _ROUND and parts[0].type in _NUMBERS)):
            return parts[0] if operator == "(" else parts[0]._replace(value=None, attribute="")
        if operator == "-x" and parts[0].number is not None:
            return Operand("number", value=-parts[0].number)
        if operator in ("ifthenelse(", "?:"):
            return self._either(term, term.parts[-2:])
        if operator in ("max(", "min(") and parts and term.parts[0].operator == "{":
            return self._either(term, term.parts[0].parts)
        return Operand(catalog.keyed("operands", "functions").get(operator.removesuffix("("), ""))

    def _either(self, term: Term, options: tuple[Term, ...]) -> Operand:
        """Return the type of a choice among options.

        A constant among them is taken to be in the unit of the others.
        """
        varying = [option for option in options if self[option].number is None] or list(options)
        if len(varying) == 2 and (flaws := list(self._sizes(term, *varying))):
            self.flaws += flaws
            return Operand()
        kinds = {self[option][:2] for option in varying}
        if len(kinds) != 1 or (len(varying) < len(options) and self[varying[0]].type not in _NUMBERS):
            return Operand()
        return self[varying[0]]._replace(value=None, attribute="")

    def _arithmetic(self, term: Term) -> Operand:
        left, right = (self[part] for part in term.parts)
        if texts := [part for part in term.parts if self[part].type == "text"]:
            advice = "; join text with strcat()" if term.operator == "+" else ""
            message = f"{quoted(texts[0])} is text, so {quoted(term)} is an error{advice}"
            self.flaws.append(Flaw("operands", message))
            return Operand()
        a, b = left.number, right.number
        if a is not None and b is not None:
            results = {"+": a + b, "-": a - b, "*": a * b, "/": a / b if b else None}
            return Operand("number", value=results.get(term.operator))
        if term.operator in "+-":
            return self._sum(term, left, right)
        if term.operator == "/" and left.type == right.type == "size" and left.unit != right.unit:
            factor = left.factor / right.factor * _BYTES[right.unit] / _BYTES[left.unit]
            return (
                Operand("ratio", f"{left.unit} per {right.unit}", factor)
                if 0 < factor < math.inf
                else Operand()
            )
        scaled, by = (right, a) if a and term.operator == "*" else (left, b)
        if term.operator == "%" or not by or by < 0:
            return Operand()
        factor = scaled.factor * by if term.operator == "*" else scaled.factor / by
        known = scaled.type in ("size", "seconds", "ratio") and 0 < factor < math.inf
        return Operand(scaled.type, scaled.unit, factor) if known else Operand()

    def _sum(self, term: Term, left: Operand, right: Operand) -> Operand:
        if flaws := list(self._sizes(term, *term.parts)):
            self.flaws += flaws
            return Operand()
        types = (left.type, right.type)
        if term.operator == "-" and types == ("date", "date"):
            return Operand("seconds")
        if term.operator == "-" and right.type == "date":
            return Operand()
        if types in (("date", "seconds"), ("seconds", "date")):
            return Operand("date")
        main, other = (left, right) if left.number is None else (right, left)
        small = other.number is not None and (main.type != "date" or abs(other.number) < _EARLIEST_DATE)
        if main.type in ("size", "seconds", "date") and (small or main.type == other.type != "date"):
            return main._replace(attribute="")
        return Operand()

    def _not_conditions(self, term: Term) -> Iterator[Flaw]:
        for part in term.parts:
            operand = self[part]
            if operand.type == "text" or operand.number not in (None, 0, 1):
                if term.operator == "!x":
                    advice = "; ! binds tighter than a comparison, so add parentheses"
                else:
                    advice = f"; each side of {term.operator} needs a comparison of its own"
                yield Flaw("operands", f"{quoted(part)} is {_NOUNS[operand.type]}, not a condition{advice}")

    def _sizes(self, term: Term, left: Term, right: Term) -> Iterator[Flaw]:
        if self[left].type == self[right].type == "size" and (power := _excess(self[left], self[right])):
            coarse = left if power > 0 else right
            scaled = f"{_enclosed(coarse)} * {1024 ** abs(power)}"
            at = term.text.find(left.text) if coarse is left else term.text.rfind(right.text)
            mended = term.text[:at] + scaled + term.text[at + len(coarse.text) :]
            message = f"{_measure(left, self[left])}, but {_measure(right, self[right])}; write {scaled}"
            yield Flaw("units", message, (term.text, mended))

    def _compared(self, term: Term) -> Iterator[Flaw]:
        yield from self._sizes(term, *term.parts)
        for one, other in term.parts, term.parts[::-1]:
            yield from self._mismatch(term, one, other)
            if self[other].number is not None:
                yield from self._odd_bound(term, one, other)
        if term.operator in ORDERINGS and term.parts[0].operator in ORDERINGS:
            message = f"{quoted(term)} compares true or false with a bound; join two comparisons with &&"
            yield Flaw("operands", message)

    def _mismatch(self, term: Term, one: Term, other: Term) -> Iterator[Flaw]:
        this, that = self[one], self[other]
        clash = f"{quoted(one)} is {_NOUNS.get(this.type)}, but {quoted(other)} is {_NOUNS.get(that.type)}"
        if this.attribute == "undefined" and term.operator in ("==", "!="):
            meant = "=?=" if term.operator == "==" else "=!="
            mended = f"{term.parts[0].text} {meant} {term.parts[1].text}"
            yield Flaw("operands", f"{quoted(term)} is always undefined; write {meant}", (term.text, mended))
        elif this.type == "text" and that.type not in ("", "text"):
            result = "never the same" if "=" in term.operator[2:] else "an error to compare"
            mend, advice = None, ""
            if isinstance(this.value, str) and type_of(this.value) in ("number", "boolean"):
                mend, advice = (term.text, term.text.replace(one.text, this.value)), "; leave out the quotes"
            yield Flaw("operands", f"{clash}, and these are {result}{advice}", mend)
        elif (this.type, that.type) == ("date", "seconds"):
            yield Flaw("units", f"{clash}; to measure an age, subtract a date from time()")
        elif (this.type == "size" and that.type in ("seconds", "date")) or (
            this.type == "count" and that.type in ("size", "date") and this.attribute and that.attribute
        ):
            yield Flaw("units", clash)

    def _odd_bound(self, term: Term, one: Term, bound: Term) -> Iterator[Flaw]:
        this, number = self[one], self[bound].number or 0
        if this.type == "date" and 1 < number < _EARLIEST_DATE:
            message = f"{quoted(one)} is {_NOUNS['date']}, but {quoted(bound)} is a length of time"
            if this.attribute not in ("", "currenttime"):
                age = f"(time() - {one.text})"
                mend = (term.text, term.text.replace(one.text, age, 1))
                yield Flaw("units", f"{message}; write {age}", mend)
            else:
                yield Flaw("units", f"{message}; to measure an age, subtract a date from time()")
        elif this.type == "ratio" and number > 0:
            if abs(math.log(number) - math.log(this.factor)) > math.log(_MOST_MARGIN_IN_ONE_UNIT / 2):
                yield Flaw("units", f"{quoted(one)} is in {this.unit}, so equal sizes give {this.factor:g}")
        elif this.type == "size" and this.attribute:
            size = number * _BYTES[this.unit]
            tiny = 1 < number <= int(catalog.keyed("operands", "tiny").get(this.attribute, 0))
            if tiny or size >= _HUGE_BYTES.get(this.unit, math.inf):
                meant = f"only {number:g} {this.unit}" if tiny else f"{size / 2**40:,.0f} TiB"
                yield Flaw("units", f"{_measure(one, this)}, so {quoted(bound)} means {meant}")
