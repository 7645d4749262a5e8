"""A workload: many jobs that arrive over time, each with its own length, memory and exit status.

It comes from a history or is made up (`workloads/`), and a trace holds it whole. A job is one small record.
Its submit commands and its program are made from that record only when they are needed.
"""

import functools
import hashlib
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import attrs
import msgspec

from ...emulator.classads.ads import Ad
from ...emulator.spec import JobGroup, Program, Submission

MAX_WORKLOAD_JOBS = 2_000_000  # a trace of that many is still within the limit on a trace's size
EXECUTABLE = "workload-job"
SUBMIT_COMMAND = "condor_submit -terse workload.sub"  # how each arrival shows in the journal
ARRIVAL_ATTRIBUTE = "WorkloadArrival"  # with ProcId, it leads from a job's ad to its record
_MEMORY_STEPS = 4  # an assumption: a history records only the peak

Commands = tuple[tuple[str, str], ...]  # submit commands, as in a JobGroup


class Job(msgspec.Struct, frozen=True, order=True, array_like=True, gc=False):
    kind: int  # an index into the workload's `kinds`
    request_memory: int  # MiB; 0 leaves it to the pool's default
    request_disk: int  # KiB; 0 leaves it to the pool's default
    seconds: float
    memory: int  # MiB at its peak
    cpu: float  # the cores that it keeps busy; negative for those that it requests
    status: int  # its exit code, or minus the signal that it dies of


class Arrival(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One condor_submit, which makes one cluster."""

    at: float
    user: str
    jobs: tuple[Job, ...]
    host: str = ""  # by default the first submit host


@attrs.frozen(repr=False, slots=False)
class Workload:
    kinds: tuple[Commands, ...]  # the submit commands that jobs share: group, cores, custom attributes...
    arrivals: tuple[Arrival, ...]  # in order of time

    def __repr__(self) -> str:
        digest = hashlib.sha256(msgspec.msgpack.encode((self.kinds, self.arrivals))).hexdigest()
        return f"<Workload of {self.job_count} jobs, {digest[:16]}>"

    @functools.cached_property
    def job_count(self) -> int:
        return sum(len(arrival.jobs) for arrival in self.arrivals)

    @property
    def users(self) -> list[str]:
        return sorted({arrival.user for arrival in self.arrivals})

    def attribute_names(self) -> Iterator[str]:
        """Yield the names of the attributes that the jobs have beside HTCondor's own."""
        for key in dict.fromkeys(key for kind in self.kinds for key, _ in kind):
            if key.startswith("my."):
                yield key[3:]
            elif key.startswith("request_"):
                yield f"Request{key.removeprefix('request_')}"

    def submission(self, number: int) -> Submission:
        """Return what the arrival of that number submits."""
        groups = []
        runs = itertools.groupby(
            self.arrivals[number].jobs, lambda job: (job.kind, job.request_memory, job.request_disk)
        )
        for (kind, memory, disk), alike in runs:
            commands = {"executable": EXECUTABLE, **dict(self.kinds[kind])}
            commands |= {"request_memory": f"{memory}M"} if memory else {}
            commands |= {"request_disk": f"{disk}K"} if disk else {}
            commands[f"my.{ARRIVAL_ATTRIBUTE}"] = str(number)
            groups.append(JobGroup(commands, sum(1 for _ in alike)))
        return tuple(groups)

    def excerpt(self, first: int, most: int, longest_gap_s: float) -> "Workload":
        """Return up to `most` jobs from arrival `first` on, moved to second 0 and with long pauses cut."""
        arrivals: list[Arrival] = []
        for number in range(first, len(self.arrivals)):
            if most <= 0:
                break
            arrival = self.arrivals[number]
            gap_s = min(longest_gap_s, arrival.at - self.arrivals[number - 1].at)
            at = round(arrivals[-1].at + gap_s, 3) if arrivals else 0.0
            arrivals.append(Arrival(at, arrival.user, arrival.jobs[:most], arrival.host))
            most -= len(arrival.jobs)
        return assembled(self.kinds, arrivals)

    def arrival_of(self, ad: Ad) -> int | None:
        """Return the number of the arrival that submitted the job, or None if it is not of this workload."""
        number = ad.get(ARRIVAL_ATTRIBUTE)
        if type(number) is not int or not 0 <= number < len(self.arrivals):
            return None
        return number if ad["ProcId"] < len(self.arrivals[number].jobs) else None

    def program(self, ad: Ad, declared: Program) -> Program:
        """Return the declared program with the job's own length, memory, CPU and end."""
        if (number := self.arrival_of(ad)) is None:
            return declared
        job: Job = self.arrivals[number].jobs[ad["ProcId"]]
        return attrs.evolve(
            declared,
            seconds=job.seconds,
            memory=job.memory,
            memory_ramp=math.floor(job.seconds / 2),
            memory_steps=_MEMORY_STEPS,
            cpu=None if job.cpu < 0 else job.cpu,
            exit_code=max(0, job.status),
            signal=max(0, -job.status),
        )


class Kinds:
    """Numbers the distinct sets of submit commands, and keeps each set and each command once."""

    def __init__(self) -> None:
        self._numbers: dict[Commands, int] = {}
        self._commands: dict[tuple[str, str], tuple[str, str]] = {}
        self.all: list[Commands] = []

    def number(self, commands: dict[str, str]) -> int:
        kind = tuple(sorted(commands.items()))
        if kind not in self._numbers:
            kind = tuple(self._commands.setdefault(command, command) for command in kind)
            self._numbers[kind] = len(self.all)
            self.all.append(kind)
        return self._numbers[kind]


def assembled(kinds: Sequence[Commands], arrivals: Iterable[Arrival]) -> Workload:
    """Return the arrivals as a workload, in order of time, with only the kinds that they use.

    Kinds are numbered anew in order of use, so that the order of the input files leaves no mark.
    """
    numbers: dict[int, int] = {}

    def renumbered(job: Job) -> Job:
        return msgspec.structs.replace(job, kind=numbers.setdefault(job.kind, len(numbers)))

    ordered = tuple(
        msgspec.structs.replace(arrival, jobs=tuple(map(renumbered, arrival.jobs)))
        for arrival in sorted(arrivals, key=lambda arrival: arrival.at)
    )
    return Workload(tuple(kinds[old] for old in numbers), ordered)
