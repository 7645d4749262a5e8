"""The property that the accountant's figures for each submitter follow from its usage and from commands."""

import math

import attrs

from ....emulator import journal
from ....emulator.classads.ads import Ad
from ....emulator.config.groups import Groups
from ....emulator.config.settings import Config
from ....emulator.messages import directory
from ....emulator.world.network import Sent
from ...base import Property
from ..lapses import lapse
from ..upsets import upset

_Setting = directory.SetPriorityFactor | directory.SetPriority | directory.SetFloor | directory.SetCeiling
_LEAST_PRIORITY = 0.5


@attrs.define
class _Account:
    factor: float
    real: float = _LEAST_PRIORITY
    usage: float = 0
    accumulated: float = 0
    first_used: int = 0
    last_used: int = 0
    floor: int = 0
    ceiling: int = -1

    def ad(self) -> Ad:
        return {
            "Priority": self.real * self.factor,
            "PriorityFactor": self.factor,
            "WeightedResourcesUsed": self.usage,
            "WeightedAccumulatedUsage": self.accumulated,
            "Floor": self.floor,
            "Ceiling": self.ceiling,
        } | ({"BeginUsageTime": self.first_used, "LastUsageTime": self.last_used} if self.first_used else {})


def _first_factor(name: str, config: Config) -> float:
    home = config.text("ACCOUNTANT_LOCAL_DOMAIN")
    if name.startswith("nice-user"):
        return max(1, config.float("NICE_USER_PRIO_FACTOR"))
    usual = config.float(
        "REMOTE_PRIO_FACTOR" if home and not name.endswith(f"@{home}") else "DEFAULT_PRIO_FACTOR"
    )
    return max(1, config.float(f"GROUP_PRIO_FACTOR_{config.derived(Groups).of(name).name}") or usual)


class PrioritiesAddUp(Property, name="priorities-add-up", small=True):
    """Each submitter's priority, factor and accumulated usage follow from its usage and from commands."""

    def __init__(self) -> None:
        self._accounts: dict[str, _Account] = {}
        self._asked: dict[int, _Setting | directory.GetPriorities] = {}  # by line
        self._read_at = self._aged_at = 0  # by the manager's clock
        self._lost = False  # the time of some cycle is not known to the second

    def _account(self, name: str) -> _Account:
        if name not in self._accounts:
            self._accounts[name] = _Account(_first_factor(name, self.pool.manager.config("negotiator")))
        return self._accounts[name]

    def on_request(self, sent: Sent[_Setting | directory.GetPriorities]) -> None:
        self._asked[sent.line] = sent.message

    def on_answer(self, sent: Sent[directory.Acknowledged]) -> None:
        match self._asked.pop(sent.line, None):
            case directory.SetPriorityFactor(name, factor):
                self._account(name).factor = max(1, factor)
            case directory.SetPriority(name, priority):
                self._account(name).real = max(_LEAST_PRIORITY, priority)
            case directory.SetFloor(name, floor):
                self._account(name).floor = floor
            case directory.SetCeiling(name, ceiling):
                self._account(name).ceiling = ceiling

    def on_ads(self, sent: Sent[directory.Changes]) -> None:
        self._read_at = self.pool.manager.time()

    def on_cycle(self, event: journal.CycleEnded) -> None:
        manager, now = self.pool.manager, self._read_at
        seconds, self._aged_at = now - self._aged_at, now
        self._lost |= now != manager.time() or self.observer.troubles.config_in_doubt(manager.name)
        half_life_s = manager.config("negotiator").float("PRIORITY_HALFLIFE")
        for account in self._accounts.values() if seconds > 0 else ():
            kept = 0.5 ** (seconds / half_life_s) if half_life_s > 0 else 0
            account.real = max(_LEAST_PRIORITY, account.usage + (account.real - account.usage) * kept)
            account.accumulated += account.usage * seconds
            if account.usage:
                account.first_used, account.last_used = account.first_used or now, now
        for name in {**self._accounts, **event.priorities}:
            account = self._account(name)
            account.usage, (real, factor) = event.usage.get(name, 0), event.priorities.get(name, (0, 0))
            self._compare(name, {"Priority": real * factor, "PriorityFactor": factor}, account.ad())

    def on_report(self, sent: Sent[directory.Ads]) -> None:
        if not isinstance(self._asked.pop(sent.line, None), directory.GetPriorities):
            return
        groups = self.pool.manager.config("negotiator").derived(Groups)
        for ad in sent.message.ads:
            if ad["IsAccountingGroup"] and self.pool.manager.name not in self.observer.troubles.configured_at:
                own = (
                    one.usage for name, one in self._accounts.items() if groups.of(name).name == ad["Name"]
                )
                self._compare(ad["Name"], ad, {"WeightedResourcesUsed": sum(own)})
            elif not ad["IsAccountingGroup"]:
                self._compare(ad["Name"], ad, self._account(ad["Name"]).ad())

    def _compare(self, name: str, told: Ad, truth: Ad) -> None:
        self.checked(not self._lost)
        for key in (key for key in truth if key in told and not self._lost):
            if not math.isclose(told[key], truth[key], rel_tol=1e-10, abs_tol=1e-9):
                self._lost = True
                message = (
                    f"The negotiator has {key} = {told[key]:.10g} for {name}, and not {truth[key]:.10g}."
                )
                if not self.exempt(upset(self, [self.pool.manager.name])):
                    lapse(self, message, [self.pool.manager.name], 0, harms={"files", "speed"})
