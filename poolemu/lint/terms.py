"""Splitting an expression into its terms.

classad2 says whether an expression parses, but does not show its tree.
"""

import re
from typing import NamedTuple

_TOKEN = re.compile(
    r'"(?:[^"\\]|\\.)*"|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?\w*|\w+(?:\s*\.\s*\w+)*'
    r"|=[?!]=|>>>|[=!<>]=|&&|\|\||<<|>>|\?:|\S",
    re.I,
)
_LEVELS = ("?:", "||", "&&", "|", "^", "&", "== != =?= =!= is isnt", "< <= > >=", "<< >> >>>", "+ -", "* / %")
_BINDING = {operator: level for level, line in enumerate(_LEVELS, 1) for operator in line.split()}
_SPELT_OUT = {"is": "=?=", "isnt": "=!="}
_MOST_DEPTH = 60


class Term(NamedTuple):
    """One part of an expression.

    `operator` is empty for a name or a literal, `name(` for a call, and `{` for a list.
    """

    operator: str
    text: str  # as written
    parts: tuple["Term", ...] = ()


class _Unreadable(Exception):
    pass


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = list(_TOKEN.finditer(text))
        self._at = 0
        self.terms: list[Term] = []

    def peek(self) -> str:
        return self._tokens[self._at][0].lower() if self._at < len(self._tokens) else ""

    def _take(self, expected: str = "") -> str:
        token = self.peek()
        if not token or expected not in ("", token):
            raise _Unreadable
        self._at += 1
        return token

    def _made(self, first: int, operator: str, *parts: Term) -> Term:
        text = self._text[self._tokens[first].start() : self._tokens[self._at - 1].end()]
        self.terms.append(Term(operator, text, parts))
        return self.terms[-1]

    def expression(self, depth: int, least: int = 0) -> Term:
        first = self._at
        left = self._operand(depth)
        while _BINDING.get(self.peek(), -1) >= least:
            operator = self._take()
            right = self.expression(depth + 1, _BINDING[operator] + 1)
            left = self._made(first, _SPELT_OUT.get(operator, operator), left, right)
        if not least and self.peek() == "?":
            self._take()
            then = self.expression(depth + 1)
            self._take(":")
            left = self._made(first, "ifthenelse(", left, then, self.expression(depth + 1))
        return left

    def _operand(self, depth: int) -> Term:
        if depth > _MOST_DEPTH:
            raise _Unreadable
        first = self._at
        token = self._take()
        if token in ("!", "-", "+", "~"):
            return self._made(first, f"{token}x", self._operand(depth + 1))
        if token in ("(", "{"):
            term = self._made(first, token, *self._until(")" if token == "(" else "}", depth))
        elif self.peek() == "(":
            term = self._made(first, token + self._take(), *self._until(")", depth))
        elif token == "[":
            raise _Unreadable
        else:
            term = self._made(first, "")
        while self.peek() in ("[", "."):
            if self._take() == "[":
                self._until("]", depth)
            else:
                self._take()
            term = self._made(first, "[", term)
        return term

    def _until(self, closing: str, depth: int) -> list[Term]:
        items: list[Term] = []
        while self.peek() != closing:
            if items:
                self._take(",")
            items.append(self.expression(depth + 1))
        self._take()
        return items


def terms_of(text: str) -> list[Term]:
    """Return all the terms, each after its parts, so that the whole expression comes last.

    The list is empty for a nested ad or very deep nesting.
    """
    reader = _Reader(text)
    try:
        reader.expression(0)
    except _Unreadable:
        return []
    return [] if reader.peek() else reader.terms
