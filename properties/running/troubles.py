"""What has hampered the pool, where and when. A property excuses a lapse only if a trouble can explain it."""

import math
from collections.abc import Collection

import attrs

from ...emulator import journal
from ...emulator.daemons.core.kinds import LASTING
from ...emulator.journal.subscriptions import only
from ...emulator.messages import directory
from ...emulator.pool import Pool
from ...emulator.world.network import Sent
from ...emulator.world.rules import FileAltered, fingerprint
from ...faults import FAULTS, FaultBegan, FaultHealed, FaultTookEffect
from ...faults.network import Sides

# The harms that can delay or lose what daemons tell each other.
DELAYS = frozenset({"network", "speed"})
# Those that can also upset a running job.
OF_A_RUN = DELAYS | {"clock", "master", "schedd", "shadow", "startd", "starter"}
# A daemon that waits for a lost message is blocked for up to this long after the trouble.
BLOCKED_S = 65


@attrs.define
class Trouble:
    """A fault that took effect, or the time that a daemon was down. `harms` are as in `faults.HARMS`."""

    name: str
    harms: tuple[str, ...]
    hosts: tuple[str, ...]  # none means all
    start: float
    end: float = math.inf
    cut: Sides | None = None

    def touches(self, hosts: Collection[str]) -> bool:
        if self.cut is not None:
            return not (self.cut.inside.isdisjoint(hosts) or self.cut.outside.isdisjoint(hosts))
        return not self.hosts or any(host in hosts for host in self.hosts)


class Troubles:
    def __init__(self, pool: Pool) -> None:
        self.all: list[Trouble] = []
        self.configured_at: dict[str, float] = {}  # by host: when its config files last changed
        self._reconfigs: dict[str, list[float]] = {}  # by host: when its daemons were told to read them
        self._asked: set[int] = set()  # the lines of reconfigs that are not yet answered
        self._altered: dict[tuple[str, str], FileAltered] = {}
        self._pool = pool
        self._begun: dict[int, FaultBegan] = {}
        self._lasting: dict[int, tuple[Trouble, float]] = {}  # by the fault's number, with how it lingers
        self._down: dict[tuple[str, str], Trouble] = {}
        subscribe = pool.journal.subscribe
        subscribe(FaultBegan, lambda event: self._begun.update({event.number: event}))
        subscribe(FaultTookEffect, self._on_effect)
        subscribe(FileAltered, lambda event: self._altered.update({(event.before, event.after): event}))
        subscribe(FaultHealed, self._on_healed)
        subscribe(journal.DaemonExited, self._on_exit)
        subscribe(journal.DaemonStarted, self._on_start)
        subscribe(journal.HostChanged, self._on_host)
        pool.network.overhear(directory.Reconfig, lambda sent: self._asked.add(sent.line))
        pool.network.overhear(directory.Acknowledged, self._on_answer)

    def find(
        self, hosts: Collection[str], since: float, harms: Collection[str] = OF_A_RUN, until: float = math.inf
    ) -> Trouble | None:
        """Return a trouble that did one of these harms among these hosts, between `since` and `until`."""
        for one in reversed(self.all):
            if (
                one.end >= since
                and one.start <= until
                and one.touches(hosts)
                and any(h in harms for h in one.harms)
            ):
                return one
        return None

    def named(self, fault: str, host: str, since: float) -> Trouble | None:
        """Return a fault of that name that took effect on the host since then, even if it harms nothing."""
        fitting = (one for one in self.all if one.name == fault and one.end >= since and one.touches([host]))
        return next(fitting, None)

    def calm_since(self, hosts: Collection[str], harms: Collection[str] = OF_A_RUN) -> float:
        """Return when the last such trouble ended, which is infinity while one is in force."""
        fitting = (one for one in self.all if one.touches(hosts) and any(harm in harms for harm in one.harms))
        return max((trouble.end for trouble in fitting), default=-math.inf)

    def corruption(self, written: bytes, found: bytes) -> FileAltered | None:
        """Return the change in transfer that turned the one content into the other, if there was one."""
        return self._altered.get((fingerprint(written), fingerprint(found)))

    def config_in_doubt(self, host: str, reading_s: float = 1) -> bool:
        """Whether the host's daemons may not yet have read its config files as they now are."""
        if (at := self.configured_at.get(host)) is None:
            return False
        hindrance = self.find([host], at - BLOCKED_S, DELAYS | {"master"}, until=at + BLOCKED_S)
        return self._pool.now < at + reading_s or hindrance is not None

    def reconfigs(self, host: str, since: float) -> int:
        """Count the host's reconfigs since then. Each starts its daemons' periodic timers anew."""
        return sum(at >= since for at in self._reconfigs.get(host, ()))

    def _on_answer(self, sent: Sent[directory.Acknowledged]) -> None:
        if sent.line in self._asked:
            self._asked.remove(sent.line)
            self._reconfigs.setdefault(sent.source, []).append(sent.at)

    def _on_effect(self, event: FaultTookEffect) -> None:
        began, kind = self._begun.get(event.number), FAULTS[event.fault]
        trouble = Trouble(event.fault, event.harms, event.hosts, event.at)
        if began is not None and event.cut_from:
            trouble.start, trouble.cut = began.at, Sides(frozenset(event.hosts), frozenset(event.cut_from))
        if began is not None and kind.lasting:
            # The delays of two like faults add up.
            alike = (seconds for other, seconds in self._lasting.values() if other.name == event.fault)
            self._lasting[event.number] = trouble, event.lingers_s + max(alike, default=0)
        else:
            trouble.end = event.at + event.lingers_s
        self.all.append(trouble)

    def _on_healed(self, event: FaultHealed) -> None:
        self._begun.pop(event.number, None)
        if event.number in self._lasting:
            trouble, lingers_s = self._lasting.pop(event.number)
            trouble.end = event.at + lingers_s

    @only(daemon=LASTING)
    def _on_exit(self, event: journal.DaemonExited) -> None:
        trouble = Trouble(f"the {event.daemon} was down", (event.daemon,), (event.host,), event.at)
        self._down[event.host, event.daemon] = trouble
        self.all.append(trouble)

    @only(daemon=LASTING)
    def _on_start(self, event: journal.DaemonStarted) -> None:
        if self._down and (trouble := self._down.pop((event.host, event.daemon), None)):
            trouble.end = event.at

    def _on_host(self, event: journal.HostChanged) -> None:
        if event.change == "configured":
            self.configured_at[event.host] = event.at
            self._reconfigs.setdefault(event.host, []).append(event.at)
