"""The typed record of what happened: the only source of properties, user logs, daemon logs and reports.

`at` is seconds of the run. A `job` is named "submit#1.0": its schedd's host, then its id. A `slot` is
its Name, "slot1@node1.example.org". A `host` is its name in the scenario.
"""

import functools
from typing import Any, ClassVar, NamedTuple

import msgspec

from ..classads.ads import Ad


class JobName(NamedTuple):
    """A job's name in the pool. Events hold it as text, such as "submit#1.0", which `str` gives."""

    host: str  # where its schedd runs
    id: str  # "cluster.proc"

    @staticmethod
    @functools.lru_cache(maxsize=4096)
    def parse(text: str) -> "JobName":
        host, _, id_ = text.partition("#")
        return JobName(host, id_)

    @staticmethod
    def text(host: str, id_: str) -> str:
        return f"{host}#{id_}"

    def __str__(self) -> str:
        return self.text(*self)


class Event(msgspec.Struct, tag=True, tag_field="event", gc=False):
    at: float

    # What a user of a real pool could see. Only this goes into the digest, so that tuning does not change it.
    observable: ClassVar[bool] = False
    # What recurs while nothing happens. Subscribers get it; only a detailed journal keeps it.
    routine: ClassVar[bool] = False
    # What only the properties need. Subscribers get it, and no journal keeps it.
    transient: ClassVar[bool] = False


class JobEvent(Event):
    """An event of the user log. `data` holds, by `code`:

    000 address. 001 address, slot, scratch, resources. 005 status, usage. 006 image_kib, memory_mib, rss_kib.
    004 reason, code, subcode, usage; for a job that ended and was requeued, also status.
    007, 009, 013 reason. 012 reason, code, subcode. 021 slot, reason, code, subcode.
    022 reason, slot, address. 023 slot, address. 024 reason, slot. 040 text, and address at the first.

    `status` is the exit code or minus the signal. `usage` has sent, received, total_sent, total_received
    (bytes, as the job sees them), seconds, cpu_s, total_cpu_s, and resources:
    name -> (usage, request, allocated).
    """

    job: str
    code: int
    time: int  # Unix time by the submit host's clock
    log: str  # the user log's path; empty if the job has none or it could not be written
    data: dict[str, Any]
    observable = True


class ClusterGranted(Event):
    """The schedd on `host` gave condor_submit a cluster's number. The jobs may yet fail to be committed."""

    host: str
    cluster: int
    arguments: str  # condor_submit's, which name the submission in the pool's spec


class ClusterEvent(Event):
    """An event of the user log about a job factory. `job` has the proc -1, and `data` holds, by `code`:

    035 address, jobs (all it will make). 036 jobs (made), items, complete. 037 reason, code. 038 reason.
    """

    job: str
    code: int
    time: int
    log: str
    data: dict[str, Any]
    observable = True


class JobTransformed(Event):
    """A transform changed a job's ad: a JOB_TRANSFORM_* as it was queued, or its own TransformOnEvict."""

    job: str
    name: str
    origin: str
    changed: Ad
    was: Ad  # the earlier values of those attributes that it had


class SubmitRefused(Event):
    """A submit requirement, a transform or a limit kept a cluster's jobs out of the queue."""

    host: str
    cluster: int
    user: str
    knob: str
    origin: str
    reason: str


class CoolDownBegan(Event):
    """The schedd will not start the job for this long."""

    job: str
    seconds: int
    knob: str
    origin: str


class JobQueued(Event):
    """The schedd committed a new job."""

    job: str
    ad: Ad


class JobStatusChanged(Event):
    job: str
    old: int
    new: int
    hold: tuple[int, int, str] | None  # code, subcode and reason, for a job that is now held
    action: int  # the ActionBegun that did it, or 0


class JobLeft(Event):
    """From the queue to the history."""

    job: str
    ad: Ad


class QueueRecovered(Event):
    """What a starting schedd read from its log, before it acted on it."""

    host: str
    statuses: dict[str, int]  # by id


class ActionBegun(Event):
    """The schedd took up a hold, release or remove, and found these jobs eligible."""

    host: str
    number: int
    action: str
    jobs: list[str]


class ActionEnded(Event):
    """The exchange is over. There is none if the schedd died first."""

    host: str
    number: int
    committed: bool


class SlotChanged(Event):
    """`state` is "Claimed/Busy" and so on, or "Deleted" when a dynamic slot or its startd goes."""

    host: str
    slot: str
    state: str
    reason: str
    job: str = ""
    observable = True


class SlotsDivided(Event):
    """What a machine has, and what its slots now hold. `spare` is what the config gave to no slot."""

    host: str
    totals: dict[str, float]
    spare: dict[str, float]
    slots: dict[str, dict[str, float]]


class GpusAssigned(Event):
    """A static or dynamic slot got these GPUs, by their place in the machine's list, for as long as it lives.

    `wanted` has the RequireGPUs of the job that a dynamic slot was made for, and what that refers to.
    """

    host: str
    slot: str
    job: str
    wanted: Ad
    devices: dict[int, Ad]


class ClaimChanged(Event):
    """A startd's claim began, or ended (`submitter` is then empty)."""

    host: str
    slot: str
    submitter: str
    weight: float


class ClaimExpired(Event):
    """A startd is about to end a claim, because its lease ran out or its schedd no longer knows it."""

    host: str
    slot: str
    job: str = ""


