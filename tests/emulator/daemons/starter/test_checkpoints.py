"""Checkpoints, and the rules by which the starter and the shadow limit and stop a job."""

import pytest
from small_pools import ad, broken, events, fault, jobs, log, play

from poolemu.emulator import journal
from poolemu.properties.scenarios.scenario import Bounds, Run

SAVER = {"seconds": 100, "checkpoint_every": 30}
VACATE = Run(95, "condor_vacate", "node1", "root")
QUICK = {"SCHEDD_INTERVAL": "10"}


def saving(**commands):
    return jobs(checkpoint_exit_code="85", **commands)


def resumed(outcome):
    return [start.resumed_s for start in outcome.pool.journal.of(journal.ProgramStarted) if not start.restart]


@pytest.mark.parametrize(
    "commands", [{}, {"transfer_checkpoint_files": "progress"}, {"transfer_output_files": "progress"}]
)
def test_an_evicted_job_goes_on_from_its_last_checkpoint(commands):
    outcome = play(VACATE, job=saving(**commands), program=SAVER, settings=QUICK)
    assert (log(outcome), resumed(outcome), broken(outcome)) == ("000 001 004 001 005", [0, 60], [])
    assert outcome.coverage.properties["checkpoints-kept"] == 1
    assert ad(outcome)["CheckpointNumber"] == 2
    assert 100 <= ad(outcome)["CommittedTime"] <= 101


def test_a_checkpoint_outlives_a_crash_of_both_hosts():
    crashes = (fault(85, "node-crash", 5, host=host) for host in ("node1", "submit"))
    outcome = play(*crashes, job=saving(job_lease_duration="60"), program=SAVER)
    assert (resumed(outcome), broken(outcome)) == ([0, 60], [])


def test_a_checkpoint_that_is_taken_while_the_shadow_is_away_is_not_committed():
    steps = fault(73, "kill-daemon", host="submit", daemon="schedd"), VACATE
    outcome = play(*steps, job=saving(), program=SAVER, settings=QUICK)
    assert (resumed(outcome), broken(outcome)) == ([0, 30], [])


def test_a_checkpoint_file_that_does_not_exist_holds_the_job():
    outcome = play(job=saving(transfer_checkpoint_files="state"), program=SAVER, until=55)
    assert (log(outcome), ad(outcome)["HoldReasonCode"]) == ("000 001 021 004 012", 36)


def test_a_closing_claim_requeues_the_job_at_each_checkpoint_and_that_is_no_retry():
    settings = QUICK | {"CLAIM_WORKLIFE": "0"}
    outcome = play(job=saving(), program=SAVER, settings=settings, bounds=Bounds(retries=2))
    assert (resumed(outcome), broken(outcome)) == ([0, 30, 60, 90], [])
    assert {event.data["code"] for event in events(outcome, code=4)} == {1025}


def test_a_job_that_always_exits_with_its_checkpoint_code_is_a_loop():
    outcome = play(
        job=jobs(checkpoint_exit_code="0"), program={"seconds": 1}, bounds=Bounds(capped_retries=5)
    )
    assert broken(outcome) == ["bounded-retries"]
    assert "checkpoint_exit_code" in outcome.violations[0].message


def test_on_exit_or_evict_saves_the_sandbox_at_a_soft_eviction_only():
    job = saving(when_to_transfer_output="ON_EXIT_OR_EVICT")
    steps = fault(73, "kill-daemon", host="submit", daemon="schedd"), VACATE
    assert resumed(play(*steps, job=job, program=SAVER, settings=QUICK)) == [0, 60]
    hard = Run(95, "condor_vacate -fast", "node1", "root")
    assert resumed(play(steps[0], hard, job=job, program=SAVER, settings=QUICK)) == [0, 30]


@pytest.mark.parametrize(
    ("settings", "held"),
    [
        ({"CGROUP_MEMORY_LIMIT_POLICY": "soft"}, False),
        ({"CGROUP_MEMORY_LIMIT_POLICY": "custom"}, False),
        ({"CGROUP_MEMORY_LIMIT_POLICY": "custom", "CGROUP_HARD_MEMORY_LIMIT_EXPR": "2 * Memory"}, False),
        ({"CGROUP_MEMORY_LIMIT_POLICY": "custom", "CGROUP_HARD_MEMORY_LIMIT_EXPR": "RequestMemory"}, True),
    ],
)
def test_memory_is_limited_only_under_hard_and_custom(settings, held):
    outcome = play(job=jobs(request_memory="128"), program={"memory": 200}, settings=settings, until=25)
    assert (ad(outcome).get("HoldReasonCode") == 34) == held


@pytest.mark.parametrize(
    ("settings", "commands", "number"),
    [
        ({"PREEMPT": "True"}, {"kill_sig": "SIGINT", "remove_kill_sig": "SIGUSR1"}, 10),
        ({"PREEMPT": "True"}, {"kill_sig": "SIGINT", "hold_kill_sig": "SIGUSR2"}, 2),
        ({"PREEMPT": "True", "WANT_HOLD": "True"}, {"kill_sig": "SIGINT", "hold_kill_sig": "SIGUSR2"}, 12),
    ],
)
def test_the_signal_that_evicts_a_job(settings, commands, number):
    outcome = play(job=jobs(**commands), settings=settings, until=25)
    assert outcome.pool.journal.of(journal.ProgramExited)[0].status == -number


@pytest.mark.parametrize(("rule", "uids"), [('Owner == "bob"', [65534]), ("NoSuchAttribute", [])])
def test_starter_allow_runas_owner_is_an_expression_over_the_job(rule, uids):
    outcome = play(settings={"STARTER_ALLOW_RUNAS_OWNER": rule}, until=20)
    assert [start.uid for start in outcome.pool.journal.of(journal.ProgramStarted)] == uids


def test_a_restarted_schedd_knows_only_the_wall_clock_time_that_it_had_stored():
    kill = fault(65, "kill-daemon", host="submit", daemon="schedd")
    outcome = play(kill, settings={"WALL_CLOCK_CKPT_INTERVAL": "25"}, until=130)
    assert ad(outcome)["RemoteWallClockTime"] == pytest.approx(
        35 + 36, abs=2
    )  # stored at 50 s, and from 80 s


def test_a_run_whose_exit_was_not_recorded_uses_up_a_retry():
    kill = fault(5, "kill-daemon", host="submit", daemon="schedd", message="DEACTIVATE_CLAIM_REPLY")
    outcome = play(kill, job=jobs(max_retries="1"), program={"seconds": 5, "exit_code": 3})
    assert (log(outcome), ad(outcome)["NumJobCompletions"]) == ("000 001 022 024 001 005", 2)


def test_a_graceful_restart_of_the_schedd_keeps_the_wall_clock_time_so_far():
    outcome = play(Run(65, "condor_restart -schedd", "submit", "root"), until=130)
    assert ad(outcome)["RemoteWallClockTime"] == pytest.approx(50 + 41, abs=2)  # not the 10 s between
