"""Evaluation of expressions by HTCondor's classad2, on the virtual clock.

An expression's result depends only on the attributes that it can reach, so results are remembered by
those attributes' values: a thousand like jobs against a thousand like slots cost one real evaluation.
"""

import contextlib
import datetime
import enum
import functools
import os
import re
import time
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec

from . import user_maps
from .ads import MARK, SPELLING, Ad, Value, all_text, find, parse, unparse
from .bindings import classad2
from .guards import terms_of
from .nesting import HTCONDOR_DEPTH


class Special(enum.Enum):
    """The results UNDEFINED and ERROR. Unlike classad2's own, they are false in Python."""

    UNDEFINED = "undefined"
    ERROR = "error"

    def __bool__(self) -> bool:
        return False

    def __str__(self) -> str:
        return self.value


UNDEFINED, ERROR = Special.UNDEFINED, Special.ERROR
NO_AD: Ad = {}


class Reference(NamedTuple):
    """An attribute that an expression reaches. `value` is None where no ad defines it."""

    in_target: bool
    name: str
    value: Value | None


class _Plan(NamedTuple):
    text: str  # rewritten onto the virtual clock
    names: tuple[tuple[str, str], ...]  # (scope, name); the scope is "my", "target" or ""
    reads_clock: bool
    reads_anything: bool
    calls_map: bool
    reads_calendar: bool
    names_scope: bool


class _Reached(msgspec.Struct, gc=False):
    """All that an expression reaches in two ads."""

    seen: dict[tuple[bool, str], Any]  # by whether it is in the target, and name; None if no ad defines it
    reads_clock: bool
    absent: list[tuple[bool, str]]  # names that an ad lacks, and that another ad might spell its own way
    result: Any = None  # once it is known, unless it can change


_STRING = r'"(?:[^"\\]|\\.)*"'
_NAME = re.compile(rf"{_STRING}|\d[\w.]*|(?:(my|target)\s*\.\s*)?([a-z_]\w*)(\s*\()?", re.I)
_CLOCK_CALL = re.compile(
    rf"{_STRING}|\b(time|currentTime|dayTime|absTime|formatTime|random)\s*\(\s*(\))?", re.I
)
_KEYWORDS = frozenset({"true", "false", "undefined", "error", "is", "isnt", "my", "target"})
_WITHOUT_ARGUMENTS = {
    "time": "CurrentTime",
    "currenttime": "absTime(CurrentTime)",
    "daytime": "relTime(CurrentTime % 86400)",
    "abstime": "absTime(CurrentTime)",
    "formattime": "formatTime(CurrentTime)",
    "random": "_Random",
}
_CALENDAR = re.compile(r"(abs|format|split)Time", re.I)
_USER_MAP = re.compile(r"userMap\s*\(", re.I)
_SCOPE = re.compile(r"\b(my|target|other|parent|root|self|toplevel|eval\w*)\b", re.I)
_NUMBERS = (int, float)
_LITERALS = (bool, int, float, str)
_MOST_NESTED = 200  # lists within a result
_MAX_RESULTS = 25_000
_results: dict[tuple[Any, ...], Any] = {}
_MAX_REACHES = 10_000
_reaches: dict[tuple[Any, ...], _Reached] = {}  # by the expression, some names, and their values in both ads
_last_names: dict[str, tuple[str, ...]] = {}  # by expression: the names that it reached last time


def _on_virtual_clock(text: str) -> str:
    def replace(call: re.Match[str]) -> str:
        if not call[1]:
            return call[0]
        if call[2]:
            return _WITHOUT_ARGUMENTS[call[1].lower()]
        return "\0(" if call[1].lower() == "random" else call[0]

    text = _CLOCK_CALL.sub(replace, text)
    while (start := text.rfind("\0(")) >= 0:
        depth = 0
        for token in re.compile(rf"{_STRING}|[()]").finditer(text, start):
            depth += {"(": 1, ")": -1}.get(token[0], 0)
            if depth == 0:
                break
        limit = text[start + 1 : token.end()]
        draw = f"(isInteger{limit} ? int(_Random * {limit}) : _Random * {limit})"
        text = text[:start] + draw + text[token.end() :]
    return text


@functools.lru_cache(maxsize=8192)
def _plan(value: str) -> _Plan:
    text = _on_virtual_clock(unparse(value))
    names: dict[tuple[str, str], None] = {}
    clock = anything = False
    for scope, name, call in _NAME.findall(text):
        lower = name.lower()
        if call:
            anything |= lower == "eval"
        elif lower == "currenttime":
            clock = True
        elif lower == "_random":
            # The result of random() depends on the time, the job and the slot, and on nothing else.
            clock = True
            names["", "GlobalJobId"] = names["", "Name"] = None
        elif name and lower not in _KEYWORDS:
            names[scope.lower(), SPELLING.get(lower, name)] = None
    uses = (pattern.search(text) is not None for pattern in (_USER_MAP, _CALENDAR, _SCOPE))
    return _Plan(text, tuple(names), clock or anything, anything, *uses)


