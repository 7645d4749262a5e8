"""How deep an expression is. HTCondor's evaluator gives up at 400 levels, and the result is an error.

Each operator, bracket and reference to an attribute is a level. `a || b || c` is `(a || b) || c`, so a long
flat chain is deep too.
"""

import re
from collections.abc import Callable

HTCONDOR_DEPTH = 400  # MAX_CLASSAD_RECURSION
MAX_DEPTH = 390  # of one expression, which leaves room for the attributes through which it is reached
ADVICE = 'for a long list, use member() or stringListMember(Owner, "a,b,c"), or group it in brackets'

_TOKEN = re.compile(
    r""""(?:[^"\\]|\\.)*"|'[^']*'|\.?\d[\d.]*(?:e[-+]?\d+)?|[a-z_][\w.]*|=[?!]=|[<>=!]=|&&|\|\||<<|>>+|\S""",
    re.I,
)
_LOOSEST_FIRST = ", ; =", "? :", "||", "&&", "|", "^", "&", "== != =?= =!= is isnt", "< <= > >=", "<< >> >>>"
_BINDING = {
    operator: rank for rank, row in enumerate((*_LOOSEST_FIRST, "+ -", "* / %")) for operator in row.split()
}
_BRACKET, _COMMA, _CHOICE, _PREFIX = -1, 0, 1, 99


def depth(text: str, of_name: Callable[[str], int] = lambda _: 0) -> int:
    """Count the levels. `of_name` gives the depth of what a name refers to. The text need not be valid."""
    waiting: list[tuple[int, int]] = []  # how tightly each open operator binds, and its left side's depth
    deepest, after_value = 0, False

    def close(binding: int) -> None:
        nonlocal deepest
        while waiting and waiting[-1][0] >= binding:
            rank, left = waiting.pop()
            deepest = max(left, deepest) + (rank != _COMMA)

    for token in _TOKEN.findall(text):
        rank = _BINDING.get(token.lower())
        if token in ("(", "[", "{"):
            waiting.append((_BRACKET, deepest * after_value))
            deepest, after_value = 0, False
        elif token in (")", "]", "}"):
            close(_COMMA)
            deepest, after_value = max(deepest, waiting.pop()[1] if waiting else 0) + 1, True
        elif token in ("!", "~") or (token in ("+", "-") and not after_value):
            waiting.append((_PREFIX, 0))
        elif rank is not None:
            close(rank + (rank == _CHOICE))  # choices group from the right
            if token == ":" and waiting and waiting[-1][0] == _CHOICE:
                waiting[-1] = _CHOICE, max(waiting[-1][1], deepest)
            else:
                waiting.append((rank, deepest))
            deepest, after_value = 0, False
        else:
            deepest, after_value = max(deepest, of_name(token)), True
    close(_BRACKET)
    return deepest
