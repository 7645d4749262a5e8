"""The universes whose jobs run on the submit host, with no match and no claim."""

from ..classads.ads import Ad

VANILLA, SCHEDULER, LOCAL = 5, 7, 12
# As the names of knobs and attributes spell them: START_LOCAL_UNIVERSE, TotalLocalJobsRunning.
ON_SUBMIT_HOST = {SCHEDULER: "Scheduler", LOCAL: "Local"}


def runs_on_submit_host(ad: Ad) -> bool:
    return ad.get("JobUniverse") in ON_SUBMIT_HOST


def cool_down_left_s(ad: Ad, now: int) -> int:
    """Return for how many more seconds the job's cool-down keeps it from starting."""
    expires_at = ad.get("JobCoolDownExpiration")
    return max(0, expires_at + 1 - now) if type(expires_at) is int else 0
