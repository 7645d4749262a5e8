"""The lease of each claim: the startd renews it with the schedd, and ends a claim whose lease runs out."""

import functools
import math

from ... import journal
from ...classads.ads import Ad
from ...classads.evaluation import attribute, number
from ...messages import claims
from ..core.daemon import Daemon
from .claim import Claim
from .slot import Slot

ALIVE_TIMEOUT_S = 20


def lease_s(job: Ad, alive_interval_s: int, alives_missed: int) -> float:
    """How long a claim for this job lasts with no word from its schedd."""
    asked_s = number(attribute(job, "JobLeaseDuration"))
    return asked_s if 0 < asked_s < math.inf else max(1, alive_interval_s * alives_missed)


def expire(slot: Slot) -> None:
    """End the slot's claim, whose lease ran out or whose schedd no longer knows it."""
    host, job = slot.machine.host, slot.activation
    host.journal.add(journal.ClaimExpired(host.kernel.now, host.name, slot.name, job.job if job else ""))
    slot.end_claim(None, "claim lease expired (condor_schedd gone?), evicting claim", soft=False)


class Leases:
    def __init__(self, startd: Daemon) -> None:
        self._startd = startd

    def begin(self, slot: Slot, claim: Claim) -> None:
        claim.renewed_at = self._startd.now
        claim.timer = self._startd.after(claim.lease_s / 3, self._renew, slot, claim)

    def end(self, claim: Claim) -> None:
        """Stop renewing the lease, and tell the schedd unless it ended the claim itself."""
        claim.timer.cancel()
        if not claim.closed_by_schedd:
            self._startd.tell(claim.schedd, claims.ReleaseClaim(claim.id, self._password(claim)))

    def _password(self, claim: Claim) -> str:
        return claim.id if self._startd.config.bool("SEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION") else ""

    def _skip_renewals(self, slot: Slot, claim: Claim, job: str) -> bool:
        """Do without the timer while the job runs, for as long as no fault can shift it. See `lull`."""
        startd, period_s = self._startd, claim.lease_s / 3
        until = startd.kernel.undisturbed_until(job, startd.host.name) - period_s - 1
        if until > startd.now + period_s:
            claim.skipped_from = startd.now + period_s
            claim.timer = startd.at(until, functools.partial(self.resume, slot, claim))
        return claim.skipped_from is not None

    def resume(self, slot: Slot, claim: Claim) -> None:
        """If renewals are being skipped, go on in the phase that they would have had."""
        startd, due, claim.skipped_from = self._startd, claim.skipped_from, None
        if due is not None:
            while startd.kernel.is_past(due, startd.salt):
                due += claim.lease_s / 3
            claim.timer.cancel()
            claim.timer = startd.at(due, functools.partial(self._renew, slot, claim))

    def _renew(self, slot: Slot, claim: Claim) -> None:
        """Send ALIVE to the schedd. While there is a starter, its link to the shadow keeps the lease."""
        startd = self._startd
        if slot.activation is not None:
            claim.renewed_at = startd.now
            if self._skip_renewals(slot, claim, slot.activation.job):
                return
        left_s = claim.renewed_at + claim.lease_s - startd.now
        if left_s <= 0:
            expire(slot)
            return
        claim.timer = startd.after(min(left_s, claim.lease_s / 3), self._renew, slot, claim)

        def answered(reply: claims.AliveReply | None) -> None:
            if reply is not None and reply.known:
                claim.renewed_at = startd.now
            elif reply is not None and slot.claim is claim:
                expire(slot)

        if slot.activation is None:
            startd.ask(claim.schedd, claims.Alive(claim.id, self._password(claim)), ALIVE_TIMEOUT_S, answered)
