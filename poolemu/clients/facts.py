"""What a client did to a live pool. `poolemu exec` collects these facts, and the search judges them."""

from collections import Counter
from typing import Literal

import msgspec

from ..emulator import codes, journal
from ..emulator.classads.ads import Ad
from ..emulator.classads.evaluation import attribute, number
from ..emulator.jobs.universes import runs_on_submit_host
from ..emulator.pool import Pool
from ..emulator.world.rules import Envelope
from ..faults import FaultTookEffect

JobState = Literal["idle", "running", "held", "removed", "completed", "failed"]
_STATES: dict[int, JobState] = {codes.IDLE: "idle", codes.HELD: "held", codes.REMOVED: "removed"}
_RECOVERY = (
    ("schedd", "JOB_DEFAULT_LEASE_DURATION"),
    ("collector", "CLASSAD_LIFETIME"),
    ("negotiator", "NEGOTIATOR_INTERVAL"),
    ("schedd", "SCHEDD_INTERVAL"),
)


class Exchanged(msgspec.Struct):
    """A message to or from the client."""

    name: str
    nth: int  # as a fault counts: among all messages of this name to or from the client's host
    daemon_host: str
    is_request: bool
    after_faults: int  # how many faults had taken effect when it was sent


class Job(msgspec.Struct):
    id: str
    schedd_host: str
    command: str  # its executable and arguments
    setting: str  # its folder, streams and input files
    on_submit_host: bool
    lease_s: float
    after_faults: int
    state: JobState = "idle"  # "completed" means with exit code 0
    ended: bool = False  # the schedd has recorded how it ended
    host: str = ""  # where it first ran
    started_at: float = 0

    @property
    def is_queued(self) -> bool:
        return self.state in ("idle", "running", "held")


class Effect(msgspec.Struct):
    fault: str
    what: str


class Facts(msgspec.Struct):
    host: str = ""  # where the client runs
    recovery_s: float = 0  # the pool's seconds in which its timers get over a crash
    messages: list[Exchanged] = []
    jobs: list[Job] = []
    effects: list[Effect] = []
    setbacks: int = 0  # holds and evictions
    story: list[str] = []  # what happened, in order, for a person to read


def _words(ad: Ad, *names: str) -> str:
    values = (attribute(ad, name) for name in names)
    return " ".join(value for value in values if isinstance(value, str) and value)


class Witness:
    """Fills in `facts` while a live pool runs."""

    def __init__(self) -> None:
        self.facts = Facts()
        self._jobs: dict[str, Job] = {}
        self._sent: Counter[str] = Counter()

    def watch(self, pool: Pool, user: str) -> None:
        self._user, host = user, pool.submit_hosts[0]
        self.facts.host = host.name
        self.facts.recovery_s = sum(host.config(daemon).int(knob) for daemon, knob in _RECOVERY)
        self._rule = pool.network.rule(self._on_message)
        self._rule.__enter__()  # for as long as the pool lives
        pool.journal.subscribe(FaultTookEffect, self._on_fault)
        pool.journal.subscribe(journal.CommandRun, self._on_command)
        pool.journal.subscribe(journal.JobQueued, self._on_queued)
        pool.journal.subscribe(journal.JobStatusChanged, self._on_status)
        pool.journal.subscribe(journal.ProgramStarted, self._on_start)
        pool.journal.subscribe(journal.ProgramExited, self._on_exit)
        pool.journal.subscribe(journal.JobEvent, self._on_event)

    def job_lines(self) -> list[str]:
        return [f"job {job.id} {job.state}: {job.command}" for job in self.facts.jobs]

    def _on_message(self, envelope: Envelope) -> None:
        if self.facts.host not in (envelope.source, envelope.destination):
            return
        self._sent[envelope.name] += 1
        if "tool" in (envelope.sender, envelope.receiver):
            asks = envelope.sender == "tool"
            daemon_host = envelope.destination if asks else envelope.source
            self.facts.messages.append(
                Exchanged(
                    envelope.name, self._sent[envelope.name], daemon_host, asks, len(self.facts.effects)
                )
            )

    def _on_fault(self, event: FaultTookEffect) -> None:
        self.facts.effects.append(Effect(event.fault, event.what))
        self.facts.story.append(f"fault: {event.what}")

    def _on_command(self, event: journal.CommandRun) -> None:
        if event.user == self._user and event.exit:
            self.facts.story.append(f"the client's {event.command.partition(' ')[0]} failed")

    def _on_queued(self, event: journal.JobQueued) -> None:
        ad, name = event.ad, journal.JobName.parse(event.job)
        if ad["Owner"] != self._user:
            return
        self._jobs[event.job] = job = Job(
            name.id,
            name.host,
            command=_words(ad, "Cmd", "Args", "Arguments"),
            setting=_words(ad, "Iwd", "In", "Out", "Err", "TransferInput"),
            on_submit_host=runs_on_submit_host(ad),
            lease_s=number(attribute(ad, "JobLeaseDuration")),
            after_faults=len(self.facts.effects),
            state=_STATES.get(ad["JobStatus"], "idle"),
        )
        self.facts.jobs.append(job)
        self.facts.story.append(f"job {job.id} was queued")

    def _on_status(self, event: journal.JobStatusChanged) -> None:
        job = self._jobs.get(event.job)
        if job and not job.ended and event.new in _STATES:
            job.state = _STATES[event.new]
            self.facts.story.append(f"job {job.id} became {job.state}")

    def _on_start(self, event: journal.ProgramStarted) -> None:
        if (job := self._jobs.get(event.job)) and not job.ended:
            job.state = "running"
            if not job.host:
                job.host, job.started_at = event.host, event.at

    def _on_exit(self, event: journal.ProgramExited) -> None:
        """A client may see a job's output a moment before the schedd hears that the job has ended."""
        job = self._jobs.get(event.job)
        if job and job.state == "running" and not event.checkpoint and event.status == 0:
            job.state = "completed"

    def _on_event(self, event: journal.JobEvent) -> None:
        job = self._jobs.get(event.job)
        if job is None:
            return
        self.facts.setbacks += event.code in (codes.JOB_HELD, codes.EVICTED)
        if event.code == codes.TERMINATED:
            job.ended, job.state = True, "failed" if event.data["status"] else "completed"
            self.facts.story.append(f"job {job.id} {job.state}")
