"""The property that a schedd answers each hold, release, removal, edit and query exactly as it should."""

from collections import Counter

from ....emulator import journal
from ....emulator.classads import ads
from ....emulator.classads.ads import Ad
from ....emulator.classads.evaluation import evaluate, is_true, number, reads_clock
from ....emulator.codes import COMPLETED, HELD, IDLE, REMOVED, RUNNING, SUSPENDED, Hold
from ....emulator.config.settings import Config
from ....emulator.jobs import queue_log
from ....emulator.journal import JobName
from ....emulator.messages import queue
from ....emulator.world.network import Sent
from ...base import Property
from .common import broken, config_of, is_trusted, may_change, needs_a_slot

_WORKS_ON = {
    "hold": (IDLE, RUNNING, SUSPENDED, HELD),
    "release": (HELD,),
    "remove": (IDLE, RUNNING, SUSPENDED, HELD, COMPLETED),
    "remove-x": (REMOVED,),
    "suspend": (RUNNING,),
    "continue": (SUSPENDED,),
}
_OWN = "owner user clusterid procid globaljobid jobuniverse jobstatus claimid remotehost".split()


def is_selected(selection: queue.Selection, ad: Ad, now: int) -> bool:
    """A factory's ad has no ProcId, so the id of one of its jobs does not name it."""
    words = {*selection.ids, *selection.owners}
    names = str(ad["ClusterId"]), ad["Owner"], ad["User"], f"{ad['ClusterId']}.{ad.get('ProcId')}"
    return not (words and words.isdisjoint(names)) and is_true(evaluate(selection.constraint, ad, now=now))


def _succeeds(action: str, ad: Ad, identity: str, config: Config) -> bool:
    code = ad.get("HoldReasonCode") if ad["JobStatus"] == HELD else None
    if ad["JobStatus"] not in _WORKS_ON.get(action, (RUNNING,)) or not may_change(config, identity, ad):
        return False
    if action == "release":
        supers = [name.partition("@")[0] for name in config.list("QUEUE_SUPER_USERS")]
        capped = 0 <= config.int("SYSTEM_MAX_RELEASES") < number(ad.get("NumHolds"))
        return code != Hold.SpoolingInput and (not capped or identity.partition("@")[0] in supers)
    return action != "hold" or code not in (Hold.UserRequest, Hold.SpoolingInput)


