"""How a machine is divided into slots, and what a dynamic slot takes from its parent."""

import math
import re
from typing import NamedTuple

from ...classads import ads
from ...classads.ads import Ad, Value
from ...classads.evaluation import Special, attribute, evaluate, is_true, number
from ...config import gpus
from ...config.settings import Config
from ...errors import BadInput
from ...spec import HostSpec

Resources = dict[str, float]  # by the attribute that advertises each; never changed in place
SWAP = "VirtualMemory"
STANDARD = ("Cpus", "Memory", "Disk", SWAP)
_BY_INITIAL = {"c": "Cpus", "r": "Memory", "m": "Memory", "d": "Disk", "s": SWAP, "v": SWAP}
_UNITS = {"Memory": 2, "Disk": 1, SWAP: 1}  # as powers of 1024
_SHARE = re.compile(r"(\d+\.?\d*|\.\d+)\s*(?:(%)|/\s*(\d+\.?\d*)|([kmgtp])i?b?)?", re.I)
# As in "GPUs = 1 : Capability > 7". It ends with its line, or where the next resource is named.
_GPU_CONSTRAINT = re.compile(r"(\bgpus\s*=[^:,\n]*):((?:[^,\n]|,(?![ \t]*\w+[ \t]*=(?![=?!])))*)", re.I)
MAX_SLOTS = 10_000


class DoesNotFit(BadInput):
    """The slots of `knob`, with those before them, need more of a resource than the machine has."""

    def __init__(self, config: Config, knob: str, resource: str, needed: float, total: float) -> None:
        super().__init__(str(config.refuse(knob, f"the slots need {needed:g} {resource}, of only {total:g}")))
        self.knob, self.resource, self.needed, self.total = knob, resource, needed, total


class SlotPlan(NamedTuple):
    type: int
    partitionable: bool
    resources: Resources
    gpu_constraint: Value | None = None  # what its GPUs must meet


def totals(config: Config, spec: HostSpec) -> Resources:
    memory = config.int("MEMORY") or spec.memory
    found: Resources = {
        "Cpus": config.int("NUM_CPUS") or spec.cpus,
        "Memory": memory - config.int("RESERVED_MEMORY"),
        "Disk": spec.disk,
        SWAP: memory * 1024,
    }
    if devices := gpus.discover(config, spec):
        found["GPUs"] = len(devices)
    for knob in sorted(config.settings):
        tag = knob.removeprefix("STARTD.").removeprefix("MACHINE_RESOURCE_")
        if (
            "MACHINE_RESOURCE_" in knob
            and tag != "NAMES"
            and not tag.startswith("INVENTORY_")
            and "." not in tag
        ):
            if not tag.isidentifier():
                raise config.refuse(knob, f"{tag!r} cannot be the name of an attribute")
            found[ads.spell({}, tag)] = _quantity(config.text(f"MACHINE_RESOURCE_{tag}"))
    return found


def _quantity(text: str) -> float:
    """Read the size of a custom resource, which is a number or a list of the devices' names."""
    try:
        value = evaluate(ads.expr(text), {})
    except ads.ExpressionError:
        value = None
    return number(value, len(re.findall(r"[^\s,]+", text)))


def _amount(text: str, name: str, total: float) -> float | None:
    """Read one amount of a slot type. None means an equal share of what is left. Raises ValueError."""
    if text.lower() in ("auto", "automatic", ""):
        return None
    if text.lower() in ("min", "minimal"):
        return 1 if name in STANDARD else 0
    if (share := _SHARE.fullmatch(text)) is None or (share[3] and not float(share[3])):
        raise ValueError(f"{text!r} is not a number, a fraction, a percentage or auto")
    amount = float(share[1])
    if share[2] or share[3]:
        amount *= total / (100 if share[2] else float(share[3]))
    elif share[4] and name in _UNITS:
        amount *= 1024 ** ("kmgtp".index(share[4].lower()) + 1 - _UNITS[name])
    return max(int(amount), name in ("Cpus", "Memory"))


