"""Whether a value parses, has the right type, and names only what exists."""

import re
from collections.abc import Container, Iterable, Iterator, Mapping

from ..emulator.classads import ads
from ..emulator.classads.evaluation import evaluate
from ..emulator.config.languages.findings import Finding
from . import catalog, conditions, operands
from .operands import Flaw

_STRING = r'"(?:[^"\\]|\\.)*"'
_NAME = re.compile(rf"{_STRING}|\d[\w.]*|(?:(?:my|target)\s*\.\s*)?([a-z_]\w*)(?:\s*\.\s*\w+)*(\s*\()?", re.I)
_KEYWORDS = ("true", "false", "undefined", "error", "is", "isnt", "my", "target", "parent")
_MOST_NESTING = 160
_MOST_FLAWS = 10  # of one expression
_META = r"(?:=[?!]=|\bis\b|\bisnt\b)"
_UNMODELLED_FUNCTIONS = {
    "eval": "a string that it builds reads the real clock, not the pool's",
    "userhome": "the pool's accounts are not asked",
    "sloteval": "slots do not see one another",
}
# The attributes that the schedd derives from others.
_DERIVED = re.compile(r"MachineAttr\w+\d|(Num|Recent|Total)?Transfer\w+Stats|MATCH_\w+", re.I)
# What condor_gpu_discovery can tell of a GPU, which require_gpus names with no prefix.
_OF_A_GPU = """
    Capability ClockMhz ComputeUnits CoresPerCU DeviceName DevicePciBusId DeviceUuid DriverVersion ECCEnabled
    GlobalMemoryMb Id MaxSupportedVersion NvidiaDriver
""".split()
_HINTS = {
    "[\u2018\u2019\u201c\u201d]": "it holds a curly quote",
    r"[^\x00-\x7f]": "it holds a character that is not ASCII, perhaps an invisible one",
    '"': "a quote is not closed",
    "#": "a # starts a comment only at the start of a line",
    r"(?<![=!<>?])=(?![=?!])": "compare with ==, not =",
    r"(?i)\b(and|or|not)\b": "write &&, || and !",
    r"(?i)\b\d+\s*[kmgt]i?b?\b": "a unit, K, M, G or T, goes only on a lone number that requests a size",
    r"(?i)\b\d+\s*([shd]|(sec|second|min|minute|hr|hour|day)s?)\b": "write a time in seconds",
    r"(&&|\|\|)\s*(\)|$)|(^|\()\s*(&&|\|\|)|\(\s*\)(?<!\w\(\))": "an operand is missing; is a macro empty?",
    r"^\w[\w.]*(\s+\w[\w.]*)+$": "text must stand in double quotes",
}


def _hint(text: str) -> str:
    bare = re.sub(_STRING, "s", text)
    hint = next((hint for pattern, hint in _HINTS.items() if re.search(pattern, bare)), "")
    if excess := bare.count("(") - bare.count(")"):
        hint = "a parenthesis is not closed" if excess > 0 else "a parenthesis closes that was never opened"
    elif not hint and len(re.findall(r"[-+*/(?]|&&|\|\|", bare)) > _MOST_NESTING:
        hint = f"it may pass HTCondor's limit of about {_MOST_NESTING} nested brackets"
    return f": {hint}" if hint else ""


def _shown(text: str) -> str:
    line = " ".join(text.split())
    return f"`{line[:100]}...`" if len(line) > 100 else f"`{line}`"


def parses(text: str) -> bool:
    return _check_value("", "", text, "expr") is None


def _check_value(origin: str, name: str, text: str, kind: str) -> Finding | None:
    constant = kind in ("int", "float", "bool")
    wanted = "true or false" if kind == "bool" else "a number" if constant else "a condition or a number"
    try:
        value = ads.expr(text)
    except ads.ExpressionError as error:
        if isinstance(error, ads.PastLimit):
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
        return Finding("error", "wrong-type", origin, name, message, (text, value))
    return None


