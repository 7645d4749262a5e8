"""Reading users' files into a resolved `Scenario`, and reading and writing traces."""

from .scenarios import incidents, load_scenario
from .sites import Nodes, site_scenario
from .traces import dump_trace, load_trace, save_trace

__all__ = [
    "Nodes",
    "dump_trace",
    "incidents",
    "load_scenario",
    "load_trace",
    "save_trace",
    "site_scenario",
]
