"""The terminal account and `why` name the true cause and a change that works."""

import functools
import shutil
from pathlib import Path

import pytest
from explaining import Said, memory_loop, poolemu, site

from poolemu import properties
from poolemu.loading import load_scenario
from poolemu.properties.running.player import play
from poolemu.properties.scenarios.loading import incidents
from poolemu.reports import Report, trials

CASES = Path(__file__).parents[1] / "data" / "conformance"
SCREEN_LINES, SCREEN_COLUMNS = 35, 110
# The job to ask about, words of the cause, the user's own line, and words of a change that was tried.
INCIDENTS = {
    "claim-denied": (
        "1.0",
        ["refused REQUEST_CLAIM", "HOSTALLOW_WRITE does not name"],
        "node.conf:1",
        "submit.example.org",
    ),
    "eviction-loop": (
        "1.1",
        ["user nobody", "cannot enter /var/lib/condor/execute", "exec-failure-evicts"],
        "UID_DOMAIN",
        "chmod 755",
    ),
    "iwd-denied": (
        "1.0",
        ["alice cannot enter /root", "mode 700"],
        "initialdir = /root",
        "initialdir = /home/alice",
    ),
    "lost-output": (
        "1.2",
        ["never reached", "unchecked-output", "join-revokes-transfers"],
        "",
        "--no-quirks",
    ),
    "missing-account": ("1.0", ["alice has no account on node1"], "UID_DOMAIN", "useradd -u 2001 alice"),
    "one-job-ever": ("4.0", ["with 0 really claimed", "accountant-leak"], "", "--no-quirks"),
    "output-as-nobody": (
        "1.0",
        ["no wildcard", "user nobody", "mode 644"],
        "UID_DOMAIN = *.example.org",
        "UID_DOMAIN = example.org",
    ),
    "output-left-on-node": (
        "1.0",
        ["FILESYSTEM_DOMAIN", "/tmp is local"],
        "output = /tmp/hello.out",
        "should_transfer_files = YES",
    ),
    "release-timeout": (
        "1198.7",
        ["needs 21 s", "waits only 20 s", "slow-daemon"],
        "",
        "TOOL_TIMEOUT_MULTIPLIER = 2",
    ),
    "start-false": ("1.0", ["machine's own START"], "node.conf:1: START = FALSE", "START = True"),
}


@functools.cache
def report(name):
    """One for each incident, so that its accounts share their trials."""
    return Report(play(load_scenario(name), "memory"))


def account(name, job=None):
    return Said(0, report(name).why(job) if job else report(name).summary(), "")


def fits_a_screen(said):
    lines = said.out.splitlines()
    return len(lines) <= SCREEN_LINES and max(map(len, lines)) <= SCREEN_COLUMNS


def test_every_bundled_incident_is_covered_here():
    assert set(INCIDENTS) == set(incidents())


@pytest.mark.parametrize("command", ["run", "why"])
@pytest.mark.parametrize("name", INCIDENTS)
def test_an_incident_is_told_with_its_cause_its_line_and_a_change_that_was_tried(name, command):
    job, causes, line, change = INCIDENTS[name]
    said = account(name, job if command == "why" else None)
    assert [words for words in causes if words not in said["Cause"]] == []
    assert line in said["Config"]
    assert change in said["Change"].partition("Tried:")[0]
    assert "Tried:" in said["Change"]
    assert fits_a_screen(said)


def test_an_incident_under_other_names_gets_an_account_in_those_names(tmp_path):
    shutil.copytree(
        Path(properties.__path__[0], "scenarios", "incidents", "output-as-nobody"), tmp_path / "mine"
    )
    for path in (tmp_path / "mine").iterdir():
        text = path.read_text().replace("alice", "zoe").replace("hello.out", "sum.txt")
        path.write_text(text.replace("title = ", "# "))
    cause = poolemu("run", tmp_path / "mine")["Cause"]
    assert cause == account("output-as-nobody")["Cause"].replace("alice", "zoe").replace(
        "hello.out", "sum.txt"
    )


