"""Scenario files and traces: what they mean, how they are refused, and that stored ones still open."""

import math
import re
import subprocess
from pathlib import Path

import attrs
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from poolemu.emulator.errors import BadInput
from poolemu.emulator.spec import FileSpec, HostSpec, JobGroup, Program, Variant
from poolemu.loading import load_scenario
from poolemu.properties.scenarios.loading import dump_trace, incidents, load_trace, save_trace
from poolemu.properties.scenarios.scenario import (
    Bounds,
    Configure,
    Inject,
    Look,
    Run,
    Scenario,
    Trace,
    Violation,
)
from poolemu.properties.search import jobs
from poolemu.properties.search.pools import pools

DATA = Path(__file__).parents[3] / "data"
STORED = DATA / "format-1"  # never change these files: users keep their like
TRACE = (STORED / "trace.toml").read_text()
HOST = '[[hosts]]\nname = "one"\nroles = ["manager", "submit"]\n'


@pytest.fixture(scope="module")
def stored():
    return load_scenario(STORED / "scenario.toml")


def test_a_scenario_of_format_1_means_what_it_did(stored):
    submit, node1, node2 = stored.hosts
    assert (stored.until, stored.seed, stored.bounds) == (400, 7, Bounds(retries=3))
    assert submit.files == (FileSpec("/home/alice/in.dat"), FileSpec("/data/", 0, "alice", 0o700))
    assert (node2.name, node2.address, node2.cpus, node2.mounts) == ("node2", "10.0.0.12", 2, ("/home",))
    assert (node1.settings["RANK"], node2.settings["RANK"]) == ('"node1" == Name', '"node2" == Name')
    assert stored.programs["job.sh"] == Program(30, "UID: {uid}", variants=(Variant(proc=1, exit_code=3),))
    assert [group.count for group in stored.submits["job.sub"]] == [2, 1]
    assert stored.steps == (
        Run(0, "condor_submit job.sub", "submit", "alice"),
        Inject(8, "pause", {"host": "node1"}, 12.5),
        Look(13),
        Configure(20, "Open = False", "node2", {"OPEN": "False", "START": "False"},
                  {"OPEN": "scenario.toml:8", "START": "site.conf:3"}),
        Inject(300, "partition", {"host": "node2"}, math.inf),
    )  # fmt: skip


def test_a_trace_of_format_1_opens_with_no_other_file_or_program(stored, tmp_path, monkeypatch):
    (tmp_path / "alone.toml").write_text(TRACE)
    monkeypatch.delattr(subprocess, "Popen")
    violation = Violation("bounded-retries", 31.5, "A message.", ("submit#1.0",), advice="Some advice.")
    assert load_trace(tmp_path / "alone.toml") == Trace(stored, "1", "0123abcd", violation)
    assert load_scenario(tmp_path / "alone.toml") == stored


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(pools(), st.composite(lambda draw: jobs.submission(draw))(), st.text(), st.floats(0, 1e9))
def test_any_scenario_comes_back_from_its_trace_exactly(tmp_path, pool, submission, text, at):
    submits = {"a.sub": submission, text: (*submission, JobGroup({"my.Text": text}, 0))}
    steps = (Run(at, "condor_submit a.sub"), Inject(at, "node-crash", {"host": "node1"}))
    trace = Trace(attrs.evolve(pool, title=text, submits=submits, steps=steps, seed=-1), "1", text)
    assert repr(load_trace(save_trace(trace, tmp_path, "any"))) == repr(trace)


def test_a_thousand_like_hosts_are_one_entry_of_a_trace():
    nodes = [HostSpec(f"n{number}", ("execute",), settings={"START": "False"}) for number in range(1, 1001)]
    head = HostSpec("head", ("manager", "submit"), settings={"START": "False"})
    text = dump_trace(Trace(Scenario(hosts=(head, *nodes)), "1", None))
    assert (text.count("[[hosts]]"), text.count("START"), "count = 1000" in text) == (2, 1, True)


