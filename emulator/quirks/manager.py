"""Old behaviours of the negotiator and of authorization."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from ..classads.ads import Ad
from ..config.knobs import KNOBS
from ..config.settings import Config
from ..daemons.core.authorization import Authorizer
from ..daemons.negotiator.accountant import Accountant
from .quirk import Quirk


class AccountantLeak(Accountant):
    """It knows no slot weights: the pool's size is its number of slot ads, and a claim's end refunds 1."""

    def __init__(self, config: Config, *saved: Any) -> None:
        super().__init__(config, *saved)
        self._never_refunded: Counter[str] = Counter()

    def cost(self, slot_weight: float) -> float:
        return 1

    def charge(self, submitter: str, slot: Ad, slot_weight: float) -> None:
        super().charge(submitter, slot, slot_weight)
        if slot.get("PartitionableSlot") is True:
            self._never_refunded[submitter] += slot["Cpus"] - 1
            self.account(submitter).weight += slot["Cpus"] - 1

    def recount(self, claims: Iterable[tuple[str, float, int]]) -> None:
        super().recount(claims)
        for submitter, weight in self._never_refunded.items():
            self.account(submitter).weight += weight


class HostAllow(Authorizer):
    """Today's default lists did not exist, so they give way wherever an old list is set."""

    def daemon_falls_back_to_write(self) -> bool:
        return True

    def setting(self, knob: str) -> tuple[str, str]:
        _, text = super().setting(knob)
        chosen = "" if knob in KNOBS and text.split() == KNOBS[knob].default.split() else text
        if hosts := self.config.raw("HOST" + knob):
            return "HOST" + knob, f"{hosts} {chosen}"
        return knob, chosen if knob == "ALLOW_DAEMON" and self.config.raw("HOSTALLOW_WRITE") else text


QUIRKS = {
    "accountant-leak": Quirk(
        "A match charges the user all the CPUs of a partitionable slot, and its end refunds only one",
        AccountantLeak,
    ),
    "hostallow": Quirk("HOSTALLOW_* is read, and the level DAEMON falls back to WRITE", HostAllow),
}
