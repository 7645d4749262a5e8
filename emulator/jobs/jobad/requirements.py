"""The clauses that condor_submit adds to a job's Requirements, unless the user's own already cover them."""

from collections.abc import Iterator

from ...classads import ads
from ...classads.ads import Ad, Value
from ...classads.evaluation import UNDEFINED, attribute, references
from ...config.settings import Config
from ..universes import runs_on_submit_host
from . import containers
from .commands import SubmitError, expression
from .transfer import URL, listed, remaps

_OPSYS = ("opsys", "opsysandver", "opsyslongname", "opsysshortname", "opsysname", "opsyslegacy")
_STANDARD_REQUESTS = ("RequestCpus", "RequestDisk", "RequestMemory")
_SAME_FILES = "(TARGET.FileSystemDomain == MY.FileSystemDomain)"


def requirements(written: str, ad: Ad, config: Config, arch: str, opsys: str) -> Value:
    appended = config.text("APPEND_REQ_VANILLA") * (not runs_on_submit_host(ad))
    appended = appended or config.text("APPEND_REQUIREMENTS")
    clauses = [f"({text})" for text in (written, appended) if text]
    own = " && ".join(clauses)
    reached = references(expression("Requirements", own or "true", "requirements"), {"RequestMemory": 0})
    named = {reference.name.lower() for reference in reached}
    if "requirements" in named:
        raise SubmitError(
            f"Requirements = {own}\nIs Circular. Did you intend to use $(Requirements) ?", "requirements"
        )
    if "arch" not in named:
        clauses.append(f'(TARGET.Arch == "{arch}")')
    if runtime := list(containers.clauses(ad)):
        clauses += runtime
    elif named.isdisjoint(_OPSYS):
        clauses.append(f'(TARGET.OpSys == "{opsys}")')
    clauses += _resources(ad, named)
    any_resource = config.bool("SUBMIT_GENERATE_CUSTOM_RESOURCE_REQUIREMENTS")
    clauses += _custom_resources(ad, named, any_resource)
    if not runs_on_submit_host(ad):
        clauses += _files(ad, named)
    if ad.get("WantFTOnCheckpoint") is True and "hasselfcheckpointtransfers" not in named:
        clauses.append("TARGET.HasSelfCheckpointTransfers")
    if type(ad.get("CUDAVersion")) is int:
        clauses.append("CUDAVersion <= TARGET.CUDAMaxSupportedVersion")
    return expression("Requirements", " && ".join(clauses), "requirements")


def _may_exceed(ad: Ad, name: str, least: int) -> bool:
    return name in ad and (isinstance(ad[name], str) or ad[name] > least)


def _resources(ad: Ad, named: set[str]) -> Iterator[str]:
    if "disk" in named:
        if "RequestDisk" in ad:
            yield "(TARGET.Disk >= RequestDisk)"
    elif "RequestDisk" not in ad:
        yield "(TARGET.Disk >= DiskUsage)"
    elif _may_exceed(ad, "RequestDisk", 0):
        yield '(versionGE(split(TARGET.CondorVersion)[1],"25.12.0") || (TARGET.Disk >= RequestDisk))'
    if _may_exceed(ad, "RequestMemory", 1):
        yield "(TARGET.Memory >= RequestMemory)"
    if "cpus" not in named and _may_exceed(ad, "RequestCpus", 1):
        yield "(TARGET.Cpus >= RequestCpus)"


def _custom_resources(ad: Ad, named: set[str], any_resource: bool) -> Iterator[str]:
    requests = (name for name in ad if name[:7].lower() == "request" and name not in _STANDARD_REQUESTS)
    for name in sorted(requests, key=str.lower):
        tag = name[7:]
        if len(tag) < 2 or tag[0] == "_" or tag.lower() in named or not (any_resource or tag == "GPUs"):
            continue
        amount = attribute(ad, name)
        if amount is UNDEFINED or (type(amount) in (int, float) and amount > 0):
            counted = tag == "GPUs" and "RequireGPUs" in ad
            have = "countMatches(MY.RequireGPUs,TARGET.AvailableGPUs)" if counted else f"TARGET.{tag}"
            yield f"({have} >= {name})"
        elif isinstance(amount, str) and amount:
            yield f"regexp({name},TARGET.{tag})"


def _files(ad: Ad, named: set[str]) -> Iterator[str]:
    should = str(ad["ShouldTransferFiles"]).upper()
    if should == "NO":
        if "filesystemdomain" not in named:
            yield _SAME_FILES
    elif named.isdisjoint(("hasfiletransfer", "hasjobtransferplugins")):
        needs = ["TARGET.HasFileTransfer"]
        on_success = ad.get("WhenToTransferOutput") == "ON_SUCCESS"
        if on_success or ad.get("PreserveRelativePaths") is True or "TransferCheckpoint" in ad:
            needs.append('versioncmp(split(TARGET.CondorVersion)[1],"8.9.7") >= 0')
        if "hasfiletransferpluginmethods" not in named:
            needs += (
                f"stringListIMember({ads.quote(scheme)},TARGET.HasFileTransferPluginMethods)"
                for scheme in _url_schemes(ad)
            )
        transfers = f"({' && '.join(needs)})"
        either = should == "IF_NEEDED" and "filesystemdomain" not in named
        yield f"({_SAME_FILES} || {transfers})" if either else transfers


def _url_schemes(ad: Ad) -> list[str]:
    names = (
        *listed(str(ad.get("TransferInput", ""))),
        *remaps(str(ad.get("TransferOutputRemaps", ""))).values(),
    )
    return sorted({url[1].rpartition("+")[2] for name in names if (url := URL.match(name))})
