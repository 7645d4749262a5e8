"""report.html: one file, with the run as compact data that the page's own script draws."""

import bisect
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..emulator import codes, journal
from ..emulator.atomic import write_atomically
from ..emulator.text import plain
from ..faults import FAULTS, FaultBegan, FaultHealed, FaultTookEffect
from ..properties.registry import judged
from ..properties.scenarios.scenario import Configure, Run, Violation
from .record import SETBACKS, Record
from .terminal import Section
from .wording import clip, count, describe_step, duration, fate, listing, short

# The page keeps this many messages for its sequence diagram, those nearest in time to the violation.
_MOST_MESSAGES = 20_000
_MOST_NODES = 3
_JOB_KINDS = {codes.IDLE: "idle", codes.HELD: "held", codes.SUSPENDED: "suspended"}
_SLOT_KINDS = {"Claimed/Busy": "running", "Claimed/Retiring": "running", "Claimed/Suspended": "suspended"}
_STATE_KINDS = {"Unclaimed": "free", "Claimed": "idle", "Matched": "idle", "Preempting": "held"}


class CampaignCoverage(NamedTuple):
    """What a search covered: how often each fault took effect, and each property had something to check."""

    examples: int
    faults: Mapping[str, int]
    properties: Mapping[str, int]


class _Words(dict[str, int]):
    """A table of the page's texts. The data refers to each text by its number, which keeps the page small."""

    def __missing__(self, text: str) -> int:
        self[text] = len(self)
        return self[text]


def write_page(
    path: Path,
    record: Record | None,
    sections: Sequence[Section],
    violation: Violation | None,
    job: str,
    campaign: CampaignCoverage | None = None,
    links: Sequence[tuple[str, str]] = (),
) -> None:
    import jinja2  # most runs write no page, and need not wait for this

    facts = [count(campaign.examples, "example")] if campaign else []
    if record is not None:
        outcome = record.outcome
        facts += [count(len(record.jobs), "job"), count(len(record.pool.hosts), "host")]
        facts += [f"{duration(outcome.seconds)} of pool time", f"digest {outcome.digest[:12]}"]
    if campaign is None and record is not None:
        faults = {event.fault: record.outcome.coverage.faults[event.fault] for event in record.of(FaultBegan)}
        campaign = CampaignCoverage(1, faults, checked(record))
    folder = Path(__file__).with_name("assets")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    text = environment.get_template("report.html").render(
        title=record.scenario.title if record else "",
        violation=violation,
        broken={found.property for found in record.outcome.violations} | dict(links).keys() if record else (),
        facts=facts,
        sections=[section for section in sections if section.rows],
        campaign=campaign,
        links=links,
        run=record and _run(record, violation, job),
    )
    write_atomically(path, plain(text).encode())


def checked(record: Record) -> dict[str, int]:
    """Return how often each judged property had something to check."""
    return {name: record.outcome.coverage.properties[name] for name in judged(record.scenario)}


def _run(record: Record, violation: Violation | None, job: str) -> dict[str, Any]:
    words, end = _Words(), record.outcome.seconds
    # The page opens at the job's last event, since a violation at the end of the drain comes long after it.
    story = [event.at for event in record.by_job[job] if event.at <= (violation.at if violation else end)]
    focus = story[-1] if job and story else violation.at if violation else 0
    hosts = _hosts_concerned(record, violation, job)
    blamed = {job for found in record.outcome.violations for job in found.jobs}
    return {
        "end": end,
        "focus": focus,
        "violation": violation and {"at": round(violation.at, 3), "label": violation.property},
        "jobs": [_job(record, name, words, name in blamed) for name in record.jobs],
        "slots": _slots(record, words),
        "faults": _faults(record),
        "steps": [
            {"start": step.at, "label": describe_step(step).split()[0], "what": describe_step(step)}
            for step in record.scenario.steps
            if isinstance(step, Run | Configure)
        ],
        "cores": _cores(record),
        "messages": _messages(record, focus, hosts, words),
        "hosts": listing(hosts, 8) if len(hosts) < len(record.pool.hosts) else "",
        "words": list(words),
    }


def _job(record: Record, job: str, words: _Words, blamed: bool) -> list[Any]:
    """Return a job's row of the timeline: its label, its fate, whether a violation names it, its spans and
    its setbacks.
    """
    places = [(event.at, short(event.data["slot"])) for event in record.logged(job, codes.EXECUTE)]
    spans = []
    for status, start, end in record.spans(job):
        if status not in (codes.COMPLETED, codes.REMOVED):
            text = codes.STATUS_NAMES[status]
            text += "".join([f" on {slot}" for at, slot in places if start <= at <= end][:1]) * (
                status != codes.IDLE
            )
            spans += [round(start, 3), round(end, 3), words[_JOB_KINDS.get(status, "running")], words[text]]
    marks = []
    for event in record.logged(job, *SETBACKS):
        marks += [round(event.at, 3), words[clip(event.data.get("reason") or "evicted", 200)]]
    return [record.label(job), words[fate(record.jobs[job])], int(blamed), spans, marks]