def _reach(
    value: str,
    near: Ad,
    far: Ad,
    flipped: bool,
    seen: dict[tuple[bool, str], Any],
    room: int = HTCONDOR_DEPTH,
) -> bool:
    """Put in `seen` the attributes that an expression in `near` reaches. True if it reads the clock."""
    plan = _plan(value)
    names, clock = plan.names, plan.reads_clock
    if plan.reads_anything:
        names = (*(("my", name) for name in near), *(("target", name) for name in far))
    for scope, name in names:
        if scope != "target" and (key := name if name in near else find(near, name)):
            side, found = flipped, near[key]
        elif scope != "my" and (key := name if name in far else find(far, name)):
            side, found = not flipped, far[key]
        else:
            seen[flipped != (scope == "target"), name] = None
            continue
        if type(found) is str and found.startswith(MARK) and (side, key) not in seen and room:
            seen[side, key] = found
            if side == flipped:
                clock |= _reach(found, near, far, side, seen, room - 1)
            else:
                clock |= _reach(found, far, near, side, seen, room - 1)
        else:
            seen[side, key] = found
    return clock


def _reached(value: str, my: Ad, target: Ad) -> _Reached:
    """Follow the expression's references, unless these ads agree with an earlier pair in all that it read."""
    names = _last_names.get(value, ())
    values = (*map(my.get, names), *map(target.get, names)) if target else (*map(my.get, names),)
    # The types are in the key because 1, 1.0 and True are equal in Python and not in ClassAds.
    if (reached := _reaches.get((value, names, values, *map(type, values)))) is None:
        return _reach_anew(value, my, target)
    for in_target, name in reached.absent:
        if find(target if in_target else my, name) is not None:
            return _reach_anew(value, my, target)
    return reached


def _reach_anew(value: str, my: Ad, target: Ad) -> _Reached:
    seen: dict[tuple[bool, str], Any] = {}
    reached = _Reached(seen, _reach(value, my, target, False, seen), [])
    if reached.reads_clock and "eval" in all_text([value, *seen.values()]).lower():
        return reached  # eval() reaches whatever the ads have
    spellings = {name: None for _, name in seen}
    for name in [name for name in spellings if name.lower() not in SPELLING]:
        for in_target, ad in (False, my), (True, target):
            if (key := find(ad, name)) is None:
                reached.absent.append((in_target, name))
            else:
                spellings[key] = None
    if reached.reads_clock and is_ruled_out(value, my, target):
        reached.result = False
    if len(_reaches) >= _MAX_REACHES:
        _reaches.clear()
        _last_names.clear()
    _last_names[value] = names = tuple(spellings)
    values = (*map(my.get, names), *map(target.get, names)) if target else (*map(my.get, names),)
    _reaches[value, names, values, *map(type, values)] = reached
    return reached


def references(value: Value, my: Ad, target: Ad = NO_AD) -> list[Reference]:
    """Every attribute that the expression can reach, directly or through another."""
    if type(value) is not str or not value.startswith(MARK):
        return []
    return [Reference(side, name, found) for (side, name), found in _reached(value, my, target).seen.items()]


def reads_clock(value: Value, my: Ad, target: Ad = NO_AD) -> bool:
    return type(value) is str and value.startswith(MARK) and _reached(value, my, target).reads_clock


def is_ruled_out(value: Value, my: Ad, target: Ad = NO_AD) -> bool:
    """Whether the expression is `a && b`, where `a` is false whatever the time and whoever asks."""
    if type(value) is not str or not value.startswith(MARK) or len(terms := terms_of(value)) < 2:
        return False
    guard = terms[0]
    if type(guard) is not str or not guard.startswith(MARK):
        return guard is False
    reached = _reached(guard, my, target)
    if reached.reads_clock:
        return False
    if reached.result is None and _calls_map(guard, reached):
        return False
    return evaluate(guard, my, target) is False


def evaluate(value: Value, my: Ad, target: Ad = NO_AD, now: float = 0) -> Any:
    """Return a literal, a tuple for a list, a dict for an ad, UNDEFINED or ERROR. `now` is Unix time."""
    if type(value) is not str or not value.startswith(MARK):
        return value
    reached = _reached(value, my, target)
    return _result_at(value, reached, now) if reached.result is None else reached.result


def over_time(value: Value, my: Ad, target: Ad = NO_AD) -> Callable[[float], Any]:
    """Return the function that evaluates the expression at any Unix time, on the ads as they are now."""
    if type(value) is not str or not value.startswith(MARK):
        return lambda now: value
    return functools.partial(_result_at, value, _reached(value, my, target))


def _result_at(value: str, reached: _Reached, now: float) -> Any:
    seen, second = reached.seen, int(now) if reached.reads_clock else 0
    key = (value, second, *seen.items(), *map(type, seen.values()))
    if (result := _results.get(key)) is not None:
        if not reached.reads_clock:
            reached.result = result
        return result
    if len(_results) >= _MAX_RESULTS:
        _results.clear()
    if mapped := _calls_map(value, reached):
        user_maps.load()
    try:
        result = _really_evaluate(value, seen, second)
    except (classad2().ClassAdException, ValueError, OverflowError, RecursionError):
        # Too deep for HTCondor too, a list that holds itself, half of a UTF-8 character, or no real date.
        result = ERROR
    if not mapped:  # each daemon has its own maps
        _results[key] = result
    return result


