"""Clients that know nothing of poolemu, as they come from PyPI."""

import json
import os
import sys
import time
from pathlib import Path

import pycondor
import pytest
from live_tools import PATIENCE_S, ask, events, execute, script, submit, text, until

from poolemu.emulator.classads.bindings import htcondor2

# For every Python process of the dask test.
LOOPBACK_ONLY = """
import sys

def refuse(event, arguments):
    if event in ("socket.bind", "socket.connect") and isinstance(arguments[1], tuple):
        if arguments[1][0] not in ("127.0.0.1", "::1"):
            with open({strays!r}, "a") as file:
                print(event, arguments[1], file=file)
            raise OSError("not loopback")

sys.addaudithook(refuse)
"""
DASK_CLIENT = """
import json, os, pathlib, subprocess, time
from dask_jobqueue import HTCondorCluster
from distributed import Client

here = pathlib.Path.cwd()

def node():
    return pathlib.Path(os.environ["_CONDOR_MACHINE_AD"]).read_text().split('\\nMachine = "')[1].split(".")[0]

def square(number):
    (here / f"busy-{node()}").touch()
    while not (here / "go").exists():
        time.sleep(0.05)
    return number * number, node()

local = {"dashboard": False, "dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"}
with HTCondorCluster(
    cores=1, memory="1GiB", disk="100MB", nanny=False, log_directory="logs", death_timeout=600,
    scheduler_options=local, job_extra_directives={"getenv": "PYTHONPATH"},
    worker_extra_args=["--host 127.0.0.1", "--no-dashboard", "--dashboard-address 127.0.0.1:0"],
) as cluster, Client(cluster) as client:
    cluster.scale(jobs=2)
    client.wait_for_workers(2)
    calm = client.submit(sum, client.map(abs, range(-10, 0))).result()
    nodes = sorted(client.run(node).values())
    futures = client.map(square, range(20))
    while len(list(here.glob("busy-*"))) < 2:
        time.sleep(0.05)
    subprocess.run(["poolemu-fault", "node-crash", "host=node1"], check=True)
    (here / "go").touch()
    squares, survivors = zip(*client.gather(futures))
print(json.dumps({"calm": calm, "nodes": nodes, "crashed": sum(squares), "on": sorted(set(survivors))}))
"""


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_dask_jobqueue_computes_on_the_pool_and_still_does_when_a_node_crashes(tmp_path):
    Path("sitecustomize.py").write_text(LOOPBACK_ONLY.format(strays=str(tmp_path / "strays")))
    Path("client.py").write_text(DASK_CLIENT)
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "TMPDIR": str(tmp_path)}
    result = execute("--nodes", "2x1", "--", sys.executable, "client.py", env=environment)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == {
        "calm": 55,
        "nodes": ["node1", "node2"],
        "crashed": 2470,
        "on": ["node2"],
    }
    assert "Start worker at" in text("logs/worker-1.0.err")
    assert text("strays") == ""


def batch(*numbers):
    """Each run leaves a line in `runs`."""
    script("square.sh", f'echo $1 >> "{Path.cwd()}/runs"; echo $(($1 * $1))')
    job = pycondor.Job("square", "square.sh", submit="submit", output="out", extra_lines=["log = job.log"])
    for number in numbers:
        job.add_arg(str(number), name=str(number))
    return job.build(fancyname=False)


def results():
    return {path.stem: path.read_text().strip() for path in Path("out").iterdir() if path.stat().st_size}


def test_pycondor_submits_a_batch_and_its_results_come_back(live_pool, capsys):
    batch(2, 3, 4).submit_job()
    assert "3 job(s) submitted to cluster 1." in capsys.readouterr().out
    assert live_pool.run("condor_wait", "-wait", str(PATIENCE_S), "job.log").returncode == 0
    assert results() == {"square_2": "4", "square_3": "9", "square_4": "16"}


def test_pycondor_does_not_notice_a_held_job_whose_result_is_missing_until_its_release(live_pool, capsys):
    live_pool.fault("force-hold", job="1.1", code=13, subcode=2)
    batch(2, 3, 4).submit_job()
    until(lambda: events().count("005") == 2)
    assert "3 job(s) submitted" in capsys.readouterr().out
    assert results() == {"square_2": "4", "square_4": "16"}
    assert ask(live_pool, "1.1", "JobStatus", "HoldReasonCode", "HoldReasonSubCode") == ["5", "13", "2"]
    live_pool.run("condor_release", "1.1")
    until(lambda: events().count("005") == 3)
    assert results()["square_3"] == "9"


def test_pycondor_hides_a_lost_submit_reply_and_a_retry_runs_the_job_twice(live_pool, capsys):
    live_pool.fault("socket-close", message="COMMIT_TRANSACTION_REPLY")
    job = batch(5)
    assert job.submit_job() is job
    shown = capsys.readouterr()
    assert "submitted" not in shown.out
    assert "ERROR" not in shown.out + shown.err
    job.submit_job()
    assert "1 job(s) submitted to cluster 2." in capsys.readouterr().out
    until(lambda: events().count("005") == 2)
    assert text("runs") == "5\n5\n"


@pytest.fixture
def far_east(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EAST-11")
        time.tzset()
        yield
    time.tzset()


def test_job_event_log_follows_the_live_user_log(far_east, live_pool):
    def next_event():
        for event in log.events(stop_after=PATIENCE_S):
            if event.type.name not in ("IMAGE_SIZE", "FILE_TRANSFER"):
                return event
        raise AssertionError("no further event came")

    began = time.time()
    job = submit(live_pool, f'until test -e "{Path.cwd()}/go"; do sleep 0.1; done; exit 4')
    log = htcondor2().JobEventLog("job.log")
    submitted = next_event()
    assert (submitted.type.name, submitted.cluster) == ("SUBMIT", 1)
    assert abs(submitted.timestamp - began) < 1800  # not in the wrong time zone
    assert next_event().type.name == "EXECUTE"
    live_pool.fault("force-hold", job=job, code=21)
    held = until(lambda: (event := next_event()).type.name == "JOB_HELD" and event)
    assert held["HoldReasonCode"] == 21
    live_pool.run("condor_release", job)
    assert [next_event().type.name for _ in range(2)] == ["JOB_RELEASED", "EXECUTE"]
    Path("go").touch()
    assert next_event()["ReturnValue"] == 4
