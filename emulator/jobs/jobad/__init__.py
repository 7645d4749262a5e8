"""From a submit file's commands to job ads, as condor_submit makes them for vanilla and container jobs.

Nothing here reads a file or the clock. The condor_submit command adds the attributes that need them.
"""

from .build import Site, build_group, difference
from .commands import COMMANDS, SubmitError, canonical, kind_of
from .unmodelled import HARMLESS, UNMODELLED, is_harmless, left_out

__all__ = [
    "COMMANDS",
    "HARMLESS",
    "UNMODELLED",
    "Site",
    "SubmitError",
    "build_group",
    "canonical",
    "difference",
    "is_harmless",
    "kind_of",
    "left_out",
]
