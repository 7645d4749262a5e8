"""The property that a job's policy acts within one interval of coming true, as its daemon sees the job.

For a running job that is the shadow's copy of the ad, which is rebuilt here from what the shadow is told.
"""

import contextlib
import re
from collections.abc import Iterator
from typing import NamedTuple

import attrs

from ....emulator import codes, journal
from ....emulator.classads import ads
from ....emulator.classads.ads import Ad, Value
from ....emulator.classads.evaluation import attribute, evaluate, is_true, number, references
from ....emulator.codes import COMPLETED, HELD, IDLE, REMOVED, RUNNING, SUSPENDED, Hold
from ....emulator.config.settings import Config
from ....emulator.journal import JobName
from ....emulator.messages import claims, directory, queue
from ....emulator.world.network import Sent
from ...base import Property
from ...running.troubles import OF_A_RUN
from .common import ACTIVE, HOLDUPS, broken, needs_a_slot, queue_of, shadowed_job
from .requests import is_selected

_LEFT = 0  # in place of a status: the job leaves the queue
_SAMPLES = 6
_OF_A_JOB = (
    "PeriodicHold", "PeriodicRelease", "PeriodicRemove", "PeriodicVacate", "TimerRemove",
    "AllowedJobDuration", "AllowedExecuteDuration",
)  # fmt: skip
# What changes in an ad with no sign outside, and what a shadow changes that is not followed here.
_UNSEEN = re.compile(r"LastRej|Lease|WallClockCheckpoint", re.I)
_UNFOLLOWED = re.compile(
    r"Cumulative|Bytes|Reconnect|Exit|Checkpoint|Committed|Vacate|Completions|LastSusp", re.I
)
_EXECUTED = "time() - max({JobCurrentStartExecutingDate, TransferOutFinished ?: 0}) > AllowedExecuteDuration"


class _Rule(NamedTuple):
    name: str
    value: Value
    to: int
    code: int = 0
    subcode: Value = 0
    reason: Value = ""


def _of_site(config: Config) -> dict[int, list[_Rule]]:
    def parsed(knob: str) -> Value:
        with contextlib.suppress(ads.ExpressionError):
            return ads.expr(config.raw(knob) or "0")
        return 0

    rules = {}
    for word, to in ("HOLD", HELD), ("RELEASE", IDLE), ("REMOVE", REMOVED):
        base = f"SYSTEM_PERIODIC_{word}"
        knobs = [f"{base}_{tag.upper()}" for tag in config.list(f"{base}_NAMES")] + [base]
        rules[to] = [
            _Rule(
                knob, parsed(knob), to, Hold.SystemPolicy, parsed(f"{knob}_SUBCODE"), parsed(f"{knob}_REASON")
            )
            for knob in knobs
        ]
    return rules


def _site_has_any(config: Config) -> bool:
    return any(rule.value for rules in config.derived(_of_site).values() for rule in rules)


def _has_any(ad: Ad) -> bool:
    kept = ad["JobStatus"] in (COMPLETED, REMOVED)
    return kept or any(ad.get(name, False) is not False for name in _OF_A_JOB)


def _own(ad: Ad, name: str, to: int) -> _Rule:
    code = Hold.JobPolicy
    return _Rule(
        name, ad.get(name, False), to, code, ad.get(f"{name}SubCode", 0), ad.get(f"{name}Reason", "")
    )


