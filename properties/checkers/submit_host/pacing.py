"""The property that a schedd spaces the starts of its jobs as its config and the jobs ask, and no further."""

import math

import attrs

from ....emulator import codes, journal
from ....emulator.classads.ads import Ad
from ....emulator.classads.evaluation import number
from ....emulator.jobs.universes import LOCAL, SCHEDULER
from ....emulator.journal import JobName
from ...base import Property
from .common import broken, config_of, shadowed_job


@attrs.define
class _Line:
    """One schedd's jobs that count as running, and wait for their shadow or starter."""

    waiting: dict[str, float] = attrs.Factory(dict)  # since when
    starts: list[float] = attrs.Factory(list)  # since the last reconfig
    pauses: list[bool] = attrs.Factory(list)  # of the last starts in a row: whether each had to wait
    asked_s: float = 0  # by the next_job_start_delay of the job that started last
    last_at: float = -math.inf
    exact: bool = True  # no waiting job has been dropped, which uses up a turn unseen


class StartsPaced(Property, name="starts-paced", small=True):
    """Jobs start just when JOB_START_DELAY, JOB_START_COUNT and next_job_start_delay allow."""

    def __init__(self) -> None:
        self._lines: dict[str, _Line] = {}  # by host
        self._born_at: dict[str, float] = {}  # by claim id: when its shadow last waited its turn
        self._free_at: dict[str, float] = {}  # by claim id: when its shadow last finished a job

    def on_recovered(self, event: journal.QueueRecovered) -> None:
        self._lines[event.host] = _Line()

    def on_command(self, event: journal.CommandReceived) -> None:
        if event.command == "DC_RECONFIG_FULL":
            self._start_afresh(event.host)

    def on_host(self, event: journal.HostChanged) -> None:
        self._start_afresh(event.host)

    def _start_afresh(self, host: str) -> None:
        if line := self._lines.get(host):
            line.starts, line.pauses, line.exact = [-math.inf], [], False

    def on_status(self, event: journal.JobStatusChanged) -> None:
        line, ad = self._lines[JobName.parse(event.job).host], self.observer.queued(event.job)
        if (event.old, event.new) == (codes.IDLE, codes.RUNNING) and ad and ad["JobUniverse"] != SCHEDULER:
            line.waiting[event.job] = event.at
        elif line.waiting.pop(event.job, None) is not None:
            line.exact = False

    def on_exit(self, event: journal.DaemonExited) -> None:
        if (
            event.status == codes.JOB_EXITED
            and (job := shadowed_job(event))
            and (ad := self.observer.queued(job))
        ):
            self._free_at[ad.get("ClaimId", "")] = event.at
        elif event.daemon == "schedd":
            self._lines[event.host] = _Line()

    def on_shadow(self, event: journal.DaemonStarted) -> None:
        if (job := shadowed_job(event)) and (ad := self.observer.queued(job)):
            self._started(job, ad)

    def on_event(self, event: journal.JobEvent) -> None:
        if (
            event.code == codes.EXECUTE
            and (ad := self.observer.queued(event.job))
            and ad["JobUniverse"] == LOCAL
        ):
            self._started(event.job, ad)

    def _started(self, job: str, ad: Ad) -> None:
        host, now, claim = JobName.parse(job).host, self.pool.now, ad.get("ClaimId", job)
        line, config = self._lines[host], config_of(self, host)
        since, ahead = line.waiting.pop(job, None), list(line.waiting.values())
        if config is None or self.observer.troubles.find([host], now - 1, {"speed"}):
            self._start_afresh(host)
            self._born_at.pop(claim, None)
            return
        self.checked()
        age_s = (since or now) - self._born_at.get(claim, math.nan)
        if abs(self._free_at.get(claim, -1) - (since or now)) < 0.1 and not age_s >= config.int(
            "SHADOW_WORKLIFE"
        ):
            if since is not None and now > since and age_s >= 0:
                broken(self, job, "waited for a new shadow, though its claim's last one was free", since)
            if now == since:
                return
        delay_s, count = config.int("JOB_START_DELAY"), max(1, config.int("JOB_START_COUNT"))
        waited_s = 0 if since is None else now - max(since, line.last_at)
        line.pauses = [*line.pauses, waited_s > 0 and not line.asked_s][-count:]
        if len(line.starts) >= count and now < line.starts[-count] + delay_s - 0.01:
            broken(self, job, f"was one of {count + 1} that started within JOB_START_DELAY = {delay_s}", now)
        elif line.exact and now < line.last_at + line.asked_s - 0.01:
            broken(
                self, job, f"started before the last job's next_job_start_delay of {line.asked_s:g} s", now
            )
        elif line.exact and (waited_s > max(delay_s, line.asked_s) + 0.01 or sum(line.pauses) > 1):
            broken(
                self,
                job,
                f"waited {waited_s:.0f} s longer for its start than the delays explain",
                line.last_at,
            )
        elif since is not None and any(at < since for at in ahead):
            broken(self, job, "got its shadow ahead of a job that had waited longer", now)
        asked_s = number(ad.get("NextJobStartDelay", 0), math.nan)
        line.exact &= not math.isnan(asked_s) and since is not None
        line.asked_s = max(0, min(int(number(asked_s)), config.int("MAX_NEXT_JOB_START_DELAY") or math.inf))
        line.starts = [] if line.starts == [-math.inf] else [*line.starts, now]
        line.last_at = self._born_at[claim] = now
