"""Which cron job gave a value that a policy saw."""

from collections.abc import Collection, Iterable

from ...emulator import journal
from ..record import Record
from ..wording import duration, listing


def printed(record: Record, hosts: Collection[str], names: Iterable[str], at: float) -> str:
    """Return a sentence on each cron job that had set some of these attributes by then. Each starts with a
    space.
    """
    wanted = {name.lower().rpartition(".")[2] for name in names}
    latest: dict[tuple[str, str], journal.CronPublished] = {}
    for event in record.of(journal.CronPublished):
        if event.at <= at and event.host in hosts:
            latest |= {(event.host, name): event for name in event.values if name.lower() in wanted}
    text = ""
    for job, program in dict.fromkeys((event.name, event.program) for event in latest.values()):
        own = {key: event for key, event in latest.items() if event.name == job}
        given, nodes = (listing(dict.fromkeys(key[part] for key in own)) for part in (1, 0))
        changed_at = max(event.at for event in own.values())
        since = f", whose output changed at {duration(changed_at)}" if changed_at > 0 else ""
        text += f" On {nodes}, {given} came from the cron job {job} ({program}){since}."
    return text
