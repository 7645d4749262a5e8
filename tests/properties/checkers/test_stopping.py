"""The properties about stopping a program."""

from pathlib import Path

from poolemu.loading import load_scenario
from poolemu.properties.running.player import play


def test_a_signal_to_a_program_that_the_observer_no_longer_tracks_is_judged():
    scenario = load_scenario(Path(__file__).parents[2] / "data" / "signal-to-an-untracked-run.toml")
    outcome = play(scenario, "memory")
    assert outcome.violations == []
    assert outcome.coverage.properties["no-needless-eviction"] > 0