def _rules(ad: Ad, config: Config) -> Iterator[_Rule]:
    """Yield the rules that bear on the job, in the order in which HTCondor asks them."""
    status, site = ad["JobStatus"], config.derived(_of_site)
    if status == HELD and ad.get("HoldReasonCode") == Hold.SpoolingInput:
        return
    if status in ACTIVE:
        if number(attribute(ad, "AllowedJobDuration"), -1) >= 0:
            limit = ads.expr("time() - ShadowBday >= AllowedJobDuration")
            yield _Rule("AllowedJobDuration", limit, HELD, Hold.JobDurationExceeded)
        began = number(ad.get("JobCurrentStartExecutingDate")) >= number(ad.get("ShadowBday"), 1)
        if number(attribute(ad, "AllowedExecuteDuration"), -1) >= 0 and began:
            yield _Rule("AllowedExecuteDuration", ads.expr(_EXECUTED), HELD, Hold.JobExecuteExceeded)
        yield _own(ad, "PeriodicVacate", IDLE)
    if status != REMOVED and "TimerRemove" in ad:
        yield _Rule("TimerRemove", ads.expr("TimerRemove >= 0 && time() > TimerRemove"), REMOVED)
    if status in (IDLE, *ACTIVE):
        yield from (_own(ad, "PeriodicHold", HELD), *site[HELD])
    capped = 0 <= config.int("SYSTEM_MAX_RELEASES") <= number(ad.get("NumHolds"))
    if status == HELD and ad.get("HoldReasonCode") != Hold.UserRequest and not capped:
        yield from (_own(ad, "PeriodicRelease", IDLE), *site[IDLE])
    if status != REMOVED:
        yield from (_own(ad, "PeriodicRemove", REMOVED), *site[REMOVED])
    if status in (COMPLETED, REMOVED):
        yield _Rule("leave_in_queue", ads.expr("!(LeaveJobInQueue ?: false)"), _LEFT)


@attrs.define
class _Watch:
    ad: Ad
    config: Config
    node: str  # where it runs, if this is its shadow's view
    since: float = 0
    rules: list[tuple[_Rule, Ad | None]] = attrs.Factory(list)  # each with what it reads, if that is known
    polled: bool | None = True  # a shadow polls from the job's start until something decides its end


