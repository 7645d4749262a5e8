"""The collector: the last ad that it heard from each slot, schedd, submitter and master.

It keeps nothing on disk. Every CLASSAD_LIFETIME it drops the ads that are older than that, so a silent
machine lingers for between one and two lifetimes. So do the dynamic slots of a startd that died.

Left out: forwarding, absent and offline ads, COLLECTOR_REQUIREMENTS, and statistics.
"""

import itertools
from collections.abc import Iterable, Mapping

from .. import codes
from ..classads.ads import Ad, compact
from ..classads.evaluation import evaluate, is_true, number
from ..messages import admin, directory
from ..world.connection import Connection
from ..world.timers import NO_TIMER
from .core.daemon import Daemon, command
from .core.listings import Listing, Source


class _Startd(Source):
    """One connection of a startd."""

    def __init__(self, number: int, host: str, base: Ad) -> None:
        super().__init__(compact(base))
        self.number, self.host = number, host
        self.slots: dict[str, _Slot] = {}  # kept even after they expire, as the startd sends only changes
        self.is_known = False  # the negotiator has its base
        self.is_missed = False  # the collector has dropped some of them


class _Slot(Listing):
    __slots__ = ("claim_id", "host", "startd")

    def __init__(self, startd: _Startd) -> None:
        super().__init__(startd)
        self.startd, self.host, self.claim_id = startd, startd.host, ""


