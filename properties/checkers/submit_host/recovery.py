"""The property that a schedd and its shadows keep running jobs across a cut, a shutdown and a crash."""

import math

import attrs

from ....emulator import codes, journal
from ....emulator.classads.ads import Ad
from ....emulator.classads.evaluation import attribute, number
from ....emulator.journal import JobName
from ....emulator.messages import admin, claims, directory
from ....emulator.world.network import Sent
from ....faults import FaultHealed
from ...base import Property
from .common import ACTIVE, HOLDUPS, broken, queue_of, shadowed_job

_ANSWER_S = 41  # an attempt to reconnect waits 20 s for the startd, and as long for the starter
_OWN_HOST = {"speed", "clock"}
_Stop = directory.DaemonsOff | directory.Restart | admin.DaemonOff


def _lease_left_s(ad: Ad, now: int) -> float:
    return number(attribute(ad, "JobLeaseDuration")) - now + number(ad.get("LastJobLeaseRenewal"))


@attrs.define
class _Link:
    """A shadow's connection to its starter."""

    node: str
    since: float
    lease_s: float
    renewed_at: float  # for a shadow that has not yet heard its starter: when the queue says that one did
    promised_s: float = math.inf  # the longest that the starter has said it will be silent
    reported_at: float = -math.inf
    lost_at: float | None = None  # while it is disconnected
    attempts: list[float] = attrs.Factory(list)
    stays_until: float = -math.inf  # it could not have the job stopped, and waits for the lease to do that
    asked_to_stop: bool = False
    to_stop_since: float | None = None  # it has found its starter again, and has yet to ask for the job's end


