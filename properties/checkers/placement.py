"""The property that a program starts only where it may, with what it asked for, and as the right user."""

import math
import posixpath
import re
from collections.abc import Iterator

from ...emulator import journal
from ...emulator.classads.ads import unparse
from ...emulator.classads.evaluation import attribute, evaluate, is_true, number, reads_clock, references
from ...emulator.daemons.core import events
from ...emulator.journal.subscriptions import only
from ...emulator.messages import claims, directory, queue
from ...emulator.world.files import ROOT
from ...emulator.world.host import Host
from ...emulator.world.network import Sent
from ...emulator.world.programs import NULL
from ..base import Property
from ..running.observer import peek, schedd_of
from .expressions import A_DAEMONS_BUG, FIXED_IN_A_SLOT

_STEADY = re.compile(
    r"Request\w+|Has\w+|Disk(Usage)?|FileSystemDomain|CondorVersion|TransferInputSizeMB", re.I
)


def _unmet_start(launch: journal.ProgramLaunched, node: Host) -> Iterator[str]:
    slot, job = launch.slot_ad, launch.ad
    start = slot.get("Start", True)
    if start is True or slot.get("Draining") or is_true(attribute(slot, "Start", job, slot["MyCurrentTime"])):
        return
    # START may read the startd's other knobs, which are not in the slot's ad, and may draw at random.
    reached = references(start, slot, job)
    hidden = any(found.value is None and node.config("startd").raw(found.name) for found in reached)
    if not hidden and "random" not in f"{start} {reached}".lower():
        yield f"START is not true there: {unparse(start)}"


def _unmet_requirements(launch: journal.ProgramLaunched) -> Iterator[str]:
    """Only requirements that read nothing which the start itself, or time, may have changed are judged."""
    job, slot = launch.ad, launch.slot_ad
    wanted = job.get("Requirements", True)
    if evaluate(wanted, job, slot, slot["MyCurrentTime"]) is not False or reads_clock(wanted, job, slot):
        return
    reached = references(wanted, job, slot)
    steady = all(FIXED_IN_A_SLOT.fullmatch(one.name) or _STEADY.fullmatch(one.name) for one in reached)
    if steady and "random" not in f"{wanted} {reached}".lower():
        yield f"its Requirements are false there: {unparse(wanted)}"


def _unmet_requests(launch: journal.ProgramLaunched, node: Host) -> Iterator[str]:
    slot = launch.slot_ad
    for resource in "Cpus", "Memory", "GPUs":
        asked = number(attribute(launch.ad, f"Request{resource}", slot, slot["MyCurrentTime"]))
        if asked > number(slot.get(resource)):
            yield f"it requests {asked:g} {resource}, and the slot has {number(slot.get(resource)):g}"
    policy = node.config("starter").text("CGROUP_MEMORY_LIMIT_POLICY").lower()
    limit_mib = {"hard": slot["Memory"], "none": math.inf}.get(policy, launch.memory_limit_mib)
    if launch.memory_limit_mib != limit_mib and node.config("starter").raw("BASE_CGROUP") is None:
        yield f"its memory limit is {launch.memory_limit_mib:g} MiB, where it should be {limit_mib:g}"


def _wrong_user(launch: journal.ProgramLaunched, node: Host, home: Host) -> Iterator[str]:
    """This is the manual's rule, worked out apart from the starter's, so that it can find a bug there."""
    config, owner, domain = node.config("starter"), launch.ad["Owner"], node.uid_domain.lower()
    trusted = config.bool("TRUST_UID_DOMAIN") or home.fqdn.lower().endswith(domain)
    if (config.raw("STARTER_ALLOW_RUNAS_OWNER") or "true").lower() not in ("true", "false"):
        return
    allowed = (
        config.expr("STARTER_ALLOW_RUNAS_OWNER") is not False and launch.ad.get("RunAsOwner") is not False
    )
    if home.uid_domain.lower() == domain and trusted and allowed:
        user = owner
        borrowed = home.users.get(owner) if config.bool("SOFT_UID_DOMAIN") else None
    else:
        user = (
            config.raw(launch.slot.partition("@")[0] + "_USER") or config.text("NOBODY_SLOT_USER") or "nobody"
        )
        borrowed = None
    # An account may go, or come back, while the input is transferred.
    uids = node.users.get(user), node.spec.users.get(user), borrowed
    if launch.uid not in uids and (user != "nobody" or "nobody" in node.users or launch.uid == ROOT):
        yield f"it runs with uid {launch.uid}, which is not that of {user}"


