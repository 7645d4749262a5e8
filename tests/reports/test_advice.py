"""The cause is that of the event in question, wrong lines are mended, and changes are tried."""

import pytest
from explaining import poolemu, site

from poolemu.reports import trials

LONG = {"program": "seconds = 900"}
NORTH = 'START = TARGET.Site == "north"'


def why(folder, job="1.0", **files):
    said = poolemu("why", site(folder, **files), job)
    assert said.status == 0, said.err
    return said


@pytest.mark.parametrize(
    ("files", "change"),
    [
        ({"config": "START = TARGET.RequestMemroy < 8192"}, "site.conf:1: write `RequestMemory` for"),
        ({"config": "FITS = RequestMemroy < 8192\nSTART = $(FITS)"}, "Mend FITS at site.conf:1"),
        ({"config": NORTH, "submit": "+Site = north"}, 'job.sub:4: +Site = "north"'),
        ({"submit": "request_memory = 2", "program": "memory = 1500"}, "job.sub:4: request_memory = 2 GB"),
        ({"submit": "requirements = OpSys == LINUX"}, 'job.sub:4: write `"LINUX"` for `LINUX`'),
        (
            {
                "config": "SYSTEM_PERIODIC_HOLD = JobStatus == 2 && ResidentSetSize > RequestMemory",
                "submit": "request_memory = 2000",
                "program": "seconds = 900\nmemory = 500",
            },
            "1024",
        ),
        (
            {"config": "HasMatlab = True", "submit": "requirements = HasMatlab"},
            "STARTD_ATTRS = $(STARTD_ATTRS) HasMatlab",
        ),
        ({"submit": "request_memroy = 1024"}, "Spell it request_memory at job.sub:4"),
        (
            {
                "config": "SYSTEM_PERIODIC_RELAESE = True",
                "submit": "periodic_hold = NumHolds =?= undefined",
                **LONG,
            },
            "Spell it SYSTEM_PERIODIC_RELEASE at site.conf:1",
        ),
    ],
    ids=["attribute", "macro", "value", "size", "comparison", "units", "unpublished", "command", "knob"],
)
def test_a_line_that_lint_finds_wrong_is_mended_and_no_rule_is_given_up(tmp_path, files, change):
    said = why(tmp_path, **files)
    assert change in said["Change"].rpartition("Tried: job 1.0 completed")[0]
    assert said["Cause"].count("is at fault") == 1
    assert [words for words in ("START = True", "loosen", "drop") if words in said["Change"]] == []


def test_a_wrong_line_that_played_no_part_is_not_blamed(tmp_path):
    said = why(tmp_path, config="START = False\nRANK = RequestMemroy")
    assert "RequestMem" not in said.out
    assert "START = True" in said["Change"]


def test_a_cause_that_hides_behind_another_is_told_and_both_changes_are_tried_together(tmp_path):
    said = why(tmp_path, config="START = False", submit="request_memory = 8G")
    assert "Once that is mended, another cause shows" in said["Cause"]
    assert "lower request_memory" in said["Change"]
    assert "And also: Let the job in at site.conf:1" in said["Change"]
    assert said["Change"].endswith("Tried: job 1.0 completed.")


def test_a_hold_that_no_rule_explains_is_given_its_own_reason_and_not_the_wait_before_it(tmp_path):
    said = why(tmp_path, submit="output = res\nerror = res/err", top="assume_files = true")
    assert said["Cause"].startswith("It was held")
    assert "Is a directory" in said["Cause"]
    assert "output = res/output. Tried: job 1.0 completed" in said["Change"]


def test_a_job_that_failed_is_told_so(tmp_path):
    assert why(tmp_path, program="exit_code = 3")["Cause"] == "Its program exited with code 3 on node1."


@pytest.mark.parametrize("command", ["condor_rm 1.{}", "condor_hold 1.{}", "condor_vacate node{}"])
def test_a_command_that_ran_while_the_job_was_vacating_is_not_blamed(tmp_path, command):
    first, second = (command.format(number + ("node" in command)) for number in (0, 1))
    steps = [
        f'{{ at = 100, run = "{first}", user = "root" }}',
        f'{{ at = 110, run = "{second}", user = "root" }}',
    ]
    program = "seconds = 900\nignores_sigterm = true"
    cause = why(tmp_path, config="ALLOW_ADMINISTRATOR = *", steps=steps, queue=2, nodes=2, program=program)[
        "Cause"
    ]
    assert first in cause
    assert second not in cause


def test_each_policy_that_held_the_job_is_named(tmp_path):
    config = "SYSTEM_PERIODIC_HOLD = JobStatus == 2 && NumHolds =?= 1"
    submit = "periodic_hold = JobStatus == 2 && NumHolds =?= undefined\nperiodic_release = NumHolds < 2"
    cause = why(tmp_path, config=config, submit=submit, **LONG)["Cause"]
    assert 0 <= cause.index("periodic_hold") < cause.index("SYSTEM_PERIODIC_HOLD")


