"""The property that a job's periodic expressions and the site's act when they are true, and only then.

The rules are read here from the manual, and not through the daemons' own code, so that a bug there shows.
"""

import contextlib
import functools
import math
from collections.abc import Collection
from typing import NamedTuple

from ...emulator import codes, journal
from ...emulator.classads import ads
from ...emulator.classads.ads import Ad, Value
from ...emulator.classads.evaluation import evaluate, is_true, number, references
from ...emulator.codes import HELD, IDLE, REMOVED, RUNNING, SUSPENDED, Hold
from ...emulator.config.settings import Config
from ...emulator.journal.subscriptions import only
from ...emulator.messages import queue
from ...emulator.world.network import Sent
from ..base import Property
from ..running.observer import host_of, schedd_of
from ..running.placements import RunEnded
from ..running.troubles import BLOCKED_S, OF_A_RUN, Trouble
from .expressions import A_DAEMONS_BUG, MOVES_IN_A_RUN

_SAMPLES = 6  # the moments at which an expression must have been true, to count as true all along
_moves = functools.lru_cache(maxsize=1024)(MOVES_IN_A_RUN.search)


class _Policy(NamedTuple):
    name: str
    value: Value
    to: int  # the status that it gives the job
    code: int = 0  # of a hold
    subcode: Value = 0


_OWN = {"PeriodicHold": HELD, "PeriodicRelease": IDLE, "PeriodicRemove": REMOVED}
_DURATIONS = {
    "AllowedJobDuration": Hold.JobDurationExceeded,
    "AllowedExecuteDuration": Hold.JobExecuteExceeded,
}


def _site_policies(config: Config) -> list[_Policy]:
    found = []
    for word, to in ("HOLD", HELD), ("RELEASE", IDLE), ("REMOVE", REMOVED):
        base = f"SYSTEM_PERIODIC_{word}"
        for knob in base, *(f"{base}_{tag.upper()}" for tag in config.list(f"{base}_NAMES")):
            with contextlib.suppress(ads.ExpressionError):
                if text := config.raw(knob):
                    subcode = ads.expr(config.raw(f"{knob}_SUBCODE") or "0")
                    found.append(_Policy(knob, ads.expr(text), to, Hold.SystemPolicy, subcode))
    return found


def _policies(ad: Ad, config: Config) -> list[_Policy]:
    own = [
        _Policy(name, ad[name], to, Hold.JobPolicy, ad.get(f"{name}SubCode", 0))
        for name, to in _OWN.items()
        if ad.get(name, False) is not False
    ]
    return own + config.derived(_site_policies)


def _applies(policy: _Policy, ad: Ad, config: Config) -> bool:
    if ad["JobStatus"] == HELD and ad.get("HoldReasonCode") == Hold.SpoolingInput:
        return False
    if policy.to == IDLE:
        capped = 0 <= config.int("SYSTEM_MAX_RELEASES") <= number(ad.get("NumHolds"))
        return ad["JobStatus"] == HELD and ad.get("HoldReasonCode") != Hold.UserRequest and not capped
    return ad["JobStatus"] in (IDLE, RUNNING, SUSPENDED) or (policy.to, ad["JobStatus"]) == (REMOVED, HELD)


def _seen(policy: _Policy, ad: Ad) -> Ad | None:
    """Return the attributes that the policy reads, or None if a daemon's copy of one may differ."""
    reached = references(policy.value, ad)
    for found in reached:
        unsure = found.value is None or _moves(found.name)
        if found.name.lower().startswith("lastrej") or (unsure and ad["JobStatus"] in (RUNNING, SUSPENDED)):
            return None
    return {found.name: found.value for found in reached if found.value is not None}


class _Watch(NamedTuple):
    """The policies that bear on a job in its present status, each with the attributes that it reads."""

    since: float
    policies: list[tuple[_Policy, Ad]]
    hosts: tuple[str, ...]


