"""The mutants of the benchmark still fit the source."""

import runpy
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[3] / "benchmarks"
RUNNER = runpy.run_path(str(BENCHMARKS / "mutation.py"))


@pytest.mark.parametrize("path", sorted(BENCHMARKS.glob("mutants*.toml")), ids=lambda path: path.name)
def test_every_mutant_applies(path):
    mutants = RUNNER["read_mutants"](path)
    assert len({mutant.name for mutant in mutants}) == len(mutants) > 0
    stale = {}
    for mutant in mutants:
        try:
            mutant.source()
        except ValueError as error:
            stale[mutant.name] = str(error)
    assert not stale, f"Write the same bugs against today's source, in {path.name}"


def test_a_mutant_whose_text_is_gone_is_an_error():
    mutant = RUNNER["Mutant"]("gone", "emulator/codes.py", "no such text", "other", "A bug")
    assert RUNNER["score"](mutant, 1, 0)[0] == "error"