def test_the_successive_reasons_of_a_wait_are_told_in_order(tmp_path):
    steps = [
        '{ at = 600, configure = "START = True", host = "node1" }',
        '{ at = 1200, configure = "MAX_JOBS_RUNNING = 9", host = "submit" }',
    ]
    cause = why(tmp_path, "1.1", config="START = False\nMAX_JOBS_RUNNING = 0", steps=steps, queue=2)["Cause"]
    assert cause.index("START expression") < cause.index("all that it may")


def test_a_long_wait_before_a_hold_is_not_left_out(tmp_path):
    cause = why(tmp_path, "1.1", submit="periodic_hold = ProcId == 1 && JobStatus == 2", queue=2, **LONG)[
        "Cause"
    ]
    assert "for room" in cause
    assert "periodic_hold became true" in cause


def test_jobs_that_start_one_a_cycle_are_told_of_their_concurrency_limits(tmp_path):
    said = why(
        tmp_path, "1.5", config="DB_LIMIT = 99", submit="concurrency_limits = db", queue=6, cpus=6, **LONG
    )
    assert "concurrency_limits needs a match of its own" in said["Cause"]
    assert "remove concurrency_limits at job.sub:4. Tried" in said["Change"]


def test_a_drain_is_advised_only_in_the_form_that_lets_the_job_run(tmp_path):
    steps = ['{ at = 100, run = "condor_submit job.sub -append request_cpus=2", user = "bob" }']
    program = "seconds = 900\nvariants = [{ proc = 0, seconds = 400 }]"
    change = why(tmp_path, "2.0", steps=steps, queue=4, cpus=2, program=program)["Change"]
    assert "condor_drain -resume-on-completion node1.example.org. Tried: job 2.0 completed" in change


@pytest.mark.parametrize(
    "files",
    [
        {"submit": "hold = true"},
        {"submit": "transfer_input_files = data.csv"},
        {"submit": "transfer_output_files = sum.txt"},
        {"submit": "request_gpus = 1"},
    ],
    ids=lambda files: files["submit"].split()[0],
)
def test_a_change_outside_the_users_files_is_tried_too(tmp_path, files):
    assert why(tmp_path, **files)["Change"].endswith("Tried: job 1.0 completed.")


def test_a_change_that_ends_a_loop_by_leaving_the_job_idle_is_not_advised(tmp_path):
    scenario = site(
        tmp_path, "SYSTEM_PERIODIC_RELEASE = True", "request_memory = 512", program="memory = 9000"
    )
    change = poolemu("run", scenario)["Change"]
    assert "Cap the releases" in change
    assert "idle" not in change


def test_a_trial_that_stops_before_the_trouble_began_does_not_count(tmp_path):
    config = "SYSTEM_PERIODIC_HOLD = JobStatus == 2 && time() - EnteredCurrentStatus > 4 * 3600"
    assert why(tmp_path, config=config, program="seconds = 8640000")["Change"].endswith("Not tried.")


def test_jobs_that_cannot_start_get_the_line_its_mend_and_the_trial(tmp_path):
    site(tmp_path, "START = TARGET.RequestMemroy <= 8192", "request_memory = 2000")
    said = poolemu(
        "run", "--config", tmp_path / "site.conf", "--submit", tmp_path / "job.sub", "--nodes", "1x1"
    )
    assert "did you mean RequestMemory?" in said.err
    assert said["BROKEN"].startswith("jobs-can-start")
    assert "site.conf:1: START" in said["Config"]
    assert said["Change"].endswith("for `RequestMemroy`. Tried: nothing broke, and job 1.0 completed.")


def test_a_change_that_was_not_tried_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(trials, "_BUDGET_MESSAGES", 0)
    assert why(tmp_path, config="START = False")["Change"].endswith("Not tried.")


def test_a_job_that_the_negotiator_had_not_heard_of_is_told_of_the_schedds_interval(tmp_path):
    later = '{ at = 20, run = "condor_submit job.sub", user = "bob" }'
    said = why(tmp_path, "2.0", steps=[later], cpus=2)
    assert "did not know that bob had idle jobs" in said["Cause"]
    assert "SCHEDD_INTERVAL = 30" in said["Change"] and "Tried" in said["Change"]


def test_an_owner_who_never_leaves_is_named_though_start_is_true(tmp_path):
    said = poolemu("run", site(tmp_path, config="IS_OWNER = True\nSTART = True"))
    assert said.status == 1
    assert "IS_OWNER is true there" in " ".join(said.out.split())
    assert "IS_OWNER = (START =?= False)" in said["Change"]
