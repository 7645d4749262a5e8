"""HTCondor's numbers, under the names that its source gives them."""

import enum

# Goes up whenever a change makes some run observably different, so that old traces can say why they differ.
MODEL_VERSION = "2"

VERSION = "25.14.0"
CONDOR_VERSION = f"$CondorVersion: {VERSION} 2026-12-25 poolemu $"
CONDOR_PLATFORM = "$CondorPlatform: X86_64-Debian_12 $"

# JobStatus
IDLE, RUNNING, REMOVED, COMPLETED, HELD, TRANSFERRING_OUTPUT, SUSPENDED = range(1, 8)
STATUS_NAMES = {
    IDLE: "Idle",
    RUNNING: "Running",
    REMOVED: "Removed",
    COMPLETED: "Completed",
    HELD: "Held",
    TRANSFERRING_OUTPUT: "Transferring output",
    SUSPENDED: "Suspended",
}

# User log events
SUBMIT, EXECUTE, EVICTED, TERMINATED, IMAGE_SIZE, SHADOW_EXCEPTION, ABORTED = 0, 1, 4, 5, 6, 7, 9
JOB_SUSPENDED, JOB_UNSUSPENDED, JOB_HELD, JOB_RELEASED = 10, 11, 12, 13
REMOTE_ERROR, DISCONNECTED, RECONNECTED, RECONNECT_FAILED, FILE_TRANSFER = 21, 22, 23, 24, 40
CLUSTER_SUBMIT, CLUSTER_REMOVE, FACTORY_PAUSED, FACTORY_RESUMED = 35, 36, 37, 38

# JobMaterializePaused
FACTORY_HELD, FACTORY_REMOVED = 1, 3

# A shadow's exit status
EXCEPTION = 4
JOB_EXITED, JOB_KILLED, JOB_SHOULD_REQUEUE, JOB_NOT_STARTED = 100, 102, 107, 108
JOB_SHOULD_HOLD, JOB_SHOULD_REMOVE, JOB_EXITED_AND_CLAIM_CLOSING = 112, 113, 115
# A starter's
STARTER_LOST_SHADOW = 2


class Hold(enum.IntEnum):
    """Hold codes, and from 1000 vacate codes."""

    Unspecified = 0
    UserRequest = 1
    JobPolicy = 3
    FailedToCreateProcess = 6
    UnableToOpenOutput = 7
    UnableToOpenInput = 8
    TransferOutputError = 12
    TransferInputError = 13
    IwdError = 14
    SubmittedOnHold = 15
    SpoolingInput = 16
    StartdHeldJob = 21
    UnableToInitUserLog = 22
    FailedToAccessUserAccount = 23
    SystemPolicy = 26
    JobOutOfResources = 34
    FailedToCheckpoint = 36
    JobDurationExceeded = 46
    JobExecuteExceeded = 47
    JobPolicyVacate = 1000
    SystemPolicyVacate = 1001
    ShadowException = 1002
    UserVacateJob = 1004
    JobShouldRequeue = 1005
    FailedToActivateClaim = 1006
    StarterError = 1007
    ReconnectFailed = 1008
    ClaimDeactivated = 1009
    StartdVacateCommand = 1010
    StartdPreemptExpression = 1011
    StartdShutdown = 1013
    StartdDraining = 1014
    StartdReleaseCommand = 1017
    StartdPreemptingClaimRank = 1018
    StartdPreemptingClaimUserPrio = 1019
    ScheddVacate = 1022
    JobRemoved = 1023
    ScratchDirError = 1024
    SuccessfulCheckpoint = 1025
    ActivationRefusedNoMatch = 1027
    ActivationRefusedStillCleaning = 1028
    ActivationRefusedNotIdle = 1032
    ActivationRefusedUnclaimed = 1033
    ActivationRefusedClaimNotFound = 1034


SCHEDD_RESTARTED = "Local schedd and job shadow died, schedd now running again"  # a reason of event 022
TRY_AGAIN_SUBCODE = -1000
OUT_OF_MEMORY_SUBCODE = 102


def holds(code: int, subcode: int) -> bool:
    """Whether a job that stopped with these codes is held, and not just put back in the queue."""
    return 0 < code < 1000 and subcode > TRY_AGAIN_SUBCODE
