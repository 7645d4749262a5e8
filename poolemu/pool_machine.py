"""The search's state machine as users subclass it, which can also load its scenario from a file."""

import functools

from .loading import load_scenario
from .properties.search import machine


class PoolMachine(machine.PoolMachine):
    __doc__ = machine.PoolMachine.__doc__
    _load = staticmethod(functools.cache(load_scenario))
