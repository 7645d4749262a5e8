"""`poolemu check`: search for a run that breaks a property."""

import contextlib
import math
import re
import sys
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from typing import Annotated

from cyclopts import Parameter
from rich import progress
from rich.console import Console

from ..emulator.errors import BadInput, EmulatorError
from ..properties.plugins import load_plugins
from ..properties.search import workers as places
from ..properties.search.campaign import Campaign
from ..properties.search.examples import Search
from ..properties.search.record import Shard
from .outputs import reserve
from .playing import DEFAULT_OUT, PlayOptions, Quirks
from .results import hand_over, kept_so_far
from .source import SourceOptions, load_source
from .terminal import plain

DEFAULT_EXAMPLES = 200
_UNITS_S = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_DURATION = r"\s*(\d+\.?\d*|\.\d+)\s*(s|min|m|h|d|$)\s*"
_MOST_WORKERS = 1024

Names = Annotated[tuple[str, ...], Parameter(show_default=False)]


def command(
    scenario: str | None = None,
    /,
    *,
    source: SourceOptions | None = None,
    quirk: Quirks = (),
    fault: Names = (),
    property: Names = (),
    examples: int | None = None,
    duration: Annotated[str | None, Parameter(name="--for")] = None,
    seed: int = 0,
    exhaustive: bool = False,
    workers: int = 1,
    scheduler: str | None = None,
    shard: str | None = None,
    options: PlayOptions | None = None,
) -> int:
    """Search for a run that breaks a property, shrink it, and write a trace that replays it.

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
        How many processes of this machine to use.
    scheduler
        The address of a dask.distributed scheduler, whose workers are used.
    shard
        I/N: play only one of N shares of the examples, for `poolemu merge` to put together.
    """
    options = options or PlayOptions()
    if examples is not None and examples < 1:
        raise BadInput(f"--examples {examples}: give at least 1")
    if not 1 <= workers <= _MOST_WORKERS:
        raise BadInput(f"--workers {workers}: give from 1 to {_MOST_WORKERS}")
    if scheduler is not None and workers > 1:
        raise BadInput("give --workers or --scheduler, not both: a scheduler has workers of its own")
    seconds = math.inf if duration is None else _seconds(duration)
    share = None if shard is None else _shard(shard)
    load_plugins(options.plugin)
    loaded = load_source(scenario, source or SourceOptions())
    if exhaustive and loaded is None:
        raise BadInput("--exhaustive needs a scenario, or --config and --submit")
    search = Search(
        scenario=loaded,
        quirks=_once(quirk),
        faults=_once(fault),
        properties=_once(property),
        seed=seed,
        exhaustive=exhaustive,
        transport=options.transport,
    )
    if examples is None and duration is None and not exhaustive:
        examples = DEFAULT_EXAMPLES
    number = share.number if share and share.of > 1 else None
    reserve(out=options.out, junit=options.junit, default_out=DEFAULT_OUT, shard=number)
    campaign = Campaign(search, options.out or DEFAULT_OUT, examples, seconds, share)
    campaign.record.listed = options.out is not None or share is not None
    place = places.local(workers) if scheduler is None else places.remote(scheduler, options.plugin)
    with _keeping_findings(campaign), place as chosen:
        _run_with_progress(campaign, chosen, seconds)
    notes = []
    if campaign.possible is not None and campaign.record.tally.examples < campaign.possible and share is None:
        notes.append(f"Not exhaustive: that would take {campaign.possible:,} examples.")
    return hand_over(campaign.record, options, notes)


def _once(names: tuple[str, ...]) -> tuple[str, ...]:
    """The order in which options are typed changes nothing."""
    return tuple(sorted(set(names)))


def _seconds(text: str) -> float:
    if not re.fullmatch(f"({_DURATION})+", text, re.I):
        raise BadInput(f"--for {text}: give a time such as 90s, 10m, 1h30m or 2d")
    return sum(float(number) * _UNITS_S[unit.lower()] for number, unit in re.findall(_DURATION, text, re.I))


def _shard(text: str) -> Shard:
    """HTCondor counts from 0 and people from 1, so N/N is 0/N."""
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
        if isinstance(error, BrokenExecutor):
            raise EmulatorError("a worker process died, perhaps for want of memory") from None
        raise


def _run_with_progress(campaign: Campaign, workers: places.Workers, seconds: float) -> None:
    console = Console(stderr=True)
    columns = (
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    # No thread refreshes it, since workers are forked from here.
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
            # A finished bar stops its clock, and shrinking goes on.
            bar.update(task, completed=min(max(shares), 0.999), description=", ".join(words), refresh=True)
