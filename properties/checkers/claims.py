"""The properties that claims, sandboxes and the collector's ads do not outlive their use."""

import math
from collections.abc import Container
from itertools import filterfalse

from ...emulator import journal
from ...emulator.classads.evaluation import attribute, number
from ...emulator.daemons.core import events
from ...emulator.journal.subscriptions import only
from ...emulator.messages import claims, directory
from ...emulator.world.network import Sent
from ..base import Property
from ..running.placements import SlotLeft, SlotView
from ..running.troubles import BLOCKED_S, DELAYS
from .expressions import A_DAEMONS_BUG, fixed_seconds
from .lapses import ad_lingers_s, stale_ads

_PROMPT_S = 45  # a hand-over between two jobs, with each retry that it may take
_AFTER_A_JOB = ("Claimed/Cleaning", "Claimed/Idle")
_SLOTS_A_CYCLE = 64  # a larger pool is compared with the collector only every few cycles


class ClaimsReleased(Property, name="claims-released"):
    """A claim or a match with no job is given up, a claim ends with its worklife, and no sandbox stays."""

    def __init__(self) -> None:
        self._leases: dict[str, float] = {}  # by host: the longest lease of a claim that it was asked for
        self._preempted_at: dict[str, float] = {}  # by slot: its first preempting match that is still unused
        self._kept_s = 0.0  # the longest that a job has asked its claim to be kept idle
        self._sandboxes: dict[tuple[str, str], str] = {}  # by host and slot label, while the starter lives
        self._forgotten: dict[str, float] = {}  # by slot: when a drain was cancelled as its claim was closing

    def on_request(self, sent: Sent[claims.RequestClaim]) -> None:
        job, config = sent.message.job, self.pool.hosts[sent.destination].config("startd")
        lease_s = number(attribute(job, "JobLeaseDuration"))
        lease_s = (
            lease_s if lease_s > 0 else sent.message.alive_interval * config.int("MAX_CLAIM_ALIVES_MISSED")
        )
        self._leases[sent.destination] = max(lease_s, self._leases.get(sent.destination, 0))

    def on_match(self, event: journal.Matched) -> None:
        if event.preempts:
            self._preempted_at.setdefault(event.slot, event.at)
        else:
            self._preempted_at.pop(event.slot, None)

    def on_drain_ended(self, event: events.DrainEnded) -> None:
        """A schedd forgets a claim that a drain is closing. If the drain is then cancelled, the startd keeps
        the claim until the schedd denies it in answer to the next ALIVE."""
        for slot in self.observer.placements.slots.values():
            if slot.host == event.host and slot.activations and slot.state in _AFTER_A_JOB:
                self._forgotten[slot.name] = event.at

    def on_queued(self, event: journal.JobQueued) -> None:
        for name in "KeepClaimIdle", "NextJobStartDelay":
            if name in event.ad:
                # The schedd looks at a kept claim only when it walks its queue.
                walk_s = max(host.config("schedd").int("SCHEDD_INTERVAL") for host in self.pool.submit_hosts)
                asked_s = number(event.ad[name], math.inf) + walk_s * (name == "KeepClaimIdle")
                self._kept_s = max(self._kept_s, asked_s)

    def on_slot(self, event: SlotLeft) -> None:
        slot = event.slot
        self._judge(slot)
        if event.new == "Claimed/Busy" and not slot.activations:
            self._preempted_at.pop(slot.name, None)
        if event.new == "Claimed/Busy" and not slot.job and slot.activations and slot.claimed_at is not None:
            config = self.pool.hosts[slot.host].config("startd")
            worklife_s = fixed_seconds(config.expr("CLAIM_WORKLIFE"), {})
            age_s = event.at - slot.claimed_at - config.interval("POLLING_INTERVAL") - 3
            typed = any(name.endswith("_CLAIM_WORKLIFE") for name in config.settings)
            if (
                worklife_s is not None
                and 0 <= worklife_s < age_s
                and (not typed)
                and slot.host not in self.observer.troubles.configured_at
            ):
                self._broken(
                    slot, f"took another job on a claim that is past CLAIM_WORKLIFE = {worklife_s:g}"
                )

    def finish(self) -> None:
        for slot in self.observer.placements.slots.values():
            self._judge(slot)

    def _judge(self, slot: SlotView) -> None:
        """Judge the time that the slot has spent in its state, if that is one to pass through."""
        stayed_s, dynamic = self.pool.now - slot.since, "_" in slot.name.partition("@")[0]
        if slot.state == "Matched/Idle":
            allowed_s: float = self.pool.hosts[slot.host].config("startd").int("MATCH_TIMEOUT") + 2
        elif slot.state == "Claimed/Idle":
            allowed_s = _PROMPT_S + self._kept_s
            if self._forgotten.get(slot.name, -math.inf) >= slot.activated_at:
                allowed_s += self._leases[slot.host] / 3
        elif slot.state == "Claimed/Cleaning" or (dynamic and slot.state in ("Owner/Idle", "Unclaimed/Idle")):
            allowed_s = _PROMPT_S
        else:
            return
        self.checked()
        if stayed_s <= allowed_s:
            return
        hosts, troubles = [slot.host, *(host.name for host in self.pool.submit_hosts)], self.observer.troubles
        if slot.state == "Claimed/Idle":
            if any(host.config("schedd").raw("JOB_START_DELAY") for host in self.pool.submit_hosts):
                return
            # Whatever a trouble has lost, the claim's lease ends it.
            unused_s = self.pool.now - max(slot.since, troubles.calm_since(hosts, DELAYS))
            if unused_s > allowed_s + 2 * self._leases.get(slot.host, math.inf) + 2 * BLOCKED_S + 400:
                self.fail(
                    f"{slot.name} is still claimed, with no job, long after its lease.",
                    (),
                    [slot.host],
                    A_DAEMONS_BUG,
                )
                return
        self._broken(slot, f"stayed {slot.state} for {stayed_s:.0f} s")

    def _broken(self, slot: SlotView, what: str) -> None:
        hosts = [slot.host, *(host.name for host in self.pool.submit_hosts)]
        since = min(slot.since, slot.claimed_at or slot.since) - BLOCKED_S
        if (
            not slot.activations
        ):  # a preempting claim may have waited long, and its schedd may have died since
            since = min(since, self._preempted_at.get(slot.name, since))
        if not self.exempt(self.observer.troubles.find(hosts, since)):
            self.fail(f"{slot.name} {what}.", hosts=[slot.host], advice=A_DAEMONS_BUG)

    def on_launch(self, event: journal.ProgramLaunched) -> None:
        self._sandboxes[event.host, event.slot.partition("@")[0]] = event.scratch

    @only(daemon="starter")
    def on_daemon(self, event: journal.DaemonExited) -> None:
        if scratch := self._sandboxes.pop((event.host, event.label), ""):
            self.checked()
            if self.pool.hosts[event.host].files.exists(scratch):
                self.fail(
                    f"A starter on {event.host} left {scratch} behind.", (), [event.host], A_DAEMONS_BUG
                )


