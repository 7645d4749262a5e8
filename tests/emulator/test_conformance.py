"""The emulator against the recordings of real HTCondor 25.14."""

import tomllib
from pathlib import Path

import conformance
import pytest

from poolemu.loading import load_scenario
from poolemu.properties.running.player import play
from poolemu.properties.scenarios.loading import load_trace, save_trace
from poolemu.properties.scenarios.scenario import Trace

EXPECTED = tomllib.loads((Path(__file__).parents[1] / "data" / "conformance-differences.toml").read_text())


@pytest.mark.parametrize("case", conformance.CASES, ids=lambda case: case.name)
def test_a_recorded_case_plays_as_it_did_on_real_htcondor(case, tmp_path):
    """It also breaks no property, draws no warning, and plays the same from its trace with no sockets."""
    trace = Trace(load_scenario(case / "scenario.toml"), "1", None)
    ours = play(trace.scenario)
    found = conformance.differences(ours.to_json(), conformance.recording(case))
    found += ["warned"] * bool(trace.scenario.warnings) + [broken.property for broken in ours.violations]
    assert set(found) == set(EXPECTED.get(case.name, ()))

    stored = load_trace(save_trace(trace, tmp_path, "case"))
    assert repr(stored) == repr(trace)
    in_memory = play(stored.scenario, "memory")
    assert list(in_memory.pool.journal.events) == list(ours.pool.journal.events)
    assert in_memory.digest == ours.digest


def test_the_manual_explains_each_difference():
    manual = (Path(__file__).parents[2] / "docs" / "model.md").read_text()
    assert set(EXPECTED) <= {case.name for case in conformance.CASES}
    assert [name for name in EXPECTED if f"`{name}`" not in manual] == []
