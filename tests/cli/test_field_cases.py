"""Inputs as users have them, each with its right answer."""

import re
import shutil
import tomllib
from pathlib import Path

import pytest
from explaining import poolemu

FIELD = Path(__file__).parents[1] / "data" / "field"
CASES = tomllib.loads((FIELD / "cases.toml").read_text())


@pytest.fixture
def enter(tmp_path, monkeypatch):
    return lambda name: monkeypatch.chdir(shutil.copytree(FIELD / name, tmp_path / name))


@pytest.mark.parametrize("name", CASES)
def test_a_case_gets_its_right_answer(name, enter):
    case = CASES[name]
    enter(name)
    status, out, err = poolemu(*case["run"].split())
    text = out if case.get("stdout_only") else err + out
    assert status in case["exit"], text
    assert re.search(case.get("says", ""), text, re.I), text
    assert "never" not in case or not re.search(case["never"], text, re.I), text


def test_an_edited_trace_is_linted(enter):
    enter("edited-trace")
    poolemu(*"run --config site.conf --submit job.sub --nodes 1x2 --job-memory 4G --out o".split())
    trace = Path("o/bounded-retries.toml")
    trace.write_text(
        trace.read_text().replace('\nSYSTEM_PERIODIC_RELEASE = "Hold', '\nSYSTEM_PERIODIC_RELAESE = "Hold')
    )
    status, out, err = poolemu("replay", trace)
    assert status in (0, 1, 2) and "RELAESE" in err + out


def test_junit_does_not_replace_the_config(enter):
    enter("junit-over-input")
    status, _, err = poolemu(*"run --config site.conf --submit job.sub --junit site.conf".split())
    assert status == 2 and "would replace the input" in err
    assert Path("site.conf").read_bytes() == (FIELD / "junit-over-input/site.conf").read_bytes()
