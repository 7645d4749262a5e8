"""`poolemu check`: search for a run that breaks a property."""

import contextlib
import math
import os
import re
import sys
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from typing import Annotated, Any

import attrs
from cyclopts import Parameter
from rich import progress

from .. import reports
from ..emulator.errors import BadInput, EmulatorError
from ..properties.accepted import AcceptedFailure, fewest
from ..properties.figures.rules import parse_rule
from ..properties.plugins import load_plugins
from ..properties.registry import SITE_RULES
from ..properties.running.outcome import Outcome
from ..properties.scenarios.scenario import Bounds, Inject
from ..properties.search import findings
from ..properties.search import workers as places
from ..properties.search.campaign import Campaign
from ..properties.search.examples import Search
from ..properties.search.record import Shard
from ..reports import wording
from .accepting import Accept, AcceptedFile, AcceptNew
from .bounds import BoundOptions, seconds_in
from .outputs import reserve
from .playing import DEFAULT_OUT, PlayOptions, Quirks, played
from .refusals import require_jobs, require_policies_parse, with_a_job
from .results import hand_over, kept_so_far
from .rules import Rules, read_rules, with_rules
from .source import SourceOptions, load_source, note
from .status import BROKEN, HELD
from .terminal import plain, progress_console

DEFAULT_EXAMPLES = 200
_MOST_WORKERS = 1024
_USUAL_WORKERS = 4

Names = Annotated[tuple[str, ...], Parameter(show_default=False)]


def command(
    scenario: str | None = None,
    /,
    *,
    source: SourceOptions | None = None,
    quirk: Quirks = (),
    fault: Names = (),
    property: Names = (),
    rule: Rules = (),
    examples: int | None = None,
    duration: Annotated[str | None, Parameter(name="--for")] = None,
    seed: int = 0,
    exhaustive: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    shard: str | None = None,
    resume: bool = False,
    accept: Accept = None,
    accept_new: AcceptNew = False,
    bounds: BoundOptions | None = None,
    options: PlayOptions | None = None,
) -> int:
    """Search for a run that breaks a property, shrink it, and write a trace that replays it.

    With `-- COMMAND`, search for faults that your own client gets wrong: see `poolemu check --help --`.

    Parameters
    ----------
    scenario
        A scenario file or an incident, whose hosts, config and submit files are kept. With none, the pools
        and jobs are generated.
    fault
        Inject only this fault; may be repeated.
    property
        Judge only this property; may be repeated.
    examples
        How many runs to try: 200, unless --for or --exhaustive is given.
    duration
        Start no more examples after this long, such as 90s, 10m or 8h.
    seed
        The same seed gives the same examples and failures, for any number of workers.
    exhaustive
        Close the connection, and kill each daemon concerned, at each message of the scenario in turn.
    workers
        How many processes of this machine to use. By default one for each core, up to 4.
    scheduler
        The address of a dask.distributed scheduler, whose workers are used.
    shard
        I/N: play only one of N shares of the examples, for `poolemu merge` to put together.
    resume
        Go on with the campaign in --out from where it stopped. Give the same options as before.
    """
    options = options or PlayOptions()
    if examples is not None and examples < 1:
        raise BadInput(f"--examples {examples}: give at least 1")
    if workers is None:
        workers = 1 if scheduler or shard else min(len(os.sched_getaffinity(0)), _USUAL_WORKERS)
    if not 1 <= workers <= _MOST_WORKERS:
        raise BadInput(f"--workers {workers}: give from 1 to {_MOST_WORKERS}")
    if scheduler is not None and workers > 1:
        raise BadInput("give --workers or --scheduler, not both: a scheduler has workers of its own")
    if resume and options.out is None and shard is None:
        raise BadInput("--resume needs the --out folder of the campaign")
    seconds = math.inf if duration is None else seconds_in("--for", duration)
    share = None if shard is None else _shard(shard)
    load_plugins(options.plugin)
    file = AcceptedFile(accept, accept_new)
    loaded = load_source(scenario, source or SourceOptions(), file.accepted)
    if exhaustive and loaded is None:
        raise BadInput("--exhaustive needs a scenario, or --config and --submit")
    bounds = bounds or BoundOptions()
    if loaded is not None:
        if loaded.from_exec:
            note(
                f"{scenario} was saved by `poolemu exec`. This search plays its recorded commands and judges "
                "the pool; it does not rerun the client. For that, use `poolemu check -- COMMAND`"
            )
        require_policies_parse(loaded)
        if property and SITE_RULES not in property:
            loaded = attrs.evolve(loaded, rules=())
        loaded = attrs.evolve(with_rules(loaded, rule), bounds=bounds.over(loaded.bounds))
        loaded = with_a_job(loaded) if loaded.rules else loaded
    search = Search(
        scenario=loaded,
        quirks=_once(quirk),
        faults=_once(fault),
        properties=_once(property),
        bounds=None if loaded else bounds.over(Bounds()),
        seed=seed,
        exhaustive=exhaustive,
        transport=options.transport,
        rules=() if loaded else _rules_for_any_pool(rule),
    )
    if examples is None and duration is None and not exhaustive:
        examples = DEFAULT_EXAMPLES
    number = share.number if share and share.of > 1 else None
    reserve(out=options.out, junit=options.junit, default_out=DEFAULT_OUT, shard=number)
    calm = loaded and _play_with_no_fault(search, options, strict=scenario is None)
    if calm and calm.scenario.rules:
        search = attrs.evolve(search, busy_s=calm.figures["all"]["makespan_s"])
    campaign = Campaign(search, options.out or DEFAULT_OUT, examples, seconds, share, file.accepted.failures)
    campaign.record.listed = options.out is not None or share is not None
    if resume:
        campaign.record.take_up()
    no_fault = calm and _tell_of(calm, search, campaign, options)
    place = places.local(workers) if scheduler is None else places.remote(scheduler, options.plugin)
    with _keeping_findings(campaign), place as chosen:
        _run_with_progress(campaign, chosen, seconds)
    notes = []
    if campaign.possible is not None and campaign.record.tally.examples < campaign.possible and share is None:
        notes.append(f"Not exhaustive: that would take {campaign.possible:,} examples.")
    unmatched = (entry for entry in file.accepted.failures if not any(map(entry.covers, campaign.failures)))
    stale = [f"{origin}: {message}" for origin, message in file.stale(unmatched)]
    more = {"accepted": campaign.record.accepted, "not_found": stale} if accept else {}
    status = hand_over(campaign.record, options, notes + stale, no_fault=no_fault, **more)
    if accept_new and status in (HELD, BROKEN):
        options.say(file.add(_new_entries(campaign, file)))
        return HELD
    return status


