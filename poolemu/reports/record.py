"""A run's journal indexed by job, with look-ups from a knob or an attribute to the line that set it."""

import copy
import functools
import posixpath
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar, cast

import trio

from ..emulator import codes, journal
from ..emulator.classads.ads import Ad
from ..emulator.config.settings import Config
from ..emulator.jobs.expansion import expanded
from ..emulator.pool import Pool
from ..emulator.spec import JobGroup, Program
from ..emulator.world.host import Host
from ..properties.checkers.expressions import A_DAEMONS_BUG
from ..properties.running.outcome import Outcome
from ..properties.running.player import open_player
from ..properties.scenarios.scenario import Configure, Violation
from .wording import clip, job_id

E = TypeVar("E", bound=journal.Event)
T = TypeVar("T")
SETBACKS = (codes.EVICTED, codes.SHADOW_EXCEPTION, codes.JOB_HELD, codes.RECONNECT_FAILED)
# A run of more messages is played again only when the user asks about one job.
_MOST_MESSAGES_REPLAYED = 300_000
# Where there are this many jobs, a message stands for more work than in a pool that mostly waits.
_MANY_JOBS, _MOST_MESSAGES_OF_MANY_JOBS = 500, 30_000

# The submit commands that set an attribute, where the command is not just the attribute's name.
_COMMANDS = {
    "out": ("output",),
    "err": ("error",),
    "iwd": ("initialdir",),
    "cmd": ("executable",),
    "userlog": ("log",),
    "jobprio": ("priority",),
    "transferinput": ("transferinputfiles",),
    "transferoutput": ("transferoutputfiles",),
    "transfercheckpoint": ("transfercheckpointfiles",),
    "jobmaxretries": ("maxretries",),
    "onexitremove": ("retryuntil", "maxretries"),
}


class Line(NamedTuple):
    """A knob or a submit command as the user wrote it. `origin` is "file:line", where there is a file."""

    name: str
    value: str
    origin: str
    default: bool = False

    @property
    def at(self) -> str:
        return f" at {self.origin}" if self.origin else ""

    @property
    def place(self) -> str:
        return self.name + self.at

    def __str__(self) -> str:
        where = f"{self.origin}: " if self.origin else "by default: " * self.default
        return f"{where}{self.name} = {clip(self.value, 200)}"


def headline(outcome: Outcome, about: str = "") -> Violation | None:
    """Return the violation to explain: one of the property `about` if there is one, and preferably one that
    names a job and is about more than a daemon's own workings, since that means most to a user.
    """

    def rank(found: Violation) -> tuple[bool, ...]:
        return found.promise() != about, not found.jobs, found.advice == A_DAEMONS_BUG

    return min(outcome.violations, key=rank, default=None)


class Span(NamedTuple):
    """A stretch of time that a job spent in one status."""

    status: int
    start: float
    end: float

    @property
    def seconds(self) -> float:
        return self.end - self.start


