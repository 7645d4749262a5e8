"""HTCondor's own DAGMan on a live pool, against recordings of it on a real pool.

DAGMan's timers run in real time while the pool is sped up, so a step cannot be played by the clock. It is
played once the events that came before it in the recording have happened, and a job that it found running
waits for it.
"""

import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import tomli_w
from conformance import ATTRIBUTES, recording
from explaining import needed
from live_tools import EXEC, PATIENCE_S, script, text

CASES = sorted((Path(__file__).parents[1] / "data" / "dags").iterdir())
SPEED = 5


def wait_for(condition):
    return f"until {condition}; do sleep 0.2; done"


def write_program(path, program, steps, jobs):
    """Write a script that does what the declared program does."""

    def body(variant, before_s=0):
        run = program | variant
        waits = [wait_for(f'test -e "{path.parent}/played{s["at"]}"') for s in steps if s["at"] < before_s]
        return "; ".join([f"sleep {run['seconds'] / SPEED}", *waits, f"exit {run.get('exit_code', 0)}"])

    branches = []
    for job in jobs:
        id_ = dict(zip(("cluster", "proc"), map(int, job["id"].split(".")), strict=True))
        fits = (one for one in program.get("variants", ()) if all(one.get(k, id_[k]) == id_[k] for k in id_))
        branches.append(f"{job['id']}) {body(next(fits, {}), job['times'][-1])};;")
    number = """$(sed -n 's/^{} = //p' "${{_CONDOR_JOB_AD:-/dev/null}}")""".format
    script(
        path, f"case {number('ClusterId')}.{number('ProcId')} in {' '.join(branches)} *) {body({})};; esac"
    )


def client(steps, jobs):
    """Return a shell script that plays the steps, waits for an empty queue, and prints the history."""
    lines = ["set -e"]
    for step in steps:
        for job in jobs:
            if past := [
                code for code, at in zip(job["events"], job["times"], strict=True) if at < step["at"]
            ]:
                header = "^{} ({:03}.{:03}".format(past[-1], *map(int, job["id"].split(".")))
                found = f"$(cat job.log flow.dag.dagman.log | grep -c '{header}')"
                lines.append(wait_for(f"test {found} -ge {past.count(past[-1])}"))
        fields = (f"{key}={value}" for key, value in step.items() if key not in ("at", "fault"))
        lines.append(f"{step.get('run') or shlex.join(['poolemu-fault', step['fault'], *fields])} >&2")
        lines.append(f"touch played{step['at']}")
    lines += ["condor_wait flow.dag.dagman.log >&2", wait_for('test -z "$(condor_q -af ClusterId)"')]
    return "\n".join([*lines, "condor_history -json"])


def play(case, folder, python, account):
    """Return the events and the last ad of each job."""
    shutil.copytree(case, folder)
    scenario, jobs = tomllib.loads(text(case / "scenario.toml")), recording(case)["jobs"]
    steps = [step for step in scenario["steps"] if "look" not in step]
    for name, program in scenario["programs"].items():
        write_program(folder / name, program, steps, jobs)
    (folder / "pool.toml").write_text(tomli_w.dumps({"hosts": scenario["hosts"]}))
    folder.chmod(0o777)
    command = [python, *EXEC[1:], "pool.toml", "--speed", str(SPEED), "--", "sh", "-c", client(steps, jobs)]
    result = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, timeout=PATIENCE_S, **account
    )
    assert result.returncode == 0, result.stderr
    assert "poolemu:" not in result.stderr
    events = defaultdict(list)
    logs = text(folder / "flow.dag.dagman.log") + text(folder / "job.log")
    for code, cluster, proc in re.findall(r"^(?!006|040)(\d{3}) \((\d+)\.(\d+)", logs, re.M):
        events[f"{int(cluster)}.{int(proc)}"].append(code)
    ads = {f"{ad['ClusterId']}.{ad['ProcId']}": ad for ad in json.loads(result.stdout)}
    return [{"id": job, "events": codes, "ad": ads[job]} for job, codes in events.items()]


def fates(jobs):
    return {job["id"]: (job["events"], {name: job["ad"].get(name) for name in ATTRIBUTES}) for job in jobs}


def ordinary_account():
    """Return a Python and the options that run poolemu as an account other than root, or else None."""
    if os.getuid():
        return sys.executable, {}
    paths = os.pathsep.join([str(Path(__file__).parents[2]), str(Path(tomli_w.__file__).parents[1])])
    environment = {
        "PYTHONPATH": paths,
        "PATH": os.pathsep.join([os.defpath, str(Path(needed("condor_dagman")).parent)]),
    }
    account = {"user": 65534, "group": 65534, "extra_groups": [], "env": environment}
    for python in sys.executable, "/usr/bin/python{}.{}".format(*sys.version_info):
        with contextlib.suppress(OSError, subprocess.CalledProcessError):
            trial = [python, *EXEC[1:], "--", "sh", "-c", "command -v condor_dagman"]
            subprocess.run(trial, cwd="/", check=True, capture_output=True, **account)
            return python, account
    return None


def test_each_job_of_each_dag_has_the_recorded_events_and_ends_as_recorded():
    needed("condor_dagman")
    assert len(CASES) == 10
    # DAGMan refuses to run a PRE or POST script as root.
    runners = {
        case: ordinary_account() if "SCRIPT" in text(case / "flow.dag") else (sys.executable, {})
        for case in CASES
    }
    cases = [case for case in CASES if runners[case]]
    # They mostly wait, so they run side by side. DAGMan refuses to run in /tmp.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder, ThreadPoolExecutor(len(cases)) as threads:
        Path(folder).chmod(0o755)
        played = list(threads.map(lambda case: play(case, Path(folder, case.name), *runners[case]), cases))
    assert {case.name: fates(jobs) for case, jobs in zip(cases, played, strict=True)} == {
        case.name: fates(recording(case)["jobs"]) for case in cases
    }
    if cases != CASES:
        pytest.skip("the DAG with a script was left out, because only root can run this Python and checkout")
