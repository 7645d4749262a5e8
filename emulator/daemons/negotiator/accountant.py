"""The accountant: what each submitter uses, and the priority that follows from it.

The real priority approaches the weight in use, halving the distance every PRIORITY_HALFLIFE, and never
falls below 0.5. The effective priority is the real one times the submitter's factor, and lower is better.
Each cycle counts usage afresh from the claimed slots. Until the next cycle, a new match is charged the whole
weight of its slot, even of a partitionable one.
"""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from ...classads.ads import Ad, string
from ...config.groups import Group, Groups
from ...config.settings import Config

MIN_PRIORITY = 0.5
MIN_FACTOR = 1.0
NICE_USER = "nice-user"


class Account(msgspec.Struct, array_like=True):
    factor: float
    priority: float = MIN_PRIORITY
    slots: int = 0
    weight: float = 0
    slot_seconds: float = 0
    weight_seconds: float = 0
    first_used: int = 0
    last_used: int = 0
    floor: int = 0
    ceiling: int = -1  # none


class Accountant:
    def __init__(self, config: Config, saved: Any = (0, {}, {})) -> None:
        """`saved` is the result of `state`, as an earlier negotiator wrote it to its log."""
        self.configure(config)
        self.updated, self.accounts, self._of_groups = msgspec.convert(
            saved, tuple[int, dict[str, Account], dict[str, Account]]
        )

    def configure(self, config: Config) -> None:
        self.config = config
        self._weighs_slots = config.bool("NEGOTIATOR_USE_SLOT_WEIGHTS")
        self._charged: dict[str, tuple[Account, Account]] = {}  # by submitter: its account and its group's

    def state(self) -> object:
        return self.updated, self.accounts, self._of_groups

    def account(self, submitter: str) -> Account:
        """A submitter's factor is fixed when it is first seen, whatever the knobs say later."""
        if submitter not in self.accounts:
            local = self.config.text("ACCOUNTANT_LOCAL_DOMAIN")
            of_group = f"GROUP_PRIO_FACTOR_{self.config.derived(Groups).of(submitter).name}"
            if submitter.startswith(NICE_USER):
                knob = "NICE_USER_PRIO_FACTOR"
            elif self.config.float(of_group):
                knob = of_group
            elif local and submitter.partition("@")[2] != local:
                knob = "REMOTE_PRIO_FACTOR"
            else:
                knob = "DEFAULT_PRIO_FACTOR"
            self.accounts[submitter] = Account(max(MIN_FACTOR, self.config.float(knob)))
        return self.accounts[submitter]

    def priority(self, submitter: str) -> float:
        account = self.account(submitter)
        return account.priority * account.factor

    def usage(self, submitter: str) -> float:
        return self.account(submitter).weight

    def _group_account(self, group: Group) -> Account:
        if group.name not in self._of_groups:
            self._of_groups[group.name] = Account(MIN_FACTOR)
        return self._of_groups[group.name]

    def group_usage(self, group: Group) -> float:
        """The weight that the group's own submitters hold, without that of its subgroups."""
        return self._group_account(group).weight

    def set_factor(self, submitter: str, factor: float) -> None:
        self.account(submitter).factor = max(MIN_FACTOR, factor)

    def cost(self, slot_weight: float) -> float:
        """What a slot of that weight counts for in the pool's size and in a submitter's share."""
        return slot_weight if self._weighs_slots else 1

    def age(self, now: int) -> None:
        """Update the priorities for the time since the last call, taking usage to have stayed the same."""
        seconds, self.updated = now - self.updated, now
        if seconds <= 0:
            return
        half_life_s = self.config.float("PRIORITY_HALFLIFE")
        kept = 0.5 ** (seconds / half_life_s) if half_life_s > 0 else 0
        for account in *self.accounts.values(), *self._of_groups.values():
            priority = account.priority * kept + account.weight * (1 - kept)
            account.priority = priority if priority > MIN_PRIORITY else MIN_PRIORITY
            if account.slots:
                account.slot_seconds += account.slots * seconds
                account.weight_seconds += account.weight * seconds
                account.first_used = account.first_used or now
                account.last_used = now

    def recount(self, claims: Iterable[tuple[str, float, int]]) -> None:
        """Replace all usage. Each claim is a submitter, a slot's weight, and how many such slots it holds."""
        for account in *self.accounts.values(), *self._of_groups.values():
            account.slots, account.weight = 0, 0
        for submitter, slot_weight, count in claims:
            self._add(submitter, slot_weight, count)

    def charge(self, submitter: str, slot: Ad, slot_weight: float) -> None:
        self._add(submitter, slot_weight, 1)

    def _add(self, submitter: str, slot_weight: float, count: int) -> None:
        if submitter not in self._charged:
            group = self.config.derived(Groups).of(submitter)
            self._charged[submitter] = self.account(submitter), self._group_account(group)
        weight = self.cost(slot_weight) * count
        for account in self._charged[submitter]:
            account.slots += count
            account.weight += weight

    def report(self, quota_ad: Callable[[Group], Ad]) -> list[Ad]:
        """An ad for each group, if the pool has groups, and then one for each submitter."""
        groups = self.config.derived(Groups)
        ads = [
            self._ad(group.name, self._group_account(group), group.parent or group)
            | {
                "IsAccountingGroup": True,
                "PriorityFactor": self.config.float(f"GROUP_PRIO_FACTOR_{group.name}"),
            }
            | quota_ad(group)
            for group in (groups.all if groups.defined else ())
        ]
        return ads + [
            self._ad(name, account, groups.of(name)) | {"Ceiling": account.ceiling, "Floor": account.floor}
            for name, account in self.accounts.items()
        ]

    def _ad(self, name: str, account: Account, within: Group) -> Ad:
        return {
            "Name": string(name),
            "Priority": account.priority * account.factor,
            "PriorityFactor": account.factor,
            "ResourcesUsed": account.slots,
            "WeightedResourcesUsed": float(account.weight),
            "AccumulatedUsage": float(account.slot_seconds),
            "WeightedAccumulatedUsage": float(account.weight_seconds),
            "BeginUsageTime": account.first_used,
            "LastUsageTime": account.last_used,
            "LastUpdate": self.updated,
            "IsAccountingGroup": False,
            "AccountingGroup": string(within.name),
        }
