"""The schedd, the shadow and file transfer, where no recording shows them."""

import pytest
from small_pools import ad, events, fault, jobs, log, play
from watching import QUICK, admin, statuses, times

from poolemu.emulator.spec import Program, Variant
from poolemu.properties.scenarios.scenario import Run


def quick(*steps, settings=(), **more):
    return play(*steps, settings=QUICK | dict(settings), **more)


def at_home(outcome, name):
    found = outcome.pool.host("submit").files.peek(f"/home/alice/{name}")
    return found and found.data


def test_max_jobs_running_holds_back_the_rest():
    outcome = quick(job=jobs(4), settings={"MAX_JOBS_RUNNING": "3"}, nodes=({"cpus": 4},), until=50)
    assert list(statuses(outcome).values()) == [2, 2, 2, 1]


@pytest.mark.parametrize("knob", ["MAX_JOBS_SUBMITTED", "MAX_JOBS_PER_OWNER", "MAX_JOBS_PER_SUBMISSION"])
def test_a_submit_past_a_limit_queues_nothing(knob):
    outcome = quick(job=jobs(4), settings={knob: "3"}, until=5)
    assert (outcome.steps[0].exit, statuses(outcome)) == (1, {})
    assert knob in outcome.steps[0].output


def test_a_claim_goes_on_only_with_jobs_that_fit_it():
    outcome = quick(
        Run(1, "condor_submit big.sub"),
        Run(2, "condor_submit job.sub"),
        submits={"big.sub": jobs(request_memory="1000")},
    )
    assert times(outcome, 1, "3.0") == [103]
    assert times(outcome, 1, "2.0")[0] > 203


def test_a_policy_of_thirty_days_fires_in_the_first_sweep_after_them():
    rule = f"time() - QDate > {30 * 86400}"
    slow = dict.fromkeys(
        ("NEGOTIATOR_INTERVAL", "SCHEDD_INTERVAL", "UPDATE_INTERVAL", "MASTER_UPDATE_INTERVAL"), "86400"
    )
    outcome = play(job=jobs(hold="True"), settings=slow | {"SYSTEM_PERIODIC_REMOVE": rule}, until=31 * 86400)
    assert times(outcome, 9) == [30 * 86400 + 55]
    assert (
        ad(outcome)["RemoveReason"]
        == f"The system macro SYSTEM_PERIODIC_REMOVE expression '{rule}' evaluated to TRUE"
    )


def test_named_system_policies_come_before_the_plain_one():
    settings = {"SYSTEM_PERIODIC_HOLD": "true", "SYSTEM_PERIODIC_HOLD_NAMES": "Old"}
    settings |= {"SYSTEM_PERIODIC_HOLD_OLD": "true", "SYSTEM_PERIODIC_HOLD_OLD_SUBCODE": "ProcId + 5"}
    job = ad(quick(settings=settings))
    assert (job["HoldReasonCode"], job["HoldReasonSubCode"]) == (26, 5)


def test_a_system_policy_that_does_not_parse_is_ignored():
    assert log(quick(settings={"SYSTEM_PERIODIC_HOLD": "(true"})) == "000 001 005"


def test_no_policy_releases_a_hold_by_command():
    outcome = quick(Run(10, "condor_hold 1"), job=jobs(periodic_release="true"), until=1000)
    assert log(outcome) == "000 001 004 012"


def test_system_max_releases_ends_a_loop():
    outcome = quick(
        job=jobs(on_exit_hold="true", periodic_release="true"), settings={"SYSTEM_MAX_RELEASES": "3"}
    )
    assert log(outcome) == "000 001 012 013 001 012 013 001 012"


def test_holds_are_counted_by_reason():
    job = jobs(on_exit_hold="true", periodic_release="NumHoldsByReason.JobPolicy < 2")
    assert log(quick(job=job)) == "000 001 012 013 001 012"


