"""`poolemu check` finds, shrinks and replays, and tells its own faults from the pool's."""

import gc
import itertools
import json
import os
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import Phase, settings
from hypothesis.stateful import run_state_machine_as_test
from searching import NOBODY_IS_HELD, as_json, in_a_folder_apart, invoke, site, start, traces, write

import poolemu
from poolemu.emulator.daemons.negotiator import Negotiator
from poolemu.emulator.pool import Pool
from poolemu.emulator.world.declared import DeclaredProgram
from poolemu.faults import FAULTS
from poolemu.loading import load_scenario
from poolemu.properties.registry import STEP_BY_STEP, expanded, judged
from poolemu.properties.running.player import play
from poolemu.properties.scenarios.loading import load_trace
from poolemu.properties.search import examples
from poolemu.properties.search.exhaustive import faults_at_each_message

apart = pytest.fixture(autouse=True)(in_a_folder_apart)
LOST_OUTPUT = "--quirk", "unchecked-output", "--quirk", "join-revokes-transfers", "--fault", "node-join"


def test_todays_pool_breaks_nothing_and_everything_is_exercised(capsys):
    status, result, text = as_json(capsys, "check", "--examples", 150, "--junit", "results.xml")
    assert (status, result["failures"], result["errors"]) == (0, [], [])
    assert (result["examples"], result["reruns"]) == (150, 8)
    coverage = result["coverage"]
    drawn = [name for name in FAULTS if name not in ("force-evict", "job-failure")]
    assert list(coverage["faults"]) == drawn and all(coverage["faults"].values())
    assert list(coverage["properties"]) == list(expanded((*judged(None), STEP_BY_STEP)))
    assert all(coverage["properties"].values())
    assert "unexercised" not in text.lower()
    assert ElementTree.parse("results.xml").find("testsuite").get("failures") == "0"


def test_what_had_nothing_to_do_is_shown_as_unexercised(capsys):
    arguments = "--fault", "node-join", "--property", "bulk-action-atomic", "--junit", "results.xml"
    status, result, text = as_json(capsys, "check", site(), "--examples", 1, *arguments)
    assert status == 0
    assert result["coverage"] == {"faults": {"node-join": 0}, "properties": {"bulk-action-atomic": 0}}
    assert re.search(r"node-join +0 +unexercised", text) and "held" not in text
    assert ElementTree.parse("results.xml").find("testsuite").get("skipped") == "1"


def test_lost_output_is_found_and_replays_anywhere(capsys, tmp_path):
    options = "--property", "output-returned", "--examples", 40, "--out", "out"
    status, result, text = as_json(capsys, "check", *LOST_OUTPUT, *options)
    (failure,) = result["failures"]
    assert (status, failure["property"], failure["trace"]) == (
        1,
        "output-returned",
        "out/output-returned.toml",
    )
    assert failure["steps"] <= 5
    assert "poolemu replay out/output-returned.toml" in text
    assert Path("out/report.html").exists() and not list(Path("out").glob("*so-far*"))
    trace = tmp_path / failure["trace"]
    elsewhere = start(
        "replay", trace, "--json", "--transport", "memory", folder="out", PYTHONHASHSEED="7", TZ="Asia/Tokyo"
    )
    again = json.loads(elsewhere.communicate()[0])
    assert (elsewhere.returncode, again["digest"]) == (1, failure["digest"])
    assert again["violations"][0]["message"] == failure["message"]
    assert invoke(["replay", str(trace), "--no-quirks"]) == 0


def test_a_campaign_keeps_no_pool_but_the_last():
    def pools():
        gc.collect()
        return sum(type(one) is Pool for one in gc.get_objects())

    before = pools()
    examples.explore(examples.Search(seed=3, transport="memory"), [(number, None) for number in range(8)])
    assert pools() <= before + 1


def test_an_example_does_not_depend_on_those_played_before_it():
    search = examples.Search(seed=3)
    alone = examples.explore(search, [(7, None)])
    examples.explore(examples.Search(seed=4, quirks=("negative-swap",)), [(1, None)])
    assert examples.explore(search, [(7, None)]) == alone
    assert examples.explore(examples.Search(seed=4), [(7, None)]) != alone


def test_a_users_config_is_kept_and_the_steps_that_matter_are_found(capsys):
    # Nothing holds a job in the scenario as it is written.
    scenario = site("SYSTEM_PERIODIC_RELEASE = True\nNEGOTIATOR_INTERVAL = 20\n")
    assert invoke(["run", scenario]) == 0
    capsys.readouterr()
    plugin = write("held.py", NOBODY_IS_HELD)
    arguments = "--plugin", plugin, "--property", "nobody-is-held", "--examples", 10
    status, result, _ = as_json(capsys, "check", scenario, *arguments)
    found = load_trace(Path(result["failures"][0]["trace"])).scenario
    assert (status, len(found.steps)) == (1, 2)
    assert found.hosts == load_scenario(scenario).hosts


