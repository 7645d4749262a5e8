"""Whose turn comes next in a cycle, and how much that submitter may take, by priorities and group quotas.

The rules are those of the manual's "User Priorities and Negotiation" and "Group Accounting". Where the manual
is silent they follow matchmaker.cpp and GroupEntry.cpp, as does the order of the arithmetic, since an
allowance is cut to a whole number.
"""

import math
from collections.abc import Generator, Iterator
from typing import NamedTuple

from ....emulator.classads.ads import Ad, string
from ....emulator.classads.evaluation import evaluate, number
from ....emulator.config.groups import Group
from .market import Market, Turn, Undecided


class Seat(NamedTuple):
    """One submitter at one schedd."""

    name: str
    host: str
    idle: int
    heard: int


class Pie:
    def __init__(self, market: Market, submitters: dict[str, list[Ad]]) -> None:
        """`submitters` are the collector's ads, by their schedd's host."""
        self._market, self._config, self._groups = market, market.config, market.groups
        self.demand = dict.fromkeys(self._groups.all, 0.0)
        self.allowed = dict.fromkeys(self._groups.all, 0)
        self.whole: dict[Group, float] = {}  # each group's quota together with its subgroups'
        self._seats = []
        weighted = "Weighted" * self._config.bool("NEGOTIATOR_USE_WEIGHTED_DEMAND")
        for host, ad in ((host, ad) for host, ads in submitters.items() for ad in ads):
            if (ad["IdleJobs"] or ad["RunningJobs"]) and market.allows("NEGOTIATOR_SUBMITTER_CONSTRAINT", ad):
                self.demand[self._groups.of(ad["Name"])] += (
                    ad[f"{weighted}IdleJobs"] + ad[f"{weighted}RunningJobs"]
                )
                if ad["IdleJobs"] or market.preempts:
                    self._seats.append(Seat(ad["Name"], host, ad["IdleJobs"], ad["LastHeardFrom"]))
        knob = "NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT"
        knob = knob if self._config.text(knob) else "GROUP_DYNAMIC_MACH_CONSTRAINT"
        counted = [slot for slot in market.slots if market.allows(knob, slot)]
        self._size = self._for_quotas = sum(map(market.cost, counted))
        self._weighs = self._config.bool("NEGOTIATOR_USE_SLOT_WEIGHTS")
        if not self._weighs:
            self._for_quotas = sum(slot["Cpus"] if slot.get("PartitionableSlot") else 1 for slot in counted)
        self._lightest = min(map(market.cost, market.slots), default=math.inf)

    def turns(self) -> Iterator[tuple[Seat, Turn]]:
        """Play each turn on the market before asking for the next."""
        groups = self._groups
        if not groups.defined:
            yield from self._share(self._seats, None, math.inf)
            return
        seats = {group: [one for one in self._seats if groups.of(one.name) is group] for group in groups.all}
        seats[groups.root] += [one for group in groups.all[1:] if group.autoregroup for one in seats[group]]
        for group, allowance in self._allowances():
            regrouped = group is groups.root and group.autoregroup
            yield from self._share(seats[group], None if regrouped else group, allowance)

    # Within one group

    def _share(self, seats: list[Seat], group: Group | None, allowance: float) -> Iterator[tuple[Seat, Turn]]:
        usage, floors = self._market.usage, self._market.books.floors
        if any(seat.idle for seat in seats):
            needy = [seat for seat in seats if usage[seat.name] < floors.get(seat.name, 0)]
            yield from self._spin(needy, group, allowance, first=True, floors=floors)
            first = True
            while seats:
                before = len(seats)
                eaten = yield from self._spin(seats, group, allowance, first)
                if (before == len(seats) and not eaten) or not self._market.left:
                    return
                first = False

    def _spin(
        self,
        seats: list[Seat],
        group: Group | None,
        allowance: float,
        first: bool,
        floors: dict[str, int] | None = None,
    ) -> Generator[tuple[Seat, Turn], None, bool]:
        """Give each seat one turn, and return whether the pie shrank. Seats that want no more leave."""
        market, usage = self._market, self._market.usage

        def room_now() -> float:
            return max(0, allowance - market.of_group[group]) if group else math.inf

        priorities = {seat.name: market.priority(seat.name) for seat in seats}
        room, worst = room_now(), max(priorities.values(), default=1)
        scale = sum(worst / priority for priority in priorities.values())

        def due(seat: Seat) -> float:
            fair = worst / (priorities[seat.name] * scale) * min(self._size, allowance)
            fair = math.inf if self._config.bool("NEGOTIATOR_IGNORE_USER_PRIORITIES") else fair
            return min(max(0, fair - usage[seat.name]), math.inf if market.preempts else room)

        def precedence(seat: Seat) -> tuple[object, ...]:
            entitled = usage[seat.name] + due(seat)
            sated = usage[seat.name] / entitled if entitled > 0 else math.inf
            return priorities[seat.name], sated, seat.heard % 1009, seat

        left, by_rank_too = sum(map(due, seats)), first and market.preempts
        if (whole := left) <= 0 and not market.preempts:
            return False
        if first:
            seats.sort(key=precedence)
        for seat in list(seats):
            if not by_rank_too and room_now() <= 0:
                break
            ceiling = market.books.ceilings.get(seat.name, -1)
            headroom = math.inf if ceiling < 0 else ceiling - int(usage[seat.name])
            share = min(due(seat), left, floors[seat.name] if floors else left)
            if seat.idle and not first and share < self._lightest:
                continue
            turn = Turn(seat.name, group, share, min(due(seat), room), headroom, by_rank_too)
            if seat.idle and headroom > 0 and headroom >= self._lightest:
                yield seat, turn
                left -= turn.got
            if not turn.unsated:
                seats.remove(seat)
        return left < whole

    # Among the groups

    def _allowances(self) -> Iterator[tuple[Group, int]]:
        groups, usage, quotas = self._groups, self._market.of_group, self._market.quotas
        self._divide(groups.root, self._for_quotas)
        self._wants = dict(self.demand)
        for _ in range(max(1, self._config.int("GROUP_QUOTA_MAX_ALLOCATION_ROUNDS"))):
            self._gets: dict[Group, float] = {}
            self._tree_wants: dict[Group, float] = {}
            self._allot(groups.root)
            if not self._weighs and any(amount % 1 for amount in (*self._gets.values(), *quotas.values())):
                raise Undecided  # whole slots then go round robin, by who was served longest ago
            if groups.root.autoregroup:
                quotas[groups.root] = self._gets[groups.root] = self._for_quotas
            yield from self._round()
            if all(usage[group] >= amount for group, amount in self._gets.items()):
                return
            for group, amount in self._gets.items():
                self._wants[group] = self._wants[group] + amount if usage[group] >= amount else usage[group]

    def _divide(self, group: Group, quota: float) -> None:
        oversubscribes = self._config.bool("NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION")
        children = group.children.values()
        fixed, fractions = (
            sum(one.quota for one in children if one.static is kind) for kind in (True, False)
        )
        taken = fixed if oversubscribes else min(fixed, quota)
        for child in children:
            unit = taken / (fixed or 1) if child.static else max(0, quota - taken) / max(fractions, 1)
            self._divide(child, child.quota * unit if quota > 0 else 0)
        self.whole[group] = quota
        rest = max(0, quota - sum(self.whole[child] for child in children))
        self._market.quotas[group] = quota if oversubscribes and group.parent else rest

    def _allot(self, group: Group) -> float:
        """Give the group and its subgroups what they want of their quotas. Return their unused surplus."""
        quota = self._market.quotas[group]
        self._gets[group] = min(self._wants[group], quota)
        self._wants[group] = self._tree_wants[group] = self._wants[group] - self._gets[group]
        surplus = quota - self._gets[group]
        for child in group.children.values():
            surplus += self._allot(child)
            self._tree_wants[group] += self._tree_wants[child] * child.accepts_surplus
        return self._pass_on(group, surplus) if group.children else surplus

    def _pass_on(self, group: Group, surplus: float) -> float:
        """Share surplus among the group's own users and the subgroups that accept it. Return what is left."""
        tree_wants = self._tree_wants
        if surplus <= 0 or tree_wants[group] <= 0:
            return max(0, surplus)
        takers = [one for one in group.children.values() if one.accepts_surplus and tree_wants[one] > 0]
        wants = {one: tree_wants[one] for one in takers} | {group: self._wants[group]}
        if surplus >= tree_wants[group]:
            parts, surplus = wants, surplus - tree_wants[group]
        else:
            parts = dict.fromkeys(wants, 0.0)
            by_quota = {one: self.whole[one] for one in takers} | {group: self._market.quotas[group]}
            for weights in by_quota, dict.fromkeys(wants, 1.0):
                while surplus > 0 and (total := sum(weights[one] for one in wants if wants[one] > 0)) > 0:
                    offers = {one: surplus * (weights[one] / total) for one in wants if wants[one] > 0}
                    taken = {one: min(offer, wants[one]) for one, offer in offers.items()}
                    for one, amount in taken.items():
                        parts[one], wants[one] = parts[one] + amount, wants[one] - amount
                    surplus = 0 if taken == offers else surplus - sum(taken.values())
        for one in takers:
            self._pass_on(one, parts[one])
        self._gets[group] += parts[group]
        self._wants[group] -= parts[group]
        tree_wants[group] = max(0, tree_wants[group] - sum(parts.values()))
        return max(0, surplus)

    def _round(self) -> Iterator[tuple[Group, int]]:
        config, groups, market, gets = self._config, self._groups, self._market, self._gets
        held = {group: market.of_group[group] for group in groups.all}
        aims = gets if groups.any_accepts_surplus else market.quotas
        widest = max(0, *(aims[group] - held[group] for group in held))

        def place(group: Group) -> tuple[bool, float]:
            ad = {"AccountingGroup": string(group.name), "GroupQuota": float(market.quotas[group])}
            ad |= {"GroupResourcesAllocated": float(gets[group]), "GroupResourcesInUse": held[group]}
            key = number(evaluate(config.expr("GROUP_SORT_EXPR") or 0, ad, now=market.now), math.inf)
            return group is groups.root and group.autoregroup, key

        order, reached = [group for group in sorted(held, key=place) if gets[group] > 0], -1.0
        while reached < widest:
            reached = min(max(0, reached) + max(1, config.float("GROUP_QUOTA_ROUND_ROBIN_RATE")), widest)
            for group in order:
                sated = held[group] >= gets[group] and not market.preempts
                allowance = (
                    int(gets[group])
                    if sated
                    else self._allowance(group, held[group], reached / (widest or 1))
                )
                self.allowed[group] = max(self.allowed[group], allowance)
                if not sated:
                    yield group, allowance

    def _allowance(self, group: Group, held: float, progress: float) -> int:
        most = max(self._gets[group], self._market.quotas[group])
        most = min(most, held + (most - held) * progress) if most > held else most
        most = most if self._weighs else math.floor(most)
        if self._config.bool("NEGOTIATOR_STRICT_ENFORCE_QUOTA"):
            more = most - held
            for above in (one for one in group.lineage() if not one.accepts_surplus):
                used = sum(self._market.of_group[one] for one in self._groups.all if above in one.lineage())
                more = min(more, max(0, (above.quota if above.static else self.whole[above]) - used))
            most = more + held
        return int(most)
