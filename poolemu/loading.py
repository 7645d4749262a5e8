"""Loading scenarios with the linter as their reviewer, so that every entry point gives the same warnings."""

from collections.abc import Callable, Sequence
from pathlib import Path

from .emulator.config.languages.config import Source
from .emulator.spec import Program
from .lint import Linter
from .properties.scenarios import loading
from .properties.scenarios.loading.sites import Nodes, Site
from .properties.scenarios.scenario import Scenario
from .properties.scenarios.workloads.plan import WorkloadPlan


def load_scenario(
    name: str | Path, workload: WorkloadPlan | None = None, note: Callable[[str], object] = str
) -> Scenario:
    """Load a scenario file or its folder, a bundled incident, or the scenario of a trace. Raises BadInput."""
    return loading.load_scenario(name, Linter(), workload, note)


def site_scenario(
    config: Sequence[Source] = (),
    submit: Sequence[Path] = (),
    nodes: Sequence[Nodes] = (),
    machines: Path | None = None,
    program: Program | None = None,
    site: Site | None = None,
    note: Callable[[str], object] = str,
) -> Scenario:
    """Build a scenario from a site's config and submit files. Raises BadInput."""
    return loading.site_scenario(Linter(), config, submit, nodes, machines, program, site or Site(), note)
