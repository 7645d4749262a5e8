"""Behaviours of older HTCondor versions, which are off unless a scenario or an option names them.

The daemons know nothing of these. A pool with a quirk runs a subclass in place of the daemon or the part.
"""

import functools
import importlib
from typing import Any

from ..daemons.core.kinds import KINDS
from ..errors import BadInput
from . import execute, manager, schedd, submit
from .quirk import Quirk

QUIRKS: dict[str, Quirk] = dict(
    sorted((schedd.QUIRKS | submit.QUIRKS | execute.QUIRKS | manager.QUIRKS).items())
)


def _class_of(kind: str) -> type:
    """Return today's class of a kind of daemon, from the module of that name."""
    found: type = getattr(importlib.import_module(f"..daemons.{kind}", __package__), kind.capitalize())
    return found


def _with_quirks(today: type, chosen: list[type]) -> type:
    """Return the class of a daemon or a part, with the chosen old rules mixed into it and into its parts."""
    # A quirk of a class that several daemons share applies to each of them.
    bases = [old for old in chosen if issubclass(today, old.__base__ or object)]
    parts = getattr(today, "parts", {})
    old_parts = {name: _with_quirks(part, chosen) for name, part in parts.items()}
    if not bases and old_parts == parts:
        return today
    return type(today.__name__, (*bases, today), {"parts": old_parts} if parts else {})


@functools.cache
def daemon_types(names: tuple[str, ...]) -> dict[str, Any]:
    """Return the class of each kind of daemon in a pool that has these quirks."""
    for name in names:
        if name not in QUIRKS:
            raise BadInput(f"there is no quirk {name!r}; there are {', '.join(QUIRKS)}")
    chosen = [quirk.daemon for name, quirk in QUIRKS.items() if name in names]
    return {kind: _with_quirks(_class_of(kind), chosen) for kind in KINDS}
