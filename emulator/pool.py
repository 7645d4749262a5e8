"""A whole pool: its hosts on one network and one clock, and what an outside observer can see of it."""

import contextlib
import gc
import random
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from typing import Any

import trio

from . import quirks
from .classads import user_maps
from .classads.ads import Ad
from .config.user_maps import maps_of
from .daemons.core.listings import Listing
from .jobs import queue_log
from .journal.recorder import Journal
from .spec import PoolSpec
from .world.declared import DeclaredProgram
from .world.files import ModelFiles
from .world.host import Host, World
from .world.kernel import Kernel
from .world.names import NameService
from .world.network import Network
from .world.process import Process
from .world.programs import Programs
from .world.transport import TRANSPORTS, MemoryTransport

# The hosts boot this long before second 0, by when every slot is in the collector.
WARM_UP_S = 5
# With jitter they boot at moments spread over this long, which is the period of the slowest usual timer.
_BOOT_SPREAD_S = 300
_SHORTEST_PERIOD_S = 0.001
_GC_THRESHOLDS = (50_000, 20, 100)


class Pool:
    def __init__(
        self, spec: PoolSpec, nursery: trio.Nursery, transport: MemoryTransport, detailed: bool
    ) -> None:
        self.spec = spec
        self.began_at = -WARM_UP_S - 2 * _BOOT_SPREAD_S * spec.jitter
        self.kernel = Kernel(nursery, spec.seed, self.began_at)
        self.journal = Journal(detailed)
        self.network = Network(self.kernel, self.journal, transport)
        self.names = NameService(spec.hosts)
        self.daemon_types: dict[str, Callable[..., Process]] = dict(quirks.daemon_types(spec.quirks))
        world = World(
            spec,
            self.kernel,
            self.network,
            self.journal,
            self.names,
            self.daemon_types,
            Counter(),
            Programs(spec.programs),
            DeclaredProgram,
        )
        self.hosts = {host.name: Host(world, host) for host in spec.hosts}
        self.submit_hosts = [host for host in self.hosts.values() if "submit" in host.spec.roles]
        self.manager = self.hosts[self.names.manager.name]
        server = self.submit_hosts[0].files
        for host in self.hosts.values():
            for path in host.spec.mounts:
                assert isinstance(host.files, ModelFiles) and isinstance(server, ModelFiles)
                host.files.mount(path, server)

    @property
    def now(self) -> float:
        return self.kernel.now

    async def start(self) -> None:
        """Boot the hosts that have joined, and run to second 0."""
        # Whoever plays the pool asks whether jobs match slots, and so needs the negotiator's maps.
        user_maps.use(lambda: self.manager.config("negotiator").derived(maps_of))
        for host in sorted(self.hosts.values(), key=lambda host: host is not self.manager):
            if host.spec.joined and self.spec.jitter:
                self.kernel.call_at(self._boots_at(host), 0, host.boot)
            elif host.spec.joined:
                host.boot()
        await self.kernel.run_until(0)

    def _boots_at(self, host: Host) -> float:
        """Draw the moment of a host's boot, from which all its timers count. The manager comes up first."""
        ticks = random.Random(f"{self.spec.seed} {host.name}").randrange(1, _BOOT_SPREAD_S * 1024)
        return -WARM_UP_S - ticks / 1024 - _BOOT_SPREAD_S * (host is self.manager)

    def host(self, name: str) -> Host:
        """Return a host by its name in the scenario, or by its full name."""
        return self.hosts[self.names.find(name).name]

    def after(self, seconds: float, function: Callable[[], object]) -> None:
        """Call the function once, that many seconds from now. The network then asks its cuts again."""
        if not seconds >= 0:
            raise ValueError(f"a timer takes seconds that are not negative, not {seconds!r}")
        self.kernel.call_at(self.now + seconds, 0, self._ring, function)

    def _ring(self, function: Callable[[], object]) -> None:
        function()
        self.network.cuts_changed()

    @contextlib.contextmanager
    def every(self, seconds: float, function: Callable[[], object]) -> Iterator[None]:
        """Call the function each time that many seconds have passed, until the block ends."""
        if not seconds >= _SHORTEST_PERIOD_S:
            raise ValueError(f"a timer's period is at least {_SHORTEST_PERIOD_S} s, not {seconds!r}")
        ticking = True

        def tick() -> None:
            if ticking:
                self.after(seconds, tick)
                function()

        self.after(seconds, tick)
        try:
            yield
        finally:
            ticking = False

    def job_name(self, ad: Ad) -> str:
        """Return the job's name in the journal, such as "submit#1.0"."""
        return self.names.job_name(ad)

    # The methods below take no virtual time and send no message. Do not change the ads that they return.

    def _answering(self, host: Host, kind: str) -> Any:
        daemon = host.listeners.get(kind)
        return None if daemon is None or daemon.paused else daemon

    def queue(self, host: Host) -> dict[str, Ad] | None:
        """Return the ads in this host's job queue by id, or None while its schedd does not answer."""
        schedd: Any = host.listeners.get("schedd")
        return None if schedd is None or schedd.paused else schedd.queue.jobs

    def stored_queue(self, host: Host) -> dict[str, Ad]:
        """Return the jobs that a schedd would find in its queue log if it started now."""
        return queue_log.replay(host.records(queue_log.QUEUE_LOG).read())[1]

    def latest_queue(self, host: Host) -> dict[str, Ad]:
        """Return the schedd's jobs, or while it does not answer, those in its queue log."""
        live = self.queue(host)
        return self.stored_queue(host) if live is None else live

    def history(self, host: Host) -> dict[str, Ad]:
        return {queue_log.job_id(ad): ad for ad in host.records(queue_log.HISTORY).read()}

    def advertised_slots(self) -> list[Ad]:
        """The collector's slot ads, which may be stale; none while it does not answer."""
        collector = self._answering(self.manager, "collector")
        return [] if collector is None else list(collector.slot_ads())

    def listed_slots(self) -> Mapping[str, Listing]:
        """The same by name, for a reader that needs only a few of them, or only their outlines."""
        collector = self._answering(self.manager, "collector")
        return {} if collector is None else collector.listings()

    def advertised_submitters(self) -> list[Ad]:
        """The collector's submitter ads, which may be stale; none while it does not answer."""
        collector = self._answering(self.manager, "collector")
        return [] if collector is None else collector.submitter_ads()

    def live_slots(self) -> list[Ad]:
        """The slot ads that the running startds would send now."""
        startds: list[Any] = [host.listeners.get("startd") for host in self.hosts.values()]
        return [ad for startd in startds if startd is not None for ad in startd.slot_ads()]


@contextlib.contextmanager
def _rare_collections() -> Iterator[None]:
    """With Python's usual thresholds, walking the queue's ads for garbage takes a fifth of a large run."""
    before = gc.get_threshold()
    gc.set_threshold(*_GC_THRESHOLDS)
    try:
        yield
    finally:
        if before != _GC_THRESHOLDS:
            gc.set_threshold(*before)


@contextlib.asynccontextmanager
async def open_pool(
    spec: PoolSpec, transport: str = "loopback", detailed: bool = False
) -> AsyncIterator[Pool]:
    """Yield a pool that is not yet started. After the block it no longer runs, but can still be read."""
    failure: BaseException | None = None
    with contextlib.closing(TRANSPORTS[transport]()) as wires, _rare_collections():
        try:
            async with trio.open_nursery() as nursery:
                try:
                    yield Pool(spec, nursery, wires, detailed)
                except BaseException as error:
                    failure = error  # raised below, so that the nursery does not wrap it in a group
                nursery.cancel_scope.cancel()
        except* KeyboardInterrupt:
            failure = KeyboardInterrupt()
    if failure is not None:
        raise failure
