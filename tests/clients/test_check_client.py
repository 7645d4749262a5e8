"""`poolemu check -- COMMAND`, on real scripts and live pools."""

import json
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from live_tools import is_gone, process_in, until

from poolemu import BadInput, cli

RETRY = Path(__file__).parents[2] / "examples/clients/retry"
QUICK = ["--speed", "30", "--json"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RETRY, tmp_path / "my work"))
    return Path.cwd()


def test_a_blind_retry_is_found_and_its_line_shows_the_job_run_twice(folder, tmp_path, capsys):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    options = [*QUICK, "--examples", "1", "--nodes", "1x2", "--out", str(tmp_path / "out")]
    assert cli.run(["check", *options, "--", str(folder / "blind.sh")]) == 1
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    said = capsys.readouterr()
    [failure] = json.loads(said.out)["failures"]
    assert failure["property"] == "no-duplicate-work"
    assert failure["faults"] == ["socket-close:message=COMMIT_TRANSACTION_REPLY"]
    assert failure["command"] in said.err and "--nodes=1x2" in failure["command"]

    again = subprocess.run([sys.executable, "-m", *shlex.split(failure["command"])], capture_output=True)
    assert again.stderr.count(b" completed: /bin/echo hello") == 2

    cli.run(["check", failure["trace"], "--examples", "1", "--out", str(tmp_path / "again")])
    assert "does not rerun the client" in capsys.readouterr().err


def test_a_script_that_looks_first_passes(check_client):
    result = check_client("./careful.sh", verify="grep -q hello job.out", examples=4, speed=30)
    assert result["failures"] == result["unconfirmed"] == []
    assert result["coverage"]["faults"]["socket-close"] == 3
    assert all(result["coverage"]["properties"].values())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_stopping_the_search_stops_the_client(tmp_path, number):
    client = ["sh", "-c", f"echo $$ > {shlex.quote(str(tmp_path / 'pid'))}; exec sleep 600"]
    with subprocess.Popen([sys.executable, "-m", "poolemu", "check", "--", *client]) as search:
        process = process_in(tmp_path / "pid")
        pool, scratch = process.parent(), Path(process.cwd()).parents[2]
        search.send_signal(number)
    until(lambda: is_gone(process) and is_gone(pool))
    assert scratch.name.startswith("poolemu-check-") and scratch.exists() == (number == signal.SIGKILL)
    shutil.rmtree(scratch, ignore_errors=True)


def test_a_client_that_never_talks_to_the_pool_is_no_pass(check_client):
    with pytest.raises(BadInput, match=r"nothing was tested.*never talked to the pool"):
        check_client(["true"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--", "name a command after two dashes"),
        ("--fault disk-full -- true", "give any other in full"),
        ("--fault node-crash:host=node9 -- true", "no host 'node9'"),
        ("--property no-duplicate -- true", "did you mean no-duplicate-work"),
        ("--property verify -- true", "needs --verify"),
        ("--workers 0 -- true", "give from 1"),
    ],
)
def test_bad_options_are_refused_before_any_run(arguments, cause, capsys):
    assert cli.run(["check", *arguments.split()]) == 2
    assert cause in capsys.readouterr().err
