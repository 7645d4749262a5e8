"""The properties of what a schedd and its shadows owe a job before, beside and after its run on a slot."""

import contextlib
import math
import posixpath
import re
from collections import deque

from ...emulator import codes, journal
from ...emulator.classads import ads
from ...emulator.classads.ads import Ad
from ...emulator.classads.evaluation import attribute, evaluate, is_true, number, references
from ...emulator.config.settings import Config
from ...emulator.journal import JobName
from ...emulator.journal.subscriptions import only
from ...emulator.messages import claims, queue
from ...emulator.world.network import Sent
from ...faults.base import HARMS
from ..base import Property
from ..running.observer import schedd_of
from ..running.placements import RunEnded
from ..running.troubles import DELAYS
from .expressions import A_DAEMONS_BUG
from .lapses import lapse

_VANILLA = 5
_NEVER_EDITED = ("owner", "user", "clusterid", "procid", "globaljobid", "jobuniverse")
# A transform that starts with its condition, and ends by setting a number.
_PLAIN_TRANSFORM = re.compile(r"REQUIREMENTS ([^\n$]+)\n(.*\n)?SET (\w+) (\d+)", re.S)
_ALWAYS_DECIDED = re.compile(r"(\s*\w+ =[?!]= \w+\s*(&&|\|\||$))+")


def _lone_transform(config: Config) -> re.Match[str] | None:
    names = config.list("JOB_TRANSFORM_NAMES")
    return (
        _PLAIN_TRANSFORM.fullmatch(config.text(f"JOB_TRANSFORM_{names[0]}").strip())
        if len(names) == 1
        else None
    )


