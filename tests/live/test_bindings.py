"""HTCondor's own Python bindings, unmodified, against a live pool."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from live_tools import execute, script, text, until

from poolemu import LivePool, cli
from poolemu.emulator.classads.bindings import classad2, htcondor2

# Like many workflow tools, it submits again when a submit raises.
CLIENT = """
import json, time
import htcondor2

schedd = htcondor2.Schedd(htcondor2.Collector().locate(htcondor2.DaemonType.Schedd, "submit.example.org"))
work = htcondor2.Submit(executable="job.sh", arguments="$(n)", output="out.$(n)", getenv="TOKEN")
errors = []
for attempt in range(3):
    try:
        schedd.submit(work, itemdata=iter([{"n": "2"}, {"n": "3"}]))
        break
    except htcondor2.HTCondorException as error:
        errors.append(str(error))
while schedd.query(projection=["JobStatus"]):
    time.sleep(0.02)
ended = sorted((ad["ClusterId"], ad["Args"], ad["ExitCode"]) for ad in schedd.history())
print(json.dumps({"errors": errors, "ended": ended}))
"""


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_client(*options):
    script("job.sh", "echo $(($1 * $1))")
    Path("client.py").write_text(CLIENT)
    environment = os.environ | {"TOKEN": "s3cret", "_CONDOR_COLLECTOR_HOST": "127.0.0.1:0"}
    result = execute("--nodes", "1x4", *options, "--", sys.executable, "client.py", env=environment)
    assert result.returncode == 0, result.stderr
    assert (text("out.2"), text("out.3")) == ("4\n", "9\n")
    return json.loads(result.stdout)


def test_a_script_on_the_bindings_runs_its_jobs():
    assert run_client() == {"errors": [], "ended": [[1, "2", 0], [1, "3", 0]]}


def test_a_lost_reply_makes_the_script_run_its_jobs_twice_and_so_does_the_replay(capsys):
    told = run_client("--fault", "socket-close:message=COMMIT_TRANSACTION_REPLY", "--out", "saved")
    assert [error.partition(",")[0] for error in told["errors"]] == ["Unable to commit transaction"]
    assert told["ended"] == [[1, "2", 0], [1, "3", 0], [2, "2", 0], [2, "3", 0]]
    assert "s3cret" not in text("saved/trace.toml")
    assert cli.run(["replay", "saved/trace.toml", "--json"]) == 0
    replayed = json.loads(capsys.readouterr().out)
    assert [job["id"] for job in replayed["jobs"]] == ["1.0", "1.1", "2.0", "2.1"]
    assert [step["exit"] for step in replayed["steps"][1:4]] == [0, 1, 0]  # a locate, and two submits


@pytest.fixture(scope="module")
def pool():
    htcondor2()  # imported before the pool starts, as in a test module of a user's
    with LivePool(speed=5, nodes=["2x2"]) as opened:
        yield opened


@pytest.fixture
def schedd(pool):
    yield htcondor2().Schedd()
    pool.heal()


def description(**commands):
    return htcondor2().Submit({"executable": "job.sh", **commands})


def values(ads, *names):
    return sorted(tuple(ad.get(name) for name in names) for ad in ads)


def test_the_collector_gives_only_addresses_of_the_gateway(schedd):
    bindings = htcondor2()
    ads = bindings.Collector().query()
    assert {"Machine", "Scheduler", "DaemonMaster"} <= {ad["MyType"] for ad in ads}
    assert {ad["MyAddress"].partition("?")[0] for ad in ads} == {f"<{bindings.param['COLLECTOR_HOST']}"}
    found = bindings.Collector().query(
        bindings.AdType.Startd, 'Machine == "node2.example.org"', ["totalcpus"]
    )
    assert {tuple(ad.items()) for ad in found} == {(("TotalCpus", 2),)}


def test_jobs_can_be_edited_acted_on_and_found_in_the_history(schedd, pool):
    script("job.sh", "true")
    action = htcondor2().JobAction
    cluster = schedd.submit(description(hold="true", batch_name='é "a\\b"'), count=3).cluster()
    mine = f"ClusterId == {cluster}"
    assert values(schedd.query(mine, limit=1), "JobBatchName") == [('é "a\\b"',)]
    assert schedd.edit(f"{mine} && ProcId > 0", "Size", "ProcId * 10") == 2
    assert schedd.edit([f"{cluster}.0"], "Size", "7") == 1
    assert pool.run("condor_q", str(cluster), "-af", "Size").stdout.split() == ["7", "10", "20"]
    with pytest.raises(htcondor2().HTCondorException, match='"Owner" is not allowed'):
        schedd.edit([f"{cluster}.0"], "Owner", '"bob"')
    result = schedd.act(action.Remove, [f"{cluster}.1", f"{cluster}.9"], ("unwanted", 0))
    assert (result["TotalSuccess"], result["TotalNotFound"]) == (1, 1)
    schedd.act(action.Release, mine)
    schedd.reschedule()
    until(lambda: not schedd.query(mine))
    assert values(schedd.history(mine), "ProcId", "JobStatus") == [(0, 4), (1, 3), (2, 4)]
    assert len(schedd.history(mine, match=2)) == 2
    assert values(schedd.history(mine, since=f"{cluster}.1"), "ProcId") == [(0,), (2,)]


@pytest.mark.parametrize(("message", "left"), [("ACT_ON_JOBS_RESULT", 1), ("ACT_ON_JOBS_DONE", 0)])
def test_a_fault_cuts_the_real_connection_before_or_after_the_commit(schedd, pool, message, left):
    script("job.sh", "true")
    cluster = schedd.submit(description(hold="true")).cluster()
    pool.fault("socket-close", message=message)
    with pytest.raises(htcondor2().HTCondorException):
        schedd.act(htcondor2().JobAction.Remove, cluster)
    assert len(schedd.query(f"ClusterId == {cluster}")) == left


def test_the_pools_authorization_applies(schedd, pool):
    pool.fault("permission-denied", host="submit", command="QUERY_JOB_ADS")
    with pytest.raises(htcondor2().HTCondorException):
        schedd.query()


def test_a_factory_expands_each_item_and_keeps_to_its_limit(schedd):
    script("job.sh", "true")
    work = description(
        arguments="$(a) $(b) $(Process)", request_memory="1$(a)", max_materialize="2", hold="true"
    )
    items = [{"a": str(number), "b": "x, y"} for number in (1, 2, 3)]
    cluster = schedd.submit(work, itemdata=iter(items)).cluster()
    found = until(lambda: schedd.query(f"ClusterId == {cluster}"))
    assert values(found, "Args", "RequestMemory") == [("1 x, y 0", 11), ("2 x, y 1", 12)]
    schedd.act(htcondor2().JobAction.Remove, [f"{cluster}.0"])
    assert values(until(lambda: schedd.query(f"ClusterId == {cluster} && ProcId == 2")), "Args") == [
        ("3 x, y 2",)
    ]


def test_a_spooled_job_runs_on_the_schedds_copies_and_waits_to_be_retrieved(schedd):
    script("job.sh", "cat data/in empty; echo made > result")
    for folder in "data", "logs":
        Path(folder).mkdir()
    Path("data/in").write_text("spooled\n")
    Path("empty").touch()
    work = description(transfer_input_files="data, empty", output="logs/out", log="logs/job.log")
    submitted = schedd.submit(work, spool=True)
    mine = f"ClusterId == {submitted.cluster()}"
    assert values(schedd.query(mine), "JobStatus", "HoldReasonCode") == [(5, 16)]
    assert schedd.act(htcondor2().JobAction.Release, mine)["TotalSuccess"] == 0
    Path("data/in").write_text("spooled later\n")
    schedd.spool(submitted)
    Path("data/in").unlink()
    [ad] = until(lambda: schedd.query(f"{mine} && JobStatus == 4"))
    assert not Path("result").exists()
    schedd.retrieve(mine)
    assert (text("logs/out"), text("result")) == ("spooled later\n", "made\n")
    assert "Job terminated" in text("logs/job.log")
    until(lambda: not schedd.query(mine))
    assert not Path(ad["Iwd"]).exists()


def test_a_job_whose_input_cannot_be_spooled_is_removed(schedd):
    script("job.sh", "true")
    submitted = schedd.submit(description(transfer_input_files="missing"), spool=True)
    with pytest.raises(htcondor2().HTCondorException, match="missing"):
        schedd.spool(submitted)
    ended = until(lambda: schedd.history(f"ClusterId == {submitted.cluster()}"))
    assert values(ended, "RemoveReason") == [("Staging of job files failed",)]


def test_a_dag_nodes_events_go_to_dagmans_log_too(schedd):
    script("job.sh", "true")
    nodes = {
        "My.DAGManNodesLog": classad2().quote(str(Path("nodes.log").absolute())),
        "My.DAGManNodesMask": '"0,5"',
    }
    schedd.submit(description(log="job.log", submit_event_notes="DAG Node: A", **nodes))
    until(lambda: "Job terminated" in text("nodes.log"))
    events = list(htcondor2().JobEventLog("nodes.log").events(stop_after=0))
    assert [event.type.name for event in events] == ["SUBMIT", "JOB_TERMINATED"]
    assert events[0]["LogNotes"] == "DAG Node: A"
    assert "Job executing" in text("job.log")


def test_what_is_not_built_fails_by_name(schedd):
    script("job.sh", "true")
    for name, call in {
        "QUERY_USERREC_ADS": schedd.queryUserAds,
        "JOB_EPOCH": schedd.jobEpochHistory,
        "universe parallel": lambda: schedd.submit(description(universe="parallel", machine_count="1")),
    }.items():
        with pytest.raises(htcondor2().HTCondorException, match=name):
            call()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run a process as another account")
def test_another_account_is_refused(pool):
    bindings = htcondor2()
    address = bindings.Collector().locate(bindings.DaemonType.Schedd)["MyAddress"]
    intruder = f"""
import os, classad2, htcondor2
location = classad2.ClassAd({{"MyAddress": {address!r}, "CondorVersion": htcondor2.version()}})
schedd = htcondor2.Schedd(location)
os.setuid(65534)
schedd.query()
"""
    result = subprocess.run([sys.executable, "-c", intruder], capture_output=True, text=True)
    assert "Failed to authenticate using FS" in result.stderr
