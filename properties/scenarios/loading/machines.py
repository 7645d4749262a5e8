"""Reading execute hosts from the saved output of `condor_status -long`."""

import re
from collections.abc import Iterator
from pathlib import Path

import attrs

from ....emulator.classads import ads
from ....emulator.classads.ads import Ad
from ....emulator.config.languages.limits import MAX_CPUS, MAX_DOCUMENT_BYTES, MAX_HOSTS
from ....emulator.config.languages.statements import BOM, read_text
from ....emulator.errors import BadInput
from ....emulator.spec import DOMAIN, HostSpec
from .parts import HOST_NAME
from .review import Reviewer
from .saved_gpus import describes_gpus, gpu_properties

_LINE = re.compile(r"\s*([A-Za-z_][\w.]*)\s*=\s*(\S.*?)\s*")
# What the startd works out from its config, its claims and its resources. The rest describes the machine.
_OF_THE_MOMENT = re.compile(
    r"""(Total|Child|Recent|Monitor|Daemon|Update|Last|Entered|Expected|Detected|Remote|Job|Num|Slot|Authenticat
    |Preempting|Draining|Assigned|Available|Current|Client|Claim|Activation|Clock|Address|My|Machine|Start|Offline
    |Hibernat|Retirement|Condor(?!Version|Platform)|Public|Acct|Accounting|Global|Concurrency|Original|Cpus|Memory
    |Disk|GPUs|Resident|Image|Executable|Proportional|Block|Network|Scratch|CpuBusy|CpuIs|Accepted|Pslot)\w*
    |Name|State|Activity|Rank|Requirements|WithinResourceLimits|TargetType|PartitionableSlot|DynamicSlot|DSlotId
    |UidDomain|FileSystemDomain|MaxJobRetirementTime|LoadAvg|KeyboardIdle|ConsoleIdle|VirtualMemory|TimeToLive|NiceUser|IsValid\w*""",
    re.I | re.X,
)
# Statistics and resources, which HTCondor names after whatever it counts.
_FAMILIES = re.compile(
    r"""(Total|Child|Recent|Monitor|DaemonCore|Updates|Detected|Assigned|Available|Authenticat|GPUs|Slot\d+_|Offline
    |JobBusyTime|JobDuration|Expected|Remote|Claim|Activation|Address|Condor)\w*""",
    re.I | re.X,
)


def _describes_machine(name: str, reviewer: Reviewer) -> bool:
    """Return whether the attribute is a lasting fact about the machine, and not one that the startd works
    out.

    A site's own attribute, such as StartJobs or ScratchIsHealthy, may begin as one of HTCondor's does, so the
    name must also be one that HTCondor knows.
    """
    known = reviewer.is_standard_attribute(name)
    return not (_OF_THE_MOMENT.fullmatch(name) and (known or _FAMILIES.fullmatch(name)))


def _slot_ads(path: Path) -> Iterator[tuple[int, dict[str, tuple[str, str]]]]:
    """Yield the line on which each ad starts, and its attributes as written, keyed by lower-case name."""
    text = read_text(path, str(path), MAX_DOCUMENT_BYTES).removeprefix(BOM)
    first, ad = 0, dict[str, tuple[str, str]]()
    for number, line in enumerate([*text.split("\n"), ""], 1):
        if found := _LINE.fullmatch(line):
            first = first if ad else number
            ad[found[1].lower()] = found[1], found[2]
        elif line.strip() and not line.lstrip().startswith("#"):
            raise BadInput(
                f"{path}:{number}: is not `Name = value`; save the output of `condor_status -long`"
            )
        elif ad and not line.strip():
            yield first, ad
            ad = {}


def _host(origin: str, name: str, ad: Ad, reviewer: Reviewer) -> HostSpec:
    def amount(*names: str, default: int | None = None, most: int = 2**60) -> int:
        value = next((ad[key] for name in names if (key := ads.find(ad, name))), default)
        if not isinstance(value, int | float) or not (default is None) <= value <= most:
            raise BadInput(f"{origin}: this ad has no usable {names[0]}; the file may be cut short")
        return int(value)

    address = re.match(r"<([\d.]+):", str(ad.get(ads.spell(ad, "MyAddress"))))
    short = name.removesuffix(f".{DOMAIN}")
    return HostSpec(
        name if "." in short else short,
        ("execute",),
        address=address[1] if address else "",
        cpus=amount("TotalCpus", "Cpus", most=MAX_CPUS),
        memory=amount("TotalMemory", "Memory"),
        disk=amount("TotalDisk", "Disk", default=HostSpec("", ()).disk),
        gpus=amount("TotalGPUs", "GPUs", default=0, most=MAX_CPUS),
        attributes={
            ads.spell({}, key): value for key, value in ad.items() if _describes_machine(key, reviewer)
        },
    )


def read_machines(path: Path, reviewer: Reviewer) -> list[HostSpec]:
    """Return one host for each Machine in the file, with its total resources and descriptive attributes.

    Its policy comes from the config.
    """
    hosts: dict[str, HostSpec] = {}
    gpus: dict[str, list[Ad]] = {}  # what each of a host's slots says of its GPUs
    for line, written in _slot_ads(path):
        name = written.get("machine", ("", ""))[1].strip('"')
        if not HOST_NAME.fullmatch(name):
            raise BadInput(f"{path}:{line}: this ad has no host name in Machine; the file may be cut short")
        # A dynamic slot's ad also holds attributes of its job.
        whole = name.lower() not in hosts or "partitionableslot" in written
        try:
            ad = {key: ads.expr(text) for key, text in written.values() if whole or describes_gpus(key)}
        except ads.ExpressionError as error:
            raise BadInput(f"{path}:{line}: in the ad that starts here, {error}") from error
        gpus.setdefault(name.lower(), []).append({key: ad[key] for key in ad if describes_gpus(key)})
        if whole:
            hosts[name.lower()] = _host(f"{path}:{line}", name, ad, reviewer)
        if len(hosts) > MAX_HOSTS:
            raise BadInput(f"{path}:{line}: more than the limit of {MAX_HOSTS:,} hosts")
    if not hosts:
        raise BadInput(f"{path}: holds no ads; save the output of `condor_status -long`")
    return [
        attrs.evolve(host, gpu_properties=gpu_properties(gpus[name])[: host.gpus]) if host.gpus else host
        for name, host in hosts.items()
    ]
