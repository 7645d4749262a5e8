"""The names that HTCondor knows, and which of them a mistyped name was meant to be."""

import fnmatch
import functools
import re
import tomllib
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ..emulator.config import knobs
from ..emulator.config.spelling import nearest as nearest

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
    """Return the names of one list in a table, keyed by their lower case."""
    return {name.lower(): name for name in table(file)[key].split()}


@functools.cache
def keyed(file: str, section: str) -> dict[str, str]:
    """Map each lower-case name in a section of a table to the key that lists it."""
    return {name.lower(): key for key, names in table(file)[section].items() for name in names.split()}


@functools.lru_cache(maxsize=8192)
def lookup(file: str, section: str, name: str) -> str | None:
    """Return the key that lists a name, in a section whose names may hold wildcards."""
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
    """Look up a knob by its upper-case name. A retired knob counts as retired even if a quirk reads it."""
    for reason, names in table("knobs")["retired"].items():
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in names.split()):
            return Entry("retired", reason)
    key = name if is_exact(name) else next((p for p in _patterns() if fnmatch.fnmatchcase(name, p)), "")
    return _knobs().get(key)


def knob_names(like: str) -> list[str]:
    """Return the names of all knobs.

    The wildcard of a family such as SLOT_TYPE_* is filled in with the number in `like`, or with its last
    word.
    """
    number = re.search(r"\d+", like)
    filling = number[0] if number else like.rpartition("_")[2]
    families = (p.replace("[0-9]", "") for p in _patterns() if p.count("*") == 1 and len(p) > 9)
    plain = [name for name in _knobs() if "*" not in name]
    return [*plain, "SYSTEM_PERIODIC_HOLD_REASON", "SYSTEM_PERIODIC_HOLD_SUBCODE"] + [
        pattern.replace("*", filling) for pattern in families
    ]
