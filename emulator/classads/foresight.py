"""When a policy's result can next change if only the clock moves, so that a daemon need not poll until then.

The clock usually enters a policy as `time() - something > limit`. Such a comparison changes at most once, so
bisection finds when. For any other use of the clock nothing is foreseen, and the policy is polled.
"""

import functools
import math
import re
from collections.abc import Iterable

from . import ads
from .ads import Ad, Value
from .evaluation import is_ruled_out, over_time, reads_clock, references

MAX_STEPS = 2**20
_TOKEN = re.compile(
    r'"(?:[^"\\]|\\.)*"|(?:time\s*\(\s*\))|\d[\d.]*(?:e[-+]?\d+)?|[a-z_][\w.]*\s*\(?|=[?!]=|[<>=!]=|&&|\|\||<<|>>+|\S',
    re.I,
)
_CLOCK = re.compile(r"time\s*\(\s*\)|((my|target)\.)?currenttime\s*", re.I)
_HIDDEN_CLOCK = re.compile(r"(currenttime|daytime|abstime|formattime|random|eval)\s*\(", re.I)
_ORDER = ("<", "<=", ">", ">=")
_LOOSER = ("&&", "||", "?", ":", ",", "==", "!=", "=?=", "=!=", "is", "isnt", "&", "|", "^")
# Brackets and functions whose result never falls when their argument rises.
_MONOTONE = re.compile(r"(int|real|floor|ceiling|round|ifthenelse)?\s*\(", re.I)
_MAX_TOKENS = 5000

Definitions = tuple[tuple[str, str], ...]


def _expanded(text: str, definitions: dict[str, str], depth: int = 0) -> list[str] | None:
    """Split the text into tokens, writing out each attribute that reads the clock. None if that fails."""
    tokens: list[str] = []
    for token in _TOKEN.findall(text):
        name = token.strip().lower().rpartition(".")[2]
        if _HIDDEN_CLOCK.fullmatch(token) or depth > 20 or len(tokens) > _MAX_TOKENS:
            return None
        if name not in definitions or token.startswith('"'):
            tokens.append(token.strip())
        elif (
            token.lower().startswith("target.")
            or (inner := _expanded(definitions[name], definitions, depth + 1)) is None
        ):
            return None
        else:
            tokens += "(", *inner, ")"
    return tokens


def _span(tokens: list[str], start: int, end: int) -> tuple[int, int, list[str]]:
    """Widen a range up to a bracket or a looser operator than `<`, and list the tokens at its own depth."""
    found = []
    for step in -1, 1:
        depth, at = 0, start - 1 if step < 0 else end
        while 0 <= at < len(tokens):
            token = tokens[at]
            depth += step * (token[-1] in "({[") - step * (token in ")}]")
            if depth < 0 or (depth == 0 and token.lower() in _LOOSER):
                break
            if depth == 0:
                found.append(token)
            at += step
        start, end = (at + 1, end) if step < 0 else (start, at)
    return start, end, found


def _comparison_around(tokens: list[str], at: int) -> str | None:
    start, end = at, at + 1
    while True:
        divides = tokens[start - 1 : start] == ["/"]
        start, end, found = _span(tokens, start, end)
        if divides or any(token in ("%", "<<", ">>", ">>>", "!") for token in found):
            return None
        if comparisons := [token for token in found if token in _ORDER]:
            alone = len(comparisons) == 1 and sum(map(bool, map(_CLOCK.fullmatch, tokens[start:end]))) == 1
            return " ".join(tokens[start:end]) if alone else None
        if (brackets := _brackets_around(tokens, start, end)) is None:
            return None
        start, end = brackets


def _brackets_around(tokens: list[str], start: int, end: int) -> tuple[int, int] | None:
    """The range of the enclosing bracket, if its value rises with that of the tokens from start to end."""
    before, after = tokens[start - 1 : start], tokens[end : end + 1]
    if not before or not after or after[0] not in ",)" or not (before == [","] or before[0].endswith("(")):
        return None
    if after == [","] and before != [","]:
        return None
    edges = []
    for step, at in (-1, start - 1), (1, end):
        depth = 0
        while (depth := depth + step * (tokens[at][-1] in "({[") - step * (tokens[at] in ")}]")) >= 0:
            at += step
        edges.append(at)
    return (edges[0], edges[1] + 1) if _MONOTONE.fullmatch(tokens[edges[0]]) else None


@functools.lru_cache(maxsize=4096)
def _comparisons(text: str, definitions: Definitions) -> tuple[Value, ...] | None:
    """The expression's comparisons with the clock, or None if it also uses the clock in another way."""
    tokens = _expanded(text, dict(definitions))
    if tokens is None:
        return None
    found = [_comparison_around(tokens, at) for at, token in enumerate(tokens) if _CLOCK.fullmatch(token)]
    try:
        return None if None in found else tuple(ads.expr(text) for text in dict.fromkeys(found) if text)
    except ads.ExpressionError:
        return None  # with the attributes written out, it is too deep


def quiet_steps(values: Iterable[Value], my: Ad, target: Ad, now: float, step_s: float) -> int | None:
    """The least n >= 1 at which a result at `now + n * step_s` may have changed, or None if none ever can."""
    steps = None
    for value in values:
        if is_ruled_out(value, my, target) or not reads_clock(value, my, target):
            continue
        definitions = []
        for in_target, name, found in references(value, my, target):
            if found is not None and reads_clock(found, *((target, my) if in_target else (my, target))):
                if in_target:
                    return 1
                definitions.append((name.lower(), ads.unparse(found)))
        comparisons = _comparisons(ads.unparse(value), tuple(definitions))
        if comparisons is None:
            return 1
        for comparison in comparisons:
            steps = _first_change(comparison, my, target, now, step_s, steps or MAX_STEPS)
    return steps


def _first_change(comparison: Value, my: Ad, target: Ad, now: float, step_s: float, most: int) -> int:
    result_at = over_time(comparison, my, target)
    present = result_at(now)
    same, changed = 0, most + 1
    # Like jobs turn after about as many steps, so the search begins around the last answer.
    last = _last_answer(comparison, step_s)
    guesses = [most, last[0] - 2, last[0] + 1, last[0] - 1, last[0]]
    while changed - same > 1:
        middle = guesses.pop() if guesses else (same + changed) // 2
        if not same < middle < changed:
            continue
        if result_at(now + middle * step_s) == present:
            same = middle
        else:
            changed = middle
    if changed <= most:
        last[0] = changed
    return min(changed, most)


@functools.lru_cache(maxsize=4096)
def _last_answer(comparison: Value, step_s: float) -> list[int]:
    """Where to keep the last result of `_first_change`. It decides only how long the next search takes."""
    return [MAX_STEPS]


def polls_so_far(now: float, origin: float, interval_s: float) -> int:
    """How many polls have been due, if one comes every `interval_s` after `origin`. Allows for rounding."""
    return math.floor((now - origin + 1e-6) / interval_s)


def until_poll_s(now: float, origin: float, interval_s: float, steps: int = 1) -> float:
    return origin + (polls_so_far(now, origin, interval_s) + steps) * interval_s - now
