"""Old behaviours of the shadow."""

from ..codes import Hold
from ..daemons.shadow import Shadow
from ..daemons.shadow.link import StarterLink
from ..messages import Address, claims, directory
from ..world.network import BROKEN_PIPE
from ..world.process import ConnectionLost
from .quirk import Quirk


class UncheckedOutput(Shadow):
    async def starter_failed(self, message: claims.StarterError) -> None:
        if message.status is None or message.reason.code != Hold.TransferOutputError:
            await super().starter_failed(message)
        else:
            self.job_exited(claims.JobExit(message.status, {}, False, None))


class JoinRevokesTransfers(Shadow):
    async def take_output(self, message: claims.OutputFiles) -> None:
        collector = Address(self.host.names.manager.name, "collector")
        try:
            slots = (await self.call(collector, directory.QueryAds("slot"), directory.Ads, 20)).ads
        except ConnectionLost:
            slots = []
        joined = [slot["Machine"] for slot in slots if slot["DaemonStartTime"] > self.run.ad["ShadowBday"]]
        if joined:
            self.note(
                f"{joined[0]} joined the pool during this run, which revoked its transfer key", self.run.job
            )
            self.files.transfer_key += "+"
        super().take_output(message)


class NoTerminateEvent(Shadow):
    def log_termination(self) -> None:
        if self.link.starter is not None and self.link.starter.ended == BROKEN_PIPE:
            self.note("Could not answer the starter's job-exit call", self.run.job)
        else:
            super().log_termination()


class _LinkWithStaleLease(StarterLink):
    def renew_lease(self) -> None:
        pass


class StaleLease(Shadow):
    def new_link(self, startd: Address, claim_id: str) -> StarterLink:
        return _LinkWithStaleLease(self, startd, claim_id)


QUIRKS = {
    "unchecked-output": Quirk(
        "The shadow records a job's exit whether or not its output arrived", UncheckedOutput
    ),
    "join-revokes-transfers": Quirk(
        "A node that joins the pool invalidates the transfer keys of running jobs (a reconstruction)",
        JoinRevokesTransfers,
    ),
    "no-terminate-event": Quirk(
        "The shadow skips event 005 if the socket closes before it answers the job-exit call",
        NoTerminateEvent,
    ),
    "stale-lease": Quirk(
        "Hearing from the starter does not renew the lease, so the shadow of an older job never reconnects",
        StaleLease,
    ),
}
