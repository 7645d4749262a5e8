"""What a machine's config asks of one slot, worked out from outside the startd.

An expression is evaluated only if everything that it reads is known exactly. Otherwise the result is None.
"""

import math
import re
from typing import Any

from ....emulator.classads import ads
from ....emulator.classads.ads import Ad, Value
from ....emulator.classads.evaluation import NO_AD, evaluate, is_true, number, references
from ....emulator.config import cron
from ....emulator.config.settings import Config
from ..expressions import MOVES_IN_A_RUN
from .records import Job, Machine, Slot

ADVERTISED = {
    "Start": "START",
    "Rank": "RANK",
    "MaxJobRetirementTime": "MAXJOBRETIREMENTTIME",
    "MachineMaxVacateTime": "MACHINEMAXVACATETIME",
}
# What a slot's ad keeps for as long as its startd lives.
_STEADY = re.compile(
    r"Machine|Slot(Type)?ID|(Total|Detected)(Cpus|Memory|Disk|GPUs)|Arch|OpSys\w*|Has(FileTransfer|Docker|Self)\w*"
    r"|CondorVersion|(FileSystem|Uid)Domain",
    re.I,
)
# What the startd may write over an attribute of STARTD_ATTRS.
_STARTDS_OWN = re.compile(
    r"Name|State|Activity|Start|Rank|Requirements|Cpus|Memory|Disk|.*GPUs.*|.*Size|.*Usage|.*Idle|.*LoadAvg|.*Time"
    r"|(Total|Slot|Job|Recent|Remote|Preempting|Current|Entered|Clock|Drain|Health|Num|Client|Nice|Last).*",
    re.I,
)


def setting(machine: Machine, slot: Slot, knob: str) -> Value | None:
    """Return a knob's expression for this slot. That of its type comes first."""
    key = knob, (slot.parent or slot).ad.get("SlotTypeID")
    if key not in machine.memo:
        typed = f"SLOT_TYPE_{key[1]}_{knob}"
        machine.memo[key] = machine.config.expr(typed if machine.config.raw(typed) else knob)
    value: Value | None = machine.memo[key]
    return value


def own_attributes(machine: Machine, slot: Slot) -> Ad:
    """Return the slot's attributes from STARTD_ATTRS and from cron jobs, as far as they are known."""
    if (key := ("own", slot.number)) not in machine.memo:
        machine.memo[key] = _own_attributes(machine, slot)
    found: Ad = machine.memo[key]
    return found


def _own_attributes(machine: Machine, slot: Slot) -> Ad:
    config = machine.config
    prefixes = f"SLOT{slot.number}_", f"SLOT_TYPE_{(slot.parent or slot).ad.get('SlotTypeID')}_", ""
    found: Ad = {}
    for name in (
        " ".join(config.raw(f"{one}STARTD_ATTRS") or "" for one in prefixes).replace(",", " ").split()
    ):
        text = next(filter(None, (config.raw(prefix + name) for prefix in prefixes)), "")
        if text and name.lower() not in machine.cron_names:
            ads.put(found, name, ads.expr(text))
    jobs = cron.cron_jobs(config) if machine.printed else []
    for job in jobs:
        printed = machine.printed.get(job.name, {})
        rivals = {
            name.lower() for other in machine.printed.values() if other is not printed for name in other
        }
        if (not job.slots or slot.number in job.slots) and printed.get("SlotID", slot.number) == slot.number:
            found |= {name: value for name, value in printed.items() if name.lower() not in rivals}
    return {name: value for name, value in found.items() if not _STARTDS_OWN.fullmatch(name)}


def _known(machine: Machine, slot: Slot, at: float) -> Ad:
    """Return the slot's attributes that are known at that second of its present activity."""
    offset_s, job = machine.host.offset_s, slot.job
    state, _, activity = slot.state.partition("/")
    known: Ad = {
        **slot.size,
        "Name": slot.name,
        "State": state,
        "Activity": activity,
        "EnteredCurrentState": int(slot.state_since + offset_s),
        "EnteredCurrentActivity": int(slot.since + offset_s),
    }
    if job is not None:
        known |= {"JobStart": int(job.began_at + offset_s), "TotalJobRunTime": job.age_s(at)}
        if stopped_s := math.floor(at) - math.floor(job.began_at) - job.age_s(at):
            known["TotalJobSuspendTime"] = stopped_s
    for name, knob in ADVERTISED.items():
        if (value := setting(machine, slot, knob)) is not None:
            known[name] = value
    if machine.drain is not None and machine.drain.start is not None:
        known["Start"] = machine.drain.start
    if machine.cron_names:
        known = {name: value for name, value in known.items() if name.lower() not in machine.cron_names}
    return known | own_attributes(machine, slot)


def result(machine: Machine, slot: Slot, value: Value, job: Ad, at: float, of_job: bool = False) -> Any:
    """Evaluate an expression of the slot, or of the job, at a second of the slot's present activity."""
    if not (sent := (slot.parent or slot).ad):
        return None
    if not ads.is_expr(value):
        return value
    known = _known(machine, slot, at)
    view = (slot.ad or sent) | known
    my, target = (job, view) if of_job else (view, job)
    has_run = slot.claim is not None and slot.claim.activations > 0 and job is slot.claim.ad
    reached = references(value, my, target)
    for found in reached:
        if found.in_target == of_job:
            steady = _STEADY.fullmatch(found.name) and found.name.lower() not in machine.cron_names
            if found.value is None or not (found.name in known or steady):
                return None
            if found.name.endswith("Domain") and machine.changed_at > machine.started_at:
                return None
        elif MOVES_IN_A_RUN.search(found.name) and found.name != "TransferInputSizeMB":
            if has_run or (found.value is None and slot.job is not None):
                return None
        elif found.value is None and of_job:
            return None  # the slot may have gained it since its ad was sent
    texts = (one for one in (value, *(found.value for found in reached)) if type(one) is str)
    if any("random" in text.lower() for text in texts):
        return None
    return evaluate(value, my, target, at + machine.host.offset_s)


