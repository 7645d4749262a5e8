"""Write a made-up week of a busy site: python benchmarks/site_week.py FOLDER SCALE [SEED]

The folder gets history.jsonl, as condor_history -jsonl gives it, and site.conf. Each unit of SCALE is 1,000
jobs, 2 users and one node of 64 cores and 256 GiB, about 85% busy. The jobs come in bursts, differ in cores,
memory and length, and one in a hundred outgrows its memory.
"""

import json
import math
import random
import sys
from pathlib import Path

MONDAY, WEEK_S = 1767571200, 7 * 86400
GROUPS = ["physics", "physics", "biology", "chemistry"]
CONFIG = """\
UID_DOMAIN = example.org
GROUP_NAMES = physics, biology, chemistry
GROUP_QUOTA_DYNAMIC_physics = 0.5
GROUP_QUOTA_DYNAMIC_biology = 0.3
GROUP_QUOTA_DYNAMIC_chemistry = 0.2
GROUP_ACCEPT_SURPLUS = True
MAXJOBRETIREMENTTIME = 3 * 86400
SYSTEM_PERIODIC_HOLD = JobStatus == 2 && time() - JobCurrentStartDate > 2 * 86400
SYSTEM_PERIODIC_REMOVE = JobStatus == 5 && time() - EnteredCurrentStatus > 86400
"""


def _burst(draw, cluster, scale, most):
    user = int(2 * scale * draw.random() ** 2)
    queued, cpus = MONDAY + draw.randrange(WEEK_S), draw.choice([1, 1, 1, 1, 1, 1, 2, 4, 8])
    typical_s, memory = draw.lognormvariate(8.8, 1), draw.randrange(500, 3800) * cpus
    each_differs = draw.random() < 0.1
    for proc in range(min(math.ceil(draw.lognormvariate(2.3, 1.3)), most)):
        request = memory + (draw.randrange(400) if each_differs else 0)
        yield {
            "ClusterId": cluster,
            "ProcId": proc,
            "Owner": f"user{user}",
            "AcctGroup": GROUPS[user % 4],
            "JobUniverse": 5,
            "AccountingGroup": f"{GROUPS[user % 4]}.user{user}",
            "QDate": queued,
            "JobStatus": 4,
            "RequestCpus": cpus,
            "RequestMemory": request,
            "MemoryUsage": int(request * (1.5 if draw.random() < 0.01 else draw.uniform(0.2, 0.9))),
            "RemoteWallClockTime": min(typical_s * draw.lognormvariate(0, 0.4), 170_000),
            "ExitCode": int(draw.random() < 0.03),
        }


def write(folder, scale, seed=0):
    """Write the two files, and return the options of `poolemu run` that play them."""
    draw, jobs, cluster = random.Random(seed), [], 0
    while len(jobs) < 1000 * scale:
        cluster += 1
        jobs += _burst(draw, cluster, scale, 1000 * scale - len(jobs))
    stretch = (
        0.85 * 64 * scale * WEEK_S / sum(job["RemoteWallClockTime"] * job["RequestCpus"] for job in jobs)
    )
    for job in jobs:
        seconds = max(1, round(job["RemoteWallClockTime"] * stretch))
        job["RemoteWallClockTime"] = job["CommittedTime"] = seconds
        job["RemoteUserCpu"] = round(0.9 * seconds * job["RequestCpus"])
    jobs.sort(key=lambda job: -job["QDate"])
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "history.jsonl").open("w") as history:
        history.writelines(json.dumps(job) + "\n" for job in jobs)
    (folder / "site.conf").write_text(CONFIG)
    return [f"--config={folder}/site.conf", f"--history={folder}/history.jsonl", f"--nodes={scale}x64x256G"]


if __name__ == "__main__":
    print("poolemu run", *write(Path(sys.argv[1]), *map(int, sys.argv[2:])))
