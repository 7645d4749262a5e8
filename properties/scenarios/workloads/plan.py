"""From what a scenario or the options ask for to a scenario that has the workload."""

import glob
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Protocol

import attrs
import msgspec

from ....emulator.errors import BadInput
from ....emulator.spec import HostSpec
from ....emulator.text import count
from ....emulator.world.names import full_name
from ..scenario import Scenario
from ..workload import MAX_WORKLOAD_JOBS, Arrival, Kinds, Workload, assembled
from .history import Moment, read_history, scaled
from .made_up import Description, MadeUpUsers

_FIRST_UID = 10_001
_DEFAULT_USER = "alice"
_USUAL_DISK_KIB = 2**20  # what HTCondor's default RequestDisk gives a job with no input


@attrs.frozen(kw_only=True)
class WorkloadPlan:
    history: Sequence[Path] = ()
    start: Moment | None = None
    end: Moment | None = None
    made_up: Sequence[Description] = ()
    load: float = 1

    def __bool__(self) -> bool:
        return bool(self.history or self.made_up)


class AttributeReviewer(Protocol):
    """What a workload needs of the loader's reviewer."""

    def is_standard_attribute(self, name: str) -> bool: ...
    def add_attributes(self, names: Iterable[str]) -> None: ...


def history_files(folder: Path, name: str) -> list[Path]:
    """Return the named file, or those that the name matches as a pattern, such as `history*`."""
    matches = sorted(glob.glob(name, root_dir=folder))  # noqa: PTH207 (the pattern may be absolute)
    return [folder / match for match in ([name] if name in matches or not matches else matches)]


def with_workload(
    scenario: Scenario,
    plan: WorkloadPlan,
    reviewer: AttributeReviewer,
    note: Callable[[str], object],
    keep_epoch: bool = False,
) -> Scenario:
    """Return the scenario with the workload, its users' accounts, and jitter. Raises BadInput.

    Unless `keep_epoch`, second 0 is the date of the history's first job, so that policies see the real hours.
    """
    kinds, arrivals, epoch = Kinds(), list[Arrival](), scenario.epoch
    users = [MadeUpUsers(description, _DEFAULT_USER) for description in plan.made_up]
    if plan.history:
        history = read_history(plan.history, kinds, reviewer.is_standard_attribute, plan.start, plan.end)
        for text in history.notes:
            note(text)
        arrivals = _at_their_schedds(history.arrivals, scenario.hosts, note)
        epoch = epoch if keep_epoch else history.epoch
    repeats = Counter[str]()
    submit_hosts = [host.name for host in scenario.hosts if "submit" in host.roles]
    for description, made_up in zip(plan.made_up, users, strict=True):
        if (host := description.values.get("host")) and host not in submit_hosts:
            raise description.refuse(
                "host", f"{host!r} is not a submit host; give {' or '.join(submit_hosts)}"
            )
        name = description.values.get("user", _DEFAULT_USER)
        arrivals += made_up.arrivals(kinds, repeats[name])
        repeats[name] += 1
    if sum(len(arrival.jobs) for arrival in arrivals) * plan.load > MAX_WORKLOAD_JOBS:
        raise BadInput(f"the workload has more than the limit of {MAX_WORKLOAD_JOBS:,} jobs")
    workload = assembled(kinds.all, arrivals if plan.load == 1 else scaled(arrivals, plan.load))
    if not workload.arrivals:
        raise BadInput(f"the workload has no job, at a load of {plan.load:g}")
    if plan.made_up or plan.load != 1:
        note(f"workload: {count(workload.job_count, 'job')} of {count(len(workload.users), 'user')}")
    reviewer.add_attributes(workload.attribute_names())
    hosts = _with_accounts(scenario.hosts, workload.users)
    return attrs.evolve(scenario, hosts=hosts, workload=workload, epoch=epoch, jitter=True)


def _at_their_schedds(
    arrivals: list[Arrival], hosts: Sequence[HostSpec], note: Callable[[str], object]
) -> list[Arrival]:
    """Send each arrival to the submit host that has its schedd's name, or else to the first."""
    first, *others = (host.name for host in hosts if "submit" in host.roles)
    known = {key.lower(): name for name in others for key in (full_name(name), name)}
    schedds = {arrival.host for arrival in arrivals}
    places = {name: known.get(name) or known.get(name.partition(".")[0], "") for name in schedds}
    if len(merged := sorted(name for name, place in places.items() if name and not place)) > 1:
        note(f"history: the jobs of {len(merged)} schedds, such as {merged[0]}, are all submitted on {first}")
    return [msgspec.structs.replace(arrival, host=places[arrival.host]) for arrival in arrivals]


def _with_accounts(hosts: Sequence[HostSpec], users: Sequence[str]) -> tuple[HostSpec, ...]:
    """Give each user that the scenario does not know an account on every host that submits or runs jobs."""
    declared = {user: uid for host in hosts for user, uid in host.users.items()}
    free = max(_FIRST_UID, max(declared.values(), default=0) + 1)
    uids = {
        user: declared.get(user, uid)
        for uid, user in enumerate(users, free)
        if user not in ("root", "nobody")
    }
    new = {user: uid for user, uid in uids.items() if user not in declared}

    def accounts(host: HostSpec) -> dict[str, int]:
        added = uids if "submit" in host.roles else new if "execute" in host.roles else {}
        return host.users | added | host.users

    return tuple(attrs.evolve(host, users=accounts(host)) for host in hosts)


def disk_for_each_core(workload: Workload) -> int:
    """Return the KiB of disk that a core needs for disk never to keep one of these jobs waiting."""
    cores = [max(1, int(dict(kind).get("request_cpus", 1))) for kind in workload.kinds]
    jobs = (job for arrival in workload.arrivals for job in arrival.jobs)
    return max(math.ceil((job.request_disk or _USUAL_DISK_KIB) / cores[job.kind]) for job in jobs)
