"""Machines that were taken out of service with nobody's command: by defrag, or by their own policy."""

import math
from collections import Counter
from collections.abc import Iterator

from ...emulator import codes, journal
from ...emulator.classads.evaluation import attribute, number
from ...emulator.codes import Hold
from ...emulator.daemons.core import events
from ...emulator.daemons.defrag.plan import MAX_DRAINING, MAX_WHOLE, RATE
from ...emulator.text import count
from ..record import Line, Record
from ..trials import Explanation, Quote, Remedy, with_knobs
from ..wording import duration, listing, times
from .policies import retirement
from .waits import cycles_s

_NEVER = {"STARTD_NOCLAIM_SHUTDOWN": "0", "DAEMON_SHUTDOWN": "False", "DAEMON_SHUTDOWN_FAST": "False"}
_LIMITS = {
    RATE: "its rate allowed no drain",
    MAX_DRAINING: "enough machines were draining already",
    MAX_WHOLE: "it counted enough whole machines",
}


def findings(record: Record, job: str) -> Iterator[Explanation]:
    yield from _fatal_policies(record, job)
    if job:
        yield from _evicted_by_defrag(record, job)
        yield from _shutdowns(record, job)
        yield from _waited_for_defrag(record, job)


def _long_waits(record: Record, job: str) -> list[tuple[float, float]]:
    waits = record.waits(job)
    return [(wait.start, wait.end) for wait in waits if wait.seconds > cycles_s(record, wait.end)]


def _fatal_policies(record: Record, job: str) -> Iterator[Explanation]:
    hosts = {host.name for _, host in record.visits(job)} if job else set()
    deaths = [event for event in record.of(events.PolicyFatal) if not hosts or event.host in hosts]
    for event in deaths[:1]:
        line = Line(event.name, event.expression, event.origin)
        safe = f"({event.expression}) =?= True"
        alike = [record.pool.host(other.host) for other in deaths if other.expression == event.expression]
        missing = f", since nothing defined {listing(event.missing)}" if event.missing else ""
        yield Explanation(
            f"At {duration(event.at)} {event.name} was neither true nor false{missing}. That kills the "
            f"startd, and every job on {event.host} with it.",
            (
                Remedy(
                    f"Write {event.name} = {safe}{line.at}.", with_knobs(record, alike, {event.name: safe})
                ),
            ),
            (Quote(line),),
        )


def drain_behind(record: Record, job: str, at: float) -> events.DrainBegan | None:
    """Return the latest drain of the machine on which the job last started before that second."""
    hosts = [host.name for started, host in record.visits(job) if started <= at][-1:]
    drains = [drain for drain in record.of(events.DrainBegan) if drain.host in hosts and drain.at <= at]
    return drains[-1] if drains else None


def evictions_by_defrag(record: Record, job: str) -> list[events.DrainBegan]:
    evictions = [e for e in record.logged(job, codes.EVICTED) if e.data.get("code") == Hold.StartdDraining]
    drains = (drain_behind(record, job, eviction.at) for eviction in evictions)
    return [drain for drain in drains if drain is not None and drain.asker == "defrag"]


def is_explained(record: Record, event: journal.JobEvent) -> bool:
    """Whether this module explains the eviction, so that no command is to be blamed for it."""
    if event.data.get("code") == Hold.StartdDraining:
        drain = drain_behind(record, event.job, event.at)
        return drain is not None and drain.asker == "defrag"
    if event.data.get("code") != Hold.StartdShutdown:
        return False
    visits = [(at, host.name) for at, host in record.visits(event.job) if at <= event.at][-1:]
    fired = record.of(events.ShutdownPolicyFired)
    return any(one.host == host and at <= one.at <= event.at for one in fired for at, host in visits)


def _evicted_by_defrag(record: Record, job: str) -> Iterator[Explanation]:
    if not (drains := evictions_by_defrag(record, job)):
        return
    last = drains[-1]
    node, defrag = record.pool.host(last.host), record.pool.host(last.peer)
    cause = f"The defrag daemon drained {listing(drain.host for drain in drains)}, which evicted the job"
    cause += f" {times(len(drains))}." if drains[1:] else f" after {duration(last.at)}."
    if last.how == "graceful":
        line = record.knob(node, "MAXJOBRETIREMENTTIME", last.at, "startd")
        remedy = retirement(record, job, node, last.at)
        cause += " A drain lets a job run on only for its retirement time."
    else:
        line = record.knob(defrag, "DEFRAG_DRAINING_SCHEDULE", last.at, "defrag")
        text = f"Let jobs use their retirement time: {line.name} = graceful{line.at}."
        remedy = Remedy(text, with_knobs(record, [defrag], {line.name: "graceful"}))
    yield Explanation(cause, (remedy,), (Quote(line), Quote(record.knob(defrag, RATE, last.at, "defrag"))))


