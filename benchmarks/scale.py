"""Speed and scale, each figure a ratio of runs made side by side: python benchmarks/scale.py [--quick]

Every run has a process of its own and all properties on. --quick leaves out the 100,000 jobs.
Runs that are compared take turns, and each counts with its least time, since a busy machine only adds.
"""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import peer

ROUNDS = 3


def ours(name, jobs, nodes, transport="memory", *more):
    command = [
        sys.executable,
        Path(__file__).with_name("workloads.py"),
        name,
        str(jobs),
        str(nodes),
        f"--transport={transport}",
        *more,
    ]
    return lambda: json.loads(subprocess.check_output(command))


def side_by_side(*measures):
    results = [[measure() for measure in measures] for _ in range(ROUNDS)]
    return [min(runs, key=lambda run: run["cpu_s"]) for runs in zip(*results, strict=True)]


def row(what, run, other, of):
    print(
        f"| {what} | {run['cpu_s']:.2f} s, {run['mib']:.0f} MiB | {run['messages']:.2f} "
        f"| {of}: {other['cpu_s']:.2f} s, {other['mib']:.0f} MiB "
        f"| {run['cpu_s'] / other['cpu_s']:.2f} | {run['mib'] / other['mib']:.1f} |",
        flush=True,
    )


def main():
    print("| Workload (jobs; nodes) | poolemu | Messages a job | Beside | CPU ratio | Memory ratio |")
    print("|---|---|---|---|---|---|")
    small, middle, wired, lapis = side_by_side(
        ours("batch", 1000, 13),
        ours("batch", 10_000, 128),
        ours("batch", 10_000, 128, "loopback"),
        partial(peer.measure, 10_000, 128),
    )
    assert wired["digest"] == middle["digest"]
    row("(10,000; 128), loopback", wired, lapis, "lapis")
    row("(10,000; 128), loopback", wired, middle, "memory transport")
    row("(10,000; 128)", middle, small, "(1,000; 13)")
    if "--quick" not in sys.argv:
        large, lapis = ours("batch", 100_000, 1250)(), peer.measure(100_000, 1250)
        row("(100,000; 1,250)", large, lapis, "lapis")
        row("(100,000; 1,250)", large, middle, "(10,000; 128)")
    row("Release of 15,000", *side_by_side(ours("release", 15_000, 0), ours("release", 1500, 0)), "1,500")
    unmatched = side_by_side(ours("unmatched", 10_000, 128), ours("unmatched", 1000, 13))
    row("(10,000; 128) that match nothing", *unmatched, "(1,000; 13)")
    month, days = side_by_side(
        ours("month", 1000, 20, "loopback"), ours("month", 1000, 20, "loopback", "--days=3")
    )
    row("(1,000; 20), 30 days, loopback", month, days, "3 days")
    print(f"\nThe 30 days ran {month['seconds'] / month['cpu_s']:,.0f} times faster than real time.")


if __name__ == "__main__":
    main()
