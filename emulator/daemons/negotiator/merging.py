"""ALLOW_PSLOT_PREEMPTION: making room in a partitionable slot by preempting several of its dynamic slots."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ...classads.ads import Ad
from ...classads.evaluation import attribute, matches, number
from .kinds import holder_of, retires
from .matching import Way

_TOTAL = "TotalSlot"


class Merger(NamedTuple):
    slot: Ad  # the partitionable slot, as it would be with the victims' resources
    victims: tuple[str, ...]  # the names of the dynamic slots
    way: Way


def families(slots: Mapping[str, Ad]) -> dict[str, list[Ad]]:
    """The dynamic slots of each partitionable slot, by its name, in the order in which they are preempted."""
    found: dict[str, list[Ad]] = {}
    for name, slot in slots.items():
        if slot.get("DynamicSlot") is True:
            label, _, machine = name.partition("@")
            found.setdefault(f"{label.rpartition('_')[0]}@{machine}", []).append(slot)
    for children in found.values():
        children.sort(key=lambda slot: (number(slot.get("CurrentRank")), number(slot.get("DSlotId"))))
    return found


def merge(
    job: Ad, parent: Ad, children: Sequence[Ad], submitter: str, gives_way: Callable[[Ad], bool], now: int
) -> Merger | None:
    """Take dynamic slots until the job fits, or return None if it never does.

    A dynamic slot can be taken if the machine ranks the job above the slot's own. If it ranks them alike,
    the slot must be another submitter's, and `gives_way` must allow it.
    """
    rank = number(attribute(parent, "Rank", job, now))
    resources = [name.removeprefix(_TOTAL) for name in parent if name.startswith(_TOTAL)]
    slot, victims, way = dict(parent), [], Way.RANK
    for child in children:
        current = number(child.get("CurrentRank"))
        if current > rank or retires(child) or child.get("State") == "Preempting":
            continue
        if current == rank:
            if holder_of(child) == submitter or not gives_way(child):
                continue
            way = Way.PRIORITY
        victims.append(child["Name"])
        slot.update(
            {name: number(slot[name]) + number(child.get(name)) for name in resources if name in slot}
        )
        if matches(job, slot, now):
            return Merger(slot | {"RemoteUser": "various_dSlot_users"}, tuple(victims), way)
    return None
