"""`poolemu list`: what can be named in a scenario or an option."""

from typing import Literal

from ..emulator.quirks import QUIRKS
from ..faults import FAULTS
from ..faults.aim import MESSAGE_NAMES
from ..properties import PROPERTIES
from ..properties.plugins import load_plugins
from ..properties.scenarios.loading import incidents
from .playing import Plugins
from .terminal import plain

Kind = Literal["faults", "properties", "quirks", "incidents", "messages"]


def command(kind: Kind, /, *, plugin: Plugins = ()) -> None:
    """List the faults, properties, quirks, incidents or messages, with one line each. Plugins are included.

    Parameters
    ----------
    kind
        What to list.
    """
    load_plugins(plugin)
    if kind == "messages":
        print("\n".join(sorted(MESSAGE_NAMES)))
        return
    if kind == "incidents":
        lines = incidents()
    else:
        table = FAULTS if kind == "faults" else PROPERTIES if kind == "properties" else QUIRKS
        lines = {name: table[name].summary for name in table}
    width = max(map(len, lines), default=0)
    for name in sorted(lines):
        print(plain(f"{name:{width}}  {lines[name]}"))
