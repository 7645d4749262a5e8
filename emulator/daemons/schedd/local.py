"""Jobs of the scheduler and local universes, which run on the submit host without a match or a claim.

The schedd starts them whenever it advertises itself, and a second after one of them ends. They die with the
schedd, and the next schedd runs them again from the beginning.

HTCondor runs a local job under a starter of its own. Here the schedd does that starter's work.
"""

import contextlib
import functools
import posixpath
import signal
from collections import Counter
from collections.abc import Callable

from ... import codes, journal
from ...classads import ads
from ...classads.ads import Ad
from ...classads.evaluation import accepts, attribute, is_true, number
from ...codes import COMPLETED, IDLE, RUNNING, Hold
from ...config.knobs import KNOBS
from ...jobs import universes
from ...jobs.policy import JobPolicy
from ...jobs.universes import ON_SUBMIT_HOST, SCHEDULER
from ...messages.claims import Reason
from ...messages.queue import Action
from ...world.files import ROOT, Content
from ...world.host import Host
from ...world.process import Process
from ...world.programs import NULL, Launch, Running
from ...world.timers import NO_TIMER
from . import changes
from .adverts import Adverts
from .lifecycle import Lifecycle
from .queue import JobQueue
from .throttle import StartThrottle

_RESTART_S = 1
_NO_USAGE: Ad = {"sent": 0, "received": 0}


def _kill_signal(action: Action, ad: Ad) -> int:
    """A local job's starter takes a hold for a removal, so hold_kill_sig counts only for a scheduler job."""
    if action in ("vacate-fast", "remove-x"):
        return signal.SIGKILL
    own = "HoldKillSig" if action == "hold" and ad["JobUniverse"] == SCHEDULER else "RemoveKillSig"
    for name in ("KillSig",) if action == "vacate" else (own, "KillSig"):
        value = attribute(ad, name)
        with contextlib.suppress(KeyError, ValueError):
            return signal.Signals(value) if type(value) is int else signal.Signals[str(value).upper()]
    return signal.SIGTERM


def schedd_as_machine(host: Host, totals: Ad) -> Ad:
    """Return the ad against which these jobs are matched. `totals` has TotalLocalJobsRunning and its kin."""
    config, spec = host.config("schedd"), host.spec
    ad = {"Arch": "X86_64", "OpSys": "LINUX", **spec.attributes, "Name": host.fqdn, **totals}
    ad |= {"Cpus": spec.cpus, "Memory": spec.memory, "Disk": spec.disk, "HasContainer": True, "HasSIF": True}
    for name in ON_SUBMIT_HOST.values():
        knob = f"START_{name.upper()}_UNIVERSE"
        try:
            start = ads.expr(config.text(knob))
        except ads.ExpressionError:
            start = ads.expr(KNOBS[knob].default)
        ad[f"Start{name}Universe"] = start
    return ad


def obstacle(host: Host, machine: Ad, job: Ad, owners_running: int) -> str:
    """Return the knob or the attribute that keeps an idle job from starting, or an empty string.

    `owners_running` is how many scheduler jobs its owner has running.
    """
    name, now = ON_SUBMIT_HOST[job["JobUniverse"]], host.time()
    if not is_true(attribute(machine, f"Start{name}Universe", job, now)):
        return f"START_{name.upper()}_UNIVERSE"
    if "Requirements" in job and not accepts(job, machine, now):
        return "Requirements"
    knob = "MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER"
    return knob if name == "Scheduler" and 0 <= host.config("schedd").int(knob) <= owners_running else ""


class _Run:
    """One run of a job. `program` is None while a local job waits for its turn to start."""

    has_shadow = False

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.program: Running | None = None
        self.stopped_by: Action | None = None

    def obey(self, action: Action, ad: Ad) -> None:
        if action in ("suspend", "continue") or (self.stopped_by and action != "remove-x"):
            return
        self.stopped_by = action
        if self.program is not None:
            self.program.signal(_kill_signal(action, ad))


