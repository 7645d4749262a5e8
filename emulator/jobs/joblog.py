"""Writes events to a job's user log, for the schedd and the shadow."""

import contextlib
import posixpath
from typing import Any

from .. import codes, journal
from ..classads.ads import Ad
from ..classads.evaluation import attribute
from ..world.host import Host

_SUBMITS = (codes.SUBMIT, codes.CLUSTER_SUBMIT)


def log_event(host: Host, job: str, ad: Ad, code: int, data: dict[str, Any]) -> None:
    """Record the event in the journal and, if the file can be written, in the user log.

    `job` is the job's name in the journal. A DAG node's events also go to the log that DAGMan reads.
    """
    event = journal.JobEvent(host.kernel.now, job, code, host.time(), ad.get("UserLog", ""), data)
    _write(host, event, ad)


def log_cluster_event(host: Host, cluster: str, ad: Ad, code: int, data: dict[str, Any]) -> None:
    """Record an event of a job factory. `ad` is its cluster ad."""
    event = journal.ClusterEvent(host.kernel.now, cluster, code, host.time(), ad.get("UserLog", ""), data)
    _write(host, event, ad)


def _write(host: Host, event: journal.JobEvent | journal.ClusterEvent, ad: Ad) -> None:
    if event.code in _SUBMITS and (notes := attribute(ad, "SubmitEventNotes")):
        event.data["notes"] = str(notes)
    if event.log:
        try:
            host.files.append_log(event.log, host.users[ad["Owner"]], event)
        except (OSError, KeyError):
            event.log = ""
    if isinstance(nodes_log := ad.get("DAGManNodesLog"), str) and nodes_log != ad.get("UserLog"):
        wanted = str(ad.get("DAGManNodesMask", "")).replace(",", " ").split()
        if not wanted or str(event.code) in wanted:
            with contextlib.suppress(OSError, KeyError):
                host.files.append_log(posixpath.join(ad["Iwd"], nodes_log), host.users[ad["Owner"]], event)
    host.journal.add(event)
