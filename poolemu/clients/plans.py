"""The faults that a client could meet, worked out from what it did in a run. Lost replies come first."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from .facts import Exchanged, Facts, Job

T = TypeVar("T")

KINDS = (
    "socket-close",
    "job-failure",
    "kill-daemon",
    "force-hold",
    "force-evict",
    "permission-denied",
    "node-crash",
    "latency",
)
HELD_S = 20  # until a held job is released, as its owner would do
LATE_S = 30  # more than the 20 s after which HTCondor's own tools give up
# When one of these is lost, the schedd has acted and the client cannot know.
_OUTCOMES = (
    "COMMIT_TRANSACTION_REPLY",
    "ACT_ON_JOBS_DONE",
    "SET_ATTRIBUTE_REPLY",
    "SPOOL_JOB_FILES_REPLY",
    "TRANSFER_DATA_REPLY",
)
# The requests that open an exchange, which is where a daemon may refuse it.
_OPENINGS = ("NEW_CLUSTER", "QUERY_JOB_ADS", "QUERY_ADS", "ACT_ON_JOBS", "SET_ATTRIBUTE", "SPOOL_JOB_FILES",
             "TRANSFER_DATA")  # fmt: skip


class Candidate(NamedTuple):
    """A fault, as `exec --fault` takes it."""

    text: str
    costs_s: float = 0  # the pool's seconds by which it may delay the client, beyond the pool's own recovery
    real_time: bool = False  # it tests the client's own timeouts, which a faster pool would not reach

    @property
    def kind(self) -> str:
        return self.text.partition(":")[0]


def _fault(name: str, **fields: object) -> str:
    return f"{name}:{','.join(f'{key}={value}' for key, value in fields.items() if value is not None)}"


def _spread(items: Sequence[T]) -> list[T]:
    """Return the items with the first, the last and the middle one in front."""
    front = [0, len(items) - 1, len(items) // 2] if items else []
    return [items[place] for place in dict.fromkeys([*front, *range(len(items))])]


def _aim(facts: Facts, message: Exchanged, missed: int = 0) -> dict[str, object]:
    """Return the fields that aim a fault at the message. Other hosts query the collector too."""
    nth = message.nth - missed
    host = facts.host if message.daemon_host != facts.host else None
    return {"message": message.name, "nth": nth if nth > 1 else None, "host": host}


def _at_message(facts: Facts, message: Exchanged) -> Iterator[Candidate]:
    aim = _aim(facts, message)
    yield Candidate(_fault("socket-close", **aim))
    if message.name in _OUTCOMES or message.name == "QUERY_JOB_ADS":
        yield Candidate(_fault("kill-daemon", **(aim | {"host": message.daemon_host, "daemon": "schedd"})))
    if message.name in _OPENINGS:
        refused = _fault("permission-denied", host=message.daemon_host, command=message.name, nth=message.nth)
        yield Candidate(refused)
    # To the client, a late request and its late reply are the same wait.
    if not message.is_request:
        late = _fault("latency", **(aim | {"nth": message.nth, "seconds": LATE_S}))
        yield Candidate(late, LATE_S, real_time=message.name in _OUTCOMES)


def _at_job(facts: Facts, job: Job, unreleased: bool) -> Iterator[Candidate]:
    aim = {"job": job.id, "host": job.schedd_host if job.schedd_host != facts.host else None}
    yield Candidate(_fault("job-failure", **aim))
    yield Candidate(_fault("force-hold", **aim, release_after=HELD_S), HELD_S)
    yield Candidate(_fault("force-hold", **aim, running="true", release_after=HELD_S), HELD_S)
    if unreleased:
        yield Candidate(_fault("force-hold", **aim))
    yield Candidate(_fault("force-evict", **aim))


def _at_starts(facts: Facts) -> Iterator[list[Candidate]]:
    """Yield the faults that strike as each job starts on an execute host."""
    started = [job for job in facts.jobs if job.host and not job.on_submit_host]
    started.sort(key=lambda job: job.started_at)
    for job in _spread(started):
        earlier = started[: started.index(job) + 1]
        start = {"message": "BEGIN_EXECUTION"}
        of_schedd = sum(other.schedd_host == job.schedd_host for other in earlier)
        of_host = sum(other.host == job.host for other in earlier)
        lasts = 60 * math.ceil(1 + job.started_at / 30)  # it counts from the client's start
        yield [
            Candidate(_fault("kill-daemon", host=job.schedd_host, daemon="schedd", **start, nth=of_schedd)),
            Candidate(
                _fault("node-crash", host=job.host, **start, nth=of_host, lasts=lasts), lasts + job.lease_s
            ),
        ]


def singles(facts: Facts, unreleased: bool = False) -> list[Candidate]:
    """Return each fault that the client could meet: a round with one of each sort, then the next of each.

    With `unreleased`, there are also holds that nobody releases.
    """
    by_name: defaultdict[str, list[Exchanged]] = defaultdict(list)
    for message in facts.messages:
        by_name[message.name].append(message)
    targets = [
        # A client that polls sends as many queries as time allows, so three stand for all.
        [list(_at_message(facts, one)) for one in _spread(alike)[: 3 if name.startswith("QUERY") else None]]
        for name, alike in by_name.items()
    ]
    targets.append([list(_at_job(facts, job, unreleased)) for job in _spread(facts.jobs)])
    targets.append(list(_at_starts(facts)))
    found: list[Candidate] = []
    for one_of_each in itertools.zip_longest(*targets, fillvalue=[]):
        found += sorted(itertools.chain(*one_of_each), key=_rank)
    return list(dict.fromkeys(found))


def _rank(candidate: Candidate) -> int:
    if candidate.kind == "socket-close" and any(name in candidate.text for name in _OUTCOMES):
        return -2
    return -1 if candidate.real_time else KINDS.index(candidate.kind)  # the long ones start early


def followers(first: Candidate, facts: Facts) -> list[Candidate]:
    """Return the faults that strike a client as it recovers from `first`. `facts` are of that run."""
    found: dict[str, Candidate] = {}
    for message in facts.messages:
        if message.after_faults and not message.is_request and message.name not in found:
            # A message that the first fault has cut never reaches the second, which so counts one fewer.
            cut = first.kind == "socket-close" and f"message={message.name}," in f"{first.text},"
            found[message.name] = Candidate(_fault("socket-close", **_aim(facts, message, missed=cut)))
    later = (job for job in facts.jobs if job.after_faults)
    failures = [next(_at_job(facts, job, False)) for job in itertools.islice(later, 1)]
    return sorted([*found.values(), *failures], key=lambda one: (_rank(one), "QUERY" not in one.text))