def _wishes(text: str, total: Resources) -> dict[str, float | None]:
    custom = {name.lower(): name for name in total}
    shares, default = {}, "auto"
    for key, share in re.findall(r"(?:(\w+)\s*=\s*)?([^,\n=]+?)\s*(?:[,\n]|$|(?=\s\w+\s*=))", text.strip()):
        name = custom.get(key.lower()) or _BY_INITIAL.get(key[:1].lower())
        if key and name is None:
            # A share of nothing is nothing, so that one config serves machines with GPUs and without.
            if _amount(share.strip(), key, 0):
                raise ValueError(f"the machine has no resource {key!r}")
        elif name is None:
            default = share.strip()
        else:
            shares[name] = share.strip()
    return {name: _amount(shares.get(name, default), name, total[name]) for name in total}


def plan(config: Config, total: Resources) -> list[SlotPlan]:
    """Lay out the slots. Raises BadInput where HTCondor would refuse to start, or make a broken slot."""
    numbers = sorted({int(n) for knob in config.settings for n in re.findall(r"NUM_SLOTS_TYPE_(\d+)$", knob)})
    counts = {number_: count for number_ in numbers if (count := config.int(f"NUM_SLOTS_TYPE_{number_}")) > 0}
    if not counts:
        counts = {0: config.int("NUM_SLOTS", 1 if _partitionable(config, 0) else int(total["Cpus"]))}
    left = dict(total)
    constraints: dict[int, Value] = {}
    wished: list[tuple[int, dict[str, float | None]]] = []
    for kind, count in counts.items():
        knob = f"SLOT_TYPE_{kind}" if kind else "NUM_SLOTS"
        try:
            if count > MAX_SLOTS:
                raise ValueError(f"a machine can have at most {MAX_SLOTS:,} slots of a type")
            text = config.text(knob) if kind else ""
            if constraint := _GPU_CONSTRAINT.search(text):
                constraints[kind] = ads.expr(constraint[2])
            wishes = _wishes(_GPU_CONSTRAINT.sub(r"\1", text), total)
        except ValueError as error:
            raise config.refuse(knob, str(error)) from error
        for name, amount in wishes.items():
            left[name] -= (amount or 0) * count
            if left[name] < 0:
                raise DoesNotFit(config, knob, name, total[name] - left[name], total[name])
        wished += [(kind, wishes)] * count
    share = {
        name: int(left[name] // max(1, sum(wishes[name] is None for _, wishes in wished))) for name in total
    }
    plans = []
    for kind, wishes in wished:
        resources = {name: share[name] if amount is None else amount for name, amount in wishes.items()}
        if lacking := [name for name in ("Cpus", "Memory") if resources[name] < 1]:
            knob = f"NUM_SLOTS_TYPE_{kind}" if kind else "NUM_SLOTS"
            name = lacking[0]
            needed = sum(others[name] or 1 for _, others in wished)
            raise DoesNotFit(config, knob, name, needed, total[name])
        plans.append(SlotPlan(kind, _partitionable(config, kind), resources, constraints.get(kind)))
    return plans


def _partitionable(config: Config, kind: int) -> bool:
    return config.bool(f"SLOT_TYPE_{kind}_PARTITIONABLE", unset=kind == 0)


def portion(config: Config, roundings: Ad, job: Ad, slot: Ad, have: Resources, now: int) -> Resources | None:
    """Return the resources of the job's dynamic slot, or None if the job does not fit.

    The job's request is changed by `roundings`, the MODIFY_REQUEST_EXPR_* of each resource. If it then no
    longer fits, it is taken as it was, unless MUST_MODIFY_REQUEST_EXPRS forbids that.
    """
    asked: Resources = {SWAP: 0}
    for name in have:
        if name != SWAP:
            amount = attribute(job, f"Request{name}", slot, now)
            if isinstance(amount, Special) and name in ("Memory", "Disk"):
                return None
            asked[name] = math.ceil(number(amount, name == "Cpus"))
    rounded = dict(asked)
    for name, rounding in roundings.items():
        rounded[name] = int(number(evaluate(rounding, job, slot, now), asked[name]))
    must_round = is_true(evaluate(config.expr("MUST_MODIFY_REQUEST_EXPRS") or False, job, slot, now))
    for wanted in (rounded,) if must_round else (rounded, asked):
        if all(0 <= wanted[name] <= max(0, have[name]) for name in have):
            return {name: wanted[name] for name in have}
    return None
