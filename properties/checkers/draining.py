"""The properties that the defrag daemon keeps to its limits, that drains end, and that policies are safe."""

import math
from typing import NamedTuple

from ...emulator import journal
from ...emulator.config.settings import Config
from ...emulator.daemons.core import events
from ...emulator.journal import JobName
from ...emulator.journal.subscriptions import only
from ...emulator.world.network import KEEPALIVE_PROBES_S
from ..base import Property
from ..running.troubles import BLOCKED_S, Trouble
from .lapses import stale_ads

_HOUR_S, _DAY_S = 3600, 86400
_HEARD_WITHIN_S = 3  # a startd tells the collector of a change a second after it
_RATE, _MOST = "DEFRAG_DRAINING_MACHINES_PER_HOUR", "DEFRAG_MAX_CONCURRENT_DRAINING"


class DefragKeepsLimits(Property, name="defrag-keeps-limits"):
    """The defrag daemon drains no faster than its rate, and starts no drain once too many are under way."""

    def __init__(self) -> None:
        self._began: dict[str, list[float]] = {}  # by the daemon's host: its drains since its last start
        self._under_way: dict[str, events.DrainBegan] = {}  # by machine

    @only(daemon="defrag")
    def on_started(self, event: journal.DaemonStarted) -> None:
        self._began.pop(event.host, None)

    def on_configured(self, event: journal.HostChanged) -> None:
        self._began.pop(event.host, None)

    @only(daemon="startd")
    def on_exited(self, event: journal.DaemonExited) -> None:
        self._under_way.pop(event.host, None)

    def on_ended(self, event: events.DrainEnded) -> None:
        self._under_way.pop(event.host, None)

    def on_began(self, event: events.DrainBegan) -> None:
        if event.asker != "defrag":
            return
        config = self.pool.hosts[event.peer].config("defrag")
        began = self._began.setdefault(event.peer, [])
        if not self.observer.faults.calm:
            began.clear()  # a wrong clock or a slow network bunches the drains
        began.append(event.at)
        self._check_rate(event, config, began)
        self._check_number(event, config)
        self._under_way[event.host] = event

    def _check_rate(self, event: events.DrainBegan, config: Config, began: list[float]) -> None:
        per_hour, interval_s = config.float(_RATE), config.int("DEFRAG_INTERVAL")
        # What is left of the rate after whole machines for each poll comes in lumps, by hour and by day.
        lump = min(per_hour, _HOUR_S / max(1, interval_s)) + 24 * (per_hour % 1)
        for window_s in interval_s, _HOUR_S, _DAY_S:
            count = sum(at > event.at - window_s for at in began)
            most = math.ceil(per_hour * (window_s + interval_s) / _HOUR_S + lump)
            self.check(
                count <= most,
                f"The defrag daemon drained {count} machines in {window_s:,} s, with {_RATE} = {per_hour:g}.",
                hosts=[event.peer, event.host],
            )

    def _check_number(self, event: events.DrainBegan, config: Config) -> None:
        """Drains of one poll do not count against each other, nor do those that a fault has hidden."""
        faults, most = self.observer.faults, config.int(_MOST)
        changed_at = self.observer.daemons_changed_at[self.pool.manager.name]
        since = max(faults.disturbed_at, changed_at)
        others = [
            other.host
            for other in self._under_way.values()
            if other.peer == event.peer and since < other.at < event.at - _HEARD_WITHIN_S
        ]
        if most >= 0 and faults.calm:
            self.check(
                len(others) < most,
                f"The defrag daemon drained {event.host} while it was draining {len(others)} other machines, "
                f"with {_MOST} = {most}.",
                hosts=[event.peer, event.host, *others],
                advice="Keep the startds' UPDATE_INTERVAL below CLASSAD_LIFETIME, so that defrag sees them.",
            )


class _Drain(NamedTuple):
    began_at: float
    look_at: float  # when to look at the machine's ads next
    vacating: bool = False  # at the last look, no job had any retirement time left


