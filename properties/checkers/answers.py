"""The properties that what a schedd or a collector tells its client is true, and stays true after a crash."""

from collections import Counter

from ...emulator import codes, journal
from ...emulator.classads import ads
from ...emulator.classads.ads import Ad
from ...emulator.classads.evaluation import evaluate, is_true
from ...emulator.codes import HELD, IDLE, REMOVED, RUNNING, SUSPENDED
from ...emulator.jobs import queue_log
from ...emulator.journal import JobName
from ...emulator.messages import Message, directory, queue
from ...emulator.world.host import Host
from ...emulator.world.network import Sent
from ..base import Property
from .expressions import A_DAEMONS_BUG

_MOST_JOBS_COUNTED = 200  # a longer queue is not counted at each advertisement, which would be slow
# For each action, the statuses on which it surely works, and the status that it then gives.
_ACTIONS = {
    "hold": ((IDLE, RUNNING, SUSPENDED), HELD),
    "release": ((HELD,), IDLE),
    "remove": ((IDLE, RUNNING, SUSPENDED, HELD), REMOVED),
    "vacate": ((RUNNING,), None),
    "vacate-fast": ((RUNNING,), None),
}


def _selected(selection: queue.Selection, jobs: dict[str, Ad], now: int) -> dict[str, Ad]:
    """Return the jobs that a client names. This is worked out apart from the schedd's own selection."""
    if selection.ids and not selection.owners and all("." in job for job in selection.ids):
        jobs = {job: jobs[job] for job in selection.ids if job in jobs}
    words = {*selection.ids, *selection.owners}
    return {
        job: ad
        for job, ad in jobs.items()
        if not (words and words.isdisjoint((job, job.partition(".")[0], ad["Owner"], ad["User"])))
        and is_true(evaluate(selection.constraint, ad, now=now))
    }


def _may_change(identity: str, ad: Ad, host: Host) -> bool:
    config, user = host.config("schedd"), identity.partition("@")[0]
    supers = [name.partition("@")[0] for name in config.list("QUEUE_SUPER_USERS")]
    return user == ad["Owner"] or user in supers or config.bool("QUEUE_ALL_USERS_TRUSTED")


class CommandsTakeEffect(Property, name="commands-take-effect"):
    """A command changes the jobs that it names and may change, and no others, in a way that lasts."""

    def __init__(self) -> None:
        self._asked: dict[int, Sent[queue.ActOnJobs | queue.EditJobs]] = {}  # by line, until it is answered
        self._begun: dict[str, journal.ActionBegun] = {}  # by host
        self._statuses: dict[str, dict[str, int]] = {}  # by host and id: as the journal last had them

    def on_request(self, sent: Sent[queue.ActOnJobs | queue.EditJobs]) -> None:
        self._asked[sent.line] = sent

    def _request_for(
        self, sent: Sent[Message]
    ) -> tuple[Sent[queue.ActOnJobs | queue.EditJobs], dict[str, Ad]] | None:
        asked, jobs = self._asked.pop(sent.line, None), self.pool.queue(self.pool.hosts[sent.source])
        if asked is None or jobs is None or self.observer.troubles.config_in_doubt(sent.source):
            return None
        self.checked()
        return asked, jobs

    def on_results(self, sent: Sent[queue.ActOnJobsResult]) -> None:
        if (found := self._request_for(sent)) is None or not isinstance(
            ask := found[0].message, queue.ActOnJobs
        ):
            return
        (asked, jobs), host = found, self.pool.hosts[sent.source]
        named, results = _selected(ask.selection, jobs, host.time()), sent.message.results
        steady = ask.selection.constraint is True or sent.at < asked.at + 0.5
        for job in (job for job, result in results.items() if result == "success" and job in jobs):
            if (job not in named and steady) or not _may_change(asked.identity, jobs[job], host):
                self._broken(host, job, f"was chosen for a {ask.action} by {asked.identity}, wrongly")
        for job, ad in named.items() if steady else ():
            due = ad["JobStatus"] in _ACTIONS.get(ask.action, ((), None))[0] and _may_change(
                asked.identity, ad, host
            )
            spooling = ad.get("HoldReasonCode") == codes.Hold.SpoolingInput
            if due and not spooling and results.get(job) not in ("success", "limit-exceeded"):
                self._broken(host, job, f"was left out of a {ask.action} by {asked.identity}")

    def on_begun(self, event: journal.ActionBegun) -> None:
        self._begun[event.host] = event

    def on_ended(self, event: journal.ActionEnded) -> None:
        action, host = self._begun.pop(event.host, None), self.pool.hosts[event.host]
        if action is None or not event.committed or (jobs := self.pool.queue(host)) is None:
            return
        self._is_durable(host, f"a {action.action}")
        status = _ACTIONS.get(action.action, ((), None))[1]
        for id_ in (JobName.parse(job).id for job in action.jobs if status):
            if id_ in jobs and jobs[id_]["JobStatus"] != status:
                self._broken(
                    host,
                    id_,
                    f"is {codes.STATUS_NAMES[jobs[id_]['JobStatus']].lower()} after a {action.action}",
                )

    def on_edited(self, sent: Sent[queue.JobsEdited]) -> None:
        if (found := self._request_for(sent)) is None or not isinstance(
            ask := found[0].message, queue.EditJobs
        ):
            return
        (asked, jobs), host = found, self.pool.hosts[sent.source]
        if sent.message.error or ask.selection.constraint is not True:
            return
        named = _selected(ask.selection, jobs, host.time())
        own = {job: ad for job, ad in named.items() if _may_change(asked.identity, ad, host)}
        if own and sent.message.count != len(own):  # with no job, the count is of factories
            self._broken(
                host, "", f"edited {sent.message.count} jobs for {asked.identity}, who may edit {len(own)}"
            )
        elif own:
            self._is_durable(host, "an edit")
        for job, ad in own.items():
            if any(ad.get(ads.spell(ad, name)) is None for name in ask.attributes) or any(
                ad[ads.spell(ad, name)] != value and f"{name}_RAW" not in ad
                for name, value in ask.attributes.items()
            ):
                self._broken(host, job, "does not show the edit that was acknowledged")

    def on_submitted(self, sent: Sent[queue.Committed]) -> None:
        if not sent.message.error:
            self._is_durable(self.pool.hosts[sent.source], "a submit")

    def _is_durable(self, host: Host, what: str) -> None:
        self.checked()
        if not host.records(queue_log.QUEUE_LOG).is_synced:
            self._broken(host, "", f"acknowledged {what} that a power cut would now undo")

    def on_queued(self, event: journal.JobQueued) -> None:
        host, id_ = JobName.parse(event.job)
        statuses = self._statuses.setdefault(host, {})
        if id_ in statuses:
            self._broken(self.pool.hosts[host], id_, "was queued under an id that is in use")
        statuses[id_] = event.ad["JobStatus"]

    def on_status(self, event: journal.JobStatusChanged) -> None:
        host, id_ = JobName.parse(event.job)
        self._statuses.setdefault(host, {})[id_] = event.new

    def on_left(self, event: journal.JobLeft) -> None:
        host, id_ = JobName.parse(event.job)
        self._statuses.get(host, {}).pop(id_, None)

    def on_recovered(self, event: journal.QueueRecovered) -> None:
        before, self._statuses[event.host] = self._statuses.get(event.host, {}), dict(event.statuses)
        self.checked(bool(before))
        for job, status in event.statuses.items():
            was = before.get(job)
            if status != was and {status, was} != {RUNNING, SUSPENDED}:
                then = "had left the queue" if was is None else f"was {codes.STATUS_NAMES[was].lower()}"
                now = codes.STATUS_NAMES[status].lower()
                self._broken(
                    self.pool.hosts[event.host], job, f"{then}, and is {now} after the schedd's restart"
                )

    def _broken(self, host: Host, id_: str, what: str) -> None:
        jobs = [str(JobName(host.name, id_))] if id_ else []
        who = f"Job {self.observer.name(jobs[0])}" if jobs else f"The schedd on {host.name}"
        self.fail(f"{who} {what}.", jobs, [host.name], A_DAEMONS_BUG)


