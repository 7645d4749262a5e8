"""`poolemu diff`: play one workload under two configs, and say what changes for whom."""

import concurrent.futures
import contextlib
import functools
import io
import json
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs
from rich import progress

from .. import reports
from ..comparing.comparison import Comparison, Sample, compare, seeded
from ..emulator.codes import MODEL_VERSION
from ..emulator.errors import BadInput, EmulatorError
from ..emulator.storage import atomic
from ..properties.plugins import load_plugins
from ..properties.registry import SITE_RULES
from ..properties.running.outcome import Outcome
from ..properties.scenarios.loading import incidents, save_trace
from ..properties.scenarios.scenario import Scenario, Trace, Violation, is_submit
from ..properties.search import workers as places
from ..reports import comparison as told
from ..reports.record import headline
from .bounds import BoundOptions
from .outputs import reserve
from .playing import PlayOptions, StopAt, played, stopping_at
from .refusals import require_policies_parse, with_a_job
from .rules import Rules, with_rules
from .source import SourceOptions, load_source
from .status import BROKEN, HELD
from .terminal import progress_console

_MOST_SEEDS = _MOST_WORKERS = 1024


def command(
    old: str,
    new: str,
    /,
    *,
    source: SourceOptions | None = None,
    rule: Rules = (),
    seeds: int = 5,
    seed: int = 0,
    stop_at: StopAt = None,
    most_tried: int = 8,
    workers: int | None = None,
    markdown: Path | None = None,
    bounds: BoundOptions | None = None,
    options: PlayOptions | None = None,
) -> int:
    """Play the same jobs under two configs, and say who gains, who loses, and which line does it.

    Parameters
    ----------
    old
        A config file or folder, which every host reads after --config; or a scenario.
    new
        The same, after the change.
    seeds
        How many seeds to play on each side. A difference counts only beyond their spread.
    seed
        The first of the seeds.
    most_tried
        How many changed lines to try one by one. 0 tries none.
    workers
        How many processes to use. By default one for each core.
    markdown
        A file to write the result to as Markdown, for a pull request.
    """
    options = options or PlayOptions()
    workers = min(len(os.sched_getaffinity(0)), 2 * seeds) if workers is None else workers
    for option, value, least, most in (
        ("--seeds", seeds, 1, _MOST_SEEDS),
        ("--workers", workers, 1, _MOST_WORKERS),
        ("--most-tried", most_tried, 0, 10**6),
    ):
        if not least <= value <= most:
            raise BadInput(f"{option} {value}: give from {least} to {most:,}")
    from_files = _is_scenario(old)
    if from_files != _is_scenario(new):
        raise BadInput(f"{old} and {new}: give two configs or two scenarios, not one of each")
    load_plugins(options.plugin)
    sides = []
    with _each_warning_once():
        for name in old, new:
            side = stopping_at(_load(name, from_files, source or SourceOptions()), stop_at)
            sides.append(attrs.evolve(side, bounds=(bounds or BoundOptions()).over(side.bounds)))
    before, after = sides[0], with_rules(sides[1], rule)
    reserve(out=options.out, junit=options.junit, markdown=markdown)
    sample = functools.partial(_sample, options=options)
    try:
        with places.local(workers) as pool:
            play = functools.partial(_play_all, pool, sample)
            result = compare(before, after, range(seed, seed + seeds), most_tried, play)
    except concurrent.futures.BrokenExecutor:
        raise EmulatorError("a worker process died, perhaps for want of memory: try --workers 1") from None
    if options.json:
        print(json.dumps(told.as_json(result)), flush=True)
    options.say(told.as_text(result))
    page = told.as_markdown(result, old, new).encode()
    if markdown is not None:
        atomic.write_atomically(markdown, page)
    if options.junit is not None:
        _write_junit(options.junit, result)
    if options.out is not None:
        atomic.write_atomically(options.out / "diff.md", page)
        _write_runs(options.out, result, before, after, options)
    return BROKEN if result.broken_rules else HELD


