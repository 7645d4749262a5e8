"""How far a replayed history is from what real HTCondor did with the same jobs.

usage: python benchmarks/fidelity.py [FOLDER] [SEEDS]

FOLDER holds a `history` (or `history.gz`), a NAME.conf for each config, and in figures.json the real runs'
figures by NAME. The real pool had two nodes of 8 cores and 8 GiB. The result is a Markdown table.
"""

import contextlib
import io
import json
import sys
from pathlib import Path
from statistics import mean

from poolemu import cli

RECORDED = Path(__file__).parent.parent / "tests/data/recorded-workload"


def replayed(folder: Path, config: str, seed: int) -> dict[str, float]:
    """Return the figures as HTCondor's history would give them, so that both sides are measured alike."""
    history = next(folder.glob("history.gz"), folder / "history")
    options = ["--config", f"{folder / config}.conf", "--history", str(history), "--nodes", "2x8x8G"]
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()):
        cli.run(["run", *options, "--seed", str(seed), "--transport", "memory", "--json"])
    jobs = [job["ad"] for job in json.loads(out.getvalue())["jobs"]]
    waits: dict[str, list[int]] = {"all": []}
    for job in sorted(jobs, key=lambda job: job["Owner"]):
        for key in "all", job["Owner"]:
            waits.setdefault(key, []).append(job["JobStartDate"] - job["QDate"])
    makespan = max(job["CompletionDate"] for job in jobs) - min(job["QDate"] for job in jobs)
    return {"makespan": makespan} | {f"mean wait, {key}": mean(each) for key, each in waits.items()}


def real(run: dict) -> dict[str, float]:
    waits = {"all": run["wait_mean_s"], **run["wait_mean_s_by_user"]}
    return {"makespan": run["makespan_s"]} | {f"mean wait, {key}": wait for key, wait in waits.items()}


def spread(values: list[float]) -> str:
    return f"{mean(values):.0f} ({min(values):.0f} to {max(values):.0f})"


def main(folder: Path, seeds: int) -> None:
    print("| Config | Figure | Real, in seconds | Replayed | Error |\n|---|---|---|---|---|")
    for config, runs in json.loads((folder / "figures.json").read_text()).items():
        theirs, ours = list(map(real, runs)), [replayed(folder, config, seed) for seed in range(seeds)]
        for figure in theirs[0]:
            before, after = ([run[figure] for run in side] for side in (theirs, ours))
            error = mean(after) / mean(before) - 1
            print(f"| {config} | {figure} | {spread(before)} | {spread(after)} | {error:+.0%} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else RECORDED, int(sys.argv[2]) if sys.argv[2:] else 5)
