"""The properties of a client, judged by comparing a run with the runs that had no fault."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ..reports.wording import clip, listing, times
from .facts import Job
from .trials import Trial

DUPLICATE, LEFT_BEHIND, ENDS, VERIFY = "no-duplicate-work", "no-job-left-behind", "client-ends", "verify"
PROPERTIES = {
    DUPLICATE: "No work completes more often than with no fault.",
    LEFT_BEHIND: "A client that reports success leaves no job in the queue.",
    ENDS: "The client ends in time.",
    VERIFY: "The command of --verify accepts each run that reports success.",
}
ADVICE = {
    DUPLICATE: "A request that failed may still have been carried out, and a job that was interrupted runs "
    "again by itself. Before submitting again, look for the job in the queue and in the history.",
    LEFT_BEHIND: "Wait for each job, or remove it. A submit that failed may still have queued its jobs, and "
    "a query that failed does not mean an empty queue. For a client that is meant only to submit, choose the "
    "other properties with --property.",
    ENDS: "Look for a wait that has no limit. If the client is only slow to recover, raise --timeout.",
    VERIFY: "Check how each job ended, and not only that it left the queue.",
}
_WORD = re.compile(r"\w+")


class Lapse(NamedTuple):
    property: str
    message: str


def _work_of(trial: Trial) -> list[Job]:
    """Return the jobs that completed, and if the client reported success, those that it left to complete."""
    states = ("completed", "idle", "running") if trial.status == 0 else ("completed",)
    return [job for job in trial.facts.jobs if job.state in states]


class Baseline:
    """The work that the client does with no fault.

    Two jobs do the same work if their commands and files are the same. But many clients name things anew at
    each try, so jobs are also counted by the shape of their command: the words that have no digit and that
    were in every run with no fault.
    """

    def __init__(self, trials: Sequence[Trial]) -> None:
        words = ({word for job in one.facts.jobs for word in _WORD.findall(job.command)} for one in trials)
        self._steady = {word for word in set.intersection(*words) if not re.search(r"\d", word)}
        self._usual: Counter[object] = Counter()
        for trial in trials:
            for key in self._exactly, self._shape:
                self._usual |= Counter(map(key, _work_of(trial)))

    def _exactly(self, job: Job) -> object:
        return job.command, job.setting

    def _shape(self, job: Job) -> object:
        words = (word if word in self._steady else "*" for word in _WORD.findall(job.command))
        return re.sub(r"\*( \*)+", "*", " ".join(words))

    def _repeated(self, trial: Trial, key: Callable[[Job], object]) -> Iterator[str]:
        alike: defaultdict[object, list[Job]] = defaultdict(list)
        for job in _work_of(trial):
            alike[key(job)].append(job)
        for work, jobs in alike.items():
            if len(jobs) > self._usual[work] > 0:
                done = (
                    "completed"
                    if all(job.state == "completed" for job in jobs)
                    else "completed or was queued"
                )
                yield (
                    f"the same work {done} {times(len(jobs))}, and {times(self._usual[work])} with no fault: "
                    f"jobs {listing((job.id for job in jobs), 8)} ({clip(jobs[-1].command, 100)})"
                )

    def judge(self, trial: Trial) -> dict[str, Lapse | None]:
        """Return the properties that had something to check, each with its lapse if it broke."""
        found: dict[str, str] = {}
        if _work_of(trial):
            repeats = [*self._repeated(trial, self._exactly), *self._repeated(trial, self._shape)]
            found[DUPLICATE] = next(iter(repeats), "")
        if trial.status == 0 and trial.facts.jobs:
            left = listing(f"{job.id} ({job.state})" for job in trial.facts.jobs if job.is_queued)
            found[LEFT_BEHIND] = left and f"the client reported success, and left in the queue: {left}"
        found[ENDS] = f"the client had not ended after {trial.limit_s:.0f} s" if trial.status is None else ""
        if trial.verified is not None:
            found[VERIFY] = "" if trial.verified else "the client reported success, but --verify failed"
        return {name: Lapse(name, message) if message else None for name, message in found.items()}


def behaves_alike(fast: Trial, slow: Trial) -> bool:
    """Return whether a run with no fault went as well on a faster pool as in real time."""

    def outline(trial: Trial) -> object:
        states = Counter("queued" if job.is_queued else job.state for job in trial.facts.jobs)
        return trial.status, trial.verified, trial.facts.setbacks, states

    return outline(fast) == outline(slow)
