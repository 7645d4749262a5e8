"""Lint reaches edited traces and inline config, and a refusal of a file names its true cause."""

import json
import re
from pathlib import Path

import pytest
from explaining import poolemu

from poolemu.emulator.errors import BadInput
from poolemu.lint import lint_files
from poolemu.loading import load_scenario
from poolemu.properties.scenarios.loading import dump_trace
from poolemu.properties.scenarios.scenario import Trace

HOST = '[[hosts]]\nname = "one"\nroles = ["manager", "submit", "execute"]\nusers = { alice = 2001 }\n'
SCENARIO = f"""
config = ["site.conf"]
assume_files = true
steps = [{{ at = 0, run = "condor_submit job.sub" }}, {{ at = 5, host = "one", configure = "RANK = 7" }}]
{HOST}"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    (folder / "site.conf").write_text(
        "MAX_HOLDS = 1 + 2\nSYSTEM_PERIODIC_RELEASE = NumHolds < $INT(MAX_HOLDS)\nuse POLICY : Desktop\n"
        "START = True\n"
    )
    (folder / "job.sub").write_text(
        "executable = a\nstem = out\noutput = $(stem).$(n)\nrequest_memory = 100\nqueue n in (1, 2)\n"
    )
    (folder / "s.toml").write_text(SCENARIO)
    scenario = load_scenario(folder / "s.toml")
    assert scenario.warnings == ()
    return dump_trace(Trace(scenario, "1", None))


def edited(trace, old, new):
    """The place of the edit."""
    assert old in trace
    Path("t.toml").write_text(trace.replace(old, new))
    return f"t.toml:{trace[: trace.index(old)].count(chr(10)) + 1}"


def test_a_sound_edit_of_a_trace_raises_no_warning(trace):
    edited(trace, "NumHolds < 3", "NumHolds < 4")
    assert load_scenario("t.toml").warnings == ()


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ('SYSTEM_PERIODIC_RELEASE = "Num', 'SYSTEM_PERIODIC_RELAESE = "Num', "did you mean"),
        ("NumHolds < 3", "(NumHolds < 3", "not closed"),
        ("NumHolds < 3", "NumHolds < $(MAX_HOLDS)", "expands no macros"),
        ('request_memory = "100"', 'request_memory = "4"', "no unit"),
        ('request_memory = "100"', 'reqest_memory = "100"', "did you mean request_memory"),
    ],
)
def test_a_botched_edit_of_a_trace_is_found_at_its_line(trace, old, new, says):
    place = edited(trace, old, new)
    assert any(one.origin == place and says in one.message for one in lint_files([Path("t.toml")]).findings)


@pytest.mark.parametrize(
    "command", [["replay"], ["run"], ["why", "1.0"], ["check", "--examples", "1"]], ids=lambda words: words[0]
)
def test_each_command_that_plays_an_edited_trace_shows_its_findings(trace, command):
    place = edited(trace, 'SYSTEM_PERIODIC_RELEASE = "Num', 'SYSTEM_PERIODIC_RELAESE = "Num')
    assert f"{place}: SYSTEM_PERIODIC_RELAESE" in poolemu(command[0], "t.toml", *command[1:]).err


def test_the_config_of_a_step_is_linted_in_a_scenario_and_in_a_trace(trace):
    Path("s.toml").write_text(f'{HOST}[[steps]]\nat = 5\nhost = "one"\nconfigure = "STRAT = False"')
    assert re.match(r"s.toml:8: STRAT: .*did you mean START", load_scenario("s.toml").warnings[0])
    Path("t.toml").write_text(trace.replace("RANK = 7", "RANK = Memroy").replace('"7"', '"Memroy"'))
    assert re.match(r"t.toml:\d+: RANK: .*did you mean Memory", load_scenario("t.toml").warnings[0])


@pytest.mark.parametrize(
    "text",
    [
        "queue $ENV(N)",
        "n = $ENV(N)\nm = $(n)\nqueue $(m)",
        "queue arguments from $ENV(N)",
        "include : $ENV(N)/a",
    ],
)
def test_an_unset_environment_variable_is_named_as_the_cause(text):
    Path("job.sub").write_text(f"executable = a\n{text}\n")
    with pytest.raises(BadInput, match=r"job.sub:\d: \$ENV\(N\) is unset"):
        lint_files([Path("job.sub")])


def test_an_unset_variable_that_is_not_the_cause_is_not_blamed():
    Path("job.sub").write_text("executable = $ENV(N)\nqueue 2 # twice\n")
    with pytest.raises(BadInput, match=r"job.sub:2: HTCondor cannot parse .*starts a comment"):
        lint_files([Path("job.sub")])


def test_an_unquoted_string_carries_its_mend():
    Path("job.sub").write_text("executable = a\n+Site = north\nqueue\n")
    [finding] = json.loads(poolemu("lint", "job.sub", "--json").out)["findings"]
    assert (finding["line"], finding["mend"]) == (2, ["north", '"north"'])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[programs."a.sh"]\ncreates = { result = "abc" }', "creates` must be a list"),
        ('[programs.a]\ncreates = "result"', "creates` must be a list"),
        ('[programs.a]\ncreate = { result = "abc" }', "did you mean creates?"),
        ("[programs.a.variants]\nproc = 1", "variants` must be a list"),
        ("[programs.a]\nseconds = { minutes = 5 }", "seconds` must be a number, not a table"),
        ("[programs.a]\nseconds = nan", "must be finite"),
        ("[programs.a]\nseconds = true", "must be a number"),
        ("[programs.a]\nmemory = 1.5", "must be a whole number"),
        ("attributes = { Tags = [1] }", "true or false, or a number, or text in quotes, not a list"),
        ("attributes = { a.b = 1 }", 'needs quotes: "a.b"'),
    ],
)
def test_a_value_of_the_wrong_type_is_refused_for_that(text, cause):
    Path("s.toml").write_text(HOST + text)
    with pytest.raises(BadInput, match=rf"s.toml:\d: .*{re.escape(cause)}"):
        load_scenario("s.toml")


@pytest.mark.parametrize(
    "line",
    [
        "+WantCheckpointSignal = true",
        "when_to_transfer_output = ON_SUCCESS",
        "public_input_files = a.dat",
        "match_list_length = 2",
        '+PreCmd = "setup.sh"',
    ],
)
def test_a_command_that_acts_in_a_real_pool_and_not_here_is_warned_of(line):
    Path("job.sub").write_text(f"executable = a\n{line}\nqueue\n")
    assert [(one.origin, one.kind) for one in lint_files([Path("job.sub")]).findings] == [
        ("job.sub:2", "not-modelled")
    ]