def test_a_quirk_that_played_no_part_is_not_blamed():
    said = account("one-job-ever")
    assert "negative-swap" not in said["Cause"]
    assert "slots-conserved broke at 15 s, by the quirk negative-swap" in said["Also"]


def test_an_uncapped_release_names_both_expressions_their_values_and_two_cures(tmp_path):
    said = poolemu("run", memory_loop(tmp_path), "--out", tmp_path / "out")
    assert (said.status, said["BROKEN"].split(",")[0]) == (1, "bounded-retries")
    assert (
        "SYSTEM_PERIODIC_HOLD held the job, and SYSTEM_PERIODIC_RELEASE releases it with no limit"
        in said["Cause"]
    )
    for words in (
        "site.conf:1: SYSTEM_PERIODIC_HOLD",
        "MemoryUsage = 700",
        "RequestMemory = 512",
        "site.conf:2:",
    ):
        assert words in said["Config"]
    assert "request_memory = 768 at job.sub:4. Tried: nothing broke, and job 1.0 completed" in said["Change"]
    assert "&& NumHolds < 3. Tried: nothing broke, and job 1.0 was held" in said["Change"]
    assert poolemu(*said["Replay"].split()[1:]).status == 1
    assert len(said.out.splitlines()) <= SCREEN_LINES


def test_a_release_that_is_capped_is_not_blamed(tmp_path):
    scenario = site(tmp_path, "SYSTEM_PERIODIC_RELEASE = NumHolds < 3", program='format = "no-shebang"')
    said = poolemu("run", scenario)
    assert "SYSTEM_PERIODIC_RELEASE released it twice" in said["Cause"]
    assert "Cap" not in said["Change"]


def test_a_change_that_does_not_help_is_not_advised(tmp_path):
    """The job outgrows the machines, so to ask for its memory only leaves it idle."""
    scenario = site(tmp_path, submit="request_memory = 512", program="seconds = 60\nmemory = 9000")
    said = poolemu("why", scenario, "1.0")
    assert "more memory than its slot has" in said["Cause"]
    assert "request_memory" not in said["Change"]


def test_a_run_too_large_to_try_again_does_not_claim_to_have_been(monkeypatch):
    monkeypatch.setattr(trials, "_BUDGET_MESSAGES", 0)
    said = poolemu("run", "output-as-nobody")
    assert "Perhaps (not tried): Old behaviour" in said["Cause"]
    assert "UID_DOMAIN = example.org" in said["Change"]
    assert "Tried" not in said.out


BOB = '{ at = 100, run = "condor_submit job.sub", user = "bob" }'
LONG = {"program": "seconds = 900"}