class AnswersTrue(Property, name="answers-true"):
    """Queries get the ads that they ask for, and a schedd's submitter ads count its jobs."""

    def __init__(self) -> None:
        self._asked: dict[
            int, Sent[queue.QueryJobs | directory.QueryAds]
        ] = {}  # by line, until it is answered

    def on_query(self, sent: Sent[queue.QueryJobs | directory.QueryAds]) -> None:
        self._asked[sent.line] = sent

    def _question(self, sent: Sent[Message]) -> Message | None:
        """Return the query that this answers, unless the answer is late enough to be out of date."""
        asked = self._asked.pop(sent.line, None)
        return asked.message if asked and sent.at < asked.at + 0.01 else None

    def on_jobs(self, sent: Sent[queue.JobAds]) -> None:
        host, ask = self.pool.hosts[sent.source], self._question(sent)
        if not isinstance(ask, queue.QueryJobs) or (jobs := self.pool.queue(host)) is None:
            return
        expected = _selected(ask.selection, self.pool.history(host) if ask.history else jobs, host.time())
        told = {queue_log.job_id(ad): ad["JobStatus"] for ad in sent.message.ads}
        truth = {job: ad["JobStatus"] for job, ad in expected.items()}
        self._compare(sent, "history" if ask.history else "queue", told, truth)
        if any("ClaimId" in ad for ad in sent.message.ads):
            self.fail(f"The schedd on {host.name} gave away a claim id.", (), [host.name], A_DAEMONS_BUG)

    def on_slots(self, sent: Sent[directory.Ads]) -> None:
        if isinstance(ask := self._question(sent), directory.QueryAds) and ask.kind == "slot":
            now = self.pool.manager.time()
            slots = [
                ad for ad in self.pool.advertised_slots() if is_true(evaluate(ask.constraint, ad, now=now))
            ]
            told, truth = ({ad["Name"]: ad["State"] for ad in found} for found in (sent.message.ads, slots))
            self._compare(sent, "slots", told, truth)

    def on_advert(self, sent: Sent[directory.UpdateScheddAd]) -> None:
        jobs = self.pool.queue(self.pool.hosts[sent.source])
        if (
            jobs is None
            or len(jobs) > _MOST_JOBS_COUNTED
            or any(ad["JobUniverse"] != 5 for ad in jobs.values())
        ):
            return
        statuses = Counter(ad["JobStatus"] for ad in jobs.values())
        truth = {
            "IdleJobs": statuses[IDLE],
            "RunningJobs": statuses[RUNNING] + statuses[SUSPENDED],
            "HeldJobs": statuses[HELD],
        }
        told = {name: sum(ad[name] for ad in sent.message.submitters) for name in truth}
        self._compare(sent, "submitters", told, truth)

    def _compare(self, sent: Sent[Message], what: str, told: Ad, truth: Ad) -> None:
        self.checked()
        if told != truth:
            key = next(key for key in (*truth, *told) if told.get(key) != truth.get(key))
            message = (
                f"The {sent.sender} on {sent.source} told of its {what} with {told.get(key, 'nothing')} "
                f"for {key}, where it has {truth.get(key, 'nothing')}."
            )
            self.fail(message, hosts=[sent.source], advice=A_DAEMONS_BUG)