def _is_guarded(name: str, text: str) -> bool:
    """Whether the expression allows for the attribute being undefined."""
    scoped = rf"(?:(?:my|target)\s*\.\s*)?\b{name}\b"
    guards = (
        rf"{scoped}[\s)]*(?:{_META}|\?:)",
        rf"{_META}[\s(]*{scoped}",
        rf"\bis(?:Undefined|String|Integer|Real|Boolean|List)\s*\(\s*{scoped}",
    )
    return any(re.search(guard, text, re.I) for guard in guards)


def _is_compared_with_text(name: str, text: str) -> bool:
    """Whether the name is compared with an attribute that holds text, as alice is in `Owner == alice`."""
    others = re.findall(rf"(\w+)\s*(?:[=!]=|{_META})\s*{name}\b(?!\s*[.(])", text)
    return any(catalog.keyed("operands", "attributes").get(other.lower()) == "text" for other in others)


def check(
    origin: str, name: str, text: str, kind: str, defined: Iterable[str], macros: Container[str]
) -> list[Finding]:
    """Return the findings for one value.

    `kind` is "text", "int", "float", "bool", "condition" (an expression that must not be a string), or
    another word for any expression. `defined` are the attributes that the user's files add; if it is a
    mapping, it gives their types. `macros` are the upper-case macros of those files.
    """
    if not text or kind == "text":
        return []
    if wrong := _check_value(origin, name, text, kind):
        return [wrong]
    given = defined.items() if isinstance(defined, Mapping) else ()
    types = {word.lower(): of_value for word, of_value in given if of_value is not None}
    typed, setting = operands.Typed(text, types), name.lower().rpartition(".")[2]
    flaws = [
        *typed.flaws,
        *typed.read_as(setting, kind == "condition"),
        *conditions.flaws(typed, setting, types),
    ]
    if re.fullmatch(r"(\+|my\.)?require_?gpus", name, re.I):
        defined = (*defined, *_OF_A_GPU)
    found = dict.fromkeys([*_check_names(text, kind, defined, macros), *flaws[:_MOST_FLAWS]])
    return [
        Finding("error" if what == "misspelt" else "warning", what, origin, name, message, mend)
        for what, message, mend in found
    ]


def _check_names(text: str, kind: str, defined: Iterable[str], macros: Container[str]) -> Iterator[Flaw]:
    functions = catalog.listed("expressions", "functions")
    absent = catalog.listed("expressions", "not-modelled")
    known = {word.lower(): word for word in defined} | catalog.listed("expressions", "modelled")
    local = {word.lower() for word in re.findall(r"[\[;]\s*(\w+)\s*=(?![=?!])", text)}
    for word, call in dict.fromkeys(_NAME.findall(text)):
        lower = word.lower()
        if not word or lower in _KEYWORDS:
            continue
        if call and lower in _UNMODELLED_FUNCTIONS:
            yield Flaw(
                "not-modelled", f"the function {word}() is not modelled: {_UNMODELLED_FUNCTIONS[lower]}"
            )
        elif call and lower not in functions:
            advice = (
                f"; did you mean {near}()?" if (near := catalog.nearest(word, functions.values())) else ""
            )
            message = f"there is no function {word}(), so the value is an error{advice}"
            yield Flaw("misspelt", message, (word, near) if near else None)
        elif call or lower in known or lower in local or _DERIVED.fullmatch(word):
            continue
        elif lower in absent:
            message = f"the attribute {word} is not modelled: it is undefined here, where HTCondor may set it"
            yield Flaw("not-modelled", message)
        else:
            meant = None
            if word.upper() in macros:
                meant = f"$({word})"
                advice = f"; it is a macro, so write $({word}), or publish it, as STARTD_ATTRS does"
            elif near := catalog.nearest(
                word, [*known.values(), *absent.values(), "True", "False", "Undefined"]
            ):
                meant, advice = near, f"; did you mean {near}?"
            elif _is_guarded(word, text):
                continue
            elif (text == word and kind != "condition") or _is_compared_with_text(word, text):
                meant, advice = f'"{word}"', "; text must stand in double quotes"
            else:
                advice = ""
            message = f"neither HTCondor nor these files define the attribute {word}{advice}"
            yield Flaw("undefined-attribute", message, (word, meant) if meant else None)
