"""Job ads that another program built, such as the Python bindings: checking that the model can run them."""

from ... import codes
from ...classads import ads
from ...classads.ads import Ad
from ..universes import ON_SUBMIT_HOST, VANILLA
from .build import NEW_JOB, difference
from .unmodelled import left_out

_UNIVERSE_NAMES = {9: "grid", 10: "java", 11: "parallel", 13: "vm"}
_SET_BY_SCHEDD = ("ClusterId", "ProcId", "GlobalJobId", "Owner", "User", "ClaimId")
_DEFAULTS: Ad = (
    NEW_JOB | dict.fromkeys(("In", "Out", "Err"), "/dev/null") | {"Requirements": True, "Rank": 0.0}
)
_DEFAULTS |= {"RequestCpus": 1, "RequestMemory": 1, "RequestDisk": 1, "ImageSize": 0, "DiskUsage": 0}
_PATHS = "Cmd Iwd In Out Err UserLog DAGManNodesLog TransferInput TransferOutput TransferOutputRemaps".split()
_INTEGERS = "JobStatus JobUniverse QDate EnteredCurrentStatus HoldReasonCode TotalSubmitProcs".split()
# Every real submit sets these, although the submit commands of the same name are not modelled.
_ALWAYS_SET = ("DiskUsage",)


class UnusableAd(ValueError):
    """The model cannot run this job. The text says why."""


def vetted(sent: Ad) -> Ad:
    """Return the ad as the schedd should get it. Raises UnusableAd.

    An attribute that is undefined is left out, because that is how a client takes one away from one job.
    """
    ad = _DEFAULTS | {
        name: value
        for name, value in sent.items()
        if value != ads.UNDEFINED_VALUE and name not in _SET_BY_SCHEDD
    }
    for name in "Cmd", "Iwd", "QDate":
        if name not in ad:
            raise UnusableAd(f"the job has no {name}")
    for name in _PATHS:
        if type(ad.get(name, "")) is not str or ads.is_expr(ad.get(name)):
            raise UnusableAd(f"poolemu needs the job's {name} to be a string")
    for name in _INTEGERS:
        if type(ad.get(name, 0)) is not int:
            raise UnusableAd(f"poolemu needs the job's {name} to be an integer")
    if not ad["Iwd"].startswith("/"):
        raise UnusableAd(f"the job's Iwd is not an absolute path: {ad['Iwd']}")
    if (universe := ad["JobUniverse"]) not in (VANILLA, *ON_SUBMIT_HOST):
        raise UnusableAd(f"poolemu does not have the universe {_UNIVERSE_NAMES.get(universe, universe)}")
    if ad["JobStatus"] not in (codes.IDLE, codes.HELD):
        raise UnusableAd(f"a new job must be idle or held, not of JobStatus {ad['JobStatus']}")
    if ad["JobStatus"] == codes.HELD:
        ad = {"HoldReason": "", "HoldReasonCode": codes.Hold.SubmittedOnHold.value} | ad
    return {"EnteredCurrentStatus": ad["QDate"]} | ad


def factored(cluster: int, jobs: list[Ad]) -> tuple[Ad, list[Ad]]:
    """Return the ad that all of a cluster's jobs share, and for each job what it adds or changes."""
    shared = {name: value for name, value in jobs[0].items() if all(name in ad for ad in jobs)}
    return shared | {"ClusterId": cluster}, [difference(shared, ad) for ad in jobs]


def not_modelled(ad: Ad) -> list[str]:
    """Return a warning for each attribute that a real pool would act on, and the model does not."""
    return [
        f"the job's {name} has no effect, because poolemu does not model {feature}"
        for name, value in ad.items()
        if name not in _ALWAYS_SET and value is not False and (feature := left_out(f"my.{name}", str(value)))
    ]
