"""The GPUs that the saved ads of one machine's slots describe."""

from collections.abc import Iterable

from ....emulator.classads import ads
from ....emulator.classads.ads import UNDEFINED_VALUE, Ad
from ....emulator.classads.evaluation import attribute
from ....emulator.config import gpus

# A property that the ads do not give is not made up.
_UNKNOWN: Ad = dict.fromkeys(gpus.DEFAULT_CARD, UNDEFINED_VALUE)


def describes_gpus(name: str) -> bool:
    return gpus.is_property(name) or name.lower() in ("availablegpus", "assignedgpus")


def _literals(found: Ad) -> Ad:
    return {name: value for name, value in found.items() if isinstance(value, int | float | str)}


def _of_slot(slot: Ad) -> list[Ad]:
    values = {name: attribute(slot, name) for name in slot if gpus.is_property(name)}
    common = _literals({name[len(gpus.PREFIX) :]: value for name, value in values.items()})
    available, assigned = attribute(slot, "AvailableGPUs"), attribute(slot, "AssignedGPUs")
    own = [value for value in values.values() if isinstance(value, dict)]
    if not own and isinstance(available, tuple):
        own = [value for value in available if isinstance(value, dict)]
    if not own and isinstance(assigned, str):
        own = [{"Id": name} for name in assigned.replace(",", " ").split()]
    devices = []
    for found in own or [{}] * bool(common):
        device = dict(_UNKNOWN)
        for name, value in (common | _literals(found)).items():
            ads.put(device, "Id" if name.lower() == "id" else name, value)
        devices.append(device)
    return devices


def gpu_properties(slots: Iterable[Ad]) -> tuple[Ad, ...]:
    """Return the properties of each GPU once, though a partitionable slot and a dynamic slot may both
    describe it.
    """
    found: dict[object, Ad] = {}
    for slot in slots:
        for place, device in enumerate(_of_slot(slot)):
            found.setdefault(device.get("Id", place), device)
    return tuple(found.values()) or (dict(_UNKNOWN),)
