"""Expressions that held, released, evicted, requeued or removed a job."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator

from ...emulator import codes, journal
from ...emulator.classads.evaluation import evaluate, number
from ...emulator.world.host import Host
from ..record import Record
from ..trials import Explanation, Quote, Remedy, with_commands, with_knobs, with_line
from ..wording import clip, duration, ending, listing, times
from .scripts import printed

_CAP = 3
_COUNTERS = re.compile(r"\b(NumHolds|NumJobStarts|NumShadowStarts|JobRunCount|NumJobCompletions)", re.I)
_MEMORY = re.compile(r"\b(MemoryUsage|ResidentSetSize|ImageSize)", re.I)
Firings = list[journal.PolicyFired]


def findings(record: Record, job: str) -> Iterator[Explanation]:
    by_effect: defaultdict[str, Firings] = defaultdict(list)
    for event in record.of(journal.PolicyFired, job):
        by_effect[_effect(event.name.upper().replace("_", ""))].append(event)
    holds, releases = _by_name(by_effect["hold"]), by_effect["release"]
    # Each expression that held the job is told, and the releases with the last of them.
    for firings in holds[:-1]:
        yield _holds(record, job, firings, [])
    if holds or len(releases) > 1:
        yield _holds(record, job, holds[-1] if holds else [], releases)
    if by_effect["requeue"]:
        yield _requeues(record, job, by_effect["requeue"])
    for effect in "evict", "suspend", "remove":
        for firings in _by_name(by_effect[effect]):
            if not (effect == "evict" and _held_instead(by_effect["hold"])):
                yield _interruptions(record, job, effect, firings)


def _by_name(firings: Firings) -> list[Firings]:
    """Group the firings by expression. The expression that fired last comes last."""
    groups: defaultdict[str, Firings] = defaultdict(list)
    for event in firings:
        groups[event.name].append(event)
    return sorted(groups.values(), key=lambda group: group[-1].at)


def _effect(name: str) -> str:
    for effect, pattern in {
        "release": "PERIODICRELEASE",
        "hold": "(PERIODIC|WANT|ONEXIT)HOLD|^ALLOWED",
        "requeue": "ONEXITREMOVE",
        "remove": "(PERIODIC|TIMER)REMOVE",
        "evict": "^PREEMPT|PERIODICVACATE",
        "suspend": "^SUSPEND",
    }.items():
        if re.search(pattern, name):
            return effect
    return ""


def _held_instead(holds: Firings) -> bool:
    return any(event.slot for event in holds)


def _quote(record: Record, event: journal.PolicyFired) -> Quote:
    def told(value: str) -> str:
        """Show a Unix time as how long ago it was."""
        ago = record.scenario.epoch + event.at - int(value) if re.fullmatch(r"\d{10}", value) else -1
        return f"{duration(ago)} ago" if 0 <= ago <= event.at - record.pool.began_at + 1 else clip(value, 60)

    saw = ", ".join(f"{name} = {told(value)}" for name, value in event.values.items())
    return Quote(record.policy(event), saw)


def _edit(record: Record, job: str, event: journal.PolicyFired, text: str, value: str) -> Remedy:
    return Remedy(text, with_line(record, job, record.pool.host(event.host), record.policy(event), value))


def _loosen(record: Record, job: str, event: journal.PolicyFired) -> Remedy:
    line = record.policy(event)
    never = "2000000000" if line.name.lower().startswith("allowed") else "False"
    text = f"If such a job should run on, loosen or remove {line.place}."
    return _edit(record, job, event, text, never)._replace(last_resort=True)


def more_memory(record: Record, job: str) -> list[Remedy]:
    """Return the advice to request more memory, unless the job already requests all that it uses."""
    program = record.program(job)
    seen = [event.data["memory_mib"] for event in record.logged(job, codes.IMAGE_SIZE)]
    peak = max(program.memory, *seen, *(variant.memory or 0 for variant in program.variants), 0)
    enough = (math.ceil(peak) // 128 + 1) * 128
    line = record.command(job, "RequestMemory")
    where = f"at {line.origin}" if line and line.origin else "in the submit file"
    text = f"Ask for the memory that the job uses, {peak:,} MiB: request_memory = {enough} {where}."
    asked = record.jobs[job].get("RequestMemory")
    if isinstance(asked, int) and asked >= enough:
        return []
    return [Remedy(text, with_commands(record, job, {"request_memory": str(enough)}))]


def retirement(record: Record, job: str, node: Host, at: float) -> Remedy:
    """Return the advice to give jobs a retirement time in which this one can finish.

    A job is told to vacate MachineMaxVacateTime before its retirement ends, so that time is added.
    """
    vacate_s = number(evaluate(record.config(node, at, "startd").expr("MACHINEMAXVACATETIME") or 0, {}))
    seconds = str(math.ceil(record.program(job).seconds + vacate_s) + 60)
    return Remedy(
        f"Let a running job finish first: MAXJOBRETIREMENTTIME = {seconds} on the nodes.",
        with_knobs(record, record.pool.hosts.values(), {"MAXJOBRETIREMENTTIME": seconds}),
    )


def _holds(record: Record, job: str, holds: Firings, releases: Firings) -> Explanation:
    held = record.logged(job, codes.JOB_HELD)
    quotes = [_quote(record, firings[-1]) for firings in (holds, releases) if firings]
    remedies = []
    holder = f"{record.policy(holds[-1]).name} held the job, and " if holds else ""
    line = record.policy((releases or holds)[-1])
    counts = _COUNTERS.search(line.value)
    if not releases:
        cause = f"{line.name} became true, which held the job."
    elif len(releases) == 1 or (counts and len(held) < record.scenario.bounds.retries):
        cause = f"{holder}{line.name} released it {times(len(releases))}."
    else:
        limit = "with a limit that is too high" if counts else "with no limit"
        cause = f"{holder}{line.name} releases it {limit}: it was held {times(len(held))}."
        capped = f"({line.value}) && NumHolds < {_CAP}"
        text = f"Cap the releases{line.at}: {line.name} = {clip(capped, 120)}."
        remedies.append(_edit(record, job, releases[-1], text, capped))
    if holds and _MEMORY.search(" ".join([holds[-1].expression, *holds[-1].values])):
        remedies += more_memory(record, job)
    if holds:
        remedies.append(_loosen(record, job, holds[-1]))
    return Explanation(cause, tuple(remedies), tuple(quotes))


def _requeues(record: Record, job: str, firings: Firings) -> Explanation:
    line = record.policy(firings[-1])
    retries = record.command(job, "JobMaxRetries")
    endings = listing(ending(e.status) for e in record.of(journal.ProgramExited, job) if not e.checkpoint)
    cause = f"The program {endings}, and {(retries or line).name} requeued it {times(len(firings))}."
    if retries:
        fewer = with_commands(record, job, {retries.name: str(_CAP)})
        remedies = [Remedy(f"Retry less often: {retries.name} = {_CAP}{retries.at}.", fewer)]
    else:
        capped = f"({line.value}) || NumJobStarts >= {_CAP}"
        text = f"Cap the retries{line.at}: {line.name} = {clip(capped, 120)}."
        remedies = [_edit(record, job, firings[-1], text, capped)]
    quote = _quote(record, firings[-1])
    return Explanation(
        cause, tuple(remedies * (len(firings) > _CAP)), (quote._replace(line=retries or line),)
    )


def _interruptions(record: Record, job: str, effect: str, firings: Firings) -> Explanation:
    event = firings[-1]
    line = record.policy(event)
    verb = {"evict": "evicted", "suspend": "suspended", "remove": "removed"}[effect]
    where = f" on {listing(firing.host for firing in firings)}" if event.slot else ""
    suffered = len(firings)
    if effect == "evict":
        suffered = min(suffered, sum(e.at >= firings[0].at for e in record.logged(job, codes.EVICTED)))
    if not suffered:
        cause = f"{line.name} became true{where}, but the job's retirement time let it run on."
        return Explanation(cause, quotes=(_quote(record, event),))
    cause = f"{line.name} became true{where}, which {verb} the job"
    cause += f" {times(suffered)}." if suffered > 1 else "."
    cause += printed(record, [event.host], event.values, event.at)
    remedies = []
    if effect == "evict":
        seconds = math.ceil(record.program(job).seconds)
        cause += f" It needs {duration(seconds)}, and an evicted job starts again from the beginning."
        if event.slot:
            remedies.append(retirement(record, job, record.pool.host(event.host), event.at))
    if _MEMORY.search(" ".join([event.expression, *event.values])):
        remedies += more_memory(record, job)
    return Explanation(cause, (*remedies, _loosen(record, job, event)), (_quote(record, event),))