class JobPolicyObeyed(Property, name="job-policy-obeyed"):
    """periodic_*, SYSTEM_PERIODIC_* and the allowed durations act when they are true, and only then."""

    def __init__(self) -> None:
        self._watches: dict[str, _Watch] = {}
        self._fired: dict[str, tuple[_Policy, float] | None] = {}  # by job, with the subcode that is due
        self._sent: dict[str, tuple[float, str]] = {}  # by job: when it was last sent out, and to which slot
        self._edited_at: dict[str, float] = {}  # by host

    def _begin(self, job: str, node: str = "") -> None:
        self._watches.pop(job, None)
        if (ad := self.observer.queued(job)) is None:
            return
        home = schedd_of(job, self.pool)
        config = home.config("schedd")
        watched = [
            (policy, seen)
            for policy in _policies(ad, config)
            if _applies(policy, ad, config) and (seen := _seen(policy, ad)) is not None
        ]
        for name in _DURATIONS if node else ():
            if name in ad and number(ad[name], -1) >= 0:
                watched.append((_Policy(name, ads.expr(f"time() > {home.time() + ad[name] + 1}"), HELD), {}))
        if watched:
            self._watches[job] = _Watch(self.pool.now, watched, (home.name, node))

    def on_queued(self, event: journal.JobQueued) -> None:
        self._begin(event.job)

    def on_launch(self, event: journal.ProgramLaunched) -> None:
        # A shadow does not see an edit that was made since it started.
        sent_at, _ = self._sent.get(event.job, (event.at, ""))
        edited = self._edited_at.get(journal.JobName.parse(event.job).host, -math.inf) >= sent_at
        if not edited and (ad := self.observer.queued(event.job)) and ad["JobStatus"] == RUNNING:
            self._begin(event.job, event.host)

    @only(code=(codes.JOB_HELD, codes.REMOTE_ERROR))
    def on_event(self, event: journal.JobEvent) -> None:
        if event.code == codes.JOB_HELD:  # it is logged once the shadow is gone
            self._begin(event.job)
        elif event.code == codes.REMOTE_ERROR and event.job in self._fired:
            self._fired[event.job] = None  # the starter's error overrides what the shadow had decided

    def on_end(self, event: RunEnded) -> None:
        if (watch := self._watches.get(event.run.job)) and watch.hosts[1]:
            if not self.observer.orders.of_job(event.run.job):
                self._judge_silence(event.run.job)
            self._watches.pop(event.run.job, None)

    def on_edit(self, sent: Sent[queue.JobsEdited]) -> None:
        self._edited_at[sent.source] = sent.at
        self._forget(sent.source)

    def on_host(self, event: journal.HostChanged) -> None:
        self._forget(event.host)

    def on_recovered(self, event: journal.QueueRecovered) -> None:
        self._forget(event.host)
        # What a shadow had decided, and not yet carried out, died with it.
        self._fired |= {job: None for job in self._fired if journal.JobName.parse(job).host == event.host}

    def _forget(self, host: str) -> None:
        self._watches = {job: watch for job, watch in self._watches.items() if watch.hosts[0] != host}

    def on_left(self, event: journal.JobLeft) -> None:
        self._watches.pop(event.job, None)
        self._fired.pop(event.job, None)
        self._sent.pop(event.job, None)

    def finish(self) -> None:
        for job, watch in list(self._watches.items()):
            if not (watch.hosts[1] and self.observer.orders.of_job(job)):
                self._judge_silence(job)

    def _judge_silence(self, job: str) -> None:
        """No policy that bears on the job may have been true for two whole intervals, up to now."""
        if (watch := self._watches.pop(job, None)) is None:
            return
        home, now = self.pool.hosts[watch.hosts[0]], self.pool.now
        interval_s = home.config("schedd").int("PERIODIC_EXPR_INTERVAL")
        sweeps = 1 + max(1, self.observer.troubles.reconfigs(home.name, watch.since))
        if interval_s <= 0 or now - watch.since < (window_s := sweeps * interval_s + 5):
            return
        self.checked()
        times = [home.time() - window_s * step / _SAMPLES for step in range(_SAMPLES, -1, -1)]
        for policy, seen in watch.policies:
            if all(is_true(evaluate(policy.value, seen, now=time)) for time in times):
                since = watch.since if watch.hosts[1] else now - window_s - BLOCKED_S
                troubles = self.observer.troubles
                skew = troubles.find(watch.hosts, watch.since, {"clock"})
                if not self.exempt(skew or troubles.find(watch.hosts, since, OF_A_RUN)):
                    self._broken(job, f"{policy.name} has been true for {window_s} s, and has not acted")
                return

    def on_policy(self, event: journal.PolicyFired) -> None:
        job, observer = event.job, self.observer
        if not job or event.slot or (ad := observer.queued(job)) is None:
            return
        watch = self._watches.get(job)
        if not (watch and watch.hosts[1] and len(observer.orders.of_job(job)) > 1):
            self._judge_silence(job)
        self._fired[job] = None
        home, running = schedd_of(job, self.pool), ad["JobStatus"] in (RUNNING, SUSPENDED)
        shadowed = job in observer.placements.shadows
        if home.name in observer.troubles.configured_at or running != shadowed:
            return  # a shadow keeps the config that it began with, and may not have heard of a hold
        config = home.config("schedd")
        if event.name in _DURATIONS and running:
            ran_s = home.time() - number(ad.get("JobCurrentStartDate"))
            self.checked()
            if ran_s + 1 < number(ad.get(event.name)) and not self.exempt(self._trouble(job, {"clock"})):
                self._broken(job, f"{event.name} is {ad[event.name]}, but it acted after {ran_s:g} s")
            self._fired[job] = _Policy(event.name, True, HELD, _DURATIONS[event.name]), 0
        for policy in _policies(ad, config):
            if policy.name == event.name:
                self._judge_firing(job, ad, policy, config, home.time())

    def _judge_firing(self, job: str, ad: Ad, policy: _Policy, config: Config, now: int) -> None:
        self.checked()
        if ad["JobStatus"] == codes.COMPLETED:
            return
        running = ad["JobStatus"] in (RUNNING, SUSPENDED)
        sure = not running or (ad["LastJobStatus"] == IDLE and _seen(policy, ad) is not None)
        if not _applies(policy, ad, config):
            self._broken(
                job, f"{policy.name} acted on it while it was {codes.STATUS_NAMES[ad['JobStatus']].lower()}"
            )
        elif (
            sure
            and (not is_true(evaluate(policy.value, ad, now=now)))
            and not self.exempt(running and self._trouble(job))
        ):
            self._broken(job, f"{policy.name} acted, though {ads.unparse(policy.value)} is not true")
        subcode = policy.subcode if isinstance(policy.subcode, int) else math.nan
        self._fired[job] = policy, subcode

    def on_status(self, event: journal.JobStatusChanged) -> None:
        job, observer = event.job, self.observer
        if (watch := self._watches.get(job)) and not (watch.hosts[1] and observer.orders.of_job(job)):
            self._judge_silence(job)
        self._watches.pop(job, None)
        if event.new == IDLE and job not in observer.placements.shadows:
            self._begin(job)
        if event.new in (RUNNING, SUSPENDED) and event.old != IDLE:
            return
        was_fired, fired = job in self._fired, self._fired.pop(job, None)
        ad = observer.queued(job) or {}
        if event.new == RUNNING:
            self._sent[job] = event.at, ad.get("RemoteHost", "")
        spooled = ad.get("LastHoldReasonCode") == Hold.SpoolingInput
        if event.action or (spooled and event.old == HELD and not was_fired):
            return
        if not was_fired and (event.new == REMOVED or (event.old, event.new) == (HELD, IDLE)):
            self._broken(
                job, f"it became {codes.STATUS_NAMES[event.new].lower()}, and no policy or user asked"
            )
        elif fired is not None:
            self._judge_result(event, *fired)

    def _judge_result(self, event: journal.JobStatusChanged, policy: _Policy, subcode: float) -> None:
        code, given, _ = event.hold or (0, 0, "")
        right_hold = code == policy.code and (math.isnan(subcode) or given == subcode)
        if event.new == policy.to and (event.new != HELD or right_hold):
            return
        if event.old in (RUNNING, SUSPENDED):
            forced = self.observer.troubles.named(
                "force-hold", schedd_of(event.job, self.pool).name, event.at
            )
            ended = (event.new, policy.to) == (codes.COMPLETED, REMOVED)
            if ended or self.exempt(forced or self._trouble(event.job, OF_A_RUN | {"files"})):
                return
        result = codes.STATUS_NAMES[event.new].lower() + f" with codes {code} and {given}" * (
            event.new == HELD
        )
        self._broken(event.job, f"{policy.name} acted, and made it {result}")

    def _trouble(self, job: str, harms: Collection[str] = OF_A_RUN) -> Trouble | None:
        """Return a trouble of the job's submit host or its machine, since the job was last sent out."""
        since, slot = self._sent.get(job, (self.pool.now, ""))
        hosts = [schedd_of(job, self.pool).name, *([host_of(slot, self.pool).name] if slot else [])]
        return self.observer.troubles.find(hosts, since - BLOCKED_S, harms)

    def _broken(self, job: str, what: str) -> None:
        message = f"Job {self.observer.name(job)}: {what}."
        self.fail(message, [job], [schedd_of(job, self.pool).name], A_DAEMONS_BUG)
