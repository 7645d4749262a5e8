"""The attributes of priority, usage and quota that the negotiator adds to a job and to a claimed slot."""

from collections.abc import Mapping

from ...classads.ads import Ad, string
from ...classads.evaluation import number
from ...config.groups import ROOT
from .accountant import Accountant
from .rounds import Rounds
from .sharing import Turn


class Standing:
    def __init__(self, accountant: Accountant, rounds: Rounds, last_quotas: Mapping[str, float]) -> None:
        """HTCondor takes RemoteGroupQuota from the cycle before, whose quotas are `last_quotas`."""
        self._accountant, self._rounds, self._last_quotas = accountant, rounds, last_quotas

    def of_submitter(self, turn: Turn) -> Ad:
        accountant, groups, name = self._accountant, self._rounds.groups, turn.submitter.name
        priority = accountant.priority(name)
        ad = {
            "SubmitterUserPrio": priority,
            "SubmittorPrio": priority,
            "SubmitterUserResourcesInUse": float(accountant.usage(name)),
            "SubmitterNegotiatingGroup": string(turn.group.name) if turn.group else ROOT,
            "SubmitterAutoregroup": turn.group is None and groups.root.autoregroup,
        }
        if groups.defined:
            group = groups.of(name)
            ad["SubmitterGroup"] = string(group.name)
            ad["SubmitterGroupQuota"] = float(self._rounds.shares[group].quota)
            ad["SubmitterGroupResourcesInUse"] = float(accountant.group_usage(group))
        return ad

    def claimed(self, slot: Ad, holder: str) -> Ad:
        """The slot's ad as PREEMPTION_REQUIREMENTS and PREEMPTION_RANK see it."""
        accountant, group = self._accountant, self._rounds.groups.of(holder)
        ad = {
            **slot,
            "RemoteUserPrio": accountant.priority(holder),
            "RemoteUserFloor": accountant.account(holder).floor,
            "RemoteUserResourcesInUse": float(accountant.usage(holder)),
            "CurrentRank": number(slot.get("PreemptingRank"), number(slot.get("CurrentRank"))),
        }
        if group.name in self._last_quotas:
            ad["RemoteGroup"] = string(group.name)
            ad["RemoteGroupQuota"] = self._last_quotas[group.name]
            ad["RemoteGroupResourcesInUse"] = float(accountant.group_usage(group))
        return ad

    def of_match(self, turn: Turn) -> Ad:
        """What a match adds to the slot's ad. The schedd passes it on, and the claimed slot advertises it."""
        groups = self._rounds.groups
        ad = {"RemoteNegotiatingGroup": string(turn.group.name) if turn.group else ROOT}
        return ad | {"RemoteGroup": string(groups.of(turn.submitter.name).name)} if groups.defined else ad
