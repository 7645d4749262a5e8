"""Resolved config and jobs, as a trace holds them, made into files that lint can read.

Their macros were expanded when they were recorded, so no line shows which names served as macros.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..emulator.config.languages.config import HostConfig
from ..emulator.config.languages.findings import Finding
from ..emulator.config.languages.statements import Statement
from ..emulator.config.languages.submit import SubmitFile
from ..emulator.jobs import jobad
from ..emulator.spec import JobGroup
from . import catalog
from .verdicts import unprefixed

_MACRO = re.compile(r"(?<!\$)\$(?!\((?:Cluster|Process)\))[A-Z_]*\([^()]*\)")


def as_config(settings: Mapping[str, str], places: Mapping[str, str], recorded: Iterable[str]) -> HostConfig:
    """Make a config from a trace's settings.

    `places` gives each setting's line in the trace, and `recorded` are the names that came from the user's
    files.
    """
    lines = [_line(name, value, places[name]) for name, value in settings.items()]
    macros = [
        name
        for name in recorded
        if name in settings
        and not name.startswith("SYSTEM_PERIODIC_")
        and catalog.knob(unprefixed(name)) is None
        and (_is_part_of_another(name, settings) or not catalog.nearest(name, catalog.knob_names(name)))
    ]
    return HostConfig(dict(settings), dict(places), tuple(lines), _using(macros), tuple(_unexpanded(lines)))


def as_submit_file(groups: Sequence[JobGroup], queue: str, recorded: Iterable[str]) -> SubmitFile:
    """Make a submit file from a trace's jobs.

    The groups' origins give each command's line in the trace, and `queue` gives the line of the jobs.
    """
    lines = {
        group.origins[key]: _line(key, value, group.origins[key])
        for group in groups
        for key, value in group.commands.items()
    }
    first = groups[0].commands if groups else {}
    macros = [
        key
        for key in recorded
        if not jobad.left_out(key, "any value")
        and (_is_part_of_another(key, first) or not catalog.nearest(key, jobad.COMMANDS))
    ]
    # Each group's line of one command stands for its own jobs, and replaces no other.
    statements = [part for line in lines.values() for part in (line, Statement("use", "", "", "", queue))]
    statements.append(Statement("queue", "", "0", "queue", queue))
    return SubmitFile(tuple(groups), tuple(statements), _using(macros), tuple(_unexpanded(lines.values())))


def _line(name: str, value: str, origin: str) -> Statement:
    return Statement("set", name, value, f"{name} = {value}", origin)


def _using(macros: Iterable[str]) -> tuple[Statement, ...]:
    return (Statement("if", "", "", " ".join(macros), ""),)


def _is_part_of_another(name: str, values: Mapping[str, str]) -> bool:
    return any(values.get(name, "") in value for other, value in values.items() if other != name)


def _unexpanded(lines: Iterable[Statement]) -> Iterator[Finding]:
    for line in lines:
        if macro := _MACRO.search(line.value):
            message = f"a trace expands no macros, so write the value of {macro[0]} in its place"
            yield Finding("warning", "undefined-macro", line.origin, line.name, message)
