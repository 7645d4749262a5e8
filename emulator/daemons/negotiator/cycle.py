"""One negotiation cycle. It brings the accountant up to date, and joins sharing to placing."""

import math
from collections.abc import Iterator, Mapping, Sequence

from ...classads.ads import Ad
from ...classads.evaluation import number
from ...config.groups import Group
from . import sharing
from .accountant import Accountant
from .events import GroupShare, Restraint
from .matching import Policy, allows
from .placing import Placer
from .rounds import Rounds
from .sharing import Pie, Submitter, Supply, Turn


class Cycle:
    def __init__(
        self,
        policy: Policy,
        placer: Placer,
        accountant: Accountant,
        rounds: Rounds,
        ads: Mapping[str, Sequence[Ad]],
        now: int,
    ) -> None:
        """`ads` are the submitter ads, by their schedd's host."""
        self._policy, self._offers, self._accountant = policy, placer.offers, accountant
        self._rounds, self._now = rounds, now
        accountant.age(now)
        claims = self._offers.census.claims
        accountant.recount((user, weight, count) for (user, weight), count in claims.items())
        self._claimed = {group: accountant.group_usage(group) for group in rounds.shares}
        self._submitters = [
            Submitter(ad["Name"], host, ad["IdleJobs"], ad["LastHeardFrom"], self._demand(ad))
            for host in ads
            for ad in ads[host]
            if ad["IdleJobs"] + ad["RunningJobs"] > 0 and allows(policy.submitter_constraint, ad, {}, now)
        ]
        self._supply = self._measure()

    def _demand(self, ad: Ad) -> float:
        prefix = "Weighted" if self._policy.weighs_demand else ""
        idle = number(ad.get(f"{prefix}IdleJobs"), ad["IdleJobs"])
        return idle + number(ad.get(f"{prefix}RunningJobs"), ad["RunningJobs"])

    def _measure(self) -> Supply:
        offers, policy, cost = self._offers, self._policy, self._accountant.cost
        counted = census = offers.census
        if policy.size_constraint is not None:
            counted = offers.census_of(policy.slot_constraint, policy.size_constraint)
        size = sum([cost(weight) * count for weight, count in counted.weights.items()])
        smallest, on_offer = cost(min(census.weights)) if census.weights else math.inf, census.on_offer
        for_quotas = size if policy.weighs_slots else counted.units
        return Supply(size, for_quotas, smallest, lambda: len(offers.taken) >= on_offer)

    def turns(self) -> Iterator[Turn]:
        """Play each turn before asking for the next."""
        pie, groups = Pie(self._supply, self._accountant, self._policy), self._rounds.groups
        # With preemption, a submitter that only runs jobs still has its share in the first spin.
        sharers = [one for one in self._submitters if one.idle or self._policy.preempts]
        if not groups.defined:
            yield from sharing.turns(pie, sharers)
            return
        demand = dict.fromkeys(groups.all, 0.0)
        members: dict[Group, list[Submitter]] = {group: [] for group in groups.all}
        for submitter in self._submitters:
            demand[groups.of(submitter.name)] += submitter.demand
        for submitter in sharers:
            members[groups.of(submitter.name)].append(submitter)
        # With autoregroup, a group's submitters get another chance at the end, as if they had no group.
        members[groups.root] += [
            one for group in groups.all[1:] if group.autoregroup for one in members[group]
        ]
        for group, allowance in self._rounds.allowances(self._supply.for_quotas, demand, self._now):
            if not any(one.idle for one in members[group]):
                continue
            regrouped = group is groups.root and group.autoregroup
            part = pie._replace(group=None if regrouped else group, allowance=allowance)
            yield from sharing.turns(part, members[group])

    def group_shares(self) -> dict[str, GroupShare]:
        """Each group's figures, once the turns are over. Empty in a pool without groups."""
        allowed = self._rounds.allowed
        return {
            group.name: GroupShare(
                share.quota, share.subtree_quota, share.demand, allowed[group], self._claimed[group]
            )
            for group, share in self._rounds.shares.items()
            if group in allowed
        }

    def held_back(self) -> dict[str, Restraint]:
        """The submitters with idle jobs whose ceiling or group quota now leaves them no room."""
        accountant, rounds, smallest = self._accountant, self._rounds, self._supply.smallest
        found = {}
        for name in (
            submitter.name for submitter in self._submitters if submitter.idle and self._offers.census.weights
        ):
            group = rounds.groups.of(name)
            if sharing.below_ceiling(accountant, name, smallest) <= 0:
                found[name] = Restraint("", accountant.account(name).ceiling)
            elif rounds.groups.defined and not group.autoregroup:
                allowed, usage = rounds.allowed[group], accountant.group_usage(group)
                no_room = allowed <= usage or (usage > 0 and allowed - usage < smallest)
                if no_room and rounds.shares[group].demand > allowed:
                    found[name] = Restraint(group.name, allowed)
        return found
