"""When a shadow does without its starter's reports, and its own updates of the queue, and how it catches up.

Both then tell only of more CPU time. The silence ends one SHADOW_QUEUE_UPDATE_INTERVAL before anybody may
look, so that a real update has brought the queue up to date by then.
"""

import functools

from ...config.settings import Config
from ...jobs.usage import settings_read_cpu_use
from ...messages import Message, claims
from ...world import lull
from ...world.process import Process
from .link import StarterLink
from .polls import Polls
from .run import RunAccounts
from .updates import QueueUpdates


def _suits_silence(config: Config) -> bool:
    """Whether the schedd has no use for a job's CPU time, and no policy by which it could stop unasked."""
    return not (settings_read_cpu_use(config) or any("_SHUTDOWN" in knob for knob in config.settings))


def fall_silent(
    shadow: Process, run: RunAccounts, link: StarterLink, updates: QueueUpdates, polls: Polls
) -> None:
    """Begin a silence if nobody could tell. Call this when the shadow has dealt with a report."""
    host, starter = shadow.host, link.starter
    if starter is None or not (updates.taken and run.unsent) or (routine := lull.offered(starter)) is None:
        return
    interval_s = shadow.config.interval("SHADOW_QUEUE_UPDATE_INTERVAL")
    until = shadow.kernel.undisturbed_until(run.job, starter.remote.host.name) - interval_s - 1
    # Each update of the queue must have news, and a drain of this host could restart its schedd.
    if routine.interval_s >= interval_s or "execute" in host.spec.roles:
        return
    missed = functools.partial(_catch_up, run, link, updates, polls)
    suits = polls.are_skipped() and shadow.config.derived(_suits_silence)
    if suits and lull.begin(routine, shadow, starter, until, missed):
        link.stop_watching()
        updates.stop()


def _catch_up(
    run: RunAccounts,
    link: StarterLink,
    updates: QueueUpdates,
    polls: Polls,
    report: Message | None,
    due: float,
) -> None:
    if isinstance(report, claims.JobUpdate):
        run.measured(report.attributes)
        polls.report_missed(due)
    link.watch_again(link.heard_at if report is None else due)
    updates.resume()
