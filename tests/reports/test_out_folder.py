"""What `--out` and `--junit` write, as HTCondor's own readers and a CI system take it."""

import json
import os
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from explaining import memory_loop, needed, poolemu, site

from poolemu.emulator.classads.bindings import classad2, htcondor2
from poolemu.loading import load_scenario
from poolemu.properties.running.player import play
from poolemu.properties.scenarios.loading import incidents
from poolemu.reports.folder import write_files
from poolemu.reports.record import Record

CASES = Path(__file__).parents[1] / "data" / "conformance"
# Between them, these recordings hold every kind of event.
RECORDED = [
    "hold-release-running", "kill-schedd-within-lease", "max-retries", "output-not-writable-by-nobody",
    "partition-past-lease", "preempt", "remove", "suspend-continue",
]  # fmt: skip


def read_log(path):
    with htcondor2().JobEventLog(str(path)) as log:
        return list(log.events(0))


def written(scenario, folder):
    write_files(Record(play(load_scenario(scenario), "memory")), folder)
    return [json.loads(line) for line in (folder / "journal.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("name", [*RECORDED, *incidents()])
def test_htcondor_reads_every_user_log_back_as_the_journal_has_it(name, tmp_path):
    journal = written(CASES / name if name in RECORDED else name, tmp_path)
    logs = {}
    for event in (event for event in journal if event["event"] == "JobEvent"):
        host = event["job"].partition("#")[0]
        logs.setdefault(tmp_path / "logs" / host / "EventLog", []).append(event)
        if event["log"]:
            logs.setdefault(tmp_path / "files" / host / event["log"].lstrip("/"), []).append(event)
    assert logs
    for path, events in logs.items():
        for read, event in zip(read_log(path), events, strict=True):
            data = event["data"]
            assert (int(read.type), f"{read.cluster}.{read.proc}") == (
                event["code"],
                event["job"].split("#")[1],
            )
            if event["code"] == 5 and data["status"] >= 0:
                assert (read["ReturnValue"], read["SentBytes"]) == (data["status"], data["usage"]["sent"])
            if event["code"] == 12:
                assert (read["HoldReason"], read["HoldReasonCode"]) == (data["reason"], data["code"])


@pytest.mark.parametrize("name", RECORDED)
def test_each_kind_of_event_gives_a_reader_the_fields_that_a_real_one_does(name, tmp_path):
    def fields(path):
        found = {}
        for event in read_log(path):
            found.setdefault(int(event.type), set()).update(event)
        return found

    written(CASES / name, tmp_path)
    ours, real = fields(tmp_path / "files/submit/home/alice/job.log"), fields(CASES / name / "job.log")
    # Of the use of time, only the program's own run is logged, and not by a shadow that reconnected to it.
    unmodelled = {"CpusUsage", "TimeSlotBusyUsage", *["TimeExecuteUsage"] * (23 in real)}
    assert {code: real[code] - unmodelled - ours[code] for code in real if code in ours} == {
        code: set() for code in real if code in ours
    }


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    steps = ['{ at = 20, run = "condor_hold 1.1" }']
    scenario = site(folder, queue=3, cpus=2, steps=steps, program='seconds = 30\nstdout = "job {job}"')
    assert poolemu("run", scenario, "--out", folder / "out").status == 0
    return folder / "out"


def real_tool(name, *arguments):
    """These read only the files that they are given."""
    environment = {**os.environ, "CONDOR_CONFIG": "ONLY_ENV"}
    done = subprocess.run(
        [needed(name), *arguments], capture_output=True, text=True, env=environment, timeout=60
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_real_condor_q_reads_the_job_ads(out):
    rows = real_tool("condor_q", "-jobads", out / "jobs.ads", "-af:j", "JobStatus", "Owner").splitlines()
    assert rows == ["1.0 4 alice", "1.1 5 alice", "1.2 4 alice"]
    assert "via condor_hold" in real_tool("condor_q", "-jobads", out / "jobs.ads", "-hold")


def test_the_real_condor_status_reads_the_slot_ads(out):
    table = real_tool("condor_status", "-ads", out / "slots.ads")
    assert re.search(r"slot1@node1?\.example\.org +LINUX +X86_64 +Unclaimed +Idle", table)


def test_the_real_condor_userlog_sums_up_the_log(out):
    table = real_tool("condor_userlog", out / "files/submit/home/alice/job.log")
    assert {"1.0", "1.2"} <= set(re.findall(r"^(\d+\.\d+) ", table, re.M))


def test_the_folder_holds_output_daemon_logs_and_a_trace_that_replays(out):
    assert (out / "files/submit/home/alice/out.1.2").read_text() == "job 1.2"
    names = {path.name for path in out.glob("logs/*/*")}
    assert {
        "MasterLog",
        "CollectorLog",
        "NegotiatorLog",
        "SchedLog",
        "ShadowLog",
        "StartLog",
        "StarterLog",
    } <= names
    for path in out.glob("logs/*/*"):
        if path.name != "EventLog":
            assert all(
                re.match(r"01/05/26 \d\d:\d\d:\d\d \S", line) for line in path.read_text().splitlines()
            )
    assert len(list(classad2().parseAds((out / "jobs.ads").read_text()))) == 3
    assert "is the recorded one" in poolemu("replay", out / "trace.toml")["Digest"]


def test_output_that_stayed_on_a_node_is_under_that_node(tmp_path):
    written("output-left-on-node", tmp_path)
    sizes = {path.parts[-3]: path.stat().st_size for path in tmp_path.glob("files/*/tmp/*")}
    assert sizes.pop("submit", 0) == 0
    assert sizes and all(sizes.values())


def test_a_second_run_takes_away_the_files_of_the_first_and_none_of_the_users(tmp_path):
    out = tmp_path / "out"
    poolemu("run", site(tmp_path, queue=2), "--out", out)
    (out / "files/submit/home/alice/notes").write_text("mine")
    poolemu("run", site(tmp_path, queue=1), "--out", out)
    assert {path.name for path in out.glob("files/submit/home/alice/*")} == {"job.log", "notes", "out.1.0"}
    assert len(list(out.glob("trace*.toml"))) == 2


def test_a_path_in_a_submit_file_cannot_lead_out_of_the_folder(tmp_path):
    scenario = site(tmp_path, submit="output = ../../../../tmp/far.out\nlog = /../../tmp/far.log")
    assert poolemu("run", scenario, "--out", tmp_path / "a" / "out").status == 0
    assert {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("far.*")} == {
        f"a/out/files/submit/tmp/far.{kind}" for kind in ("out", "log")
    }


def test_a_folder_that_cannot_be_written_is_bad_input(tmp_path):
    (tmp_path / "taken").write_text("mine")
    said = poolemu("run", site(tmp_path), "--out", tmp_path / "taken")
    assert (said.status, (tmp_path / "taken").read_text()) == (2, "mine")
    assert "cannot be written" in said.err


def test_junit_fails_what_broke_with_its_account_and_skips_what_was_not_exercised(tmp_path):
    assert poolemu("run", memory_loop(tmp_path), "--junit", tmp_path / "junit.xml").status == 1
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    verdicts = {case.get("name"): [child.tag for child in case] for case in suite}
    assert (verdicts["bounded-retries"], verdicts["lease-honoured"], verdicts["no-job-lost"]) == (
        ["failure"],
        ["skipped"],
        [],
    )
    assert (suite.get("tests"), suite.get("failures")) == (str(len(verdicts)), "1")
    assert "site.conf:2" in suite.find("testcase/failure").text
