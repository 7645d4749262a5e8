"""Messages about a claim and the job that runs on it.

They pass between the schedd or the shadow on the submit host, and the startd or the starter on the execute
host. A claim id also serves as the match password.
"""

import functools
from typing import Literal, NamedTuple

from ..classads.ads import Ad, Value
from .base import Address, Message
from .content import Content

# The attributes of a starter's report that change whenever the job uses the CPU.
CPU_USE = ("RemoteUserCpu", "CpusUsage")


# What the negotiator adds to a match. The schedd copies these into the job ad of its REQUEST_CLAIM.
OF_GROUP = ("RemoteGroup", "RemoteNegotiatingGroup")
DrainSpeed = Literal["graceful", "quick", "fast"]
OnCompletion = Literal["nothing", "resume", "reconfig", "restart", "exit"]


@functools.lru_cache(maxsize=4096)
def startd_of(claim_id: str) -> Address:
    """Return the startd's address, which is the first two words of a claim id."""
    return Address(*claim_id.split()[:2])


class Reason(NamedTuple):
    """Why a job stopped. A code from 1 to 999 puts the job on hold; see `codes.holds`."""

    text: str
    code: int
    subcode: int = 0


class RequestClaim(Message, tag="REQUEST_CLAIM"):
    claim_id: str
    password: str
    job: Ad
    alive_interval: int
    victims: tuple[str, ...] = ()  # claim ids of the dynamic slots that must make room


class ClaimReply(Message, tag="REQUEST_CLAIM_REPLY"):
    slot: Ad | None  # None for a refusal
    claim_id: str = ""
    leftovers: Ad | None = None
    leftovers_claim_id: str = ""

    def complaint(self) -> str:
        return "refused" if self.slot is None else ""


class ReleaseClaim(Message, tag="RELEASE_CLAIM"):
    """The schedd and the startd may each send this to end a claim."""

    claim_id: str
    password: str


class Alive(Message, tag="ALIVE"):
    claim_id: str
    password: str


class AliveReply(Message, tag="ALIVE_REPLY"):
    known: bool

    def complaint(self) -> str:
        return "" if self.known else "refused: the claim is unknown"


class ActivateClaim(Message, tag="ACTIVATE_CLAIM"):
    """The starter inherits this connection, and uses it for its calls to the shadow."""

    claim_id: str
    password: str
    job: Ad


class ActivateReply(Message, tag="ACTIVATE_CLAIM_REPLY"):
    refusal: Reason | None = None
    try_again: bool = False


class DeactivateClaim(Message, tag="DEACTIVATE_CLAIM"):
    claim_id: str
    password: str
    how: Literal["graceful", "forcibly", "job-done"]


class ReactivateClaimCheck(Message, tag="REACTIVATE_CLAIM_CHECK"):
    """After a checkpoint, the starter asks whether the claim is closing. Answered as DEACTIVATE_CLAIM is."""

    claim_id: str
    password: str


class DeactivateReply(Message, tag="DEACTIVATE_CLAIM_REPLY"):
    closing: bool


class SuspendClaim(Message, tag="SUSPEND_CLAIM"):
    claim_id: str
    password: str


class ContinueClaim(Message, tag="CONTINUE_CLAIM"):
    claim_id: str
    password: str


class LocateStarter(Message, tag="CA_LOCATE_STARTER"):
    claim_id: str
    password: str
    global_job_id: str


class StarterLocated(Message, tag="CA_LOCATE_STARTER_REPLY"):
    starter: Address | None

    def complaint(self) -> str:
        return "failed: the job has no starter" if self.starter is None else ""


class ReconnectJob(Message, tag="CA_RECONNECT_JOB"):
    password: str
    transfer_key: str


class Reconnected(Message, tag="CA_RECONNECT_JOB_REPLY"):
    pass


class GetJobInfo(Message, tag="GET_JOB_INFO"):
    pass


class JobInfo(Message, tag="GET_JOB_INFO_REPLY"):
    """What the starter needs to know of the submit host. The job's ad came with ACTIVATE_CLAIM."""

    host: str  # the submit host's full name
    uid_domain: str
    filesystem_domain: str
    uid: int
    transfer_key: str


class FetchInput(Message, tag="FILETRANS_UPLOAD"):
    transfer_key: str


class InputFiles(Message, tag="FILETRANS_UPLOAD_DATA"):
    files: dict[str, Content]  # by path in the sandbox; the path of a folder ends in a slash
    failure: Reason | None = None
    spooled: tuple[str, ...] = ()  # those of the files that come from a checkpoint


class OutputFiles(Message, tag="FILETRANS_DOWNLOAD"):
    transfer_key: str
    files: dict[str, Content]
    failure: Reason | None = None
    to_spool: bool = False  # the files are a checkpoint, and the job will run again


class CheckpointTaken(Message, tag="EVENT_NOTIFICATION"):
    """The starter has uploaded the checkpoint of a program that ran for `seconds` and exited so."""

    status: int
    seconds: int


class OutputReceived(Message, tag="FILETRANS_DOWNLOAD_ACK"):
    failure: Reason | None = None


class BeginExecution(Message, tag="BEGIN_EXECUTION"):
    scratch: str


class JobUpdate(Message, tag="REGISTER_JOB_INFO"):
    """The starter's periodic report."""

    attributes: Ad
    suspended: bool
    max_interval_s: int  # the next report comes within this time


class StarterError(Message, tag="ULOG"):
    """The starter gives up on the job."""

    reason: Reason
    status: int | None = None  # the program's exit status, if it ran to its end

    def complaint(self) -> str:
        return f"failed: {self.reason.text}"


class JobExit(Message, tag="JOB_EXIT"):
    status: int  # the exit code, or minus the signal
    attributes: Ad
    evicted: bool
    reason: Reason | None


class JobExitReply(Message, tag="JOB_EXIT_REPLY"):
    pass


class VacateClaims(Message, tag="VACATE_ALL_CLAIMS"):
    """Answered with ACK."""

    fast: bool = False
    slot: str = ""  # a slot's Name, or empty for all slots


class DrainJobs(Message, tag="DRAIN_JOBS"):
    """Answered with ACK."""

    how: DrainSpeed = "graceful"
    on_completion: OnCompletion = "nothing"
    start: Value | None = None  # START during the drain
    check: Value | None = None  # the request is refused unless this is true of every slot
    reason: str = ""


class CancelDrain(Message, tag="CANCEL_DRAIN_JOBS"):
    """Answered with ACK."""

    request_id: str = ""  # empty for whichever drain is in progress
