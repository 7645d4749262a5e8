"""The properties that a job stays on record from its submit to its end, and that its end is logged."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Container

from ...emulator import codes, journal
from ...emulator.jobs import queue_log
from ...emulator.jobs.universes import LOCAL
from ...emulator.journal import JobName
from ...emulator.journal.subscriptions import only
from ...emulator.world.files import ModelFiles
from ...emulator.world.host import Host
from ..base import Property
from ..running.observer import host_of, schedd_of, short_name, some_jobs

# How condor_submit names the cluster: plainly, with -terse, and with -verbose.
_CLUSTER = re.compile(r"submitted to cluster (\d+)\.|^(\d+)\.0 - |^\*\* Proc (\d+)\.", re.M)


def _may_write(host: Host, path: str, user: str) -> bool:
    """Whether the log is surely writable: it and its folder are the user's own, with the usual modes."""
    assert isinstance(host.files, ModelFiles)
    uid = host.users.get(user)
    return (host.files.stat(path), host.files.stat(posixpath.dirname(path))) == ((uid, 0o644), (uid, 0o755))


class NoJobLost(Property, name="no-job-lost"):
    """A job whose submit was acknowledged is in the queue or the history."""

    def __init__(self) -> None:
        # By host and cluster: the jobs that a schedd has queued and condor_submit has not yet acknowledged.
        self._committed: dict[tuple[str, str], list[str]] = {}
        self._committed_at: dict[tuple[str, str], float] = {}
        self._promised: dict[str, dict[str, None]] = {}  # by host: the jobs that were acknowledged
        self._left: defaultdict[str, set[str]] = defaultdict(set)  # by host
        self._unwritten: set[str] = set()  # jobs that left while the history could not be written

    def on_queued(self, event: journal.JobQueued) -> None:
        key = JobName.parse(event.job).host, str(event.ad["ClusterId"])
        if self._committed_at.get(key) != event.at:
            self._committed[key], self._committed_at[key] = [], event.at
        self._committed[key].append(event.job)

    def on_cluster(self, event: journal.ClusterEvent) -> None:
        """A factory's cluster is on record even before any of its jobs is."""
        if event.code == codes.CLUSTER_SUBMIT:
            host, cluster = JobName.parse(event.job)
            key = host, cluster.partition(".")[0]
            self._committed[key], self._committed_at[key] = [], event.at

    def on_command(self, event: journal.CommandRun) -> None:
        named = not event.exit and event.command.startswith("condor_submit") and _CLUSTER.search(event.output)
        if not named:
            return
        cluster = next(filter(None, named.groups()))
        hosts = sorted(self.pool.submit_hosts, key=lambda host: host.name != event.host)
        for host in hosts:
            if self._committed_at.get((host.name, cluster), -1) >= event.started_at:
                del self._committed_at[host.name, cluster]
                jobs = self._committed.pop((host.name, cluster))
                self._promised.setdefault(host.name, {}).update(dict.fromkeys(jobs))
                return
        self.fail(
            f"`{event.command}` reported cluster {cluster}, which no schedd ever queued.",
            hosts=[event.host],
            advice="Confirm each submit with condor_q.",
        )

    def on_left(self, event: journal.JobLeft) -> None:
        host = schedd_of(event.job, self.pool)
        self._left[host.name].add(event.job)
        if any(guard("write", host.records(queue_log.HISTORY).path) for guard in host.files.guards):
            self._unwritten.add(event.job)

    def on_recovered(self, event: journal.QueueRecovered) -> None:
        self._judge(event.host, event.statuses, "after the schedd's restart")

    def finish(self) -> None:
        for host in list(self._promised):
            self._judge(host, self.pool.latest_queue(self.pool.host(host)), "at the end of the run")

    def _judge(self, name: str, queue: Container[str], when: str) -> None:
        host, promised = self.pool.host(name), self._promised.get(name, {})
        self.checked(len(promised))
        absent = [job for job in promised if JobName.parse(job).id not in queue]
        left = self._left[name]
        # Reading a long history is slow. If it has as many records as jobs have left, it is not read.
        if len(host.records(queue_log.HISTORY)) == len(left) and not self.observer.faults.effects:
            lost = [job for job in absent if job not in left]
        else:
            history = self.pool.history(host) if absent else {}
            lost = [job for job in absent if JobName.parse(job).id not in history]
        for job in lost:
            del promised[job]
        if ended := [job for job in lost if job in self._unwritten]:
            message = f"The history on {name} has no record of {some_jobs(ended, self.pool)}, which ended."
            advice = (
                "Take a job's end from its user log: condor_history misses what ends while the spool is full."
            )
            self.fail(message, ended, [name], advice, "history-unwritable")
        if gone := [job for job in lost if job not in self._unwritten]:
            self.fail(
                f"condor_submit acknowledged {some_jobs(gone, self.pool)}, but {when} neither the queue "
                f"nor the history on {name} has {'them' if gone[1:] else 'it'}.",
                jobs=gone,
                hosts=[name],
                advice=f"Keep room to spare in the spool on {name}, and submit the jobs again.",
            )


