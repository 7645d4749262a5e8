"""Old behaviours, off by default, and the daemons that result from a choice of them."""

import functools
from typing import Any

from ..daemons.collector import Collector
from ..daemons.master import Master
from ..daemons.negotiator import Negotiator
from ..daemons.schedd import Schedd
from ..daemons.shadow import Shadow
from ..daemons.startd import Startd
from ..daemons.starter import Starter
from ..errors import BadInput
from . import execute, manager, submit
from .quirk import Quirk

QUIRKS: dict[str, Quirk] = dict(sorted({**submit.QUIRKS, **execute.QUIRKS, **manager.QUIRKS}.items()))


@functools.cache
def daemon_types(names: tuple[str, ...]) -> dict[str, Any]:
    for name in names:
        if name not in QUIRKS:
            raise BadInput(f"there is no quirk {name!r}; there are {', '.join(QUIRKS)}")
    chosen = [quirk.daemon for name, quirk in QUIRKS.items() if name in names]
    types = {}
    for today in Master, Collector, Negotiator, Schedd, Shadow, Startd, Starter:
        # A quirk of a class that several daemons share applies to each of them.
        old = [daemon for daemon in chosen if issubclass(today, daemon.__base__ or object)]
        types[today.kind] = type(today.__name__, (*old, today), {}) if old else today
    return types