class QueueDutiesDone(Property, name="queue-duties-done"):
    """The schedd transforms, paces, protects and keeps jobs as its config and their submit files say."""

    def __init__(self) -> None:
        self._transformed: set[str] = set()  # until the job is queued
        self._paused: set[str] = set()  # factories, by cluster
        self._edits: dict[int, Sent[queue.EditJobs]] = {}  # by line
        self._counts: dict[int, int] = {}  # by line: the jobs of a submit
        self._starts: dict[str, deque[float]] = {}  # by host: when its last shadows started
        self._exited_at: dict[str, float] = {}  # by host: when a shadow last exited
        self._spooled: dict[str, tuple[str, float]] = {}  # by job that has left: its folder, and when

    def _config(self, host: str) -> Config | None:
        return (
            None if host in self.observer.troubles.configured_at else self.pool.hosts[host].config("schedd")
        )

    def on_transformed(self, event: journal.JobTransformed) -> None:
        if event.name.startswith("JOB_TRANSFORM"):
            self._transformed.add(event.job)

    def on_factory(self, event: journal.ClusterEvent) -> None:
        cluster = event.job.rpartition(".")[0]
        (self._paused.add if event.code == codes.FACTORY_PAUSED else self._paused.discard)(cluster)

    def on_queued(self, event: journal.JobQueued) -> None:
        job, ad, transformed = event.job, event.ad, event.job in self._transformed
        self._transformed.discard(job)
        if "JobMaterializeDate" in ad:
            if job.rpartition(".")[0] in self._paused:
                self._broken(job, "materialized while its cluster was held", event.at)
        elif (config := self._config(JobName.parse(job).host)) and (rule := config.derived(_lone_transform)):
            with contextlib.suppress(ads.ExpressionError):
                self._judge_transform(job, ad, rule, transformed)

    def _judge_transform(self, job: str, ad: Ad, rule: re.Match[str], transformed: bool) -> None:
        condition, body = ads.expr(rule[1]), f"{rule[2]} {rule[3]}".lower()
        if "time" in rule[1].lower() or any(
            found.name.lower() in body for found in references(condition, ad)
        ):
            return
        self.checked()
        applies = evaluate(condition, ad)
        if applies is False and transformed:
            self._broken(job, "was changed by a transform whose REQUIREMENTS it does not meet", self.pool.now)
        elif applies is True and "transform" not in body and attribute(ad, rule[3]) != int(rule[4]):
            self._broken(job, f"does not have the {rule[3]} that its transform sets", self.pool.now)

    def on_commit(self, sent: Sent[queue.CommitJobs]) -> None:
        groups = [(shared, jobs) for shared, jobs in sent.message.groups if jobs]
        if groups and "JobMaterializeLimit" not in groups[0][0]:
            self._counts[sent.line] = sum(len(jobs) for _, jobs in groups)

    def on_committed(self, sent: Sent[queue.Committed]) -> None:
        count, config = self._counts.pop(sent.line, 0), self._config(sent.source)
        if config and not sent.message.error and count > config.int("MAX_JOBS_PER_SUBMISSION"):
            self._of_schedd(sent.source, f"took {count:,} jobs at once, against MAX_JOBS_PER_SUBMISSION")

    def on_refused(self, event: journal.SubmitRefused) -> None:
        config = self._config(event.host)
        if config is None or not event.knob.startswith("SUBMIT_REQ"):
            return
        # A requirement that is neither true nor false refuses a job, even if it is a warning.
        if config.bool(f"{event.knob}_IS_WARNING") and _ALWAYS_DECIDED.fullmatch(config.text(event.knob)):
            self._of_schedd(event.host, f"refused a job for {event.knob}, which is only a warning")

    def on_edit(self, sent: Sent[queue.EditJobs]) -> None:
        self._edits[sent.line] = sent

    def on_edited(self, sent: Sent[queue.JobsEdited]) -> None:
        asked, config = self._edits.pop(sent.line, None), self._config(sent.source)
        if asked is None or config is None or sent.message.error or not sent.message.count:
            return
        self.checked()
        barred, user = [*_NEVER_EDITED, *config.list("IMMUTABLE_JOB_ATTRS")], asked.identity.partition("@")[0]
        supers = [name.partition("@")[0] for name in config.list("QUEUE_SUPER_USERS")]
        trusted = user in supers or config.bool("QUEUE_ALL_USERS_TRUSTED")
        barred += [] if trusted else config.list("PROTECTED_JOB_ATTRS")
        for name in asked.message.attributes:
            if name.lower() in map(str.lower, barred):
                self._of_schedd(sent.source, f"let {user} edit {name}")

    def on_shadow(self, event: journal.DaemonStarted) -> None:
        """Shadows that start for new claims keep JOB_START_DELAY apart. One that follows another need not."""
        if event.daemon == "schedd":
            self._starts.pop(event.host, None)
        if event.daemon != "shadow" or (config := self._config(event.host)) is None:
            return
        delay_s, count = config.int("JOB_START_DELAY"), max(1, config.int("JOB_START_COUNT"))
        if delay_s > 0 and event.at > self._exited_at.get(event.host, -math.inf) + 1:
            self.checked()
            starts = self._starts.setdefault(event.host, deque(maxlen=count + 2))
            starts.append(event.at)
            anew = self.observer.troubles.reconfigs(event.host, starts[0] - 1)  # that begins a new burst
            if len(starts) == starts.maxlen and event.at - starts[0] < delay_s - 1 and not anew:
                self._of_schedd(event.host, f"started {len(starts)} jobs within JOB_START_DELAY = {delay_s}")

    @only(daemon="shadow")
    def on_shadow_gone(self, event: journal.DaemonExited) -> None:
        self._exited_at[event.host] = event.at

    def on_left(self, event: journal.JobLeft) -> None:
        ad = event.ad
        if "SUBMIT_Iwd" in ad:
            self._spooled[event.job] = ad["Iwd"], event.at
        if ad["JobStatus"] == codes.COMPLETED and ad.get("LeaveJobInQueue", False) is not False:
            self.checked()
            if is_true(attribute(ad, "LeaveJobInQueue", now=schedd_of(event.job, self.pool).time() + 1)):
                self._broken(event.job, "left the queue, though its leave_in_queue is true", event.at)

    def finish(self) -> None:
        for job, (folder, left_at) in self._spooled.items():
            home = schedd_of(job, self.pool)
            if folder.startswith(home.spool_dir) and home.files.exists(folder):
                self._broken(job, "has left the queue, but its folder is still in the spool", left_at)

    def _broken(self, job: str, what: str, at: float) -> None:
        message = f"Job {self.observer.name(job)} {what}."
        lapse(self, message, [JobName.parse(job).host], at, job, HARMS, until=at)

    def _of_schedd(self, host: str, what: str) -> None:
        lapse(
            self, f"The schedd on {host} {what}.", [host], self.pool.now, harms={"schedd", "speed", "clock"}
        )