class OneTerminalEvent(Property, name="one-terminal-event"):
    """A job that left the queue has a 005 or a 009 in its log, and no start after it."""

    def __init__(self) -> None:
        self._ended: dict[str, tuple[float, int]] = {}  # by job: the time and the code of that event
        self._schedd_deaths: set[tuple[str, float]] = set()  # the host and the second

    @only(daemon="schedd")
    def on_daemon(self, event: journal.DaemonExited) -> None:
        if event.status:
            self._schedd_deaths.add((event.host, event.at))

    def on_queued(self, event: journal.JobQueued) -> None:
        self._ended.pop(event.job, None)  # a schedd that lost its log gives an id out again

    @only(code=(codes.TERMINATED, codes.ABORTED, codes.EXECUTE))
    def on_event(self, event: journal.JobEvent) -> None:
        if event.code in (codes.TERMINATED, codes.ABORTED):
            self._ended[event.job] = event.at, event.code
            self._look_in_the_log(event)
        elif event.code == codes.EXECUTE and (end := self._ended.pop(event.job, None)):
            local = self.observer.ad(event.job)["JobUniverse"] == LOCAL
            unstored = local and (JobName.parse(event.job).host, end[0]) in self._schedd_deaths
            self.fail(
                f"Job {short_name(event.job, self.pool)} started again, {event.at - end[0]:.0f} s after "
                f"its log said that it was over (event {end[1]:03}).",
                jobs=[event.job],
                hosts=[schedd_of(event.job, self.pool).name, host_of(event.data["slot"], self.pool).name],
                advice="Make the job safe to run twice, and use its output only once it has left the queue.",
                known="local-end-not-stored" if unstored else "",
            )

    def _look_in_the_log(self, event: journal.JobEvent) -> None:
        """The event must be at the end of the file that the job's ad names."""
        host, path = schedd_of(event.job, self.pool), self.observer.ad(event.job).get("UserLog")
        if not path or type(host.files) is not ModelFiles or host.files.last_logged(path) is event:
            return
        # A shadow that could not open the log holds its job, and the schedd cannot write there either.
        denied = not event.log and not _may_write(host, path, self.observer.ad(event.job)["Owner"])
        if not denied and not self.exempt(self.observer.troubles.find([host.name], event.at, {"files"})):
            message = f"Event {event.code:03} of job {self.observer.name(event.job)} is not in {path}."
            self.fail(message, [event.job], [host.name], "Let a tool that waits ask condor_history too.")

    def on_left(self, event: journal.JobLeft) -> None:
        self.checked()
        if event.job not in self._ended:
            # The event may follow within the same piece of the schedd's work.
            self.pool.kernel.call_at(event.at, 0, self._judge, event)

    def _judge(self, event: journal.JobLeft) -> None:
        if event.job not in self._ended:
            removed = event.ad["JobStatus"] == codes.REMOVED
            self.fail(
                f"Job {short_name(event.job, self.pool)} {'was removed' if removed else 'completed'} and "
                f"left the queue, but its log has no event {'009' if removed else '005'}.",
                jobs=[event.job],
                hosts=[schedd_of(event.job, self.pool).name],
                advice="A tool that waits on the log waits for ever: let it ask condor_history too.",
            )