def test_the_policy_sees_the_wall_clock_of_the_run_in_progress():
    outcome = quick(job=jobs(periodic_remove="RemoteWallClockTime > 200"), program={"seconds": 1000})
    assert (log(outcome), times(outcome, 9)) == ("000 001 009", [250])


@pytest.mark.parametrize(
    ("command", "code", "at"), [("allowed_job_duration", 46, 103), ("allowed_execute_duration", 47, 130)]
)
def test_an_allowed_duration_holds_a_longer_job(command, code, at):
    outcome = quick(job=jobs(**{command: "100"}), program={"seconds": 1000})
    assert (times(outcome, 12), ad(outcome)["HoldReasonCode"]) == ([at], code)


def test_periodic_vacate_requeues_the_job():
    outcome = quick(job=jobs(periodic_vacate="NumJobStarts == 1"))
    assert (log(outcome), events(outcome, code=4)[0].data["code"]) == ("000 001 004 001 005", 1000)


def test_an_edit_reaches_a_running_jobs_policy_only_if_forwarded():
    outcome = quick(Run(10, "condor_qedit -forward 1.0 PeriodicRemove true"))
    assert times(outcome, 9) == [10]
    assert log(quick(Run(10, "condor_qedit 1.0 PeriodicRemove true"))) == "000 001 005"


def test_leave_in_queue_keeps_a_completed_job_while_it_holds():
    job = jobs(leave_in_queue="time() - CompletionDate < 600")
    assert [quick(job=job, until=until).to_json()["jobs"][0]["in_queue"] for until in (600, 800)] == [
        True,
        False,
    ]


def test_job_machine_attrs_remember_the_last_machines():
    job = jobs(
        max_retries="2",
        job_machine_attrs="Machine",
        job_machine_attrs_history_length="2",
        requirements="TARGET.Machine =!= MachineAttrMachine0",
    )
    found = ad(quick(job=job, program={"exit_code": 1}, nodes=({}, {})))
    assert (found["MachineAttrMachine0"], found["MachineAttrMachine1"]) == (
        "node1.example.org",
        "node2.example.org",
    )
    assert "MachineAttrMachine2" not in found


def test_a_program_varies_by_proc_and_attempt():
    program = Program(seconds=10, variants=(Variant(proc=1, attempt=1, signal=11),))
    outcome = quick(job=jobs(2, on_exit_remove="!ExitBySignal"), programs={"job.sh": program})
    assert [log(outcome, job) for job in ("1.0", "1.1")] == ["000 001 005", "000 001 004 001 005"]


def test_jobs_run_on_through_an_ordered_restart_of_the_schedd():
    assert log(quick(admin(20, "condor_restart -schedd", "submit"))) == "000 001 022 023 005"


def test_a_job_that_ends_while_the_schedd_is_down_keeps_its_output():
    outcome = quick(admin(20, "condor_off -schedd", "submit"), admin(500, "condor_on -schedd", "submit"))
    assert (times(outcome, 5), at_home(outcome, "out.1.0")) == ([500], b"done")


def test_a_full_spool_stops_the_schedd_and_refuses_the_submit():
    outcome = quick(fault(0, "disk-full", host="submit", path="/var/lib/condor/spool"), until=5)
    assert (outcome.steps[1].exit, outcome.pool.queue(outcome.pool.host("submit"))) == (1, None)


def test_only_new_files_at_the_top_of_the_sandbox_come_back_unless_others_are_named():
    program = {"creates": ("a", "sub/b")}
    for named, expected in (
        ({}, ["a"]),
        ({"transfer_output_files": "sub"}, ["sub/b"]),
        ({"transfer_output_files": "sub/b"}, ["b"]),
    ):
        outcome = quick(job=jobs(**named), program=program)
        assert [name for name in ("a", "b", "sub/b") if at_home(outcome, name)] == expected


