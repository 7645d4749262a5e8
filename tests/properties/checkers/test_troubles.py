"""Trouble that needs no old bug: it comes from config, workload and faults alone."""

from small_pools import ad, broken, events, fault, jobs, log, play

from poolemu import cli
from poolemu.emulator import journal
from poolemu.emulator.spec import Program, Variant
from poolemu.properties.scenarios.scenario import Look, Run
from poolemu.reports import Report

NO_CGROUPS = {"CGROUP_MEMORY_LIMIT_POLICY": "none"}
OVER_MEMORY = "JobStatus == 2 && MemoryUsage > RequestMemory"


def test_a_missing_output_holds_the_job_with_code_12_and_the_files_name():
    outcome = play(job=jobs(transfer_output_files="result.dat"))
    assert (ad(outcome)["JobStatus"], ad(outcome)["HoldReasonCode"]) == (5, 12)
    assert "result.dat" in outcome.waiting["submit#1.0"]
    assert "005" not in log(outcome)
    assert not outcome.violations


def test_a_transfer_that_is_cut_is_never_counted_as_success():
    outcome = play(fault(5, "socket-close", message="FILETRANS_DOWNLOAD"))
    job = outcome.to_json()["jobs"][0]
    assert outcome.coverage.faults["socket-close"] == 1
    assert (job["ad"]["JobStatus"], job["output"]) == (4, "done")


def test_an_uncapped_hold_and_release_breaks_bounded_retries_and_names_both_expressions():
    policy = {"SYSTEM_PERIODIC_HOLD": OVER_MEMORY, "SYSTEM_PERIODIC_RELEASE": "HoldReasonCode == 26"}
    greedy = {"memory": 500, "seconds": 5000}
    outcome = play(settings=NO_CGROUPS | policy, program=greedy)
    assert broken(outcome) == ["bounded-retries"]
    assert all(f"{name} = {text}" in outcome.violations[0].message for name, text in policy.items())
    capped = policy | {"SYSTEM_PERIODIC_RELEASE": "HoldReasonCode == 26 && NumHolds < 3"}
    assert not play(settings=NO_CGROUPS | capped, program=greedy).violations


def test_a_policy_that_reads_an_undefined_attribute_is_ignored_and_warned_of():
    outcome = play(settings={"SYSTEM_PERIODIC_HOLD": "MemoryUsed > RequestMemory"})
    assert log(outcome) == "000 001 005"
    assert "nothing defined MemoryUsed" in " ".join(Report(outcome).summary().split())


def test_a_policy_that_cannot_parse_is_refused_with_its_line(tmp_path, capsys):
    (tmp_path / "site.conf").write_text("SYSTEM_PERIODIC_RELEASE = (HoldReasonCode == 15\n")
    (tmp_path / "job.sub").write_text("executable = job.sh\nhold = true\nqueue\n")
    status = cli.run(["run", f"--config={tmp_path}/site.conf", f"--submit={tmp_path}/job.sub", "--json"])
    out, err = capsys.readouterr()
    assert (status, out) == (2, "")
    assert "site.conf:1: SYSTEM_PERIODIC_RELEASE" in err


def test_a_node_that_fails_every_job_is_found_and_a_requirement_cures_it():
    pool = {"nodes": [{}, {"memory": 2048}], "program": {"variants": (Variant(host="node1", exit_code=1),)}}
    outcome = play(job=jobs(on_exit_remove="ExitCode == 0"), **pool)
    assert broken(outcome) == ["bounded-retries"]
    assert outcome.violations[0].hosts == ("node1",)
    assert "job_machine_attrs" in outcome.violations[0].advice
    capped = play(job=jobs(max_retries="50"), **pool)
    assert not capped.violations and "node1" in Report(capped).summary()
    elsewhere = "TARGET.Machine =!= MachineAttrMachine0 && TARGET.Machine =!= MachineAttrMachine1"
    cured = play(job=jobs(max_retries="50", job_machine_attrs="Machine", requirements=elsewhere), **pool)
    assert (cured.violations, ad(cured)["JobStatus"], ad(cured)["ExitCode"]) == ([], 4, 0)


def test_a_request_that_no_machine_can_meet_is_reported_with_its_clause():
    outcome = play(job=jobs(request_memory="5000"))
    assert not outcome.violations
    assert "matches no machine" in outcome.waiting["submit#1.0"]
    assert "TARGET.Memory >= RequestMemory" in outcome.waiting["submit#1.0"]


def test_a_request_that_grew_past_every_machine_is_reported_with_its_clause():
    growing = jobs(request_memory="ifThenElse(MemoryUsage =!= undefined, MemoryUsage, 128)")
    outcome = play(
        Run(500, "condor_vacate_job 1.0"),
        job=growing,
        program={"memory": 3000, "seconds": 1000},
        settings=NO_CGROUPS,
    )
    assert (log(outcome), outcome.violations) == ("000 001 004", [])
    assert "TARGET.Memory >= RequestMemory" in outcome.waiting["submit#1.0"]


def test_one_core_jobs_starve_a_whole_node_job_until_the_node_is_drained():
    staggered = tuple(Variant(proc=proc, seconds=50 * (proc + 1)) for proc in range(3))
    pool = {
        "nodes": [{"cpus": 4}],
        "job": jobs(60),
        "programs": {"job.sh": Program(seconds=200, variants=staggered), "whole.sh": Program(seconds=10)},
        "submits": {"whole.sub": jobs(executable="whole.sh", request_cpus="4")},
    }
    whole = Run(30, "condor_submit whole.sub", user="bob")
    starved = play(whole, **pool)
    assert not starved.violations
    assert events(starved, "2.0", 1)[0].at > events(starved, "1.59", 5)[0].at
    drain = Run(600, "condor_drain -resume-on-completion node1.example.org", "node1", "root")
    assert 600 <= events(play(whole, drain, **pool), "2.0", 1)[0].at < 900


def test_a_submit_retried_after_a_lost_reply_leaves_both_clusters():
    outcome = play(
        fault(0, "socket-close", message="COMMIT_TRANSACTION_REPLY"), Run(5, "condor_submit job.sub")
    )
    assert [step.exit for step in outcome.steps[1:]] == [1, 0]
    assert [log(outcome, job) for job in ("1.0", "2.0")] == ["000 001 005"] * 2
    assert not outcome.violations


def test_jobs_run_on_while_the_collector_restarts_and_ads_return_within_the_update_interval():
    kill = fault(40, "kill-daemon", host="cm", daemon="collector")
    outcome = play(
        kill, Look(51), Look(51 + 120), settings={"UPDATE_INTERVAL": "120"}, program={"seconds": 400}
    )
    assert outcome.looks[0].slots == {}
    assert "Claimed/Busy" in outcome.looks[1].slots.values()
    assert (log(outcome), outcome.violations) == ("000 001 005", [])


def test_a_failed_condor_q_is_never_an_empty_success():
    troubles = [
        fault(40, "kill-daemon", host="submit", daemon="schedd"),
        fault(40, "pause", 60, host="submit"),
        fault(40, "socket-close", message="QUERY_JOB_ADS_REPLY"),
    ]
    for trouble in troubles:
        outcome = play(trouble, Run(41, "condor_q -af ClusterId"))
        query = outcome.pool.journal.of(journal.CommandRun)[-1]
        assert query.exit == 1
        assert "Failed to fetch ads" in query.output
