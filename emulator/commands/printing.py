"""The formats that the user chooses in every query command: -long, -json, -format and -autoformat."""

import functools
import math
import re
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from ..classads import ads
from ..classads.ads import Ad, Value
from ..classads.bindings import classad2
from ..classads.evaluation import attribute, evaluate, number
from .options import UNTIL_NEXT_OPTION, Arguments, Option

AUTOFORMAT = (
    Option("af", 2, UNTIL_NEXT_OPTION, "autoformat", ",ngtlVroTYhj"),
    Option("autoformat", 5, UNTIL_NEXT_OPTION, modifiers=",ngtlVroTYhj"),
)
FORMATS = (
    *AUTOFORMAT,
    Option("attributes", 2, 1),
    Option("format", 1, 2),
    Option("json", 2),
    Option("long", 1),
)

_CONVERSION = re.compile(r"%%|%([-+ #0]*)(\d{0,4})((?:\.\d{0,3})?)(?:hh?|ll?|L)?(.?)", re.S)
_ESCAPES = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
# HTCondor sizes a column by its strings and numbers only. Cells like these do not count.
_UNMEASURED = re.compile(r"undefined|error|true|false|\{ .* \}|\[ .* \]")
_NAME = re.compile(r"[A-Za-z_]\w*")


def amount(ad: Ad, name: str, unset: float = 0) -> float:
    """Return an attribute as a finite number, or `unset`. A user can set an attribute to any value."""
    result = number(attribute(ad, name), unset)
    return result if math.isfinite(result) else unset


def date(seconds: float) -> str:
    """Format a Unix time for a table, in UTC, which is the time zone of the pool's hosts."""
    if not 0 <= seconds < 2**40:
        return "    ???    "
    moment = time.gmtime(seconds)
    return f"{moment.tm_mon:2}/{moment.tm_mday:<2} {moment.tm_hour:02}:{moment.tm_min:02}"


