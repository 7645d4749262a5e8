"""The property that the negotiator keeps its users' factors, floors and groups' quotas in mind."""

import math
from collections import Counter

from ...emulator import journal
from ...emulator.classads.evaluation import attribute, number
from ...emulator.config.groups import ROOT, Groups
from ...emulator.config.settings import Config
from ...emulator.daemons.negotiator.events import GroupsShared
from ...emulator.journal.subscriptions import only
from ...emulator.messages import directory
from ...emulator.world.network import Sent
from ..base import Property
from ..running.troubles import DELAYS
from .lapses import lapse
from .matches import is_flat

_Setting = directory.SetPriorityFactor | directory.SetPriority | directory.SetFloor | directory.SetCeiling
_MOST_JUDGED = 8  # submitters of one cycle, so that a large pool stays fast


class AccountsKept(Property, name="accounts-kept"):
    """Factors and priorities last, floors are served first, and a group gets its quota and any surplus."""

    def __init__(self) -> None:
        self._asked: dict[int, _Setting] = {}  # by line, until it is answered
        self._factors: dict[str, float | None] = {}  # by submitter; None while a command is unanswered
        self._floors: dict[str, int] = {}
        self._set_at = -math.inf
        self._last_set_at: dict[str, float] = {}  # by submitter
        self._last: journal.CycleEnded | None = None
        self._restarted = False  # since the last cycle
        self._turns: dict[int, str] = {}  # of this cycle, by line
        self._given: Counter[str] = Counter()  # the slots that this cycle has given out
        self._weights: dict[str, float] = {}  # and their weight, by submitter
        self._in_steps = False  # the groups' allowances rise in steps, by GROUP_QUOTA_ROUND_ROBIN_RATE

    def on_setting(self, sent: Sent[_Setting]) -> None:
        self._asked[sent.line], self._set_at = sent.message, sent.at
        self._last_set_at[sent.message.submitter] = sent.at
        if isinstance(sent.message, directory.SetPriorityFactor):
            self._factors[sent.message.submitter] = None

    def on_answer(self, sent: Sent[directory.Acknowledged]) -> None:
        if (asked := self._asked.pop(sent.line, None)) is None or sent.message.error:
            return
        self._set_at = sent.at
        if isinstance(asked, directory.SetPriorityFactor):
            self._factors[asked.submitter] = max(1, asked.factor)
        elif isinstance(asked, directory.SetFloor):
            self._floors[asked.submitter] = asked.floor

    @only(daemon="negotiator")
    def on_start(self, event: journal.DaemonStarted) -> None:
        self._restarted = True

    def on_query(self, sent: Sent[directory.QueryChanges]) -> None:
        self._turns, self._given, self._weights = {}, Counter(), {}
        self._in_steps = "GROUP_QUOTA_ROUND_ROBIN_RATE" in self.pool.manager.config("negotiator").settings

    def on_turn(self, sent: Sent[directory.Negotiate]) -> None:
        self._turns[sent.line] = sent.message.submitter

    def on_grant(self, sent: Sent[directory.Permission]) -> None:
        slot = sent.message.slot
        self._given[slot["Name"]] += 1
        if self._given[slot["Name"]] == 2 and not slot.get("PartitionableSlot"):
            self._broken(f"gave out {slot['Name']} twice in one cycle", sent.at)
        if (self._floors or self._in_steps) and (name := self._turns.get(sent.line)):
            self._weights[name] = self._weights.get(name, 0) + number(attribute(slot, "SlotWeight"), 1)

    def on_cycle(self, event: journal.CycleEnded) -> None:
        last, self._last, restarted, self._restarted = self._last, event, self._restarted, False
        if not event.priorities or event.host in self.observer.troubles.configured_at:
            return
        config = self.pool.manager.config("negotiator")
        self.checked()
        if last is not None and not restarted:
            if event.started_at - last.at < config.int("NEGOTIATOR_CYCLE_DELAY") - 1:
                self._broken("began a cycle before NEGOTIATOR_CYCLE_DELAY was over", last.started_at)
            if not (event.matches or self._set_at >= last.started_at):
                return
        if self._set_at < event.started_at - 1:
            self._judge_factors(event, config)
            self._judge_floors(event, config)
        if last is not None and restarted and self._set_at < last.started_at:
            self._judge_memory(last, event, config.float("PRIORITY_HALFLIFE"))

    def _judge_factors(self, event: journal.CycleEnded, config: Config) -> None:
        groups = config.derived(Groups)
        for name, (_, used) in list(event.priorities.items())[:_MOST_JUDGED]:
            usual = config.float(f"GROUP_PRIO_FACTOR_{groups.of(name).name}") or config.float(
                "DEFAULT_PRIO_FACTOR"
            )
            if name.startswith("nice-user"):
                usual = config.float("NICE_USER_PRIO_FACTOR")
            due = self._factors.get(name, None if config.text("ACCOUNTANT_LOCAL_DOMAIN") else max(1, usual))
            if due is not None and not math.isclose(due, used):
                self._broken(f"gives {name} the factor {used:g}, and not {due:g}", self._set_for(name))

    def _judge_memory(self, last: journal.CycleEnded, event: journal.CycleEnded, half_life_s: float) -> None:
        """Whatever a user has run meanwhile, their priority cannot have improved faster than it decays."""
        kept = 0.5 ** ((event.at - last.started_at + 2) / half_life_s) if half_life_s > 0 else 0
        for name, (before, _) in list(last.priorities.items())[:_MOST_JUDGED]:
            if event.priorities.get(name, (0.5, 0))[0] < before * kept:
                self._broken(f"forgot the priority of {name} when it was restarted", last.started_at)

    def _judge_floors(self, event: journal.CycleEnded, config: Config) -> None:
        order = list(self._turns.values())
        if order and self._floors and config.derived(is_flat) and not self._floors.get(order[0]):
            for name in order:
                if event.usage.get(name, 0) - self._weights.get(name, 0) < self._floors.get(name, 0):
                    self._broken(
                        f"served {order[0]} before {name}, who is below their floor", self._set_for(name)
                    )

    def _set_for(self, submitter: str) -> float:
        """Return since when a trouble could have undone what was set for the submitter."""
        return self._last_set_at.get(submitter, self.pool.now)

    def on_shares(self, event: GroupsShared) -> None:
        """Only the groups at the top of the tree are judged, since no parent's quota limits those."""
        if not event.groups or event.host in self.observer.troubles.configured_at:
            return
        config, pool = self.pool.manager.config("negotiator"), event.groups[ROOT].subtree_quota
        tops = list(config.derived(Groups).root.children.values())
        static = sum(group.quota for group in tops if group.static)
        dynamic = max(1, sum(group.quota for group in tops if not group.static))
        room_for_all = sum(share.demand for share in event.groups.values()) <= pool
        for group in tops if 0 < pool >= static else ():
            self.checked()
            share = event.groups[group.name]
            quota = group.quota if group.static else group.quota / dynamic * (pool - static)
            due = share.demand if group.accepts_surplus and room_for_all else min(share.demand, quota)
            if not math.isclose(share.subtree_quota, quota, abs_tol=1e-6):
                self._broken(
                    f"gives the group {group.name} a quota of {share.subtree_quota:g}, and not {quota:g}",
                    event.at,
                )
            elif not group.children and share.allowed + self._taken_early(group.name, config) < math.floor(
                due - (due > quota or due % 1 > 0) * 1e-6
            ):
                self._broken(
                    f"allows the group {group.name} {share.allowed}, though {due:g} are due to it", event.at
                )

    def _taken_early(self, group: str, config: Config) -> float:
        """HTCondor cuts the allowance of a later step by what the group has got in the steps before it."""
        groups = config.derived(Groups)
        return self._in_steps * sum(w for name, w in self._weights.items() if groups.of(name).name == group)

    def _broken(self, what: str, since: float) -> None:
        harms = DELAYS | {"clock", "files"}
        lapse(self, f"The negotiator {what}.", [self.pool.manager.name], since, harms=harms)
