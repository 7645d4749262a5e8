"""The first term of a conjunction. A policy such as `JobStatus == 5 && time() - ... > 86400` is false at
every time while that term is false, so it needs neither evaluating anew nor polling.
"""

import functools
import re

from . import ads
from .ads import Value

_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|=[?!]=|&&|\|\||/[*/]|[][(){}?]""")


@functools.lru_cache(maxsize=8192)
def guard_of(value: str) -> Value | None:
    """Return `a` of `a && b`, or None if the expression has another form."""
    text = _first_term(ads.unparse(value).strip())
    try:
        return None if text is None else ads.expr(text)
    except ads.ExpressionError:
        return None


def _first_term(text: str) -> str | None:
    depth, first, closed_at = 0, None, 0
    for token in _TOKEN.finditer(text):
        if token[0] in "([{":
            depth += 1
        elif token[0] in ")]}":
            depth -= 1
            closed_at = closed_at or (token.end() if depth == 0 else 0)
        elif token[0] in ("/*", "//") or (depth == 0 and token[0] in ("||", "?")):
            return None
        elif depth == 0 and token[0] == "&&":
            first = first or text[: token.start()]
    if first is None and text.startswith("(") and closed_at == len(text):
        return _first_term(text[1:-1].strip())
    return first
