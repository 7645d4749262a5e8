"""Comparing a run with a recording of real HTCondor, in outcome, timing, slot states and output."""

import json
import re
from pathlib import Path

CASES = sorted(path for path in (Path(__file__).parent / "data" / "conformance").iterdir() if path.is_dir())
ATTRIBUTES = ("JobStatus", "HoldReasonCode", "HoldReasonSubCode", "LastHoldReasonCode", "ExitCode")
ATTRIBUTES += ("AccountingGroup", "DAGNodeName", "Tag")
# The queue learns these late, so they are compared only for completed jobs.
PROVISIONED = ("MemoryProvisioned", "CpusProvisioned")


def recording(case):
    return json.loads((case / "observed.json").read_text())


def expand(ids):
    cluster, first, last = re.fullmatch(r"(\d+)\.(\d+)(?:-(\d+))?", ids).groups()
    return [f"{cluster}.{proc}" for proc in range(int(first), int(last or first) + 1)]


def jobs_of(result, any_order=False):
    """The jobs by id. Where it is chance which job of a cluster had which fate, they are numbered by fate."""
    jobs = {name: job for job in result["jobs"] for name in expand(job["id"])}
    if not any_order:
        return jobs
    by_fate = sorted(jobs, key=lambda name: (name.split(".")[0], jobs[name]["events"], jobs[name]["times"]))
    return dict(zip(sorted(jobs), map(jobs.get, by_fate), strict=True))


def story(job):
    """How often a failed start repeats depends on timing."""
    return re.sub(r"(021 004 )+", "021 004 ", " ".join(job["events"]) + " ")


def outcome(result, real):
    """What must be equal. Only the steps and attributes that the recording has are compared."""
    recorded = jobs_of(real, real.get("any_order"))

    def fate(job, ad):
        if real.get("endless"):
            return job["events"][:4]
        keys = [key for key in ATTRIBUTES + PROVISIONED * (ad["JobStatus"] == 4) if key in ad]
        return story(job), job["in_queue"], job.get("output") or "", {key: job["ad"].get(key) for key in keys}

    ours = jobs_of(result, real.get("any_order"))
    jobs = {name: fate(job, recorded.get(name, job)["ad"]) for name, job in ours.items()}
    steps = zip(result["steps"], real["steps"], strict=True)
    return jobs, [step["exit"] == 0 for step, was in steps if was]


def is_on_time(result, real):
    tolerance_s = 14 if real["caveat"] else 6
    ours = jobs_of(result, real.get("any_order"))
    for name, job in jobs_of(real, real.get("any_order")).items():
        if name not in ours or story(job) != story(ours[name]):
            return False
        compared = slice(None) if job["events"] == ours[name]["events"] else slice(-1, None)
        pairs = zip(job["times"][compared], ours[name]["times"][compared], strict=True)
        if any(abs(real_s - our_s) > tolerance_s for real_s, our_s in pairs):
            return False
    return "snapshots.queue" in real["unstable"] or queues(result, real) == queues(real, real)


def queues(result, real):
    def label(name):
        return name.split(".")[0] if real.get("any_order") else name

    return [
        look["queue"]
        and sorted((label(name), status) for ids, status in look["queue"].items() for name in expand(ids))
        for look in result["looks"]
    ]


def static_slots(result):
    static = [slot for slot in result["slots"] if "_" not in slot["name"].partition("@")[0]]
    return sorted(slot["states"] for slot in static if slot["states"])


# Ports, dates, and what depends on the recording's machine or its exact timing.
ACCIDENTS = (
    r"(?<=\d)[:-]\d{4,5}\b|\w{3} \w{3} +\d+ [\d:]{8} \d{4}|(?<=500\.)\d+|(?<=TARGET.Disk = )\d+|\$Condor.*\$"
)
# The lines that docs/commands.md lists as known differences.
DIFFERENCES = r"<none> .*\n|   To see why.*\n.*\n.*\n|   \d+ slots need .*\n|Last successful match for this.*"


def timeless(output):
    return re.sub(f"{ACCIDENTS}|{DIFFERENCES}", "", output + "\n").strip()


def says_the_same(result, real):
    """Whether each command printed what the real one did. The recorder kept only a long output's end."""
    ended = [
        (step, was["exit"], timeless(was["output"]))
        for step, was in zip(result["steps"], real["steps"], strict=True)
        if was and was["exit"] is not None and was["exit"] >= 0  # it killed one client with a signal
    ]
    return all(
        (step["exit"], timeless(step["output"])[-len(said) :]) == (exit, said) for step, exit, said in ended
    )


def differences(result, real):
    """The levels on which they differ. A level is left out if the real runs disagreed on it."""
    unstable = ("jobs.times", "slots.states") if real.get("endless") else real["unstable"]
    agrees = {
        "outcome": "jobs.events" in unstable or outcome(result, real) == outcome(real, real),
        "timing": "jobs.times" in unstable or is_on_time(result, real),
        "slots": "slots.states" in unstable or static_slots(result) == static_slots(real),
        "said": says_the_same(result, real),
    }
    return [level for level in agrees if not agrees[level]]
