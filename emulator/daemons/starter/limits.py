"""What the starter reads from its config and the job's ad to limit the program and to stop it."""

import math
import signal

from ...classads.ads import Ad
from ...classads.evaluation import attribute, evaluate, number
from ...config.settings import Config


def memory_limit_mib(config: Config, slot: Ad, job: Ad, now: int) -> float:
    """Return the limit of the job's cgroup. Only the policies `hard` and `custom` set one."""
    if not config.text("BASE_CGROUP"):
        return math.inf
    policy = config.text("CGROUP_MEMORY_LIMIT_POLICY") or "hard"
    if policy == "hard":
        return number(slot["Memory"])
    if policy == "custom" and (limit := config.expr("CGROUP_HARD_MEMORY_LIMIT_EXPR")) is not None:
        mib = int(number(evaluate(limit, slot, job, now)))
        return mib if mib > 0 else math.inf
    return math.inf


def _named_signal(job: Ad, name: str) -> int | None:
    value = attribute(job, name)
    if type(value) is int:
        return value if value in signal.valid_signals() else None
    return signal.Signals.__members__.get(str(value).upper())


def soft_signal(job: Ad, holding: bool) -> int:
    """Return the signal that asks the program to stop.

    hold_kill_sig serves only a hold by the startd. Every other eviction, condor_hold and condor_rm included,
    uses remove_kill_sig if the job has one, and otherwise kill_sig.
    """
    if holding:
        return _named_signal(job, "HoldKillSig") or signal.SIGTERM
    return _named_signal(job, "RemoveKillSig") or _named_signal(job, "KillSig") or signal.SIGTERM
