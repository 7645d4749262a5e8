"""The property that jobs of the scheduler and local universes start, stop and end as they should."""

import math
import signal

from ....emulator import journal
from ....emulator.classads import ads
from ....emulator.classads.ads import Ad
from ....emulator.classads.evaluation import attribute, evaluate, is_true, number, reads_clock, references
from ....emulator.codes import COMPLETED, HELD, IDLE, REMOVED, RUNNING
from ....emulator.jobs.universes import ON_SUBMIT_HOST, SCHEDULER
from ....emulator.journal import JobName
from ....emulator.messages import directory, queue
from ....emulator.world.network import Sent
from ...base import Property
from .common import HOLDUPS, broken, config_of, is_ready, may_be_stopping, needs_a_slot, place, queue_of

_SIGNALS = {
    "hold": ("RemoveKillSig", "KillSig"),
    "remove": ("RemoveKillSig", "KillSig"),
    "vacate": ("KillSig",),
}


class LocalJobsRun(Property, name="local-jobs-run", small=True):
    """A job on the submit host starts in its turn, gets its own kill signal, and obeys its exit policy."""

    def __init__(self) -> None:
        self._owed: dict[str, tuple[float, str]] = {}  # by host: by when which job, or another, is to start
        self._orders: dict[str, tuple[float, str]] = {}  # by running job: the first action that is to stop it
        self._actions: dict[int, str] = {}  # by line
        self._due: dict[str, Ad] = {}  # by job: what its exit is to bring
        self._starts: dict[str, int] = {}  # by job
        self._signalled: set[str] = set()

    def _may_start(self, job: str, ad: Ad) -> bool | None:
        """Return whether the limits let the job start beside the others, or None if that is not plain."""
        host, kind = JobName.parse(job).host, ON_SUBMIT_HOST[ad["JobUniverse"]]
        if (config := config_of(self, host)) is None:
            return None
        others = [one for name, one in queue_of(self, host).items() if name != job and not needs_a_slot(one)]
        totals = {
            f"Total{name}JobsRunning": sum(
                one["JobStatus"] == RUNNING and one["JobUniverse"] == universe for one in others
            )
            for universe, name in ON_SUBMIT_HOST.items()
        }
        own = sum(
            "ShadowBday" in one and (one["JobUniverse"], one["User"]) == (SCHEDULER, ad["User"])
            for one in others
        )
        if kind == "Scheduler" and 0 <= config.int("MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER") <= own:
            return False
        try:
            start = ads.expr(config.text(f"START_{kind.upper()}_UNIVERSE"))
        except ads.ExpressionError:
            return None
        if reads_clock(start, totals) or any(found.value is None for found in references(start, totals)):
            return None
        machine = {"Arch": "X86_64", "OpSys": "LINUX", **totals, **self.pool.hosts[host].spec.attributes}
        spec = self.pool.hosts[host].spec
        wanted = attribute(
            ad, "Requirements", machine | {"Cpus": spec.cpus, "Memory": spec.memory, "Disk": spec.disk}
        )
        if not is_true(evaluate(start, totals)):
            return False
        return (
            wanted if isinstance(wanted, bool) and not reads_clock(ad.get("Requirements", True), ad) else None
        )

    def _first_in_line(self, host: str) -> tuple[str, Ad] | None:
        now = self.pool.hosts[host].time()
        ready = [
            (job, ad)
            for job, ad in queue_of(self, host).items()
            if not needs_a_slot(ad) and is_ready(ad, now)
        ]
        return min(
            (one for one in ready if self._may_start(*one)), key=lambda one: place(one[1]), default=None
        )

    def _expect_start(self, host: str, within_s: float) -> None:
        self._judge_wait(host)
        if not may_be_stopping(self, host) and (first := self._first_in_line(host)):
            self._owed.setdefault(host, (self.pool.now + within_s, first[0]))

    def _judge_wait(self, host: str) -> None:
        by, job = self._owed.get(host, (math.inf, ""))
        if self.pool.now > by:
            del self._owed[host]
            if not may_be_stopping(self, host):
                broken(
                    self,
                    job,
                    "was not started on its submit host, though it may be",
                    by - 2,
                    HOLDUPS | {"schedd"},
                )

    def on_advert(self, sent: Sent[directory.UpdateScheddAd]) -> None:
        self._expect_start(sent.source, 0.1)

    def on_cool_down(self, event: journal.CoolDownBegan) -> None:
        self._owed.pop(JobName.parse(event.job).host, None)

    def on_status(self, event: journal.JobStatusChanged) -> None:
        job, host, ad = event.job, JobName.parse(event.job).host, self.observer.queued(event.job)
        if ad is None or needs_a_slot(ad):
            return
        self.checked()
        self._judge_wait(host)
        if event.old == IDLE:
            self._owed.pop(host, None)
        if event.new == RUNNING:
            self._orders.pop(job, None)
            self._signalled.discard(job)
            self._due.pop(job, None)
            self._judge_start(job, ad)
        elif event.old == RUNNING and (due := self._due.pop(job, None)) is not None:
            for key, value in due.items() if not event.action else ():
                if ad.get(key) != value:
                    broken(
                        self,
                        job,
                        f"has {key} = {ad.get(key, 'undefined')} after its exit, and not {value}",
                        event.at,
                        HOLDUPS | {"schedd"},
                    )
                    break
            if "ShadowBday" not in ad:
                self._expect_start(host, 1.1)
        elif event.old == RUNNING and event.new in (HELD, REMOVED):
            self._orders.setdefault(job, (event.at, "hold" if event.new == HELD else "remove"))

    def _judge_start(self, job: str, ad: Ad) -> None:
        self._starts[job] = int(number(ad.get("NumJobStarts")))
        before = ad | {"JobStatus": IDLE}
        if self._may_start(job, before) is False and "JobStatus" not in str(ad.get("Requirements")):
            broken(
                self, job, "started on its submit host against a limit or its requirements", self.pool.now, ()
            )
        host = JobName.parse(job).host
        if (first := self._first_in_line(host)) and place(first[1]) < place(ad):
            broken(
                self,
                job,
                f"started ahead of job {self.observer.name(first[0])}",
                self.pool.now,
                HOLDUPS | {"files"},
            )

    def on_action(self, sent: Sent[queue.ActOnJobs]) -> None:
        self._actions[sent.line] = sent.message.action

    def on_results(self, sent: Sent[queue.ActOnJobsResult]) -> None:
        action = self._actions.pop(sent.line, "")
        for id_, result in sent.message.results.items() if action.startswith("vacate") else ():
            if result == "success":
                self._orders.setdefault(str(JobName(sent.source, id_)), (sent.at, action))

    def on_policy(self, event: journal.PolicyFired) -> None:
        if event.name == "PeriodicVacate":
            self._orders.setdefault(event.job, (event.at, "vacate"))
        elif not event.name.startswith("OnExit"):
            self._due.pop(event.job, None)

    def on_signal(self, event: journal.ProgramSignalled) -> None:
        ad, job = self.observer.queued(event.job), event.job
        if ad is None or needs_a_slot(ad) or job in self._signalled:
            return
        self._signalled.add(job)
        if may_be_stopping(self, event.host):
            return
        _, action = self._orders.get(job, (0, ""))
        names = (
            ("HoldKillSig", "KillSig")
            if (action, ad["JobUniverse"]) == ("hold", SCHEDULER)
            else _SIGNALS.get(action, ())
        )
        name = (
            "SIGKILL"
            if action == "vacate-fast"
            else next((str(ad[one]) for one in names if one in ad), "SIGTERM")
        )
        if not action or event.signal != signal.Signals.__members__.get(name, event.signal):
            broken(
                self, job, f"got signal {event.signal}, and not {name if action else 'none'}", event.at - 1
            )

    def on_exit(self, event: journal.ProgramExited) -> None:
        job, ad, status = event.job, self.observer.queued(event.job), event.status
        if ad is None or needs_a_slot(ad) or (config := config_of(self, event.host)) is None:
            return
        if job in self._signalled:
            self._due[job] = {"JobStatus": IDLE} if ad["JobStatus"] == RUNNING else {}
            return
        if job in self._orders:
            if event.at > self._orders[job][0] + 1:
                broken(self, job, f"got no signal for its {self._orders[job][1]}", self._orders[job][0])
            return
        ended = {"ExitBySignal": status < 0, "ExitSignal" if status < 0 else "ExitCode": abs(status)}
        rules = ad.get("OnExitHold", False), ad.get("OnExitRemove", True)
        if any(reads_clock(rule, ad) for rule in rules):
            return
        hold, remove = (evaluate(rule, ad | ended) for rule in rules)
        new = HELD if is_true(hold) else COMPLETED if number(remove, 1) else IDLE
        due = self._due[job] = ended | {"JobStatus": new, "NumJobStarts": self._starts.get(job, 0) + 1}
        if ad["JobUniverse"] == SCHEDULER:
            seconds = config.int("SCHEDULER_UNIVERSE_COOL_DOWN_DURATION")
            cools = new != COMPLETED and status > 0 and seconds > 0 and ad.get("DisableCoolDown") is not True
            due["JobCoolDownExpiration"] = (
                self.pool.hosts[event.host].time() + seconds if cools else ad.get("JobCoolDownExpiration")
            )

    def on_recovered(self, event: journal.QueueRecovered) -> None:
        self._owed.pop(event.host, None)
        self._due = {job: due for job, due in self._due.items() if JobName.parse(job).host != event.host}
