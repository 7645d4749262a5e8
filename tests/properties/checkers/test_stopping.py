"""The properties about stopping a program."""

from pathlib import Path

from poolemu.loading import load_scenario
from poolemu.properties.running.player import play


def test_two_programs_of_one_job_on_one_machine_are_both_followed():
    scenario = load_scenario(Path(__file__).parents[2] / "data" / "signal-to-an-untracked-run.toml")
    outcome = play(scenario, "memory")
    assert outcome.violations == []
    assert outcome.coverage.properties["no-needless-eviction"] > 0
