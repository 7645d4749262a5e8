"""What each event in a job's life changes in its ad. In a change, a value of None deletes the attribute."""

import functools
import math
import sys

from ... import codes
from ...classads import ads
from ...classads.ads import MARK, Ad
from ...classads.evaluation import Special, attribute, number
from ...codes import Hold
from ...config.settings import Config
from ...jobs.universes import SCHEDULER
from ...messages.claims import Reason

_HOLD = ("HoldReason", "HoldReasonCode", "HoldReasonSubCode")
_VACATE = ("VacateReason", "VacateReasonCode", "VacateReasonSubCode")
_CLAIM = ("ClaimId", "RemoteHost", "RemoteSlotID", "StartdIpAddr", "ShadowBday", "WallClockCheckpoint")
_ROUNDED = tuple(
    (name, sys.intern(f"{name}_RAW"))
    for name in ("ImageSize", "ResidentSetSize", "DiskUsage", "ExecutableSize")
)


def one_more(ad: Ad, name: str) -> Ad:
    return {name: int(number(ad.get(name))) + 1}


def _deleted(ad: Ad, names: tuple[str, ...]) -> Ad:
    return {name: None for name in names if name in ad}


def counted(ad: Ad, what: str, code: int) -> Ad:
    """Count one more in Num<what> and Num<what>ByReason, where `what` is "Holds" or "Vacates"."""
    counts = attribute(ad, f"Num{what}ByReason")
    counts = dict(counts) if isinstance(counts, dict) else {}
    name = next((reason.name for reason in Hold if reason == code), Hold.Unspecified.name)
    counts |= one_more(counts, name)
    nested = "; ".join(f"{name} = {count}" for name, count in counts.items())
    return {**one_more(ad, f"Num{what}"), f"Num{what}ByReason": f"{MARK}[ {nested} ])/"}


def status(ad: Ad, new: int, now: int) -> Ad:
    return {"JobStatus": new, "LastJobStatus": ad["JobStatus"], "EnteredCurrentStatus": now}


def held(ad: Ad, reason: Reason, now: int) -> Ad:
    change = (
        status(ad, codes.HELD, now) | counted(ad, "Holds", reason.code) | _deleted(ad, ("ReleaseReason",))
    )
    if "ReleaseReason" in ad:
        change["LastReleaseReason"] = ad["ReleaseReason"]
    return change | dict(zip(_HOLD, (ads.string(reason.text), int(reason.code), reason.subcode), strict=True))


def _no_longer_held(ad: Ad) -> Ad:
    return {"Last" + name: ad[name] for name in _HOLD if name in ad} | _deleted(ad, _HOLD)


def released(ad: Ad, reason: str, now: int) -> Ad:
    return status(ad, codes.IDLE, now) | _no_longer_held(ad) | {"ReleaseReason": ads.string(reason)}


def removed(ad: Ad, reason: str, now: int) -> Ad:
    return status(ad, codes.REMOVED, now) | _no_longer_held(ad) | {"RemoveReason": ads.string(reason)}


def reason_in(ad: Ad, kind: str) -> Reason:
    """Read <kind>Reason with its code and subcode. `kind` is "Hold", "Vacate", "Release" or "Remove"."""
    text = attribute(ad, f"{kind}Reason")
    code, subcode = (int(number(ad.get(f"{kind}Reason{part}"))) for part in ("Code", "SubCode"))
    return Reason(text if isinstance(text, str) else "", code, subcode)


def shadow_started(ad: Ad, now: int) -> Ad:
    return {
        "ShadowBday": now,
        "CurrentHosts": 1,
        **one_more(ad, "NumShadowStarts"),
        **one_more(ad, "JobRunCount"),
    }


