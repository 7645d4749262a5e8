"""What the starter does between a program's exit to checkpoint and its restart. It is blocked meanwhile."""

from ... import codes
from ...codes import Hold
from ...messages import claims
from ...messages.claims import Reason
from ...world.process import ConnectionLost, Process
from .link import ShadowLink
from .sandbox import Sandbox

RESTART_S = 1 / 8  # in the recordings, a checkpoint of a small file costs about this long
STARTD_TIMEOUT_S = 20
_NOT_UPLOADED = Reason("Starter failed to upload checkpoint", Hold.FailedToCheckpoint, -1)
_RESCHEDULED = Reason(
    "Rescheduling self-checkpoint job after checkpoint upload because reactivating the claim would have "
    "failed.",
    Hold.SuccessfulCheckpoint,
)


async def upload(
    starter: Process, link: ShadowLink, sandbox: Sandbox, taken: claims.CheckpointTaken
) -> Reason | None:
    """Send the checkpoint to the shadow. Return the reason to hold the job, if no retry could succeed.

    A job that transfers no files, or whose shadow is out of reach, goes on without a stored checkpoint.
    """
    await starter.sleep(RESTART_S)
    if not (sandbox.transfers and link.open):
        return None
    files, unreadable = sandbox.checkpoint()
    message = claims.OutputFiles(link.transfer_key, files, unreadable, to_spool=True)
    reply = await link.call(message, claims.OutputReceived, starter.config.interval("STARTER_UPLOAD_TIMEOUT"))
    if reply is None:
        return None
    if failure := unreadable or reply.failure:
        return _NOT_UPLOADED if codes.holds(failure.code, failure.subcode) else None
    link.send(taken)
    return None


async def refusal_to_restart(starter: Process, claim_id: str) -> Reason | None:
    """Ask the startd whether the claim would take another job. If not, return the reason to requeue."""
    if not starter.config.bool("CHECK_REACTIVATE_AFTER_CHECKPOINT"):
        return None
    check = claims.ReactivateClaimCheck(claim_id, claim_id)
    try:
        reply = await starter.call(
            claims.startd_of(claim_id), check, claims.DeactivateReply, STARTD_TIMEOUT_S
        )
    except ConnectionLost:
        return None
    return _RESCHEDULED if reply.closing else None
