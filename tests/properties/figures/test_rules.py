"""A site's rules: their language, and how `run` and `check` judge them."""

import json
from xml.etree import ElementTree

import pytest
from explaining import poolemu, site

from poolemu import BadInput
from poolemu.properties.figures.rules import parse_rule
from poolemu.properties.figures.table import EMPTY_ROW

ROW = EMPTY_ROW | {"jobs": 4, "share": 0.75}
FIGURES = {
    "all": ROW,
    "by_user": {"alice": ROW, "j.doe-2": EMPTY_ROW, "jobs": ROW},
    "by_group": {"physics.cms": ROW, "<none>": ROW},
    "by_cpus": {"8": ROW},
    "by_host": {"wn-01.example.org": ROW},
}


@pytest.mark.parametrize(
    "text",
    [
        "ALL.Jobs == 4",
        "by_user.alice.share-by_user.j.doe-2.share > 0.5",
        "by_user.Alice.jobs-all.jobs == 0",
        "by_user.jobs.jobs == 4",
        "by_group.physics.cms.share >= 0.6 && by_group.'physics.cms'.jobs == 4",
        'by_group["<none>"].jobs + by_cpus["8"].jobs + by_cpus[8].jobs + by_cpus.8.jobs == 16',
        "max({by_host.wn-01.example.org.jobs, 1}) == 4",
        "by_user.alice.jobs / (all.jobs * 2) == 0.5",
    ],
)
def test_a_rule_reads_the_figures_that_it_names(text):
    parse_rule(text).require_meaning(FIGURES)
    assert parse_rule(text).holds(FIGURES)
    assert not parse_rule(f"!({text})").holds(FIGURES)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("all.wait_p59_s < 9", "did you mean wait_p95_s"),
        ("by_user.alice.shar > 0", "did you mean share"),
        ("wait_max_s < 9", "'wait_max_s' names no figure"),
        ("by_users.alice.jobs < 9", "names no figure"),
        ("by_user.alise.jobs < 9", "no user 'alise'; did you mean alice"),
        ("by_group.biology.share > 0", "no group 'biology'"),
        ("true", "names no figure"),
        ("all.jobs", "not true or false"),
        ('all.jobs == "4"', "not true or false"),
        ("all.jobs / all.holds < 2", "not true or false"),
        ("all.jobs <", "not a ClassAd expression"),
        ("all.wait_max_s < 12h", "not a ClassAd expression"),
    ],
)
def test_a_rule_that_means_nothing_is_bad_input(text, said):
    with pytest.raises(BadInput, match=said):
        parse_rule(text).require_meaning(FIGURES)


def failing_tests(path):
    cases = ElementTree.parse(path).iter("testcase")
    return {case.get("name"): bool(len(case)) for case in cases if "site-rules" in case.get("name")}


def test_run_judges_the_scenarios_rules_and_the_options_and_a_trace_keeps_them(tmp_path):
    scenario = site(tmp_path, queue=2, top='rules = ["all.completed == 2"]')
    late = "all.wait_max_s < 40"
    said = poolemu("run", scenario, "--rule", late, "--junit", tmp_path / "j.xml", "--out", tmp_path / "out")
    assert said.status == 1
    assert f"`{late}` is not true" in said["BROKEN"]
    assert "job 1.1 started" in said["Events"]
    assert failing_tests(tmp_path / "j.xml") == {
        "site-rules: all.completed == 2": False,
        f"site-rules: {late}": True,
    }
    again = poolemu("replay", tmp_path / "out" / "site-rules.toml", "--json")
    assert [found["rule"] for found in json.loads(again.out)["violations"]] == [late]


def test_a_run_with_a_fault_gives_its_cost_and_still_refuses_an_unknown_user(tmp_path):
    scenario = site(tmp_path, steps=['{ at = 1, fault = "pause", host = "node1", lasts = 100 }'])
    said = poolemu("run", scenario, "--json")
    told = json.loads(said.out)
    assert told["figures"]["all"]["wait_max_s"] > 100 > told["figures_without_faults"]["all"]["wait_max_s"]
    assert "without its faults: mean wait 16 s ->" in said.err
    assert poolemu("run", scenario, "--rule", "by_user.bob.jobs == 0").status == 2


def test_check_finds_the_fault_that_breaks_a_rule_and_keeps_the_workload_whole(tmp_path):
    rules = "--rule", "all.wasted_core_hours == 0", "--rule", "member(all.jobs, {0, 3})"
    said = poolemu(
        "check", site(tmp_path, queue=3), *rules, "--fault", "node-crash", "--property", "site-rules",
        "--examples", 4, "--out", tmp_path / "out", "--junit", tmp_path / "j.xml", "--transport", "memory",
    )  # fmt: skip
    assert said.status == 1
    assert said["Steps"].count("node-crash") == 1
    assert "The fault node-crash set it off" in said["Cause"]
    assert failing_tests(tmp_path / "j.xml") == {
        "site-rules: member(all.jobs, {0, 3})": False,
        "site-rules: all.wasted_core_hours == 0": True,
    }
