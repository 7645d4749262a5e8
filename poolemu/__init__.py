"""An emulator of an HTCondor pool for fault-injection testing.

The names in `__all__` are the public interface. Each is imported when it is first used, so that the command
line and the pytest plugin start quickly.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .async_pool import AsyncPool
    from .emulator.errors import BadInput
    from .emulator.journal import (
        CommandRun,
        JobEvent,
        JobLeft,
        JobQueued,
        JobStatusChanged,
        ProgramExited,
        ProgramStarted,
        SlotChanged,
    )
    from .emulator.pool import Pool
    from .emulator.world.network import Fate, Sent
    from .faults import Fault
    from .live import LivePool
    from .pool_machine import PoolMachine
    from .properties import Property, PropertyBroken

__all__ = [
    "AsyncPool",
    "BadInput",
    "CommandRun",
    "Fate",
    "Fault",
    "JobEvent",
    "JobLeft",
    "JobQueued",
    "JobStatusChanged",
    "LivePool",
    "Pool",
    "PoolMachine",
    "ProgramExited",
    "ProgramStarted",
    "Property",
    "PropertyBroken",
    "Sent",
    "SlotChanged",
]

_HOMES = dict.fromkeys(__all__, "emulator.journal") | {
    "AsyncPool": "async_pool",
    "BadInput": "emulator.errors",
    "Fate": "emulator.world.network",
    "Sent": "emulator.world.network",
    "Fault": "faults",
    "LivePool": "live",
    "Pool": "emulator.pool",
    "PoolMachine": "pool_machine",
    "Property": "properties",
    "PropertyBroken": "properties",
}

if not TYPE_CHECKING:  # so that a type checker still reports a misspelt name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'poolemu' has no attribute {name!r}; it has: {', '.join(__all__)}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
