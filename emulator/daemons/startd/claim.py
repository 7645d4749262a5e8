"""A claim as the startd keeps it, and the job that runs on it."""

import math

import attrs

from ...classads.ads import Ad
from ...jobs.queue_log import submitter_of
from ...messages import Address
from ...messages.claims import Reason
from ...world.connection import Connection
from ...world.process import Process
from ...world.timers import NO_TIMER, Timer


@attrs.define(eq=False)
class Activation:
    starter: Process
    given: Ad  # the job's ad as the shadow sent it. The starter has it too, and neither changes it.
    job: str  # as the journal names it
    max_vacate_s: float  # what the machine pledged when the job began
    began_at: float
    ran_s: float = 0  # the run time before `running_since`, without suspensions
    running_since: float | None = None
    reason: Reason | None = None
    may_unretire: bool = True
    peaceful: bool = False
    preempt_was_true: bool = False
    suspended_by_command: bool = False  # then CONTINUE is not asked
    deactivating: bool = False
    killed: bool = False
    over: bool = False  # the starter has made its last report
    timer: Timer = NO_TIMER  # for the next, harder step of stopping the starter
    deactivation: tuple[Connection, bool, Timer] | None = None  # a shadow that awaits the starter's exit
    reported: Ad = attrs.Factory(dict)  # JobState, and what the starter has measured

    @property
    def ad(self) -> Ad:
        """A new copy of the job's ad as the startd now knows it."""
        return self.given | self.reported

    def age_s(self, now: float) -> float:
        return self.ran_s + (0 if self.running_since is None else math.floor(now) - self.running_since)

    def count_time(self, now: float, running: bool) -> None:
        self.ran_s, self.running_since = self.age_s(now), math.floor(now) if running else None


@attrs.define(eq=False)
class Claim:
    id: str
    ad: Ad  # of the job that the schedd claimed the slot for, and later of the last job that ran
    schedd: Address
    rank: float
    lease_s: float
    request: Connection | None  # the schedd's REQUEST_CLAIM, until it is answered
    began_at: float = 0
    renewed_at: float = 0
    activations: int = 0
    accepted_while_draining: bool = False
    ends_after_cleaning: bool = False
    closed_by_schedd: bool = False
    timer: Timer = NO_TIMER  # for the lease
    skipped_from: float | None = None  # the first renewal of the lease that its running job makes needless
    group: Ad = attrs.Factory(dict)  # RemoteGroup and the like, from the match

    def user_attributes(self, prefix: str) -> Ad:
        """The slot attributes that name the claim's user. `prefix` is Remote or Preempting."""
        user, other = self.ad["User"], prefix.removeprefix("Remote")
        found = {f"{prefix}User": user, f"{prefix}Owner": user}
        if (submitter := submitter_of(self.ad)) != user:
            found[f"{other}AccountingGroup"] = submitter
        return found
