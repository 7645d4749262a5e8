"""Traces: a scenario with everything resolved, and what happened, in one TOML file.

A person may edit it, so what all hosts, or all jobs of a submit file, have in common stands once.
The last table holds a checksum of the values: it tells an edited trace from one that is cut short.
"""

import dataclasses
import hashlib
import itertools
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import msgspec
import tomli_w

from ....emulator.config.languages.document import is_file
from ....emulator.config.languages.limits import MAX_JOBS
from ....emulator.config.languages.submit import command_key
from ....emulator.spec import HostSpec, JobGroup, Submission
from ....emulator.storage.atomic import write_atomically
from ....faults import FAULTS
from ..scenario import Configure, Inject, Look, Step, Trace, Violation
from . import parts
from .toml import FORMAT_VERSION, Node, read_toml
from .workloads import read_workload, workload_table

Table = dict[str, Any]
_HEADING = """\
# A poolemu trace: play it with `poolemu replay FILE`. You may edit it, but keep the table [end].
# [settings] hold on every host, unless its own differ. [origins] only say where a value came from.
"""
_OWN_KEYS = ("format_version", "model_version", "digest", "violation", "settings", "origins", "end")


def _checksum(document: Table) -> str:
    values = {key: value for key, value in document.items() if key != "end"}
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:16]


# Writing.


def _plain(value: Any) -> Any:
    """Convert a value to TOML's types, leaving out the fields that have their default."""
    if attrs.has(type(value)):
        pairs = ((field, getattr(value, field.name)) for field in attrs.fields(type(value)))
        return {f.name: _plain(item) for f, item in pairs if item != {} and repr(item) != repr(f.default)}
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value