@contextlib.contextmanager
def _each_warning_once() -> Iterator[None]:
    """The two sides share most of their input, and so most of their notes and warnings."""
    said = io.StringIO()
    try:
        with contextlib.redirect_stderr(said):
            yield
    finally:
        sys.stderr.writelines(dict.fromkeys(said.getvalue().splitlines(keepends=True)))


def _is_scenario(name: str) -> bool:
    path = Path(name)
    try:
        if path.exists():
            return path.suffix.lower() == ".toml" or (path / "scenario.toml").exists()
    except OSError as error:
        raise BadInput(f"{name}: cannot be read: {error.strerror}") from error
    if name not in incidents():
        raise BadInput(f"{name}: there is no such file or folder")
    return True


def _load(name: str, is_scenario: bool, source: SourceOptions) -> Scenario:
    if is_scenario:
        loaded = load_source(name, source)
    else:
        loaded = load_source(None, attrs.evolve(source, config=(*source.config, Path(name))))
    assert loaded is not None
    require_policies_parse(loaded)
    return with_a_job(loaded)


def _sample(scenario: Scenario, options: PlayOptions) -> Sample | BadInput:
    """Play one run, in a worker."""
    try:
        outcome = played(scenario, options, for_report=False)
    except BadInput as error:
        return error
    broken = {violation.property: violation.message for violation in reversed(outcome.violations)}
    return Sample(outcome.figures, outcome.digest, broken, _refusal(outcome))


def _refusal(outcome: Outcome) -> str:
    """Return what a failed submit said. A new config may well refuse jobs, so this alone is no bad input."""
    steps = zip(outcome.scenario.steps, outcome.steps, strict=True)
    said = next((result.output for step, result in steps if result.exit and is_submit(step)), "")
    return said or (
        f"{outcome.refused_jobs:,} of the workload's jobs were refused" * bool(outcome.refused_jobs)
    )


def _play_all(
    pool: places.Workers, sample: "functools.partial[Sample | BadInput]", scenarios: Sequence[Scenario]
) -> list[Sample | BadInput]:
    futures = [pool.submit(sample, scenario) for scenario in scenarios]
    console = progress_console()
    finished = concurrent.futures.as_completed(futures)
    hidden = not console.is_terminal
    for future in progress.track(
        finished, "playing", len(futures), auto_refresh=False, console=console, transient=True, disable=hidden
    ):
        future.result()  # a fault of the emulator ends the command at once
    return [future.result() for future in futures]


def _write_junit(path: Path, result: Comparison) -> None:
    failures = [
        (Violation(SITE_RULES, 0, told.rule_text(result, one), rule=one.rule.text), told.as_text(result))
        for one in result.broken_rules
    ]
    rules = [one.rule.text for one in result.rules]
    reports.write_junit(path, {SITE_RULES: len(result.seeds) * len(rules)}, failures, rules=rules)


def _write_runs(folder: Path, result: Comparison, old: Scenario, new: Scenario, options: PlayOptions) -> None:
    """Write the comparison, a trace of each side, and NEW's logs and page, for a seed that breaks a rule."""
    atomic.write_atomically(folder / "diff.json", json.dumps(told.as_json(result)).encode())
    index = next((one.new.index(False) for one in result.broken_rules), 0)
    seed = result.seeds[index]
    before = save_trace(Trace(seeded(old, seed), MODEL_VERSION, result.old[index].digest), folder, "old")
    # A rule on a user or a group that only OLD has would be bad input in NEW's run alone.
    figures = result.new[index].figures
    rules = tuple(one.rule.text for one in result.rules if one.rule.has_meaning(figures))
    outcome = played(attrs.evolve(seeded(new, seed), rules=rules), options)
    violation = headline(outcome)
    after = save_trace(Trace(outcome.scenario, MODEL_VERSION, outcome.digest, violation), folder, "new")
    reports.Report(outcome, after, options.plugin).write(folder, result)
    options.say(f"Traces   {before} and {after}, of seed {seed}\nReport   {folder / 'report.html'}")
