"""A host's GPUs: what condor_gpu_discovery would find, how a slot shows them, and which a job may have."""

import re
from collections.abc import Sequence

from ..classads import ads, gpu_ads
from ..classads.ads import MARK, UNDEFINED_VALUE, Ad, Value
from ..classads.evaluation import evaluate, is_true
from ..errors import BadInput
from ..spec import HostSpec
from .settings import Config

PREFIX = gpu_ads.PREFIX
DEFAULT_CARD: Ad = {
    "DeviceName": "NVIDIA A100-SXM4-40GB",
    "Capability": 8.0,
    "GlobalMemoryMb": 40960,
    "DriverVersion": 12.4,
    "MaxSupportedVersion": 12040,
    "ECCEnabled": True,
}


def is_property(name: str) -> bool:
    """Whether a slot's attribute is GPUs_Capability or the like, or the ad of one GPU."""
    return name.lower().startswith(PREFIX.lower())


def is_nested(value: Value) -> bool:
    return ads.is_expr(value) and ads.unparse(value).startswith("[")


def _nested(device: Ad) -> str:
    return "[ " + "; ".join(f"{name} = {ads.unparse(value)}" for name, value in device.items()) + " ]"


def _described(spec: HostSpec, number: int, card: Ad) -> Ad:
    """One GPU's properties: `card`, overridden by the GPU's own entry, then by the host's GPUs_* ones."""
    device: Ad = {"Id": f"GPU-{number + 1:08x}", **card}
    own = spec.gpu_properties[number % len(spec.gpu_properties)] if spec.gpu_properties else {}
    for name, value in own.items():
        ads.put(device, name, value)
    for name, value in spec.attributes.items():
        if is_property(name) and not is_nested(value):
            ads.put(device, name[len(PREFIX) :], value)
    known = {name: value for name, value in device.items() if value != UNDEFINED_VALUE}
    for name, value in known.items():
        try:
            ads.parse(_nested({name: value, "Next": ""}))
        except ads.ExpressionError as error:
            raise BadInput(
                f"{spec.name}: a GPU cannot have the property {name} = {ads.unparse(value)}"
            ) from error
    return known | {"Id": str(device["Id"])}


def _discovery_options(config: Config) -> str:
    """The arguments of condor_gpu_discovery, or "" if discovery is turned off."""
    options = config.text("MACHINE_RESOURCE_INVENTORY_GPUS") or config.text("STARTD_DETECT_GPUS")
    by_default = (
        not config.raw("MACHINE_RESOURCE_INVENTORY_GPUS") and config.raw("STARTD_DETECT_GPUS") is None
    )
    return f"{options} {config.text('GPU_DISCOVERY_EXTRA')}" if by_default else options


def discover(config: Config, spec: HostSpec) -> list[Ad]:
    """Each GPU's Id and properties. A GPU that -repeat or -divide shares is listed several times."""
    if named := config.raw("MACHINE_RESOURCE_GPUS"):
        # A list of names runs no discovery, and a number gives GPUs that have no names.
        names = re.findall(r"[^\s,\"]+", named) if _is_list(named) else []
        return [_described(spec, number, {}) | {"Id": ads.string(name)} for number, name in enumerate(names)]
    options = _discovery_options(config)
    devices = [_described(spec, number, DEFAULT_CARD) for number in range(spec.gpus if options else 0)]
    sharing = re.search(r"(?<!\S)--?(repeat|divide)(?:\s+(\d{1,3}))?(?!\S)", options)
    # Saved ads list a shared GPU several times already.
    if sharing is None or len({device.get("Id") for device in devices}) < len(devices):
        return devices
    times = max(1, int(sharing[2] or 2))
    for device in devices:
        if sharing[1] == "divide" and isinstance(device.get("GlobalMemoryMb"), int):
            device["GlobalMemoryMb"] //= times
    if "-packed" in options:
        return [device for device in devices for _ in range(times)]
    return devices * times


def _is_list(text: str) -> bool:
    try:
        return not isinstance(evaluate(ads.expr(text), {}), int | float)
    except ads.ExpressionError:
        return True


def _common(devices: Sequence[Ad]) -> Ad:
    return {
        name: value
        for name, value in (devices[0] if devices else {}).items()
        if name != "Id" and all(device.get(name) == value for device in devices)
    }


def published(config: Config, devices: Sequence[Ad]) -> tuple[Ad, list[Ad]]:
    """Return the attributes for the machine's ad, and the ad of each GPU.

    With -not-nested the machine gets the properties, such as CUDACapability, and each GPU has only an Id.
    """
    if "-not-nested" not in _discovery_options(config):
        return {}, list(devices)
    flat = {f"CUDA{name}": value for name, value in _common(devices).items()}
    return flat, [{"Id": device["Id"]} for device in devices]


def slot_attributes(assigned: Sequence[Ad], free: Sequence[Ad]) -> Ad:
    """A partitionable slot is assigned its dynamic slots' GPUs too, but they are not available in it."""
    shown: Ad = {"AvailableGPUs": gpu_ads.available([str(device["Id"]) for device in free])}
    if assigned:
        shown["AssignedGPUs"] = ",".join(str(device["Id"]) for device in assigned)
    shown |= {PREFIX + name: value for name, value in _common(assigned).items()}
    for device in assigned:
        shown[gpu_ads.attribute_of(str(device["Id"]))] = f"{MARK}{_nested(device)})/"
    return shown


def meets(device: Ad, wanted: Value | None, job: Ad) -> bool:
    """Whether the GPU meets a job's RequireGPUs or a slot type's constraint. A string names one GPU."""
    if wanted is None:
        return True
    if isinstance(wanted, str) and not ads.is_expr(wanted):
        return wanted.lower() == str(device["Id"]).lower()
    return is_true(evaluate(wanted, device, job))
