"""One negotiation cycle. It brings the accountant up to date, and joins sharing to placing."""

from collections.abc import Iterator, Mapping, Sequence

from ...classads.ads import Ad
from . import sharing
from .accountant import Accountant
from .matching import Policy, allows
from .placing import Placer
from .sharing import Group, Submitter, Turn
from .slots import Slots


class Cycle:
    def __init__(
        self,
        policy: Policy,
        slots: Slots,
        accountant: Accountant,
        matched_limits: Mapping[str, str],
        now: int,
    ) -> None:
        self._policy, self._accountant, self._now = policy, accountant, now
        self.placer = Placer(policy, slots, accountant, matched_limits, now)
        accountant.age(now)
        accountant.recount(self.placer.claims())

    def turns(self, ads: Mapping[str, Sequence[Ad]]) -> Iterator[Turn]:
        """`ads` are the submitter ads, by their schedd's host. Play each turn before asking for the next."""
        policy = self._policy
        submitters = [
            Submitter(ad["Name"], host, ad["IdleJobs"], ad["LastHeardFrom"])
            for host in ads
            for ad in ads[host]
            if ad["IdleJobs"] + (ad["RunningJobs"] if policy.preempts else 0) > 0
            and allows(policy.submitter_constraint, ad, {}, self._now)
        ]
        if any(submitter.idle for submitter in submitters):
            root = Group("<none>", submitters)
            yield from sharing.turns(root, self.placer.supply(), self._accountant, policy)