def _slots(record: Record, words: _Words) -> list[list[Any]]:
    """Return each slot's row of the timeline, in the same form as a job's."""
    end = round(record.outcome.seconds, 3)
    slots: dict[tuple[int, str], list[Any]] = {}
    order = {name: number for number, name in enumerate(record.pool.hosts)}
    for event in record.of(journal.SlotChanged):
        spans, at = slots.setdefault((order[event.host], event.slot), []), round(max(event.at, 0), 3)
        if spans:
            spans[-3] = min(at, spans[-3])
        if event.state != "Deleted":
            kind = _SLOT_KINDS.get(event.state) or _STATE_KINDS.get(event.state.partition("/")[0], "owner")
            text = f"{event.state}, job {record.label(event.job)}" if event.job else event.state
            spans += [at, end, words[kind], words[text]]
    return [[short(key[1]), words[""], 0, slots[key], []] for key in sorted(slots, key=lambda key: key[0])]


def _faults(record: Record) -> list[dict[str, Any]]:
    """Return the faults for the timeline. A lasting fault is a band, and any other is a line where it
    struck."""
    healed = {event.number: event.at for event in record.of(FaultHealed)}
    effects = {event.number: event for event in record.of(FaultTookEffect)}
    bands = []
    for event in record.of(FaultBegan):
        effect = effects.get(event.number)
        if FAULTS[event.fault].lasting:
            start, end = event.at, healed.get(event.number, record.outcome.seconds)
        else:
            start = end = effect.at if effect else event.at
        what = effect.what if effect else "it took no effect"
        bands.append({"start": round(start, 3), "end": round(end, 3), "label": event.fault, "what": what})
    return bands


def _cores(record: Record) -> list[tuple[float, float, float]]:
    """Return the time, the cores that run jobs and the cores that are up, at each change of these."""
    sizes: dict[str, float] = {}
    busy: dict[str, float] = {}
    present: dict[str, dict[str, None]] = {}
    totals: Counter[str] = Counter()
    used = up = 0.0
    series: dict[float, tuple[float, float]] = {}
    for event in record.pool.journal.events:
        if isinstance(event, journal.SlotsDivided):
            sizes |= {slot: holds["Cpus"] for slot, holds in event.slots.items()}
            up += event.totals["Cpus"] - totals[event.host]
            totals[event.host] = int(event.totals["Cpus"])
        elif isinstance(event, journal.SlotChanged):
            used -= busy.pop(event.slot, 0)
            if _SLOT_KINDS.get(event.state) == "running":
                used += busy.setdefault(event.slot, sizes.get(event.slot, 0))
            slots = present.setdefault(event.host, {})
            slots[event.slot] = None
            if event.state == "Deleted":
                del slots[event.slot]
                up -= 0 if slots else totals.pop(event.host, 0)
        else:
            continue
        series[round(max(event.at, 0), 1)] = used, up
    return [(at, *cores) for at, cores in series.items()]


def _hosts_concerned(record: Record, violation: Violation | None, job: str) -> dict[str, None]:
    """Return the hosts for the sequence diagram: the servers, and the few nodes nearest to the violation."""
    pool = record.pool
    nodes = [*(violation.hosts if violation else ()), *(node.name for _, node in record.visits(job) if job)]
    nodes += [
        message.destination for message in record.of(journal.MessageSent) if message.fate != "delivered"
    ]
    servers = dict.fromkeys(host.name for host in (pool.manager, *pool.submit_hosts))
    others = [name for name in dict.fromkeys([*nodes, *pool.hosts]) if name not in servers]
    return servers | dict.fromkeys(others[:_MOST_NODES])


def _messages(record: Record, focus: float, hosts: dict[str, None], words: _Words) -> list[float]:
    """Return a flat list with five numbers for each message: its time, sender, receiver, name and fate."""
    messages = [m for m in record.of(journal.MessageSent) if m.source in hosts and m.destination in hosts]
    middle = bisect.bisect(messages, focus, key=lambda message: message.at)
    first = max(0, min(middle - _MOST_MESSAGES // 2, len(messages) - _MOST_MESSAGES))
    flat: list[float] = []
    for message in messages[first : first + _MOST_MESSAGES]:
        ends = f"{message.sender} {message.source}", f"{message.receiver} {message.destination}"
        flat += [round(message.at, 3), *(words[text] for text in (*ends, message.name, message.fate))]
    return flat
