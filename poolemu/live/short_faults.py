"""Faults as they are typed: `NAME:key=value,key=value`, or the name and each pair as a word of its own."""

import contextlib
import math
import re
import typing
from collections.abc import Sequence
from typing import Any

import msgspec

from .. import faults
from ..emulator.errors import BadInput
from ..properties.scenarios.scenario import Inject, Scenario

_FORM = "NAME:key=value,... as in node-crash:host=node1,at=5"


def parse_fault(words: Sequence[str], scenario: Scenario) -> Inject:
    """Parse a fault into a step. Without `at` its time is 0, which a running pool takes to mean now.

    Raises BadInput.
    """
    name, _, listed = (words[0] if words else "").partition(":")
    if not name or name.startswith("-"):
        raise BadInput(f"name a fault from `poolemu list faults`: {_FORM}")
    types = typing.get_type_hints(faults.FAULTS.find(name), include_extras=True)
    texts: dict[str, str] = {}
    for pair in [*(re.split(r",(?=\s*\w+=)", listed) if listed else ()), *words[1:]]:
        key, equals, text = pair.strip().partition("=")
        if not equals or key in texts:
            raise BadInput(
                f"fault {name}: {key!r} {'is given twice' if equals else 'has no value'}; write {_FORM}"
            )
        texts[key] = text
    at = _seconds(name, "at", texts.pop("at", "0"))
    lasts = texts.pop("lasts", None)
    step = Inject(
        at,
        name,
        {key: _typed(text, types.get(key, str)) for key, text in texts.items()},
        None if lasts is None else math.inf if lasts == "forever" else _seconds(name, "lasts", lasts),
    )
    faults.build(step, scenario)
    return step


def _seconds(fault: str, key: str, text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise BadInput(f"fault {fault}: `{key}` is a number of seconds that is not negative, not {text!r}")


def _typed(text: str, kind: Any) -> Any:
    """Convert text to the field's type. If that fails, return it for `faults.build` to report."""
    parts = text.split(",")
    for reading in (parts, text) if len(parts) > 1 else (text, parts):
        with contextlib.suppress(msgspec.ValidationError):
            return msgspec.to_builtins(msgspec.convert(reading, kind, strict=False))
    with contextlib.suppress(ValueError):
        return int(text)  # so that a number out of range is refused for that
    return text
