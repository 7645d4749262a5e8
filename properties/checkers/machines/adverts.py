"""The property that each update that a startd sends is true, whole and on time."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ....emulator.classads import ads
from ....emulator.classads.evaluation import evaluate, number
from ....emulator.journal import JobName
from ...base import Property
from ...running.troubles import DELAYS
from ..expressions import MOVES_IN_A_RUN
from ..lapses import lapse
from . import policy
from .moves import HAMPERS
from .records import (
    DRAINED,
    KILLING,
    MATCHED,
    VACATING,
    AdsSent,
    Claim,
    Machine,
    MachineStirs,
    Slot,
    StartdAnswers,
)
from .tracker import Startds

_DELAY_S = 1  # after which a startd tells the collector of a change
_LOAD_WINDOW_S = 60
_RECENT_S = 960, 1200  # the least and the most that the Recent* statistics cover
_OF_A_JOB = (
    "JobId",
    "GlobalJobId",
    "JobStart",
    "TotalJobRunTime",
    "TotalJobSuspendTime",
    "ImageSize",
    "CpusUsage",
)
_OF_A_CLAIM = ("RemoteUser", "RemoteOwner", "ClientMachine", "AccountingGroup", "ConcurrencyLimits")


class _Between(NamedTuple):
    least: float
    most: float

    def __str__(self) -> str:
        return f"from {self.least:g} to {self.most:g}"


_Truths = Iterator[tuple[str, object]]  # attributes, each with its value or its range; None is undefined


def _of_claims(machine: Machine, slot: Slot) -> _Truths:
    if (claim := slot.claim) is None:
        yield from dict.fromkeys(_OF_A_CLAIM).items()
        yield from {"CurrentRank": 0, "AcceptedWhileDraining": False}.items()
    else:
        job = claim.request.job
        yield from {"RemoteUser": job["User"], "RemoteOwner": job["User"]}.items()
        yield "AcceptedWhileDraining", claim.in_drain
        yield "ClientMachine", machine.host.names.find(claim.schedd).fqdn
        if (
            isinstance(group := job.get("AccountingGroup"), str)
            and not ads.is_expr(group)
            and "RemoteGroup" in job
        ):
            yield "RemoteGroup", job["RemoteGroup"]
        limits = job.get("ConcurrencyLimits")
        if claim.activations < 2 and isinstance(limits, str) and not ads.is_expr(limits):
            yield "ConcurrencyLimits", limits.lower()
        if claim.rank is not None:
            yield "CurrentRank", claim.rank
    heir = slot.waiting[-1] if slot.waiting else None
    yield "PreemptingUser", heir and heir.ad["User"]
    if heir is None or heir.rank is not None:
        yield "PreemptingRank", heir and heir.rank


def _of_state(machine: Machine, slot: Slot) -> _Truths:
    """What is true of every slot after any update, since each change of these is sent."""
    drain, job, offset_s = machine.drain, slot.job, machine.host.offset_s
    yield from zip(("State", "Activity"), slot.state.split("/"), strict=True)
    yield "EnteredCurrentState", int(slot.state_since + offset_s)
    yield "EnteredCurrentActivity", int(slot.since + offset_s)
    if slot.parent is None or slot.size["Cpus"]:  # a dynamic slot that has been merged is about to go
        yield from slot.size.items()
    yield from _of_claims(machine, slot)
    closed = (
        machine.stopping
        or slot.state in (MATCHED, VACATING, KILLING, DRAINED)
        or (drain and not drain.admits)
    )
    if bool(closed) != (slot.ad["Requirements"] is False):
        yield "Requirements", False if closed else "START"
    yield "Draining", drain and True
    yield "DrainReason", drain and ads.string(drain.request.reason)
    yield "DrainingRequestId", drain and str(machine.drains)
    if slot.ad.get("PartitionableSlot"):
        children = [other for other in machine.slots.values() if other.parent is slot]
        if children or "NumDynamicSlots" in slot.ad:
            yield "NumDynamicSlots", len(children)
        yield "TotalSlotCpus", sum(one.size["Cpus"] for one in (slot, *children))
    if job is None:
        yield from dict.fromkeys(_OF_A_JOB).items()
        return
    yield from {"JobId": JobName.parse(job.name).id, "GlobalJobId": job.ad["GlobalJobId"]}.items()
    yield "JobStart", int(job.began_at + offset_s)
    for name in machine.config.list("STARTD_JOB_ATTRS") if job.began_at > machine.changed_at else ():
        if name in job.ad and not MOVES_IN_A_RUN.search(name):
            yield name, job.ad[name]


def _of_config(machine: Machine, slot: Slot, earlier: set[str]) -> _Truths:
    """`earlier` names the attributes that the config or a cron job has given any slot of the machine."""
    own = policy.own_attributes(machine, slot)
    yield from own.items()
    if all(machine.printed.values()):
        yield from dict.fromkeys(name for name in earlier if ads.find(own, name) is None).items()
    earlier.update(own)
    for name, knob in policy.ADVERTISED.items():
        if (value := policy.setting(machine, slot, knob)) is not None and not (
            name == "Start" and machine.drain
        ):
            yield name, value
    if machine.drain and machine.drain.start is not None and slot.parent is None:
        yield "Start", machine.drain.start


def _of_time(machine: Machine, slot: Slot, at: float) -> _Truths:
    """What is true of a slot that the update names."""
    host, job, now = machine.host, slot.job, machine.host.time()
    yield from {
        "MyCurrentTime": now,
        "ClockMin": now % 86400 // 60,
        "ClockDay": (now // 86400 - 3) % 7,
    }.items()
    if (left_s := policy.retirement_left_s(machine, slot, at)) is not None:
        yield "RetirementTimeRemaining", int(min(left_s, 2**31 - 1))
    if job is not None:
        yield "TotalJobRunTime", job.age_s(at)
        if stopped_s := math.floor(at) - math.floor(job.began_at) - job.age_s(at):
            yield "TotalJobSuspendTime", stopped_s
    for device in "Keyboard", "Console":
        if slot.number <= machine.config.int(f"SLOTS_CONNECTED_TO_{device.upper()}"):
            yield f"{device}Idle", 0 if host.owner_loads else int(at - host.keyboard_used_at)
        else:
            idle_s = at - machine.started_at + machine.config.int("DISCONNECTED_KEYBOARD_IDLE_BOOST")
            yield f"{device}Idle", _Between(idle_s - 1, idle_s + 1)
    for name in "JobStarts", "JobPreemptions", "JobRankPreemptions", "JobUserPrioPreemptions":
        times, unsure = machine.counts.get(name, []), len(machine.counts.get("?", [])) * name.endswith("ions")
        if not (times or unsure):
            yield name, 0
            continue
        least, most = (sum(time > at - span_s for time in times) for span_s in _RECENT_S)
        yield name, _Between(len(times), len(times) + unsure)
        yield f"Recent{name}", _Between(least, most + unsure)
    if "LoadAvg" not in host.spec.attributes:
        for whose in "", "Total":
            load = number(slot.ad.get(f"{whose}CondorLoadAvg")) + sum(host.owner_loads)
            yield f"{whose}LoadAvg", _Between(load - 0.01, load + 0.01)
    # A program that is to vacate is continued, though its slot may stay suspended.
    stopped = job is not None and job.running_since is None and job.soft_at == math.inf
    resting_since = slot.vacant_since if job is None else slot.since if stopped else at
    if at > resting_since + _LOAD_WINDOW_S + 1:
        yield "CondorLoadAvg", 0
    for name in machine.config.list("STARTD_LATCH_EXPRS"):
        if type(value := evaluate(slot.ad.get(name, ""), slot.ad, now=now)) in (int, bool):
            yield f"{name}Value", int(value)


def _of_drain_costs(machine: Machine, at: float) -> _Truths:
    """A drain would cost each job's work so far, and what the job does until it must be gone."""
    if not machine.drains:
        yield from dict.fromkeys(("TotalMachineDrainingBadput", "TotalMachineDrainingUnclaimedTime")).items()
    ends_s, badput = {"Graceful": 0.0, "Quick": 0.0}, {"Graceful": 0.0, "Quick": 0.0}
    for slot in machine.slots.values():
        if (job := slot.job) is not None:
            left_s, vacate_s = (
                policy.retirement_left_s(machine, slot, at),
                policy.vacate_s(machine, slot, job, at),
            )
            if left_s is None or vacate_s is None or left_s > 2**24:
                return
            for speed, stays_s in ("Graceful", max(left_s, vacate_s)), ("Quick", vacate_s):
                ends_s[speed] = max(ends_s[speed], stays_s)
                badput[speed] += slot.size["Cpus"] * (job.age_s(at) + stays_s)
    for speed in ends_s:
        yield f"ExpectedMachine{speed}DrainingBadput", int(min(badput[speed], 2**31 - 1))
        if any(slot.job for slot in machine.slots.values()):
            yield (
                f"ExpectedMachine{speed}DrainingCompletion",
                int(min(machine.host.time() + ends_s[speed], 2**31 - 1)),
            )