class AccountMissing(Event):
    """A shadow or a starter needed a user's account for the job, and its host has no such account."""

    host: str
    user: str
    job: str


class QueueUpdateFailed(Event):
    """A shadow could not store its changes to the job's ad in the schedd's queue."""

    job: str


class ProgramStarted(Event):
    host: str
    job: str
    uid: int
    seconds: float | None  # what it will take, if that is declared
    resumed_s: float = 0  # the seconds of work that it takes over from a checkpoint
    restart: bool = False  # its starter runs it again after a checkpoint, in the same sandbox


class ProgramLaunched(Event):
    """What a program found when it started. It follows each ProgramStarted. Do not change the ads."""

    host: str
    job: str
    slot: str
    ad: Ad
    slot_ad: Ad
    uid: int
    cwd: str
    scratch: str
    stdin: str
    memory_limit_mib: float
    transient = True


class ProgramSignalled(Event):
    """A running program was sent a signal. If that ends it, its ProgramExited follows."""

    host: str
    job: str
    slot: str
    signal: int
    transient = True


class ProgramExited(Event):
    """The truth about a run: `written` is what the program wrote, by path on its own host."""

    host: str
    job: str
    status: int
    cwd: str
    stdout: str
    stderr: str
    written: dict[str, bytes]
    out_of_memory: bool = False
    checkpoint: bool = False  # it exited to have its work so far saved
    slot: str = ""


class CheckpointCommitted(Event):
    """The submit host stored these files from the job's sandbox on `host`, for the job's next start."""

    host: str
    job: str
    files: list[str]


class LeaseAwaited(Event):
    """A shadow could not have the startd stop its job, and does nothing until the lease has run out."""

    job: str
    seconds: float


class FileFailed(Event):
    """A shadow or starter could not read, write, enter or run a job's file. A hold or eviction follows."""

    host: str
    job: str
    path: str
    errno: int


class LeaseExpired(Event):
    """The job's shadow gave up reconnecting, because the lease had run out."""

    job: str


class PolicyFired(Event):
    """An expression made a daemon act."""

    host: str
    name: str  # the knob or the job attribute
    origin: str  # "file:line" of a knob
    expression: str
    values: dict[str, str]  # what it saw
    job: str = ""
    slot: str = ""


class MacroUnfilled(Event):
    """A $$() in the job's attribute could not be filled in from the slot, so the schedd holds the job."""

    job: str
    slot: str
    attribute: str
    macro: str  # the name, or the expression in its brackets


class PolicyUndefined(Event):
    """An expression gave undefined or error, which HTCondor takes silently as false. Once for each cause."""

    host: str
    name: str
    origin: str
    expression: str
    result: str
    missing: list[str]  # the attributes that no ad defined
    job: str = ""


class CronPublished(Event):
    """A cron job of the startd printed an ad that differs from its last."""

    host: str
    name: str
    program: str
    values: dict[str, str]


class Matched(Event):
    """The negotiator gave a slot to a kind of job, of which `job` is the first."""

    job: str
    submitter: str
    slot: str
    preempts: str = ""  # "rank" or "priority"


class MatchRejected(Event):
    """Recorded when the reason for a kind of job changes, not at every cycle."""

    job: str
    submitter: str
    reason: str
    limits: tuple[str, ...] = ()  # the concurrency limits that had no room, if that is the reason


class CycleEnded(Event):
    """`usage` is the weight that the accountant now charges to each submitter."""

    host: str
    started_at: float
    matches: int
    usage: dict[str, float]
    priorities: dict[str, tuple[float, float]] = {}  # the real priority and the factor that the cycle used
    routine = True


class CommandReceived(Event):
    """A daemon decided on a command. Those that it allows are recorded only if somebody subscribes."""

    host: str
    daemon: str
    command: str
    level: str
    peer: str
    identity: str
    by_password: bool  # a match password, or the session that the daemons of one master share
    refusal: str
    knob: str = ""  # the ALLOW_* or DENY_* list that refused, if one did
    routine = True


class CommandRun(Event):
    """A user's command ended. `valid` is false if it was refused for a proper reason."""

    started_at: float
    host: str
    user: str
    command: str
    exit: int
    output: str
    valid: bool
    observable = True


class DaemonStarted(Event):
    host: str
    daemon: str
    label: str


class DaemonExited(Event):
    host: str
    daemon: str
    label: str
    status: int  # or minus the signal


class HostChanged(Event):
    host: str
    change: str  # "booted", "crashed" or "configured"


class MessageSent(Event):
    """Recorded at its arrival. Those delivered are recorded only if the journal is detailed or somebody
    subscribes."""

    source: str
    sender: str
    destination: str
    receiver: str
    name: str
    size: int
    fate: str  # "delivered", "closed" or "lost"
    line: int = 0  # the same for all messages of one connection
    complaint: str = ""  # the refusal or failure that the message reports
    routine = True


class ReplyMissed(Event):
    """A process gave up waiting for a message on that connection. Only a detailed journal keeps this."""

    host: str
    daemon: str
    peer: str
    peer_daemon: str
    line: int
    why: str  # such as "timed out" or "connection refused"
    routine = True


class Note(Event):
    """A line of a daemon's log that no other event gives."""

    host: str
    daemon: str
    text: str
    job: str = ""
