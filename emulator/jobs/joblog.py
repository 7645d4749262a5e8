"""Writes events to a job's user log, for the schedd and the shadow."""

from typing import Any

from .. import journal
from ..classads.ads import Ad
from ..world.host import Host


def log_event(host: Host, job: str, ad: Ad, code: int, data: dict[str, Any]) -> None:
    """Record the event in the journal and, if the file can be written, in the user log.

    `job` is the job's name in the journal.
    """
    event = journal.JobEvent(host.kernel.now, job, code, host.time(), ad.get("UserLog", ""), data)
    _write(host, event, ad)


def log_cluster_event(host: Host, cluster: str, ad: Ad, code: int, data: dict[str, Any]) -> None:
    """Record an event of a job factory. `ad` is its cluster ad."""
    event = journal.ClusterEvent(host.kernel.now, cluster, code, host.time(), ad.get("UserLog", ""), data)
    _write(host, event, ad)


def _write(host: Host, event: journal.JobEvent | journal.ClusterEvent, ad: Ad) -> None:
    if event.log:
        try:
            host.files.append_log(event.log, host.users[ad["Owner"]], event)
        except (OSError, KeyError):
            event.log = ""
    host.journal.add(event)
