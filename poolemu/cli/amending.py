"""Plays a trace's steps on the user's present files, to try a fix. The trace holds the files as they were."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs

from ..emulator.config.languages import SubmitRequest
from ..emulator.config.languages.sandbox import Sandbox
from ..emulator.errors import BadInput
from ..emulator.spec import Submission
from ..lint import Linter
from ..properties.scenarios.loading.resolving import Resolver
from ..properties.scenarios.scenario import Scenario
from .terminal import plain


def with_scenario(recorded: Scenario, present: Scenario) -> Scenario:
    """Return the trace with the present scenario's hosts, programs, submit files and bounds.

    The trace keeps its steps, seed and quirks, its choice of hosts, and its numbers of jobs.
    """
    hosts = {host.name: host for host in present.hosts}
    for host in recorded.hosts:
        if host.name not in hosts:
            raise BadInput(f"the trace needs a host {host.name!r}, which the scenario does not have")
    return attrs.evolve(
        recorded,
        hosts=tuple(hosts[host.name] for host in recorded.hosts),
        programs=recorded.programs | present.programs,
        submits=_submits(recorded, present.submits),
        bounds=present.bounds,
    )


def with_files(recorded: Scenario, config: Sequence[Path], submit: Sequence[Path]) -> Scenario:
    """Return the trace with `config` on every host, and each submit file in place of the one of its name."""
    with Sandbox() as sandbox:
        resolver = Resolver(sandbox, Path(), Linter())
        hosts = resolver.hosts([(host, config) for host in recorded.hosts]) if config else recorded.hosts
        submits: dict[str, Submission] = {}
        for path in submit:
            names = [key for key in recorded.submits if Path(shlex.split(key)[-1]).name == path.name]
            if not names:
                known = ", ".join(recorded.submits) or "none"
                raise BadInput(f"{path}: the trace submits no file of this name; it submits {known}")
            submits |= dict.fromkeys(names, resolver.submit(SubmitRequest(source=path, folder=path.parent)))
        for warning in resolver.warnings():
            print(f"warning: {plain(warning)}", file=sys.stderr)
    return attrs.evolve(recorded, hosts=hosts, submits=_submits(recorded, submits))


def _submits(recorded: Scenario, present: Mapping[str, Submission]) -> dict[str, Submission]:
    def as_many(old: Submission, new: Submission) -> Submission:
        return tuple(attrs.evolve(now, count=was.count) for was, now in zip(old, new, strict=False))

    return {key: as_many(old, present.get(key, old)) for key, old in recorded.submits.items()}
