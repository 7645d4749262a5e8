"""A run ends when nothing more will happen: not before, and not much after."""

import math

import pytest
from small_pools import DAY_S, UNHURRIED, ad, broken, fault, jobs, log, play, replay

from poolemu.emulator.spec import Variant
from poolemu.properties.scenarios.scenario import Bounds, Configure, Run

DENIED = {"DENY_DAEMON": "submit.example.org", "SEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION": "False"}


def test_a_queue_much_longer_than_any_timer_is_waited_for():
    outcome = play(job=jobs(12), program={"seconds": 3000})
    assert (outcome.violations, outcome.waiting, ad(outcome, "1.11")["JobStatus"]) == ([], {}, 4)


def test_a_job_much_longer_than_the_bound_is_waited_for():
    outcome = play(program={"seconds": 20_000}, bounds=Bounds(wait=200))
    assert (outcome.violations, log(outcome)) == ([], "000 001 005")


def test_a_release_after_30_days_is_waited_for():
    late = jobs(hold="true", periodic_release=f"time() - EnteredCurrentStatus > {30 * DAY_S}")
    outcome = play(job=late, settings=UNHURRIED)
    assert (outcome.violations, ad(outcome)["JobStatus"]) == ([], 4)
    assert 30 * DAY_S < outcome.seconds < 32 * DAY_S


def test_a_machine_that_starts_jobs_only_at_night_is_waited_for():
    outcome = play(settings={"START": "ClockMin >= 22 * 60"})
    assert (outcome.violations, log(outcome)) == ([], "000 001 005")
    assert outcome.seconds > 10 * 3600


@pytest.mark.parametrize(
    ("pool", "reason"),
    [
        ({"job": jobs(hold="true")}, "held with code 15"),
        ({"job": jobs(hold="true", periodic_release="time() < 0")}, "held with code 15"),
        ({"settings": {"START": "False"}}, "matches no machine: the machine's Start needs false"),
        ({"nodes": [{"joined": False}]}, "matches no machine: there is none"),
        ({"settings": {"MAX_JOBS_RUNNING": "0"}}, "behind the limit MAX_JOBS_RUNNING = 0"),
        ({"job": jobs(concurrency_limits="db:2"), "settings": {"DB_LIMIT": "1"}}, "concurrency limit db"),
        ({"settings": {"NEGOTIATOR_SLOT_CONSTRAINT": "Cpus > 8"}}, "NEGOTIATOR_SLOT_CONSTRAINT"),
        ({"job": jobs(leave_in_queue="true")}, "leave_in_queue"),
    ],
)
def test_a_wait_that_the_pool_states_is_no_violation_and_ends_the_run_soon(pool, reason):
    outcome = play(**pool)
    assert not outcome.violations
    assert reason.lower() in outcome.waiting["submit#1.0"].lower()
    assert outcome.seconds < 600


def test_a_daemon_that_was_turned_off_is_a_stated_reason():
    outcome = play(Run(0, "condor_off -negotiator", "cm", "root"))
    assert (outcome.violations, outcome.waiting) == ([], {"submit#1.0": "the negotiator on cm is off"})


def test_a_job_behind_one_that_never_ends_is_behind_other_jobs():
    outcome = play(job=jobs(2), program={"seconds": 1e9})
    assert not outcome.violations
    assert [reason.split(",")[0] for reason in outcome.waiting.values()] == [
        "still running on node1",
        "behind other jobs",
    ]


def test_a_job_behind_one_that_is_held_and_released_for_ever_is_not_stranded():
    policy = {"SYSTEM_PERIODIC_RELEASE": "HoldReasonCode == 34", "NEGOTIATOR_INTERVAL": "120"}
    greedy = {"variants": (Variant(proc=0, memory=500),)}
    outcome = play(
        job=jobs(2, concurrency_limits="one"), settings=policy | {"ONE_LIMIT": "1"}, program=greedy
    )
    assert broken(outcome) == ["bounded-retries"]
    assert outcome.seconds < 3600


def test_a_stranded_job_breaks_jobs_progress_with_the_denial_that_strands_it():
    outcome = play(nodes=[{"settings": DENIED}], job=jobs(3))
    [violation] = outcome.violations
    assert (violation.property, len(violation.jobs)) == ("jobs-progress", 3)
    assert "the startd on node1 denies REQUEST_CLAIM from submit" in violation.message
    assert "level DAEMON" in violation.advice


def test_the_bound_on_a_wait_follows_the_timers_and_a_scenario_can_set_it():
    usual = play(nodes=[{"settings": DENIED}])
    slower = play(nodes=[{"settings": DENIED | {"UPDATE_INTERVAL": "800"}}])
    assert slower.seconds - usual.seconds == pytest.approx(500, abs=60)
    assert replay(usual, bounds=Bounds(wait=300)).seconds <= 420


def test_a_job_that_policies_hold_and_release_without_a_start_does_not_keep_the_run_going():
    flapping = jobs(periodic_hold="true", periodic_release="true", requirements="false")
    outcome = play(job=flapping)
    assert log(outcome).startswith("000 012 013 012 013")
    assert (outcome.seconds < 3600, broken(outcome)) == (True, ["bounded-retries"])


def test_jobs_on_a_node_that_is_gone_for_ever_move_to_another():
    gone = fault(40, "partition", math.inf, host="node1")
    outcome = play(gone, nodes=[{}, {"memory": 2048}])
    assert (broken(outcome), ad(outcome)["JobStatus"]) == ([], 4)


def test_a_lease_that_was_dated_by_a_clock_ahead_is_waited_out():
    ahead = fault(0, "clock-skew", 60, host="submit", seconds=10_000)
    crash = fault(40, "node-crash", 600, host="submit")
    outcome = play(ahead, crash, fault(40, "node-crash", math.inf, host="node1"))
    assert (outcome.violations, ad(outcome)["JobStatus"], outcome.seconds > 10_000) == ([], 1, True)


def test_which_properties_are_judged_does_not_change_the_run():
    stop = Configure(30, "START = False", "node1", {"START": "False"})
    outcome = play(stop, fault(40, "kill-daemon", host="node1", daemon="starter"))
    alone = replay(outcome, properties=("slots-conserved",))
    assert (alone.digest, alone.seconds, alone.waiting) == (outcome.digest, outcome.seconds, outcome.waiting)
