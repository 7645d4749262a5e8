"""Whether a value parses, has the right type, and names only what exists."""

import re
from collections.abc import Iterable, Iterator

from .. import ads
from ..evaluation import evaluate
from ..languages.findings import Finding
from . import catalog

_STRING = r'"(?:[^"\\]|\\.)*"'
_NAME = re.compile(rf"{_STRING}|\d[\w.]*|(?:(?:my|target)\s*\.\s*)?([a-z_]\w*)(?:\s*\.\s*\w+)*(\s*\()?", re.I)
_KEYWORDS = ("true", "false", "undefined", "error", "is", "isnt", "my", "target", "parent")
_META = r"(?:=[?!]=|\bis\b|\bisnt\b)"
_UNMODELLED_FUNCTIONS = {
    "eval": "a string that it builds reads the real clock, not the pool's",
    "userhome": "the pool's accounts are not asked",
    "usermap": "user maps are not read",
    "sloteval": "slots do not see one another",
}
# The attributes that the schedd derives from others.
_DERIVED = re.compile(r"MachineAttr\w+\d|(Num|Recent|Total)?Transfer\w+Stats|MATCH_\w+", re.I)
_HINTS = {
    "[\u2018\u2019\u201c\u201d]": "it holds a curly quote",
    r"[^\x00-\x7f]": "it holds a character that is not ASCII, perhaps an invisible one",
    '"': "a quote is not closed",
    "#": "a # starts a comment only at the start of a line",
    r"(?<![=!<>?])=(?![=?!])": "compare with ==, not =",
    r"(?i)\b(and|or|not)\b": "write &&, || and !",
    r"(?i)\b\d+\s*[kmgt]b?\b": "a number takes no unit here",
    r"(&&|\|\|)\s*(\)|$)|(^|\()\s*(&&|\|\|)|\(\s*\)(?<!\w\(\))": "an operand is missing; is a macro empty?",
    r"^\w[\w.]*(\s+\w[\w.]*)+$": "text must stand in double quotes",
}


def _hint(text: str) -> str:
    bare = re.sub(_STRING, "s", text)
    hint = next((hint for pattern, hint in _HINTS.items() if re.search(pattern, bare)), "")
    if excess := bare.count("(") - bare.count(")"):
        hint = "a parenthesis is not closed" if excess > 0 else "a parenthesis closes that was never opened"
    return f": {hint}" if hint else ""


def _shown(text: str) -> str:
    line = " ".join(text.split())
    return f"`{line[:100]}...`" if len(line) > 100 else f"`{line}`"


def check_value(origin: str, name: str, text: str, kind: str) -> Finding | None:
    """`kind` is int, float, bool, expr, or condition for an expression that must not be text."""
    constant = kind in ("int", "float", "bool")
    wanted = "true or false" if kind == "bool" else "a number" if constant else "a condition or a number"
    try:
        value = ads.expr(text)
    except ads.ExpressionError as error:
        if len(text) > ads.MAX_EXPRESSION_CHARS:
            return Finding("error", "syntax", origin, name, f"past the limit: {error}")
        if constant:
            return Finding(
                "error", "wrong-type", origin, name, f"{_shown(text)} is not {wanted}{_hint(text)}"
            )
        return Finding("error", "syntax", origin, name, f"{_shown(text)} does not parse{_hint(text)}")
    if constant and not isinstance(evaluate(value, {}), int | float):
        return Finding("error", "wrong-type", origin, name, f"{_shown(text)} is not {wanted}")
    if kind == "condition" and isinstance(value, str) and not ads.is_expr(value):
        message = f"{_shown(text)} is text, not {wanted}; leave out the quotes"
        return Finding("error", "wrong-type", origin, name, message)
    return None


def _is_guarded(name: str, text: str) -> bool:
    """Whether the expression allows for the attribute being undefined."""
    scoped = rf"(?:(?:my|target)\s*\.\s*)?\b{name}\b"
    guards = (
        rf"{scoped}[\s)]*(?:{_META}|\?:|\?\?)",
        rf"{_META}[\s(]*{scoped}",
        rf"\bis(?:Undefined|String|Integer|Real|Boolean|List)\s*\(\s*{scoped}",
    )
    return any(re.search(guard, text, re.I) for guard in guards)


def check_names(origin: str, name: str, text: str, defined: Iterable[str]) -> Iterator[Finding]:
    """Of an expression that parses. `defined` are the attributes that the user's files add."""
    functions = catalog.listed("expressions", "functions")
    absent = catalog.listed("expressions", "not-modelled")
    known = catalog.listed("expressions", "modelled") | {word.lower(): word for word in defined}
    local = {word.lower() for word in re.findall(r"[\[;]\s*(\w+)\s*=(?![=?!])", text)}
    for word, call in dict.fromkeys(_NAME.findall(text)):
        lower = word.lower()
        if not word or lower in _KEYWORDS:
            continue
        if call and lower in _UNMODELLED_FUNCTIONS:
            message = f"{word}() is not modelled: {_UNMODELLED_FUNCTIONS[lower]}"
            yield Finding("warning", "not-modelled", origin, name, message)
        elif call and lower not in functions:
            near = catalog.nearest(word, functions.values())
            message = f"there is no function {word}(), so the value is an error"
            yield Finding(
                "error", "misspelt", origin, name, message + (f"; did you mean {near}()?" if near else "")
            )
        elif call or lower in known or lower in local or _DERIVED.fullmatch(word):
            continue
        elif lower in absent:
            message = f"the attribute {word} is not modelled: it is undefined here, where HTCondor may set it"
            yield Finding("warning", "not-modelled", origin, name, message)
        else:
            near = catalog.nearest(word, [*known.values(), *absent.values(), "True", "False", "Undefined"])
            if near or not _is_guarded(word, text):
                message = f"neither HTCondor nor these files define the attribute {word}, so it is undefined"
                advice = "; text must stand in double quotes" if text == word else ""
                message += f"; did you mean {near}?" if near else advice
                yield Finding("warning", "undefined-attribute", origin, name, message)
