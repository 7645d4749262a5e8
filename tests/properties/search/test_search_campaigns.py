"""A campaign gives the same results on any workers, and keeps them whatever becomes of it."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import distributed
import psutil
import pytest
from searching import (
    NOBODY_IS_HELD,
    SCENARIO,
    as_json,
    in_a_folder_apart,
    invoke,
    site,
    start,
    traces,
    wait_until,
    write,
)

from poolemu.loading import load_scenario
from poolemu.properties.scenarios.loading import load_trace

apart = pytest.fixture(autouse=True)(in_a_folder_apart)
DATA = Path(__file__).parents[2] / "data/search"
# The worker that first creates the file dies in the middle of an example.
DIES_ONCE = """
import os, signal

class Mortal(poolemu.Property, name="mortal"):
    "Holds."

    def finish(self):
        if "DIES_AT" in os.environ and not os.path.exists(os.environ["DIES_AT"]):
            open(os.environ["DIES_AT"], "x").close()
            os.kill(os.getpid(), signal.SIGKILL)
"""


def holding(*more, plugin=NOBODY_IS_HELD):
    return "check", "--plugin", write("held.py", plugin), *more


def without_paths(result, folder):
    return json.loads(json.dumps(result).replace(f"{folder}/", ""))


def test_a_seed_gives_the_same_results_for_any_number_of_workers(capsys):
    results = {}
    for workers in 1, 3:
        out = f"by{workers}"
        status, result, _ = as_json(capsys, *holding("--examples", 20, "--workers", workers, "--out", out))
        results[workers] = status, without_paths(result, out), traces(out)
    assert results[1] == results[3]
    assert results[1][0] == 1 and "nobody-is-held.toml" in results[1][2]


def test_a_campaign_bounded_by_time_plays_at_least_one_batch(capsys):
    status, result, _ = as_json(capsys, "check", site(), "--for", "0s", "--fault", "latency")
    assert (status, result["examples"]) == (0, 5)


@contextlib.contextmanager
def dask_workers(address, folder, **environment):
    """Two processes with no nanny to restart them, in a folder that has none of the user's files."""
    folder.mkdir()
    options = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0 --no-nanny --nthreads 1"
    command = [sys.executable, "-m", "distributed.cli.dask_worker", address, *options.split()]
    workers = [
        subprocess.Popen(command, cwd=folder, env=os.environ | environment, stderr=subprocess.DEVNULL)
        for _ in range(2)
    ]
    try:
        yield workers
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()


def test_dask_gives_the_same_results_though_a_worker_is_killed(capsys, tmp_path):
    arguments = holding(site(), "--examples", 20, plugin=NOBODY_IS_HELD + DIES_ONCE)
    _, here, _ = as_json(capsys, *arguments, "--out", "here")
    cluster = distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0", scheduler_kwargs={"dashboard": False}
    )
    address = cluster.scheduler_address
    with cluster, dask_workers(address, tmp_path / "far", DIES_AT=str(tmp_path / "died")) as workers:
        status, there, _ = as_json(capsys, *arguments, "--out", "there", "--scheduler", address)
        assert sorted(str(worker.poll()) for worker in workers) == [str(-signal.SIGKILL), "None"]
        # The next campaign on that worker has no plugin, and must not inherit one.
        plain = start("check", "site.toml", "--examples", 5, "--scheduler", address, "--json")
        assert "nobody-is-held" not in json.loads(plain.communicate()[0])["coverage"]["properties"]
    assert status == 1
    assert (without_paths(there, "there"), traces("there")) == (without_paths(here, "here"), traces("here"))


