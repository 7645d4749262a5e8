"""Scenario files, and the bundled incidents."""

import re
import shlex
from collections.abc import Callable
from pathlib import Path

import attrs

from ....emulator.commands.submit import parse_arguments
from ....emulator.config.languages import SubmitRequest
from ....emulator.config.languages.document import exists
from ....emulator.config.languages.sandbox import Sandbox
from ....emulator.errors import BadInput
from ....emulator.spec import Submission
from ....faults.registry import did_you_mean
from ..scenario import Configure, Run, Scenario
from ..workloads.plan import WorkloadPlan, with_workload
from . import parts
from .resolving import Resolver
from .review import Reviewer
from .toml import Node, read_toml
from .traces import is_trace, read_trace
from .workloads import PLAN_KEYS, read_plan

_INCIDENTS = Path(__file__).parent.parent / "incidents"
_FILE = "scenario.toml"
# Only a trace holds these.
_RESOLVED = ("settings", "origins", "submits", "generated", "from_options", "from_exec", "warnings")


def _bundled() -> dict[str, Path]:
    return {path.parent.name: path for path in sorted(_INCIDENTS.glob(f"*/{_FILE}"))}


def incidents() -> dict[str, str]:
    """The title of each bundled incident, by its name."""
    return {name: read_toml(path, name).get("title", str, "") for name, path in _bundled().items()}


def _find(name: str | Path) -> Path:
    path, bundled = Path(name), _bundled()
    if exists(path / _FILE):
        return path / _FILE
    # A folder of results is often named after its incident.
    if name in bundled and not path.is_file():
        return bundled[str(name)]
    if not exists(path) and re.fullmatch(r"[\w-]+", str(name)):
        raise BadInput(
            f"{name}: there is no such file, and no such incident; {did_you_mean(str(name), bundled)}"
        )
    return path


def load_scenario(
    name: str | Path,
    reviewer: Reviewer,
    plan: WorkloadPlan | None = None,
    note: Callable[[str], object] = str,
) -> Scenario:
    """Load a scenario file, a folder that holds one, a bundled incident, or the scenario of a trace.

    A `plan` replaces the scenario's workload, and `note` is told what a history gave. Raises BadInput.
    """
    path = _find(name)
    with Sandbox() as sandbox:
        resolver = Resolver(sandbox, path.parent, reviewer)
        scenario = read_scenario(path, resolver, path.name, plan=plan, note=note)
        return attrs.evolve(scenario, warnings=scenario.warnings + resolver.warnings())


def read_scenario(
    path: Path,
    resolver: Resolver,
    label: str,
    review_any_trace: bool = False,
    plan: WorkloadPlan | None = None,
    note: Callable[[str], object] = str,
) -> Scenario:
    """Read a scenario or a trace. `label` names the file in the origins of the knobs that its steps set.

    A trace keeps the warnings that it was recorded with. It is reviewed afresh only if it was edited, or if
    `review_any_trace` is set.
    """
    top = read_toml(path, str(path))
    if is_trace(top):
        if plan:
            raise BadInput(f"{path}: is a trace, which holds its own jobs; give a workload to a scenario")
        trace = read_trace(top)
        if not (trace.edited or review_any_trace):
            return trace.scenario
        resolver.reviewer.add_trace(top, trace.scenario)
        return attrs.evolve(trace.scenario, warnings=())  # the recorded ones may have been mended
    fields = [key for key in attrs.fields_dict(Scenario) if key not in _RESOLVED]
    top.allow([*fields, *PLAN_KEYS, "config", "format_version"])
    declared = parts.read_hosts(top, ["config"], _RESOLVED)
    pool = parts.read_pool(top, [host for host, _ in declared], also=top.value, workload=None)
    own_plan = read_plan(top, path.parent)
    if plan := plan or own_plan:
        loaded = with_workload(pool, plan, resolver.reviewer, note, keep_epoch="epoch" in top)
        pool = attrs.evolve(loaded, jitter=top.get("jitter", bool, True))
        declared = [(host, node) for host, (_, node) in zip(pool.hosts, declared, strict=True)]
    planned = parts.read_steps(top, pool, _RESOLVED)
    resolver.reviewer.add_programs(pool.programs)
    folder = path.parent
    common = _config_paths(top, folder)
    hosts = resolver.hosts([(host, common + _config_paths(node, folder)) for host, node in declared])
    steps = []
    submits: dict[str, Submission] = {}
    for step, node in planned:
        words = parts.words_of(step) if isinstance(step, Run) else [""]
        if isinstance(step, Configure):
            step = resolver.configure(step, label, node["configure"].line)
        elif words[0] == "condor_submit" and (key := shlex.join(words[1:])) not in submits:
            user = node.get("user", str) or next((user for host in hosts for user in host.users), "root")
            submits[key] = resolver.submit(_request(words, node["run"], folder, pool.epoch), user)
        elif words[0] == "condor_qedit":
            resolver.reviewer.add_attributes(word.partition("=")[0] for word in words[1:])
        steps.append(step)
    return attrs.evolve(pool, hosts=hosts, steps=tuple(steps), submits=submits)


def _beside(folder: Path, name: str, node: Node, what: str) -> Path:
    if not exists(folder / name):
        raise node.refuse(f"there is no {what} {folder / name}")
    return folder / name


def _config_paths(table: Node, folder: Path) -> list[Path]:
    return [_beside(folder, node.read(str), node, "config file") for node in table.entries("config")]


def _request(words: list[str], node: Node, folder: Path, now: int) -> SubmitRequest:
    """Describe the submit file of a condor_submit step. The scenario's folder stands for each user's home."""
    arguments = parse_arguments(words)
    source = None
    if arguments.file != "-":
        source = _beside(folder, re.sub(r"^/home/[^/]+/", "", arguments.file), node, "submit file")
    elif arguments.queue is None:
        raise node.refuse("condor_submit needs a file here, since a step has no standard input")
    return SubmitRequest(
        source=source,
        folder=folder,
        before=[f"{name} = {value}" for name, value in arguments.assignments.items()],
        append=arguments.append,
        queue=arguments.queue,
        now=now,
    )