def _shared(tables: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """Return the leading keys that all the tables share, so that `shared | own` gives each table back in its
    order.
    """
    columns = zip(*(table.items() for table in tables), strict=False)
    alike = itertools.takewhile(lambda column: all(key == column[0][0] for key, _ in column), columns)
    return dict(column[-1] for column in alike)


def _hoisted(records: Sequence[Any], *names: str) -> tuple[Table, list[Table]]:
    """Take what the named dicts of all the records share out of them.

    Return the shared part, and the records without it.
    """
    shared = {name: _shared([getattr(record, name) for record in records]) for name in names}

    def own(record: Any, name: str) -> dict[str, str]:
        return {key: value for key, value in getattr(record, name).items() if shared[name].get(key) != value}

    rest = [_plain(attrs.evolve(record, **{name: own(record, name) for name in names})) for record in records]
    return {name: table for name, table in shared.items() if table}, rest


def _counted(hosts: list[Table]) -> list[Table]:
    """Merge identical hosts named node1, node2... into one table with a count."""
    merged: list[Table] = []
    for host in hosts:
        last: Table = merged[-1] if merged else {"name": ""}
        first = re.fullmatch(r"([^.]+)1(\..*)?", last["name"])
        stem = last["name"] if "count" in last else first and first[1] + (first[2] or "")
        count = last.get("count", 1) + 1
        following = {**last, "name": parts.numbered(stem or "", count), "count": count}
        if stem and "address" not in host and {**host, "count": count} == following:
            merged[-1] = {"name": stem, "count": count} | following | {"name": stem}
        else:
            merged.append(host)
    return merged


def _step_table(step: Step) -> Table:
    if not isinstance(step, Inject):
        return {**_plain(step), **({"look": True} if isinstance(step, Look) else {})}
    defaults = {field.name: field.default for field in dataclasses.fields(FAULTS.find(step.fault))}
    table: Table = {"at": step.at, "fault": step.fault}
    for key, value in msgspec.to_builtins(step.fields).items():
        if value is not None or defaults.get(key) is not None:
            table[key] = parts.NONE if value is None else _plain(value)
    if step.lasts is not None:
        table["lasts"] = "forever" if step.lasts == math.inf else step.lasts
    return table


def _submit_table(submission: Submission) -> Table:
    shared, groups = _hoisted(submission, "commands", "origins")
    return {"jobs": [{"count": 1, **group} for group in groups], **shared}


def _lines(table: Table, header: str = "") -> Iterator[str]:
    """Yield a table as TOML text.

    tomli_w alone would write short tables inline, and a person could then add no further [[steps]].
    """
    nested = {
        key: value
        for key, value in table.items()
        if value and all(isinstance(item, dict) for item in (value if isinstance(value, list) else [value]))
    }
    for key, value in table.items():
        if (header, key) == ("workload.", "arrivals"):
            yield f"{key} = '''\n{value}'''\n"  # it holds only numbers and names, so nothing needs escaping
        elif key not in nested:
            text = tomli_w.dumps({key: value}) if value != {} else f"{_key(key)} = {{}}\n"
            short = text.replace("[\n    ", "[").replace(",\n    ", ", ").replace(",\n]", "]")
            yield short if len(short) <= 100 else text
    for key, value in nested.items():
        name = header + _key(key)
        for item in value if isinstance(value, list) else [value]:
            inner = list(_lines(item, name + "."))
            if isinstance(value, list) or not inner[0].startswith("\n"):
                yield f"\n[[{name}]]\n" if isinstance(value, list) else f"\n[{name}]\n"
            yield from inner


def _key(key: str) -> str:
    return tomli_w.dumps({key: 0}).removesuffix(" = 0\n")


def dump_trace(trace: Trace) -> str:
    scenario = trace.scenario
    shared, hosts = _hoisted(scenario.hosts, "settings", "origins")
    for host in hosts:
        if "files" in host:
            host["files"] = [
                file | ({"mode": f"{file['mode']:03o}"} if "mode" in file else {}) for file in host["files"]
            ]
    document = {
        "format_version": FORMAT_VERSION,
        "model_version": trace.model,
        "digest": trace.digest,
        "violation": trace.violation and _plain(trace.violation),
        "steps": [_step_table(step) for step in scenario.steps] or None,
        "submits": {key: _submit_table(submission) for key, submission in scenario.submits.items()} or None,
        **_plain(attrs.evolve(scenario, hosts=(), steps=(), submits={}, workload=None)),
        "hosts": _counted(hosts),
        **shared,
        "workload": scenario.workload and workload_table(scenario.workload),
    }
    document = {key: value for key, value in document.items() if value is not None}
    return _HEADING + "".join(_lines(document | {"end": {"checksum": _checksum(document)}}))


def save_trace(trace: Trace, folder: Path, name: str) -> Path:
    """Write the trace to NAME.toml, or to NAME-2.toml and so on if a different file has that name."""
    data = dump_trace(trace).encode(errors="replace")
    path, number = folder / f"{name}.toml", 1
    while True:
        try:
            write_atomically(path, data, replace=False)
        except FileExistsError:
            if not (is_file(path) and path.stat().st_size == len(data) and path.read_bytes() == data):
                number += 1
                path = folder / f"{name}-{number}.toml"
                continue
        return path


# Reading.


def is_trace(top: Node) -> bool:
    return "model_version" in top


def load_trace(path: str | Path) -> Trace:
    """Read a trace, without opening any other file. Raises BadInput."""
    top = read_toml(Path(path), str(path))
    if not is_trace(top):
        cause = "a scenario is played by `poolemu run`" if "hosts" in top else "it may be cut short"
        raise top.refuse(f"has no `model_version`, so it is not a trace; {cause}")
    return read_trace(top)


def _upper(table: Mapping[str, str]) -> dict[str, str]:
    return {name.upper(): value for name, value in table.items()}


def _commands(node: Node) -> dict[str, str]:
    return {command_key(key): value for key, value in node.get("commands", dict[str, str], {}).items()}


def _submission(node: Node) -> Submission:
    node.allow(["commands", "origins", "jobs"])
    commands, origins = _commands(node), node.get("origins", dict[str, str], {})
    groups = tuple(
        jobs.record(
            JobGroup,
            commands=commands | _commands(jobs),
            origins=origins | jobs.get("origins", dict[str, str], {}),
        )
        for jobs in node["jobs"].items()
    )
    if sum(group.count for group in groups) > MAX_JOBS:
        raise node["jobs"].refuse(f"more than the limit of {MAX_JOBS:,} jobs")
    return groups


def _resolved(step: Step, node: Node, edited: bool) -> Step:
    if not isinstance(step, Configure):
        return step
    settings = _upper(step.settings)
    written = _upper(dict(re.findall(r"^\s*([\w.]+)\s*=[ \t]*(.*?)\s*$", step.configure, re.M)))
    if edited and not re.search(r"[$\\]|^\s*if\b|@=", step.configure, re.I | re.M):
        for name, value in written.items():
            if settings.get(name, None if not settings else value) != value:
                cause = (
                    f"in a trace it is the step's `settings` that count: set {name} in [steps.settings] too"
                )
                raise node["configure"].refuse(cause)
    return attrs.evolve(step, settings=settings)


def read_trace(top: Node) -> Trace:
    if "end" not in top or "checksum" not in top["end"]:
        raise top.refuse("the trace is cut short: its last table, [end] with a checksum, is missing")
    top["end"].allow(["checksum"])
    edited = top["end"]["checksum"].read(str) != _checksum(top.value)
    top["format_version"].read(int)
    settings, origins = (top.get(name, dict[str, str], {}) for name in ("settings", "origins"))
    hosts: list[HostSpec] = [
        attrs.evolve(host, settings=_upper(settings) | _upper(host.settings), origins=origins | host.origins)
        for host, _ in parts.read_hosts(top)
    ]
    files = top["submits"].members() if "submits" in top else {}
    pool = parts.read_pool(
        top,
        hosts,
        _OWN_KEYS,
        submits={key: _submission(node) for key, node in files.items()},
        workload=read_workload(top["workload"], hosts) if "workload" in top else None,
    )
    steps = tuple(_resolved(step, node, edited) for step, node in parts.read_steps(top, pool))
    violation = None
    if "violation" in top:
        violation = top["violation"].record(Violation, at=top["violation"]["at"].signed(float))
    scenario = attrs.evolve(pool, steps=steps)
    return Trace(scenario, top["model_version"].read(str), top.get("digest", str), violation, edited)
