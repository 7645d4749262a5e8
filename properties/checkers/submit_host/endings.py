"""The property that how a run ends decides what becomes of its job, and what is recorded of it."""

import math
from collections import Counter, defaultdict, deque

import attrs

from ....emulator import codes, journal
from ....emulator.classads import ads
from ....emulator.classads.ads import Ad
from ....emulator.classads.evaluation import evaluate, number
from ....emulator.codes import COMPLETED, HELD, IDLE, REMOVED, Hold
from ....emulator.jobs import transforms
from ....emulator.journal import JobName
from ....emulator.messages import claims, queue
from ....emulator.world.network import Sent
from ...base import Property
from ...running.troubles import OF_A_RUN
from .common import ACTIVE, HOLDUPS, broken, config_of, may_be_stopping, queue_of, shadowed_job

_VACATES = {"vacate": Hold.ScheddVacate, "vacate-fast": Hold.UserVacateJob}
_LOGGED = "NumJobStarts", "NumJobReconnects", "TotalSuspensions"
_PROMPT_S = 65  # a startd that is evicting the job leaves three requests unanswered


@attrs.define
class _Run:
    """What one shadow has been told."""

    since: float
    before: Ad  # the job's ad when the shadow started
    node: str
    causes: list[tuple[int, int]] = attrs.Factory(list)  # the codes of each reason that it has had to stop
    ended_at: float = math.inf  # when the starter reported the end
    logged: Counter[int] = attrs.Factory(Counter)
    sums: defaultdict[str, float] = attrs.Factory(lambda: defaultdict(float))  # what it adds to the ad
    failures: list[float] = attrs.Factory(list)  # when it could not update the queue
    reports: deque[tuple[float, float]] = attrs.Factory(lambda: deque(maxlen=64))  # when, and the CPU time
    sizes: list[int] = attrs.Factory(list)  # each new peak of memory
    began_at: float = math.inf
    awaits_lease: bool = False
    deactivated: bool = False
    closing: bool | None = None  # what the startd last said of the claim
    cpu_s: float = 0
    checkpoint_at: int = 0
    suspended_at: int = 0
    refused: bool = False  # the shadow did not take some output


