"""Each fault takes effect, and heals."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from small_pools import ad, broken, events, fault, jobs, log, play, scenario

from poolemu.emulator import journal
from poolemu.emulator.errors import BadInput
from poolemu.faults import FAULTS, FaultHealed, build
from poolemu.properties.scenarios.scenario import Inject, Look, Run

QUICK_TO_NOTICE = {"TCP_KEEPALIVE_INTERVAL": "5"}
BUNDLED = [name for name, kind in FAULTS.items() if kind.__module__.startswith("poolemu.")]


def struck(*steps, **more):
    """The run, in which every fault took effect and no property broke."""
    outcome = play(*steps, **more)
    assert set(outcome.coverage.faults) == {step.fault for step in steps if isinstance(step, Inject)}
    assert outcome.violations == []
    return outcome


def started_at(outcome, job="1.0"):
    return events(outcome, job, 1)[-1].at


def test_socket_close_fires_once_and_in_place_of_its_message():
    outcome = struck(
        fault(5, "socket-close", message="ACT_ON_JOBS_OK"),
        Run(6, "condor_release 1"),
        Look(7),
        Run(8, "condor_release 1"),
        job=jobs(2, hold="true"),
    )
    assert [step.exit for step in outcome.steps[2::2]] == [1, 0]
    assert outcome.looks[0].queue == {"1.0": 5, "1.1": 5}


def test_nth_and_host_narrow_a_message_fault():
    queries = [Run(at, "condor_q") for at in (6, 7, 8)]
    outcome = struck(fault(5, "socket-close", message="QUERY_JOB_ADS", nth=2, host="submit"), *queries)
    assert [step.exit for step in outcome.steps[2:]] == [0, 1, 0]
    elsewhere = play(fault(5, "socket-close", message="QUERY_JOB_ADS", host="node1"), *queries)
    assert not elsewhere.coverage.faults


def test_message_loss_is_noticed_only_by_a_timeout():
    outcome = struck(
        fault(5, "message-loss", message="QUERY_JOB_ADS"), Run(6, "condor_q"), Run(30, "condor_q")
    )
    lost, next_one = outcome.pool.journal.of(journal.CommandRun)[1:]
    assert (lost.exit, lost.at - lost.started_at, next_one.exit) == (1, 20, 0)


def test_latency_delays_each_message_until_it_heals():
    outcome = struck(
        fault(5, "latency", 10, seconds=2, host="submit"), Run(6, "condor_q"), Run(30, "condor_q")
    )
    runs = outcome.pool.journal.of(journal.CommandRun)[1:]
    assert [round(run.at - run.started_at) for run in runs] == [4, 0]


def test_partition_disconnects_a_job_and_healing_reconnects_it():
    outcome = struck(
        fault(40, "partition", 45, host="node1"), settings=QUICK_TO_NOTICE, program={"seconds": 300}
    )
    assert log(outcome) == "000 001 022 023 005"
    assert events(outcome, code=23)[0].at >= 85


def test_partition_between_sets_leaves_other_hosts_in_touch():
    cut = fault(40, "partition", 45, host="node1", peers=["cm"], direction="out")
    outcome = struck(cut, settings=QUICK_TO_NOTICE, program={"seconds": 300})
    assert log(outcome) == "000 001 005"


def test_pause_stops_daemons_and_not_jobs():
    outcome = struck(fault(40, "pause", 200, host="node1"))
    assert outcome.pool.journal.of(journal.ProgramExited)[0].at < 140
    assert round(events(outcome, code=5)[0].at) == 240


@pytest.mark.parametrize("daemon", ["schedd", "shadow", "startd", "starter", "negotiator", "collector"])
def test_kill_daemon_kills_it_and_the_job_still_ends(daemon):
    host = {"s": "submit" if daemon in ("schedd", "shadow") else "node1"}.get(daemon[0], "cm")
    outcome = struck(fault(40, "kill-daemon", host=host, daemon=daemon))
    first = outcome.pool.journal.of(journal.DaemonExited)[0]
    assert (first.at, first.host, first.daemon, first.status) == (40, host, daemon, -9)
    assert ad(outcome)["JobStatus"] == 4


def test_kill_daemon_can_wait_for_a_message():
    kill = fault(5, "kill-daemon", host="submit", daemon="schedd", message="ACT_ON_JOBS_RESULT")
    outcome = struck(kill, Run(30, "condor_release 1"), job=jobs(2, hold="true"))
    assert round(outcome.pool.journal.of(journal.DaemonExited)[0].at) == 30
    assert [ad(outcome, job)["JobStatus"] for job in ("1.0", "1.1")] == [5, 5]


def test_node_crash_kills_the_job_and_the_node_boots_when_it_heals():
    outcome = struck(fault(40, "node-crash", 100, host="node1"))
    changes = [
        (event.at, event.change) for event in outcome.pool.journal.of(journal.HostChanged) if event.at > 0
    ]
    assert changes == [(40, "crashed"), (140, "booted")]
    assert len(events(outcome, code=1)) == 2
    assert ad(outcome)["JobStatus"] == 4


def test_node_crash_loses_what_was_not_synced_and_keeps_the_rest():
    crash = fault(125, "node-crash", math.inf, host="submit")
    outcome = struck(crash, until=126, program={"seconds": 500}, settings={"ALIVE_INTERVAL": "10"})
    stored = outcome.pool.stored_queue(outcome.pool.host("submit"))["1.0"]
    assert stored["JobStatus"] == 2
    assert 85 <= stored["LastJobLeaseRenewal"] - outcome.scenario.epoch <= 95


def test_node_join_brings_in_an_absent_node():
    outcome = struck(Look(200), fault(300, "node-join", host="node1"), nodes=[{"joined": False}])
    assert outcome.looks[0].slots == {}
    assert 300 < started_at(outcome) < 400


def test_permission_denied_refuses_a_command_until_it_heals():
    outcome = struck(fault(0, "permission-denied", 300, host="node1", command="REQUEST_CLAIM"))
    assert {event.command for event in outcome.pool.journal.of(journal.CommandReceived)} == {"REQUEST_CLAIM"}
    assert started_at(outcome) > 300


@pytest.mark.parametrize(("name", "errno"), [("permission-denied", 13), ("disk-full", 28)])
def test_a_folder_that_cannot_be_written_holds_the_job_until_that_heals(name, errno):
    outcome = struck(fault(40, name, 200, host="submit", path="/home/alice"), Run(300, "condor_release 1"))
    hold = events(outcome, code=12)[0].data
    assert (hold["code"], hold["subcode"]) == (12, errno)
    assert outcome.to_json()["jobs"][0]["output"] == "done"


def test_slow_daemon_costs_time_for_each_job_until_it_heals():
    slow = fault(5, "slow-daemon", 30, host="submit", daemon="schedd", cost=1)
    outcome = struck(slow, Run(6, "condor_release 1"), Run(60, "condor_rm 1"), job=jobs(10, hold="true"))
    release, remove = outcome.pool.journal.of(journal.CommandRun)[1:]
    assert release.at - release.started_at >= 10
    assert remove.at - remove.started_at < 1


def test_clock_skew_moves_one_hosts_time_and_moves_it_back():
    outcome = struck(fault(0, "clock-skew", 50, host="submit", seconds=1000))
    skews = [event.time - outcome.scenario.epoch - int(event.at) for event in events(outcome)]
    assert skews == [1000, 1000, 0]


def test_exec_failure_holds_the_job_with_its_errno_until_it_heals():
    outcome = struck(
        fault(0, "exec-failure", 100, host="node1", error="EACCES"), Run(200, "condor_release 1")
    )
    hold = events(outcome, code=12)[0].data
    assert (hold["code"], hold["subcode"], ad(outcome)["JobStatus"]) == (6, 13, 4)


def test_missing_account_fails_each_start_until_it_heals():
    outcome = struck(fault(0, "missing-account", 1000, host="node1", user="alice"))
    assert log(outcome).startswith("000 021 004 021 004")
    assert started_at(outcome) > 1000


def test_job_overuse_inflates_only_jobs_that_start_while_it_lasts():
    outcome = struck(fault(0, "job-overuse", 50, host="node1", memory=2, runtime=3), job=jobs(2))
    assert [event.seconds for event in outcome.pool.journal.of(journal.ProgramStarted)] == [300, 100]
    assert [events(outcome, job, 6)[-1].data["memory_mib"] >= 256 for job in ("1.0", "1.1")] == [True, False]


def test_a_job_that_overused_once_does_so_again_after_healing():
    outcome = struck(fault(0, "job-overuse", 50, host="node1"), Run(500, "condor_release 1"))
    assert [event.data["code"] for event in events(outcome, code=12)] == [34, 34]


def test_owner_returns_sets_off_a_desktops_policy_until_it_heals():
    desktop = {
        "SLOTS_CONNECTED_TO_KEYBOARD": "100",
        "WANT_SUSPEND": "True",
        "SUSPEND": "KeyboardIdle < 10",
        "CONTINUE": "KeyboardIdle > 60",
    }
    outcome = struck(fault(40, "owner-returns", 100, host="node1"), settings=desktop)
    assert log(outcome) == "000 001 010 011 005"
    assert 200 < events(outcome, code=11)[0].at < 210


def test_a_fault_with_no_lasts_heals_one_negotiation_interval_after_the_last_step():
    outcome = struck(fault(5, "pause", host="cm"), Look(100), settings={"NEGOTIATOR_INTERVAL": "45"})
    assert [event.at for event in outcome.pool.journal.of(FaultHealed)] == [145]


def test_a_fault_that_lasts_for_ever_is_named_when_it_strands_a_job():
    outcome = play(fault(0, "pause", math.inf, host="cm"))
    assert broken(outcome) == ["jobs-progress"]
    assert "the fault pause never heals" in outcome.violations[0].message


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (fault(0, "partiton", host="node1"), "did you mean partition"),
        (fault(0, "partition", host="node9"), "no host 'node9'"),
        (fault(0, "partition"), "missing required field `host`"),
        (fault(0, "pause", hots="node1"), "did you mean host"),
        (fault(0, "pause", -1, host="node1"), "not negative"),
        (fault(0, "node-join", 5, host="node1"), "takes no `lasts`"),
        (fault(0, "socket-close", message="JOB_EXT"), "did you mean JOB_EXIT"),
        (fault(0, "socket-close", message="JOB_EXIT", nth=0), "nth"),
        (fault(0, "kill-daemon", host="node1", daemon="schedd"), "node1 runs no schedd"),
        (fault(0, "permission-denied", host="node1"), "either a `command`"),
        (fault(0, "disk-full", host="node1", path="tmp"), "must start with /"),
        (fault(0, "clock-skew", host="node1", seconds=math.nan), "seconds"),
    ],
)
def test_a_fault_with_bad_fields_is_refused_with_the_cause(step, cause):
    with pytest.raises(BadInput, match=cause):
        build(step, scenario())


@pytest.mark.parametrize("name", BUNDLED)
@settings(max_examples=15, derandomize=True, database=None, deadline=None)
@given(data=st.data())
def test_each_faults_strategy_draws_only_fields_that_it_accepts(name, data):
    pool = scenario(nodes=[{}, {"joined": False}])
    fields = data.draw(FAULTS[name].strategy(pool))
    assert isinstance(build(Inject(0, name, fields), pool), FAULTS[name])
