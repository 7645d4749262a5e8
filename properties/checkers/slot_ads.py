"""The property that a slot's ad tells the truth about its claim, its job, its size and its times."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ...emulator import journal
from ...emulator.classads.ads import Ad
from ...emulator.classads.evaluation import attribute, evaluate, number, reads_clock, references
from ...emulator.journal import JobName
from ...emulator.messages import directory
from ...emulator.world.network import Sent
from ..base import Property
from ..running.placements import SlotView
from ..running.troubles import BLOCKED_S
from .expressions import A_DAEMONS_BUG, FIXED_IN_A_SLOT
from .lapses import ad_lingers_s, stale_ads

_SETTLED_S = 5  # by when a change has reached the collector
_JOB_SIZES = {"ImageSize", "ResidentSetSize", "DiskUsage"}  # they are not judged here
_MOST_JUDGED = 16  # machines of one run, so that a large pool stays fast


class SlotAdsTrue(Property, name="slot-ads-true"):
    """A slot's ad shows its user, job, rank, size and times truly, and the negotiator matches by that ad."""

    def __init__(self) -> None:
        self._changed_at: dict[str, float] = {}  # by host
        self._unjudged: dict[str, None] = {}
        # By host: the slots that have changed, or of which the startd has told, since they were last judged.
        self._touched: defaultdict[str, dict[str, object]] = defaultdict(dict)
        self._sizes: dict[str, dict[str, dict[str, float]]] = {}  # by host and slot
        self._read_at = 0.0  # when the negotiator last read the collector; a silent schedd prolongs its cycle

    def _changed(self, host: str, at: float, slots: Iterable[str]) -> None:
        if host in self._changed_at or len(self._changed_at) < _MOST_JUDGED:
            self._changed_at[host], self._unjudged[host] = at, None
            self._touched[host].update(dict.fromkeys(slots))

    def on_slot(self, event: journal.SlotChanged) -> None:
        self._changed(event.host, event.at, [event.slot])

    def on_divided(self, event: journal.SlotsDivided) -> None:
        old, self._sizes[event.host] = self._sizes.get(event.host, {}), event.slots
        resized = (name for name, size in event.slots.items() if old.get(name) is not size)
        self._changed(event.host, event.at, resized)

    def on_update(self, sent: Sent[directory.UpdateStartdAd]) -> None:
        if sent.source in self._changed_at:
            for name, change in sent.message.slots.items():
                if not (change and change.keys() <= _JOB_SIZES):
                    self._touched[sent.source][name] = None

    def on_read(self, sent: Sent[directory.Changes]) -> None:
        self._read_at = sent.at

    def on_grant(self, sent: Sent[directory.Permission]) -> None:
        ad, slots = sent.message.slot, self.observer.placements.slots
        host = self.pool.host(ad["Name"].rpartition("@")[2]).name
        if self._read_at < self._changed_at.get(host, sent.at) + _SETTLED_S or sent.message.victims:
            return
        self.checked()
        slot, told = slots.get(ad["Name"]), f"{ad['State']}/{ad['Activity']}"
        if ad["Name"] not in self._sizes.get(host, ()) or (slot and slot.state != told):
            message = f"The negotiator took {ad['Name']} to be {told}, which it has long ceased to be."
            lingers_s = ad_lingers_s(self.observer) if slot is None else 0
            died = self.observer.troubles.find([host], sent.at - lingers_s - BLOCKED_S, {"startd"})
            if not self.exempt(died or stale_ads(self.observer, host, lingers_s)):
                self.fail(message, hosts=[host, sent.source], advice=A_DAEMONS_BUG)

    def on_cycle(self, event: journal.CycleEnded) -> None:
        due = [host for host in self._unjudged if event.at >= self._changed_at[host] + _SETTLED_S]
        if not due:
            return
        slots, listed = self.observer.placements.slots, self.pool.listed_slots()
        for host in due:
            del self._unjudged[host]
            touched, self._touched[host] = self._touched[host], {}
            for name in touched:
                if name in slots and name in listed:
                    self._judge(slots[name], listed[name].ad)

    def _judge(self, slot: SlotView, ad: Ad) -> None:
        if slot.state == f"{ad['State']}/{ad['Activity']}":
            self.checked()
            for name, value in self._truths(slot, ad):
                if ad.get(name) != value:
                    self._broken(slot, f"{name} = {ad.get(name, 'undefined')}", value)

    def _truths(self, slot: SlotView, ad: Ad) -> Iterator[tuple[str, object]]:
        """Yield attributes with the values that they must have, where None is undefined."""
        size = self._sizes.get(slot.host, {}).get(slot.name, {})
        yield from ((name, size[name]) for name in ("Cpus", "Memory", "GPUs") if name in size)
        offset_s = self.pool.hosts[slot.host].offset_s
        for name, at in ("EnteredCurrentActivity", slot.since), ("EnteredCurrentState", slot.state_since):
            if abs(number(ad.get(name)) - at - offset_s) > 1.5:
                yield name, int(at + offset_s)
        if slot.claimed_at is None:
            yield from dict.fromkeys(("RemoteUser", "JobId", "ConcurrencyLimits", "PreemptingUser")).items()
            yield "CurrentRank", 0
        elif run := self.observer.placements.running.get(slot.name):
            job = run.launch.ad
            yield "JobId", JobName.parse(run.job).id
            if "AccountingGroup" not in job:
                yield "RemoteUser", job["User"]
            rank = ad.get("Rank", 0)
            fixed = all(found.in_target and found.name == "Owner" for found in references(rank, ad, job))
            fixed &= slot.host not in self.observer.troubles.configured_at
            if fixed and not reads_clock(rank, ad, job) and "random" not in str(rank).lower():
                yield "CurrentRank", number(attribute(ad, "Rank", job))

    def finish(self) -> None:
        """A free slot is in the Owner state exactly if IS_OWNER is true, where only the config decides
        that."""
        configured_at = self.observer.troubles.configured_at
        for ad in self.pool.advertised_slots()[: 4 * _MOST_JUDGED]:
            slot = self.observer.placements.slots.get(ad["Name"])
            if slot is None or slot.state not in ("Owner/Idle", "Unclaimed/Idle"):
                continue
            config = self.pool.hosts[slot.host].config("startd")
            rule, own = config.expr("IS_OWNER"), config.list("STARTD_ATTRS")
            since = max(slot.since, configured_at.get(slot.host, -1))
            if rule is None or self.pool.now < since + config.interval("UPDATE_INTERVAL") + _SETTLED_S:
                continue
            reached = references(rule, ad)
            steady = all(found.name in own or FIXED_IN_A_SLOT.fullmatch(found.name) for found in reached)
            other = any("ISOWNER" in knob or "CRON" in knob for knob in config.settings)
            if steady and not (other or reads_clock(rule, ad) or "random" in f"{rule} {reached}".lower()):
                result = evaluate(rule, ad)
                if isinstance(result, bool) and result != (slot.state == "Owner/Idle"):
                    self._broken(slot, f"the state {slot.state}", "Owner" if result else "Unclaimed")

    def _broken(self, slot: SlotView, shown: str, truth: object) -> None:
        message = f"The ad of {slot.name} has {shown}, and not {'undefined' if truth is None else truth}."
        # A time in the ad stays as the clock gave it when the slot entered its state.
        misdated = self.observer.troubles.find([slot.host], slot.state_since, {"clock"})
        unread = self.observer.troubles.config_in_doubt(slot.host)
        if not self.exempt(misdated or unread or stale_ads(self.observer, slot.host)):
            self.fail(message, hosts=[slot.host, self.pool.manager.name], advice=A_DAEMONS_BUG)