class AdsCurrent(Property, name="ads-current"):
    """The collector shows each slot in its present state, and drops the ad of a slot that is gone."""

    def __init__(self) -> None:
        self._cycles = 0
        self._made: dict[str, Container[str]] = {}  # by host: its slots, with those that never changed state
        self._changed_at: dict[str, float] = {}  # by host: when one of its slots last changed
        self._died_at: dict[str, float] = {}  # by host: when its startd last ended without a word
        self._denied: set[str] = set()  # the hosts that the collector refuses, or that have been reported
        self._shown: set[str] = set()  # the slots that were shown rightly, with no news of them since

    def on_slot(self, event: journal.SlotChanged) -> None:
        self._changed_at[event.host] = event.at
        self._shown.discard(event.slot)

    def on_update(self, sent: Sent[directory.UpdateStartdAd]) -> None:
        self._shown.difference_update(sent.message.slots)

    def on_divided(self, event: journal.SlotsDivided) -> None:
        self._made[event.host] = event.slots

    @only(daemon="startd")
    def on_daemon(self, event: journal.DaemonExited) -> None:
        self._made.pop(event.host, None)
        if event.status:
            self._died_at[event.host] = event.at

    @only(refusal=bool)
    def on_command(self, event: journal.CommandReceived) -> None:
        if event.daemon == "collector":
            self._denied.add(event.peer)

    def on_cycle(self, event: journal.CycleEnded) -> None:
        slots, manager = self.observer.placements.slots, self.pool.manager
        self._cycles += 1
        if self._cycles % (len(slots) // _SLOTS_A_CYCLE + 1) or not (listed := self.pool.listed_slots()):
            return
        if any(
            manager.config("collector").raw(knob)
            for knob in ("COLLECTOR_REQUIREMENTS", "ABSENT_REQUIREMENTS")
        ):
            return
        self.checked()
        self._shown = self._shown.intersection(listed) if len(slots) >= _SLOTS_A_CYCLE else set()
        for name in [*filterfalse(self._shown.__contains__, slots)]:
            slot, one = slots[name], listed.get(name)
            if one is not None and f"{one.outline['State']}/{one.outline['Activity']}" == slot.state:
                self._shown.add(name)
            elif slot.state:
                self._lapse(slot.host, f"does not show {name} as {slot.state}", 0)
        for name in filterfalse(slots.__contains__, listed):
            host = self.pool.host(name.rpartition("@")[2]).name
            if name in self._made.get(host, ()):
                continue
            self._lapse(host, f"still shows {name}, which is gone", ad_lingers_s(self.observer))

    def _lapse(self, host: str, what: str, lingers_s: float) -> None:
        now, manager, config = self.pool.now, self.pool.manager, self.pool.hosts[host].config("startd")
        lifetime_s, update_s = (
            manager.config("collector").int("CLASSAD_LIFETIME"),
            config.int("UPDATE_INTERVAL"),
        )
        changed_at = self._changed_at.get(host)
        if changed_at is None or now < changed_at + 5 or host in self._denied or lifetime_s <= update_s:
            return
        if now < self._died_at.get(host, -math.inf) + lingers_s + 5:
            return
        if not self.exempt(stale_ads(self.observer, host, lingers_s)):
            self._denied.add(host)  # one report is enough
            self.fail(f"The collector {what}.", hosts=[manager.name, host], advice=A_DAEMONS_BUG)
