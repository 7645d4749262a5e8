"""What the properties of the submit host share."""

from collections.abc import Collection

from ....emulator import codes, journal
from ....emulator.classads.ads import Ad
from ....emulator.classads.evaluation import attribute, number
from ....emulator.config.settings import Config
from ....emulator.jobs.universes import ON_SUBMIT_HOST
from ....emulator.journal import JobName
from ...base import SMALL_RUN_JOBS, Property
from ...running.troubles import DELAYS
from ..expressions import A_DAEMONS_BUG
from ..upsets import upset

# The harms that keep a live schedd from acting at once, or from dating its work truly.
HOLDUPS = DELAYS | {"clock"}
ACTIVE = codes.RUNNING, codes.SUSPENDED
_ORPHANED_S = 150  # by when a daemon has noticed that its master is gone
_BLOCKED_S = 25  # for which a client that has gone silent keeps the schedd waiting


def shadowed_job(event: journal.DaemonStarted | journal.DaemonExited) -> str:
    """Return the job of a shadow that has started or exited, and nothing for another daemon."""
    return str(JobName(event.host, event.label)) if event.daemon == "shadow" else ""


def queue_of(checker: Property, host: str) -> dict[str, Ad]:
    """Return the jobs that condor_q would show, by their names in the journal."""
    jobs = checker.pool.queue(checker.pool.hosts[host]) or {}
    return {str(JobName(host, id_)): ad for id_, ad in jobs.items()}


def config_of(checker: Property, host: str) -> Config | None:
    """Return the schedd's config, or None while it may not have read its files as they now are."""
    in_doubt = checker.observer.troubles.config_in_doubt(host)
    return None if in_doubt else checker.pool.hosts[host].config("schedd")


def may_be_stopping(checker: Property, host: str) -> bool:
    """Whether the schedd has been told to shut down, has decided to, or has lost its master."""
    observer = checker.observer
    orphaned = observer.troubles.find([host], checker.pool.now - _ORPHANED_S, {"master"})
    return bool(orphaned) or observer.orders.is_told_to_stop(host, "schedd")


def limits_submits(config: Config) -> bool:
    """Whether a limit on the number of jobs is low enough to matter in a small run."""
    knobs = "MAX_JOBS_SUBMITTED", "MAX_JOBS_PER_OWNER", "MAX_JOBS_PER_SUBMISSION"
    return min(map(config.int, knobs)) <= 3 * SMALL_RUN_JOBS


def needs_a_slot(ad: Ad) -> bool:
    return ad["JobUniverse"] not in ON_SUBMIT_HOST


def submitter(ad: Ad) -> str:
    group = attribute(ad, "AccountingGroup")
    return f"{group}@{ad['User'].partition('@')[2]}" if isinstance(group, str) else str(ad["User"])


def place(ad: Ad) -> tuple[float, int, int]:
    """Jobs start by priority, and then by age."""
    return -number(ad.get("JobPrio")), ad["ClusterId"], ad["ProcId"]


def is_ready(ad: Ad, now: int) -> bool:
    """Whether the job is idle, has no shadow left from its last run, and has surely cooled down."""
    cool = number(ad.get("JobCoolDownExpiration"), -2) + 2 <= now
    return ad["JobStatus"] == codes.IDLE and "ShadowBday" not in ad and cool


def may_change(config: Config, identity: str, ad: Ad) -> bool:
    return identity.partition("@")[0] == ad["Owner"] or is_trusted(config, identity)


def is_trusted(config: Config, identity: str) -> bool:
    supers = [name.partition("@")[0] for name in config.list("QUEUE_SUPER_USERS")]
    return identity.partition("@")[0] in supers or config.bool("QUEUE_ALL_USERS_TRUSTED")


def broken(
    checker: Property,
    subject: str,
    what: str,
    since: float,
    harms: Collection[str] = HOLDUPS,
    node: str = "",
    until: float | None = None,
) -> None:
    """Report a lapse of a job, or of the schedd on a host, unless a trouble in that time explains it."""
    host, is_job = JobName.parse(subject).host, "#" in subject
    hosts, until = [host, node] if node else [host], checker.pool.now if until is None else until
    troubles = (
        one
        for one in checker.observer.troubles.all
        if one.start <= until and one.end >= since - _BLOCKED_S * (not DELAYS.isdisjoint(one.harms))
    )
    trouble = next(
        (one for one in troubles if one.touches(hosts) and any(h in harms for h in one.harms)), None
    )
    if not checker.exempt(trouble or upset(checker, hosts)):
        who = f"Job {checker.observer.name(subject)}" if is_job else f"The schedd on {host}"
        checker.fail(f"{who} {what}.", [subject] if is_job else [], hosts, A_DAEMONS_BUG)
