"""Whether one knob's value is one that the knob can take."""

import math
import re
from collections.abc import Iterator

from ..emulator.classads import ads
from ..emulator.classads.evaluation import evaluate
from ..emulator.config.languages.findings import Finding
from ..emulator.config.languages.statements import Statement
from . import catalog

_SWALLOWED = re.compile(r"\n\s*([A-Z][A-Z0-9_]+)\s*=(?![=?!])")


def constant(text: str) -> float | None:
    """Return the text's value as a number if it is a constant number or truth value, or else None."""
    if re.search(r"[A-Za-z_]", re.sub(r"(?i)\b(true|false|ifthenelse|min|max)\b|(?<=\d)e", "", text)):
        return None
    try:
        value = evaluate(ads.expr(text), {})
    except ads.ExpressionError:
        return None
    return float(value) if isinstance(value, int | float) else None


def out_of_range(line: Statement, knob: str, value: str) -> Iterator[Finding]:
    enforced = catalog.lookup("values", "enforced", knob)
    span = enforced or catalog.lookup("values", "sensible", knob)
    if span and (number := constant(value)) is not None:
        low, _, high = span.partition("..")
        if not float(low) <= number <= float(high or math.inf):
            message = f"{number:g} is not {f'from {low} to {high}' if high else f'{low} or more'}"
            if enforced:
                message += ", so the daemon that reads it stops"
            yield Finding("error" if enforced else "warning", "out-of-range", line.origin, line.name, message)


def no_choice(line: Statement, knob: str, value: str) -> Iterator[Finding]:
    choices = (catalog.lookup("values", "choices", knob) or "").split()
    for word in re.findall(r"[^\s,]+", value) if choices else ():
        if word.lower() not in map(str.lower, choices):
            near = catalog.nearest(word, choices)
            message = f"`{word}` is not one of {', '.join(choices)}"
            mend = (word, near) if near else None
            yield Finding("warning", "out-of-range", line.origin, line.name, message, mend)
            return


def stray_text(line: Statement, knob: str) -> Iterator[Finding]:
    """Find text that was not meant as part of the value: a comment, quotes, or a next line that a backslash
    joined on.
    """
    if re.match(r"\s*\S+\s+@=", line.text):
        return
    bare = re.sub(r'"(?:[^"\\]|\\.)*"', lambda string: "s" * len(string[0]), line.value)
    if comment := re.search(r"(^|\s+)#(\s|[A-Za-z#]|$)", bare):
        text = line.value[comment.start() :]
        message = (
            f"a # starts a comment only at the start of a line, so `{text.strip()[:60]}` is in the value"
        )
        yield Finding("warning", "trailing-comment", line.origin, line.name, message, (text, ""))
    elif (
        re.fullmatch(r'"[^"]*"', line.value) and catalog.knob(knob) and catalog.lookup("values", "text", knob)
    ):
        message = "the quotes are part of the value here; leave them out"
        yield Finding(
            "warning", "stray-text", line.origin, line.name, message, (line.value, line.value[1:-1])
        )
    if not knob.startswith("SLOT_TYPE_"):
        for name in filter(catalog.is_exact, _SWALLOWED.findall(line.text)):
            message = f"a backslash joins the next line to this one, so {name} is not set"
            yield Finding("warning", "stray-text", line.origin, line.name, message)