@pytest.mark.parametrize(
    ("files", "job", "cause", "line", "change"),
    [
        (
            {"submit": "request_memory = 8G", "nodes": 3},
            "1.0",
            "all 3 slots: `TARGET.Memory >= RequestMemory` is not true with Memory = 4096, RequestMemory",
            "job.sub:4: request_memory = 8G",
            "The largest slot has 4096",
        ),
        (
            {"submit": "requirements = Cpus > 0 && HasMatlab"},
            "1.0",
            "Neither the job nor a machine defines HasMatlab",
            "job.sub:4: requirements",
            "Tried: job 1.0 completed",
        ),
        (
            {"config": 'START = Cpus > 0 && TARGET.Owner == "bob"'},
            "1.0",
            'is not true with Owner = "alice"',
            "site.conf:1: START",
            "START = Cpus > 0 && True",
        ),
        (
            {"submit": "should_transfer_files = NO"},
            "1.0",
            "FileSystemDomain",
            "job.sub:4",
            "should_transfer_files = YES",
        ),
        (
            {"config": "DB_LIMIT = 1", "submit": "concurrency_limits = db", "queue": 2, "nodes": 2, **LONG},
            "1.1",
            "concurrency limit db",
            "site.conf:1: DB_LIMIT = 1",
            "raise DB_LIMIT",
        ),
        (
            {"config": "MAX_JOBS_RUNNING = 1", "queue": 2, "nodes": 2, **LONG},
            "1.1",
            "all that it may",
            "site.conf:1: MAX_JOBS_RUNNING = 1",
            "Raise MAX_JOBS_RUNNING",
        ),
        (
            {"config": "NEGOTIATOR_SLOT_CONSTRAINT = Cpus > 8"},
            "1.0",
            "hides every slot",
            "site.conf:1",
            "Tried: job 1.0 completed",
        ),
        (
            {"config": "DENY_ADVERTISE_STARTD = node*"},
            "1.0",
            "refused UPDATE_STARTD_AD",
            "site.conf:1: DENY_ADVERTISE_STARTD",
            "out of DENY_ADVERTISE_STARTD",
        ),
        ({"queue": 4, **LONG}, "1.3", "running for alice (1). Its owner had", "", ""),
        (
            {"steps": [BOB], **LONG},
            "2.0",
            "User priorities, where lower is better: bob 500.0",
            "PREEMPTION_REQUIREMENTS = False",
            "",
        ),
        (
            {
                "config": 'RANK = Owner == "bob"\nSLOT_TYPE_1 = cpus=1\nNUM_SLOTS_TYPE_1 = 1',
                "steps": [BOB],
                **LONG,
            },
            "1.0",
            "a job that the machine ranks higher: 2.0 of bob",
            "site.conf:1: RANK",
            "MAXJOBRETIREMENTTIME = 1560",
        ),
        (
            {"config": "PREEMPT = time() - JobStart > 100", **LONG},
            "1.0",
            "PREEMPT became true",
            "JobStart = 10",
            "MAXJOBRETIREMENTTIME = 1560 on the nodes. Tried: nothing broke",
        ),
        (
            {"submit": "on_exit_remove = ExitCode == 0", "program": "exit_code = 2"},
            "1.0",
            "exited with code 2, and on_exit_remove requeued it",
            "saw ExitCode = 2",
            "Tried: nothing broke",
        ),
        (
            {
                "submit": "max_retries = 20",
                "nodes": 2,
                "program": 'variants = [{ host = "node1", exit_code = 1 }]',
            },
            "1.0",
            "nothing sends a retry to another node",
            "max_retries = 20",
            "job_machine_attrs = Machine",
        ),
        (
            {"submit": "periodic_remove = JobStatus == 2", **LONG},
            "1.0",
            "periodic_remove became true, which removed the job",
            "job.sub:4",
            "Tried: job 1.0 completed",
        ),
        (
            {"submit": "allowed_job_duration = 100", **LONG},
            "1.0",
            "allowed_job_duration became true",
            "job.sub:4",
            "Tried: job 1.0 completed",
        ),
        (
            {"program": 'format = "no-shebang"'},
            "1.0",
            "no #! line",
            "",
            "#!/bin/sh. Tried: job 1.0 completed",
        ),
        (
            {"submit": "transfer_input_files = data.csv"},
            "1.0",
            "data.csv, which does not exist on submit",
            "job.sub:4",
            "Put it there",
        ),
        (
            {"steps": ['{ at = 30, run = "condor_hold 1.0" }'], **LONG},
            "1.0",
            "alice ran `condor_hold 1.0` at 30 s",
            "",
            "condor_release 1.0",
        ),
    ],
    ids=lambda value: "-".join(value.split()[:4]) if isinstance(value, str) else "",
)
def test_why_names_the_cause(tmp_path, files, job, cause, line, change):
    said = poolemu("why", site(tmp_path, **files), job)
    assert said.status == 0, said.err
    assert cause in said["Cause"]
    assert line in said["Config"]
    assert change in said["Change"]
    assert fits_a_screen(said)


def test_a_job_that_a_leak_only_slowed_is_told_so_and_without_the_leak_only_waits_its_turn():
    assert "accountant-leak" in account("one-job-ever", "3.50")["Cause"]
    assert "idle jobs ahead of it" in poolemu("why", "one-job-ever", "3.50", "--no-quirks")["Cause"]


