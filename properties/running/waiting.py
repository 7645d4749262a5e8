"""Why each job is still in the queue, and whether the pool states that reason or the job is stranded."""

import functools
import textwrap
from collections import Counter

from ...emulator import codes, journal
from ...emulator.classads.ads import Ad, expr, is_expr
from ...emulator.classads.analysis import Analysis, Rejection, analyse
from ...emulator.classads.evaluation import attribute, evaluate, is_true, references
from ...emulator.daemons.negotiator.events import Restraint, SubmittersHeldBack
from ...emulator.daemons.negotiator.limits import Limits
from ...emulator.daemons.startd.rules import REQUIREMENTS
from ...emulator.jobs.queue_log import submitter_of
from ...emulator.jobs.universes import cool_down_left_s, runs_on_submit_host
from .observer import Observer, Wait, host_of, schedd_of
from .schedd_waits import LocalView

_ACTIVE = (codes.RUNNING, codes.SUSPENDED, codes.TRANSFERRING_OUTPUT)
# A slot refuses every job while it is in one of these, which says nothing of its policy.
_PASSING_STATES = ("Matched", "Preempting")
_MOST_CLAUSE_CHARS = 300
_MATCH_LINGERS_S = 300  # a slot that was matched in vain is kept from the next cycles
_ON_THE_WAY_TO_A_START = (
    "UPDATE_STARTD_AD", "UPDATE_SCHEDD_AD", "QUERY_STARTD_PVT_ADS", "NEGOTIATE", "REQUEST_CLAIM",
    "ACTIVATE_CLAIM",
)  # fmt: skip


def _clause(rejection: Rejection) -> str:
    whose = "the job's" if rejection.side == "job" else "the machine's"
    values = "; ".join(f"{name} = {', '.join(list(seen)[:3])}" for name, seen in rejection.values.items())
    slots = f"{len(rejection.slots):,} slot{'s' * (len(rejection.slots) > 1)}"
    clause = textwrap.shorten(rejection.clause, _MOST_CLAUSE_CHARS, placeholder=" ...")
    text = f"{whose} {rejection.attribute} needs {clause}, which fails on {slots}"
    return f"{text} ({values})" if values else text


