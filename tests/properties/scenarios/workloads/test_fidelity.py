"""A replay of a real history comes close to what HTCondor did with it."""

import json
import runpy
from pathlib import Path
from statistics import mean

import pytest

FIDELITY = runpy.run_path(str(Path(__file__).parents[4] / "benchmarks" / "fidelity.py"))
REAL = json.loads((FIDELITY["RECORDED"] / "figures.json").read_text())


@pytest.mark.parametrize("config", REAL)
def test_the_makespan_is_within_eight_percent_of_the_real_runs(config):
    replayed = FIDELITY["replayed"](FIDELITY["RECORDED"], config, 0)
    assert replayed["makespan"] == pytest.approx(mean(run["makespan_s"] for run in REAL[config]), rel=0.08)