def test_a_job_that_starves_behind_a_loop_is_told_who_got_the_matches(tmp_path):
    variants = "variants = [{ proc = 0, memory = 9000 }]"
    config = "SYSTEM_PERIODIC_RELEASE = NumHolds < 9\nCLAIM_WORKLIFE = 0\nPERIODIC_EXPR_INTERVAL = 5"
    cause = poolemu("why", site(tmp_path, config, queue=2, program=variants), "1.1")["Cause"]
    assert "matches went to other jobs, such as 1.0" in cause


def test_a_shared_file_that_a_later_job_emptied_is_not_called_local(tmp_path):
    scenario = site(
        tmp_path,
        "FILESYSTEM_DOMAIN = example.org",
        "output = same.out\nshould_transfer_files = NO",
        queue=2,
        program='variants = [{ proc = 0, stdout = "first" }]',
    )
    scenario.write_text(scenario.read_text().replace("memory = 4096", 'memory = 4096\nmounts = ["/home"]'))
    said = poolemu("why", scenario, "1.0")
    assert "is completed" in said["Job"]
    assert "local" not in said["Cause"]


def test_a_slot_that_is_charged_whole_until_the_next_cycle_is_not_called_a_leak():
    cause = poolemu("why", CASES / "pslot-memory-quantized", "1.3")["Cause"]
    assert cause.startswith("It waited")


def test_a_preempt_that_retirement_outlasted_is_not_called_an_eviction():
    assert "let it run on" in poolemu("why", CASES / "preempt-retirement-enough", "1.0")["Cause"]


def test_only_the_fault_that_mattered_is_blamed(tmp_path):
    steps = [
        '{ at = 30, fault = "clock-skew", host = "node2", seconds = 5 }',
        '{ at = 60, fault = "node-crash", host = "node1" }',
    ]
    cause = poolemu("why", site(tmp_path, steps=steps, nodes=2, **LONG), "1.0")["Cause"]
    assert "The fault node-crash set it off at 60 s" in cause
    assert "clock-skew" not in cause


def test_what_came_after_the_violation_is_not_given_as_its_cause(tmp_path):
    steps = [
        '{ at = 1, fault = "socket-close", message = "ACT_ON_JOBS_OK" }',
        '{ at = 1, run = "condor_rm -all" }',
    ]
    scenario = site(tmp_path, "START = False", queue=2, steps=steps)
    cause = poolemu("run", scenario, "--quirk", "partial-release")["Cause"]
    assert "partial-release" in cause
    assert "START" not in cause


def test_a_hold_that_the_submitter_asked_for_is_no_cause_of_a_violation():
    said = poolemu("run", Path(__file__).parents[2] / "docs" / "broken" / "partial-release.toml")
    assert "partial-release" in said["Cause"]
    assert "on hold" not in said["Cause"]


def test_a_policy_that_was_undefined_is_reported_with_its_attribute(tmp_path):
    said = poolemu("run", site(tmp_path, "SYSTEM_PERIODIC_HOLD = MemoryUsed > 100", **LONG))
    assert said.status == 0
    assert (
        "SYSTEM_PERIODIC_HOLD at site.conf:1 evaluated to undefined, since nothing defined MemoryUsed"
        in said["Warning"]
    )


def test_a_run_in_which_nothing_went_wrong_says_little(tmp_path):
    said = poolemu("run", site(tmp_path, queue=3))
    assert "Jobs: 3 completed" in said["OK"]
    assert [line.split()[0] for line in said.out.splitlines() if line[0] != " "] == ["OK", "Figures"]
    assert len(said.out.splitlines()) <= 9


def test_an_escape_sequence_from_a_users_file_is_spelt_out(tmp_path):
    submit = 'periodic_hold = JobStatus == 2\nperiodic_hold_reason = "\x1b[2J[bold]gone"'
    scenario = site(tmp_path, submit=submit, **LONG)
    for said in poolemu("run", scenario), poolemu("why", scenario, "1"):
        assert "\\x1b[2J[bold]gone" in said["Events"]
        assert "\x1b" not in said.out + said.err
