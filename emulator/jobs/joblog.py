"""Writing an event of a job's user log, as the schedd and the shadow both do."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import journal
from ..classads.ads import Ad

if TYPE_CHECKING:
    from ..world.host import Host


def log_event(host: Host, job: str, ad: Ad, code: int, data: dict[str, Any]) -> None:
    """`job` is as the journal names it. The event is in the journal even if the file cannot be written."""
    event = journal.JobEvent(host.kernel.now, job, code, host.time(), ad.get("UserLog", ""), data)
    if event.log:
        try:
            host.files.append_log(event.log, host.users[ad["Owner"]], event)
        except (OSError, KeyError):
            event.log = ""
    host.journal.add(event)
