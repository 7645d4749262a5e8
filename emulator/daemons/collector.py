"""The collector: the last ad that it heard from each slot, schedd, submitter and master.

It keeps nothing on disk. Every CLASSAD_LIFETIME it drops the ads that are older than that, so a silent
machine lingers for between one and two lifetimes. So do the dynamic slots of a startd that died.

Left out: forwarding, absent and offline ads, COLLECTOR_REQUIREMENTS, and statistics.
"""

from collections.abc import Iterable

import attrs

from .. import codes
from ..classads.ads import Ad
from ..classads.evaluation import evaluate, is_true, number
from ..messages import admin, directory
from ..world.network import Connection
from ..world.process import NO_TIMER
from .core.daemon import Daemon, command


@attrs.define
class _Slot:
    host: str
    ad: Ad
    claim_id: str = ""


class Collector(Daemon):
    kind = "collector"

    def launch(self) -> None:
        self._slots: dict[str, _Slot] = {}
        # The ads that each startd has sent on its connection. They are kept even after they expire, because
        # the startd goes on to send only what changed.
        self._said: dict[Connection, dict[str, _Slot]] = {}
        self._schedds: dict[str, Ad] = {}  # this and the next two are by host
        self._submitters: dict[str, list[Ad]] = {}
        self._masters: dict[str, Ad] = {}
        self._defrags: dict[str, Ad] = {}
        self._negotiator: Connection | None = None
        self._gone: dict[str, None] = {}  # this and the next three: changes since the negotiator's last query
        self._changed: dict[str, Ad] = {}
        self._new_claim_ids: dict[str, str] = {}
        self._submitters_changed = False
        self._housekeeper = NO_TIMER
        super().launch()

    def slot_ads(self) -> list[Ad]:
        return [slot.ad for slot in self._slots.values()]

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

        for name in [name for name, slot in self._slots.items() if stale(slot.ad)]:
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
        if (said := self._said.get(connection)) is None:
            said = self._said[connection] = {}
            connection.on_close = self._startd_hung_up
        for name in message.gone:
            said.pop(name, None)
            self._forget_slot(name)
        for name in message.slots:
            if name not in said:
                said[name] = _Slot(connection.remote.host.name, {})
        now = self.time()
        for name, slot in said.items():
            change = message.slots.get(name) or {}
            change["LastHeardFrom"] = now
            directory.patch(slot.ad, change)
            if name in message.claim_ids:
                slot.claim_id = self._new_claim_ids[name] = message.claim_ids[name]
            if self._slots.get(name) is not slot:
                self._forget_slot(name)
                self._slots[name] = slot
                self._changed[name], self._new_claim_ids[name] = dict(slot.ad), slot.claim_id
            elif name in self._changed:
                self._changed[name].update(change)
            else:
                self._changed[name] = change

    def _startd_hung_up(self, connection: Connection) -> None:
        del self._said[connection]

    def _forget_slot(self, name: str) -> None:
        if self._slots.pop(name, None) is not None:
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
        host, states = self.host, [slot.ad.get("State") for slot in self._slots.values()]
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
            self._gone = {}
            self._changed = {name: slot.ad for name, slot in self._slots.items()}
            self._new_claim_ids = {name: slot.claim_id for name, slot in self._slots.items()}
            self._submitters_changed = True
        submitters = self._submitters if self._submitters_changed else None
        connection.send(
            directory.Changes(list(self._gone), self._changed, self._new_claim_ids, submitters, whole)
        )
        self._gone, self._changed, self._new_claim_ids, self._submitters_changed = {}, {}, {}, False
