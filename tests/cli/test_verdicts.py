"""A pass means that jobs were tested, and a run says what it left undone."""

import json
from pathlib import Path

import pytest
from small_pools import DAY_S, UNHURRIED, broken, fault, jobs, play

from poolemu.cli import run
from poolemu.properties.scenarios.scenario import Bounds, Run

JOB = "executable = a.sh\nqueue 2\n"
SCENARIO = """
config = ["site.conf"]
steps = [{at = 0, run = "condor_submit job.sub"}, %s]
hosts = [{name = "one", roles = ["manager", "submit", "execute"], users = {alice = 2001}}]
programs."a.sh".seconds = 60
"""
FILES = "--config site.conf --submit job.sub --nodes 1x2"
CAN_START = {"also_properties": ("jobs-can-start",)}


@pytest.fixture
def poolemu(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def call(line, config="", job=JOB, step=""):
        for name, text in ("site.conf", config + "\n"), ("job.sub", job), ("s.toml", SCENARIO % step):
            Path(name).write_text(text)
        status = run([*line.split(), "--transport", "memory"])
        return status, *capsys.readouterr()

    return call


@pytest.mark.parametrize(
    ("line", "config", "job", "said"),
    [
        (f"run {FILES} --json", "MAX_JOBS_PER_SUBMISSION = 1", JOB, "MAX_JOBS_PER_SUBMISSION"),
        (f"check {FILES}", "", 'arguments = a "b c"\n' + JOB, "job.sub:1"),
        (f"run {FILES}", "", JOB.replace("2", "0"), "queued no job"),
        (f"run {FILES} --submit job.sub", "MAX_JOBS_PER_OWNER = 3", JOB, "not all jobs were tested"),
        ("check s.toml", "MAX_JOBS_PER_SUBMISSION = 1", JOB, "nothing was tested"),
        (f"check {FILES}", "SYSTEM_PERIODIC_HOLD = (NumJobStarts > 9", JOB, "HOLD at site.conf:1"),
        ("run s.toml", "SYSTEM_PERIODIC_HOLD_NAMES = a\nSYSTEM_PERIODIC_HOLD_a = 1 >", JOB, "site.conf:2"),
        ("run s.toml", "NEGOTIATOR.PREEMPTION_REQUIREMENTS = 1 &&", JOB, "does not parse, so"),
        (f"run {FILES} --retries 0", "", JOB, "--retries 0"),
    ],
)
def test_what_would_test_nothing_is_bad_input(poolemu, line, config, job, said):
    status, out, err = poolemu(line, config, job)
    assert (status, out, said in err) == (2, "", True), err


def test_a_policy_that_a_step_configures_must_parse(poolemu):
    status, _, err = poolemu("run s.toml", step='{at = 5, host = "one", configure = "PREEMPT = (1"}')
    assert (status, "PREEMPT at s.toml" in err) == (2, True)


def test_a_scenario_may_hold_a_submit_that_is_refused(poolemu):
    status, out, _ = poolemu("run s.toml", "MAX_JOBS_PER_SUBMISSION = 1")
    assert (status, "MAX_JOBS_PER_SUBMISSION" in out) == (0, True)


def test_a_dead_pool_from_options_breaks_and_so_does_its_trace(poolemu):
    status, out, _ = poolemu("run --config site.conf --nodes 1x2 --out o --json", "START = False")
    result = json.loads(out)
    assert (status, [found["property"] for found in result["violations"]]) == (1, ["jobs-can-start"])
    assert poolemu(f"replay {result['trace']}")[0] == 1


def test_check_leads_with_the_day_with_no_fault(poolemu):
    cut = '{at = 0, fault = "partition", host = "one"}'
    status, out, err = poolemu("check s.toml --examples 1 --json", "SYSTEM_PERIODIC_HOLD = true", step=cut)
    assert (status, json.loads(out)["no_fault"]["jobs"]) == (0, {"held with code 26": 2})
    assert err.startswith("With no fault")


def test_an_option_sets_a_bound_and_the_run_says_that_it_stopped(poolemu):
    status, out, err = poolemu(f"run {FILES} --job-time 9h --horizon 1h --wait 10m --json")
    assert (status, json.loads(out)["unfinished"]) == (0, ["1.0", "1.1"])
    assert "stopped early" in err


@pytest.mark.parametrize(
    "pool",
    [
        {"job": jobs(request_cpus="64")},
        {"settings": {"MAX_JOBS_RUNNING": "0"}},
        {"settings": UNHURRIED | {"START": "False", "SYSTEM_PERIODIC_REMOVE": "time() - QDate > 3 * 86400"}},
    ],
)
def test_jobs_can_start_breaks_only_where_it_is_asked_for(pool):
    assert (broken(play(**pool, **CAN_START)), broken(play(**pool))) == (["jobs-can-start"], [])


@pytest.mark.parametrize(
    ("steps", "pool"),
    [
        ((), {"job": jobs(hold="true", requirements="false")}),
        ((), {"job": jobs(requirements="time() - QDate > 2000")}),
        ((Run(0, "condor_off", "node1", "root"),), {}),
        ((Run(0, "condor_drain node1.example.org", "node1", "root"),), {}),
        ((fault(0, "node-crash", 300, host="node1"),), {}),
    ],
)
def test_jobs_can_start_holds_where_the_pool_is_not_at_fault(steps, pool):
    outcome = play(*steps, **pool, **CAN_START)
    assert (outcome.violations, outcome.coverage.properties["jobs-can-start"]) == ([], 1)


@pytest.mark.parametrize(
    ("days", "commands", "status"),
    [
        (100, {}, 4),
        (5000, {"allowed_job_duration": str(3 * DAY_S)}, 5),
        (1, {"hold": "true", "periodic_remove": f"time() - EnteredCurrentStatus > {20 * DAY_S}"}, 3),
    ],
)
def test_what_is_far_off_is_reached(days, commands, status):
    slow = UNHURRIED | dict.fromkeys(("STARTER_UPDATE_INTERVAL", "ALIVE_INTERVAL"), "21600")
    job = jobs(job_lease_duration=str(DAY_S), **commands)
    outcome = play(job=job, program={"seconds": days * DAY_S}, settings=slow)
    [last] = outcome.to_json()["jobs"]
    assert (outcome.violations, outcome.unfinished, last["ad"]["JobStatus"]) == ([], [], status)


def test_until_and_the_horizon_leave_jobs_unfinished():
    assert play(job=jobs(2), until=50).unfinished == ["submit#1.0", "submit#1.1"]
    assert play(program={"seconds": 1e9}, bounds=Bounds(wait=300)).unfinished == ["submit#1.0"]
