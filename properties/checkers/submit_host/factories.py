"""The property that a factory makes the right jobs, as many as its limits allow, and obeys its owner."""

import math

import attrs

from ....emulator import codes, journal
from ....emulator.classads.ads import Ad
from ....emulator.classads.evaluation import number, reads_clock, references
from ....emulator.journal import JobName
from ....emulator.messages import directory, queue
from ....emulator.world.network import Sent
from ...base import SMALL_RUN_JOBS, Property
from .common import HOLDUPS, broken, config_of, limits_submits, may_change, queue_of
from .requests import is_selected
from .submits import difference, transformed

_NAMES = ("ClusterId", "ProcId", "Owner", "User", "Cmd")


@attrs.define
class _Factory:
    since: float
    jobs: list[Ad]  # as the client wrote them
    edits: Ad = attrs.Factory(dict)
    made: int = 0
    state: str = "release"  # the last of hold, release and remove that it was given
    changed_at: float = 0
    sure: bool = True

    @property
    def ad(self) -> Ad:
        return {name: value for name, value in (self.jobs[0] | self.edits).items() if name != "ProcId"}


class FactoriesKeepUp(Property, name="factories-keep-up", small=True):
    """A factory makes each job once, with its own item and every edit, as soon as its limits leave room."""

    def __init__(self) -> None:
        self._factories: dict[str, _Factory] = {}  # by "host#cluster"
        self._submitted: dict[str, list[Ad]] = {}  # by host: the jobs of the last factory that was sent there
        self._asked: dict[int, Sent[queue.ActOnJobs | queue.EditJobs]] = {}  # by line
        self._chosen: dict[int, list[_Factory]] = {}  # by line

    def on_commit(self, sent: Sent[queue.CommitJobs]) -> None:
        groups, user = sent.message.groups, sent.identity.partition("@")[0]
        own = {"Owner": user, "User": f"{user}@{self.pool.hosts[sent.destination].uid_domain}"}
        late = (
            groups
            and "JobMaterializeLimit" in groups[0][0]
            and sum(len(jobs) for _, jobs in groups) <= SMALL_RUN_JOBS
        )
        self._submitted[sent.destination] = (
            [shared | job | own for shared, jobs in groups for job in jobs] if late else []
        )

    def on_cluster(self, event: journal.ClusterEvent) -> None:
        name, host = event.job.partition(".-")[0], JobName.parse(event.job).host
        if (
            event.code == codes.CLUSTER_SUBMIT
            and len(jobs := self._submitted.pop(host, [])) == event.data["jobs"]
        ):
            ids = ({"ClusterId": int(JobName.parse(name).id), "ProcId": proc} for proc in range(len(jobs)))
            self._factories[name] = _Factory(event.at, [ad | next(ids) for ad in jobs], changed_at=event.at)
        elif event.code == codes.CLUSTER_REMOVE and (factory := self._factories.pop(name, None)):
            if self._present(name) or (factory.made < len(factory.jobs) and factory.state != "remove"):
                self._broken(name, factory, "was logged as removed while it still had jobs, or jobs to make")
            elif (event.data["jobs"], event.data["complete"]) != (
                factory.made,
                factory.made == len(factory.jobs),
            ):
                self._broken(
                    name, factory, f"was logged as removed with a wrong count of its {factory.made} jobs"
                )

    def _present(self, name: str) -> list[Ad]:
        return [
            ad
            for job, ad in queue_of(self, JobName.parse(name).host).items()
            if job.rpartition(".")[0] == name
        ]

    def on_status(self, event: journal.JobStatusChanged) -> None:
        self._touch(event.job)

    def on_left(self, event: journal.JobLeft) -> None:
        self._touch(event.job)

    def _touch(self, job: str) -> None:
        name = job.rpartition(".")[0]
        if factory := self._factories.get(name):
            factory.changed_at = self.pool.now

    def on_recovered(self, event: journal.QueueRecovered) -> None:
        for factory in self._factories.values():
            factory.changed_at = event.at

    def on_queued(self, event: journal.JobQueued) -> None:
        name, host = event.job.rpartition(".")[0], self.pool.hosts[JobName.parse(event.job).host]
        if (factory := self._factories.get(name)) is None:
            return
        self.checked()
        proc, config = event.ad["ProcId"], host.config("schedd")
        factory.made, factory.changed_at = factory.made + 1, event.at
        if proc != factory.made - 1 or proc >= len(factory.jobs) or factory.state != "release":
            self._broken(name, factory, f"made job {proc} out of turn, or while it was held or removed")
            return
        written, first = factory.jobs[proc], factory.jobs[0]
        item = {key: value for key, value in written.items() if first.get(key) != value}
        rules = config.text("JOB_TRANSFORM_NAMES")
        # A transform meets the cluster's ad and then each job's, so only its mark on both is sure.
        once = transformed(written | factory.edits | item, config, host.time())
        twice = transformed(
            (transformed(first, config, host.time()) or {}) | factory.edits | item, config, host.time()
        )
        if (
            once
            and twice
            and config.bool("TRANSFORM_FACTORY_AND_JOB_ADS")
            and not (rules and host.name in self.observer.troubles.configured_at)
        ):
            due = {key: value for key, value in once.items() if twice.get(key) == value}
            due |= {
                key: written[key]
                for key in ("Out", "Err")
                if key in written and not rules and not factory.edits
            }
            if what := difference(event.ad, due) or (
                "has another job's output" * (event.ad["Out"] != due.get("Out", event.ad["Out"]))
            ):
                self._broken(name, factory, f"made job {proc}, which {what}")
        if len(self._present(name)) > config.int("MAX_MATERIALIZED_JOBS_PER_CLUSTER") and config_of(
            self, host.name
        ):
            self._broken(name, factory, "has more jobs than MAX_MATERIALIZED_JOBS_PER_CLUSTER")

    def on_advert(self, sent: Sent[directory.UpdateScheddAd]) -> None:
        config = self.pool.hosts[sent.source].config("schedd")
        barred = limits_submits(config) or not config.bool("SCHEDD_ALLOW_LATE_MATERIALIZE")
        for name, factory in self._factories.items():
            if JobName.parse(name).host != sent.source or sent.at < factory.changed_at + 1:
                continue
            present, ad = self._present(name), factory.ad
            most = min(
                number(ad["JobMaterializeLimit"]) or math.inf, config.int("MAX_MATERIALIZED_JOBS_PER_CLUSTER")
            )
            waiting = sum(job["JobStatus"] in (codes.IDLE, codes.HELD) for job in present)
            room = len(present) < most and not 0 <= number(ad.get("JobMaterializeMaxIdle"), -1) <= waiting
            unmade = factory.made < len(factory.jobs)
            self.checked()
            if (
                unmade
                and room
                and factory.state == "release"
                and not barred
                and sent.source not in self.observer.troubles.configured_at
            ):
                self._broken(name, factory, f"has only {len(present)} jobs, though its limits leave room")
            elif not present and (factory.state == "remove" or not unmade):
                self._broken(
                    name, factory, "has no job left to run or to make, and has not been logged as removed"
                )

    def on_refused(self, event: journal.SubmitRefused) -> None:
        self._factories.pop(str(JobName(event.host, str(event.cluster))), None)

    def on_request(self, sent: Sent[queue.ActOnJobs | queue.EditJobs]) -> None:
        self._asked[sent.line] = sent

    def _selected(self, asked: Sent[queue.ActOnJobs | queue.EditJobs]) -> dict[str, _Factory]:
        host, selection, found = self.pool.hosts[asked.destination], asked.message.selection, {}
        for name, factory in self._factories.items():
            if JobName.parse(name).host == host.name:
                ad = factory.ad
                reached = references(selection.constraint, ad)
                factory.sure &= not reads_clock(selection.constraint, ad) and all(
                    one.name in _NAMES for one in reached
                )
                if is_selected(selection, ad, 0) and may_change(host.config("schedd"), asked.identity, ad):
                    found[name] = factory
        return found

    def on_results(self, sent: Sent[queue.ActOnJobsResult]) -> None:
        if (asked := self._asked.get(sent.line)) is None or not isinstance(
            ask := asked.message, queue.ActOnJobs
        ):
            return
        due = self._selected(asked) if ask.action in ("hold", "release", "remove", "remove-x") else {}
        self._chosen[sent.line] = list(due.values())
        for name, factory in self._factories.items():
            host, cluster = JobName.parse(name)
            if host == sent.source and (name in due) != (f"{cluster}.-1" in sent.message.results):
                self._broken(name, factory, f"was wrongly taken into, or left out of, a {ask.action}")

    def on_agreed(self, sent: Sent[queue.ActOnJobsOk]) -> None:
        asked = self._asked.pop(sent.line, None)
        for factory in self._chosen.pop(sent.line, ()):
            if asked and isinstance(asked.message, queue.ActOnJobs):
                factory.state, factory.changed_at = asked.message.action.removesuffix("-x"), sent.at

    def on_exit(self, event: journal.DaemonExited) -> None:
        for factory in self._factories.values() if event.daemon == "schedd" else ():
            factory.sure &= event.at > factory.changed_at + 0.1  # it may have died in the midst of a change

    def on_edited(self, sent: Sent[queue.JobsEdited]) -> None:
        asked = self._asked.pop(sent.line, None)
        if asked and isinstance(asked.message, queue.EditJobs) and not sent.message.error:
            for factory in self._selected(asked).values():
                factory.edits, factory.changed_at = factory.edits | asked.message.attributes, sent.at

    def _broken(self, name: str, factory: _Factory, what: str) -> None:
        if factory.sure:
            host, cluster = JobName.parse(name)
            broken(
                self,
                host,
                f"has a factory, cluster {cluster}, that {what}",
                factory.since,
                HOLDUPS | {"files"},
            )
        factory.sure = False
