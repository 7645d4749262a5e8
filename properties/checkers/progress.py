"""The properties that every job gets somewhere: it is neither stranded nor retried for ever."""

from ...emulator import codes, journal
from ...emulator.journal.subscriptions import only
from ..base import Property
from ..running.observer import Wait, host_of, schedd_of, short_name, some_jobs

_SETBACKS = (codes.EVICTED, codes.SHADOW_EXCEPTION, codes.JOB_HELD, codes.RECONNECT_FAILED)


class JobsProgress(Property, name="jobs-progress", liveness=True):
    """Each job ends, or is running, or waits for a reason that the pool states."""

    def finish(self) -> None:
        observer = self.observer
        self.checked(len(observer.ads))
        stranded: dict[Wait, list[str]] = {}
        for job, wait in observer.waits.items():
            if not wait.stated:
                stranded.setdefault(wait, []).append(job)
        quiet_s = self.pool.now - observer.progress_at
        for wait, jobs in stranded.items():
            which = some_jobs(jobs, self.pool) + (", each for one reason" if jobs[1:] else "")
            message = f"For {quiet_s:,.0f} s nothing has happened to {which}: {wait.reason}."
            self.fail(message, jobs, wait.hosts, wait.advice, wait.known)


class JobsCanStart(Property, name="jobs-can-start", liveness=True, by_default=False):
    """With no fault in force, no job is left that no machine will ever take."""

    def finish(self) -> None:
        observer = self.observer
        if observer.faults.in_force():
            return
        self.checked(len(observer.ads))
        left = {job: wait for job, wait in observer.waits.items() if wait.hopeless}
        by_reason: dict[str, list[str]] = {}
        for job, wait in (observer.swept | left).items():
            by_reason.setdefault(wait.reason, []).append(job)
        for reason, jobs in by_reason.items():
            self.fail(
                f"No machine will ever take {some_jobs(jobs, self.pool)}. The pool's reason: {reason}.",
                jobs,
                [schedd_of(jobs[0], self.pool).name],
                "Mend the clause or the limit that stops the job, or add a machine that suits it.",
            )


