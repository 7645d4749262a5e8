"""Refuses input on which a run would test nothing, or not what its author meant, so that it cannot pass."""

import sys
from collections.abc import Iterator

import attrs

from ..emulator.config.languages.config import HostConfig
from ..emulator.errors import BadInput
from ..emulator.spec import JobGroup, Program
from ..lint import expressions
from ..lint.verdicts import Judge
from ..properties.running.outcome import Outcome
from ..properties.scenarios.scenario import Configure, Run, Scenario, is_submit

_MOST_SHOWN = 5


def _listed(head: str, lines: list[str]) -> BadInput:
    more = [f"and {len(lines) - _MOST_SHOWN:,} more"] if lines[_MOST_SHOWN:] else []
    return BadInput("\n  ".join([head, *lines[:_MOST_SHOWN], *more]))


def _unparsed(scenario: Scenario) -> Iterator[str]:
    configs = [HostConfig(host.settings, host.origins) for host in scenario.hosts]
    settings = {host.name: host.settings for host in scenario.hosts}
    for step in scenario.steps:
        if isinstance(step, Configure):
            settings[step.host] = settings.get(step.host, {}) | step.settings
            configs.append(HostConfig(settings[step.host], step.origins))
    seen: set[tuple[str, str]] = set()
    for config in configs:
        fresh = [item for item in config.settings.items() if item not in seen]
        seen.update(fresh)
        if suspects := [(name, text) for name, text in fresh if text and not expressions.parses(text)]:
            judge = Judge(config, {})
            for name, text in suspects:
                if judge.verdict(name, text).kind in ("condition", "expr"):
                    yield " at ".join(filter(None, (name, config.origins.get(name))))


def require_policies_parse(scenario: Scenario) -> None:
    """Raise BadInput if a policy does not parse on some host, at the start or after a `configure` step."""
    if knobs := list(dict.fromkeys(_unparsed(scenario))):
        raise _listed(
            "a policy does not parse, so no run would test what was meant; `poolemu lint` says more:", knobs
        )


def require_jobs(outcome: Outcome, of_every_file: bool) -> None:
    """Raise BadInput if a submit queued nothing.

    A scenario may hold a submit that is meant to fail, so without `of_every_file` one job is enough.
    """
    if outcome.refused_jobs and not outcome.ads:
        raise BadInput(
            f"none of the workload's {outcome.refused_jobs:,} jobs was queued, so nothing was tested; "
            f"the first condor_submit said: {outcome.first_refusal}"
        )
    if outcome.ads and not of_every_file:
        return
    failures = []
    for step, result in zip(outcome.scenario.steps, outcome.steps, strict=True):
        if not (isinstance(step, Run) and is_submit(step)) or result.exit is None:
            continue
        groups = outcome.scenario.submits.get(step.run.partition(" ")[2])
        if result.exit:
            said = " ".join(result.output.removeprefix("Submitting job(s)").lstrip(".").split())
            failures.append(f"`{step.run}` failed: {said}")
        elif groups is not None and not any(group.count for group in groups):
            failures.append(f"`{step.run}` queued no job: see its queue statement")
    if failures:
        tested = "not all jobs were" if outcome.ads else "nothing was"
        raise _listed(f"with no fault, a submit came to nothing, so {tested} tested:", failures)


def with_a_job(scenario: Scenario) -> Scenario:
    """Return the scenario, with one plain job added if it submits none."""
    if scenario.workload or any(map(is_submit, scenario.steps)):
        return scenario
    from ..properties.search.jobs import PLAIN  # imported late, since Hypothesis is slow to load

    print("note: nothing is submitted, so a plain 60-second job is; --submit gives yours", file=sys.stderr)
    return attrs.evolve(
        scenario,
        programs={PLAIN["executable"]: Program(stdout="UID: {uid}"), **scenario.programs},
        submits={**scenario.submits, "job.sub": (JobGroup(PLAIN, 1),)},
        steps=(
            *scenario.steps,
            Run(max((step.at for step in scenario.steps), default=0), "condor_submit job.sub"),
        ),
    )
