"""A workload in TOML: what a scenario asks for, and the resolved table that a trace holds."""

import datetime
import itertools
import re
from pathlib import Path
from typing import Annotated, Any

import msgspec

from ....emulator.classads import ads
from ....emulator.classads.ads import Value
from ....emulator.config.languages.submit import command_key
from ....emulator.errors import BadInput
from ....emulator.spec import HostSpec
from ..workload import MAX_WORKLOAD_JOBS, Arrival, Job, Workload
from ..workloads import made_up, quantities
from ..workloads.history import Moment
from ..workloads.plan import WorkloadPlan, history_files
from .toml import Node

PLAN_KEYS = ("history", "history_from", "history_to", "load", "workload")
_COLUMNS = "kind request_memory request_disk seconds memory cpu status"
_COUNT = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
_ROW = tuple[
    _COUNT,
    _COUNT,
    _COUNT,
    Annotated[float, msgspec.Meta(ge=0, lt=2.0**63)],
    _COUNT,
    Annotated[float, msgspec.Meta(ge=-1, lt=2.0**63)],
    Annotated[int, msgspec.Meta(ge=-64, le=255)],
]


# A scenario's keys.


def read_plan(top: Node, folder: Path) -> WorkloadPlan:
    one = "history" in top and isinstance(top["history"].value, str)
    named = [top["history"]] if one else top.entries("history")
    files = []
    for node in named:
        files += history_files(folder, node.read(str))
        if not files[-1].exists():
            raise node.refuse(f"there is no history file {files[-1]}")
    plan = WorkloadPlan(
        history=files,
        start=_moment(top, "history_from"),
        end=_moment(top, "history_to"),
        made_up=[_description(node) for node in top.entries("workload")],
        load=top.get("load", float, 1),
    )
    for key, needed in ("history_from", files), ("history_to", files), ("load", plan):
        if key in top and not needed:
            raise top[key].refuse(f"`{key}` has no effect without `history`")
    return plan


def _moment(top: Node, key: str) -> Moment | None:
    if key not in top:
        return None
    value = top[key].value
    try:
        return quantities.moment(value.isoformat() if isinstance(value, datetime.date) else str(value))
    except ValueError as error:
        raise top[key].must_be(str(error)) from error


def _description(table: Node) -> made_up.Description:
    table.allow([*made_up.KEYS, "attributes"])

    def text(node: Node) -> str:
        if isinstance(node.value, list):
            return ",".join(map(text, node.items()))
        return node.value if isinstance(node.value, str) else f"{node.read(float):f}".rstrip("0").rstrip(".")

    values = {key: text(node) for key, node in table.members().items() if key != "attributes"}
    attributes = table.get("attributes", dict[str, Value], {})
    for name, value in attributes.items():
        try:
            ads.expr(ads.unparse(value))
        except ads.ExpressionError as error:
            raise table["attributes"][name].refuse(str(error)) from error
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.A):
            raise table["attributes"][name].refuse(f"{name!r} is not the name of an attribute")
    return made_up.Description(values, attributes, lambda key, why: table.at(key).refuse(why))


# A trace's table. Each job is one line of text, since a million TOML tables would take minutes to read.


def workload_table(workload: Workload) -> dict[str, Any]:
    lines = [f"# at SECOND USER [HOST], then a line for each job: {_COLUMNS}"]
    for arrival in workload.arrivals:
        lines.append(f"at {_shortest(arrival.at)} {arrival.user} {arrival.host}".rstrip())
        lines += (" ".join(map(_shortest, msgspec.structs.astuple(job))) for job in arrival.jobs)
    return {
        "arrivals": "\n".join([*lines, ""]),
        "kinds": [{"commands": dict(kind)} for kind in workload.kinds],
    }


def _shortest(number: float) -> str:
    return repr(number).removesuffix(".0")


def read_workload(table: Node, hosts: list[HostSpec]) -> Workload:
    table.allow(["arrivals", "kinds"])
    kinds = []
    for node in table["kinds"].items():
        node.allow(["commands"])
        commands = node.get("commands", dict[str, str], {})
        kinds.append(tuple((command_key(key), text) for key, text in commands.items()))
    submit_hosts = {host.name: host for host in hosts if "submit" in host.roles}
    submit_hosts[""] = next(iter(submit_hosts.values()))
    heads: list[tuple[float, str, str]] = []
    jobs: list[list[Job]] = []
    rows = itertools.count(1)
    for number, line in enumerate(table["arrivals"].read(str).split("\n"), 1):
        try:
            match line.split():
                case ["at", at, user, *named] if len(named) < 2:
                    host = "".join(named)
                    if host not in submit_hosts or user not in (*submit_hosts[host].users, "root", "nobody"):
                        raise ValueError(f"no such submit host has a user {user!r}")
                    heads.append((quantities.number(at), user, host))
                    jobs.append([])
                case [first, *_] as words if not first.startswith("#"):
                    job = Job(*msgspec.convert(words, _ROW, strict=False))
                    if not jobs or job.kind >= len(kinds) or next(rows) > MAX_WORKLOAD_JOBS:
                        raise ValueError(
                            "the job has no `at` line, no such kind, or is past the limit of jobs"
                        )
                    jobs[-1].append(job)
        except (ValueError, msgspec.ValidationError) as error:
            file, _, start = table["arrivals"].origin.rpartition(":")
            raise BadInput(
                f"{file}:{int(start) + number}: is not `at SECOND USER [HOST]` or `{_COLUMNS}`: {error}"
            ) from error
    arrivals = (
        Arrival(at, user, tuple(own), host) for (at, user, host), own in zip(heads, jobs, strict=True) if own
    )
    return Workload(tuple(kinds), tuple(sorted(arrivals, key=lambda arrival: arrival.at)))