class LocalJobs:
    def __init__(
        self,
        schedd: Process,
        queue: JobQueue,
        adverts: Adverts,
        lifecycle: Lifecycle,
        throttle: StartThrottle,
        on_end: Callable[[], None],
    ) -> None:
        """`on_end` is called after each run."""
        self._on_end = on_end
        self._schedd, self._queue, self._adverts = schedd, queue, adverts
        self._lifecycle, self._throttle = lifecycle, throttle
        self.idle: dict[str, None] = {}
        self.runs: dict[str, _Run] = {}
        self.closed = False  # the schedd is shutting down, and starts no more jobs
        self._timer = NO_TIMER

    def start_idle(self) -> None:
        """Start each idle job that the limits allow, by priority and then by age."""
        if self.closed or not self.idle:
            return
        host, jobs = self._schedd.host, self._queue.jobs
        running = Counter(
            jobs[job]["User"] for job in self.runs if jobs.get(job, {}).get("JobUniverse") == SCHEDULER
        )
        machine = schedd_as_machine(host, self._adverts.schedd_ad())
        for job in sorted(self.idle, key=self._order):
            ad = jobs[job]
            if not obstacle(host, machine, ad, running[ad["User"]]):
                self._begin(job, ad, machine)
                running[ad["User"]] += job in self.runs and ad["JobUniverse"] == SCHEDULER
                machine = schedd_as_machine(host, self._adverts.schedd_ad())

    def _order(self, job: str) -> tuple[float, int, int]:
        ad = self._queue.jobs[job]
        return -number(ad.get("JobPrio")), ad["ClusterId"], ad["ProcId"]

    def _begin(self, job: str, ad: Ad, machine: Ad) -> None:
        host = self._schedd.host
        run = _Run(f"{host.execute_dir}/dir_{ad['ClusterId']}_{ad['ProcId']}")
        if ad["Owner"] not in host.users:
            reason = Reason(f"Unable to switch to user: {ad['User']}", Hold.FailedToAccessUserAccount)
            self._lifecycle.hold(job, reason)
        elif ad["JobUniverse"] == SCHEDULER:
            self._start_scheduler_job(job, ad, machine, run)
        else:
            self._mark_running(job, ad, run)
            self._throttle.add(functools.partial(self._start_local_job, job, machine, run))

    def _mark_running(self, job: str, ad: Ad, run: _Run) -> None:
        self.runs[job] = self._lifecycle.executions[job] = run
        self._queue.commit({job: changes.started_locally(ad, self._schedd.time())})

    def _start_scheduler_job(self, job: str, ad: Ad, machine: Ad, run: _Run) -> None:
        schedd, host = self._schedd, self._schedd.host
        executable = posixpath.join(ad["Iwd"], ad["Cmd"])
        try:
            host.files.check_executable(executable, host.users[ad["Owner"]])
        except OSError:
            text = f"File '{executable}' is missing or not executable"
            self._lifecycle.hold(job, Reason(text, Hold.FailedToCreateProcess, 13))
            return
        try:
            self._launch(job, ad, machine, run)
        except OSError as error:
            schedd.note(f"Cannot start the job: {error.filename}: {error.strerror}", self._queue.name(job))
            self._queue.commit({job: self._cool_down(job, ad)})
            return
        self._mark_running(job, ad, run)
        self._log_start(job, ad, run)

    def _start_local_job(self, job: str, machine: Ad, run: _Run) -> bool:
        ad, host = self._queue.jobs.get(job), self._schedd.host
        if ad is None or run.stopped_by:
            self._end(job, run, {})
            return False
        self._log_start(job, ad, run)
        self._throttle.started(ad, machine)
        try:
            self._launch(job, ad, machine, run)
        except OSError as error:
            text = f"Failed to execute '{error.filename}': (errno={error.errno}: '{error.strerror}')"
            self._queue.log(job, codes.REMOTE_ERROR, slot=host.fqdn, reason=text, code=0, subcode=0)
            self._end(job, run, {})
        return True

    def _log_start(self, job: str, ad: Ad, run: _Run) -> None:
        host = self._schedd.host
        self._queue.commit({job: changes.one_more(ad, "NumJobStarts")}, sync=False)
        self._queue.log(job, codes.EXECUTE, address=host.sinful, slot=host.fqdn, scratch="", resources={})

    def _launch(self, job: str, ad: Ad, machine: Ad, run: _Run) -> None:
        """Start the program in the job's initial folder. Raises OSError."""
        host, cwd = self._schedd.host, ad["Iwd"]
        uid = host.users[ad["Owner"]]
        stdin, stdout, stderr = (posixpath.join(cwd, ad.get(name, NULL)) for name in ("In", "Out", "Err"))
        host.files.enter(cwd, uid)
        if stdin != NULL:
            host.files.size(stdin, uid)
        for path in stdout, stderr:
            if path != NULL:
                host.files.write(path, Content(), uid)
        with contextlib.suppress(OSError):
            host.files.mkdir(run.folder, ROOT, 0o700, uid)
        launch = Launch(
            self._queue.name(job), ad, machine, posixpath.join(cwd, ad["Cmd"]), cwd, run.folder,
            stdin, stdout, stderr, uid, functools.partial(self._schedd.post, self._exited, job, run),
        )  # fmt: skip
        run.program = host.launcher(host, launch)

    def _cool_down(self, job: str, ad: Ad) -> Ad:
        knob = "SCHEDULER_UNIVERSE_COOL_DOWN_DURATION"
        return self._lifecycle.cool_down(job, self._schedd.config.int(knob), knob)

    def _exited(self, job: str, run: _Run, ended: journal.ProgramExited) -> None:
        # A hold or removal that was committed in this instant is carried out first.
        self._schedd.post(self._conclude, job, run, ended)

    def _conclude(self, job: str, run: _Run, ended: journal.ProgramExited) -> None:
        if (ad := self._queue.jobs.get(job)) is None:
            self._end(job, run, {})
        elif run.stopped_by:
            self._queue.log(job, codes.EVICTED, reason="", code=0, subcode=0, usage=_NO_USAGE)
            self._end(job, run, {})
        else:
            self._end(job, run, self._apply_exit_policy(job, ad, ended.status))

    def _apply_exit_policy(self, job: str, ad: Ad, status: int) -> Ad:
        """Log the end of a program that nobody stopped, and return what it changes in the job's ad."""
        schedd, now, by_schedd = self._schedd, self._schedd.time(), ad["JobUniverse"] == SCHEDULER
        change: Ad = {"ExitBySignal": status < 0, "ExitSignal" if status < 0 else "ExitCode": abs(status)}
        policy = schedd.config.derived(JobPolicy)
        decision = policy.at_exit(schedd.host, self._queue.name(job), ad | change)
        if decision is None:
            change |= changes.status(ad, COMPLETED, now) | {"CompletionDate": now}
            if by_schedd:  # the schedd stores the end before it logs it, and a starter does so after
                self._queue.commit({job: change})
            self._queue.log(job, codes.TERMINATED, status=status, usage=_NO_USAGE)
            return {} if by_schedd else change
        if by_schedd and status > 0 and ad.get("DisableCoolDown") is not True:
            change |= self._cool_down(job, ad)
        text = decision.reason.text
        if decision.action == "requeue":
            self._queue.log(
                job, codes.EVICTED, reason=text, code=0, subcode=0, usage=_NO_USAGE, status=status
            )
            return change
        if not by_schedd:
            self._queue.log(job, codes.EVICTED, reason="", code=0, subcode=0, usage=_NO_USAGE)
        return change | changes.held(ad, decision.reason, now)

    def _end(self, job: str, run: _Run, change: Ad) -> None:
        """Forget a run. Unless `change` or a user has decided otherwise, the job becomes idle."""
        schedd, now = self._schedd, self._schedd.time()
        del self.runs[job], self._lifecycle.executions[job]
        self._clean(run)
        if ad := self._queue.jobs.get(job):
            if ad["JobStatus"] == RUNNING and "JobStatus" not in change:
                change |= changes.status(ad, IDLE, now)
                if ad["JobUniverse"] == universes.LOCAL:
                    change |= self._lifecycle.cool_down_after_vacate(job)
            self._lifecycle.stopped(job, changes.stopped(ad, now) | change)
        if not self._timer.pending:
            self._timer = schedd.after(_RESTART_S, self.start_idle)
        self._on_end()

    def _clean(self, run: _Run) -> None:
        if self._schedd.host.files.exists(run.folder):
            self._schedd.host.files.remove(run.folder)

    def kill_all(self) -> None:
        """The schedd has died, and its master kills the processes that it leaves behind."""
        for run in self.runs.values():
            if run.program is not None:
                run.program.signal(signal.SIGKILL)
            self._clean(run)
