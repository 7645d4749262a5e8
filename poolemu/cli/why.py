"""`poolemu why`: the cause of one job's wait, hold or eviction."""

import re

from ..emulator.errors import BadInput
from ..properties.plugins import load_plugins
from ..reports import Report
from .playing import NoQuirks, PlayOptions, Plugins, Quirks, Seed, played, varied
from .progress_line import showing_progress
from .source import SourceOptions, load_source
from .terminal import plain


@showing_progress()
def command(
    scenario: str | None = None,
    job: str | None = None,
    /,
    *,
    source: SourceOptions | None = None,
    quirk: Quirks = (),
    no_quirks: NoQuirks = False,
    seed: Seed = None,
    plugin: Plugins = (),
) -> None:
    """Say why a job waited, was held or was evicted, and what to change.

    Parameters
    ----------
    scenario
        A scenario file, a trace, or a name from `poolemu list incidents`. Leave it out if options such as
        --config and --history describe the run.
    job
        The job's id, such as 1.0; or HOST#1.0 for that of another schedd than the first.
    """
    load_plugins(plugin)
    if job is None and re.fullmatch(r"(\S+#)?\d+(\.\d+)?", scenario or ""):
        scenario, job = None, scenario
    loaded = None if job is None else load_source(scenario, source or SourceOptions())
    if job is None or loaded is None:
        raise BadInput("give a scenario, or options in its place, and a job: poolemu why SCENARIO 1.0")
    outcome = played(varied(loaded, no_quirks, quirk, seed), PlayOptions(transport="memory"))
    print(plain(Report(outcome).why(job)))