def _calls_map(value: str, reached: _Reached) -> bool:
    for found in reached.seen.values():
        if type(found) is str and "(" in found and _USER_MAP.search(found):  # eval() may read a plain string
            return True
    return _plan(value).calls_map


class _Native:
    """An expression and the two ads as classad2 holds them. They serve again where only literals differ."""

    def __init__(self, value: str, seen: dict[tuple[bool, str], Any]) -> None:
        classad, plans = classad2(), [_plan(value)]
        self.sides: tuple[Any, ...] = classad.ClassAd(), classad.ClassAd()
        self.literals: dict[tuple[bool, str], Any] = {}
        for (side, name), found in seen.items():
            if type(found) is str and found.startswith(MARK):
                plans.append(_plan(found))
                self.sides[side][name] = parse(plans[-1].text, limited=False)
            elif found is not None:
                self.literals[side, name] = None
        if not (any(side for side, _ in seen) or any(plan.names_scope for plan in plans)):
            self.sides = self.sides[:1]  # pairing two ads takes ten times as long as a plain evaluation
        self.reads_calendar = any(plan.reads_calendar for plan in plans)
        self.draws = any("_Random" in plan.text for plan in plans)
        self.tree = parse(plans[0].text, limited=False)

    def fill(self, seen: dict[tuple[bool, str], Any]) -> None:
        for key, held in self.literals.items():
            if (found := seen[key]) != held or type(found) is not type(held) or not found:  # 0.0 == -0.0
                self.literals[key] = found
                # A daemon may have rounded a user's huge real number to an integer that no ClassAd can hold.
                huge = type(found) is int and abs(found) >= 2**63
                self.sides[key[0]][key[1]] = float(found) if huge else found


_MAX_NATIVES = 256
_natives: dict[tuple[Any, ...], _Native] = {}


def _really_evaluate(value: str, seen: dict[tuple[bool, str], Any], second: int) -> Any:
    shape = [one if type(one) is str and one.startswith(MARK) else one is None for one in seen.values()]
    # It is taken out while in use, so that neither an error nor another thread finds it half filled.
    native = _natives.pop(key := (value, not second, *seen, *shape), None) or _Native(value, seen)
    native.fill(seen)
    sides = native.sides
    for ad in sides if second else ():
        ad["CurrentTime"] = second
        if native.draws:
            ad["_Random"] = zlib.crc32(repr((value, second, seen)).encode()) / 2**32
    with _in_utc() if native.reads_calendar else contextlib.nullcontext():
        result = _plain(native.tree.eval(*sides), sides)
    if len(_natives) >= _MAX_NATIVES:
        _natives.clear()
    _natives[key] = native
    return result


@contextlib.contextmanager
def _in_utc() -> Iterator[None]:
    saved = os.environ.get("TZ")
    os.environ["TZ"] = "UTC"
    time.tzset()
    try:
        yield
    finally:
        if saved is None:
            del os.environ["TZ"]
        else:
            os.environ["TZ"] = saved
        time.tzset()


def _plain(result: Any, sides: tuple[Any, ...], room: int = _MOST_NESTED) -> Any:
    if type(result) in _LITERALS and room:
        return result
    classad = classad2()
    if not room:
        raise RecursionError  # classad2 crashes if Python's own limit is reached inside it
    if isinstance(result, classad.Value):
        return UNDEFINED if result is classad.Value.Undefined else ERROR
    if isinstance(result, classad.ExprTree):
        return _plain(result.eval(*sides), sides, room - 1)
    if isinstance(result, datetime.datetime):
        return int(result.timestamp())
    if isinstance(result, list):
        return tuple(_plain(item, sides, room - 1) for item in result)
    if isinstance(result, classad.ClassAd):
        return {name: _plain(result[name], sides, room - 1) for name in sorted(result)}
    return result


def attribute(ad: Ad, name: str, target: Ad = NO_AD, now: float = 0) -> Any:
    """The value of one of the ad's attributes."""
    key = name if name in ad else find(ad, name)
    if key is None:
        return UNDEFINED
    value = ad[key]
    return evaluate(value, ad, target, now) if type(value) is str else value


def is_true(result: Any) -> bool:
    """Whether HTCondor takes the result for true: it is true, or a number other than zero."""
    return isinstance(result, _NUMBERS) and result != 0


def number(result: Any, default: float = 0) -> float:
    """Return the result if it is a finite number, and otherwise the default."""
    if type(result) is int:
        return result
    return result if isinstance(result, _NUMBERS) and result - result == 0 else default


def accepts(ad: Ad, other: Ad, now: float) -> bool:
    """Whether the ad's Requirements hold of the other ad."""
    return is_true(attribute(ad, "Requirements", other, now))


def matches(job: Ad, slot: Ad, now: float) -> bool:
    return accepts(job, slot, now) and accepts(slot, job, now)