class Record:
    """The reports' view of a finished run. `of` returns only the events up to the second `horizon`."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome, self.scenario, self.pool = outcome, outcome.scenario, outcome.pool
        pool, self.horizon = self.pool, outcome.seconds
        self.by_job = pool.journal.events.by_job()
        self._by_kind: dict[type, list[Any]] = {}
        queued = {
            str(journal.JobName(host.name, number)): ad
            for host in pool.submit_hosts
            for number, ad in pool.latest_queue(host).items()
        }
        # Each job's last known ad, in order of submission.
        self.jobs: Mapping[str, Ad] = ChainMap(queued, cast("dict[str, Ad]", outcome.ads))

    @property
    def is_large(self) -> bool:
        """Whether `revisit` would keep the user waiting."""
        most = _MOST_MESSAGES_OF_MANY_JOBS if len(self.outcome.ads) >= _MANY_JOBS else _MOST_MESSAGES_REPLAYED
        return self.pool.network.delivered > most

    def of(self, kind: type[E], job: str = "") -> list[E]:
        events = self.by_job[job] if job else self._all(kind)
        return [event for event in events if isinstance(event, kind) and event.at <= self.horizon]

    def _all(self, kind: type[E]) -> list[E]:
        if kind not in self._by_kind:
            self._by_kind[kind] = self.pool.journal.of(kind)
        return self._by_kind[kind]

    def stream(self, kind: type[E]) -> Iterator[E]:
        """Yield what `of` returns, without keeping it. A long run has millions of some kinds of event."""
        return (event for event in self.pool.journal.events.of(kind) if event.at <= self.horizon)

    def up_to(self, at: float) -> "Record":
        """Return a view that hides the events after that second, which cannot have caused a violation
        at it."""
        earlier = copy.copy(self)
        earlier.horizon = at
        return earlier

    def logged(self, job: str, *codes: int) -> list[journal.JobEvent]:
        """Return the job's user-log events that have one of these codes."""
        return [event for event in self.of(journal.JobEvent, job) if event.code in codes]

    def spans(self, job: str) -> list[Span]:
        spans: list[Span] = []
        end = self.outcome.seconds
        for event in self.by_job[job]:
            if isinstance(event, journal.JobQueued | journal.JobStatusChanged | journal.JobLeft) and spans:
                spans[-1] = spans[-1]._replace(end=min(event.at, spans[-1].end))
            if isinstance(event, journal.JobQueued):
                spans.append(Span(event.ad["JobStatus"], event.at, end))
            elif isinstance(event, journal.JobStatusChanged):
                spans.append(Span(event.new, event.at, end))
        return spans

    def waits(self, job: str) -> list[Span]:
        """Return the stretches of time in which the job was idle."""
        idle = [span for span in self.spans(job) if span.status == codes.IDLE and span.start <= self.horizon]
        return [span._replace(end=min(span.end, self.horizon)) for span in idle]

    def revisit(self, moments: Sequence[float], look: Callable[[Pool], T]) -> list[T]:
        """Call `look` on the pool as it stood at each of those seconds, and return the results in order of
        time.

        The journal holds no slot ads and no files, so the run is played again for any moment before its end.
        """
        past = sorted({at for at in moments if at < self.outcome.seconds})
        seen: list[T] = []

        def prepare(pool: Pool) -> None:
            for at in past:
                pool.kernel.call_at(at, 0, lambda: seen.append(look(pool)))

        async def play_again() -> None:
            async with open_player(self.scenario, "memory", prepare=prepare) as player:
                for step in self.scenario.steps:
                    if step.at > past[-1]:
                        await player.advance(past[-1])
                        return
                    await player.play(step)
                await player.finish(None if self.scenario.until is None else past[-1])

        if past:
            trio.run(play_again)
        return seen + ([look(self.pool)] if len(past) < len(set(moments)) else [])

    def label(self, job: str) -> str:
        """Return the job as users name it: by its id, with its schedd's host if the pool has several."""
        return job_id(job) if len(self.pool.submit_hosts) == 1 else job

    def submit_host(self, job: str) -> Host:
        return self.pool.host(journal.JobName.parse(job).host)

    def slot_host(self, slot: str) -> Host:
        return self.pool.host(slot.rpartition("@")[2])

    def visits(self, job: str) -> list[tuple[float, Host]]:
        """Return the time and the node of each start of the job on a slot."""
        changes = self.of(journal.SlotChanged, job)
        return [(event.at, self.pool.host(event.host)) for event in changes if event.state == "Claimed/Busy"]

    def path(self, job: str, attribute: str) -> str:
        ad = self.jobs[job] | expanded(self.jobs[job])
        return posixpath.normpath(posixpath.join(ad.get("Iwd", "/"), str(ad.get(attribute, "/dev/null"))))

    def program(self, job: str) -> Program:
        programs = self.scenario.programs
        declared = programs.get(posixpath.basename(self.path(job, "Cmd")), programs.get("*", Program()))
        workload = self.scenario.workload
        return workload.program(self.jobs[job], declared) if workload else declared

    def config(self, host: Host, at: float, daemon: str = "master") -> Config:
        """Return the host's config as it stood at that second."""
        settings, origins = host.spec.settings, host.spec.origins
        for step in self.scenario.steps:
            if isinstance(step, Configure) and step.at <= at and self.pool.host(step.host) is host:
                settings, origins = settings | step.settings, origins | step.origins
        return Config(settings, origins, daemon)

    def knob(self, host: Host, name: str, at: float, daemon: str = "master") -> Line:
        config = self.config(host, at, daemon)
        return Line(name, config.raw(name) or config.text(name), config.origin(name), not config.raw(name))

    @functools.cached_property
    def _submit_arguments(self) -> dict[tuple[str, int], str]:
        """condor_submit's arguments, by schedd and cluster. A number that a crash lost is given out again."""
        return {(e.host, e.cluster): e.arguments for e in self._all(journal.ClusterGranted)}

    def group(self, job: str) -> JobGroup:
        """Return the part of a submit file that made the job."""
        cluster, proc = map(int, job_id(job).split("."))
        arguments = self._submit_arguments.get((self.submit_host(job).name, cluster), "")
        for group in self.scenario.submits.get(arguments, ()):
            proc -= group.count
            if proc < 0:
                return group
        return JobGroup({})

    def command(self, job: str, attribute: str) -> Line | None:
        """Return the submit command that set the job's attribute, or None if none did."""
        group = self.group(job)
        commands = {name.removeprefix("my.").replace("_", "").lower(): name for name in group.commands}
        wanted = attribute.replace("_", "").lower()
        for key in wanted, *_COMMANDS.get(wanted, ()):
            if name := commands.get(key):
                return Line(name, group.commands[name], group.origins.get(name, ""))
        return None

    def policy(self, event: journal.PolicyFired | journal.PolicyUndefined) -> Line:
        """Return the line that holds the policy. A name in capitals is a knob, and any other a job
        attribute."""
        written = None if event.name.isupper() or not event.job else self.command(event.job, event.name)
        if written is None:
            return Line(event.name, event.expression, event.origin)
        own = written.name.replace("_", "") == event.name.lower()
        return Line(written.name if own else event.name, event.expression, written.origin)

    def last_command(self, before: float, *names: str) -> journal.CommandRun | None:
        runs = [run for run in self.of(journal.CommandRun) if run.started_at <= before]
        return next((run for run in reversed(runs) if run.command.partition(" ")[0] in names), None)
