"""The outcome of playing a scenario: its violations, results and digest, and their JSON form."""

import hashlib
import json
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import attrs

from ...emulator import codes, journal
from ...emulator.classads.ads import Ad
from ...emulator.pool import Pool
from ...emulator.spec import DOMAIN
from ...emulator.storage.shelf import ShelvedAds
from ..figures.table import Figures
from ..scenarios.scenario import Scenario, Violation
from .observer import peek, schedd_of, short_name, stream_path

_UNLISTED_EVENTS = (codes.IMAGE_SIZE, codes.FILE_TRANSFER)


@attrs.define
class StepResult:
    """One step's result. `exit` is None if it ran no command, or the run ended before the command did."""

    at: float
    exit: int | None = None
    output: str = ""


@attrs.frozen
class Snapshot:
    at: float
    queue: dict[str, int] | None  # JobStatus by id; None while the schedd does not answer
    slots: dict[str, str]  # State/Activity, as the collector has it


class Coverage(NamedTuple):
    faults: Counter[str]  # injections that took effect
    properties: Counter[str]  # times that there was something to check


def _slot_name(name: str) -> str:
    return name.removesuffix(f".{DOMAIN}")


def take_snapshot(pool: Pool, at: float) -> Snapshot:
    queues = [(host, pool.queue(host)) for host in pool.submit_hosts]
    statuses = {
        short_name(journal.JobName.text(host.name, job), pool): ad["JobStatus"]
        for host, queue in queues
        for job, ad in (queue or {}).items()
    }
    slots = {_slot_name(ad["Name"]): f"{ad['State']}/{ad['Activity']}" for ad in pool.advertised_slots()}
    return Snapshot(at, None if queues[0][1] is None else statuses, slots)


def digest_of(pool: Pool, ads: ShelvedAds) -> str:
    """Return a hash of the journal's observable events and of the jobs' output files as they are now."""
    digest = hashlib.sha256(pool.journal.digest().encode())
    for job in ads:
        ad = ads.part(job, "Iwd", "Out", "Err")
        for attribute in "Out", "Err":
            if (path := stream_path(ad, attribute)) and (content := peek(schedd_of(job, pool), path)):
                digest.update(b"%b %d %b" % (path.encode(errors="replace"), content.size, content.data))
    return digest.hexdigest()


@attrs.frozen(kw_only=True, repr=False)
class Outcome:
    scenario: Scenario  # with the steps that were played
    pool: Pool  # it no longer runs, but can be looked at
    digest: str
    seconds: float
    violations: list[Violation]
    known: list[Violation]  # HTCondor's own design, where the user cannot mend it
    steps: list[StepResult]
    looks: list[Snapshot]
    coverage: Coverage
    figures: Figures
    waiting: dict[str, str]  # by job, as the journal names it: the reason that the pool states
    ads: Mapping[str, Ad]  # every job, as it was when it was queued or when it left
    unfinished: list[str] = attrs.Factory(list)  # jobs that were still on their way when the run stopped
    exemptions: Counter[str] = attrs.Factory(Counter)  # by property: the lapses that a fault explained
    # By property: the jobs of violations that came past the most that are kept of a kind.
    unlisted: dict[str, list[str]] = attrs.Factory(dict)
    refused_jobs: int = 0  # jobs of the workload whose condor_submit failed
    first_refusal: str = ""  # what the first such condor_submit printed

    def to_json(self) -> dict[str, Any]:
        return self._document(list(self._jobs()))

    def json_pieces(self, more: Mapping[str, Any]) -> Iterator[str]:
        """Yield the text of `to_json() | more`, with no more than one job's ad in memory at a time."""
        for number, (key, value) in enumerate((self._document([]) | dict(more)).items()):
            yield f"{', ' if number else '{'}{json.dumps(key)}: "
            if key == "jobs":
                yield "["
                yield from ((", " if at else "") + json.dumps(job) for at, job in enumerate(self._jobs()))
                yield "]"
            else:
                yield json.dumps(value)
        yield "}"

    def _document(self, jobs: list[dict[str, Any]]) -> dict[str, Any]:
        return {
            "digest": self.digest,
            "seconds": float(self.seconds),
            "violations": [self._violation(violation) for violation in self.violations],
            "known": [self._violation(violation) for violation in self.known],
            "waiting": {short_name(job, self.pool): reason for job, reason in self.waiting.items()},
            "unfinished": [short_name(job, self.pool) for job in self.unfinished],
            "refused_jobs": self.refused_jobs,
            "steps": [attrs.asdict(step) for step in self.steps],
            "looks": [attrs.asdict(look) for look in self.looks],
            "jobs": jobs,
            "slots": self._slots(),
            "figures": self.figures,
            "coverage": {kind: dict(counts) for kind, counts in self.coverage._asdict().items()},
            "exemptions": dict(self.exemptions),
        }

    def _violation(self, violation: Violation) -> dict[str, Any]:
        return {**attrs.asdict(violation), "jobs": [short_name(job, self.pool) for job in violation.jobs]}

    def _jobs(self) -> Iterator[dict[str, Any]]:
        pool = self.pool
        queued = {
            journal.JobName.text(host.name, job): ad
            for host in pool.submit_hosts
            for job, ad in pool.latest_queue(host).items()
        }
        events: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))  # each code, then its time
        for event in pool.journal.events.of(journal.JobEvent):
            if event.code not in _UNLISTED_EVENTS:
                events[event.job].extend((event.code, event.at))
        for job in dict.fromkeys([*self.ads, *queued]):
            ad = queued[job] if job in queued else self.ads[job]
            path = stream_path(ad, "Out")
            content = peek(schedd_of(job, pool), path) if path else None
            yield {
                "id": short_name(job, pool),
                "in_queue": job in queued,
                "events": [f"{int(code):03}" for code in events[job][::2]],
                "times": [round(at, 3) for at in events[job][1::2]],
                "ad": dict(ad),
                "output": content and content.data.decode(errors="replace"),
            }

    def _slots(self) -> list[dict[str, Any]]:
        slots: dict[str, dict[str, Any]] = {}
        for event in self.pool.journal.events.of(journal.SlotChanged):
            slot = slots.setdefault(event.slot, {"name": _slot_name(event.slot), "states": [], "times": []})
            if event.at > 0 and event.state != "Deleted":
                slot["states"].append(event.state)
                slot["times"].append(round(event.at, 3))
        return list(slots.values())
