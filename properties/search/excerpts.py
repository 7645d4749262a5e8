"""A few jobs of a scenario's workload, for an example that must be quick and whose faults must meet jobs."""

import attrs

from ...emulator.spec import Program
from ..scenarios.scenario import Run, Scenario
from ..scenarios.workload import EXECUTABLE
from .drawing import Draw, pick

SUBMIT_FILE = "workload.sub"
_LONGEST_GAP_S = 60


def with_an_excerpt(draw: Draw, scenario: Scenario, most: int) -> tuple[Scenario, Run]:
    """Return the scenario with `most` jobs from somewhere in its workload, and a step that submits more."""
    assert scenario.workload is not None
    excerpt = scenario.workload.excerpt(
        pick(draw, range(len(scenario.workload.arrivals))), most, _LONGEST_GAP_S
    )
    first = excerpt.arrivals[0]
    smaller = attrs.evolve(
        scenario,
        workload=excerpt,
        programs={EXECUTABLE: scenario.programs.get("*", Program()), **scenario.programs},
        submits={**scenario.submits, SUBMIT_FILE: excerpt.submission(0)},
    )
    return smaller, Run(0, f"condor_submit {SUBMIT_FILE}", first.host or None, first.user)