class BoundedRetries(Property, name="bounded-retries", liveness=True):
    """No job is started or held more than a set number of times, unless a cap will end that."""

    def __init__(self) -> None:
        self._setbacks: dict[str, journal.JobEvent] = {}  # each job's last eviction or hold
        self._slots: dict[str, list[str]] = {}  # where each job was last tried
        self._policies: dict[str, dict[str, journal.PolicyFired]] = {}
        self._fired: dict[str, journal.PolicyFired] = {}  # the last policy that fired on each job
        self._releases: dict[str, str] = {}  # the name of the policy that last released each job
        self._accounts: dict[str, journal.AccountMissing] = {}  # the last that each job found missing
        self._reported: set[str] = set()

    @only(code=_SETBACKS)
    def on_setback(self, event: journal.JobEvent) -> None:
        self._setbacks[event.job] = event

    @only(code=(codes.EXECUTE, codes.REMOTE_ERROR))
    def on_try(self, event: journal.JobEvent) -> None:
        slots = self._slots.setdefault(event.job, [])
        slots[:] = *slots[-self.scenario.bounds.retries :], event.data["slot"]

    def on_left(self, event: journal.JobLeft) -> None:
        for known_of_jobs in self._setbacks, self._slots, self._policies, self._fired, self._releases:
            known_of_jobs.pop(event.job, None)
        self._accounts.pop(event.job, None)

    def on_account(self, event: journal.AccountMissing) -> None:
        self._accounts[event.job] = event

    def on_policy(self, event: journal.PolicyFired) -> None:
        if event.job:
            self._policies.setdefault(event.job, {})[event.name] = self._fired[event.job] = event

    def on_status(self, event: journal.JobStatusChanged) -> None:
        job, loops = event.job, self.observer.loops
        starts = event.new == codes.RUNNING and event.old == codes.IDLE
        released = event.old == codes.HELD and event.new == codes.IDLE and not event.action
        if released and job in self._fired:
            self._releases[job] = self._fired[job].name
        if not self.observer.faults.calm:
            return
        self.checked(starts or released)
        if job in loops.endless and job not in self._reported:
            if starts:
                self._broken(job, loops.tries[job])
            else:
                self._held_for_ever(job, loops.releases[job], loops.tries[job])

    def on_start(self, event: journal.ProgramStarted) -> None:
        job, loops = event.job, self.observer.loops
        if event.restart and job in loops.endless and job not in self._reported:
            self._reported.add(job)
            message = (
                f"Job {short_name(job, self.pool)} exited with its checkpoint_exit_code and was restarted "
                f"{loops.restarts[job]:,} times, without getting any further."
            )
            advice = "Choose a checkpoint_exit_code that the program does not also use when it is done."
            self.fail(message, [job], [event.host], advice)

    def _held_for_ever(self, job: str, holds: int, tries: int) -> None:
        self._reported.add(job)
        started = f"was sent out only {tries} time{'s' * (tries > 1)}" if tries else "never started"
        message = f"Job {short_name(job, self.pool)} was held and released {holds} times, and {started}."
        policies = list(self._policies.get(job, {}).values())
        message += " It goes round by " + " and ".join(map(_quoted, policies)) + "."
        release = self._releases.get(job, "the release")
        advice = f"Cap {release}: add `&& NumHolds < 3`, and change what gets the job held."
        self.fail(message, [job], [schedd_of(job, self.pool).name], advice)

    def _broken(self, job: str, tries: int) -> None:
        self._reported.add(job)
        pool, ad = self.pool, self.observer.ad(job)
        nodes = list(dict.fromkeys(host_of(slot, pool) for slot in self._slots.get(job, ())))
        where = f", {'always on' if len(nodes) == 1 else 'on'} {', '.join(node.name for node in nodes[:3])}"
        message = f"Job {short_name(job, pool)} was sent out {tries} times{where if nodes else ''}."
        setback = self._setbacks.get(job)
        if setback is not None and "status" in setback.data:
            message += f" The last run ended with status {setback.data['status']}, and was queued again."
        elif setback is not None:
            message += f" The last try ended with: {str(setback.data.get('reason')).rstrip('.')}."
        policies = list(self._policies.get(job, {}).values())
        if policies:
            message += " It goes round by " + " and ".join(map(_quoted, policies)) + "."
        known, owner, home = "", ad["Owner"], schedd_of(job, pool)
        missing = self._accounts.get(job)
        if setback and setback.data.get("code") == codes.Hold.StarterError and missing:
            known = "missing-account"
            message += f" {missing.user} has no account on {missing.host}"
            advice = f"Add the account on {missing.host}"
            if missing.user == owner:
                message += ", which is in the same UID_DOMAIN."
                advice += ", or set SOFT_UID_DOMAIN = True there."
            else:
                message += ", though jobs are to run as that user there."
                advice += "."
        elif release := self._releases.get(job):
            advice = f"Cap {release}: add `&& NumHolds < 3`, and change what gets the job held."
        elif len(nodes) == 1 and sum("execute" in host.spec.roles for host in pool.hosts.values()) > 1:
            advice = (
                "Steer retries to another node: set job_machine_attrs = Machine, and require "
                "TARGET.Machine =!= MachineAttrMachine0 && TARGET.Machine =!= MachineAttrMachine1."
            )
        else:
            advice = "Mend the cause, and cap the loop: SYSTEM_PERIODIC_HOLD = NumShadowStarts > 5."
        self.fail(message, [job], [node.name for node in nodes] or [home.name], advice, known)


def _quoted(policy: journal.PolicyFired) -> str:
    return f"{policy.name} = {policy.expression}" + (f" ({policy.origin})" if policy.origin else "")
