"""That every job gets somewhere: it is neither stranded nor sent round for ever."""

from ...emulator import codes, journal
from ...emulator.ads import pretty
from ..base import Property
from ..observer import Wait, host_of, schedd_of, short_name, some_jobs

_SETBACKS = (codes.EVICTED, codes.SHADOW_EXCEPTION, codes.JOB_HELD, codes.RECONNECT_FAILED)


class JobsProgress(Property, name="jobs-progress", liveness=True):
    """Each job ends, or is running, or waits for a reason that the pool states."""

    def finish(self) -> None:
        observer = self._observer
        self._checks += len(observer.ads)
        stranded: dict[Wait, list[str]] = {}
        for job, wait in observer.waits.items():
            if not wait.stated:
                stranded.setdefault(wait, []).append(job)
        quiet_s = self.pool.now - observer.progress_at
        for wait, jobs in stranded.items():
            which = some_jobs(jobs, self.pool) + (", each for one reason" if jobs[1:] else "")
            message = f"For {quiet_s:,.0f} s nothing has happened to {which}: {wait.reason}."
            self._fail(message, jobs, wait.hosts, wait.advice, wait.known)


class BoundedRetries(Property, name="bounded-retries", liveness=True):
    """No job is started, or fails to start, more than a set number of times."""

    def __init__(self) -> None:
        self._setbacks: dict[str, journal.JobEvent] = {}  # the last of each job
        self._slots: dict[str, list[str]] = {}  # where each job was last tried
        self._policies: dict[str, dict[str, journal.PolicyFired]] = {}
        self._reported: set[str] = set()

    def on_event(self, event: journal.JobEvent) -> None:
        if event.code in _SETBACKS:
            self._setbacks[event.job] = event
        elif event.code in (codes.EXECUTE, codes.REMOTE_ERROR):
            slots = self._slots.setdefault(event.job, [])
            slots[:] = *slots[-self.scenario.bounds.retries :], event.data["slot"]

    def on_left(self, event: journal.JobLeft) -> None:
        for known_of_jobs in self._setbacks, self._slots, self._policies:
            known_of_jobs.pop(event.job, None)

    def on_policy(self, event: journal.PolicyFired) -> None:
        if event.job:
            self._policies.setdefault(event.job, {})[event.name] = event

    def on_status(self, event: journal.JobStatusChanged) -> None:
        if event.new == codes.RUNNING and event.old == codes.IDLE and self._observer.faults.calm:
            self._checks += 1
            tries = self._observer.tries[event.job]
            if tries > self.scenario.bounds.retries and event.job not in self._reported:
                self._reported.add(event.job)
                self._broken(event.job, tries)

    def _broken(self, job: str, tries: int) -> None:
        pool, ad = self.pool, self._observer.ad(job)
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
        strangers = [node for node in nodes if owner not in node.users and node.uid_domain == home.uid_domain]
        if setback and setback.data.get("code") == codes.Hold.StarterError and strangers:
            known = "missing-account"
            message += f" {owner} has no account on {strangers[0].name}, which is in the same UID_DOMAIN."
            advice = f"Add the account on {strangers[0].name}, or set SOFT_UID_DOMAIN = True there."
        elif release := next((policy for policy in policies if "release" in policy.name.lower()), None):
            advice = f"Cap {release.name}: add `&& NumHolds < 3`, and change what gets the job held."
        elif len(nodes) == 1 and sum("execute" in host.spec.roles for host in pool.hosts.values()) > 1:
            advice = (
                "Steer retries to another node: set job_machine_attrs = Machine, and require "
                "TARGET.Machine =!= MachineAttrMachine0 && TARGET.Machine =!= MachineAttrMachine1."
            )
        elif "JobMaxRetries" in ad:
            advice = f"Lower max_retries from {pretty(ad['JobMaxRetries'])}, or raise `retries` in [bounds]."
        else:
            advice = "Mend the cause, and cap the loop: SYSTEM_PERIODIC_HOLD = NumShadowStarts > 5."
        self._fail(message, [job], [node.name for node in nodes] or [home.name], advice, known)


def _quoted(policy: journal.PolicyFired) -> str:
    return f"{policy.name} = {policy.expression}" + (f" ({policy.origin})" if policy.origin else "")