def started(ad: Ad, slot: Ad, claim_id: str, config: Config, now: int) -> Ad:
    change = status(ad, codes.RUNNING, now) | shadow_started(ad, now) | one_more(ad, "NumJobMatches")
    change.update(
        ClaimId=claim_id,
        RemoteHost=slot["Name"],
        RemoteSlotID=slot["SlotID"],
        StartdIpAddr=slot["MyAddress"],
        LastMatchTime=now,
        JobCurrentStartDate=now,
        LastJobLeaseRenewal=now,
    )
    if "JobStartDate" in ad:
        change |= {"JobLastStartDate": ad.get("JobCurrentStartDate", now), **_deleted(ad, _VACATE)}
    else:
        change["JobStartDate"] = now
    change["ProvisionedResources"] = resources = slot["MachineResources"].replace(" Swap", "")
    for resource in resources.split():
        change[sys.intern(f"{resource}Provisioned")] = slot[resource]
    if "AssignedGPUs" in slot or "AssignedGPUs" in ad:
        change["AssignedGPUs"] = slot.get("AssignedGPUs")
    return change | _machine_attrs(ad, slot, config, now)


def started_locally(ad: Ad, now: int) -> Ad:
    """A job of the scheduler or the local universe starts. Only the latter's starter counts as a shadow."""
    change = status(ad, codes.RUNNING, now) | shadow_started(ad, now) | {"JobCurrentStartDate": now}
    if ad["JobUniverse"] == SCHEDULER:
        del change["NumShadowStarts"]
    return change | {"JobStartDate": ad.get("JobStartDate", now)}


def _system_machine_attrs(config: Config) -> list[str]:
    return config.list("SYSTEM_JOB_MACHINE_ATTRS")


def _machine_attrs(ad: Ad, slot: Ad, config: Config, now: int) -> Ad:
    names = config.derived(_system_machine_attrs)
    length = config.int("SYSTEM_JOB_MACHINE_ATTRS_HISTORY_LENGTH")
    if isinstance(own := ad.get("JobMachineAttrs"), str):
        names = [*names, *own.replace(",", " ").split()]
    length = int(number(ad.get("JobMachineAttrsHistoryLength"), length))
    change, ages = {}, range(min(length - 1, int(number(ad.get("NumJobMatches")))))
    for name in names if length > 0 else ():
        for age in ages:
            if (older := f"MachineAttr{name}{age}") in ad:
                change[f"MachineAttr{name}{age + 1}"] = ad[older]
        value = attribute(slot, name, ad, now)
        literal = not isinstance(value, (Special, tuple, dict))
        change[sys.intern(f"MachineAttr{name}0")] = value if literal else ads.UNDEFINED_VALUE
    return change


def _time_added(ad: Ad, seconds: float) -> Ad:
    weight = number(ad.get("MachineAttrSlotWeight0"), 1)
    return {
        "RemoteWallClockTime": number(ad.get("RemoteWallClockTime")) + seconds,
        "CumulativeSlotTime": number(ad.get("CumulativeSlotTime")) + weight * seconds,
    }


def last_known_time(ad: Ad) -> int:
    """Return the time up to which the queue has recorded a run whose shadow died with the last schedd."""
    return int(number(ad.get("ShadowBday")) + number(ad.get("WallClockCheckpoint")))


def reconnecting(ad: Ad, now: int) -> Ad:
    """A new shadow takes over the run. Its clock starts anew, and only the recorded time is kept."""
    kept = _time_added(ad, float(number(ad.get("WallClockCheckpoint"))))
    return kept | _deleted(ad, ("WallClockCheckpoint", *_VACATE)) | shadow_started(ad, now)


def stopped(ad: Ad, now: int) -> Ad:
    """Drop the claim's attributes, and add the run that has ended to the job's wall-clock time."""
    seconds = float(now - number(ad.get("ShadowBday"), now))
    last: Ad = {"LastRemoteWallClockTime": seconds}
    if "RemoteHost" in ad:
        last["LastRemoteHost"] = ad["RemoteHost"]
    return _deleted(ad, _CLAIM) | {"CurrentHosts": 0} | last | _time_added(ad, seconds)


def rounded(change: Ad) -> Ad:
    """Round sizes up to a quarter of their order of magnitude, as SCHEDD_ROUND_ATTR_* does by default.

    That keeps jobs in one autocluster. The exact size goes into <name>_RAW.
    """
    for name, raw in _ROUNDED:
        if name in change and type(size := change[name]) is int and size > 0:
            change[name], change[raw] = _rounded_up(size), size
    return change


@functools.lru_cache(maxsize=1024)
def _rounded_up(size: int) -> int:
    step: int = max(1, 10 ** int(math.log10(size / 5) + 1) // 4)
    return -(-size // step) * step
