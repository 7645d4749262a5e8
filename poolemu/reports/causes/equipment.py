"""The GPUs that a made-up node would need to run a job, and the cores, memory and disk that go with them."""

import math
from typing import Any, NamedTuple

import attrs

from ...emulator.classads import ads
from ...emulator.classads.ads import Ad
from ...emulator.classads.evaluation import attribute, number
from ...emulator.classads.supplying import Condition, Supplied, Supplier
from ...emulator.config import gpus
from ...emulator.config.languages.limits import MAX_CPUS
from ...emulator.config.settings import Config
from ...emulator.jobs.jobad.commands import COMMANDS
from ...emulator.jobs.jobad.gpus import BOUNDS
from ...emulator.spec import HostSpec
from ...lint import catalog
from ...properties.scenarios.loading.attributes import merged
from ..record import Line, Record

_KIB_A_GIB = 2**20


class Equipment(NamedTuple):
    slot: Ad  # with the GPUs
    larger: HostSpec | None = None  # the enlarged node, if the present one is too small
    card: tuple[Supplied, ...] = ()  # GPUs_* attributes


def may_differ(spec: HostSpec, name: str) -> bool:
    """Return whether a GPUs_* attribute comes only from the default card, so the site's real GPUs may
    differ."""
    return gpus.is_property(name) and not spec.gpu_properties and not ads.find(spec.attributes, name)


def equip(job: Ad, spec: HostSpec, config: Config, slot: Ad, now: float) -> Equipment:
    """Return the slot as it would be with the GPUs that the job asks for.

    The slot is unchanged if the job requests no GPU, or if no GPU could meet its requirements.
    """
    asked = {
        name: math.ceil(number(attribute(job, f"Request{name}", slot, now)))
        for name in ("Cpus", "Memory", "GPUs", "Disk")
    }
    if not 0 < asked["GPUs"] <= MAX_CPUS or asked["Cpus"] > MAX_CPUS:
        return Equipment(slot)
    lacking: dict[str, Any] = {
        name.lower(): amount for name, amount in asked.items() if amount > getattr(spec, name.lower())
    }
    if lacking and spec.gpu_properties:
        return Equipment(slot)  # a machine from --machines is real, so it is not enlarged
    larger = attrs.evolve(spec, **lacking)
    devices = gpus.discover(config, larger)
    card = _card(job, spec, devices[0], now) if devices else None
    if card is None or not (lacking or card):
        return Equipment(slot)
    changed = attrs.evolve(larger, attributes=merged(spec.attributes, {one.name: one.value for one in card}))
    flat, devices = gpus.published(config, gpus.discover(config, changed))
    amounts = {name: amount for name, amount in asked.items() if name.lower() in lacking}
    imagined = flat | slot | amounts | gpus.slot_attributes(devices, devices)
    return Equipment(imagined, larger if lacking else None, card)


def _card(job: Ad, spec: HostSpec, device: Ad, now: float) -> tuple[Supplied, ...] | None:
    def choose(clause: Condition, name: str, in_job: bool) -> bool | None:
        misspelt = not ads.find(device, name) and catalog.nearest(name, list(gpus.DEFAULT_CARD))
        return None if misspelt or ads.find(job, name) or not may_differ(spec, gpus.PREFIX + name) else False

    wanted = job.get("RequireGPUs")
    if gpus.meets(device, wanted, job) or wanted is None:
        return ()
    given = Supplier(job, device, now, choose).solve([Condition(ads.unparse(wanted))])
    return None if given is None else tuple(one._replace(name=gpus.PREFIX + one.name) for one in given)


def gpu_command(record: Record, job: str, clause: str) -> Line | None:
    """Return the submit command behind a clause of the job's RequireGPUs, or None for any other clause."""
    if clause not in ads.unparse(record.jobs[job].get("RequireGPUs", "")):
        return None
    bound = next((name for name, _, _ in BOUNDS if COMMANDS[name].attribute in clause), "require_gpus")
    return record.command(job, bound) or record.command(job, COMMANDS[bound].attribute)


def nodes_option(spec: HostSpec) -> str:
    """Return the --nodes option for one node that is at least as large as this one."""
    disk = f"x{-(-spec.disk // _KIB_A_GIB)}G" if spec.disk > HostSpec("", ()).disk else ""
    return f"--nodes 1x{spec.cpus}x{-(-spec.memory // 1024)}Gx{spec.gpus}{disk}"
