"""What can be done to a pool: the plugin interface, and one module for each family of faults."""

from . import (  # noqa: F401 (they register their faults)
    access,
    daemons,
    force_hold,
    hosts,
    network,
    programs,
    stop_job,
    unreliable,
)
from .base import FAULTS, Fault, build
from .events import FaultBegan, FaultHealed, FaultTookEffect
from .injector import Injector

__all__ = ["FAULTS", "Fault", "FaultBegan", "FaultHealed", "FaultTookEffect", "Injector", "build"]
