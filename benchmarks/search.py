"""How fast `poolemu check` searches: the cost of an example, the way to each quirk, and the gain from
workers.

python benchmarks/search.py [examples] [quirks] [workers] [--seeds 10]
"""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import attrs
import peer

from poolemu.emulator.quirks import QUIRKS
from poolemu.properties.running.player import play
from poolemu.properties.search.examples import Search, explore, reduce

MOST_EXAMPLES = 500
PEER_JOBS = 150
# One quirk does harm only beside another, and one only changes how a config is read.
COMPANIONS = {"join-revokes-transfers": ("unchecked-output",)}
NOT_SEARCHED = ("hostallow",)


def cost_of_an_example() -> None:
    """lapis is timed on 1,000 jobs and scaled, so that its start-up does not count."""
    explore(Search(seed=1), [(number, None) for number in range(5)])
    started = time.process_time()
    tally, _ = explore(Search(), [(number, None) for number in range(MOST_EXAMPLES)])
    cpu_s = time.process_time() - started
    example_s = cpu_s / tally.examples
    peer_s = peer.cpu_seconds(1000, 16) * PEER_JOBS / 1000
    print(f"{1 / example_s:.1f} examples and {tally.seconds / 3600 / cpu_s:.1f} virtual hours a CPU second")
    print(f"one example: {example_s * 1000:.0f} ms and {tally.messages / tally.examples:.0f} messages")
    print(f"lapis on {PEER_JOBS} jobs: {peer_s * 1000:.0f} ms; ratio {example_s / peer_s:.2f}")


class Find(NamedTuple):
    property: str
    examples: int
    find_s: float
    shrink_s: float
    steps: int
    passes_without: bool


def first_failure(search: Search) -> Find | None:
    """As `check` finds and shrinks it. `check` then goes on, and may find a shorter one."""
    started = time.process_time()
    for number in range(MOST_EXAMPLES):
        for finding in explore(search, [(number, None)])[1]:
            if finding.kind.verdict == "failure":
                found = time.process_time()
                small = reduce(finding)
                shrink_s = time.process_time() - found
                today = play(attrs.evolve(small.trace.scenario, quirks=()), "memory")
                name = small.kind.property
                return Find(name, number + 1, found - started, shrink_s, small.steps, not today.violations)
    return None


def way_to_each_quirk(seeds: int, names: list[str]) -> None:
    print("| Quirk | Breaks | Seeds | Examples, median (most) | Find | Shrink | Steps, median (most) |")
    print("|---|---|---|---|---|---|---|")
    for name in names:
        quirks = (name, *COMPANIONS.get(name, ()))
        # The companion alone breaks things too, by other faults.
        faults = ("node-join",) if name in COMPANIONS else ()
        tries = [first_failure(Search(quirks=quirks, faults=faults, seed=seed)) for seed in range(seeds)]
        finds = [find for find in tries if find is not None and find.passes_without]
        if not finds:
            print(f"| `{name}` | | 0/{seeds} | | | | |")
            continue
        properties, examples, find_s, shrink_s, steps, _ = zip(*finds, strict=True)
        median = statistics.median
        print(
            f"| `{name}` | {', '.join(sorted(set(properties)))} | {len(finds)}/{seeds} "
            f"| {median(examples):g} ({max(examples)}) | {median(find_s):.1f} s | {median(shrink_s):.1f} s "
            f"| {median(steps):g} ({max(steps)}) |",
            flush=True,
        )


def gain_from_workers() -> None:
    """By the wall clock, so it needs two idle cores."""
    wall_s = {}
    for workers in 1, 2:
        with tempfile.TemporaryDirectory() as folder:
            started, cpu_before = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            options = ["--examples", "1000", "--workers", str(workers)]
            command = [sys.executable, "-m", "poolemu", "check", *options]
            subprocess.run(command, cwd=Path(folder), stdout=subprocess.DEVNULL, check=True)
        wall_s[workers] = time.monotonic() - started
        cpu_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_before
        print(f"--workers {workers}: {wall_s[workers]:.1f} s, of CPU {cpu_s:.1f} s")
    print(f"speed-up {wall_s[1] / wall_s[2]:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["examples", "quirks", "workers"])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--quirk", action="append", choices=list(QUIRKS))
    options = parser.parse_args()
    names = options.quirk or [name for name in QUIRKS if name not in NOT_SEARCHED]
    parts = {
        "examples": cost_of_an_example,
        "quirks": lambda: way_to_each_quirk(options.seeds, names),
        "workers": gain_from_workers,
    }
    for part in options.parts:
        parts[part]()


if __name__ == "__main__":
    main()
