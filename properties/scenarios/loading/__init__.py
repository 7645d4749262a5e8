"""From users' files to a resolved `Scenario`, and traces to and from disk."""

from .linting import lint_files
from .scenarios import incidents, load_scenario
from .sites import Nodes, site_scenario
from .traces import dump_trace, load_trace, save_trace

__all__ = [
    "Nodes",
    "dump_trace",
    "incidents",
    "lint_files",
    "load_scenario",
    "load_trace",
    "save_trace",
    "site_scenario",
]
