"""`poolemu why`: the cause of one job's wait, hold or eviction."""

from ..properties.plugins import load_plugins
from ..reports import Report
from .playing import NoQuirks, PlayOptions, Plugins, Quirks, Seed, played, varied
from .source import SourceOptions, load_source
from .terminal import plain


def command(
    scenario: str,
    job: str,
    /,
    *,
    quirk: Quirks = (),
    no_quirks: NoQuirks = False,
    seed: Seed = None,
    plugin: Plugins = (),
) -> None:
    """Say why a job waited, was held or was evicted, and what to change.

    Parameters
    ----------
    scenario
        A scenario file, a trace, or a name from `poolemu list incidents`.
    job
        The job's id, such as 1.0; or HOST#1.0 for that of another schedd than the first.
    """
    load_plugins(plugin)
    loaded = load_source(scenario, SourceOptions())
    assert loaded is not None
    outcome = played(varied(loaded, no_quirks, quirk, seed), PlayOptions(transport="memory"))
    print(plain(Report(outcome).why(job)))