class StartdUpdatesTrue(Property, name="startd-updates-true", small=True):
    """A startd sends each change within a second and all ads at each interval, and all of it is true."""

    _needs = (Startds,)

    def __init__(self) -> None:
        self._sent_at: dict[Machine, tuple[float, float]] = {}  # the last update, and the last of all slots
        self._given: dict[Machine, set[str]] = {}
        self._judged_at: dict[Machine, float] = {}
        self._counted: set[Claim] = set()
        self._reported: set[Machine] = set()

    def on_update(self, event: AdsSent) -> None:
        machine, at = event.machine, event.at
        self.checked()
        whole = len(event.named) == len(machine.slots)
        self._sent_at[machine] = at, at if whole else self._sent_at.get(machine, (at, at))[1]
        if event.known != machine.slots.keys():
            names = ", ".join(sorted(event.known ^ machine.slots.keys()))
            self._broken(machine, f"has not told the collector of the coming or going of {names}")
            return
        # Once nothing has happened for a while, each update is like the last.
        news_at, judged_at = (
            max(machine.moved_at, machine.changed_at),
            self._judged_at.get(machine, -math.inf),
        )
        if news_at + _LOAD_WINDOW_S + 1 < judged_at and at < judged_at + _RECENT_S[1]:
            return
        self._judged_at[machine] = at
        costs, given = list(_of_drain_costs(machine, at)), self._given.setdefault(machine, set())
        for name, slot in machine.slots.items():
            truths = list(_of_state(machine, slot))
            if name in event.named:
                truths += *_of_config(machine, slot, given), *_of_time(machine, slot, at), *costs
                truths += self._of_load(slot, at)
            for attribute, truth in truths:
                if slot.ad.get(attribute) != truth:
                    self._compare(machine, slot, attribute, truth)
        self._judge_gpus(machine)

    def _compare(self, machine: Machine, slot: Slot, name: str, truth: object) -> None:
        shown = slot.ad.get(name)
        if isinstance(truth, _Between) and truth.least <= number(shown) <= truth.most:
            return
        if (spelt := ads.find(slot.ad, name)) is not None and slot.ad[spelt] == truth:
            return
        # A starter that waits for its shadow neither stops its program nor tells of its end.
        if name == "CondorLoadAvg" and (job := slot.job):
            hosts = machine.host.name, job.submit_host
            if self.exempt(self.observer.troubles.find(hosts, job.began_at, DELAYS)):
                return
        knobs = machine.config.settings
        declared = any(
            name.lower() in knobs[knob].lower() for knob in knobs if knob.endswith(("_ATTRS", "_EXPRS"))
        )
        printed = name.lower() in machine.cron_names and name not in self._given[machine]
        overridden = (declared and name not in self._given[machine]) or printed
        if not overridden and ads.find(machine.host.spec.attributes, name) is None:
            values = ("undefined" if one is None else one for one in (shown, truth))
            self._broken(machine, "advertised {} with {} = {}, and not {}".format(slot.name, name, *values))

    def _of_load(self, slot: Slot, at: float) -> _Truths:
        """A program that has kept its cores busy for a minute shows in full in the load."""
        run = self.observer.placements.running.get(slot.name)
        if run and run.stopped_at is not None and at > run.stopped_at:
            yield "CpusUsage", 0
        steady = run and not run.stopped_s(at) and at > run.launch.at + _LOAD_WINDOW_S + 1
        if run and steady and run.due < math.inf and isinstance(cores := slot.ad.get("CpusUsage"), float):
            yield "CondorLoadAvg", _Between(cores - 0.02, cores + 0.02)

    def _judge_gpus(self, machine: Machine) -> None:
        for slot in machine.slots.values():
            if (
                "AvailableGPUs" in slot.ad
                and "GPUs" in slot.size
                and (slot.parent is None or slot.size["Cpus"])
            ):
                count = str(slot.ad["AvailableGPUs"]).count("GPUs_")
                if count != slot.size["GPUs"]:
                    self._broken(
                        machine, f"shows {count} AvailableGPUs in {slot.name}, of {slot.size['GPUs']:g}"
                    )

    def on_stir(self, event: MachineStirs) -> None:
        machine, now = event.machine, event.at
        for slot in machine.slots.values():
            self._count_preemptions(machine, slot)
        sent_at, whole_at = self._sent_at.get(machine, (machine.started_at, machine.started_at))
        if sent_at < machine.moved_at < now - _DELAY_S - 0.01:
            self._broken(
                machine, f"has not told the collector of a change for {now - machine.moved_at:.0f} s"
            )
        elif now > max(whole_at + machine.config.interval("UPDATE_INTERVAL"), machine.changed_at) + 1:
            self._broken(machine, f"has not sent all its ads for {now - whole_at:.0f} s")

    def _count_preemptions(self, machine: Machine, slot: Slot) -> None:
        """Count the preempting claims that were let wait, as "?" if their kind is not known."""
        for claim in slot.waiting:
            if claim not in self._counted and slot.claim is not None:
                self._counted.add(claim)
                kinds = ["?"]
                if claim.rank is not None and slot.claim.rank is not None:
                    better = claim.rank > slot.claim.rank
                    kinds = ["JobPreemptions", "JobRankPreemptions" if better else "JobUserPrioPreemptions"]
                for kind in kinds:
                    machine.counts.setdefault(kind, []).append(claim.asked_at)

    def on_answer(self, event: StartdAnswers) -> None:
        """A claim that preempts an idle one is granted at once."""
        for slot in event.machine.slots.values():
            granted = slot.claim and slot.claim.line == event.line and slot.claim not in self._counted
            if granted and slot.told("claim-ended", event.at):
                event.machine.counts.setdefault("?", []).append(event.at)

    def finish(self) -> None:
        self.observer.shared(Startds).stir_all()

    def _broken(self, machine: Machine, what: str) -> None:
        if machine not in self._reported:
            self._reported.add(machine)
            host = machine.host.name
            lapse(self, f"The startd on {host} {what}.", [host], machine.started_at, harms=HAMPERS)
