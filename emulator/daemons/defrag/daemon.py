"""The defrag daemon: every DEFRAG_INTERVAL it drains some partitionable slots, to make room for large jobs.

It keeps nothing on disk, as in HTCondor 25.14. After a restart it polls at once, and knows its own drains by
their DrainReason. It looks at no queue, so it drains whether or not a large job is waiting.

Left out: several defrag daemons on one host, and the Recent* counters and arrival rates in its ad.
"""

from ...classads import ads
from ...classads.ads import Ad, Value
from ...messages import Address, Message, admin, claims, directory
from ...world.process import ConnectionLost
from ...world.timers import NO_TIMER
from ..core import events
from ..core.daemon import Daemon
from .plan import Plan
from .statistics import Statistics

TIMEOUT_S = 20
_HAS_COSTS = "SlotID == 1 && (TotalMachineDrainingUnclaimedTime ?: TotalMachineDrainingBadput) =!= undefined"


def _machine(slot: Ad) -> str:
    name: str = slot["Name"]
    return name.partition("@")[2]


class Defrag(Daemon):
    kind = "defrag"

    def start(self) -> None:
        self._statistics = Statistics()
        self._last_poll: int | None = None
        self._polled_at: float | None = None
        self._poll_timer = self._update_timer = NO_TIMER
        self.reconfigure()

    def reconfigure(self) -> None:
        self._plan = Plan(self.config, self.host.fqdn)
        self._poll_timer.cancel()
        if (interval_s := self._plan.rate.interval_s) > 0:
            wait_s = 0 if self._polled_at is None else self._polled_at + interval_s - self.now
            self._poll_timer = self.after(max(0, wait_s), self._poll)
        self._advertise()

    def _advertise(self) -> None:
        ad = self.own_ad("Defrag") | {"Name": self._plan.name} | self._statistics.ad()
        self.obey_shutdown_policy(ad)
        self.tell(self.collector, admin.UpdateDefragAd(ad))
        self._update_timer.cancel()
        self._update_timer = self.after(self.config.interval("DEFRAG_UPDATE_INTERVAL"), self._advertise)

    async def _poll(self) -> None:
        allowed = self._plan.rate.allowed(self._last_poll, self.time())
        self._last_poll, self._polled_at = self.time(), self.now
        self._poll_timer = self.after(self._plan.rate.interval_s, self._poll)
        try:
            await self._defragment(self._plan, allowed)
        except ConnectionLost as lost:
            self.note(f"Doing nothing, because the query of the collector failed: {lost}")

    async def _defragment(self, plan: Plan, allowed: int) -> None:
        draining = set(map(_machine, await self._query(plan.draining)))
        whole = set(map(_machine, await self._query(plan.whole)))
        self._statistics.polled(draining, whole)
        self._statistics.costs(await self._query(ads.expr(_HAS_COSTS)))
        done = set() if plan.cancel is None else await self._cancel(plan.cancel)
        limit = plan.limit_reached(allowed, len(draining), len(whole))
        candidates = [] if limit else await self._query(plan.candidates)
        candidates = [slot for slot in candidates if _machine(slot) not in whole]
        self.host.journal.add(
            events.DefragPolled(self.now, self.host.name, len(draining), len(whole), len(candidates), limit)
        )
        for slot in plan.ranked(candidates, self.time(), self._tie):
            if allowed and _machine(slot) not in done:
                request = claims.DrainJobs(plan.speed, "resume", plan.start, plan.check(slot), plan.reason)
                succeeded = await self._request(slot, request, f"Initiating {plan.speed} draining")
                self._statistics.drained(slot["Name"], plan.speed, self.time(), succeeded)
                if succeeded:
                    done.add(_machine(slot))
                    allowed -= 1

    async def _cancel(self, constraint: Value) -> set[str]:
        """Cancel the drains that have freed enough, and return those machines."""
        slots = {_machine(slot): slot for slot in await self._query(constraint)}
        for slot in slots.values():
            await self._request(slot, claims.CancelDrain(), "Cancel draining")
            self._statistics.cancelled(slot["Name"], self.time())
        return set(slots)

    def _tie(self, name: str) -> int:
        return self.kernel.salt(f"{self._last_poll} {name[::-1]}") * 2654435761 % 2**32

    async def _query(self, constraint: Value) -> list[Ad]:
        query, timeout_s = directory.QueryAds("slot", constraint), self.config.interval("QUERY_TIMEOUT")
        return (await self.call(self.collector, query, directory.Ads, timeout_s)).ads

    async def _request(self, slot: Ad, message: Message, title: str) -> bool:
        """Send a command to the slot's startd, and return whether it was obeyed."""
        self.note(f"{title} of {slot['Name']}.")
        startd = Address(self.host.names.find(_machine(slot)).name, "startd")
        try:
            error = (await self.call(startd, message, directory.Acknowledged, TIMEOUT_S)).error
        except ConnectionLost as lost:
            error = str(lost)
        if error:
            self.note(f"Failed to send the request to {slot['Name']}: {error}")
        return not error
