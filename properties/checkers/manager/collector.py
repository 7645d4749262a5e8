"""The property that the collector keeps each host's ads for as long as it should, and no longer."""

import math
from collections.abc import Iterable

from ....emulator import journal
from ....emulator.classads.ads import Ad
from ....emulator.classads.evaluation import evaluate, is_true
from ....emulator.messages import directory
from ....emulator.world.network import Sent
from ...base import Property
from ...running.troubles import DELAYS
from ..lapses import lapse
from ..upsets import upset

_UPDATES = {f"UPDATE_{kind.upper()}_AD": kind for kind in ("startd", "schedd", "master")}
_WITHDRAWALS = {f"INVALIDATE_{kind.upper()}_ADS": kind for kind in ("startd", "schedd", "master")}
_MOST_HOSTS = 32
_EVERY = 3  # the ads are looked at in one cycle of so many


class AdsKept(Property, name="ads-kept", small=True):
    """The collector has a daemon's ads until they are withdrawn or CLASSAD_LIFETIME ends, and no longer."""

    def __init__(self) -> None:
        self._heard_at: dict[tuple[str, str], float] = {}  # by daemon and host, unless it has withdrawn
        self._counting_since = -math.inf  # the collector's rounds of expiry count from its last reconfig
        self._submitters: dict[str, list[Ad]] = {}  # by host: as its schedd last sent them
        self._cycles = 0  # since the last withdrawal
        self._sent_at: dict[str, float] = {}
        self._asked: dict[int, directory.QueryAds] = {}  # by line

    def on_command(self, event: journal.CommandReceived) -> None:
        if event.daemon == "collector" and not event.refusal:
            if kind := _UPDATES.get(event.command):
                self._heard_at[kind, event.peer] = event.at
            elif kind := _WITHDRAWALS.get(event.command):
                self._heard_at.pop((kind, event.peer), None)
                self._cycles = 0
        elif event.command == "DC_RECONFIG_FULL" and event.host == self.pool.manager.name:
            self._counting_since = event.at

    def on_start(self, event: journal.DaemonStarted) -> None:
        if event.daemon == "collector":
            self._heard_at = {}

    def on_advert(self, sent: Sent[directory.UpdateScheddAd]) -> None:
        self._submitters[sent.source] = [ad.copy() for ad in sent.message.submitters]
        self._sent_at[sent.source] = sent.at

    def on_query(self, sent: Sent[directory.QueryAds]) -> None:
        self._asked[sent.line] = sent.message

    def on_answer(self, sent: Sent[directory.Ads]) -> None:
        if (asked := self._asked.pop(sent.line, None)) is None:
            return
        if asked.kind in ("schedd", "master") and asked.constraint is True:
            self._judge(asked.kind, sent.message.ads)
        for ad in sent.message.ads if asked.kind == "collector" else ():
            states = [slot["State"] for slot in self.pool.advertised_slots()]
            truth = {f"Hosts{state}": states.count(state) for state in ("Claimed", "Unclaimed", "Owner")}
            for name in "IdleJobs", "RunningJobs":
                truth[name] = sum(submitter[name] for submitter in self.pool.advertised_submitters())
            if ad | truth | {"HostsTotal": len(states)} != ad:
                self._broken("gave totals that are not those of its ads", sent.at)
        now = self.pool.manager.time()
        if not all(is_true(evaluate(asked.constraint, ad, now=now)) for ad in sent.message.ads):
            self._broken("answered with an ad that the query's constraint rules out", sent.at)

    def on_cycle(self, sent: Sent[directory.Changes]) -> None:
        self._cycles += 1
        if self._cycles % _EVERY != 1:
            return
        self._judge("startd", self.pool.advertised_slots())
        submitters = self.pool.advertised_submitters()
        self._judge("schedd", submitters, all_hosts=False)
        for host, told in self._submitters.items():
            heard_at, fqdn = self._heard_at.get(("schedd", host), -math.inf), self.pool.hosts[host].fqdn
            kept = [ad for ad in submitters if ad["Machine"] == fqdn]
            same = len(kept) == len(told) and all(
                old | new == old for new, old in zip(told, kept, strict=True)
            )
            if not same and heard_at > self._sent_at[host] and sent.at < heard_at + self._lifetime_s() - 1:
                self._broken(f"does not have the submitter ads that {host} last sent", heard_at, host)

    def _lifetime_s(self) -> float:
        return max(0, self.pool.manager.config("collector").int("CLASSAD_LIFETIME")) or math.inf

    def _judge(self, kind: str, ads: Iterable[Ad], all_hosts: bool = True) -> None:
        pool, lifetime_s = self.pool, self._lifetime_s()
        if len(pool.hosts) > _MOST_HOSTS or pool.manager.name in self.observer.troubles.configured_at:
            return
        self.checked()
        newest: dict[str, float] = {}
        for ad in ads:
            host, age_s = (
                pool.host(ad["Name"].rpartition("@")[2] if kind == "startd" else ad["Machine"]).name,
                pool.manager.time() - ad["LastHeardFrom"],
            )
            newest[host] = min(age_s, newest.get(host, math.inf))
            if "ClassAdLifetime" in ad:
                return
            if age_s > 2 * lifetime_s + 2 and pool.now > self._counting_since + lifetime_s + 2:
                self._broken(f"still has the ad of {ad['Name']} after {age_s} s", pool.now - age_s)
        for host, age_s in newest.items():
            if (heard_at := self._heard_at.get((kind, host))) is None:
                self._broken(f"has an ad that the {kind} on {host} withdrew", 0)
            elif abs(pool.now - heard_at - age_s) > 1.1:
                self._broken(f"did not note when it last heard the {kind} on {host}", heard_at)
        for (daemon, host), heard_at in list(self._heard_at.items()) if all_hosts else ():
            early = daemon == kind and host not in newest and pool.now < heard_at + lifetime_s - 1
            if early and not any("CLASSADLIFETIME" in knob for knob in pool.hosts[host].settings):
                self._broken(f"dropped the ads of the {kind} on {host} before their time", heard_at, host)

    def _broken(self, what: str, since: float, *hosts: str) -> None:
        if not self.exempt(upset(self, [self.pool.manager.name])):
            lapse(
                self,
                f"The collector {what}.",
                [self.pool.manager.name, *hosts],
                since,
                harms=DELAYS | {"clock"},
            )
