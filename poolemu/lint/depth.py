"""Checks for expressions that pass HTCondor's limit of depth only through the attributes that they name."""

import contextlib
import graphlib
import re
from collections.abc import Iterator, Mapping

from ..emulator.classads import ads
from ..emulator.classads.nesting import ADVICE, MAX_DEPTH, depth
from ..emulator.config import knobs
from ..emulator.config.languages.config import HostConfig
from ..emulator.config.languages.findings import Finding
from ..emulator.config.languages.submit import SubmitFile


def of_config(config: HostConfig) -> Iterator[Finding]:
    lists = (value for name, value in config.settings.items() if name.endswith(("_ATTRS", "_EXPRS")))
    published = {*re.findall(r"\w+", " ".join(lists).upper())}
    texts = {
        name: value
        for name, value in config.settings.items()
        if name in published or ((knob := knobs.lookup(name)) and knob.kind != "text")
    }
    yield from _findings(texts, config.origins)


def of_submit(file: SubmitFile) -> Iterator[Finding]:
    for group in file.groups[:1]:
        keys = [
            key for key in group.commands if re.match("my[.]|requirements$|rank$|periodic_|on_exit_", key)
        ]
        names = {_bare(key): key for key in keys}
        yield from _findings(
            {name: group.commands[key] for name, key in names.items()},
            {name: group.origins.get(key, "") for name, key in names.items()},
        )


def _bare(name: str) -> str:
    return name.upper().removeprefix("MY.")


def _findings(texts: Mapping[str, str], origins: Mapping[str, str]) -> Iterator[Finding]:
    """Yield a finding for each expression that passes the limit while those that it names do not."""
    named = {
        name: [w for w in re.findall(r"\w+", text.upper()) if w in texts] for name, text in texts.items()
    }
    levels: dict[str, int] = {}
    with contextlib.suppress(graphlib.CycleError):  # attributes that name one another are undefined
        for name in graphlib.TopologicalSorter(
            {n: [w for w in named[n] if w != n] for n in named}
        ).static_order():
            levels[name] = depth(texts[name], lambda word: levels.get(_bare(word), -1) + 1)
            first = all(levels[other] <= MAX_DEPTH for other in named[name] if other != name)
            if levels[name] > MAX_DEPTH and first and _within_limits(texts[name]):
                message = (
                    f"past the limit: with the attributes that it names, the expression is more than "
                    f"{MAX_DEPTH} levels deep, and HTCondor cannot evaluate one much deeper; {ADVICE}"
                )
                yield Finding("error", "syntax", origins.get(name, ""), name, message)


def _within_limits(text: str) -> bool:
    try:
        ads.expr(text)
    except ads.ExpressionError:
        return False
    return True