def duration(seconds: float) -> str:
    minutes, second = divmod(int(max(0, min(seconds, 2**62))), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours // 24:3}+{hours % 24:02}:{minute:02}:{second:02}"


def shown(result: Any) -> str:
    """Format the result of an expression in the old ClassAd syntax."""
    if isinstance(result, tuple):
        return "{ " + ",".join(map(shown, result)) + " }"
    if isinstance(result, dict):
        return "[ " + "; ".join(f"{name} = {shown(value)}" for name, value in result.items()) + " ]"
    if isinstance(result, float):
        text = f"{result:.16G}"
        return f'real("{text}")' if "N" in text else text if set(text) & {".", "E"} else text + ".0"
    if isinstance(result, str):
        return ads.quote(result)
    return str(result).lower() if isinstance(result, bool) else str(result)


def _as_whole(result: float) -> int:
    return int(max(-(2**63), min(result, 2**63 - 1)))


class _Field(NamedTuple):
    """An expression with the printf format that prints it. HTCondor allows one conversion in a format."""

    before: str
    flags: str
    width: str
    precision: str
    letter: str
    after: str
    text: str
    value: Value

    def render(self, ad: Ad, now: int) -> str:
        """A value that does not suit the conversion prints nothing, not even the text around it."""
        converted = self._convert(ad, now) if self.letter else ""
        bare = converted is None or self.letter in ("T", "Y")
        whole = (converted or "") if bare else f"{self.before}{converted}{self.after}"
        return f"%{'-' * ('-' in self.flags)}{self.width}s" % whole

    def _convert(self, ad: Ad, now: int) -> str | None:
        letter, spec = self.letter, f"%{self.flags}{self.width}{self.precision}"
        key = ads.find(ad, self.text)
        result = evaluate(self.value if key is None else ad[key], ad, now=now)
        if letter in "rR" or (letter == "s" and key and not isinstance(result, str)):
            unset = "undefined" if _NAME.fullmatch(self.text) else ads.pretty(self.value)
            return f"{spec}s" % (unset if key is None else ads.pretty(ad[key]))
        if letter in "svV":
            bare = isinstance(result, str) and letter != "V"
            return None if letter == "s" and not bare else f"{spec}s" % (result if bare else shown(result))
        if not isinstance(result, int | float):
            return None
        if letter in "TY":
            return duration(result) if letter == "T" else date(result)
        return f"{spec}{letter}" % (result if letter in "eEfgG" else _as_whole(result))


def _field(arguments: Arguments, form: str, text: str) -> _Field:
    form = re.sub(r"\\([abfnrtv\\'\"?])", lambda escape: _ESCAPES.get(escape[1], escape[1]), form)
    value = arguments.expression(text)
    found = [conversion for conversion in _CONVERSION.finditer(form) if conversion[0] != "%%"]
    if not found:
        return _Field(form, "", "", "", "", "", text, value)
    flags, width, precision, letter = found[0].groups()
    if len(found) > 1 or not letter or letter not in "diouxXeEfgGsvVrRTY":
        raise arguments.refuse(f"-format takes one conversion, of %d %f %g %e %x %s %v %V %r %T %Y: {form!r}")
    before, after = (part.replace("%%", "%") for part in (form[: found[0].start()], form[found[0].end() :]))
    return _Field(before, flags, width, precision, letter, after, text, value)


def job_id(ad: Ad) -> str:
    return f"{ad['ClusterId']}.{ad['ProcId']}" if "ClusterId" in ad else str(ad.get("JobId", ""))


class Printer:
    """Prints ads in the format that the options ask for. Raises BadInput for a bad format.

    `chosen` is false if no format was asked for. The command then prints its own table.
    """

    def __init__(self, arguments: Arguments) -> None:
        self.whole = "jsonl" if "jsonl" in arguments else "json" if "json" in arguments else ""
        self.whole = self.whole or "long" * ("long" in arguments)
        self._attributes = re.findall(r"[^\s,]+", " ".join(arguments.every("attributes")))
        self._cells: list[Callable[[Ad, int], str]] = []
        self._headings: list[str] = []
        self._row_start = self._between = self._row_end = ""
        for given in arguments.given:
            if given.name == "format":
                self._cells.append(_field(arguments, *given.values).render)
            elif given.name == "autoformat":
                self._add_autoformat(arguments, given.values, given.modifiers)
        self.chosen = bool(self.whole or self._cells)

    def _add_autoformat(self, arguments: Arguments, texts: Sequence[str], modifiers: str) -> None:
        ending = [letter for letter in modifiers if letter in ",n"][-1:]
        opening = [letter for letter in modifiers if letter in "gt"][-1:]
        self._between = "".join({",": ",", "n": "\n"}[letter] for letter in ending)
        self._between += {"g": "", "t": "\t"}[opening[0]] if opening else " "
        self._row_start, self._row_end = "\n" * ("g" in modifiers), "\n"
        headed = "h" in modifiers or bool(self._headings)
        labelled = "l" in modifiers
        if "j" in modifiers:
            self._cells.append(lambda ad, now: "ID = " * labelled + job_id(ad))
        letter = next((letter for letter in "roVYT" if letter in modifiers), "v").replace("o", "r")
        for text in texts:
            label = f"{text} = " if labelled and not headed else ""
            self._cells.append(_Field(label, "", "", "", letter, "", text, arguments.expression(text)).render)
        if headed:
            self._headings += [" ID"] * ("j" in modifiers) + list(texts)

    def text(self, found: Sequence[Ad], now: int, streamed: bool = False) -> str:
        """Format the ads. With `streamed`, columns widen row by row, as if each ad came separately."""
        if self.whole == "long":
            return "".join(f"{text}\n" for ad in self._projected(found) if (text := ads.long_form(ad)))
        if self.whole == "jsonl":
            return "".join(re.sub(r"\n *", "", _json(ad)) + "\n" for ad in self._projected(found))
        if self.whole:
            listed = ",\n".join(_json(ad) + "\n" for ad in self._projected(found))
            return f"[\n{listed}]\n" if listed or streamed else ""
        rows = [[cell(ad, now) for cell in self._cells] for ad in found]
        if self._headings:
            rows = self._aligned(rows, streamed)
        return "".join(self._row_start + self._between.join(row) + self._row_end for row in rows)

    def _aligned(self, rows: list[list[str]], streamed: bool) -> list[list[str]]:
        headings = self._headings + [""] * (len(self._cells) - len(self._headings))
        widths = list(map(len, headings))
        for row in () if streamed else rows:
            measured = (0 if _UNMEASURED.fullmatch(cell) else len(cell) for cell in row)
            widths = list(map(max, widths, measured))
        aligned = []
        for row in headings, *rows:
            widths = list(map(max, widths, map(len, row)))
            aligned.append(list(map(str.ljust, row, widths)))
        return aligned

    def _projected(self, found: Iterable[Ad]) -> Iterable[Ad]:
        if not self._attributes:
            return found
        return ({name: ad[key] for name in self._attributes if (key := ads.find(ad, name))} for ad in found)


def _json(ad: Ad) -> str:
    return "{\n" + ",\n".join(_json_member(name, ad[name]) for name in sorted(ad, key=str.lower)) + "\n}"


@functools.lru_cache(maxsize=4096, typed=True)
def _json_member(name: str, value: Value) -> str:
    """Format one attribute as JSON. The tools sort attributes, and classad2 cannot print an ad sorted."""
    tree = ads.parse(ads.unparse(value)) if ads.is_expr(value) else value
    return str(classad2().ClassAd({name: tree}).printJson()).strip()[2:-2]
