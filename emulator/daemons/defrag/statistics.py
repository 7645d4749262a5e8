"""What the defrag daemon advertises of its work."""

from collections import deque
from collections.abc import Iterable

from ...classads import ads
from ...classads.ads import Ad
from ...classads.evaluation import number

_LISTED = 10
_COUNTS = "MachinesDraining MachinesDrainingPeak WholeMachines WholeMachinesPeak DrainedMachines"


class Statistics:
    def __init__(self) -> None:
        self._ad: Ad = dict.fromkeys((*_COUNTS.split(), "DrainSuccesses", "DrainFailures"), 0)
        self._ad |= {"AvgDrainingBadput": 0.0, "AvgDrainingUnclaimed": 0.0}
        self._drains: deque[str] = deque(maxlen=_LISTED)
        self._cancels: deque[str] = deque(maxlen=_LISTED)
        self._draining: set[str] = set()
        self._whole: set[str] = set()
        self._seen_arrival = False

    def polled(self, draining: set[str], whole: set[str]) -> None:
        """Count the machines. One that is newly whole, or no longer draining, counts as drained."""
        for name, machines in ("MachinesDraining", draining), ("WholeMachines", whole):
            self._ad[name] = len(machines)
            self._ad[f"{name}Peak"] = max(self._ad[f"{name}Peak"], len(machines))
        if arrived := len(whole - self._whole) + len(self._draining - draining):
            self._ad["DrainedMachines"] += arrived * self._seen_arrival
            self._seen_arrival = True
        self._draining, self._whole = draining, whole

    def costs(self, slots: Iterable[Ad]) -> None:
        """Average the share of their cores' time that these machines have lost to draining."""
        aged = [
            (slot, age_s) for slot in slots if (age_s := slot["LastHeardFrom"] - slot["DaemonStartTime"]) > 0
        ]
        cpus = sum(number(slot.get("TotalCpus")) for slot, _ in aged) or 1
        for average, total in ("Badput", "Badput"), ("Unclaimed", "UnclaimedTime"):
            lost = sum(number(slot.get(f"TotalMachineDraining{total}")) / age_s for slot, age_s in aged)
            self._ad[f"AvgDraining{average}"] = lost / cpus

    def drained(self, slot: str, speed: str, now: int, succeeded: bool) -> None:
        self._ad["DrainSuccesses" if succeeded else "DrainFailures"] += 1
        self._drains.appendleft(f'[when = {now}; who = {ads.quote(slot)}; what = "{speed}"]')

    def cancelled(self, slot: str, now: int) -> None:
        self._cancels.appendleft(f"[when = {now}; who = {ads.quote(slot)}]")

    def ad(self) -> Ad:
        lists = {"RecentDrainsList": self._drains, "RecentCancelsList": self._cancels}
        return self._ad | {name: ads.expr(f"{{{', '.join(items)}}}") for name, items in lists.items()}
