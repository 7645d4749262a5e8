"""The terms of a conjunction, of which one can settle the whole.

A policy such as `JobStatus == 5 && time() - ... > 86400` is false at every time while its first term is
false, so it needs neither evaluating anew nor polling.
"""

import functools
import itertools
import re

from . import ads
from .ads import Value

_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|=[?!]=|&&|\|\||/[*/]|[][(){}?]""")


@functools.lru_cache(maxsize=8192)
def terms_of(value: str) -> tuple[Value, ...]:
    """Return `a`, `b` and `c` of `a && (b && c)`. An expression of another form is its only term."""
    try:
        return tuple(map(ads.expr, _split(ads.unparse(value).strip())))
    except ads.ExpressionError:
        return (value,)


def _split(text: str) -> list[str]:
    depth, cuts, closed_at = 0, [-2], 0
    for token in _TOKEN.finditer(text):
        if token[0] in "([{":
            depth += 1
        elif token[0] in ")]}":
            depth -= 1
            closed_at = closed_at or (token.end() if depth == 0 else 0)
        elif token[0] in ("/*", "//") or (depth == 0 and token[0] in ("||", "?")):
            return [text]
        elif depth == 0 and token[0] == "&&":
            cuts.append(token.start())
    if len(cuts) > 1:
        parts = (text[start + 2 : end].strip() for start, end in itertools.pairwise([*cuts, len(text)]))
        return [term for part in parts for term in _split(part)]
    return _split(text[1:-1].strip()) if text.startswith("(") and closed_at == len(text) else [text]