def _missing_files(launch: journal.ProgramLaunched, node: Host, home: Host) -> Iterator[str]:
    ad, sandboxed = launch.ad, launch.cwd == launch.scratch
    shared = node.filesystem_domain.lower() == home.filesystem_domain.lower()
    should = str(ad.get("ShouldTransferFiles", "NO")).upper()
    if sandboxed != (should == "YES" or (should == "IF_NEEDED" and not shared)):
        yield f"it starts in {launch.cwd}, which does not fit should_transfer_files = {should}"
    if ad.get("In", NULL) != NULL and launch.stdin == NULL:
        yield f"it does not get {ad['In']} as its standard input"
    for name in str(ad.get("TransferInput", "")).split(",") if sandboxed else ():
        name = name.strip()
        if name and (sent := peek(home, posixpath.join(ad["Iwd"], name))) is not None:
            found = (
                peek(node, posixpath.join(launch.cwd, path)) for path in (posixpath.basename(name), name)
            )
            if not any(file is not None for file in found):
                yield f"its input file {name}, of {sent.size:,} bytes, is not in its sandbox"


class PlacedRightly(Property, name="placed-rightly"):
    """A job starts only where START holds, with its resources and input files, and as the right user."""

    def __init__(self) -> None:
        self._asked: dict[int, claims.DrainJobs | claims.CancelDrain] = {}  # by line, until it is answered
        self._draining_since: dict[str, float] = {}  # the hosts that admit no job
        self._edited = False  # some job's requirements may have changed since it was matched

    def on_edit(self, sent: Sent[queue.EditJobs]) -> None:
        self._edited |= any(name.lower().startswith("requ") for name in sent.message.attributes)

    def on_drain(self, sent: Sent[claims.DrainJobs | claims.CancelDrain]) -> None:
        self._asked[sent.line] = sent.message

    def on_answer(self, sent: Sent[directory.Acknowledged]) -> None:
        if (asked := self._asked.pop(sent.line, None)) is not None and not sent.message.error:
            self._draining_since.pop(sent.source, None)
            config = self.pool.hosts[sent.source].config("startd")
            if (
                isinstance(asked, claims.DrainJobs)
                and asked == claims.DrainJobs(asked.how, reason=asked.reason)
                and not config.text("DEFAULT_DRAINING_START_EXPR")
            ):
                self._draining_since[sent.source] = sent.at

    def on_drained(self, event: events.DrainEnded) -> None:
        self._draining_since.pop(event.host, None)

    @only(daemon="startd")
    def on_daemon(self, event: journal.DaemonExited) -> None:
        self._draining_since.pop(event.host, None)

    def on_launch(self, event: journal.ProgramLaunched) -> None:
        observer = self.observer
        if (run := observer.placements.running.get(event.slot)) is None:
            return
        node, home = self.pool.hosts[event.host], schedd_of(event.job, self.pool)
        self.checked()
        wrongs = list(_unmet_start(event, node))
        # The first job of a dynamic slot was matched with the partitionable one.
        reused = observer.placements.slots[event.slot].activations > 1
        if (reused or not event.slot_ad.get("DynamicSlot")) and not self._edited:
            wrongs += _unmet_requirements(event)
        if run.activated_at > self._draining_since.get(event.host, math.inf):
            wrongs.append("the machine is draining")
        # A starter and a shadow keep the config with which they began.
        changed_at = max(observer.troubles.configured_at.get(host, -math.inf) for host in run.hosts)
        if changed_at < run.claimed_at:
            wrongs += *_unmet_requests(event, node), *_wrong_user(event, node, home)
            wrongs += _missing_files(event, node, home)
        if wrongs:
            message = f"Job {observer.name(event.job)} started on {event.slot}, but {wrongs[0]}."
            self.fail(message, [event.job], run.hosts, A_DAEMONS_BUG)
