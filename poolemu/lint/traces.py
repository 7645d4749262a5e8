"""Handing a trace's settings and submit commands to a reviewer, each with its line in the trace."""

import attrs

from ..emulator.config.languages.submit import command_key
from ..emulator.spec import HostSpec
from ..emulator.world.names import full_name
from ..properties.scenarios.loading import parts
from ..properties.scenarios.loading.review import Reviewer
from ..properties.scenarios.loading.toml import Node
from ..properties.scenarios.scenario import Run, Scenario
from .resolved import as_config, as_submit_file


def _members(table: Node, key: str) -> dict[str, Node]:
    return table[key].members() if key in table else {}


def add_trace(linter: Reviewer, top: Node, scenario: Scenario) -> None:
    """Hand over the trace whose top table is `top`, and from which `scenario` was read."""

    def add_config(tables: list[Node], spec: HostSpec, submits: bool = False) -> None:
        nodes = {name.upper(): node for table in tables for name, node in _members(table, "settings").items()}
        config = as_config(
            {name: node.value for name, node in nodes.items()},
            {name: node.origin for name, node in nodes.items()},
            dict.fromkeys(name for table in tables for name in _members(table, "origins")),
        )
        linter.add_config(config, submits, spec)

    linter.add_programs(scenario.programs)
    hosts = parts.read_hosts(top)
    first_submit_host = next(node for host, node in hosts if "submit" in host.roles)
    specs = {host.name: host for host, _ in hosts}
    distinct = {
        (host.roles, repr(node.value.get("settings"))): (host, node) for host, node in reversed(hosts)
    }
    for spec, node in reversed(distinct.values()):
        add_config([top, node], spec, submits=node is first_submit_host)
    tables = {host.name: [top, node] for host, node in hosts}
    for step, node in parts.read_steps(top, scenario):
        if "configure" in node:
            host = next(name for name in tables if node["host"].value in (name, full_name(name)))
            tables[host].append(node)
            add_config(tables[host], specs[host])
        elif isinstance(step, Run) and (words := parts.words_of(step))[0] == "condor_qedit":
            linter.add_attributes(word.partition("=")[0] for word in words[1:])
    linter.add_attributes(scenario.workload.attribute_names() if scenario.workload else ())
    for spec in scenario.hosts:
        linter.add_attributes(spec.attributes)
    for key, file in _members(top, "submits").items():
        groups = [
            attrs.evolve(group, origins=_places(file) | _places(jobs))
            for group, jobs in zip(scenario.submits[key], file["jobs"].items(), strict=True)
        ]
        recorded = dict.fromkeys(name for group in scenario.submits[key] for name in group.origins)
        linter.add_submit(as_submit_file(groups, file["jobs"].origin, recorded))


def _places(table: Node) -> dict[str, str]:
    return {command_key(name): node.origin for name, node in _members(table, "commands").items()}