def _is_owner(config: Config) -> Value | None:
    """A slot type can have its own only under the name ISOWNER."""
    return config.expr("IS_OWNER")


def ask(machine: Machine, slot: Slot, knob: str, at: float, job: Ad | None = None) -> bool | None:
    """Return whether one of the startd's conditions is true. By default it sees the ad of the claim's job."""
    if not (slot.parent or slot).ad or (knob == "IS_OWNER" and setting(machine, slot, "ISOWNER") is not None):
        return None
    job = job if job is not None else slot.claim.ad if slot.claim else NO_AD
    if (
        knob not in ("IS_OWNER", "WANT_HOLD")
        and (value := setting(machine, slot, f"{knob}_VANILLA")) is not None
    ):
        found = result(machine, slot, value, job, at)
        if found is None or isinstance(found, int | float):
            return None if found is None else is_true(found)
    value = machine.config.derived(_is_owner) if knob == "IS_OWNER" else setting(machine, slot, knob)
    found = False if value is None else result(machine, slot, value, job, at)
    return None if found is None else is_true(found)


def amount(machine: Machine, slot: Slot, name: str, job: Ad, at: float) -> float | None:
    """Return Rank, MaxJobRetirementTime or MachineMaxVacateTime for the job."""
    value = setting(machine, slot, ADVERTISED[name])
    found = None if name.lower() in machine.cron_names else result(machine, slot, value or 0, job, at)
    return None if found is None else number(found)


def starts(machine: Machine, slot: Slot, job: Ad, at: float) -> Any:
    """Return what START gives for the job, which during a drain may be the drain's own."""
    drain = machine.drain
    value = drain.start if drain is not None and drain.start is not None else setting(machine, slot, "START")
    return None if value is None or "start" in machine.cron_names else result(machine, slot, value, job, at)


def retirement_left_s(machine: Machine, slot: Slot, at: float) -> float | None:
    """A job may only shorten its retirement. A peaceful shutdown lifts the machine's limit."""
    if (job := slot.job) is None:
        return 0
    if (allowed_s := amount(machine, slot, "MaxJobRetirementTime", job.ad, at)) is None:
        return None
    if job.peaceful and allowed_s != -1:
        allowed_s = math.inf
    if "MaxJobRetirementTime" in job.ad:
        if (own := result(machine, slot, job.ad["MaxJobRetirementTime"], job.ad, at, of_job=True)) is None:
            return None
        allowed_s = min(allowed_s, number(own, allowed_s))
    return max(0, allowed_s - job.age_s(at))


def vacate_s(machine: Machine, slot: Slot, job: Job, at: float) -> float | None:
    """A job may ask for more time to vacate than the machine gives only out of its retirement time."""
    wanted = job.ad.get("JobMaxVacateTime", job.ad.get("KillSigTimeout"))
    if wanted is None or job.pledged_vacate_s is None:
        return job.pledged_vacate_s
    wanted_s, left_s = (
        result(machine, slot, wanted, job.ad, at, of_job=True),
        retirement_left_s(machine, slot, at),
    )
    if wanted_s is None or left_s is None:
        return None
    return min(number(wanted_s), max(job.pledged_vacate_s, left_s))


def drain_left_s(machine: Machine, at: float) -> float | None:
    """Return the longest retirement that a job from before a graceful drain has left."""
    if machine.drain is None or machine.drain.request.how != "graceful":
        return 0
    earlier = [slot for slot in machine.slots.values() if slot.claim and not slot.claim.in_drain]
    lefts = [retirement_left_s(machine, slot, at) for slot in earlier]
    return None if None in lefts else max(filter(None, lefts), default=0)


def until_eviction_s(machine: Machine, slot: Slot, job: Job, at: float) -> float | None:
    """Return in how many seconds a retiring job must begin to vacate, so as to be gone in time."""
    left_s = retirement_left_s(machine, slot, at)
    if left_s and machine.drain is not None and slot.claim is not None:
        admitted = slot.claim.in_drain or starts(machine, slot, job.ad, at)
        left_s = None if admitted is None else drain_left_s(machine, at) if is_true(admitted) else left_s
    if not left_s:
        return left_s
    return None if (needed_s := vacate_s(machine, slot, job, at)) is None else left_s - needed_s


def worklife_left_s(machine: Machine, slot: Slot, at: float) -> float | None:
    """Return for how long the claim may still take a job. Its first job is always taken."""
    claim, value = slot.claim, setting(machine, slot, "CLAIM_WORKLIFE")
    if claim is None or not claim.activations or value is None:
        return math.inf
    if (found := result(machine, slot, value, NO_AD, at)) is None:
        return None
    return math.inf if number(found, -1) < 0 else number(found) + 1 - (at - claim.began_at)