class RunsAccountedFor(Property, name="runs-accounted-for"):
    """Missing output holds a job, a shadow waits out the lease, and jobs on the submit host end as they
    should."""

    def __init__(self) -> None:
        self._lacking: dict[str, tuple[str, float]] = {}  # by job: a file that its last run did not make
        self._updates: dict[str, list[float]] = {}  # by slot: when its starter last reported
        self._local: dict[str, float] = {}  # jobs that run on their submit host, and since when
        self._stopped_at: dict[str, float] = {}  # those of them that were held or removed
        self._statuses: dict[str, int] = {}  # how each last ended

    def on_end(self, event: RunEnded) -> None:
        launch, ended = event.run.launch, event.exit
        self._updates.pop(launch.slot, None)
        self._lacking.pop(launch.job, None)
        wanted = launch.ad.get("TransferOutput")
        if (
            wanted
            and event.by_itself
            and launch.cwd == launch.scratch
            and not (ended.status or ended.checkpoint)
            and not launch.ad.get("JobSuccessExitCode")  # a job that fails returns only its streams
        ):
            node = self.pool.hosts[launch.host]
            for name in filter(None, map(str.strip, str(wanted).split(","))):
                self.checked()
                if "$" not in name and not node.files.exists(posixpath.join(launch.cwd, name)):
                    self._lacking[launch.job] = name, event.run.activated_at

    def on_start(self, event: journal.ProgramStarted) -> None:
        if self.observer.ad(event.job)["JobUniverse"] != _VANILLA:
            self._local[event.job] = event.at

    def on_exit(self, event: journal.ProgramExited) -> None:
        if self._local.pop(event.job, None) is not None:
            self._statuses[event.job] = event.status
            at = self._stopped_at.pop(event.job, math.inf)
            program = self.scenario.programs.get(posixpath.basename(self.observer.ads[event.job]["Cmd"]))
            if event.at > at + 3 and program and not (program.ignores_sigterm or program.variants):
                self._broken(event.job, f"still ran {event.at - at:.0f} s after its hold or removal", at)

    def on_status(self, event: journal.JobStatusChanged) -> None:
        job = event.job
        if event.new in (codes.HELD, codes.REMOVED) and job in self._local:
            self._stopped_at.setdefault(job, event.at)
        lacking = self._lacking.pop(job, None) if self._lacking and event.new != codes.SUSPENDED else None
        if event.new != codes.COMPLETED:
            return
        if lacking:
            self._broken(
                job, f"completed without {lacking[0]}, which transfer_output_files names", lacking[1]
            )
        if (status := self._statuses.pop(job, None)) is not None and (ad := self.observer.queued(job)):
            self.checked()
            if (recorded := ad.get("ExitSignal" if status < 0 else "ExitCode")) != abs(status):
                self._broken(job, f"ended with status {status}, but the queue has {recorded}", event.at)

    def on_recovered(self, event: journal.QueueRecovered) -> None:
        for job in [job for job in self._local if JobName.parse(job).host == event.host]:
            self.fail(
                f"Job {self.observer.name(job)} outlived its schedd.", [job], [event.host], A_DAEMONS_BUG
            )

    def on_update(self, sent: Sent[claims.JobUpdate]) -> None:
        slot = f"{sent.label}@{self.pool.hosts[sent.source].fqdn}"
        self._updates[slot] = [*self._updates.get(slot, ())[-63:], sent.at]

    def on_expiry(self, event: journal.LeaseExpired) -> None:
        """The lease runs from the last report that surely arrived, which is one sent before any trouble."""
        observer = self.observer
        for run in [run for run in observer.placements.running.values() if run.job == event.job]:
            troubles = [
                one for one in observer.troubles.all if one.end >= run.activated_at and one.touches(run.hosts)
            ]
            cut_at = min((one.start for one in troubles), default=event.at)
            heard = [at for at in self._updates.get(run.launch.slot, ()) if at < cut_at - 1]
            lease_s = number(attribute(run.launch.ad, "JobLeaseDuration"))
            if heard and observer.placements.shadows.get(run.job, math.inf) <= run.activated_at:
                self.checked()
                if event.at < heard[-1] + lease_s - 2:
                    message = (
                        f"The shadow of job {observer.name(run.job)} gave up {event.at - heard[-1]:.0f} s "
                        f"after it heard from the starter, though the lease is {lease_s:g} s."
                    )
                    lapse(self, message, run.hosts, run.activated_at, run.job, {"clock"})

    def _broken(self, job: str, what: str, since: float) -> None:
        lapse(self, f"Job {self.observer.name(job)} {what}.", [JobName.parse(job).host], since, job, DELAYS)
