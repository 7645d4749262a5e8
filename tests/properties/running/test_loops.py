"""A loop breaks bounded-retries if nothing will end it, and only then."""

import pytest
from small_pools import ad, broken, jobs, play

from poolemu.properties.scenarios.scenario import Bounds, Run

FAILS = {"seconds": 5, "exit_code": 1}
HOLD = {"on_exit_hold": "ExitCode != 0"}
FEW = Bounds(retries=4)
WAITED = "time() - EnteredCurrentStatus"
STALE = f"JobStatus == 5 && {WAITED} > 900"


@pytest.mark.parametrize(
    ("commands", "settings", "status"),
    [
        ({"max_retries": "50"}, {}, 4),
        ({"on_exit_remove": "ExitCode == 0 || NumJobStarts == 12"}, {}, 4),
        ({"on_exit_remove": "time() - QDate > 600"}, {}, 4),
        ({"on_exit_remove": "false", "periodic_remove": "NumShadowStarts > 12"}, {}, 3),
        ({"on_exit_remove": "false"}, {"SYSTEM_PERIODIC_HOLD": "JobRunCount > 12"}, 5),
        ({"on_exit_remove": "false", "requirements": "NumJobStarts < 12"}, {}, 1),
        ({"on_exit_hold": "NumJobStarts < 12", "periodic_release": "true"}, {}, 4),
        (HOLD | {"periodic_release": f"NumJobStarts < 12 && {WAITED} > 30 * NumHolds"}, {}, 5),
        (HOLD | {"periodic_release": "NumHoldsByReason.JobPolicy < 12"}, {}, 5),
        (HOLD | {"periodic_release": "true"}, {"SYSTEM_MAX_RELEASES": "12"}, 5),
        (HOLD, {"SYSTEM_PERIODIC_RELEASE": "time() - QDate < 1500"}, 5),
        (HOLD, {"SYSTEM_PERIODIC_RELEASE": "true", "SYSTEM_PERIODIC_REMOVE": "NumHolds > 12"}, 3),
        (HOLD | {"periodic_release": f"{WAITED} > 90 * NumHolds", "periodic_remove": STALE}, {}, 3),
        (HOLD | {"periodic_release": f"{WAITED} > pow(2, NumHolds)"}, {"SYSTEM_PERIODIC_REMOVE": STALE}, 3),
        (HOLD | {"hold": "true", "periodic_release": "(NumHolds ?: 0) < 12"}, {}, 5),
        ({"periodic_hold": "true", "periodic_release": "NumHolds < 12", "requirements": "false"}, {}, 5),
    ],
)
def test_capped_retries_are_played_to_their_cap(commands, settings, status):
    outcome = play(job=jobs(**commands), settings=settings, program=FAILS, bounds=FEW)
    last = ad(outcome)
    assert (outcome.violations, outcome.unfinished, last["JobStatus"]) == ([], [], status)
    assert max(last["NumJobStarts"], last.get("NumHolds", 0)) > 6


def test_a_request_that_grows_until_it_is_enough_is_no_loop():
    growing = jobs(request_memory="128 * (NumJobStarts + 1)", periodic_release="HoldReasonCode == 34")
    outcome = play(job=growing, program={"seconds": 20, "memory": 1500}, nodes=[{"memory": 4096}], bounds=FEW)
    assert (outcome.violations, ad(outcome)["JobStatus"], ad(outcome)["NumJobStarts"]) == ([], 4, 12)


@pytest.mark.parametrize("cap", [{"max_retries": "1000000"}, {"on_exit_remove": "NumJobStarts == 1000001"}])
def test_a_cap_too_far_off_to_play_is_no_alarm_and_the_job_is_unfinished(cap):
    outcome = play(job=jobs(**cap), program=FAILS)
    assert (outcome.violations, outcome.unfinished) == ([], ["submit#1.0"])
    assert "until OnExitRemove ends that, after about 999,99" in outcome.waiting["submit#1.0"]


def test_a_back_off_that_will_outgrow_a_far_removal_is_no_alarm():
    far = {"periodic_release": f"{WAITED} > 30 * NumHolds", "periodic_remove": STALE + "000"}
    outcome = play(job=jobs(**HOLD, **far), program=FAILS, bounds=FEW)
    assert (outcome.violations, outcome.unfinished) == ([], ["submit#1.0"])


@pytest.mark.parametrize(
    "commands",
    [
        {"on_exit_remove": "false"},
        {"on_exit_remove": "(NumHolds ?: 0) > 3"},
        {"on_exit_remove": "false", "periodic_remove": f"JobStatus == 2 && {WAITED} > 3600"},
        {"on_exit_remove": "false", "periodic_hold": "NumJobStarts > 5000", "periodic_release": "true"},
        HOLD | {"periodic_release": f"NumJobStarts > 0 && {WAITED} > 30 * NumHolds"},
        HOLD | {"periodic_release": f"{WAITED} > pow(2, NumHolds)"},
        HOLD | {"periodic_release": f"{WAITED} > min({{30 * NumHolds, 600}})", "periodic_remove": STALE},
        HOLD | {"periodic_release": "NumHolds < 3 || HoldReasonCode == 3"},
        {"periodic_hold": "true", "periodic_release": "NumJobStarts < 3", "requirements": "false"},
        {"periodic_hold": "true", "periodic_release": f"{WAITED} > 900", "requirements": "false"},
        HOLD | {"periodic_release": "time() % 1000 < 500"},
        {"transfer_input_files": "job.log", "transfer_output_files": "none", "periodic_release": "true"},
    ],
)
def test_a_loop_that_no_cap_will_end_breaks(commands):
    outcome = play(job=jobs(**commands), program=FAILS, bounds=FEW)
    assert (broken(outcome), outcome.unfinished) == (["bounded-retries"], [])


def test_a_cap_on_starts_does_not_bound_a_job_that_never_starts():
    outcome = play(job=jobs(max_retries="3", periodic_remove="NumJobStarts > 3"), nodes=[{"users": {}}])
    assert broken(outcome) == ["bounded-retries"]


def test_a_users_own_holds_and_releases_are_no_loop():
    steps = [Run(5 + n, f"condor_{('hold', 'release')[n % 2]} 1.0") for n in range(14)]
    assert play(*steps, job=jobs(requirements="false"), bounds=FEW).violations == []


def test_a_match_that_the_machine_refuses_for_ever_breaks_jobs_progress():
    outcome = play(settings={"START": "SubmitterUserPrio > 0"}, bounds=Bounds(wait=1200))
    [violation] = outcome.violations
    assert (violation.property, "again and again" in violation.message) == ("jobs-progress", True)
