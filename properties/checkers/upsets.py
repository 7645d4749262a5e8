"""When a step-by-step property stops judging a host."""

from collections.abc import Collection

from ...faults import FAULTS
from ..base import Property
from ..running.troubles import Trouble

# What these do to a daemon can be told exactly. Any other fault may delay, lose or misdate a single step.
_FOLLOWED = "kill-daemon", "partition", "permission-denied", "owner-returns", "node-join"


def upset(checker: Property, hosts: Collection[str]) -> Trouble | None:
    """Return a fault that has touched these hosts, and after which their steps cannot be followed exactly."""
    faults = (
        one for one in checker.observer.troubles.all if one.name in FAULTS and one.name not in _FOLLOWED
    )
    return next((one for one in faults if one.touches(hosts)), None)