class RequestsAnswered(Property, name="requests-answered", small=True):
    """An action or an edit succeeds for exactly the jobs that it should, and only once the client agrees."""

    def __init__(self) -> None:
        self._asked: dict[int, Sent[queue.ActOnJobs | queue.EditJobs | queue.QueryJobs]] = {}  # by line
        self._acting: dict[str, tuple[int, Sent[queue.ActOnJobs], list[str]]] = {}  # by host: line, jobs
        self._agreed: set[int] = set()  # lines
        self._before: dict[str, dict[str, Ad]] = {}  # by host: its jobs as the last edit found them
        self._forced: dict[str, float] = {}  # by job: when it was removed by force

    def on_request(self, sent: Sent[queue.ActOnJobs | queue.EditJobs | queue.QueryJobs]) -> None:
        self._asked[sent.line] = sent

    def on_results(self, sent: Sent[queue.ActOnJobsResult]) -> None:
        asked, host = self._asked.pop(sent.line, None), self.pool.hosts[sent.source]
        jobs, config, results = self.pool.queue(host), config_of(self, host.name), sent.message.results
        self._acting.pop(host.name, None)
        if (
            asked is None
            or not isinstance(ask := asked.message, queue.ActOnJobs)
            or jobs is None
            or config is None
        ):
            return
        self._acting[host.name] = sent.line, asked, [id_ for id_ in jobs if results.get(id_) == "success"]  # type: ignore[assignment]
        for id_, ad in jobs.items():
            if reads_clock(ask.selection.constraint, ad):
                continue
            self.checked()
            due = is_selected(ask.selection, ad, 0) and _succeeds(ask.action, ad, asked.identity, config)
            due &= ask.action != "suspend" or needs_a_slot(ad) or id_ in ask.selection.ids
            if due != (results.get(id_) == "success"):
                what = f"was {'left out of' if due else 'taken into'} a {ask.action} by {asked.identity}"
                broken(self, str(JobName(host.name, id_)), what, sent.at, ())

    def on_agreed(self, sent: Sent[queue.ActOnJobsOk]) -> None:
        self._agreed.add(sent.line)

    def on_done(self, sent: Sent[queue.ActOnJobsDone]) -> None:
        line, asked, ids = self._acting.get(sent.source, (0, None, []))
        if asked is not None and line == sent.line and asked.message.action == "remove-x":
            self._forced |= {str(JobName(sent.source, id_)): sent.at for id_ in ids if line in self._agreed}

    def on_status(self, event: journal.JobStatusChanged) -> None:
        line, asked, _ = self._acting.get(JobName.parse(event.job).host, (0, None, []))
        if not event.action or asked is None:
            return
        ask, ad = asked.message, self.observer.ad(event.job)
        reason = f"{ask.reason} (by user {asked.identity.partition('@')[0]})"
        told = ad.get({"hold": "HoldReason", "release": "ReleaseReason"}.get(ask.action, "RemoveReason"))
        if line not in self._agreed:
            broken(
                self,
                event.job,
                f"was changed by a {ask.action} to which the client never agreed",
                event.at,
                (),
            )
        elif told != ads.string(reason) or (event.hold and event.hold[1] != ask.subcode):
            broken(self, event.job, f"does not have the reason and subcode of its {ask.action}", event.at, ())

    def on_left(self, event: journal.JobLeft) -> None:
        if event.job in self._forced and event.job in self.observer.placements.shadows:
            broken(self, event.job, "kept its shadow after condor_rm -forcex", event.at, ())
        self._judge_forced(event.job)

    def finish(self) -> None:
        for job in list(self._forced):
            self._judge_forced(job)

    def _judge_forced(self, job: str) -> None:
        if self.pool.now > (at := self._forced.pop(job, self.pool.now)) + 1:
            broken(
                self, job, "stayed in the queue after condor_rm -forcex", at, {"speed", "network", "schedd"}
            )

    def on_command(self, event: journal.CommandReceived) -> None:
        if event.command == "SET_ATTRIBUTE":
            jobs = self.pool.queue(self.pool.hosts[event.host]) or {}
            self._before[event.host] = {id_: ad.copy() for id_, ad in jobs.items()}

    def on_edited(self, sent: Sent[queue.JobsEdited]) -> None:
        asked, host = self._asked.pop(sent.line, None), self.pool.hosts[sent.source]
        before, jobs, config = (
            self._before.pop(host.name, None),
            self.pool.queue(host),
            config_of(self, host.name),
        )
        if (
            asked is None
            or not isinstance(ask := asked.message, queue.EditJobs)
            or not (before and jobs and config)
        ):
            return
        if any(reads_clock(ask.selection.constraint, ad) for ad in before.values()):
            return
        self.checked()
        barred = [*_OWN, *config.list("IMMUTABLE_JOB_ATTRS")]
        barred += [] if is_trusted(config, asked.identity) else config.list("PROTECTED_JOB_ATTRS")
        allowed = {name.lower() for name in ask.attributes}.isdisjoint(map(str.lower, barred))
        own = [
            id_
            for id_, ad in before.items()
            if is_selected(ask.selection, ad, 0) and may_change(config, asked.identity, ad)
        ]
        known = {name.lower() for ad in before.values() for name in ad}
        harmless = all(
            name.lower() not in known or type(value) is int for name, value in ask.attributes.items()
        )
        if (
            own
            and allowed
            and harmless
            and sent.message.error
            and not any(
                name.lower().startswith(("job", "last", "total")) and name != "JobPrio"
                for name in ask.attributes
            )
        ):
            broken(self, host.name, f"refused {asked.identity} an edit of their own jobs", sent.at, ())
        for id_ in before.keys() & jobs.keys():
            for name, value in ask.attributes.items():
                key = ads.spell(jobs[id_], name)
                due = value if id_ in own and allowed and not sent.message.error else before[id_].get(key)
                if jobs[id_].get(key) != due:
                    what = (
                        f"has {key} = {jobs[id_].get(key)} after an edit by {asked.identity}, and not {due}"
                    )
                    broken(self, str(JobName(host.name, id_)), what, sent.at, ())

    def on_jobs(self, sent: Sent[queue.JobAds]) -> None:
        asked, host = self._asked.pop(sent.line, None), self.pool.hosts[sent.source]
        if (
            asked is None
            or not isinstance(ask := asked.message, queue.QueryJobs)
            or (jobs := self.pool.queue(host)) is None
        ):
            return
        self.checked()
        told = Counter(
            {
                (user, status): count
                for user, counts in sent.message.totals.items()
                for status, count in counts.items()
            }
        )
        if told != Counter((ad["User"], ad["JobStatus"]) for ad in jobs.values()):
            broken(self, host.name, "told of totals that are not those of its queue", sent.at, ())
        ids = [queue_log.job_id(ad) for ad in sent.message.ads]
        if ask.history and ids != [id_ for id_ in reversed(self.pool.history(host)) if id_ in ids]:
            broken(self, host.name, "did not give its history with the newest job first", sent.at, ())
