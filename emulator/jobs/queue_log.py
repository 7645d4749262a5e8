"""The formats of the queue log and the history, which the schedd writes and an observer can read.

A record of the queue log is one transaction: (next cluster, {job id: attributes, or None if destroyed}).
An attribute whose value is None is deleted. A record of the history is one job's last ad.
"""

from typing import Any

from ..classads.ads import Ad, is_expr
from ..classads.evaluation import attribute

QUEUE_LOG = "job_queue.log"
HISTORY = "history"
Changes = dict[str, Ad | None]


def apply(ad: Ad, changes: Ad) -> None:
    ad.update(changes)
    if None in changes.values():
        for name, value in changes.items():
            if value is None:
                del ad[name]


def replay(records: list[Any]) -> tuple[int, dict[str, Ad]]:
    next_cluster = 1
    jobs: dict[str, Ad] = {}
    for cluster, changes in records:
        next_cluster = max(next_cluster, cluster)
        for job, attributes in changes.items():
            if attributes is None:
                jobs.pop(job, None)
            elif job in jobs or "GlobalJobId" in attributes:
                apply(jobs.setdefault(job, {}), attributes)
    return next_cluster, jobs


def job_id(ad: Ad) -> str:
    return f"{ad['ClusterId']}.{ad['ProcId']}"


def submitter_of(ad: Ad) -> str:
    """Return the submitter to whom the negotiator charges the job: its accounting group, or else its user."""
    user: str = ad["User"]
    if "AccountingGroup" not in ad:
        return user
    group = attribute(ad, "AccountingGroup")
    named = isinstance(group, str) and not is_expr(group)
    return f"{group}@{user.partition('@')[2]}" if named else user
