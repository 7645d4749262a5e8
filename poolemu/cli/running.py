"""`poolemu run`: play one scenario."""

import attrs

from ..emulator.errors import BadInput
from ..properties.plugins import load_plugins
from .bounds import BoundOptions
from .outputs import reserve
from .playing import NoQuirks, PlayOptions, Quirks, Seed, StopAt, hand_over, played, stopping_at, varied
from .progress_line import showing_progress
from .refusals import require_jobs, require_policies_parse, with_a_job
from .rules import Rules, with_rules
from .source import SourceOptions, load_source


@showing_progress()
def command(
    scenario: str | None = None,
    /,
    *,
    source: SourceOptions | None = None,
    quirk: Quirks = (),
    no_quirks: NoQuirks = False,
    seed: Seed = None,
    rule: Rules = (),
    stop_at: StopAt = None,
    bounds: BoundOptions | None = None,
    options: PlayOptions | None = None,
) -> int:
    """Play a scenario, a bundled incident, or your own config and submit files, and explain what happened.

    Parameters
    ----------
    scenario
        A scenario file, or a name from `poolemu list incidents`.
    """
    options = options or PlayOptions()
    load_plugins(options.plugin)
    loaded = load_source(scenario, source or SourceOptions())
    if loaded is None:
        raise BadInput("nothing to run: name a scenario or an incident, or give --config and --submit")
    require_policies_parse(loaded)
    loaded = attrs.evolve(with_rules(loaded, rule), bounds=(bounds or BoundOptions()).over(loaded.bounds))
    loaded = stopping_at(loaded, stop_at)
    if scenario is None:
        loaded = with_a_job(loaded)
    reserve(out=options.out, junit=options.junit)
    outcome = played(varied(loaded, no_quirks, quirk, seed), options)
    if scenario is None:
        require_jobs(outcome, of_every_file=True)
    return hand_over(outcome, options)