def test_a_scenario_that_fails_as_written_fails_its_check(capsys):
    status, result, _ = as_json(capsys, "check", "missing-account", "--examples", 1)
    assert (status, result["known"]) == (1, [])
    assert "bounded-retries" in [failure["property"] for failure in result["failures"]]


def test_a_second_campaign_overwrites_no_trace(capsys):
    as_json(capsys, "check", "--quirk", "negative-swap", "--examples", 3, "--seed", 1)
    first = traces("poolemu-out")
    as_json(capsys, "check", "--quirk", "negative-swap", "--examples", 3, "--seed", 3)
    both = traces("poolemu-out")
    assert first.items() <= both.items() and "slots-conserved-2.toml" in both


def test_the_exhaustive_search_strikes_every_message(capsys):
    scenario = load_scenario(site())
    sent = [event for event in play(scenario, "memory", True).pool.journal.events if hasattr(event, "fate")]
    status, result, _ = as_json(capsys, "check", "site.toml", "--exhaustive", "--fault", "socket-close")
    struck = result["coverage"]["faults"]["socket-close"]
    assert status == 0
    assert struck == result["examples"] - 1 >= sum(event.at > 0 for event in sent) > 20


def test_the_exhaustive_search_kills_both_ends_of_a_message():
    steps = faults_at_each_message(load_scenario(site()), ["kill-daemon"])
    ends = [
        (step.fields["host"], step.fields["daemon"]) for step in steps if step.fields["message"] == "JOB_EXIT"
    ]
    assert ends == [("node1", "starter"), ("submit", "shadow")]


def test_an_exception_in_a_daemon_is_exit_3_with_a_trace_that_repeats_it(capsys, monkeypatch):
    monkeypatch.setattr(DeclaredProgram, "_finish", lambda self, stretch: 1 / 0)
    status, result, text = as_json(capsys, "check", "--examples", 3)
    (error,) = result["errors"]
    assert (status, result["failures"], error["steps"]) == (3, [], 1)
    assert "ZeroDivisionError" in text and "Nothing broke" not in text
    assert invoke(["replay", error["trace"]]) == 3


def test_an_exception_while_the_pool_boots_is_exit_3(capsys, monkeypatch):
    monkeypatch.setattr(Negotiator, "start", lambda self: 1 / 0)
    status, result, _ = as_json(capsys, "check", "--examples", 2)
    assert (status, result["errors"][0]["steps"]) == (3, 0)


@pytest.mark.parametrize("quirks", [(), ("--quirk", "negative-swap")])
def test_a_run_that_does_not_repeat_is_exit_3_with_the_first_event_that_differs(capsys, monkeypatch, quirks):
    delays, run, parent = itertools.count(), DeclaredProgram._run, os.getpid()

    def drift(self):
        self._ran_s -= next(delays) / 8 + (os.getpid() == parent) / 16
        run(self)

    monkeypatch.setattr(DeclaredProgram, "_run", drift)
    status, result, text = as_json(capsys, "check", site(), "--examples", 2, "--fault", "latency", *quirks)
    assert (status, result["failures"], len(result["errors"])) == (3, [], 1)
    assert re.search(r"first event that differs is number \d+:\n  first: \w+\(at=.*\n  then:  \w+\(at=", text)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--examples 0", "at least 1"),
        ("--workers 0", "from 1 to"),
        ("--for soon", "such as 90s"),
        ("--shard 5/4", "give I/N"),
        ("--shard 0/0", "give I/N"),
        ("--fault sockt-close", "did you mean socket-close"),
        ("--property output", "no property"),
        ("--quirk none", "no quirk"),
        ("--exhaustive", "needs a scenario"),
        ("start-false --exhaustive --fault disk-full", "cannot aim"),
        ("--workers 2 --scheduler ADDRESS", "not both"),
    ],
)
def test_a_bad_option_is_refused_with_its_cause(capsys, arguments, cause):
    assert invoke(["check", *arguments.split()]) == 2
    assert cause in capsys.readouterr().err


def test_the_manuals_machine_runs_as_a_hypothesis_test():
    manual = (Path(__file__).parents[3] / "docs/search.md").read_text()
    names = {}
    exec(re.search(r"```python\n(.*?)```", manual, re.S)[1], names)
    test = names["TestMyPool"]
    test.settings = settings(test.settings, max_examples=5, derandomize=True)
    result = test().run()
    assert (result.testsRun, result.errors, result.failures) == (1, [], [])


def test_a_subclass_that_breaks_a_property_fails_with_a_trace():
    class Old(poolemu.PoolMachine):
        quirks = ("negative-swap",)

    briefly = settings(Old.TestCase.settings, derandomize=True, phases=[Phase.generate])
    with pytest.raises(poolemu.PropertyBroken, match="slots-conserved") as failure:
        run_state_machine_as_test(Old, settings=briefly)
    note = next(note for note in failure.value.__notes__ if "poolemu replay" in note)
    assert invoke(["replay", write("trace.toml", note)]) == 1