class Collector(Daemon):
    kind = "collector"

    def launch(self) -> None:
        self._slots: dict[str, _Slot] = {}
        self._startds: dict[Connection, _Startd] = {}
        self._numbers = itertools.count()
        self._schedds: dict[str, Ad] = {}  # this and the next two are by host
        self._submitters: dict[str, list[Ad]] = {}
        self._masters: dict[str, Ad] = {}
        self._defrags: dict[str, Ad] = {}
        self._negotiator: Connection | None = None
        self._gone: dict[str, None] = {}  # this and the next four: changes since the negotiator's last query
        self._changed: dict[str, Ad] = {}
        self._new_claim_ids: dict[str, str] = {}
        self._heard: dict[int, _Startd] = {}
        self._submitters_changed = False
        self._housekeeper = NO_TIMER
        super().launch()

    def slot_ads(self) -> list[Ad]:
        return [slot.ad for slot in self._slots.values()]

    def listings(self) -> Mapping[str, Listing]:
        return self._slots

    def submitter_ads(self) -> list[Ad]:
        return [ad for ads in self._submitters.values() for ad in ads]

    # Expiry

    def start(self) -> None:
        self.reconfigure()

    def reconfigure(self) -> None:
        self._housekeeper.cancel()
        if (lifetime_s := self.config.int("CLASSAD_LIFETIME")) > 0:
            self._housekeeper = self.after(lifetime_s, self._expire, lifetime_s)

    def _expire(self, lifetime_s: int) -> None:
        now = self.time()

        def stale(ad: Ad) -> bool:
            return bool(now - ad["LastHeardFrom"] > number(ad.get("ClassAdLifetime"), lifetime_s))

        doubtful = (
            name
            for name, slot in self._slots.items()
            if now - slot.source.heard.time > lifetime_s
            or "ClassAdLifetime" in slot.outline
            or "ClassAdLifetime" in slot.source.base
        )
        for name in [name for name in doubtful if stale(self._slots[name].ad)]:
            self.note(f'Removing stale ad: "{name}"')
            self._forget_slot(name)
        for host in [host for host, ad in self._schedds.items() if stale(ad)]:
            self.note(f'Removing stale ad: "{self._schedds[host].get("Name", host)}"')
            self._forget_schedd(host)
        self._masters = {host: ad for host, ad in self._masters.items() if not stale(ad)}
        self._defrags = {host: ad for host, ad in self._defrags.items() if not stale(ad)}
        self._housekeeper = self.after(lifetime_s, self._expire, lifetime_s)

    # Slots

    @command(directory.UpdateStartdAd, "ADVERTISE_STARTD")
    def _update_startd(self, connection: Connection, message: directory.UpdateStartdAd) -> None:
        if (startd := self._startds.get(connection)) is None:
            host = connection.remote.host.name
            startd = self._startds[connection] = _Startd(next(self._numbers), host, message.base or {})
            connection.on_close = self._startd_hung_up
        missed, now = startd.is_missed, self.time()
        startd.heard = directory.Heard(now, message.tick or startd.heard.tick)
        self._heard[startd.number] = startd
        for name in message.gone:
            startd.slots.pop(name, None)
            self._forget_slot(name)
        for name, change in message.slots.items():
            if (slot := startd.slots.get(name)) is None:
                slot = startd.slots[name] = _Slot(startd)
            slot.change(change, message.clocks.get(name))
            if name in message.claim_ids:
                slot.claim_id = self._new_claim_ids[name] = message.claim_ids[name]
            if name in self._changed:
                self._changed[name].update(change)
            else:
                self._changed[name] = change
        for name in startd.slots if missed else message.slots:
            if self._slots.get(name) is not (slot := startd.slots[name]):
                self._forget_slot(name)
                self._slots[name] = slot
                self._changed[name], self._new_claim_ids[name] = dict(slot.outline), slot.claim_id
        startd.is_missed = False

    def _startd_hung_up(self, connection: Connection) -> None:
        del self._startds[connection]

    def _forget_slot(self, name: str) -> None:
        if (slot := self._slots.pop(name, None)) is not None:
            slot.startd.is_missed = True
            self._changed.pop(name, None)
            self._new_claim_ids.pop(name, None)
            self._gone[name] = None

    @command(directory.InvalidateStartdAds, "ADVERTISE_STARTD")
    def _invalidate_startd(self, connection: Connection, message: directory.InvalidateStartdAds) -> None:
        host = connection.remote.host.name
        for name in [name for name, slot in self._slots.items() if slot.host == host]:
            self._forget_slot(name)

    # Schedds and masters

    @command(directory.UpdateScheddAd, "ADVERTISE_SCHEDD")
    def _update_schedd(self, connection: Connection, message: directory.UpdateScheddAd) -> None:
        for ad in message.schedd, *message.submitters:
            ad["LastHeardFrom"] = self.time()
        host = connection.remote.host.name
        self._submitters_changed |= bool(message.submitters or self._submitters.get(host))
        self._schedds[host], self._submitters[host] = message.schedd, message.submitters

    @command(directory.InvalidateScheddAds, "ADVERTISE_SCHEDD")
    def _invalidate_schedd(self, connection: Connection, message: directory.InvalidateScheddAds) -> None:
        self._forget_schedd(connection.remote.host.name)

    def _forget_schedd(self, host: str) -> None:
        self._schedds.pop(host, None)
        self._submitters_changed |= bool(self._submitters.pop(host, None))

    @command(directory.UpdateMasterAd, "ADVERTISE_MASTER")
    def _update_master(self, connection: Connection, message: directory.UpdateMasterAd) -> None:
        message.ad["LastHeardFrom"] = self.time()
        self._masters[connection.remote.host.name] = message.ad

    @command(directory.InvalidateMasterAds, "ADVERTISE_MASTER")
    def _invalidate_master(self, connection: Connection, message: directory.InvalidateMasterAds) -> None:
        self._masters.pop(connection.remote.host.name, None)

    @command(admin.UpdateDefragAd, "DAEMON")
    def _update_defrag(self, connection: Connection, message: admin.UpdateDefragAd) -> None:
        message.ad["LastHeardFrom"] = self.time()
        self._defrags[connection.remote.host.name] = message.ad

    # Queries

    def _own_ad(self) -> Ad:
        """Return the collector's ad. HTCondor renews it only every COLLECTOR_UPDATE_INTERVAL."""
        host, states = self.host, [slot.outline.get("State") for slot in self._slots.values()]
        jobs = {
            name: sum(int(number(ad.get(name))) for ad in self._ads("submitter"))
            for name in ("RunningJobs", "IdleJobs")
        }
        return {
            "MyType": "Collector", "Name": f"My Pool - {host.fqdn}@{host.fqdn}", "Machine": host.fqdn,
            "MyAddress": host.sinful, "CondorVersion": codes.CONDOR_VERSION,
            "CondorPlatform": codes.CONDOR_PLATFORM, "LastHeardFrom": self.time(), "HostsTotal": len(states),
            **{f"Hosts{state}": states.count(state) for state in ("Claimed", "Unclaimed", "Owner")}, **jobs,
        }  # fmt: skip

    def _ads(self, kind: directory.AdKind) -> Iterable[Ad]:
        if kind == "collector":
            return [self._own_ad()]
        if kind == "slot":
            return self.slot_ads()
        if kind == "submitter":
            return self.submitter_ads()
        return {"schedd": self._schedds, "master": self._masters, "defrag": self._defrags}[kind].values()

    @command(directory.QueryAds, "READ")
    def _query(self, connection: Connection, message: directory.QueryAds) -> None:
        now = self.time()
        found = [ad for ad in self._ads(message.kind) if is_true(evaluate(message.constraint, ad, now=now))]
        connection.send(directory.Ads(found), close=True)

    @command(directory.QueryChanges, "NEGOTIATOR")
    def _query_changes(self, connection: Connection, message: directory.QueryChanges) -> None:
        if whole := connection is not self._negotiator:
            self._negotiator = connection
            self._gone, self._heard = {}, {}
            self._changed = {name: slot.outline for name, slot in self._slots.items()}
            self._new_claim_ids = {name: slot.claim_id for name, slot in self._slots.items()}
            for startd in *self._startds.values(), *(slot.startd for slot in self._slots.values()):
                startd.is_known, self._heard[startd.number] = False, startd
            self._submitters_changed = True
        submitters = self._submitters if self._submitters_changed else None
        slots = self._slots
        sources = {name: (slots[name].startd.number, slots[name].clocks) for name in self._changed}
        bases = {key: startd.base for key, startd in self._heard.items() if not startd.is_known}
        heard = {key: startd.heard for key, startd in self._heard.items()}
        connection.send(
            directory.Changes(
                list(self._gone), self._changed, self._new_claim_ids, sources, bases, heard, submitters, whole
            )
        )
        for key in bases:
            self._heard[key].is_known = True
        self._gone, self._changed, self._new_claim_ids, self._heard = {}, {}, {}, {}
        self._submitters_changed = False