def _new_entries(campaign: Campaign, file: AcceptedFile) -> list[AcceptedFailure]:
    """Return the entries that --accept-new adds.

    An example has many faults that play no part, so an entry names only those of the shrunk trace if it can.
    """
    traces = (found.trace for kind, found in campaign.record.findings.items() if kind.verdict == "failure")
    shrunk = {
        trace.violation.property: AcceptedFailure.of(trace.violation, trace.scenario)
        for trace in traces
        if trace.violation
    }
    entries = list(shrunk.values())
    for failure in campaign.failures:
        if not any(entry.covers(failure) for entry in file.accepted.failures):
            needed = shrunk.get(failure.property, failure).faults
            entries.append(
                attrs.evolve(failure, faults=needed) if set(needed) <= set(failure.faults) else failure
            )
    return fewest(entries)


def _once(names: tuple[str, ...]) -> tuple[str, ...]:
    """Sort the names and drop repeats, so that the order of options changes nothing."""
    return tuple(sorted(set(names)))


def _rules_for_any_pool(texts: tuple[str, ...]) -> tuple[str, ...]:
    rules = read_rules(texts)
    for text in rules:
        if any(reference.table != "all" for reference in parse_rule(text).reads):
            raise BadInput(
                f"the rule `{text}`: generated pools differ in their users and hosts, so it may only name "
                "all.FIGURE; or give a scenario, or --config and --submit"
            )
    return rules


def _play_with_no_fault(search: Search, options: PlayOptions, strict: bool) -> Outcome:
    """Play the user's jobs with no fault. With `strict`, a submit file that queues no job is bad input."""
    written = search.as_written()
    calm = attrs.evolve(written, steps=tuple(step for step in written.steps if not isinstance(step, Inject)))
    outcome = played(with_a_job(calm), options)
    require_jobs(outcome, of_every_file=strict)
    return outcome


def _tell_of(outcome: Outcome, search: Search, campaign: Campaign, options: PlayOptions) -> dict[str, Any]:
    """Print what became of the jobs with no fault, and return it for the JSON document."""
    written = search.as_written()
    if outcome.scenario.steps != written.steps:  # otherwise the search plays this very run as example 0
        for finding in campaign.screened(findings.violations(outcome, 0)):
            campaign.record.offer(finding)
    report = reports.Report(outcome)
    options.say(f"With no fault, in {wording.duration(outcome.seconds)}:\n{report.lead()}\n")
    return report.lead_json() | {"unfinished": list(map(report.record.label, outcome.unfinished))}


def _shard(text: str) -> Shard:
    """Parse I/N. HTCondor's $(Process) counts from 0 and people count from 1, so N/N means 0/N."""
    match = re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", text)
    if not match or int(match[1]) > int(match[2]) or int(match[2]) == 0:
        raise BadInput(f"--shard {text}: give I/N, with I from 0 to N-1 or from 1 to N")
    return Shard(int(match[1]) % int(match[2]), int(match[2]))


@contextlib.contextmanager
def _keeping_findings(campaign: Campaign) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        campaign.record.save()
        for line in kept_so_far(campaign.record):
            print(plain(line), file=sys.stderr)
        if campaign.record.listed:
            print("To go on, give the same command with --resume.", file=sys.stderr)
        if isinstance(error, BrokenExecutor):
            raise EmulatorError("a worker process died, perhaps for want of memory") from None
        raise


def _run_with_progress(campaign: Campaign, workers: places.Workers, seconds: float) -> None:
    console = progress_console()
    columns = (
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    # The bar has no refresh thread, since worker processes are forked from this one.
    with progress.Progress(
        *columns, console=console, auto_refresh=False, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("starting", total=1)
        for shrinking in campaign.run(workers):
            record, planned = campaign.record, campaign.planned
            done = record.tally.examples
            words = [f"{done:,} of {planned:,} examples" if planned else f"{done:,} examples"]
            if broken := sum(kind.verdict != "known" for kind in record.findings):
                words.append(f"{broken} broken")
            words += [f"shrinking {kind.file_stem()}" for kind in shrinking[-1:]]
            shares = done / planned if planned else 0, (bar.tasks[0].elapsed or 0) / max(seconds, 1e-3)
            # The bar is kept below 100%: a full bar stops its clock, while shrinking may go on.
            bar.update(task, completed=min(max(shares), 0.999), description=", ".join(words), refresh=True)