def opened(tmp_path, text):
    (tmp_path / "t.toml").write_text(text, newline="")
    return load_trace(tmp_path / "t.toml")


def test_a_change_of_a_value_is_an_edit_and_one_of_layout_is_not(tmp_path):
    assert not opened(
        tmp_path, "\ufeff# Mine\r\n" + TRACE.replace("\n", "\r\n").replace("at = ", "at=")
    ).edited
    changed = opened(tmp_path, TRACE.replace('START = "True"', 'start = "False"'))
    assert changed.edited and {host.settings["START"] for host in changed.scenario.hosts} == {"False"}
    longer = opened(tmp_path, TRACE + "\n[[steps]]\nat = 1\nlook = true\n")
    assert longer.edited and longer.scenario.steps[1] == Look(1)


def test_an_edit_that_would_have_no_effect_is_refused(tmp_path):
    with pytest.raises(BadInput, match=r"t.toml:\d+: .*set OPEN in \[steps.settings\]"):
        opened(tmp_path, TRACE.replace("Open = False", "Open = True"))


def test_a_trace_that_is_cut_anywhere_is_refused(tmp_path):
    for length in range(0, len(TRACE) - 1, 7):
        with pytest.raises(BadInput, match=r"t.toml:\d+: .*cut short"):
            opened(tmp_path, TRACE[:length])


def test_the_samples_of_format_2_open_whole():
    trace = load_trace(DATA / "format-2/trace.toml")
    assert (trace.edited, trace.violation.rule) == (False, "all.wait_max_s < 1")
    for sample in trace.scenario, load_scenario(DATA / "format-2/scenario.toml"):
        node, program = sample.hosts[1], sample.programs["job.sh"]
        assert (sample.jitter, sample.also_properties) == (True, ("jobs-can-start",))
        assert sample.rules == ("all.wait_max_s < 1",)
        assert sample.bounds == Bounds(horizon=86400, cleanup=3600, capped_retries=20)
        assert node.gpu_properties == ({"Capability": 7.5}, {"Capability": 9.0})
        assert node.identity == "condor@example.org"
        assert (program.cpu, program.checkpoint_every) == (0.5, 10)
        assert program.variants == (Variant(proc=1, cpu=0.25, checkpoint_every=20),)
        [arrival] = sample.workload.arrivals
        assert (arrival.user, [job.seconds for job in arrival.jobs]) == ("bob", [120] * 3)
        assert sample.workload.kinds == ((("my.Project", '"lattice"'),),)


def test_a_newer_trace_is_refused_before_its_unknown_keys_are(tmp_path):
    with pytest.raises(BadInput, match=r"t.toml:\d+: has format version 3.*upgrade"):
        opened(tmp_path, TRACE.replace("format_version = 1", "format_version = 3\nnovelty = 1"))


@pytest.mark.parametrize("value", ["true", "-1", "nan", '""', "[1]", "{ a = 1 }", "1979-05-27", "1e300"])
def test_no_value_in_a_trace_gives_a_traceback(tmp_path, value):
    refusals = 0
    for found in re.finditer(r"^\w+ = (.*)$", TRACE, re.M):
        try:
            opened(tmp_path, TRACE[: found.start(1)] + value + TRACE[found.end() :])
        except BadInput as error:
            assert re.search(r"t.toml:\d+: ", str(error))
            refusals += 1
    assert refusals > 20


