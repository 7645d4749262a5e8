"""Every move that a job, a slot, a schedd's claim and a starter can make, with its usual cause.

The daemons check each of their moves here, and the manual's diagrams are drawn from these tables.
"""

from typing import TypeVar

from ...codes import COMPLETED, HELD, IDLE, REMOVED, RUNNING, SUSPENDED
from ...errors import EmulatorError

S = TypeVar("S", int, str)

JOB_MOVES: dict[int, dict[int, str]] = {
    IDLE: {
        RUNNING: "a shadow starts",
        HELD: "hold",
        REMOVED: "remove",
        COMPLETED: "ended as it was released",
    },
    RUNNING: {
        IDLE: "evicted or requeued",
        COMPLETED: "exits",
        SUSPENDED: "SUSPEND",
        HELD: "hold",
        REMOVED: "remove",
    },
    SUSPENDED: {RUNNING: "CONTINUE", IDLE: "evicted", COMPLETED: "exits", HELD: "hold", REMOVED: "remove"},
    HELD: {IDLE: "release", REMOVED: "remove"},
    REMOVED: {COMPLETED: "ended as it was removed"},
    COMPLETED: {REMOVED: "remove"},
}

DELETED = "Deleted"
_PREEMPTED = {"Preempting/Vacating": "the claim ends", "Preempting/Killing": "released or killed"}
_VACATED = {"Owner/Idle": "no starter is left", "Claimed/Idle": "a preempting claim"}
_JOB_ENDED = {"Claimed/Cleaning": "the job ends", "Claimed/Idle": "the starter dies"}
_FREE = {"Matched/Idle": "MATCH_INFO", "Claimed/Idle": "REQUEST_CLAIM", "Drained/Retiring": "condor_drain"}
SLOT_MOVES: dict[str, dict[str, str]] = {
    "Owner/Idle": {"Unclaimed/Idle": "IS_OWNER is false", **_FREE, DELETED: "it is dynamic"},
    "Unclaimed/Idle": {"Owner/Idle": "IS_OWNER", **_FREE, DELETED: "it is dynamic"},
    "Matched/Idle": {"Claimed/Idle": "REQUEST_CLAIM", "Owner/Idle": "MATCH_TIMEOUT"},
    "Claimed/Idle": {"Claimed/Busy": "ACTIVATE_CLAIM", "Claimed/Retiring": "told to retire", **_PREEMPTED},
    "Claimed/Busy": {
        "Claimed/Suspended": "SUSPEND",
        "Claimed/Retiring": "PREEMPT",
        **_JOB_ENDED,
        **_PREEMPTED,
    },
    "Claimed/Suspended": {
        "Claimed/Busy": "CONTINUE",
        "Claimed/Retiring": "PREEMPT",
        **_JOB_ENDED,
        **_PREEMPTED,
    },
    "Claimed/Retiring": {
        "Claimed/Busy": "the cause is gone",
        "Claimed/Suspended": "SUSPEND",
        "Claimed/Cleaning": "the job ends",
        **_PREEMPTED,
    },
    "Claimed/Cleaning": {"Claimed/Idle": "the starter exits", **_PREEMPTED},
    "Preempting/Vacating": {"Preempting/Killing": "KILL", **_VACATED},
    "Preempting/Killing": _VACATED,
    "Drained/Retiring": {
        "Drained/Idle": "all slots are drained",
        "Owner/Idle": "the drain is cancelled",
        "Claimed/Idle": "a job that the drain admits",
    },
    "Drained/Idle": {"Owner/Idle": "the drain ends"},
}

CLAIM_MOVES: dict[str, dict[str, str]] = {
    "requested": {"claimed": "the startd accepts", "gone": "refused or timed out"},
    "claimed": {"active": "a shadow starts", "gone": "no job fits"},
    "active": {"claimed": "the shadow exits", "gone": "the startd ends it"},
    "gone": {},
}

_EVICTED = {"Vacating": "the startd evicts the job", "Holding": "WANT_HOLD"}
_PROGRAM_ENDED = {
    "Checkpointing": "checkpoint_exit_code",
    "Transferring": "the program ends",
    "Reporting": "it ends with no files to send",
    "Leaving": "the lease expires",
}
STARTER_MOVES: dict[str, dict[str, str]] = {
    "Preparing": {
        "Running": "the program starts",
        "Suspended": "it starts on a suspended slot",
        "Stuck": "the program cannot start",
        **_EVICTED,
        "Leaving": "no account, sandbox, input or shadow",
    },
    "Running": {"Suspended": "SUSPEND", **_EVICTED, **_PROGRAM_ENDED},
    "Suspended": {"Running": "CONTINUE", **_EVICTED, **_PROGRAM_ENDED},
    "Checkpointing": {
        "Running": "the program restarts",
        "Suspended": "it restarts on a suspended slot",
        "Leaving": "the upload fails or the claim is closing",
    },
    "Vacating": {
        "Holding": "WANT_HOLD",
        "Transferring": "ON_EXIT_OR_EVICT",
        "Reporting": "the program ends",
        "Leaving": "no shadow is left",
    },
    "Holding": {"Leaving": "the program ends"},
    "Stuck": {"Leaving": "the lease expires"},
    "Transferring": {"Reporting": "the output arrives", "Leaving": "the transfer fails"},
    "Reporting": {"Leaving": "the shadow answers"},
    "Leaving": {},
}


def check_move(table: dict[S, dict[S, str]], who: str, old: S, new: S) -> None:
    if new not in table[old]:
        raise EmulatorError(f"{who} may not move from {old} to {new}")
