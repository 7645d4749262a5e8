"""The reasons for which the schedd itself keeps an idle job waiting, whatever the machines offer."""

from collections.abc import Iterable
from typing import NamedTuple

from ...emulator import codes
from ...emulator.classads.ads import Ad
from ...emulator.daemons.schedd.local import obstacle, schedd_as_machine
from ...emulator.jobs.universes import ON_SUBMIT_HOST, SCHEDULER
from ...emulator.world.host import Host


class LocalView(NamedTuple):
    """A submit host as the jobs of the scheduler and local universes see it."""

    host: Host
    machine: Ad
    running: list[Ad]

    @classmethod
    def of(cls, host: Host, queue: Iterable[Ad]) -> "LocalView":
        local = [ad for ad in queue if ad.get("JobUniverse") in ON_SUBMIT_HOST]
        totals = {
            f"Total{name}Jobs{state}": sum(
                (ad["JobUniverse"], ad["JobStatus"]) == (universe, status) for ad in local
            )
            for universe, name in ON_SUBMIT_HOST.items()
            for state, status in (("Idle", codes.IDLE), ("Running", codes.RUNNING))
        }
        running = [ad for ad in local if ad["JobStatus"] == codes.RUNNING]
        return cls(host, schedd_as_machine(host, totals), running)

    def obstacle(self, ad: Ad) -> str:
        """Return the knob, or "Requirements", that keeps the job from starting, or an empty string."""
        own = sum((other["User"], other["JobUniverse"]) == (ad["User"], SCHEDULER) for other in self.running)
        return obstacle(self.host, self.machine, ad, own)

    def size(self) -> str:
        return ", ".join(f"{name} = {self.machine[name]}" for name in ("Cpus", "Memory", "Disk"))
