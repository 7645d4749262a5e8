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
    from .emulator.world.network import Sent
    from .emulator.world.programs import Launch, Mishap
    from .emulator.world.rules import Envelope, Fate
    from .faults import Fault
    from .faults.aim import MESSAGE_NAMES
    from .live import LivePool
    from .pool_machine import PoolMachine
    from .properties import Property, PropertyBroken

__all__ = [
    "MESSAGE_NAMES",
    "AsyncPool",
    "BadInput",
    "CommandRun",
    "Envelope",
    "Fate",
    "Fault",
    "JobEvent",
    "JobLeft",
    "JobQueued",
    "JobStatusChanged",
    "Launch",
    "LivePool",
    "Mishap",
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
    "Envelope": "emulator.world.rules",
    "Fate": "emulator.world.rules",
    "Launch": "emulator.world.programs",
    "MESSAGE_NAMES": "faults.aim",
    "Mishap": "emulator.world.programs",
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