def test_an_address_with_no_scheduler_is_bad_input(capsys, monkeypatch):
    monkeypatch.setattr("poolemu.properties.search.workers._CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert invoke(["check", "--scheduler", f"tcp://127.0.0.1:{deaf.getsockname()[1]}"]) == 2
    assert "no dask scheduler answers" in capsys.readouterr().err


def test_a_local_worker_that_dies_is_exit_3(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("DIES_AT", str(tmp_path / "died"))
    assert invoke([*holding("--workers", "2", plugin=NOBODY_IS_HELD + DIES_ONCE)]) == 3
    assert "a worker process died" in capsys.readouterr().err


@pytest.mark.parametrize(("workers", "blow"), [(2, signal.SIGINT), (2, signal.SIGKILL)])
def test_an_interrupted_campaign_keeps_its_failures_and_leaves_no_process(capsys, workers, blow):
    process = start(*holding("--for", "1h", "--workers", workers, "--out", "out"))
    try:
        listing = Path("out/campaign.json")
        wait_until(lambda: listing.exists() and "nobody-is-held-so-far" in listing.read_text(), process)
        children = psutil.Process(process.pid).children()
        # A terminal sends Ctrl-C to the whole group.
        (os.killpg if blow == signal.SIGINT else os.kill)(process.pid, blow)
        _, text = process.communicate(timeout=60)  # which ends when the workers' pipes close too
    finally:
        process.kill()
    assert len(children) == workers
    if blow == signal.SIGINT:
        assert process.returncode == 130
        assert "Kept out/nobody-is-held-so-far" in text and "Traceback" not in text
    status, result, text = as_json(capsys, "merge", "out", "--plugin", "held.py")
    assert (status, result["failures"][0]["property"]) == (1, "nobody-is-held")
    assert "was interrupted" in text


def test_shards_merge_into_the_whole_campaign(capsys):
    arguments = holding(site(), "--examples", 12, "--property", "nobody-is-held")
    _, whole, _ = as_json(capsys, *arguments)
    parts = [as_json(capsys, *arguments, "--shard", f"{i}/2", "--out", f"shard{i}")[1] for i in (1, 2)]
    status, merged, text = as_json(capsys, "merge", "shard1", "shard2", "--plugin", "held.py", "--out", "all")
    assert (status, merged["examples"], merged["coverage"]) == (1, 12, whole["coverage"])
    (failure,) = merged["failures"]
    assert failure["steps"] == min(found["steps"] for part in parts for found in part["failures"])
    assert load_trace(Path(failure["trace"])).digest == failure["digest"]
    assert "Incomplete" not in text
    assert "these are missing: 0" in as_json(capsys, "merge", "shard1", "--plugin", "held.py")[2]


def test_merge_refuses_what_does_not_belong_together(capsys):
    for out, fault in ("a", "pause"), ("b", "latency"):
        as_json(capsys, "check", "--examples", 1, "--fault", fault, "--shard", "0/2", "--out", out)
    shutil.copytree("a", "cut")
    write("cut/campaign-0.json", Path("a/campaign-0.json").read_text()[:50])
    for folders, cause in [
        ("a b", "different campaigns"),
        ("a a", "would count twice"),
        ("a cut", "cut/campaign-0.json: damaged"),
        ("a nowhere", "has no campaign.json"),
        ("", "nothing to merge"),
    ]:
        assert invoke(["merge", *folders.split()]) == 2
        assert cause in capsys.readouterr().err


def test_a_campaign_file_of_format_1_still_merges(capsys):
    status, result, _ = as_json(capsys, "merge", DATA)
    assert (status, result["examples"]) == (0, 3)


def test_the_example_submit_file_runs_shards(capsys):
    shutil.copy(Path(__file__).parents[3] / "examples/campaign.sub", "job.sub")
    write("pool.conf", "")
    (groups,) = load_scenario(write("site.toml", SCENARIO)).submits.values()
    assert sum(group.count for group in groups) == 50
    program, *arguments = groups[0].commands["arguments"].replace("$(Process)", "49").split()
    assert program == "poolemu"
    assert invoke([*arguments, "--examples", "50"]) == 0
    assert Path(groups[0].commands["transfer_output_files"].replace("$(Process)", "49")).is_dir()
