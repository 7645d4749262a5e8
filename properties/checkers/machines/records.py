"""What an outsider knows of a startd, its slots, claims and jobs, and the events that tell of them."""

import math
from typing import Any

import attrs

from ....emulator.classads.ads import Ad, Value
from ....emulator.config.settings import Config
from ....emulator.journal import Event
from ....emulator.messages import Message, claims
from ....emulator.world.host import Host

OWNER, UNCLAIMED, MATCHED = "Owner/Idle", "Unclaimed/Idle", "Matched/Idle"
IDLE, BUSY, SUSPENDED = "Claimed/Idle", "Claimed/Busy", "Claimed/Suspended"
RETIRING, CLEANING = "Claimed/Retiring", "Claimed/Cleaning"
VACATING, KILLING = "Preempting/Vacating", "Preempting/Killing"
DRAINING, DRAINED = "Drained/Retiring", "Drained/Idle"
WORKING = (BUSY, SUSPENDED, RETIRING)
CLAIMED = (IDLE, *WORKING, CLEANING)


@attrs.define(eq=False)
class Job:
    """One activation of a claim, for as long as its starter lives."""

    name: str
    ad: Ad
    submit_host: str
    began_at: float
    config: Config  # its starter's
    pledged_vacate_s: float | None  # MachineMaxVacateTime when it began, if that is known
    ran_s: int = 0  # whole seconds, before `running_since`
    running_since: int | None = None
    suspended_by_user: bool = False
    must_go: bool = False  # it retires for a cause that cannot be taken back
    peaceful: bool = False  # it retires for a peaceful shutdown
    told_why: bool = False  # it retires for an order or for PREEMPT, whose reason it is to be given
    preempted_at: float | None = None  # when PREEMPT fired
    codes: set[int] = attrs.Factory(set)  # of each reason that there is to evict it
    soft_at: float = math.inf  # when its starter was to be told to vacate,
    kill_due: float = math.inf  # when its vacate time ends,
    hard_at: float = math.inf  # and when its starter was to be told to kill
    held: bool = False  # WANT_HOLD fired
    deactivated: bool = False
    starter_status: int | None = None

    def age_s(self, at: float) -> int:
        """Return the seconds that it has run by then, without suspensions."""
        return self.ran_s + (0 if self.running_since is None else math.floor(at) - self.running_since)


@attrs.define(eq=False)
class Claim:
    request: claims.RequestClaim
    schedd: str  # its host
    line: int  # of the request
    asked_at: float
    ad: Ad  # of the job that it was asked for, and later of its last job
    rank: float | None
    lease_s: float
    began_at: float = math.inf
    in_drain: bool = False  # it was granted during a drain
    activations: int = 0
    ends: str = ""  # "vacate" or "kill", once it is to end with no retirement
    closed_by_schedd: bool = False


@attrs.define(eq=False)
class Slot:
    name: str
    parent: "Slot | None"
    size: dict[str, float]
    state: str
    since: float
    state_since: float  # when it entered the state before the slash
    ad: Ad = attrs.Factory(dict)  # as it was last sent
    offers: set[str] = attrs.Factory(set)  # the claim ids for which it may be asked
    claim: Claim | None = None
    waiting: list[Claim] = attrs.Factory(list)  # preempting claims that have had no answer
    job: Job | None = None
    last_job: Job | None = None
    vacant_since: float = -math.inf  # when its last job left
    orders: set[str] = attrs.Factory(set)  # what it was told at `ordered_at`
    ordered_at: float = -math.inf
    owes: str = ""  # an order for which it must move at once

    label: str = attrs.field(init=False)
    number: int = attrs.field(init=False)  # its SlotID

    def __attrs_post_init__(self) -> None:
        self.label = self.name.partition("@")[0]
        self.number = int(self.label.removeprefix("slot").partition("_")[0])

    def told(self, order: str, at: float) -> bool:
        return self.ordered_at == at and order in self.orders


@attrs.define(eq=False)
class Drain:
    request: claims.DrainJobs
    began_at: float
    start: Value | None  # START during it
    admits: bool  # a job may still begin


@attrs.define(eq=False)
class Machine:
    """One life of a host's startd."""

    host: Host
    config: Config  # as it last read it
    started_at: float
    changed_at: float  # when its config, a cron job's output or its drain last changed
    moved_at: float  # when one of its slots last moved, or a cron job gave news for the collector
    slots: dict[str, Slot] = attrs.Factory(dict)
    by_claim_id: dict[str, Slot] = attrs.Factory(dict)
    drain: Drain | None = None
    drains: int = 0
    stopping: str = ""  # how it is shutting down
    printed: dict[str, Ad] = attrs.Factory(dict)  # by cron job: the last ad
    cron_names: set[str] = attrs.Factory(set)  # in lower case: every attribute that a cron job has printed
    memo: dict[tuple[object, ...], Any] = attrs.Factory(
        dict
    )  # see `policy`: it holds until the config or cron changes
    counts: dict[str, list[float]] = attrs.Factory(dict)  # by statistic: when each was counted

    @property
    def claims(self) -> list[Claim]:
        return [slot.claim for slot in self.slots.values() if slot.claim is not None]

    def retires(self, slot: Slot) -> bool:
        """Whether something waits for the slot's claim to end."""
        return bool(slot.waiting or self.drain or (slot.job and slot.job.must_go))


class _Notice(Event, gc=True):
    """It leads back to the pool, so a property that keeps one makes a cycle for the garbage collector."""

    machine: Machine
    transient = True


class MachineStirs(_Notice):
    """Time has passed, and the record of the machine is about to change. Anything overdue can be judged."""


class SlotMoves(_Notice):
    """The slot is about to leave the state that it still shows."""

    slot: Slot
    new: str


class PolicyActs(_Notice):
    """One of the startd's policies has fired. `knob` has no slot type or universe in it."""

    slot: Slot
    knob: str


class StartdAsked(_Notice):
    """The startd takes a command, of which the record does not yet know."""

    message: Message
    line: int


class StartdAnswers(_Notice):
    message: Message
    line: int


class AdsSent(_Notice):
    """The startd has sent an update that names these slots. The collector now knows of those in `known`."""

    named: list[str]
    known: set[str]


class StarterTalks(_Notice):
    """A job's starter or its shadow has sent the other a message, or the starter has taken a reconnect."""

    slot: Slot
    job: Job
    message: Message