class DrainEnds(Property, name="drain-ends"):
    """A drain is complete soon after its jobs' retirement and vacate times have run out."""

    def __init__(self) -> None:
        self._drains: dict[str, _Drain] = {}  # by machine

    def on_began(self, event: events.DrainBegan) -> None:
        self._drains[event.host] = _Drain(event.at, event.at + self._grace_s(event.host))

    def on_ended(self, event: events.DrainEnded) -> None:
        if self._drains.pop(event.host, None):
            self.checked()

    @only(daemon="startd")
    def on_exited(self, event: journal.DaemonExited) -> None:
        self._drains.pop(event.host, None)

    def _grace_s(self, host: str) -> float:
        config = self.pool.hosts[host].config("startd")
        polls = config.interval("UPDATE_INTERVAL") + config.interval("POLLING_INTERVAL")
        return 2 * polls + config.int("KILLING_TIMEOUT") + config.int("MAX_DRAINING_ACTIVATION_DELAY")

    def _trouble(self, host: str) -> Trouble | None:
        """No drain hurries a starter whose job has ended. One that has lost its shadow waits a lease."""
        observer, now = self.observer, self.pool.now
        keepalive_s = self.pool.hosts[host].config("starter").int("TCP_KEEPALIVE_INTERVAL")
        patience_s = max(observer.longest_lease_s, keepalive_s + KEEPALIVE_PROBES_S) + BLOCKED_S
        for slot in observer.placements.slots.values():
            if slot.host == host and slot.state == "Claimed/Cleaning" and slot.job:
                hosts = host, JobName.parse(slot.job).host
                if trouble := observer.troubles.find(hosts, max(slot.activated_at, now - patience_s)):
                    return trouble
        return stale_ads(observer, host)

    def on_cycle(self, event: journal.CycleEnded) -> None:
        faults = self.observer.faults
        for host, drain in list(self._drains.items()):
            if event.at < drain.look_at or not faults.calm:
                continue
            fqdn, grace_s = self.pool.hosts[host].fqdn, self._grace_s(host)
            slots = [slot for slot in self.pool.advertised_slots() if slot["Machine"] == fqdn]
            # A suspension stops the clock of a job's retirement, so the ads are asked again each time.
            retirement_s = max((slot["RetirementTimeRemaining"] for slot in slots), default=0)
            if retirement_s or not slots or event.at < faults.disturbed_at + grace_s:
                self._drains[host] = _Drain(drain.began_at, event.at + retirement_s + grace_s)
            elif not drain.vacating:
                vacate_s = max(
                    s["ExpectedMachineQuickDrainingCompletion"] - s["MyCurrentTime"] for s in slots
                )
                self._drains[host] = _Drain(drain.began_at, event.at + max(0, vacate_s) + grace_s, True)
            elif self.exempt(self._trouble(host)):
                self._drains[host] = drain._replace(look_at=event.at + grace_s)
            else:
                del self._drains[host]
                states = ", ".join(sorted({f"{slot['State']}/{slot['Activity']}" for slot in slots}))
                self.fail(
                    f"{host} has been draining for {event.at - drain.began_at:,.0f} s, though no job has any "
                    f"retirement or vacate time left. Its slots are {states}.",
                    hosts=[host],
                    advice=f"condor_drain -cancel {host} returns it to service.",
                )


class PolicyIsDecided(Property, name="policy-is-decided"):
    """IS_OWNER and WANT_VACATE are always true or false, since any other result kills the startd."""

    def __init__(self) -> None:
        self._reported: set[tuple[str, str]] = set()

    @only(daemon="startd")
    def on_started(self, event: journal.DaemonStarted) -> None:
        self.checked()

    def on_fatal(self, event: events.PolicyFatal) -> None:
        if (event.name, event.expression) in self._reported:
            return
        self._reported.add((event.name, event.expression))
        place = f" ({event.origin})" if event.origin else ""
        because = f", since nothing defined {', '.join(event.missing)}" if event.missing else ""
        self.fail(
            f"{event.name} = {event.expression}{place} was neither true nor false{because}. That killed the "
            f"startd on {event.host}, and every job there.",
            jobs=[event.job] if event.job else [],
            hosts=[event.host],
            advice=f"Make it true or false for every job: {event.name} = ({event.expression}) =?= True.",
        )