class RunsConcluded(Property, name="runs-concluded", small=True):
    """A run's end gives its job the status, the eviction code, the cool-down and the sums that it should."""

    def __init__(self) -> None:
        self._runs: dict[str, _Run] = {}
        self._jobs: dict[int, str] = {}  # by the line between a shadow and its starter
        self._actions: dict[int, str] = {}  # by line
        self._due: dict[str, tuple[float, Ad]] = {}  # by job: what its next change of status must bring
        self._vacated: set[str] = set()  # jobs that had no shadow yet when a vacate took them in
        self._edited = False

    def on_start(self, event: journal.DaemonStarted) -> None:
        if (job := shadowed_job(event)) and (ad := self.observer.queued(job)):
            self._jobs = {line: other for line, other in self._jobs.items() if other != job}
            node = self.pool.host(ad["RemoteHost"].rpartition("@")[2]).name
            self._runs[job] = _Run(event.at, ad.copy(), node)
            if job in self._vacated:  # the order may or may not find this shadow
                self._vacated.remove(job)
                self._runs[job].causes.append((-1, 0))

    def on_call(self, sent: Sent[claims.ActivateClaim | claims.ReconnectJob]) -> None:
        self._jobs[sent.line] = str(JobName(sent.source, sent.label))

    def on_report(
        self,
        sent: Sent[
            claims.ActivateReply
            | claims.JobUpdate
            | claims.JobExit
            | claims.StarterError
            | claims.CheckpointTaken
        ],
    ) -> None:
        report, run = sent.message, self._runs.get(self._jobs.get(sent.line, ""))
        if run is None:
            return
        if isinstance(report, claims.JobUpdate | claims.JobExit):
            run.cpu_s = max(run.cpu_s, report.attributes.get("RemoteUserCpu", 0))
            run.reports.append((sent.at, report.attributes.get("RemoteUserCpu", 0)))
            largest = max(run.sizes, default=number(run.before.get("ResidentSetSize_RAW")))
            run.sizes += [size] if (size := report.attributes.get("ResidentSetSize", 0)) > largest else []
        match report:
            case claims.ActivateReply(refusal) if refusal:
                run.causes.append(refusal[1:])
            case claims.StarterError(reason):
                run.causes.append(reason[1:])
                run.ended_at = min(run.ended_at, sent.at)
            case claims.JobExit(evicted=evicted, reason=why):
                run.causes += [why[1:] if why else (Hold.JobShouldRequeue, 0)] * evicted
                run.sums["NumJobCompletions"] += not evicted
                run.ended_at = min(run.ended_at, sent.at)
            case claims.CheckpointTaken(seconds=seconds):
                run.sums["CommittedTime"] += seconds
                run.sums["CheckpointNumber"] += 1
                run.checkpoint_at = self.pool.hosts[sent.destination].time()

    def on_files(self, sent: Sent[claims.InputFiles | claims.OutputFiles]) -> None:
        if run := self._runs.get(self._jobs.get(sent.line, "")):
            size = sum(file.size for name, file in sent.message.files.items() if name[-1] != "/")
            run.sums["BytesRecvd" if isinstance(sent.message, claims.InputFiles) else "BytesSent"] += size

    def on_refused(self, sent: Sent[claims.OutputReceived]) -> None:
        if sent.message.failure and (run := self._runs.get(self._jobs.get(sent.line, ""))):
            run.refused = True

    def on_deactivate(self, sent: Sent[claims.DeactivateClaim]) -> None:
        job, how = str(JobName(sent.source, sent.label)), sent.message.how
        if (run := self._runs.get(job)) is None:
            return
        self._jobs[sent.line], first, run.deactivated = job, not run.deactivated, True
        config = config_of(self, sent.source) and self.pool.hosts[sent.source].config("shadow")
        if not (first and config and how != "job-done" and len(run.causes) == 1) or may_be_stopping(
            self, sent.source
        ):
            return
        usual = run.before.get("WantGracefulRemoval", config.bool("GRACEFULLY_REMOVE_JOBS")) is not False
        graceful = {Hold.ScheddVacate: True, Hold.UserVacateJob: False}.get(run.causes[0][0], usual)  # type: ignore[call-overload]
        if (how == "graceful") != graceful and sent.source not in self.observer.troubles.configured_at:
            self._broken(
                job, run, f"was stopped {'at once' if graceful else 'gracefully'}, against what was asked"
            )

    def on_deactivated(self, sent: Sent[claims.DeactivateReply]) -> None:
        if run := self._runs.get(self._jobs.pop(sent.line, "")):
            run.closing = sent.message.closing

    def on_shown(self, sent: Sent[queue.JobAds]) -> None:
        """What a shadow knows is in the queue within SHADOW_QUEUE_UPDATE_INTERVAL."""
        config = self.pool.hosts[sent.source].config("shadow")
        since = sent.at - config.interval("SHADOW_QUEUE_UPDATE_INTERVAL") - 2
        for job, ad in queue_of(self, sent.source).items():
            run = self._runs.get(job)
            if (
                run is None
                or run.causes
                or self._edited
                or sent.source in self.observer.troubles.configured_at
            ):
                continue
            told = run.began_at < (since if config.bool("SHADOW_LAZY_QUEUE_UPDATE") else sent.at - 1)
            cpu_s = max((cpu_s for at, cpu_s in run.reports if at < since), default=0)
            if told and ad.get("NumJobStarts") == run.before.get("NumJobStarts"):
                self._broken(job, run, "has started, and its NumJobStarts does not yet show that")
            elif run.since < since - 2 and number(ad.get("RemoteUserCpu")) < cpu_s and not run.checkpoint_at:
                self._broken(job, run, f"has used {cpu_s:g} s of CPU, which the queue does not yet show")

    def on_awaited(self, event: journal.LeaseAwaited) -> None:
        if run := self._runs.get(event.job):
            run.awaits_lease = True

    def on_update_failed(self, event: journal.QueueUpdateFailed) -> None:
        if run := self._runs.get(event.job):
            run.failures.append(event.at)

    def on_edit(self, sent: Sent[queue.EditJobs]) -> None:
        self._edited |= any(
            name.lower().startswith(("num", "cumul", "bytes", "commit", "total"))
            for name in sent.message.attributes
        )

    def on_action(self, sent: Sent[queue.ActOnJobs]) -> None:
        self._actions[sent.line] = sent.message.action

    def on_results(self, sent: Sent[queue.ActOnJobsResult]) -> None:
        code = _VACATES.get(self._actions.pop(sent.line, ""))
        for id_, result in sent.message.results.items():
            if code and result == "success":
                if run := self._runs.get(job := str(JobName(sent.source, id_))):
                    run.causes.append((code, 0))
                else:
                    self._vacated.add(job)

    def on_policy(self, event: journal.PolicyFired) -> None:
        if not event.slot and (run := self._runs.get(event.job)):
            run.causes.append((Hold.JobPolicyVacate, 0) if event.name == "PeriodicVacate" else (-1, 0))

    def on_event(self, event: journal.JobEvent) -> None:
        if (run := self._runs.get(event.job)) is None:
            return
        run.logged[event.code] += 1
        if event.code == codes.EXECUTE:
            run.began_at = event.at
        elif event.code == codes.RECONNECT_FAILED:
            run.causes.append((Hold.ReconnectFailed, 0))
        elif event.code == codes.JOB_SUSPENDED:
            run.suspended_at = event.time
        elif event.code == codes.JOB_UNSUSPENDED:
            run.sums["CumulativeSuspensionTime"] += event.time - run.suspended_at
        elif event.code == codes.TERMINATED and run.before.get("TerminationPending") is not True:
            kept_s = event.time - max(run.before["JobCurrentStartDate"], run.checkpoint_at)
            run.sums["CommittedTime"] += kept_s
            run.sums["CommittedSlotTime"] += kept_s * number(run.before.get("MachineAttrSlotWeight0"), 1)
            self._judge_usage(event, run)
        elif event.code == codes.EVICTED and len(run.causes) == 1 and run.causes[0][0] > 0:
            stopping = may_be_stopping(self, JobName.parse(event.job).host)
            if event.data["code"] not in (0, run.causes[0][0]) and not stopping:
                self._broken(event.job, run, f"was logged as evicted with code {event.data['code']}")

    def _judge_usage(self, event: journal.JobEvent, run: _Run) -> None:
        usage, ad = event.data["usage"], self.observer.queued(event.job)
        due = {"sent": run.sums["BytesSent"], "received": run.sums["BytesRecvd"]}
        if ad is not None:
            due |= {"total_sent": number(ad.get("BytesSent")), "total_received": number(ad.get("BytesRecvd"))}
            due |= {"total_cpu_s": int(number(ad.get("CumulativeRemoteUserCpu")))}
            due |= {"cpu_s": int(number(ad.get("RemoteUserCpu")))} if run.logged[codes.EXECUTE] else {}
        for name, value in due.items():
            if usage[name] != value and not run.refused:
                self._broken(event.job, run, f"has {name} = {usage[name]} in its event 005, and not {value}")

    def on_status(self, event: journal.JobStatusChanged) -> None:
        if (run := self._runs.get(event.job)) and event.new in (HELD, REMOVED):
            run.causes.append((event.hold[0] if event.hold else Hold.JobRemoved, -1))
        since, due = self._due.pop(event.job, (0, {}))
        ad = self.observer.queued(event.job)
        for name, value in due.items() if ad and not event.action else ():
            if ad and ad.get(name) != value:
                what = f"has {name} = {ad.get(name, 'undefined')} after its run, and not {value}"
                broken(self, event.job, what, since, HOLDUPS | {"schedd"})
                return

    def on_exit(self, event: journal.DaemonExited) -> None:
        run, job = self._runs.pop(shadowed_job(event), None), shadowed_job(event)
        if run is None or (ad := self.observer.queued(job)) is None:
            return
        self.checked()
        if ad["JobStatus"] in ACTIVE and config_of(self, event.host):
            self._due[job] = event.at, self._fate(ad, event)
        if event.status > 0:
            self._judge_retries(job, run, event.status)
            self._judge_verdict(job, run, ad, event.status)
            self._judge_sums(job, run, ad, event.status)

    def _fate(self, ad: Ad, event: journal.DaemonExited) -> Ad:
        """Return what the schedd must make of a shadow's exit status."""
        host, status = self.pool.hosts[event.host], event.status
        config, now = host.config("schedd"), host.time()
        if status in (codes.JOB_EXITED, codes.JOB_EXITED_AND_CLAIM_CLOSING, codes.JOB_SHOULD_REMOVE):
            return {"JobStatus": REMOVED if status == codes.JOB_SHOULD_REMOVE else COMPLETED}
        kind = "Hold" if status == codes.JOB_SHOULD_HOLD else "Vacate"
        code, subcode = (number(ad.get(f"{kind}Reason{part}")) for part in ("Code", "SubCode"))
        holds = kind == "Hold" or (status == codes.JOB_SHOULD_REQUEUE and 0 < code < 1000 and subcode > -1000)
        due: Ad = {"JobStatus": IDLE, "NumJobCoolDowns": ad.get("NumJobCoolDowns")}
        if holds and "TransformOnEvict" in ad:
            change, retried = transforms.on_evict(transforms.Macros(config, dict(ad), now))
            if retried:
                return due | {name: value for name, value in change.items() if name.startswith("Request")}
        rule = config.text("SYSTEM_ON_VACATE_COOL_DOWN")
        if rule and status in (codes.JOB_SHOULD_REQUEUE, codes.JOB_NOT_STARTED):
            if "random" in rule.lower() or not _parses(rule):
                return {}
            if (seconds := int(number(evaluate(ads.expr(rule), ad, now=now)))) > 0:
                due["JobCoolDownExpiration"] = now + max(seconds, config.int("SYSTEM_COOLDOWN_DURATION"))
                return due | {"NumJobCoolDowns": number(ad.get("NumJobCoolDowns")) + 1}
        return (
            due | {"JobStatus": HELD, "HoldReasonCode": code, "HoldReasonSubCode": subcode} if holds else due
        )

    def _judge_retries(self, job: str, run: _Run, status: int) -> None:
        """A shadow that cannot store its job's end tries again, as often and as late as its knobs say."""
        host = JobName.parse(job).host
        config, tries = (
            self.pool.hosts[host].config("shadow"),
            [at for at in run.failures if at > run.ended_at],
        )
        plain = run.sums["NumJobCompletions"] and not (
            run.causes or run.logged[codes.EVICTED] or run.logged[codes.DISCONNECTED]
        )
        if (
            not (plain and tries)
            or "OnExitHold" in run.before
            or host in self.observer.troubles.configured_at
        ):
            return
        retries, delay_s = (
            config.int("SHADOW_MAX_JOB_CLEANUP_RETRIES"),
            config.int("SHADOW_JOB_CLEANUP_RETRY_DELAY"),
        )
        # The update at the starter's report comes first, and is not repeated.
        early = len(tries) < retries + 1 or tries[-1] < tries[0] + retries * delay_s - 1
        if (status == codes.JOB_SHOULD_REQUEUE and early) or len(tries) > retries + 3:
            broken(
                self,
                job,
                f"had {len(tries)} tries to store its end, with {retries} retries",
                run.since,
                {"speed"},
            )

    def _judge_verdict(self, job: str, run: _Run, ad: Ad, status: int) -> None:
        waited = run.logged[codes.DISCONNECTED] or run.awaits_lease
        if not waited and self.pool.now > run.ended_at + (_PROMPT_S if run.causes else 2):
            self._broken(job, run, f"kept its shadow for {self.pool.now - run.ended_at:.0f} s after its run")
        if status in (codes.JOB_EXITED, codes.JOB_EXITED_AND_CLAIM_CLOSING) and run.logged[codes.EXECUTE]:
            if run.closing not in (None, status != codes.JOB_EXITED):
                self._broken(job, run, "ended, and its shadow did not pass on whether the claim is closing")
            elif run.logged[codes.IMAGE_SIZE] != len(run.sizes):
                self._broken(
                    job, run, f"has {run.logged[codes.IMAGE_SIZE]} events 006 for {len(run.sizes)} peaks"
                )
        if (
            not run.causes
            or run.causes[0][0] < 0
            or may_be_stopping(self, JobName.parse(job).host)
            or run.sums["NumJobCompletions"]
        ):
            return
        told = ad.get("VacateReasonCode"), ad.get("VacateReasonSubCode")
        if status not in (codes.JOB_SHOULD_REQUEUE, codes.JOB_NOT_STARTED, codes.JOB_KILLED):
            if all(code > 0 for code, _ in run.causes) and status != codes.JOB_SHOULD_HOLD:
                self._broken(job, run, f"was stopped, but its shadow exited with status {status}")
        elif all(code > 0 for code, _ in run.causes) and not any(
            told[0] == code and subcode in (-1, told[1]) for code, subcode in run.causes
        ):
            self._broken(job, run, f"has the eviction codes {told}, and not {tuple(map(int, run.causes[0]))}")
        elif (
            run.causes[0][0] in _VACATES.values()
            and told[0] not in _VACATES.values()
            and len(run.causes) == 2
            and run.causes[1][0] == Hold.ClaimDeactivated
        ):
            self._broken(job, run, "was vacated by a command, but its eviction code does not say so")
        elif run.logged[codes.EXECUTE] and run.logged[codes.EVICTED] != 1:
            self._broken(job, run, f"was evicted, and has {run.logged[codes.EVICTED]} events 004 for that")
        elif run.logged[codes.EXECUTE] and not ad.get("LastVacateTime", 0) >= run.before["ShadowBday"]:
            self._broken(job, run, "was evicted, and has no LastVacateTime for that")

    def _judge_sums(self, job: str, run: _Run, ad: Ad, status: int) -> None:
        """An evicting shadow tells the queue before its starter's last report, so some sums may lag."""
        sums: dict[str, float] = {
            "NumJobStarts": run.logged[codes.EXECUTE],
            "NumJobReconnects": run.logged[codes.RECONNECTED],
            "TotalSuspensions": run.logged[codes.JOB_SUSPENDED],
            **{
                name: run.sums[name]
                for name in ("CumulativeSuspensionTime", "CommittedTime", "CommittedSlotTime")
            },
            "CheckpointNumber": run.sums["CheckpointNumber"],
        }
        if not run.sums["NumJobCompletions"]:
            sums["NumJobCompletions"] = 0
        elif not run.refused:
            sums |= {name: run.sums[name] for name in ("BytesSent", "BytesRecvd", "NumJobCompletions")}
            if not run.checkpoint_at:
                earlier_s = 0 if run.logged[codes.EXECUTE] else number(run.before.get("RemoteUserCpu"))
                sums["CumulativeRemoteUserCpu"] = max(0, run.cpu_s - earlier_s)
        for name, added in sums.items() if not self._edited else ():
            none = -1 if name == "CheckpointNumber" else 0
            due = run.before.get(name, none)
            slack = 1.01 * number(ad.get("MachineAttrSlotWeight0"), 1) * name.startswith("Committed") + 1e-6
            if isinstance(due, int | float) and abs(number(ad.get(name), none) - due - added) > slack:
                what = f"has {name} = {ad.get(name, 'undefined')}, and not {due + added:g}"
                if name in _LOGGED and status in (codes.JOB_EXITED, codes.JOB_EXITED_AND_CLAIM_CLOSING):
                    broken(self, job, what, run.since, {"speed"})  # its last update surely reached the queue
                else:
                    self._broken(job, run, what)
                return

    def _broken(self, job: str, run: _Run, what: str) -> None:
        broken(self, job, what, run.since + 1e-6, OF_A_RUN | {"files"}, run.node)


def _parses(text: str) -> bool:
    try:
        ads.expr(text)
    except ads.ExpressionError:
        return False
    return True