def _shutdowns(record: Record, job: str) -> Iterator[Explanation]:
    """Explain the daemons that stopped themselves before the job was evicted, or before it waited long."""
    stops = [e.at for e in record.logged(job, codes.EVICTED) if e.data.get("code") == Hold.StartdShutdown]
    until = max([*stops, *(end for _, end in _long_waits(record, job))], default=-math.inf)
    fired = [event for event in record.of(events.ShutdownPolicyFired) if event.at <= until]
    for knob, first in {event.knob: event for event in reversed(fired)}.items():
        hosts = [record.pool.host(event.host) for event in fired if event.knob == knob]
        line = record.knob(hosts[0], knob, first.at, first.daemon)
        names, when = listing(host.name for host in hosts), f"At {duration(first.at)}"
        if knob not in _NEVER:
            cause = f"{when} the clock of {names} jumped by more than {knob}, so all daemons there restarted."
            yield Explanation(cause, quotes=(Quote(line),))
            continue
        what = "every daemon" if first.daemon == "master" or "NOCLAIM" in knob else f"the {first.daemon}"
        never = with_knobs(record, hosts, {knob: _NEVER[knob]})
        yield Explanation(
            f"{when} {knob} shut down {what} on {names}, and nothing starts it again.",
            (Remedy(f"If the machine should stay in the pool, loosen or remove {line.place}.", never),),
            (Quote(line),),
        )


def _waited_for_defrag(record: Record, job: str) -> Iterator[Explanation]:
    """Say what the defrag daemon did during the job's longest wait."""
    waits = _long_waits(record, job)
    if not waits or not record.of(events.DefragPolled):
        return
    start, end = max(waits, key=lambda wait: wait[1] - wait[0])
    ended = {event.host: event.at for event in record.of(events.DrainEnded) if event.at <= start}
    drains = [
        drain
        for drain in record.of(events.DrainBegan)
        if drain.asker == "defrag" and ended.get(drain.host, -math.inf) < drain.at <= end
    ]
    polls = [poll for poll in record.of(events.DefragPolled) if start <= poll.at <= end]
    if drains:
        yield Explanation(
            f"While it waited, the defrag daemon was draining {listing(drain.host for drain in drains)}. "
            "A draining machine starts no job until its cores are free."
        )
    elif polls and number(attribute(record.jobs[job], "RequestCpus")) > 1:
        knob = Counter(poll.limit for poll in polls).most_common(1)[0][0]
        reason = _LIMITS.get(knob, "no partitionable slot that is in use met DEFRAG_REQUIREMENTS")
        line = record.knob(record.pool.host(polls[0].host), knob or "DEFRAG_REQUIREMENTS", end, "defrag")
        yield Explanation(
            f"In {count(len(polls), 'poll')} the defrag daemon drained no machine for it: {reason}.",
            quotes=(Quote(line),),
        )


def notable(record: Record) -> Iterator[tuple[str, str, tuple[str, ...]]]:
    """Yield the kind, the text and the hosts of each such event, for the account of a run."""
    drains = [drain for drain in record.of(events.DrainBegan) if drain.asker == "defrag"]
    if drains:
        hosts = tuple(dict.fromkeys(drain.host for drain in drains))
        evicted = sum(bool(evictions_by_defrag(record, job)) for job in record.jobs)
        text = f"The defrag daemon began {count(len(drains), 'drain')} on {count(len(hosts), 'machine')}"
        yield "defrag", f"{text}, which evicted {count(evicted, 'job') if evicted else 'no job'}.", hosts
    fired = record.of(events.ShutdownPolicyFired)
    for knob in dict.fromkeys(event.knob for event in fired):
        hosts = tuple(dict.fromkeys(event.host for event in fired if event.knob == knob))
        verb = "shut down" if knob in _NEVER else "restarted"
        yield "shutdown-policy", f"{knob} {verb} daemons on {listing(hosts)}.", hosts
