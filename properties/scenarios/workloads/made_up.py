"""Made-up users, whose jobs are drawn from the distributions that a scenario or an option gives.

The draws depend on the description alone, and not on the scenario's seed, so that runs with different seeds
or configs meet the same jobs.
"""

import math
import random
import shlex
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from ....emulator.classads import ads
from ....emulator.classads.ads import Ad
from ....emulator.errors import BadInput
from ....emulator.spec import Program
from ....faults.registry import did_you_mean
from ..workload import MAX_WORKLOAD_JOBS, Arrival, Job, Kinds
from . import quantities
from .quantities import Draw
from .recorded import ACCOUNT

T = TypeVar("T")
KEYS = """
    user users group host jobs rate start for batch cpus gpus request_memory time memory cpu fail seed
""".split()
_MOST_USERS = 100_000


class Description(NamedTuple):
    """One `--workload` option or `[[workload]]` table."""

    values: Mapping[str, str]
    attributes: Ad
    refuse: Callable[[str, str], BadInput]  # given a key and a reason, makes the error that names its place

    def read(self, key: str, parse: Callable[[str], T], default: T) -> T:
        if key not in self.values:
            return default
        try:
            return parse(self.values[key].strip())
        except ValueError as error:
            raise self.refuse(key, f"`{key}` must be {error}, not {self.values[key][:60]!r}") from error

    def draws(self, key: str, quantity: quantities.Quantity, whole: bool = False) -> Draw | None:
        return self.read(key, lambda text: quantities.distribution(text, quantity, whole), None)


def from_option(text: str, read_attributes: Callable[[list[str]], Ad]) -> Description:
    """Read words such as `user=alice rate=20/h +Project=x`. Raises BadInput."""

    def refuse(_key: str, why: str) -> BadInput:
        return BadInput(f"--workload {shlex.quote(text)}: {why}")

    values: dict[str, str] = {}
    words = text.split()
    for word in (word for word in words if not word.startswith("+")):
        key, equals, value = word.partition("=")
        key = key.lower().replace("-", "_")
        if not (equals and value):
            raise refuse(key, f"write KEY=VALUE with no spaces, as in user=alice rate=20/h, not {word!r}")
        if key not in KEYS:
            raise refuse(key, f"unknown key `{key}`; {did_you_mean(key, KEYS)}")
        if values.setdefault(key, value) != value:
            raise refuse(key, f"`{key}` is given twice; repeat --workload for another user")
    return Description(values, read_attributes([word for word in words if word.startswith("+")]), refuse)


def _name(text: str) -> str:
    if not ACCOUNT.fullmatch(text) or text in ("root", "nobody"):
        raise ValueError("a plain name, of letters, digits, dots and hyphens")
    return text


def _count(most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isascii() and text.isdigit() and len(text) < 12 and 1 <= int(text) <= most):
            raise ValueError(f"a whole number from 1 to {most:,}")
        return int(text)

    return parse


class MadeUpUsers:
    """Users who submit alike. The constructor checks the description, and raises BadInput."""

    def __init__(self, description: Description, default_user: str) -> None:
        read, draws = description.read, description.draws
        self._description = description
        name, count = read("user", _name, default_user), read("users", _count(_MOST_USERS), 0)
        self._users = [f"{name}{number}" for number in range(1, count + 1)] or [name]
        self._commands = {f"my.{key}": ads.unparse(value) for key, value in description.attributes.items()}
        self._commands |= {"accounting_group": group} if (group := read("group", _name, "")) else {}
        self._rate = read("rate", quantities.rate, math.inf)
        self._start_s, self._span_s = (
            read("start", quantities.seconds, 0.0),
            read("for", quantities.seconds, math.inf),
        )
        self._jobs = read("jobs", _count(MAX_WORKLOAD_JOBS), 0)
        self._batch = draws("batch", quantities.number, whole=True)
        self._cpus, self._gpus = (draws(key, quantities.number, whole=True) for key in ("cpus", "gpus"))
        self._request_memory, self._memory = (
            draws(key, quantities.mebibytes) for key in ("request_memory", "memory")
        )
        self._time, self._cpu = draws("time", quantities.seconds), draws("cpu", quantities.number)
        self._fail = read("fail", quantities.share, 0.0)
        if self._jobs and self._span_s < math.inf and self._rate == math.inf:
            self._rate, self._span_s = self._jobs / max(1, self._span_s), math.inf
        if not self._jobs and math.inf in (self._rate, self._span_s):
            raise description.refuse("rate", "say how many jobs come: give `jobs`, or both `rate` and `for`")
        if len(self._users) * min(self._jobs or math.inf, self._rate * self._span_s) > MAX_WORKLOAD_JOBS:
            raise description.refuse("rate", f"that is more than the limit of {MAX_WORKLOAD_JOBS:,} jobs")

    def arrivals(self, kinds: Kinds, repeat: int) -> Iterator[Arrival]:
        """`repeat` counts the earlier descriptions of the same user, so that each draws other numbers."""
        seed = self._description.values.get("seed", "0")
        for user in self._users:
            # Arrival times have a source of their own, so that they stay when only the jobs are changed.
            times, sizes = (random.Random(f"{seed} {repeat} {user} {part}") for part in ("times", "sizes"))
            for at, count in self._batches(times):
                jobs = self._batch_of(count, sizes, kinds)
                yield Arrival(float(round(at, 3)), user, jobs, self._description.values.get("host", ""))

    def _batches(self, source: random.Random) -> Iterator[tuple[float, int]]:
        """Yield the time and size of each submission. Gaps are exponential, and longer after large ones."""
        at, left = self._start_s, self._jobs or MAX_WORKLOAD_JOBS
        while left and at < self._start_s + self._span_s:
            usual = left if self._rate == math.inf else 1
            count = min(left, max(1, round(self._batch(source))) if self._batch else usual)
            yield at, count
            at, left = at + source.expovariate(1) * count / self._rate, left - count

    def _batch_of(self, count: int, source: random.Random, kinds: Kinds) -> tuple[Job, ...]:
        """The jobs of one submission share their requests, and differ in what they do."""
        commands = dict(self._commands)
        if self._cpus:
            commands["request_cpus"] = str(max(1, round(self._cpus(source))))
        if self._gpus and (gpus := round(self._gpus(source))):
            commands["request_gpus"] = str(gpus)
        kind, plain = kinds.number(commands), Program()
        request = math.ceil(self._request_memory(source)) if self._request_memory else 0
        jobs = []
        for _ in range(count):
            seconds = round(self._time(source), 3) if self._time else float(plain.seconds)
            memory = math.ceil(self._memory(source)) if self._memory else plain.memory
            cpu = round(self._cpu(source), 4) if self._cpu else -1.0
            jobs.append(Job(kind, request, 0, seconds, memory, cpu, int(source.random() < self._fail)))
        if self._memory and not self._request_memory:  # the user asks for enough
            request = max(job.memory for job in jobs)
            return tuple(Job(kind, request, 0, job.seconds, job.memory, job.cpu, job.status) for job in jobs)
        return tuple(jobs)
