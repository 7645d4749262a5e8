"""Why a job and the pool's slots do or do not match: which clause rejects it, where, and on what values.

A clause is one operand of a chain of `&&`. The text is only cut at its operators here; every piece is
evaluated by HTCondor's own code. As in condor_q, a partitionable slot stands for its dynamic slots, and one
that is too full just now is judged as it would be when empty.
"""

import functools
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import attrs

from . import gpu_ads
from .ads import Ad, Value, expr, find, is_expr, unparse
from .evaluation import Special, accepts, attribute, evaluate, is_true, matches, number, references

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|=\?=|&&|\|\||[()\[\]{}?]')
_MOST_OPENED = 50
_OWN_ATTRIBUTE = re.compile(r"(?:my\.)?([a-z_]\w*)", re.I)
_COUNTS_GPUS = re.compile(r"countMatches\(\s*(MY\.)?RequireGPUs\s*,[^()]*\)\s*>=\s*(MY\.)?RequestGPUs", re.I)


def _outside_brackets(text: str) -> Iterator[re.Match[str]]:
    """The operators, and the closing brackets, that no bracket encloses."""
    depth = 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        if depth == 0:
            yield token


@functools.lru_cache(maxsize=4096)
def operands(text: str) -> tuple[str, tuple[str, ...]]:
    """Return the outermost `&&` or `||` and its operands. With neither, return "" and the bare text."""
    text = text.strip()
    while text.startswith("(") and next(_outside_brackets(text)).end() == len(text):
        text = text[1:-1].strip()
    tokens = list(_outside_brackets(text))
    # A conditional binds more loosely than either, so it is one clause.
    for operator in () if any(token[0] == "?" for token in tokens) else ("||", "&&"):
        if cuts := [token for token in tokens if token[0] == operator]:
            spans = zip(
                [0, *(cut.end() for cut in cuts)], [*(cut.start() for cut in cuts), None], strict=True
            )
            return operator, tuple(text[start:end].strip() for start, end in spans)
    return "", (text,)


def clauses(ad: Ad, name: str, within: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    """Yield (attribute, clause). A clause that only names an attribute, such as Start, yields its clauses."""
    pending = [unparse(ad.get(name, expr("undefined")))]
    while pending:
        operator, parts = operands(pending.pop())
        text = f" {operator} ".join(parts)
        own = _OWN_ATTRIBUTE.fullmatch(text)
        key = find(ad, own[1]) if own and len(within) < _MOST_OPENED else None
        if operator == "&&":
            pending.extend(reversed(parts))
        # A plain value, such as a health check's, says more under its name than as `false`.
        elif key and key not in (name, *within) and (key == "Start" or is_expr(ad[key])):
            yield from clauses(ad, key, (name, *within))
        else:
            yield name, text


def shown(result: Any) -> str:
    """A result of `evaluate`, as a ClassAd prints it."""
    if isinstance(result, tuple):
        return "{" + ", ".join(map(shown, result)) + "}"
    return str(result) if isinstance(result, Special | dict) else unparse(result)


def values_seen(value: Value, my: Ad, target: Ad, now: float) -> dict[str, str]:
    """The value of every attribute that the expression reaches."""
    return {
        name: shown(attribute(target, name, my, now) if in_target else attribute(my, name, target, now))
        for in_target, name, _ in references(value, my, target)
    }


@attrs.define
class Rejection:
    """One clause that is not true. `values` has each attribute's distinct values over those slots."""

    side: Literal["job", "slot"]
    attribute: str
    clause: str
    slots: list[Ad] = attrs.Factory(list)
    values: dict[str, dict[str, None]] = attrs.Factory(dict)


class Analysis(NamedTuple):
    """How the pool's slots stand to one job. Each slot is in exactly one of the first five lists."""

    rejected: list[Ad]  # the job's requirements reject them
    rejecting: list[Ad]  # their own requirements reject the job
    claimed: list[Ad]
    full: list[Ad]  # partitionable slots that would match if drained
    willing: list[Ad]
    rejections: list[Rejection]  # the clause that rejects the most slots comes first

    @property
    def total(self) -> int:
        return sum(map(len, (self.rejected, self.rejecting, self.claimed, self.full, self.willing)))


def whole_slots(slots: list[Ad]) -> list[Ad]:
    return [slot for slot in slots if not slot.get("DynamicSlot")]


def when_empty(slot: Ad) -> Ad:
    if not slot.get("PartitionableSlot"):
        return slot
    totals = {name.removeprefix("TotalSlot"): name for name in slot if name.startswith("TotalSlot")}
    amounts = {key: slot[total] for name, total in totals.items() if (key := find(slot, name))}
    return slot | amounts | gpu_ads.all_available(slot)


def analyse(job: Ad, slots: list[Ad], now: float) -> Analysis:
    """Sort the slots by whether and why they match the job. `now` is Unix time."""
    result = Analysis([], [], [], [], [], [])
    found: dict[tuple[str, str, str], Rejection] = {}
    for slot in whole_slots(slots):
        if matches(job, slot, now):
            (result.claimed if "RemoteUser" in slot else result.willing).append(slot)
        elif matches(job, empty := when_empty(slot), now):
            result.full.append(slot)
        elif not accepts(job, empty, now):
            result.rejected.append(slot)
            _blame("job", job, empty, now, found)
        else:
            result.rejecting.append(slot)
            _blame("slot", empty, job, now, found)
    result.rejections.extend(sorted(found.values(), key=lambda rejection: -len(rejection.slots)))
    return result


def _blame(
    side: Literal["job", "slot"], ad: Ad, other: Ad, now: float, found: dict[tuple[str, str, str], Rejection]
) -> None:
    for name, text, seen in _unmet(ad, other, now):
        rejection = found.setdefault((side, name, text), Rejection(side, name, text))
        rejection.slots.append(other if side == "job" else ad)
        for key, value in seen:
            rejection.values.setdefault(key, {})[value] = None


# The attribute that holds a clause, the clause, and the attributes that it saw with their values.
_Unmet = tuple[str, str, list[tuple[str, str]]]


def _unmet(ad: Ad, other: Ad, now: float) -> Iterator[_Unmet]:
    for name, text in dict.fromkeys(clauses(ad, "Requirements")):
        value = expr(text)
        if is_true(evaluate(value, ad, other, now)):
            continue
        if _COUNTS_GPUS.fullmatch(text):
            yield from _unmet_by_gpus(ad, other, now)
        else:
            yield name, text, list(values_seen(value, ad, other, now).items()) if is_expr(value) else []


def _unmet_by_gpus(job: Ad, slot: Ad, now: float) -> Iterator[_Unmet]:
    """Yield why the slot fails on GPUs: it has too few, or too few meet RequireGPUs or a clause of it."""
    count = "TARGET.GPUs >= RequestGPUs"
    if not is_true(evaluate(expr(count), job, slot, now)):
        yield "Requirements", count, list(values_seen(expr(count), job, slot, now).items())
        return
    available = attribute(slot, "AvailableGPUs")
    devices = [one for one in available if isinstance(one, dict)] if isinstance(available, tuple) else []
    wanted = number(attribute(job, "RequestGPUs", slot, now))
    texts = [
        text
        for _, text in clauses(job, "RequireGPUs")
        if sum(is_true(evaluate(expr(text), device, job, now)) for device in devices) < wanted
    ]
    for text in texts or [unparse(job.get("RequireGPUs", False))]:
        seen = [
            (name if find(job, name) else gpu_ads.PREFIX + name, value)
            for device in devices or [{}]
            for name, value in values_seen(expr(text), device, job, now).items()
        ]
        yield "RequireGPUs", text, seen
