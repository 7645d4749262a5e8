"""`poolemu run` and `poolemu replay`: their JSON, their exit statuses and the digest."""

import json
import os
import subprocess
import sys

import attrs
import pytest
from explaining import HOLD_AND_RELEASE, memory_loop, poolemu, site

from poolemu.emulator.daemons.collector import Collector
from poolemu.properties.scenarios.loading import dump_trace, load_trace


@pytest.fixture(scope="module")
def lost(tmp_path_factory):
    """The JSON of a run that broke a property."""
    return json.loads(poolemu("run", "lost-output", "--json", "--out", tmp_path_factory.mktemp("lost")).out)


def test_json_is_alone_on_standard_output(tmp_path):
    said = poolemu("run", site(tmp_path, program='stdout = "hello"'), "--json")
    (job,) = json.loads(said.out)["jobs"]
    assert (said.status, job["events"], job["output"]) == (0, ["000", "001", "005"], "hello")
    assert said.err.startswith("OK ")


@pytest.mark.parametrize(("transport", "zone"), [("loopback", "Asia/Tokyo"), ("memory", "America/Lima")])
def test_a_replay_elsewhere_gives_the_same_violation_and_digest(lost, tmp_path, transport, zone):
    done = subprocess.run(
        [sys.executable, "-m", "poolemu", "replay", lost["trace"], "--json", "--transport", transport],
        cwd=tmp_path,
        env={**os.environ, "TZ": zone, "PYTHONHASHSEED": str(len(zone))},
        capture_output=True,
        text=True,
    )
    again = json.loads(done.stdout)
    assert (done.returncode, again["digest"], again["violations"]) == (1, lost["digest"], lost["violations"])
    assert "is the recorded one" in done.stderr


def test_without_its_quirks_the_trace_passes_and_says_why_the_digest_differs(lost):
    said = poolemu("replay", lost["trace"], "--no-quirks")
    assert said.status == 0
    assert "because --no-quirks changes the run" in said["Digest"]


@pytest.fixture
def trace(tmp_path):
    assert poolemu("run", memory_loop(tmp_path), "--out", tmp_path / "out").status == 1
    return tmp_path / "out" / "bounded-retries.toml"


@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        ({"digest": "0" * 64}, 3, "a fault of the emulator"),
        ({"digest": "0" * 64, "model": "0"}, 1, "the trace is of model 0"),
        ({"digest": None}, 1, "records none"),
    ],
)
def test_another_digest_is_our_fault_only_if_nothing_else_explains_it(trace, change, status, words):
    trace.write_text(dump_trace(attrs.evolve(load_trace(trace), **change)))
    said = poolemu("replay", trace)
    assert said.status == status
    assert words in said["Digest"]


def test_of_several_broken_properties_a_replay_explains_the_recorded_one(tmp_path):
    quirks = "--quirk", "negative-swap"
    poolemu("run", memory_loop(tmp_path), *quirks, "--out", tmp_path)
    path = tmp_path / "bounded-retries.toml"
    recorded = load_trace(path)
    other = attrs.evolve(recorded.violation, property="slots-conserved")
    path.write_text(dump_trace(attrs.evolve(recorded, violation=other)))
    said = poolemu("replay", path)
    assert (said["BROKEN"].split(",")[0], said["Also"].split()[0]) == ("slots-conserved", "bounded-retries")


def test_an_edited_trace_is_judged_by_its_properties(trace):
    trace.write_text(trace.read_text().replace("HoldReasonCode == 26", "False"))
    said = poolemu("replay", trace)
    assert said.status == 0
    assert "the trace was edited" in said["Digest"]


@pytest.mark.parametrize("mended", ["site.conf", "job.sub", "site.toml"])
def test_a_trace_can_be_played_on_the_mended_files(trace, tmp_path, mended):
    if mended == "job.sub":
        site(tmp_path, submit="request_memory = 1024")
    else:
        site(tmp_path, HOLD_AND_RELEASE.replace("== 26", "== 26 && NumHolds < 2"), program="memory = 700")
    option = {"site.conf": ["--config"], "job.sub": ["--submit"], "site.toml": []}[mended]
    said = poolemu("replay", trace, *option, tmp_path / mended)
    assert (said.status, poolemu("replay", trace).status) == (0, 1)
    assert "the files have changed" in said["Digest"]


def test_a_mended_file_is_warned_of_like_any_other(trace, tmp_path):
    site(tmp_path, "FLOCK_TO = other.example.org")
    assert "FLOCK_TO" in poolemu("replay", trace, "--config", tmp_path / "site.conf").err


def test_a_submit_file_that_the_trace_never_used_is_refused(trace, tmp_path):
    (tmp_path / "job.sub").rename(tmp_path / "other.sub")
    said = poolemu("replay", trace, "--submit", tmp_path / "other.sub")
    assert said.status == 2
    assert "it submits job.sub" in said.err


def test_an_exception_in_a_daemon_is_exit_3_with_a_trace(tmp_path, monkeypatch):
    monkeypatch.setattr(Collector, "start", lambda self: 1 / 0)
    said = poolemu("run", site(tmp_path), "--out", tmp_path / "out")
    assert said.status == 3
    assert f"poolemu replay {tmp_path / 'out' / 'emulator-fault.toml'}" in said.err
    assert poolemu("replay", tmp_path / "out" / "emulator-fault.toml", "--out", tmp_path / "out").status == 3


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run"], "nothing to run"),
        (["run", "start-false", "--quirk", "nonsense"], "no quirk 'nonsense'"),
        (["replay", "absent.toml"], "absent.toml"),
        (["why", "start-false", "7.7"], "no job '7.7'; it has 1.0"),
    ],
)
def test_bad_input_is_exit_2_with_its_cause(arguments, words):
    said = poolemu(*arguments)
    assert (said.status, said.out) == (2, "")
    assert words in said.err
    assert "Traceback" not in said.err