def test_a_saved_trace_never_replaces_a_different_file(stored, tmp_path):
    traces = [Trace(stored, "1", digest) for digest in "aba"]
    paths = [save_trace(trace, tmp_path / "out", "name") for trace in traces]
    assert [path.name for path in paths] == ["name.toml", "name-2.toml", "name.toml"]
    assert [load_trace(path) for path in paths] == traces
    assert len(list((tmp_path / "out").iterdir())) == 2


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("", 1, "role manager"),
        ('title = "a\n' + HOST, 1, "not valid TOML"),
        ("title = \u201ca\u201d\n" + HOST, 1, "curly quote"),
        (HOST + "users = { alice = ", 4, "cut short"),
        ("format_version = 3\n" + HOST, 1, "newer poolemu"),
        ("\nuntill = 5\n" + HOST, 2, "unknown key `untill`; did you mean until?"),
        (HOST + "until = 5", 4, "belongs to the last [header]"),
        (HOST + 'settings = { START = "False" }', 4, "unknown key `settings`"),
        (HOST + 'cpus = "4"', 4, "`hosts.cpus` must be a whole number, not '4'"),
        (HOST + "cpus = 0", 4, "from 1"),
        (HOST + '[[hosts]]\nname = "n"\nroles = ["execute"]\ncount = 99999', 7, "limit of 20,000"),
        (HOST + '[[hosts]]\nname = "n"\nroles = [\n  "execute",  # ] \n  "worker",\n]', 8, "one of manager"),
        (HOST + HOST, 5, "two hosts named one"),
        (HOST + '[[hosts]]\nroles = ["execute"]', 4, "`name` is missing"),
        (HOST + 'files = [{ path = "/a", mode = 644 }]', 4, "octal"),
        (HOST + 'files = [{ path = "/a", owner = "bob" }]', 4, "not among this host's `users`"),
        (HOST + 'files = ["a"]', 4, "an absolute path"),
        (HOST + 'config = ["absent.conf"]', 4, "no config file"),
        (HOST + "[programs.job.sh]\nseconds = 1", 4, 'needs quotes: [programs."job.sh"]'),
        (HOST + '[programs."a.b"]\nstdout = """\n[x]\n"""\nseconds = -1', 8, "0 or more"),
        (HOST + '[[programs.a.variants]]\n[[programs.a.variants]]\nhost = "two"', 6, "no host 'two'"),
        ('quirks = ["nonsense"]\n' + HOST, 1, "no quirk 'nonsense'"),
        ('properties = ["no-job-lots"]\n' + HOST, 1, "did you mean no-job-lost?"),
        ("steps = [\n{ at = 0, look = true },\n{ at = 1 },\n]\n" + HOST, 3, "exactly one of run, fault"),
        (HOST + "[[steps]]\nlook = true", 4, "`at` is missing"),
        (HOST + '[[steps]]\nat = 0\nrun = "rm a"', 6, "no command 'rm'"),
        (HOST + '[[steps]]\nat = 0\nrun = "condor_q \'a"', 6, "No closing quotation"),
        (HOST + '[[steps]]\nat = 0\nrun = "condor_q"\nuser = "bob"', 7, "no user 'bob'"),
        (HOST + '[[steps]]\nat = 0\nrun = "condor_submit absent.sub"', 6, "no submit file"),
        (HOST + '[[steps]]\nat = 0\nfault = "pause"\nhost = "two"', 6, "no host 'two'"),
        (HOST + '[[steps]]\nat = 0\nfault = "pause"\nhost = "one"\nlasts = "long"', 8, '"forever"'),
        (HOST + '[[steps]]\nat = 0\nfault = "of-a-plugin"', 6, "--plugin"),
        (HOST + '[[steps]]\nat = 0\nhost = "one"\nconfigure = "START True"', 7, "cannot parse"),
    ],
)
def test_a_bad_scenario_is_refused_with_its_line_and_cause(tmp_path, text, line, cause):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(BadInput, match=f"s.toml:{line}: .*{re.escape(cause)}"):
        load_scenario(tmp_path / "s.toml")


def test_an_incident_is_found_by_its_name_even_beside_a_folder_of_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lost-output").mkdir()
    assert load_scenario("lost-output").title == incidents()["lost-output"] != ""
    with pytest.raises(BadInput, match=r"did you mean lost-output\?"):
        load_scenario("lost-ouptut")
