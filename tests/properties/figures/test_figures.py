"""The figures of small runs, against what can be worked out by hand."""

import attrs
import pytest

from poolemu.emulator.spec import HostSpec, JobGroup, Program, Variant
from poolemu.properties.figures.table import group_of
from poolemu.properties.running.player import play
from poolemu.properties.scenarios.scenario import Inject, Run, Scenario

USERS = {"alice": 2001, "bob": 2002}
SETTINGS = {"UID_DOMAIN": "example.org"}
HOSTS = (
    HostSpec("submit", ("manager", "submit"), users=USERS, settings=SETTINGS),
    HostSpec("node", ("execute",), users=USERS, cpus=2, memory=4096, settings=SETTINGS),
)


def one_job(*steps, program=None, until=None, **commands):
    return Scenario(
        hosts=HOSTS,
        programs={"job.sh": program or Program(seconds=360)},
        submits={"a": (JobGroup({"executable": "job.sh", **commands}),)},
        steps=(Run(0, "condor_submit a"), *steps),
        until=until,
    )


def figures_of(scenario):
    return play(scenario, "memory").figures


def hours(core_s):
    return pytest.approx(core_s / 3600, abs=2 / 3600)


def test_waits_shares_and_utilisation_are_given_for_each_user_group_size_and_host():
    scenario = one_job(Run(30, "condor_submit b", user="bob"))
    wide = JobGroup({"executable": "job.sh", "request_cpus": "2", "accounting_group": "physics"})
    outcome = play(attrs.evolve(scenario, submits=scenario.submits | {"b": (wide,)}), "memory")
    figures, (first, second) = outcome.figures, (job["times"] for job in outcome.to_json()["jobs"])
    waits = [times[1] - times[0] for times in (first, second)]
    whole = figures["all"]
    assert (whole["jobs"], whole["completed"], whole["wasted_core_hours"]) == (2, 2, 0)
    assert whole["wait_mean_s"] == pytest.approx(sum(waits) / 2, abs=1)
    assert whole["wait_p95_s"] == whole["wait_max_s"] == pytest.approx(waits[1], abs=1)
    assert whole["makespan_s"] == pytest.approx(second[-1], abs=1)
    assert whole["core_hours"] == hours(3 * 360)
    assert whole["utilisation"] == pytest.approx(3 * 360 / (2 * second[-1]), abs=0.01)
    assert figures["by_user"]["bob"] == figures["by_group"]["physics"] == figures["by_cpus"]["2"]
    assert figures["by_user"]["bob"]["share"] == pytest.approx(2 / 3, abs=0.001)
    assert figures["by_host"]["node"]["utilisation"] == whole["utilisation"]


@pytest.mark.parametrize(
    ("step", "fate", "counts"),
    [
        (Run(116, "condor_vacate_job 1.0"), "completed", {"evictions": 1, "holds": 0}),
        (Run(116, "condor_hold 1.0"), "held", {"holds": 1}),
        (Run(116, "condor_rm 1.0"), "removed", {"holds": 0}),
        (Inject(116, "node-crash", {"host": "node"}, 30), "completed", {"evictions": 1}),
    ],
)
def test_a_run_that_is_cut_short_is_wasted(step, fate, counts):
    whole = figures_of(one_job(step))["all"]
    assert whole["wasted_core_hours"] == hours(100)  # it started at second 16
    assert whole["core_hours"] == hours(100 + 360 * (fate == "completed"))
    assert whole["wait_max_s"] == pytest.approx(16, abs=1)
    assert {name: whole[name] for name in (fate, *counts)} == {fate: 1, **counts}


def test_a_failed_try_is_wasted_and_no_eviction_and_the_last_try_is_not_wasted():
    program = Program(seconds=100, exit_code=2, variants=(Variant(attempt=1, exit_code=1),))
    whole = figures_of(one_job(program=program, max_retries="1"))["all"]
    assert (whole["failed"], whole["completed"], whole["evictions"]) == (1, 0, 0)
    assert (whole["core_hours"], whole["wasted_core_hours"]) == (hours(200), hours(100))


@pytest.mark.parametrize("command", ["condor_vacate_job 1.0", "condor_hold 1.0"])
def test_only_the_work_since_the_last_checkpoint_is_wasted(command):
    commands = {"checkpoint_exit_code": "85", "should_transfer_files": "YES"}
    program = Program(seconds=360, checkpoint_every=100)
    whole = figures_of(one_job(Run(256, command), program=program, **commands))["all"]
    assert whole["wasted_core_hours"] == hours(40)
    assert whole["core_hours"] == hours(400 if whole["completed"] else 240)


def test_a_job_that_never_starts_waits_to_the_end_and_one_still_running_has_wasted_nothing():
    stuck = figures_of(one_job(until=200, request_cpus="3"))["all"]
    assert (stuck["idle"], stuck["utilisation"]) == (1, 0)
    assert stuck["wait_max_s"] == pytest.approx(200, abs=1)
    busy = figures_of(one_job(until=116))["all"]
    assert (busy["running"], busy["core_hours"], busy["wasted_core_hours"]) == (1, hours(100), 0)


@pytest.mark.parametrize(
    ("ad", "group"),
    [
        ({}, "<none>"),
        ({"AcctGroup": "a.b", "AcctGroupUser": "x.y", "AccountingGroup": "a.b.x.y"}, "a.b"),
        ({"AccountingGroup": "physics.alice"}, "physics"),
        ({"AccountingGroup": "physics"}, "physics"),
        ({"AcctGroupUser": "carol", "AccountingGroup": "carol"}, "<none>"),
    ],
)
def test_a_jobs_group_is_read_from_each_way_of_naming_it(ad, group):
    assert group_of(ad) == group