class RunsRecovered(Property, name="runs-recovered", small=True):
    """Leases are renewed, a silent starter is noticed, and reconnects and shutdowns go by the job's lease."""

    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}  # by job
        self._jobs: dict[int, str] = {}  # by the line between a shadow and its starter
        self._found: dict[str, tuple[float, bool]] = {}  # by a recovered job: when, and if its lease was good
        self._asked: dict[int, _Stop] = {}  # by line
        self._stops: dict[
            str, list[tuple[float, str]]
        ] = {}  # by host: when and how its schedd was told to stop
        self._spared: dict[str, dict[str, bool]] = {}  # by host and job: whether its lease was then good
        self._withdrawn_at: dict[str, float] = {}

    # The schedd

    def on_advert(self, sent: Sent[directory.UpdateScheddAd]) -> None:
        host = self.pool.hosts[sent.source]
        for job, ad in queue_of(self, host.name).items():
            if self._found.get(job) == (sent.at, True) and "ClaimId" not in ad:
                broken(
                    self,
                    job,
                    "lost its claim at its schedd's restart, though its lease was good",
                    sent.at,
                    (),
                )
            if (link := self._links.get(job)) and host.name not in self.observer.troubles.configured_at:
                self.checked()
                period_s = min(
                    host.config("schedd").interval("ALIVE_INTERVAL"),
                    number(ad.get("JobLeaseDuration")) // 3 or math.inf,
                )
                age_s = host.time() - number(ad.get("LastJobLeaseRenewal"))
                if (
                    min(age_s, sent.at - link.since) > period_s + 2
                    and number(ad.get("JobLeaseDuration")) == link.lease_s > 0
                ):
                    broken(self, job, f"has a lease that was last renewed {age_s} s ago", link.since)

    def on_recovered(self, event: journal.QueueRecovered) -> None:
        now = self.pool.hosts[event.host].time()
        for job, ad in queue_of(self, event.host).items():
            leased = "ClaimId" in ad and _lease_left_s(ad, now) > 0
            if ad["JobStatus"] in ACTIVE or (leased and ad["JobStatus"] == codes.IDLE):
                self._found[job] = event.at, leased

    def on_status(self, event: journal.JobStatusChanged) -> None:
        at, leased = self._found.pop(event.job, (math.nan, False))
        stops = self._stops.get(JobName.parse(event.job).host)
        if leased and event.at == at:
            broken(self, event.job, "was given up at its schedd's restart, though its lease was good", at, ())
        elif not leased and event.at > at:
            broken(self, event.job, "stayed running after its schedd's restart, with no lease", at, {"files"})
        elif stops and (event.old, event.new) == (codes.IDLE, codes.RUNNING) and event.at > stops[0][0] + 1:
            broken(
                self,
                event.job,
                "was started by a schedd that is shutting down",
                stops[0][0],
                HOLDUPS | {"master"},
            )

    def on_stop(self, sent: Sent[_Stop]) -> None:
        self._asked[sent.line] = sent.message

    def on_answer(self, sent: Sent[directory.Acknowledged]) -> None:
        order, host = self._asked.pop(sent.line, None), self.pool.hosts[sent.source]
        named = sent.sender if isinstance(order, admin.DaemonOff) else getattr(order, "daemon", "")
        # A master stops its startd first, so only a host without one stops its schedd at once.
        if (
            order
            and not sent.message.error
            and (named == "schedd" or (named in ("", "master") and "execute" not in host.spec.roles))
        ) and self.pool.queue(host) is not None:
            self._stops.setdefault(host.name, []).append((sent.at, order.how))
            jobs = queue_of(self, host.name).items()
            self._spared[host.name] = {
                job: _lease_left_s(ad, host.time()) > 0 for job, ad in jobs if job in self._links
            }

    def on_withdrawn(self, sent: Sent[directory.InvalidateScheddAds]) -> None:
        host = self.pool.hosts[sent.source]
        self._withdrawn_at[host.name], stops = sent.at, self._stops.get(host.name, [])
        if (
            len(stops) != 1
            or sent.at > stops[0][0] + host.config("master").int("SHUTDOWN_GRACEFUL_TIMEOUT") - 1
        ):
            return
        (at, how), spared = stops[0], self._spared[host.name]
        self.checked()
        for job, ad in queue_of(self, host.name).items():
            age_s = host.time() - number(ad.get("ShadowBday"))
            if job in self._links and (how == "peaceful" or not spared.get(job, True)):
                broken(
                    self, job, f"was left running by a {how} shutdown of its schedd", at, HOLDUPS | {"master"}
                )
            elif (
                job in self._links and how == "graceful" and age_s and ad.get("WallClockCheckpoint") != age_s
            ):
                broken(
                    self,
                    job,
                    "did not have its run time stored by a graceful shutdown",
                    at,
                    HOLDUPS | {"master"},
                )
        local = any(ad["JobUniverse"] != 5 for ad in self.observer.ads.values())
        if how != "peaceful" and all(spared.values()) and not local and sent.at > at + 2:
            broken(
                self,
                host.name,
                "waited for jobs that have a lease before it shut down",
                at,
                HOLDUPS | {"master"},
            )

    def on_release(self, sent: Sent[claims.ReleaseClaim]) -> None:
        for job, ad in (
            queue_of(self, sent.source).items()
            if sent.sender == "schedd" and sent.source in self._stops
            else ()
        ):
            if ad.get("ClaimId") == sent.message.claim_id and job in self._links:
                broken(self, job, "lost its claim when its schedd shut down", sent.at)

    # The shadow

    def on_start(self, event: journal.DaemonStarted) -> None:
        if (job := shadowed_job(event)) and (ad := self.observer.queued(job)):
            self._jobs = {line: other for line, other in self._jobs.items() if other != job}
            lease_s, node = number(attribute(ad, "JobLeaseDuration")), claims.startd_of(ad["ClaimId"]).host
            renewed_at = event.at + _lease_left_s(ad, self.pool.hosts[event.host].time()) - lease_s
            self._links[job] = _Link(node, event.at, lease_s, renewed_at)
            if not self._found.pop(job, (0, True))[1]:
                broken(
                    self, job, "was given a shadow to reconnect, though its lease had run out", event.at, ()
                )

    def on_exit(self, event: journal.DaemonExited) -> None:
        if event.daemon == "schedd":
            stops = self._stops.pop(event.host, None)
            self._found = {
                job: found for job, found in self._found.items() if JobName.parse(job).host != event.host
            }
            if stops and event.status == 0 and self._withdrawn_at.get(event.host) != event.at:
                broken(self, event.host, "shut down, and left its ads in the collector", event.at, ())
        elif (job := shadowed_job(event)) in self._links:
            self._judge_link(job, link := self._links.pop(job))
            if event.status > 0 and event.at < link.stays_until - 1:
                broken(self, job, "was let go while its program may still run on its lease", event.at, ())

    def on_deactivate(self, sent: Sent[claims.DeactivateClaim]) -> None:
        if link := self._links.get(job := str(JobName(sent.source, sent.label))):
            self._judge_link(job, link)
            stops, how = self._stops.get(sent.source, []), sent.message.how
            for_stop = (
                len(stops) == 1 and sent.at < stops[0][0] + 0.1 and not self.observer.orders.of_job(job)
            )
            if (
                for_stop
                and how != "job-done"
                and not link.asked_to_stop
                and (how == "graceful") != (stops[0][1] == "graceful")
            ):
                broken(
                    self, job, f"was not stopped as a {stops[0][1]} shutdown asks", link.since, node=link.node
                )
            link.to_stop_since, link.asked_to_stop = None, True

    def on_awaited(self, event: journal.LeaseAwaited) -> None:
        if link := self._links.get(event.job):
            link.stays_until = event.at + event.seconds

    def on_call(self, sent: Sent[claims.ActivateClaim | claims.ReconnectJob]) -> None:
        self._jobs[sent.line] = str(JobName(sent.source, sent.label))

    def on_report(self, sent: Sent[claims.JobUpdate | claims.JobExit | claims.StarterError]) -> None:
        """A report may or may not arrive, so the longest promise since the last that surely did is kept."""
        if link := self._links.get(self._jobs.get(sent.line, "")):
            report = sent.message
            promised_s = (
                report.max_interval_s
                if isinstance(report, claims.JobUpdate) and not report.suspended
                else math.inf
            )
            troubled = self.observer.troubles.find([sent.source, sent.destination], link.since, {"network"})
            link.promised_s = max(promised_s, link.promised_s if troubled else 0)
            link.reported_at = link.reported_at if troubled else sent.at

    def on_healed(self, event: FaultHealed) -> None:
        for job, link in self._links.items():
            self._judge_link(job, link)

    def on_event(self, event: journal.JobEvent) -> None:
        if (link := self._links.get(event.job)) is None:
            return
        if event.code in (codes.DISCONNECTED, codes.RECONNECTED, codes.RECONNECT_FAILED):
            self._judge_link(event.job, link)
            link.lost_at, link.attempts = event.at if event.code == codes.DISCONNECTED else None, []
            link.promised_s, ad = math.inf, self.observer.queued(event.job)
            unwanted = (
                ad is not None and ad["JobStatus"] in (codes.HELD, codes.REMOVED) and not link.asked_to_stop
            )
            link.to_stop_since = event.at if unwanted and event.code == codes.RECONNECTED else None
            link.renewed_at = (
                math.nan if event.code == codes.RECONNECTED or event.at > link.since else link.renewed_at
            )
        elif event.code == codes.EVICTED and event.data["code"] in (
            codes.Hold.ScheddVacate,
            codes.Hold.UserVacateJob,
        ):
            host = JobName.parse(event.job).host
            stops, commanded = self._stops.get(host, []), self.observer.orders.of_job(event.job)
            if (
                len(stops) == 1
                and not commanded
                and (stops[0][1] == "peaceful" or self._spared[host].get(event.job))
            ):
                broken(
                    self,
                    event.job,
                    f"was evicted by a {stops[0][1]} shutdown of its schedd",
                    stops[0][0],
                    HOLDUPS | {"master"},
                )

    def on_expiry(self, event: journal.LeaseExpired) -> None:
        link = self._links.get(event.job)
        if (
            link
            and not -2 <= event.at - link.renewed_at - link.lease_s <= _ANSWER_S + 2
            and not math.isnan(link.renewed_at)
        ):
            what = f"was given up {event.at - link.renewed_at:.0f} s into a lease of {link.lease_s:g} s"
            broken(self, event.job, what, link.renewed_at)

    def on_attempt(self, sent: Sent[claims.LocateStarter]) -> None:
        job = str(JobName(sent.source, sent.label))
        if (link := self._links.get(job)) is None or link.lost_at is None:
            return
        self.checked()
        lost_at = link.lost_at
        self._judge_link(job, link)
        pause_s = self._pause_s(job, link)
        # The last pause is cut short by the end of the lease.
        heard_at = link.since if math.isnan(link.renewed_at) else link.renewed_at
        if link.attempts and sent.at < min(link.attempts[-1] + pause_s - 0.1, heard_at + link.lease_s - 2):
            broken(
                self,
                job,
                f"tried to reconnect before its pause of {pause_s} s was over",
                link.since,
                _OWN_HOST,
            )
        elif sent.at > (lost_at if math.isnan(link.renewed_at) else link.renewed_at) + link.lease_s + 2:
            broken(self, job, "tried to reconnect after its lease had run out", link.since)
        link.attempts.append(sent.at)

    def _pause_s(self, job: str, link: _Link) -> int:
        config, tries = self.pool.hosts[JobName.parse(job).host].config("shadow"), len(link.attempts)
        growth = math.ceil(config.float("RECONNECT_BACKOFF_FACTOR") ** min(tries + 2, 32))
        return min(growth, config.interval("RECONNECT_BACKOFF_CEILING")) if tries else 0

    def _judge_link(self, job: str, link: _Link) -> None:
        home, now, troubles = JobName.parse(job).host, self.pool.now, self.observer.troubles
        if link.to_stop_since is not None and now > link.to_stop_since + 1:
            broken(self, job, "was not stopped when its shadow had reconnected", link.since, _OWN_HOST)
            link.to_stop_since = None
        # A shadow that is to stop its job waits for the startd, or for the lease, and does nothing else.
        if self.observer.orders.of_job(job) or home in troubles.configured_at:
            return
        local = any(
            one.cut is None
            and one.end >= link.since
            and one.touches([home])
            and not HOLDUPS.isdisjoint(one.harms)
            for one in troubles.all
        )
        if local:
            return
        if link.lost_at is None:
            cuts = (one for one in troubles.all if one.cut and one.touches([home, link.node]))
            if any(
                min(now, one.end) > max(one.start, link.reported_at) + 3 * link.promised_s + 2 for one in cuts
            ):
                broken(
                    self, job, "was not disconnected after its starter's third missed update", link.since, ()
                )
                link.promised_s = math.inf
            return
        latest = (
            link.attempts[-1] + _ANSWER_S * 2 + self._pause_s(job, link)
            if link.attempts
            else link.lost_at + 1
        )
        if now > min(latest, link.lost_at + link.lease_s + 2 * _ANSWER_S):
            broken(
                self,
                job,
                f"stopped trying to reconnect, {now - link.lost_at:.0f} s after its disconnect",
                link.since,
                (),
            )
            link.lost_at = None
