"""The property that the defrag daemon cancels and drains just the machines that its knobs select."""

import math

import attrs

from ....emulator import journal
from ....emulator.classads import ads
from ....emulator.classads.ads import Ad
from ....emulator.classads.evaluation import evaluate, is_true, number
from ....emulator.config.settings import Config
from ....emulator.daemons.core import events
from ....emulator.messages import admin, claims, directory
from ....emulator.world.network import Sent
from ...base import Property
from ...running.troubles import DELAYS
from ..lapses import lapse

_HOUR_S, _DAY_S = 3600, 86400
_MOST_POLLS = 200
_HARMS = DELAYS | {"clock", "collector"}


@attrs.define
class _Poll:
    at: float
    allowed: tuple[int, int]  # the least and the most machines that the rate lets it drain
    machines: dict[str, Ad] | None = None  # by host: the partitionable slots, if no answer saw them change
    cancelled: set[str] = attrs.Factory(set)
    candidates: dict[str, float] | None = None  # by host: the rank of each that it has yet to ask
    drained: int = 0


@attrs.define
class _Defrag:
    host: str
    config: Config
    started_at: float
    configured_at: float
    poll: _Poll | None = None
    querying: bool = False
    counts: dict[str, int] = attrs.Factory(lambda: {"DrainSuccesses": 0, "DrainFailures": 0})  # for its ad
    asked: set[int] = attrs.Factory(set)  # the lines of its requests to drain, until they are answered


def _allowed(config: Config, last: int | None, now: int) -> tuple[int, int]:
    """What whole machines at each poll leave of the rate goes to the first poll of an hour or a day."""
    interval_s, per_hour = config.int("DEFRAG_INTERVAL"), config.float("DEFRAG_DRAINING_MACHINES_PER_HOUR")
    if per_hour <= 0 or interval_s > _HOUR_S:
        return 0, 0
    least = most = math.floor(per_hour * interval_s / _HOUR_S + 1e-5)
    left = per_hour - least * _HOUR_S / interval_s
    hourly = math.floor(left + 1e-5)
    for extra, period_s in (hourly, _HOUR_S), (max(0, round((left - hourly) * 24)), _DAY_S):
        if last is not None and last // period_s != now // period_s:
            least, most = least + extra * (now % period_s <= interval_s), most + extra + (period_s == _DAY_S)
    return least, most


def _meets(slot: Ad, text: str, now: int) -> bool:
    return is_true(evaluate(ads.expr(text), slot, now=now))


