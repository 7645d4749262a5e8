"""How a slot's ad names its GPUs. Each GPU is a nested ad, and AvailableGPUs lists the free ones."""

import re
from collections.abc import Sequence

from .ads import MARK, Ad

PREFIX = "GPUs_"


def attribute_of(identifier: str) -> str:
    """The name of the attribute that holds the ad of the GPU with this Id."""
    return PREFIX + re.sub(r"\W+", "_", identifier, flags=re.A)


def available(identifiers: Sequence[str]) -> str:
    """The value of AvailableGPUs when the GPUs with these Ids are free."""
    return f"{MARK}{{ {','.join(map(attribute_of, identifiers))} }})/"


def all_available(slot: Ad) -> Ad:
    """The attributes that change in a partitionable slot's ad when its GPUs are all free."""
    assigned = slot.get("AssignedGPUs")
    return {"AvailableGPUs": available(assigned.split(","))} if isinstance(assigned, str) else {}
