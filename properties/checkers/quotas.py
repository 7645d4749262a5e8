"""That the negotiator keeps group quotas and ceilings.

Only matches are judged. HTCondor lets the last match overshoot, and a schedd fills the rest of a
partitionable slot without asking, so a group can rightly hold more than its quota. It then gets no more.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator

from ...emulator import journal
from ...emulator.classads.evaluation import attribute, number
from ...emulator.config.groups import ROOT, Group, Groups
from ...emulator.config.settings import Config
from ...emulator.daemons.negotiator.events import CeilingSet, GroupsShared
from ...emulator.journal import JobName
from ...emulator.journal.subscriptions import only
from ..base import Property
from .expressions import claimant

_ROUNDING = 1e-9


def _most(group: Group, pool: float) -> float:
    """The largest quota that the group and its subgroups together can have in a pool of this weight."""
    if group.parent is None or group.static:
        return group.quota if group.static else pool
    siblings = group.parent.children.values()
    left = _most(group.parent, pool) - sum(one.quota for one in siblings if one.static)
    return group.quota * max(0, left) / max(1, sum(one.quota for one in siblings if not one.static))


class QuotasKept(Property, name="quotas-kept"):
    """A group that holds its quota and takes no surplus gets no free slot, nor does a user at a ceiling."""

    def __init__(self) -> None:
        self._claims: dict[str, tuple[str, float]] = {}  # by slot
        self._held: defaultdict[str, float] = defaultdict(float)  # by submitter; a slot counts at least 1
        self._ceilings: dict[str, int] = {}
        self._pool_weight = 0.0
        self._heaviest = 1.0  # of the claims so far
        # The matches of this cycle, by submitter and by whether they preempt.
        self._matches: dict[tuple[str, bool], list[journal.Matched]] = {}
        self._reported: set[str] = set()

    def on_claim(self, event: journal.ClaimChanged) -> None:
        if old := self._claims.pop(event.slot, None):
            self._held[old[0]] -= old[1]
        if event.submitter:
            self._claims[event.slot] = event.submitter, max(1, event.weight)
            self._held[event.submitter] += max(1, event.weight)
            self._heaviest = max(self._heaviest, event.weight)

    def on_ceiling(self, event: CeilingSet) -> None:
        self._ceilings[event.submitter] = event.ceiling

    def on_shares(self, event: GroupsShared) -> None:
        self._pool_weight = event.groups[ROOT].subtree_quota if event.groups else 0

    def on_match(self, event: journal.Matched) -> None:
        self._matches.setdefault((event.submitter, bool(event.preempts)), []).append(event)

    @only(daemon="negotiator")
    def on_daemon(self, event: journal.DaemonStarted) -> None:
        self._matches = {}

    def on_cycle(self, event: journal.CycleEnded) -> None:
        matches, self._matches = self._matches.values(), {}
        negotiator = self.pool.manager.listeners.get("negotiator")
        if not matches or negotiator is None:
            return
        config, seen = negotiator.config, None
        if config.text("NEGOTIATOR_SLOT_CONSTRAINT") or config.bool(
            "NEGOTIATOR_DISCOUNT_SUSPENDED_RESOURCES"
        ):
            return  # the negotiator is told to overlook some claims
        for *before, match in matches:
            for who, what, most, counts in self._bounds(match, config):
                # A group's room is measured once a spin, and each of a user's schedds has a turn in that.
                schedd = JobName.parse(match.job).host
                earlier = [
                    one for one in before if what == "ceiling" or JobName.parse(one.job).host == schedd
                ]
                held: float = sum(weight for name, weight in self._held.items() if counts(name))
                held += len(earlier) * self._heaviest
                if held >= most:  # that is an upper estimate, so look closer
                    claimed, static = seen = seen or self._seen(event, config)
                    held = sum(weight for name, weight in claimed.items() if counts(name))
                    held += sum(static.get(one.slot, 0) for one in earlier)
                kept = held < most + _ROUNDING * (most % 1 > 0) or who in self._reported
                self.check(
                    kept,
                    f"The negotiator gave {match.slot} to {match.submitter}, though {who} already held "
                    f"{held:g}, and its {what} is {most:g}.",
                    jobs=[match.job],
                    hosts=[event.host],
                    advice="Compare condor_userprio -all with the claims that condor_status shows.",
                )
                self._reported |= set() if kept else {who}

    def _bounds(
        self, match: journal.Matched, config: Config
    ) -> Iterator[tuple[str, str, float, Callable[[str], bool]]]:
        """Yield whom a bound is on, its kind, its size, and a test for the submitters that it covers."""
        if (ceiling := self._ceilings.get(match.submitter, -1)) >= 0:
            yield match.submitter, "ceiling", ceiling, match.submitter.__eq__
        groups = config.derived(Groups)
        own = groups.of(match.submitter)
        if match.preempts or own.autoregroup or not config.bool("NEGOTIATOR_STRICT_ENFORCE_QUOTA"):
            return
        for group in own.lineage():
            if not group.accepts_surplus:

                def is_member(name: str, group: Group = group) -> bool:
                    return group in groups.of(name).lineage()

                yield f"the group {group.name}", "quota", _most(group, self._pool_weight), is_member

    def _seen(self, cycle: journal.CycleEnded, config: Config) -> tuple[dict[str, float], dict[str, float]]:
        """The weight of each submitter's claims that the collector knew of before the cycle began, and the
        weight of each static slot."""
        now, weighted = self.pool.manager.time(), config.bool("NEGOTIATOR_USE_SLOT_WEIGHTS")
        claimed: defaultdict[str, float] = defaultdict(float)
        static = {}
        for slot in self.pool.advertised_slots():
            weight = number(attribute(slot, "SlotWeight", now=now), 1) if weighted else 1
            if slot.get("SlotType") == "Static":
                static[slot["Name"]] = weight
            known = slot["LastHeardFrom"] < now - (cycle.at - cycle.started_at)
            if known and slot["State"] in ("Claimed", "Preempting"):
                claimed[claimant(slot)] += weight
        return claimed, static
