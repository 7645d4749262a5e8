"""The names that HTCondor knows, and which of them a mistyped name was meant to be."""

import fnmatch
import functools
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ..emulator.config import knobs

Group = Literal["modelled", "harmless", "matters", "retired"]


class Entry(NamedTuple):
    group: Group
    reason: str = ""
    kind: str = "text"


@functools.cache
def table(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))


@functools.cache
def listed(file: str, key: str) -> dict[str, str]:
    """The names of one list, by their lower case."""
    return {name.lower(): name for name in table(file)[key].split()}


@functools.cache
def keyed(file: str, section: str) -> dict[str, str]:
    """The key under which each name of a section stands, by the name's lower case."""
    return {name.lower(): key for key, names in table(file)[section].items() for name in names.split()}


@functools.lru_cache(maxsize=8192)
def lookup(file: str, section: str, name: str) -> str | None:
    """As `keyed`, for a section whose names may hold wildcards."""
    keys, lower = keyed(file, section), name.lower()
    if lower in keys:
        return keys[lower]
    fitting = [pattern for pattern in keys if "*" in pattern and fnmatch.fnmatchcase(lower, pattern)]
    return keys[max(fitting, key=len)] if fitting else None


@functools.cache
def _knobs() -> dict[str, Entry]:
    entries = {name: Entry("modelled", kind=knob.kind) for name, knob in knobs.KNOBS.items()}
    for group in "harmless", "matters", "retired":
        for reason, names in table("knobs")[group].items():
            for name, _, kind in (word.partition(":") for word in names.split()):
                if name not in entries:
                    entries[name] = Entry(group, reason, kind or "text")
    return entries


@functools.cache
def _patterns() -> list[str]:
    patterns = (name for name in _knobs() if "*" in name)
    return sorted(patterns, key=lambda name: -len(re.sub(r"\*|\[.*?\]", "", name)))


def is_exact(name: str) -> bool:
    return name in _knobs()


@functools.lru_cache(maxsize=4096)
def knob(name: str) -> Entry | None:
    """By its upper-case name. Only a quirk reads a retired knob, so that stays retired."""
    for reason, names in table("knobs")["retired"].items():
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in names.split()):
            return Entry("retired", reason)
    key = name if is_exact(name) else next((p for p in _patterns() if fnmatch.fnmatchcase(name, p)), "")
    return _knobs().get(key)


def knob_names(like: str) -> list[str]:
    """All knobs. A family such as SLOT_TYPE_* is filled in with the number or the end of `like`."""
    number = re.search(r"\d+", like)
    filling = number[0] if number else like.rpartition("_")[2]
    families = (p.replace("[0-9]", "") for p in _patterns() if p.count("*") == 1 and len(p) > 9)
    plain = [name for name in _knobs() if "*" not in name]
    return [*plain, "SYSTEM_PERIODIC_HOLD_REASON", "SYSTEM_PERIODIC_HOLD_SUBCODE"] + [
        pattern.replace("*", filling) for pattern in families
    ]


def _slips(typed: str, meant: str, most: int) -> bool:
    """Whether so many letters added, dropped, changed or swapped turn one into the other."""
    if abs(len(typed) - len(meant)) > most:
        return False
    same = next((i for i, (a, b) in enumerate(zip(typed, meant, strict=False)) if a != b), None)
    if same is None or not most:
        return same is None
    typed, meant = typed[same:], meant[same:]
    rests = [(typed[1:], meant), (typed, meant[1:]), (typed[1:], meant[1:])]
    rests += [(typed[2:], meant[2:])] if typed[:2] == meant[1::-1] else []
    return any(_slips(one, other, most - 1) for one, other in rests)


def nearest(name: str, names: Iterable[str]) -> str | None:
    """The name of which this is a slip of the fingers. Short names must be closer, or all would be near."""
    typed = re.sub("[-_]", "", name.lower())
    letters = [(other.lower().replace("_", ""), other) for other in names if other.lower() != name.lower()]
    for most in range(1 + (len(typed) >= 4) + (len(typed) >= 11)):
        for meant, other in letters:
            if _slips(typed, meant, most) and (
                min(len(typed), len(meant)) > 4 or sorted(typed) == sorted(meant)
            ):
                return other
    return None
