"""`poolemu diff`: what it calls a difference, and the line that it blames."""

import json

import pytest
from explaining import poolemu

from poolemu.comparing.spread import Difference


@pytest.fixture
def diff(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def compare(old, new, *options, workloads=("user=alice jobs=4 time=2m",), nodes="1x4"):
        (tmp_path / "old.conf").write_text(old)
        (tmp_path / "new.conf").write_text(new)
        jobs = [word for text in workloads for word in ("--workload", text)]
        common = "--nodes", nodes, "--seeds", 2, "--workers", 1, "--transport", "memory", "--json"
        said = poolemu("diff", "old.conf", "new.conf", *jobs, *common, *options)
        return said, json.loads(said.out or "{}")

    return compare


def moved(result):
    return {(one["key"], one["figure"]): (one["old"], one["new"]) for one in result["differences"]}


def standings(result):
    return {one["key"]: one["standing"] for one in result["standings"]}


def blamed(result):
    return [change["origin"] for change in result["changes"] if change["accounts_for"]]


def test_a_config_does_not_differ_from_itself_though_the_seeds_do(diff):
    config = "NEGOTIATOR_INTERVAL = 120\n"
    said, result = diff(config, f"# moved down\n{config}", workloads=["user=alice jobs=4 time=1m rate=20/h"])
    assert (said.status, result["changes"], result["differences"]) == (0, [], [])
    assert result["old"] == result["new"]
    assert result["old"][0] != result["old"][1]
    assert "No difference" in said.err


def test_the_line_that_breaks_a_rule_is_found_among_others(diff, tmp_path):
    old = "MOST = 9\nMAX_JOBS_RUNNING = $(MOST)\n"
    new = "MOST = 1\nMAX_JOBS_RUNNING = $(MOST)\nMATCH_TIMEOUT = 200\nFLOCK_TO = <b>|@x\n"
    rule = "all.wait_max_s < 200"
    said, result = diff(old, new, "--rule", rule, "--markdown", "pr.md", "--junit", "j.xml", "--out", "out")
    assert said.status == 1
    assert blamed(result) == ["new.conf:1"]
    assert [change["breaks"] for change in result["changes"]] == [[rule], [], []]
    assert result["rules"] == [{"rule": rule, "old": [True, True], "new": [False, False]}]
    assert "NOT MODELLED" in said.err
    assert r"\<b\>\|@<!-- -->x" in (tmp_path / "pr.md").read_text()
    assert 'failures="1"' in (tmp_path / "j.xml").read_text()
    assert json.loads((tmp_path / "out" / "diff.json").read_text()) == result
    replays = [poolemu("replay", f"out/{side}.toml") for side in ("old", "new")]
    assert [(one.status, "is the recorded one" in one.out) for one in replays] == [(0, True), (1, True)]


def test_two_lines_that_each_suffice_are_both_blamed(diff):
    _, result = diff("", "START = TARGET.RequestCpus > 1\nMAX_JOBS_RUNNING = 0\n", "--stop-at", "5m")
    assert moved(result)["", "completed"] == (4, 0)
    assert blamed(result) == ["new.conf:1", "new.conf:2"]


def test_a_quota_moves_shares(diff):
    quotas = "NUM_SLOTS = 4\nGROUP_NAMES = a, b\nGROUP_QUOTA_a = {}\nGROUP_QUOTA_b = {}\n"
    users = "user=alice group=a jobs=4 time=1h", "user=bob group=b jobs=4 time=1h"
    options = "--stop-at", "20m", "--most-tried", 0, "--rule", "by_group.a.share >= 0.7"
    said, result = diff(quotas.format(2, 2), quotas.format(3, 1), *options, workloads=users)
    assert moved(result)["a", "share"] == pytest.approx((0.5, 0.75), abs=0.02)
    assert (standings(result)["a"], standings(result)["b"], said.status) == ("gains", "loses", 0)


def test_defrag_shortens_the_wait_of_multicore_jobs_and_wastes_the_work_of_others(diff):
    users = "user=alice jobs=8 time=3m..4m", "user=bob jobs=1 cpus=2 time=1m start=1m"
    new = (
        "DAEMON_LIST = $(DAEMON_LIST) DEFRAG\nDEFRAG_INTERVAL = 300\nDEFRAG_DRAINING_MACHINES_PER_HOUR = 12\n"
    )
    _, result = diff("", new, "--most-tried", 0, workloads=users, nodes="1x2")
    before_s, after_s = moved(result)["2", "wait_mean_s"]
    assert after_s < before_s / 2
    assert moved(result)["1", "wasted_core_hours"][0] == 0
    assert (standings(result)["2"], standings(result)["1"]) == ("gains", "loses")


def test_preemption_wastes_work(diff):
    users = "user=alice jobs=2 time=10m", "user=bob jobs=1 time=2m start=5m"
    old = "NUM_SLOTS = 2\n"
    _, result = diff(old, f'{old}RANK = TARGET.Owner == "bob"\n', workloads=users, nodes="1x2")
    assert moved(result)["alice", "wasted_core_hours"] == pytest.approx((0, 5 / 60), abs=0.02)
    assert (standings(result)["alice"], standings(result)["bob"]) == ("loses", "gains")
    assert blamed(result) == ["new.conf:2"]


@pytest.mark.parametrize(
    ("old", "new", "real"),
    [
        ([28, 50, 56], [30, 57, 70], False),
        ([10, 40], [41, 71], True),
        ([10, 40], [41, 42], False),
        ([1000, 1000], [1010, 1010], False),
        ([10], [500], False),
    ],
)
def test_a_difference_is_real_only_beyond_the_spread_of_the_seeds(old, new, real):
    assert Difference("all", "", "wait_mean_s", old, new).real is real


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["a.conf", "absent.conf"], "absent.conf: there is no such file"),
        (["a.conf", "start-false"], "not one of each"),
        (["a.conf", "a.conf", "--seeds", 0], "--seeds 0"),
        (["a.conf", "a.conf", "--markdown", "a.conf"], "--markdown a.conf"),
        (["a.conf", "a.conf", "--seeds", 1, "--rule", "by_group.x.share > 0"], "no group 'x'"),
    ],
)
def test_bad_input_is_refused(arguments, said, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.conf").write_text("START = True\n")
    result = poolemu("diff", *arguments)
    assert (result.status, said in result.err) == (2, True)
    assert (tmp_path / "a.conf").read_text() == "START = True\n"
