"""A run's summary leads with what became of its jobs, and names what stands out."""

import pytest
from explaining import poolemu, site

from poolemu.loading import load_scenario
from poolemu.properties.running.player import play
from poolemu.reports import overview

LONG = {"program": "seconds = 900"}
LOST_REPLY = '{{ at = 1, fault = "socket-close", message = "{}" }}'


def notable(folder, **files):
    found = overview(play(load_scenario(str(site(folder, **files))), "memory")).notable
    return {one.kind: one for one in found}


def step(at, command):
    return f'{{ at = {at}, run = "{command}" }}'


@pytest.mark.parametrize(
    "files",
    [
        {"queue": 9, "nodes": 2, "cpus": 2, **LONG},
        {"queue": 2, "cpus": 4, **LONG},
        {"queue": 3, "steps": [step(5, "condor_rm 1.1"), step(5, "condor_hold 1.2")]},
        {"queue": 6, "nodes": 3, "program": "variants = [{ proc = 1, exit_code = 1 }]"},
    ],
    ids=["a queue", "cores to spare", "asked for", "one failure"],
)
def test_nothing_stands_out_in_a_healthy_run(tmp_path, files):
    assert notable(tmp_path, **files) == {}


@pytest.mark.parametrize(
    ("files", "kind", "words"),
    [
        (
            {"steps": [step(5, "condor_release 7.0")]},
            "command-failed",
            "7.0` failed at 5 s: Job 7.0 not found",
        ),
        (
            {"steps": [step(5, "condor_submit executable=jbo.sh -queue 1")]},
            "command-failed",
            "Can't access executable file jbo.sh",
        ),
        (
            {"steps": [step(5, "condor_rm 1.0 7")], "queue": 2},
            "command-took-effect",
            "yet it removed job 1.0",
        ),
        (
            {"config": "SYSTEM_PERIODIC_HOLD = JobStatus == 2", "queue": 2, **LONG},
            "jobs-held",
            "Every job is held: The system macro SYSTEM_PERIODIC_HOLD",
        ),
        ({"submit": "periodic_hold = ProcId == 1", "queue": 3, **LONG}, "jobs-held", "1 of 3 jobs is held"),
        (
            {"submit": "periodic_remove = JobStatus == 2", "queue": 2, **LONG},
            "jobs-removed",
            "Every job was removed: The job attribute PeriodicRemove",
        ),
        ({"program": "exit_code = 3", "queue": 2}, "jobs-failed", "failed: its program exited with code 3"),
        ({"config": "START = False"}, "jobs-never-started", "No job ever started"),
        (
            {"submit": "request_memory = 2048", "queue": 4, "cpus": 4, **LONG},
            "stranded-cores",
            "2 of 4 were unused, with 2 jobs idle. On node1: what is left of its memory (MiB) is 0",
        ),
        (
            {"config": "SLOT_TYPE_1 = cpus=2\nNUM_SLOTS_TYPE_1 = 1", "queue": 2, "cpus": 2, **LONG},
            "stranded-cores",
            "a job that asks for 1 has a slot of 2 cores",
        ),
        (
            {"config": "SLOT_TYPE_1 = cpus=1\nNUM_SLOTS_TYPE_1 = 1", "queue": 2, "cpus": 2, **LONG},
            "stranded-cores",
            "the config gives them to no slot",
        ),
        (
            {"config": 'START = Machine != "node2.example.org"', "queue": 2, "nodes": 2, **LONG},
            "stranded-cores",
            "On node2: the machine's policy needs `Machine != ",
        ),
        (
            {"config": "MAX_JOBS_RUNNING = 1", "queue": 2, "cpus": 2, **LONG},
            "stranded-cores",
            "MAX_JOBS_RUNNING",
        ),
    ],
    ids=lambda value: "-".join(value.split()[:4]) if isinstance(value, str) else "",
)
def test_what_stands_out_is_named_with_its_reason(tmp_path, files, kind, words):
    found = notable(tmp_path, **files)
    assert list(found) == [kind]
    assert words in found[kind].text


@pytest.mark.parametrize("failure", ["exit_code = 1", 'format = "bad-format"'])
def test_failures_that_gather_on_one_host_name_it(tmp_path, failure):
    program = f'seconds = 300\nvariants = [{{ host = "node2", seconds = 2, {failure} }}]'
    assert notable(tmp_path, program=program, queue=8, nodes=3)["failures-on-host"].hosts == ("node2",)


def test_a_submit_that_reported_an_error_and_was_run_again_is_shown_to_have_doubled_the_work(tmp_path):
    again = [step(at, "condor_submit job.sub") for at in (10, 20)]
    found = notable(tmp_path, steps=[LOST_REPLY.format("COMMIT_TRANSACTION_REPLY"), *again])
    assert found["command-took-effect"].jobs == ("2.0",)
    assert found["duplicate-work"].jobs == ("2.0", "3.0")
    assert "1 job ran twice" in found["duplicate-work"].text


def test_a_submit_that_failed_before_its_commit_only_failed(tmp_path):
    again = [step(at, "condor_submit job.sub") for at in (10, 20)]
    found = notable(tmp_path, steps=[LOST_REPLY.format("COMMIT_TRANSACTION"), *again])
    assert list(found) == ["command-failed"]


def test_a_broken_run_leads_with_its_jobs_too():
    assert poolemu("run", "claim-denied").out.startswith("Jobs     1 idle.")
