"""Cores that stay unused while jobs wait, and what keeps the jobs off them.

The journal gives the longest such stretch of time. The run is then played again to the middle of that
stretch, to see the slots and the queue, unless the run is large.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ..emulator import codes, journal
from ..emulator.classads.ads import Ad
from ..emulator.classads.analysis import analyse
from ..emulator.classads.evaluation import attribute, matches, number
from ..emulator.pool import Pool
from ..emulator.text import count
from .causes.waits import cycles_s
from .record import Record
from .wording import clip, duration, listing

_LEAST_SHARE = 0.1  # of the pool's cores
_LONG_S = 3600
_MOST_KINDS = 20  # of waiting jobs that are looked at
_UNITS = {"Memory": "memory (MiB)", "Disk": "disk (KiB)", "GPUs": "GPUs", "Cpus": "cores"}


class Stranded(NamedTuple):
    text: str
    hosts: tuple[str, ...]


class _Unused(NamedTuple):
    host: str
    cores: float
    reason: str


def stranded_cores(record: Record) -> Stranded | None:
    """Return the worst case, or None unless it outlasts two negotiation cycles and has a visible cause."""
    divisions = {event.host: event for event in record.stream(journal.SlotsDivided)}
    total = sum(event.totals.get("Cpus", 0) for event in divisions.values())
    if not total or not any(record.stream(journal.ProgramStarted)):
        return None
    start, end = max(_stretches(record, total), key=lambda span: span[1] - span[0], default=(0, 0))
    if end - start <= cycles_s(record, end):
        return None
    if record.is_large:
        return _without_cause(record, start, end)
    # A look may fall just between two jobs, so take the one of two looks that sees more unused cores.
    moments = [start + (end - start) * share for share in (0.37, 0.5)]
    spare = [
        _Unused(host, event.spare["Cpus"], "the config gives them to no slot")
        for host, event in divisions.items()
        if event.spare.get("Cpus")
    ]
    waiting, unused = max(record.revisit(moments, _look), key=lambda seen: sum(u.cores for u in seen[1]))
    unused += spare
    cores = sum(part.cores for part in unused)
    if not waiting or cores < max(1, _LEAST_SHARE * total):
        return None
    reasons: Counter[str] = Counter()
    for part in unused:
        reasons[part.reason] += round(part.cores)
    told = [
        f"{f'{n:,} on' if len(reasons) > 1 else 'On'} "
        f"{listing(part.host for part in unused if part.reason == reason)}: {reason}."
        for reason, n in reasons.most_common(2)
    ]
    return Stranded(
        f"Cores are stranded while jobs wait, from {duration(start)} to {duration(end)}: {cores:,.0f} of "
        f"{total:,.0f} were unused, with {count(waiting, 'job')} idle. {' '.join(told)}",
        tuple(dict.fromkeys(part.host for part in unused)),
    )


def _without_cause(record: Record, start: float, end: float) -> Stranded | None:
    """Tell of a long stretch from the journal alone, and name a job whose `why` gives the cause."""
    if end - start < _LONG_S:
        return None
    middle = (start + end) / 2
    job = next(job for job in record.jobs if any(w.start <= middle < w.end for w in record.waits(job)))
    return Stranded(
        f"At least a tenth of the cores were unused while jobs waited, from {duration(start)} to "
        f"{duration(end)}. `poolemu why` on job {record.label(job)} says what kept it off them.",
        (),
    )


def _request(job: Ad, resource: str, slot: Ad) -> float:
    return number(attribute(job, f"Request{resource}", slot), resource == "Cpus")


def _stretches(record: Record, total: float) -> Iterator[tuple[float, float]]:
    """Yield each stretch of time in which some job was idle while a tenth of the cores ran no job."""
    idle: defaultdict[float, int] = defaultdict(int)
    busy: defaultdict[float, float] = defaultdict(float)
    for job, ad in record.jobs.items():
        for span in record.spans(job):
            waits = span.status == codes.IDLE
            cores = _request(ad, "Cpus", {}) * (span.status in (codes.RUNNING, codes.SUSPENDED))
            for at, sign in (span.start, 1), (span.end, -1):
                idle[at] += sign * waits
                busy[at] += sign * cores
    waiting, used, since = 0, 0.0, None
    for at in sorted(idle):
        waiting, used = waiting + idle[at], used + busy[at]
        stranded = waiting and total - used >= max(1, _LEAST_SHARE * total)
        if stranded and since is None:
            since = at
        elif not stranded and since is not None:
            yield since, at
            since = None


def _look(pool: Pool) -> tuple[int, list[_Unused]]:
    """Return the number of idle jobs, and the unused cores that those jobs cannot have."""
    jobs: dict[object, Ad] = {}
    kinds: dict[object, Ad] = {}
    throttled, waiting = True, 0
    for host in pool.submit_hosts:
        queue = pool.queue(host) or {}
        jobs |= {ad.get("GlobalJobId"): ad for ad in queue.values()}
        idle = [ad for ad in queue.values() if ad["JobStatus"] == codes.IDLE]
        running = sum(ad["JobStatus"] == codes.RUNNING for ad in queue.values())
        throttled &= not idle or running >= host.config("schedd").int("MAX_JOBS_RUNNING")
        waiting += len(idle)
        for ad in idle:
            kinds.setdefault((ad["Owner"], *(v for key, v in ad.items() if key.startswith("Requ"))), ad)
    waiters, now, unused = list(kinds.values())[:_MOST_KINDS], pool.manager.time(), []
    for slot in pool.live_slots() if waiters else ():
        cores, reason = number(slot.get("Cpus")), ""
        if slot["State"] == "Claimed" and (job := jobs.get(slot.get("GlobalJobId"))):
            reason = f"a job that asks for {_request(job, 'Cpus', slot):g} has a slot of {cores:g} cores"
            cores -= _request(job, "Cpus", slot)
        elif slot["State"] == "Drained":
            reason = "the machine is drained"
        elif slot["State"] in ("Unclaimed", "Owner") and cores:
            reason = _obstacle(slot, waiters, throttled, now)
        if reason and cores > 0:
            unused.append(_Unused(pool.host(slot["Machine"]).name, cores, reason))
    return waiting, unused


def _obstacle(slot: Ad, waiters: list[Ad], throttled: bool, now: float) -> str:
    """Return what keeps the waiting jobs off a free slot, or an empty string if a match may be under way."""
    if suited := [job for job in waiters if matches(job, slot, now)]:
        if throttled:
            return "the schedd runs as many jobs as MAX_JOBS_RUNNING lets it"
        if all("ConcurrencyLimits" in job for job in suited):
            return "the jobs have concurrency_limits, so they start only as the negotiator lets them"
        return ""
    for resource, unit in _UNITS.items():
        least, left = min(_request(job, resource, slot) for job in waiters), number(slot.get(resource))
        if left < least:
            has = "what is left of its" if slot.get("PartitionableSlot") else "a slot's share of its"
            return f"{has} {unit} is {left:,.0f}, and each waiting job requests {least:,.0f} or more"
    for rejection in analyse(waiters[0], [slot], now).rejections[:1]:
        whose = "the job's requirements need" if rejection.side == "job" else "the machine's policy needs"
        return f"{whose} `{clip(rejection.clause, 100)}`"
    return "what is left of the machine fits no waiting job"