class PolicyOnTime(Property, name="policy-on-time", small=True):
    """The first of a job's periodic rules that is true acts within one interval, with its code and reason."""

    def __init__(self) -> None:
        self._watches: dict[str, _Watch] = {}
        self._jobs: dict[int, str] = {}  # by the line between a shadow and its starter
        self._nodes: dict[str, str] = {}  # by job: where it last ran
        self._edits: dict[int, queue.EditJobs] = {}  # by line
        self._due: dict[str, tuple[float, str, Ad]] = {}  # by job: when which rule fired, and its result

    def _look(self, job: str, watch: _Watch, afresh: bool = False) -> None:
        """Take in a change of the ad. If the rules now read something else, their time counts anew."""
        self._watches[job] = watch
        of_site = watch.config.derived(_site_has_any)
        if not (watch.rules or of_site or _has_any(watch.ad)):
            return
        rules = []
        for rule in (rule for rule in _rules(watch.ad, watch.config) if rule.value not in (False, 0)):
            reached = references(rule.value, watch.ad)
            names = " ".join(found.name for found in reached)
            unknown = _UNSEEN.search(names) or (watch.node and _UNFOLLOWED.search(names))
            seen = {found.name: found.value for found in reached if found.value is not None}
            rules.append((rule, None if unknown or "random" in f"{rule} {seen}".lower() else seen))
        if afresh or rules != watch.rules:
            self._judge_silence(job, watch)
            watch.rules, watch.since = rules, self.pool.now

    def _from_queue(self, job: str, afresh: bool = False) -> None:
        ad, watch = self.observer.queued(job), self._watches.get(job)
        if ad is None or (watch and watch.node):
            return
        if "ShadowBday" in ad and (needs_a_slot(ad) or ad["JobStatus"] != RUNNING or job in self._due):
            self._forget(job)
            return
        config = self.pool.hosts[JobName.parse(job).host].config("schedd")
        watch = watch or _Watch(ad, config, "")
        watch.ad, watch.config = ad, config
        self._look(job, watch, afresh)

    def _forget(self, job: str) -> None:
        if watch := self._watches.pop(job, None):
            self._judge_silence(job, watch)

    def _judge_silence(self, job: str, watch: _Watch) -> None:
        home, now = self.pool.hosts[JobName.parse(job).host], self.pool.now
        window_s = (interval_s := watch.config.int("PERIODIC_EXPR_INTERVAL")) + 3
        if not (watch.polled and watch.rules) or interval_s <= 0 or now < watch.since + window_s:
            return
        self.checked()
        times = [home.time() - window_s * step // _SAMPLES for step in range(_SAMPLES + 1)]
        for rule, seen in watch.rules:
            if seen is not None and all(is_true(evaluate(rule.value, seen, now=time)) for time in times):
                what = f"has a {rule.name} that was due for {window_s} s, and did not act"
                broken(
                    self, job, what, watch.since, OF_A_RUN if watch.node else HOLDUPS | {"master"}, watch.node
                )
                return

    def finish(self) -> None:
        for job in list(self._watches):
            self._forget(job)

    # What the schedd sees

    def on_queued(self, event: journal.JobQueued) -> None:
        self._from_queue(event.job)

    def on_left(self, event: journal.JobLeft) -> None:
        self._forget(event.job)
        self._due.pop(event.job, None)

    def on_advert(self, sent: Sent[directory.UpdateScheddAd]) -> None:
        for job in queue_of(self, sent.source):
            self._from_queue(job)

    def on_command(self, event: journal.CommandReceived) -> None:
        for job in queue_of(self, event.host) if event.command == "DC_RECONFIG_FULL" else ():
            self._from_queue(job, afresh=True)

    def on_host(self, event: journal.HostChanged) -> None:
        for job in queue_of(self, event.host):
            self._from_queue(job, afresh=True)

    def on_edit(self, sent: Sent[queue.EditJobs]) -> None:
        self._edits[sent.line] = sent.message

    def on_edited(self, sent: Sent[queue.JobsEdited]) -> None:
        edit = self._edits.pop(sent.line, None)
        for job, ad in queue_of(self, sent.source).items() if edit and sent.message.count else ():
            self._from_queue(job)
            if edit and edit.forward and (watch := self._watches.get(job)) and watch.node:
                named = {ads.spell(ad, name): value for name, value in edit.attributes.items()}
                if named.items() <= ad.items() and is_selected(edit.selection, ad, 0):
                    watch.ad |= named
                    self._look(job, watch)

    def on_status(self, event: journal.JobStatusChanged) -> None:
        job, ad = event.job, self.observer.queued(event.job)
        if event.old in ACTIVE and event.new in ACTIVE:
            return
        self._forget(job)
        at, name, due = self._due.pop(job, (0, "", {}))
        for key, value in due.items() if ad and not event.action else ():
            if ad and ad.get(key) != value:
                what = f"has {key} = {ad.get(key, 'undefined')} after its {name} acted, and not {value}"
                broken(self, job, what, at, OF_A_RUN | {"files"}, self._nodes.get(job, ""))
                break
        self._from_queue(job)

    # What the shadow sees

    def on_start(self, event: journal.DaemonStarted) -> None:
        if (job := shadowed_job(event)) and (ad := self.observer.queued(job)):
            self._jobs = {line: other for line, other in self._jobs.items() if other != job}
            ran = ads.expr(f"{number(ad.get('RemoteWallClockTime'))} + time() - {ad['ShadowBday']}")
            node = self._nodes[job] = claims.startd_of(ad["ClaimId"]).host
            config = self.pool.hosts[event.host].config("shadow")
            self._watches[job] = _Watch(ad | {"RemoteWallClockTime": ran}, config, node, polled=None)

    def on_exit(self, event: journal.DaemonExited) -> None:
        of_schedd = [job for job in {**self._watches, **self._due} if JobName.parse(job).host == event.host]
        for job in of_schedd if event.daemon == "schedd" else [shadowed_job(event)]:
            self._forget(job)
            if event.status < 0 or event.daemon == "schedd":
                self._due.pop(job, None)

    def on_call(self, sent: Sent[claims.ActivateClaim | claims.ReconnectJob]) -> None:
        self._jobs[sent.line] = str(JobName(sent.source, sent.label))

    def on_stop(self, sent: Sent[claims.DeactivateClaim]) -> None:
        self._stop_polling(str(JobName(sent.source, sent.label)))

    def _stop_polling(self, job: str) -> None:
        if watch := self._watches.get(job):
            self._judge_silence(job, watch)
            watch.polled = False

    def on_report(
        self, sent: Sent[claims.JobUpdate | claims.JobExit | claims.StarterError | claims.CheckpointTaken]
    ) -> None:
        job, report = self._jobs.get(sent.line, ""), sent.message
        if isinstance(report, claims.StarterError):
            self._due.pop(job, None)  # the starter's error overrides the policy
        if (watch := self._watches.get(job)) is None or not watch.node:
            return
        if isinstance(report, claims.CheckpointTaken):
            watch.ad["TransferOutFinished"] = self.pool.hosts[sent.destination].time() + 1
        elif not isinstance(report, claims.StarterError):
            watch.ad |= {"MemoryUsage": watch.ad.get("MemoryUsage", ads.MEMORY_USAGE), **report.attributes}
        self._look(job, watch)
        if isinstance(report, claims.JobExit | claims.StarterError):
            self._stop_polling(job)

    def on_event(self, event: journal.JobEvent) -> None:
        job, watch = event.job, self._watches.get(event.job)
        if watch is None or not watch.node:
            self._from_queue(job)
            return
        ad = watch.ad
        if event.code == codes.EXECUTE:
            ad.update(
                JobCurrentStartExecutingDate=event.time,
                RemoteUserCpu=0.0,
                NumJobStarts=number(ad.get("NumJobStarts")) + 1,
            )
        elif event.code in (codes.JOB_SUSPENDED, codes.JOB_UNSUSPENDED):
            stopped = event.code == codes.JOB_SUSPENDED
            ad.update(JobStatus=SUSPENDED if stopped else RUNNING, EnteredCurrentStatus=event.time)
            ad.update({"TotalSuspensions": number(ad.get("TotalSuspensions")) + 1} if stopped else {})
        elif event.code == codes.RECONNECT_FAILED:
            self._stop_polling(job)
        begins = event.code in (codes.EXECUTE, codes.RECONNECTED) and watch.polled is None
        self._look(job, watch, afresh=begins)
        watch.polled = begins or watch.polled

    def on_policy(self, event: journal.PolicyFired) -> None:
        job = event.job
        if event.slot or not job or event.name == "OnExitRemove":
            return
        self._from_queue(job)
        watch, now = self._watches.get(job), self.pool.hosts[JobName.parse(job).host].time()
        self._due.pop(job, None)
        if watch is None or self.observer.troubles.config_in_doubt(JobName.parse(job).host):
            self._stop_polling(job)
            return
        at_exit = not watch.polled
        (self._stop_polling if watch.node else self._forget)(job)
        self.checked()
        for rule, seen in (*watch.rules, (_own(watch.ad, "OnExitHold", HELD), None)):
            results = (
                [is_true(evaluate(rule.value, seen, now=now + late)) for late in (-1, 0, 1)]
                if seen is not None
                else []
            )
            steady = self.pool.now > watch.since + 0.1 or not watch.node
            if rule.name == event.name and results and not any(results[1:]) and steady:
                broken(
                    self,
                    job,
                    f"has a {rule.name} that acted before it was true",
                    watch.since,
                    OF_A_RUN,
                    watch.node,
                )
            if rule.name == event.name:
                self._expect(job, rule, watch, at_exit, now)
                return
            if results and all(results) and steady and not (at_exit and rule.name == "PeriodicVacate"):
                broken(
                    self,
                    job,
                    f"has a {event.name} that acted ahead of its {rule.name}",
                    watch.since,
                    OF_A_RUN,
                    watch.node,
                )
                return

    def _expect(self, job: str, rule: _Rule, watch: _Watch, at_exit: bool, now: int) -> None:
        if (at_exit or not needs_a_slot(watch.ad)) and rule.to != HELD and watch.ad["JobStatus"] in ACTIVE:
            self._due[job] = self.pool.now, rule.name, {}  # the job may complete instead
            return
        due: Ad = {"JobStatus": rule.to}
        if rule.name == "PeriodicVacate":
            due["VacateReasonCode"] = Hold.JobPolicyVacate
        elif rule.to == HELD:
            due["HoldReasonCode"] = rule.code
            for key, value in ("HoldReasonSubCode", rule.subcode), ("HoldReason", rule.reason):
                plain = all(
                    found.name in ("ProcId", "ClusterId", "Owner") for found in references(value, watch.ad)
                )
                result = (
                    evaluate(value, watch.ad, now=now) if plain and "time" not in str(value).lower() else None
                )
                if type(result) is (int if key != "HoldReason" else str) and result != "":
                    due[key] = ads.string(result) if isinstance(result, str) else result
        self._due[job] = self.pool.now, rule.name, due
