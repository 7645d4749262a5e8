"""Speed and memory, each figure a ratio of runs made side by side.

Every run has a process of its own and all properties on. The parts are:

  job      a job of the site's week, against one of a batch of like jobs
  growth   ten times the site, ten times the jobs that differ, and ten times the users
  memory   ten times the jobs that have left the queue, with `why` and the report; and a refusal
  peer     batches, against lapis
  idle     jobs that match nothing, a release, and a month of waiting
"""

import argparse
import functools
import json
import subprocess
import sys
from pathlib import Path

import peer

GIB = 1024


class Bench:
    def __init__(self, quick, rounds):
        self.quick, self.rounds, self.missed = quick, rounds, 0
        self.ours = functools.cache(self._ours)

    def around(self, large, small):
        """A machine's speed drifts, so the small run is made before and after the large one, for its mean."""
        before, run = self.ours(small), self.ours(large)
        return run, before | {"cpu_s": (before["cpu_s"] + self._ours(small)["cpu_s"]) / 2}

    def _least(self, measure):
        """A busy machine only adds time, so the least of several runs counts."""
        return min((measure() for _ in range(self.rounds)), key=lambda run: run["cpu_s"])

    def _ours(self, arguments):
        command = [sys.executable, Path(__file__).with_name("workloads.py"), *arguments.split()]
        return self._least(lambda: json.loads(subprocess.check_output(command)))

    def row(self, what, run, other, figure, most=None, unit="times"):
        met = most is None or figure <= most
        self.missed += not met
        goal = "" if most is None else f"at most {most:,}: {'met' if met else 'MISSED'}"
        runs = " | ".join(_told(one) if one else "" for one in (run, other))
        print(f"| {what} | {runs} | {figure:,.{0 if figure > 99 else 2}f} {unit} | {goal} |", flush=True)

    def cpu(self, what, run, other, most=None):
        self.row(f"CPU: {what}", run, other, run["cpu_s"] / other["cpu_s"], most)

    def job(self):
        week, batch = self.around("site 10", "batch 10000 128")
        ratio = (week["cpu_s"] / week["jobs"]) / (batch["cpu_s"] / batch["jobs"])
        self.row("CPU a job: the site's week at scale 10, against (10,000; 128)", week, batch, ratio, 4)

    def growth(self):
        days, span = (" --days 0.5", "first 12 hours") if self.quick else ("", "week")
        # Only the large run pays for --out, which can only raise the ratio.
        large, small = self.around(f"site 100 --out{days}", f"site 10{days}")
        # A part of the week has its own number of jobs, which need not be ten times as many.
        ratio = 10 * (large["cpu_s"] / large["jobs"]) / (small["cpu_s"] / small["jobs"])
        self.row(
            f"CPU for ten times the jobs: the site's {span}, scale 100 against 10", large, small, ratio, 12
        )
        self.row(f"Memory: the site's {span} at scale 100, with --out", large, None, large["mib"], GIB, "MiB")
        jobs, users, nodes = (310, 31, 4) if self.quick else (1000, 100, 13)
        for name, count, what in ("differing", jobs, "jobs that each differ"), ("users", users, "users"):
            large, small = self.around(*(f"{name} {count * times} {nodes * times}" for times in (10, 1)))
            self.cpu(f"{count * 10:,} {what}, against {count:,}", large, small, 12)

    def memory(self):
        jobs = 1000 if self.quick else 5000
        large, small = (self.ours(f"trickle {jobs * times} 4 --out") for times in (10, 1))
        what = f"Memory a job that has left: {jobs * 10:,} through one queue, against {jobs:,}, with --out"
        self.row(what, large, small, (large["mib"] - small["mib"]) * 1024 / (9 * jobs), unit="KiB")
        refused = self.ours("flood 1000000 1 --address-space 3072")
        assert "does not fit in memory" in refused["refusal"], refused
        self.row(
            "A million jobs in 3 GiB are refused with a message", refused, None, refused["mib"], unit="MiB"
        )

    def peer(self):
        batch, wired = self.ours("batch 10000 128"), self.ours("batch 10000 128 --transport loopback")
        assert wired["digest"] == batch["digest"]
        self.cpu("(10,000; 128) over loopback, against lapis", wired, self._lapis(10_000, 128), 2)
        self.cpu("(10,000; 128) over loopback, against the memory transport", wired, batch)
        if not self.quick:
            large = self.ours("batch 100000 1250")
            self.cpu("(100,000; 1,250), against lapis", large, self._lapis(100_000, 1250), 1)
            self.row("Memory: (100,000; 1,250)", large, None, large["mib"], GIB, "MiB")

    def _lapis(self, jobs, nodes):
        return self._least(functools.partial(peer.measure, jobs, nodes))

    def idle(self):
        ours = self.ours
        self.cpu("a release of 15,000, against 1,500", ours("release 15000 0"), ours("release 1500 0"))
        unmatched = ours("unmatched 10000 128"), ours("unmatched 1000 13")
        self.cpu("(10,000; 128) that match nothing, against (1,000; 13)", *unmatched)
        self.cpu("(1,000; 20) for 30 days, against 3", ours("month 1000 20"), ours("month 1000 20 --days 3"))


def _told(run):
    report = f" and {run['report_s']:.1f} s for the report" if "report_s" in run else ""
    return f"{run['cpu_s']:.1f} s{report}, {run['mib']:,.0f} MiB"


PARTS = ("job", "growth", "memory", "peer", "idle")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="the parts to run")
    parser.add_argument("--quick", action="store_true", help="use smaller sizes in place of the largest")
    parser.add_argument("--rounds", type=int, default=1, help="make each run this often, and take the least")
    options = parser.parse_args()
    bench = Bench(options.quick, options.rounds)
    print("| What | Run | Beside | Result | Goal |\n|---|---|---|---|---|")
    for part in options.only:
        getattr(bench, part)()
    return 1 if bench.missed else 0


if __name__ == "__main__":
    sys.exit(main())
