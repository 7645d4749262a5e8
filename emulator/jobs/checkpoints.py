"""A job's checkpoint: when the job takes one, and how the submit host keeps it in its spool.

A checkpoint is committed whole or not at all, and outlives a crash of the submit host. Its files are added
to the job's input at each later start.
"""

import msgspec

from ..classads.ads import Ad
from ..classads.evaluation import attribute, is_true, number
from ..world.host import Host
from .transfer import Bundle


def exit_status(ad: Ad) -> int | None:
    """Return the exit code, or minus the signal, with which the job asks to be checkpointed and restarted."""
    if "WantFTOnCheckpoint" not in ad or not is_true(attribute(ad, "WantFTOnCheckpoint")):
        return None
    if is_true(attribute(ad, "SuccessCheckpointExitBySignal")):
        return -int(number(attribute(ad, "SuccessCheckpointExitSignal")))
    return int(number(attribute(ad, "SuccessCheckpointExitCode")))


def transfers_at_eviction(ad: Ad) -> bool:
    return str(ad.get("WhenToTransferOutput")).upper() == "ON_EXIT_OR_EVICT"


def appends_output(ad: Ad) -> bool:
    """Whether a restarted program adds to its standard output and error, instead of emptying them."""
    return exit_status(ad) is not None or ad.get("EraseOutputAndErrorOnRestart") is False


def _spool_name(ad: Ad) -> str:
    cluster, proc = ad["ClusterId"], ad["ProcId"]
    return f"{cluster % 10000}/{proc % 10000}/cluster{cluster}.proc{proc}.subproc0"


def stored(host: Host, ad: Ad) -> Bundle:
    """Return the files of the job's checkpoint, which are none if it has committed none."""
    if exit_status(ad) is None and not transfers_at_eviction(ad):
        return {}
    records = host.records(_spool_name(ad)).read()
    return msgspec.convert(records[0], Bundle) if records else {}


def commit(host: Host, ad: Ad, files: Bundle) -> None:
    """Store the files over those of the job's earlier checkpoints. Raises OSError."""
    host.records(_spool_name(ad)).replace(stored(host, ad) | files)


def discard(host: Host, ad: Ad) -> None:
    """Delete the checkpoint of a job that leaves the queue."""
    host.delete_records(_spool_name(ad))
