"""`poolemu run`: play one scenario."""

from ..emulator.errors import BadInput
from ..properties.plugins import load_plugins
from .outputs import reserve
from .playing import NoQuirks, PlayOptions, Quirks, Seed, hand_over, played, varied
from .source import SourceOptions, load_source


def command(
    scenario: str | None = None,
    /,
    *,
    source: SourceOptions | None = None,
    quirk: Quirks = (),
    no_quirks: NoQuirks = False,
    seed: Seed = None,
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
    reserve(out=options.out, junit=options.junit)
    return hand_over(played(varied(loaded, no_quirks, quirk, seed), options), options)
