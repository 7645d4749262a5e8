"""How many small bugs in the daemons does `poolemu check` find, with no test's help?

python benchmarks/mutation.py [FILE.toml] [--only NAME ...] [--examples 300] [--seed 0]

Each mutant of the file is applied to a temporary copy of the source. The copy plays the examples of `check`,
and stops at its first finding, which is not shrunk. A finding counts only if the unchanged source passes the
same steps.
"""

import argparse
import json
import math
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from poolemu.properties.plugins import load_plugins
from poolemu.properties.running.player import play
from poolemu.properties.scenarios.loading import load_trace, save_trace
from poolemu.properties.search.campaign import Campaign
from poolemu.properties.search.examples import Search

ROOT = Path(__file__).resolve().parent.parent
MUTANTS = ROOT / "benchmarks" / "mutants.toml"
FOLDERS = ("poolemu", "emulator", "faults", "properties")
CPU_S_AN_EXAMPLE = 1  # several times what one takes: a mutant that needs more has hung the emulator


class Mutant(NamedTuple):
    name: str
    file: str  # relative to the repository
    old: str  # must occur exactly once in the file
    new: str
    bug: str

    def source(self) -> str:
        """Return the file's text with the bug in it. Raises ValueError if the mutant no longer applies."""
        path = (ROOT / self.file).resolve()
        if not (path.is_file() and any(path.is_relative_to(ROOT / folder) for folder in FOLDERS)):
            raise ValueError(f"{self.file} is not a file of the source")
        text = path.read_text()
        if text.count(self.old) != 1 or self.old == self.new:
            raise ValueError(
                f"its old text occurs {text.count(self.old)} times in {self.file}, or is its new text"
            )
        try:
            compile(changed := text.replace(self.old, self.new), self.file, "exec")
        except SyntaxError as error:
            raise ValueError(f"its new text does not compile: {error}") from error
        return changed


def read_mutants(path: Path) -> list[Mutant]:
    tables = tomllib.loads(path.read_text())["mutant"]
    return [Mutant(**{"name": str(number)} | table) for number, table in enumerate(tables, 1)]


def hunt(folder: Path, examples: int, seed: int) -> None:
    """Run in the mutated copy. Print a line for each finding, and go on when the parent answers."""
    assert Path(sys.modules["poolemu"].__file__ or "").is_relative_to(folder), "the copy was not imported"
    most_s = math.ceil(30 + CPU_S_AN_EXAMPLE * examples)
    resource.setrlimit(resource.RLIMIT_CPU, (most_s, most_s))
    for found in Campaign(Search(seed=seed, transport="memory"), folder, examples).findings_in_order():
        if found.kind.verdict != "known":
            trace = save_trace(found.trace, folder, "finding")
            print(json.dumps([*found.kind, found.example, str(trace), found.message]), flush=True)
            input()


def is_innocent(trace: Path, property_: str) -> bool:
    """Return whether the unchanged source fails these steps too, so that the mutant is not to blame."""
    try:
        outcome = play(load_trace(trace).scenario, "memory")
    except Exception:
        return True
    return any(violation.property == property_ for violation in outcome.violations)


def score(mutant: Mutant, examples: int, seed: int) -> tuple[str, str]:
    """Return "found", "crash", "missed" or "error", and the details."""
    try:
        source = mutant.source()
    except ValueError as error:
        return "error", str(error)
    with tempfile.TemporaryDirectory() as name:
        copy = Path(name).resolve()
        for folder in FOLDERS:
            shutil.copytree(ROOT / folder, copy / folder, symlinks=True)
        (copy / (ROOT / mutant.file).resolve().relative_to(ROOT)).write_text(source)
        command = [sys.executable, __file__, f"--hunt={copy}", f"--examples={examples}", f"--seed={seed}"]
        environment, pipe = os.environ | {"PYTHONPATH": str(copy)}, subprocess.PIPE
        with subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, text=True) as child:
            assert child.stdin and child.stdout
            for line in child.stdout:
                verdict, property_, cause, number, trace, message = json.loads(line)
                if is_innocent(Path(trace), property_):
                    print(
                        f"  example {number} fails without the mutant too: {property_ or cause}", flush=True
                    )
                    print(file=child.stdin, flush=True)
                    continue
                child.kill()
                if verdict == "failure":
                    return "found", f"example {number}, {property_}: {message}"
                return "crash", f"example {number}, {cause or verdict}"
    if child.returncode:
        return (
            "crash" if child.returncode < 0 else "error",
            f"the search ended with status {child.returncode}",
        )
    return "missed", mutant.bug


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", nargs="?", type=Path, default=MUTANTS)
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME")
    parser.add_argument("--examples", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--hunt", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    load_plugins([])
    if options.hunt:
        hunt(options.hunt, options.examples, options.seed)
        return 0
    mutants = read_mutants(options.file)
    if unknown := set(options.only) - {mutant.name for mutant in mutants}:
        parser.error(f"{options.file} has no mutant {', '.join(sorted(unknown))}")
    results: Counter[str] = Counter()
    for mutant in mutants:
        if mutant.name in options.only or not options.only:
            result, details = score(mutant, options.examples, options.seed)
            results[result] += 1
            print(f"{result:<7}{mutant.name}: {details}", flush=True)
    print(
        f"Of {results.total()} mutants, {results['found']} broke a property, {results['crash']} crashed or "
        f"hung the emulator, {results['missed']} were missed, and {results['error']} could not be tried."
    )
    return int(bool(results["error"]))


if __name__ == "__main__":
    sys.exit(main())