class DefragChoosesRightly(Property, name="defrag-chooses-rightly", small=True):
    """Defrag polls on time, cancels its own drains that have freed enough, and drains the best."""

    def __init__(self) -> None:
        self._daemons: dict[str, _Defrag] = {}  # by host
        self._polls = 0

    def on_start(self, event: journal.DaemonStarted) -> None:
        if event.daemon == "defrag":
            config = self.pool.hosts[event.host].config("defrag")
            self._daemons[event.host] = _Defrag(event.host, config, event.at, event.at)

    def on_exit(self, event: journal.DaemonExited) -> None:
        if event.daemon == "defrag":
            self._daemons.pop(event.host, None)

    def on_config(self, event: events.ConfigRead) -> None:
        if event.daemon == "defrag" and (daemon := self._daemons.get(event.host)):
            self._close_poll(daemon)
            daemon.config, daemon.configured_at = self.pool.hosts[event.host].config("defrag"), event.at

    def on_query(self, sent: Sent[directory.QueryAds]) -> None:
        if sent.sender != "defrag" or (daemon := self._daemons.get(sent.source)) is None:
            return
        last = daemon.poll
        if daemon.querying and last and sent.at < last.at + 1:
            return
        self._close_poll(daemon)
        self._polls += 1
        if self._polls > _MOST_POLLS:
            self._daemons.clear()
            return
        if last and sent.at < last.at + daemon.config.int("DEFRAG_INTERVAL") - 0.5:
            self._broken(daemon, f"polled again after only {sent.at - last.at:.0f} s")
        host = self.pool.hosts[daemon.host]
        allowed = _allowed(daemon.config, int(last.at + host.offset_s) if last else None, host.time())
        daemon.poll, daemon.querying = _Poll(sent.at, allowed, self._machines()), True

    def _machines(self) -> dict[str, Ad] | None:
        """Return each host's partitionable slot, or None if some host has two."""
        slots = [dict(ad) for ad in self.pool.advertised_slots() if ad.get("PartitionableSlot") is True]
        found = {self.pool.host(ad["Machine"]).name: ad for ad in slots}
        return found if len(found) == len(slots) and not any("Offline" in ad for ad in slots) else None

    def on_cancel(self, sent: Sent[claims.CancelDrain]) -> None:
        if sent.sender == "defrag" and (daemon := self._daemons.get(sent.source)) and daemon.poll:
            daemon.poll.cancelled.add(sent.destination)

    def on_polled(self, event: events.DefragPolled) -> None:
        if (daemon := self._daemons.get(event.host)) is None or (poll := daemon.poll) is None:
            return
        daemon.querying, config, now = False, daemon.config, self.pool.manager.time()
        daemon.counts |= {"MachinesDraining": event.draining, "WholeMachines": event.whole}
        for name in "MachinesDraining", "WholeMachines":
            daemon.counts[f"{name}Peak"] = max(daemon.counts[name], daemon.counts.get(f"{name}Peak", 0))
        is_whole, machines = config.text("DEFRAG_WHOLE_MACHINE_EXPR"), poll.machines
        if machines is None or machines != self._machines() or "||" in is_whole or config.text("DEFRAG_NAME"):
            return
        self.checked()
        reason = f"Defrag {self.pool.hosts[daemon.host].fqdn}"
        own = {host: ad for host, ad in machines.items() if ad.get("DrainReason", reason) == reason}
        draining = {host for host, ad in own.items() if ad.get("Draining")}
        whole = {host for host, ad in own.items() if _meets(ad, is_whole, now)}
        enough = config.raw("DEFRAG_CANCEL_REQUIREMENTS")
        enough = is_whole if enough is None else config.text("DEFRAG_CANCEL_REQUIREMENTS")
        if poll.cancelled != (
            due := {host for host in draining if enough and _meets(own[host], enough, now)}
        ):
            wrong = min(poll.cancelled ^ due)
            self._broken(daemon, f"{'did not cancel' if wrong in due else 'cancelled'} the drain of {wrong}")
        elif (event.draining, event.whole) != (len(draining), len(whole)):
            self._broken(daemon, f"counted {event.draining} machines as draining, and {event.whole} as whole")
        limits = ("DEFRAG_MAX_CONCURRENT_DRAINING", draining), ("DEFRAG_MAX_WHOLE_MACHINES", whole)
        if any(0 <= config.int(knob) <= len(hosts) for knob, hosts in limits):
            poll.allowed = 0, 0
        wanted, rank = config.text("DEFRAG_REQUIREMENTS") or "true", config.expr("DEFRAG_RANK") or 0
        poll.candidates = {
            host: number(evaluate(rank, {}, ad, now))
            for host, ad in machines.items()
            if not ad.get("Draining") and host not in whole and _meets(ad, wanted, now)
        }

    def on_request(self, sent: Sent[claims.DrainJobs]) -> None:
        if sent.sender != "defrag" or (daemon := self._daemons.get(sent.source)) is None:
            return
        poll, host, request = daemon.poll, sent.destination, sent.message
        daemon.asked.add(sent.line)
        if (request.on_completion, request.start) != (
            "resume",
            daemon.config.expr("DEFRAG_DRAINING_START_EXPR"),
        ):
            self._broken(daemon, f"did not ask {host} to resume, or not with DEFRAG_DRAINING_START_EXPR")
        if poll is None or poll.candidates is None or poll.machines is None:
            return
        rank, best = poll.candidates.get(host), max(poll.candidates.values(), default=0)
        if rank is None or poll.drained >= poll.allowed[1]:
            self._broken(daemon, f"asked {host} to drain, which is not eligible or one too many")
        elif poll.candidates.pop(host) < best:
            self._broken(daemon, f"asked {host} to drain, though DEFRAG_RANK prefers another")
        elif request.check is not None and evaluate(request.check, poll.machines[host]) is not True:
            self._broken(daemon, f"set {host} a condition that the very ad which it chose does not meet")

    def on_answer(self, sent: Sent[directory.Acknowledged]) -> None:
        if (daemon := self._daemons.get(sent.destination)) and sent.line in daemon.asked and daemon.poll:
            daemon.asked.remove(sent.line)
            daemon.poll.drained += not sent.message.error
            daemon.counts["DrainFailures" if sent.message.error else "DrainSuccesses"] += 1

    def on_advert(self, sent: Sent[admin.UpdateDefragAd]) -> None:
        if (daemon := self._daemons.get(sent.source)) and not (daemon.asked or daemon.querying):
            for name, count in daemon.counts.items():
                if sent.message.ad.get(name) != count:
                    self._broken(daemon, f"advertised {name} = {sent.message.ad.get(name)}, and not {count}")

    def _close_poll(self, daemon: _Defrag) -> None:
        poll, interval_s = daemon.poll, daemon.config.int("DEFRAG_INTERVAL")
        due = max(daemon.configured_at, poll.at + interval_s if poll else 0)
        if interval_s > 0 and self.pool.now > due + 1:
            self._broken(daemon, f"did not poll at {due:.0f} s")
        elif poll and poll.candidates and poll.drained < poll.allowed[0] and self.pool.now > poll.at + 1:
            self._broken(daemon, f"drained {poll.drained} machines in a poll, though it could drain more")

    def finish(self) -> None:
        for daemon in list(self._daemons.values()):
            self._close_poll(daemon)

    def _broken(self, daemon: _Defrag, what: str) -> None:
        if self._daemons.pop(daemon.host, None):
            message = f"The defrag daemon on {daemon.host} {what}."
            lapse(self, message, list(self.pool.hosts), daemon.started_at, harms=_HARMS)
