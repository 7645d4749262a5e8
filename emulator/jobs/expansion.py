"""The macros that are filled in from the slot at a match: $$(Name), $$(Name:default) and $$([expression]).

The queue keeps a job's attributes as written. Beside them it keeps MATCH_Name for each attribute that was
taken from the slot, and MATCH_EXP_Name for each that was expanded, which is what the shadow is given.
"""

import contextlib
import functools
import re

from ..classads import ads
from ..classads.ads import Ad
from ..classads.evaluation import evaluate

_MACRO = re.compile(r"\$\$\((?:(\[.*?\])|([\w.]+)(?::([^)]*))?)\)", re.S)
_EXPANDED = "MATCH_EXP_"


class CannotExpand(Exception):
    """A $$() macro has no value on the slot. The message is the job's hold reason."""

    def __init__(self, attribute: str, macro: str) -> None:
        super().__init__(f"Cannot expand $$ expression ({macro}).")
        self.attribute, self.macro = attribute, macro


def _with_macros(job: Ad) -> list[str]:
    if "$$(" not in ads.all_text(job.values()):
        return []
    found = [name for name, value in job.items() if type(value) is str and "$$(" in value]
    return [name for name in found if not name.upper().startswith("MATCH_")]


def _computed(bracketed: str, job: Ad, slot: Ad, now: int) -> str | None:
    text = re.sub(r'\\(["\\])', r"\1", bracketed[1:-1])
    with contextlib.suppress(ads.ExpressionError):
        if isinstance(result := evaluate(ads.expr(f"string({text})"), job, slot, now), str):
            return result
    return None


def match_attributes(job: Ad, slot: Ad, now: int) -> Ad:
    """Return the MATCH_ attributes that the job gets on this slot. Raises CannotExpand."""
    change: Ad = {}

    def fill(attribute: str, macro: re.Match[str]) -> str:
        bracketed, name, default = macro.groups()
        if bracketed:
            if (result := _computed(bracketed, job, slot, now)) is None:
                raise CannotExpand(attribute, bracketed)
            return result
        if name.upper() == "DOLLARDOLLAR":
            return "$$"
        key = ads.find(slot, name)
        if "." in name or (key is None and default is None):
            raise CannotExpand(attribute, name)
        value = change[ads.spell(job, f"MATCH_{name}")] = ads.string(default) if key is None else slot[key]
        text = ads.pretty(value)
        return text[1:].removesuffix('"') if text.startswith('"') else text

    for name in _with_macros(job):
        text, count = _MACRO.subn(functools.partial(fill, name), ads.unparse(job[name]))
        if count:
            try:
                change[_EXPANDED + name] = ads.expr(text)
            except ads.ExpressionError:
                change[_EXPANDED + name] = job[name]
    return change


def expanded(job: Ad) -> Ad:
    """Return the job's attributes that hold $$() macros, as its last match expanded them."""
    return {name: job[_EXPANDED + name] for name in _with_macros(job) if _EXPANDED + name in job}
