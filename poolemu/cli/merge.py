"""`poolemu merge`: put together the shards of a campaign."""

from pathlib import Path

from ..emulator.errors import BadInput
from ..properties.plugins import load_plugins
from ..properties.search.record import gaps, merged, read_records
from .outputs import reserve
from .playing import DEFAULT_OUT, PlayOptions
from .results import hand_over


def command(*folders: Path, options: PlayOptions | None = None) -> int:
    """Put together the results of `check --shard`: the coverage summed, the shortest trace of each failure.

    Parameters
    ----------
    folders
        The --out folders of the shards.
    """
    options = options or PlayOptions()
    if not folders:
        raise BadInput("nothing to merge: name the --out folders of `poolemu check --shard`")
    load_plugins(options.plugin)
    records = [record for folder in folders for record in read_records(folder)]
    reserve(out=options.out, junit=options.junit, default_out=DEFAULT_OUT)
    whole = merged(records, options.out or DEFAULT_OUT)
    return hand_over(whole, options, [f"Incomplete: {gap}." for gap in gaps(records)])
