"""Reads one attribute's value as HTCondor writes it on the wire. `ads.unparse` is the inverse."""

import re

from . import ads
from .ads import Value

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_UNESCAPED_QUOTE = re.compile(r'(?<!\\)"')


def read_value(text: str) -> Value:
    """Return the value of an expression in the old syntax. Raises ExpressionError.

    Unlike `ads.expr`, this keeps the line breaks in a string, and a backslash at its end.
    """
    text = text.strip()
    inner = text[1:-1]
    if len(text) > 1 and text[0] == text[-1] == '"' and not _UNESCAPED_QUOTE.search(inner):
        return ads.string(inner.replace('\\"', '"'))
    return ads.expr(text)
