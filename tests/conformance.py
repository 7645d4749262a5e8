"""Comparing a run with a recording of real HTCondor, on three levels: outcome, timing and slot states."""

import json
import re
from pathlib import Path

CASES = sorted(path for path in (Path(__file__).parent / "data" / "conformance").iterdir() if path.is_dir())
ATTRIBUTES = ("JobStatus", "HoldReasonCode", "HoldReasonSubCode", "LastHoldReasonCode", "ExitCode")


def recording(case):
    return json.loads((case / "observed.json").read_text())


def expand(ids):
    cluster, first, last = re.fullmatch(r"(\d+)\.(\d+)(?:-(\d+))?", ids).groups()
    return [f"{cluster}.{proc}" for proc in range(int(first), int(last or first) + 1)]


def jobs_of(result):
    return {name: job for job in result["jobs"] for name in expand(job["id"])}


def story(job):
    """How often a failed start repeats depends on timing."""
    return re.sub(r"(021 004 )+", "021 004 ", " ".join(job["events"]) + " ")


def outcome(result, real):
    """What must be equal. Only the steps and attributes that the recording has are compared."""
    recorded = jobs_of(real)
    jobs = {
        name: (
            story(job),
            job["in_queue"],
            job.get("output") or "",
            {key: job["ad"].get(key) for key in ATTRIBUTES if key in recorded.get(name, job)["ad"]},
        )
        for name, job in jobs_of(result).items()
    }
    steps = zip(result["steps"], real["steps"], strict=True)
    return jobs, [step["exit"] == 0 for step, was in steps if was]


def lateness_s(result, real):
    ours = jobs_of(result)
    worst = 0
    for name, job in jobs_of(real).items():
        alike = job["events"] == ours[name]["events"]
        pairs = zip(
            *(times if alike else times[-1:] for times in (job["times"], ours[name]["times"])), strict=True
        )
        worst = max(worst, *(abs(real_s - our_s) for real_s, our_s in pairs))
    return worst


def queues(result):
    return [
        look["queue"] and {name: status for ids, status in look["queue"].items() for name in expand(ids)}
        for look in result["looks"]
    ]


def static_slots(result):
    return sorted(slot["states"] for slot in result["slots"] if slot["states"] and "_" not in slot["name"])