class Survey:
    """A look at the queues and the machines at one moment, which gives each job's reason for waiting."""

    def __init__(self, observer: Observer) -> None:
        self.observer = observer
        self.pool = pool = observer.pool
        self.at = pool.now
        self.jobs = {
            journal.JobName.text(host.name, job): ad
            for host in pool.submit_hosts
            for job, ad in pool.latest_queue(host).items()
        }
        self.unmatched: list[Ad] = []  # one job of each kind that no machine will have
        self._runs = {job: runs[-1] for job, runs in observer.placements.programs.items()}
        self._active = [job for job, ad in self.jobs.items() if ad["JobStatus"] in _ACTIVE]
        self._local_views: dict[str, LocalView] = {}
        self._by_kind: dict[object, Wait] = {}
        self.waits = {job: self._wait(job, ad) for job, ad in self.jobs.items()}

    @functools.cached_property
    def slots(self) -> list[Ad]:
        """The startds' own slot ads, without the machines that a fault keeps out of the pool for good."""
        slots = [
            slot | {"Requirements": REQUIREMENTS} if slot["State"] in _PASSING_STATES else slot
            for slot in self.pool.live_slots()
        ]
        if self.observer.faults.in_force() and (advertised := self._advertised) is not None:
            return [slot for slot in slots if slot["Name"] in advertised]
        return slots

    @functools.cached_property
    def _advertised(self) -> set[str] | None:
        """The names of the slots in the collector, or None while the collector is down or paused."""
        collector = self.pool.manager.listeners.get("collector")
        if collector is None or collector.paused:
            return None
        return {slot["Name"] for slot in self.pool.advertised_slots()}

    def _wait(self, job: str, ad: Ad) -> Wait:
        status, schedd = ad["JobStatus"], schedd_of(job, self.pool).name
        if cap := self.observer.loops.capped.get(job):
            return Wait(f"it is retried until {cap.by} ends that, after about {cap.rounds:,} more tries")
        if status == codes.HELD:
            return Wait(
                f"held with code {ad.get('HoldReasonCode', 0)}: {ad.get('HoldReason', 'no reason is given')}"
            )
        if self.observer.down.get((schedd, "schedd")) == 0:
            return Wait(f"the schedd on {schedd} is off")
        if job in self.observer.looping:
            return Wait("it starts or is held again and again, and the run stopped waiting for it")
        if status in (codes.COMPLETED, codes.REMOVED):
            if is_true(attribute(ad, "LeaveJobInQueue", now=self.pool.hosts[schedd].time())):
                return Wait("it is over, and leave_in_queue keeps it")
            return self._stranded(
                f"it is {codes.STATUS_NAMES[status].lower()}, but never leaves the queue", schedd
            )
        if status in _ACTIVE:
            if job not in self._runs:
                return self._stranded("the queue says that it runs, but its program runs nowhere", schedd)
            run = self._runs[job]
            return Wait(f"{'still running' if run.stopped_at is None else 'suspended'} on {run.hosts[0]}")
        if left_s := cool_down_left_s(ad, self.pool.hosts[schedd].time()):
            return Wait(f"it cools down for another {left_s:,} s")
        if runs_on_submit_host(ad):
            return self._on_submit_host(schedd, ad)
        kind = (schedd, ad.get("User"), ad.get("AccountingGroup"), *references(self._significant, ad))
        if kind not in self._by_kind:
            self._by_kind[kind] = self._idle(job, schedd, ad)
        return self._by_kind[kind]

    def _on_submit_host(self, schedd: str, ad: Ad) -> Wait:
        if schedd not in self._local_views:
            host = self.pool.hosts[schedd]
            self._local_views[schedd] = LocalView.of(host, self.pool.latest_queue(host).values())
        view = self._local_views[schedd]
        barred = view.obstacle(ad)
        if barred == "Requirements":
            return Wait(
                f"it is to run on {schedd} ({view.size()}), which fails its Requirements", hopeless=True
            )
        if barred:
            return Wait(f"{barred} on {schedd} does not let it start", hopeless=not view.running)
        if "JobCoolDownExpiration" in ad:
            return Wait("it has cooled down, and the schedd will try it again at its next update")
        return self._stranded(f"it stays idle, though {schedd} may run it", schedd)

    @functools.cached_property
    def _significant(self) -> str:
        """An expression that reaches every attribute of a job on which a match can depend."""
        names = {"requirements": None, "concurrencylimits": None}
        owners = {value: slot for slot in self.slots for value in slot.values() if is_expr(value)}
        for value, slot in owners.items():
            names.update((name.lower(), None) for _, name, found in references(value, slot) if found is None)
        return str(expr("{" + ", ".join(f"MY.{name}" for name in names) + "}"))

    def _idle(self, job: str, schedd: str, ad: Ad) -> Wait:
        pool = self.pool
        manager, now = pool.manager, pool.manager.time()
        for daemon in "collector", "negotiator":
            if self.observer.down.get((manager.name, daemon)) == 0:
                return Wait(f"the {daemon} on {manager.name} is off")
        analysis = analyse(ad, self.slots, now)
        if not (analysis.willing or analysis.claimed or analysis.full):
            self.unmatched.append(ad)
            cause = _clause(analysis.rejections[0]) if analysis.rejections else "there is none in the pool"
            if self._is_whole and self._is_refused(job):
                symptom = f"the negotiator matches it again and again, and the machine refuses it: {cause}"
                return self._stranded(symptom, schedd)
            return Wait(f"matches no machine: {cause}", hopeless=self._is_whole)
        if limit := self._limit(schedd, ad, analysis):
            return Wait(limit, hopeless=self._is_whole and not self._active and not self.observer.looping)
        occupied = {run.hosts[0] for run in self._runs.values()}
        wanted = {host_of(slot["Name"], pool).name for slot in analysis.claimed + analysis.full}
        # A job that is retried for ever keeps taking a slot, though it may hold none at this moment.
        tries, since = self.observer.loops.tries, self.observer.progress_at
        restless = any(tries[job] and at >= since for job, at in self.observer.looping.items())
        if restless or (not analysis.willing and wanted & occupied):
            return Wait("behind other jobs, which have the slots that it matches")
        slot = (analysis.willing or analysis.claimed or analysis.full)[0]["Name"]
        node = host_of(slot, pool).name
        if not analysis.willing:
            return self._stranded(
                f"it matches {slot}, which stays claimed though no job runs there", node, schedd
            )
        if self._advertised is not None and slot not in self._advertised:
            return self._stranded(f"{slot} would run it, but is not in the collector", node, schedd)
        if all(willing["State"] == "Owner" for willing in analysis.willing):
            symptom = f"START lets it match {slot}, but IS_OWNER is true there, so each claim is refused"
            advice = "Make IS_OWNER false where jobs may start, as with IS_OWNER = (START =?= False)."
            return Wait(symptom, False, (node, schedd), advice)
        return self._stranded(f"it stays idle, though {slot} is free and matches it", node, schedd)

    @functools.cached_property
    def _is_whole(self) -> bool:
        """Whether no fault is in force, and no machine has been switched off or drained."""
        return not (
            self.observer.faults.in_force()
            or any(daemon == "startd" for _, daemon in self.observer.down)
            or any(slot["State"] == "Drained" or slot.get("Draining") for slot in self.slots)
        )

    def _is_refused(self, job: str) -> bool:
        """Whether the negotiator is still giving the job slots that come to nothing."""
        count, last_at = self.observer.matches.get(job, (0, 0))
        cycle_s = self.pool.manager.config("negotiator").interval("NEGOTIATOR_INTERVAL")
        return count > 1 and self.at - last_at <= 3 * cycle_s + _MATCH_LINGERS_S

    def _limit(self, schedd: str, ad: Ad, analysis: Analysis) -> str:
        pool = self.pool
        most = pool.hosts[schedd].config("schedd").int("MAX_JOBS_RUNNING")
        if Counter(journal.JobName.parse(job).host for job in self._active)[schedd] >= most:
            return f"behind the limit MAX_JOBS_RUNNING = {most} of the schedd on {schedd}"
        config, now = pool.manager.config("negotiator"), pool.manager.time()
        slots = analysis.willing + analysis.claimed + analysis.full
        limits = Limits(config)
        for job in self._active:
            limits.take(str(attribute(self.jobs[job], "ConcurrencyLimits", slots[0]) or ""))
        if name := limits.reached(str(attribute(ad, "ConcurrencyLimits", slots[0]) or "")):
            return f"behind the concurrency limit {name}, which is {limits.maximum(name):g}"
        visible = config.expr("NEGOTIATOR_SLOT_CONSTRAINT")
        if visible is not None and not any(is_true(evaluate(visible, slot, now=now)) for slot in slots):
            return "NEGOTIATOR_SLOT_CONSTRAINT leaves out every slot that it matches"
        served = config.expr("NEGOTIATOR_SUBMITTER_CONSTRAINT")
        submitter = {"Name": ad.get("User", ""), "ScheddName": pool.hosts[schedd].fqdn}
        if served is not None and not is_true(evaluate(served, submitter, now=now)):
            return "NEGOTIATOR_SUBMITTER_CONSTRAINT leaves out its owner"
        if held := self._held_back.get(submitter_of(ad)):
            if not held.group:
                return f"behind the ceiling of {submitter_of(ad)}, which is {held.most}"
            return f"behind the quota of the group {held.group}, which allows it {held.most}"
        return ""

    @functools.cached_property
    def _held_back(self) -> dict[str, Restraint]:
        """The submitters for whom the last negotiation cycle found no room in a quota or under a ceiling."""
        events = self.pool.journal.of(SubmittersHeldBack)
        return events[-1].submitters if events else {}

    @functools.cached_property
    def _denials(self) -> list[journal.CommandReceived]:
        """The commands needed to start a job that were denied since the last fault, newest first."""
        since = self.observer.faults.disturbed_at
        return [
            event
            for event in reversed(self.pool.journal.of(journal.CommandReceived))
            if event.at >= since and event.refusal and event.command in _ON_THE_WAY_TO_A_START
        ]

    def _stranded(self, symptom: str, *hosts: str) -> Wait:
        """Return the wait of a stranded job: the symptom, and its cause if the journal shows one."""
        if lasting := self.observer.faults.in_force():
            advice = "Give the fault a `lasts`, or stop the scenario with `until`."
            return Wait(f"{symptom}; the fault {lasting[0].name} never heals", False, hosts, advice)
        for denial in self._denials:
            if denial.host in hosts or denial.peer in hosts:
                cause = f"the {denial.daemon} on {denial.host} denies {denial.command} from {denial.peer}"
                advice = f"Let {denial.identity} on {denial.peer} use level {denial.level} on {denial.host}."
                return Wait(
                    f"{symptom}; {cause}: {denial.refusal}", False, (denial.host, denial.peer), advice
                )
        advice = "`poolemu why` tells its story. If it only needs longer, set `wait` in [bounds]."
        return Wait(symptom, False, hosts, advice)
