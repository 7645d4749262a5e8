"""Messages between the schedd and its clients, which are commands and shadows. A job id is "cluster.proc"."""

from typing import Literal

import msgspec

from ..classads.ads import Ad, Value
from .base import Message
from .content import Content

Action = Literal["hold", "release", "remove", "remove-x", "vacate", "vacate-fast", "suspend", "continue"]
ActionResult = Literal[
    "success", "not-found", "bad-status", "already-done", "permission-denied", "limit-exceeded"
]


class Selection(msgspec.Struct, frozen=True, array_like=True):
    """The jobs that any of the ids or owners name (all, if there are none) and the constraint accepts."""

    ids: tuple[str, ...] = ()  # "7" or "7.0"
    owners: tuple[str, ...] = ()
    constraint: Value = True


class NewCluster(Message, tag="NEW_CLUSTER"):
    """Opens a submit. The schedd then waits for COMMIT_TRANSACTION on the same connection.

    Before that, the client may ask for more clusters. Each group's shared ad then has its ClusterId.
    """


class ClusterGranted(Message, tag="NEW_CLUSTER_REPLY"):
    cluster: int
    error: str = ""
    room: int = 2**31  # how many jobs the cluster may have, unless it is a factory
    past_room: str = ""  # the error for one more
    takes_factories: bool = True


class CommitJobs(Message, tag="COMMIT_TRANSACTION"):
    """For each group, the ad that its jobs share, and for each job what differs from it.

    The schedd numbers the jobs in order, and sets ClusterId, ProcId, GlobalJobId, Owner and User. If the
    first shared ad has JobMaterializeLimit, the jobs go to a factory, which also heeds JobMaterializeMaxIdle.
    """

    groups: list[tuple[Ad, list[Ad]]]


class Committed(Message, tag="COMMIT_TRANSACTION_REPLY"):
    error: str = ""
    warning: str = ""  # from submit requirements


class QueryJobs(Message, tag="QUERY_JOB_ADS"):
    selection: Selection
    history: bool = False  # the jobs that left the queue, newest first


class JobAds(Message, tag="QUERY_JOB_ADS_REPLY"):
    ads: list[Ad]
    totals: dict[str, dict[int, int]]  # of the whole queue: User -> JobStatus -> jobs


class ActOnJobs(Message, tag="ACT_ON_JOBS"):
    action: Action
    selection: Selection
    reason: str = ""  # the schedd appends " (by user NAME)"
    subcode: int = 0


class ActOnJobsResult(Message, tag="ACT_ON_JOBS_RESULT"):
    """What the action would do to each job.

    A job that is named only by cluster, owner or constraint, and whose status does not suit the action,
    is left out. If nothing would succeed, the exchange ends here.
    """

    results: dict[str, ActionResult]
    queued: int = 0  # how many jobs the queue holds


class ActOnJobsOk(Message, tag="ACT_ON_JOBS_OK"):
    pass


class ActOnJobsDone(Message, tag="ACT_ON_JOBS_DONE"):
    pass


class EditJobs(Message, tag="SET_ATTRIBUTE"):
    selection: Selection
    attributes: Ad
    forward: bool = False  # whether the shadows of running jobs get the change too


class JobsEdited(Message, tag="SET_ATTRIBUTE_REPLY"):
    count: int
    error: str = ""


class SpoolJobFiles(Message, tag="SPOOL_JOB_FILES"):
    """The input files of jobs that are held until it arrives. Unless `complete`, the jobs are removed."""

    files: dict[str, dict[str, Content]]  # by job, then by name
    complete: bool = True


class JobFilesSpooled(Message, tag="SPOOL_JOB_FILES_REPLY"):
    error: str = ""


class TransferData(Message, tag="TRANSFER_DATA"):
    """Asks for the output that spooled jobs have left in the spool."""

    selection: Selection


class JobSandboxes(Message, tag="TRANSFER_DATA_REPLY"):
    jobs: list[tuple[Ad, dict[str, Content]]]
    error: str = ""


class TransferDataOk(Message, tag="TRANSFER_DATA_OK"):
    """The client has written every file, so the jobs that have ended may leave the queue."""


class UpdateJob(Message, tag="QMGMT_WRITE_CMD"):
    """A shadow sends the attributes of its job that it has changed."""

    job: str
    attributes: Ad
    durable: bool


class JobUpdated(Message, tag="QMGMT_WRITE_REPLY"):
    pass