def test_a_remap_moves_an_output_file():
    outcome = quick(
        job=jobs(transfer_output_remaps='"a = results/a.$(Process)"'), program={"creates": ("a",)}
    )
    assert (at_home(outcome, "a"), at_home(outcome, "results/a.0")) == (None, b"a\n")


def test_only_the_streams_come_back_from_a_job_that_misses_its_success_exit_code():
    job = jobs(
        transfer_output_files="missing",
        success_exit_code="0",
        max_retries="0",
    )
    outcome = quick(job=job, program={"exit_code": 1})
    assert (log(outcome), at_home(outcome, "out.1.0")) == ("000 001 005", b"done")


def test_output_that_cannot_be_written_at_home_holds_the_job():
    job = ad(quick(job=jobs(output="/root/out")))
    assert (job["HoldReasonCode"], job["HoldReasonSubCode"]) == (12, 13)
    assert "at access point submit while receiving" in job["HoldReason"]


def test_if_needed_transfers_only_without_a_shared_file_system():
    for domain, sent in ("", 4), ("example.org", 0):
        outcome = quick(
            job=jobs(should_transfer_files="IF_NEEDED"),
            settings={"FILESYSTEM_DOMAIN": domain},
            nodes=({"mounts": ("/home",)},),
        )
        assert events(outcome, code=5)[0].data["usage"]["sent"] == sent


@pytest.mark.parametrize("edit", ["JobStatus 4", "Iwd 5", "TransferOutputRemaps true", "Owner '\"bob\"'"])
def test_an_edit_that_would_corrupt_the_job_is_refused(edit):
    outcome = quick(Run(10, f"condor_qedit 1.0 {edit}"))
    assert (outcome.steps[1].exit, log(outcome)) == (1, "000 001 005")


def test_the_last_update_of_a_dead_shadow_does_not_land_on_the_next_run():
    outcome = quick(fault(50, "kill-daemon", host="submit", daemon="shadow", message="QMGMT_WRITE_CMD"))
    assert log(outcome) == "000 001 001 005"
    assert ad(outcome)["NumJobCompletions"] == 1


def test_the_policy_is_asked_at_each_report_of_the_starter_and_at_the_programs_end():
    assert times(quick(job=jobs(periodic_hold="JobStatus == 2")), 12) == [10]
    late = quick(job=jobs(periodic_remove="RemoteWallClockTime > 15"), program={"seconds": 30})
    assert (log(late), times(late, 9)) == ("000 001 009", [32])


def test_a_hold_by_command_replaces_one_by_policy_and_ends_its_releases():
    job = jobs(hold="True", periodic_release="time() - QDate > 100")
    outcome = quick(Run(10, "condor_hold 1"), Run(20, "condor_hold 1.0"), job=job, until=500)
    assert ([step.exit for step in outcome.steps], log(outcome)) == ([0, 0, 1], "000 012")
    assert ad(outcome)["HoldReasonCode"] == 1


def test_system_max_releases_binds_an_owner_but_not_root():
    steps = Run(10, "condor_release 1.0"), admin(20, "condor_release 1.0", "submit")
    outcome = quick(*steps, job=jobs(hold="True"), settings={"SYSTEM_MAX_RELEASES": "0"})
    assert [step.exit for step in outcome.steps] == [0, 1, 0]


def test_a_removal_across_a_cut_waits_out_the_lease():
    cut = fault(10, "partition", 100, host="node1")
    outcome = quick(
        cut, Run(20, "condor_rm 1"), job=jobs(job_lease_duration="200"), program={"seconds": 1000}
    )
    assert log(outcome) == "000 001 022 024 004 009"


def test_a_removal_during_a_reconnect_is_carried_out_after_it():
    steps = fault(10, "partition", 60, host="node1"), Run(50, "condor_rm 1")
    outcome = quick(*steps, settings={"TCP_KEEPALIVE_INTERVAL": "5"}, program={"seconds": 1000})
    assert log(outcome) == "000 001 022 023 004 009"
