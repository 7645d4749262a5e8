"""Record HTCondor's own tools on the cases in data/tools: `python tests/record_tools.py`.

They must be on PATH (conda-forge's htcondor-utils). They only read files, and contact no daemon.
"""

import getpass
import json
import os
import shlex
import subprocess
import tempfile
import tomllib
from pathlib import Path

DATA = Path(__file__).parent / "data" / "tools"
HOME = "/home/alice"
FILES = {"job.sh": 100, "in.dat": 3000, "big.dat": 3_000_000, "run/in.dat": 5000}
ENVIRONMENT = {"KEPT": "a b", "KEPT_TOO": "theirs", "KEPT_NOT": "1"}
_CONFIG = """
USER_CONFIG_FILE =
NO_DNS = True
DEFAULT_DOMAIN_NAME = example.org
NETWORK_HOSTNAME = submit.example.org
NETWORK_INTERFACE = 127.0.0.1
ARCH = X86_64
"""


def submit_cases():
    cases = {}
    for name, case in tomllib.loads((DATA / "submits.toml").read_text()).items():
        case = {"config": {}, "arguments": []} | ({"submit": case} if isinstance(case, str) else case)
        ending = "" if "\nqueue" in case["submit"] else "queue\n"
        cases[name] = case | {"submit": f"executable = job.sh\n{case['submit']}\n{ending}"}
    return cases


def query_cases():
    return [line for line in (DATA / "queries.txt").read_text().splitlines() if line and line[0] != "#"]


def _run(argv, folder, config=None):
    lines = (f"{name} = {value}\n" for name, value in (config or {}).items())
    (folder / "config").write_text(_CONFIG + "".join(lines))
    environment = {"PATH": os.environ["PATH"], "TZ": "UTC", "CONDOR_CONFIG": "config", **ENVIRONMENT}
    done = subprocess.run(argv, cwd=folder, env=environment, capture_output=True, text=True, timeout=60)

    def neutral(text):
        text = text.replace(str(folder), HOME)
        return text.replace(f'"{getpass.getuser()}"', '"alice"').replace(f'.{getpass.getuser()}"', '.alice"')

    return {"exit": done.returncode, "stdout": neutral(done.stdout), "stderr": neutral(done.stderr)}


def dry_run_ads(stdout):
    """Each job's whole ad, less what tells the moment or the build. The first is printed whole."""
    jobs, ad = [], {}
    for line in stdout.splitlines():
        name, equals, value = line.partition("=")
        if line == ".":
            jobs.append(jobs[0] | ad if jobs else ad)
            ad = {}
        elif equals and name not in ("QDate", "EnteredCurrentStatus", "CondorVersion", "CondorPlatform"):
            ad[name] = value
    return jobs


def _record_submits(folder):
    for name, size in FILES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(b"#!/bin/sh\n".ljust(size))
    recorded, bare = {}, {}
    for name, case in submit_cases().items():
        (folder / "job.sub").write_text(case["submit"])
        result = _run(
            ["condor_submit", "-dry-run", "-", *case["arguments"], "job.sub"], folder, case["config"]
        )
        jobs = dry_run_ads(result.pop("stdout"))
        # To keep the file readable, only what differs from the first case is stored; null is absent.
        result["jobs"] = [
            {key: ad.get(key) for key in sorted(bare | ad) if ad.get(key) != bare.get(key)} for ad in jobs
        ]
        recorded[name], bare = result, bare or jobs[0]
    return recorded


def _record_queries(folder):
    banner = "*** ProcId = 0\n"
    (folder / "history").write_text((DATA / "history.ads").read_text().replace("\n\n", "\n" + banner))
    recorded = {}
    for line in query_cases():
        command, *options = shlex.split(line)
        kind = next((word[1:] for word in options if word in ("-schedd", "-submitters", "-master")), "slot")
        source = {
            "condor_q": ["-jobads", DATA / "queue.ads"],
            "condor_history": ["-file", "history"],
            "condor_status": ["-ads", DATA / f"{kind}.ads"],
        }[command]
        recorded[line] = _run([command, *source, *options], folder)["stdout"].replace(f"{DATA}/", "")
    return recorded


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        version = _run(["condor_version"], Path(scratch))["stdout"].split()[1]
        for kind, record in ("submits", _record_submits), ("queries", _record_queries):
            document = {"version": version, "cases": record(Path(scratch).resolve())}
            (DATA / f"{kind}.json").write_text(json.dumps(document, indent=1) + "\n")
