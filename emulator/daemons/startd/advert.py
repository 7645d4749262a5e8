"""One slot's ad: what it advertises, and the fuller ad against which its policy is evaluated."""

import math
import sys
from collections.abc import Callable

from ...classads import ads
from ...classads.ads import MARK, MEMORY_USAGE, Ad
from ...classads.evaluation import Special, attribute
from ...journal import JobName
from ...messages.claims import CPU_USE
from ...world.host import Host
from .claim import Activation
from .gauges import Gauges, Load
from .layout import SWAP, Resources
from .rules import Rules

CALENDAR = ("clockmin", "clockday")


class Advert:
    def __init__(
        self, host: Host, machine: Ad, gauges: Gauges, rules: Rules, identity: Ad, resources: Resources
    ) -> None:
        self._host, self._machine, self.rules = host, machine, rules
        self._gauges, self.load = gauges, Load()
        totals = {
            sys.intern(f"TotalSlot{name}"): amount for name, amount in resources.items() if name != SWAP
        }
        self._identity = {**identity, **totals, "CurrentRank": 0.0, "AcceptedWhileDraining": False}
        self.ad: Ad = {**machine, **rules.advertised, **self._identity, **resources}
        self._layers: dict[str, Ad] = {}
        # These are set while the slot is steady: see `steady`.
        self.before_use: Callable[[], None] | None = None
        self.on_resize: Callable[[Ad], None] | None = None

    def use(self) -> None:
        """Call this before reading or changing the ad, if `Slot.changed` does not follow."""
        if self.before_use is not None:
            self.before_use()

    def reconfigure(self, rules: Rules) -> None:
        self.use()
        for name in self.rules.advertised:
            self.ad.pop(name, None)
        self.ad.update(self._machine | rules.advertised | self._identity)
        for layer in self._layers.values():
            self.ad.update(layer)
        self.rules = rules

    def inherit_layer(self, layer: str, parent: "Advert") -> None:
        if attributes := parent._layers.get(layer):
            self.set_layer(layer, attributes)

    def set_layer(self, layer: str, attributes: Ad) -> None:
        """Replace the attributes that come and go together: those of a claim, a job, a drain or cron."""
        self.use()
        for name in self._layers.get(layer, ()):
            if name in self._identity:
                self.ad[name] = self._identity[name]
            elif name in self.rules.advertised:
                self.ad[name] = self.rules.advertised[name]
            elif name in self._machine:
                self.ad[name] = self._machine[name]
            else:
                self.ad.pop(name, None)
        self._layers[layer] = attributes
        self.ad.update(attributes)

    def show_job(self, activation: Activation, started: int) -> None:
        job = activation.given
        shown = {
            "JobId": JobName.parse(activation.job).id,
            "GlobalJobId": job["GlobalJobId"],
            "JobStart": started,
        }
        for name in self.rules.job_attributes:
            if (key := ads.find(job, name)) is not None:
                shown[key] = job[key]
        self.set_layer("job", shown | {"TotalJobRunTime": 0, "CpusUsage": 0.0})

    def show_usage(self, activation: Activation, usage: Ad) -> None:
        reported = activation.reported
        reported["JobState"] = "Running" if activation.running_since is not None else "Suspended"
        reported.update(usage, MemoryUsage=activation.given.get("MemoryUsage", MEMORY_USAGE))
        sizes = {name: amount for name, amount in usage.items() if name not in CPU_USE}
        if "MemoryUsage" not in self.ad:
            self.use()
        if self.on_resize is not None:
            self.on_resize(sizes)
        for ad in self._layers["job"], self.ad:
            ad.update(sizes)
            ad.setdefault("MemoryUsage", MEMORY_USAGE)

    def show_cores(self, cores: float) -> None:
        """Record how many cores the slot's job now keeps busy."""
        self.use()
        more, now = cores - self._layers["job"]["CpusUsage"], self._host.kernel.now
        self.ad["CpusUsage"] = self._layers["job"]["CpusUsage"] = cores
        if more:
            self.load.add(now, more)
            self._gauges.load.add(now, more)

    def shared(self) -> Ad:
        """The attributes that change with time, and are the same in all slots that have these rules."""
        host, machine = self._host, self._machine
        now, seconds = host.time(), host.kernel.now
        found: Ad = {"MyCurrentTime": now, "ClockMin": now // 60 % 1440, "ClockDay": (now // 86400 + 4) % 7}
        for name, connected in self.rules.connected.items():
            if connected and host.owner_loads:
                found[name] = 0
            elif name in machine:
                found[name] = machine[name]
            elif connected:
                found[name] = int(seconds - host.keyboard_used_at)
            else:
                found[name] = now - machine["DaemonStartTime"] + self.rules.idle_boost_s
        found["TotalCondorLoadAvg"] = total = self._gauges.load.average(seconds)
        found["TotalLoadAvg"] = self.other_load() + total
        found.update(self._gauges.statistics.shown(seconds))
        return found

    def other_load(self) -> float:
        load: float = sum(self._host.owner_loads) + self._machine.get("LoadAvg", 0.0)
        return load

    def _own(self, activation: Activation | None) -> Ad:
        """The attributes that change with time, and are this slot's alone."""
        seconds = self._host.kernel.now
        load = self.load.average(seconds)
        found: Ad = {"CondorLoadAvg": load, "LoadAvg": self.other_load() + load}
        if activation is not None:
            found["TotalJobRunTime"] = ran_s = int(activation.age_s(seconds))
            stopped_s = math.floor(seconds) - math.floor(activation.began_at) - ran_s
            if stopped_s or activation.running_since is None:
                found["TotalJobSuspendTime"] = self._layers["job"]["TotalJobSuspendTime"] = stopped_s
        return found

    def refresh(self, activation: Activation | None) -> Ad:
        """Update the attributes that change with time, and return the ad."""
        self.use()
        ad = self.ad
        ad.update(self.shared())
        ad.update(self._own(activation))
        now = ad["MyCurrentTime"]
        for name in self.rules.latches:
            value = attribute(ad, name, now=now)
            if not isinstance(value, Special | str | tuple | dict) and ad.get(f"{name}Value") != value:
                ad[f"{name}Value"], ad[f"{name}Time"] = int(value), now
        return ad

    def view(self, activation: Activation | None) -> Ad:
        """The ad against which the policy is evaluated.

        An attribute that grows with time is an expression of the clock here, so that `foresight` can tell
        when a comparison with it will turn.
        """
        view = {**self.refresh(activation), **self.rules.private}
        growing = [
            name
            for name, connected in self.rules.connected.items()
            if name not in self._machine and not (connected and self._host.owner_loads)
        ]
        if activation is not None:
            growing.append("TotalJobSuspendTime" if activation.running_since is None else "TotalJobRunTime")
        for name in *growing, "MyCurrentTime":
            view[name] = f"{MARK}time() - {self.ad['MyCurrentTime'] - self.ad[name]})/"
        return view
