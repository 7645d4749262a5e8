"""What became of a run's jobs, and what deserves attention even if no property broke."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..emulator import codes, journal
from ..emulator.classads.ads import Ad
from ..emulator.text import count
from ..properties.running.outcome import Outcome
from ..properties.scenarios.workload import SUBMIT_COMMAND
from .causes import machines
from .record import Record
from .stranded import stranded_cores
from .terminal import Row, Section, layout
from .wording import clip, duration, ending, fate, job_id, listing, reason_of, sentence, times

_MOST_OF_A_KIND = 3
_ACTIONS = {"condor_hold": "hold", "condor_release": "release", "condor_rm": "remove"}
_DONE = {"hold": "held", "release": "released", "remove": "removed"}
_BAD_ENDS = {
    "is held": "jobs-held",
    "was removed": "jobs-removed",
    "failed": "jobs-failed",
    "never started": "jobs-never-started",
}
_ASKED_FOR = (codes.Hold.UserRequest, codes.Hold.SubmittedOnHold)
_FAILURES = (codes.REMOTE_ERROR, codes.SHADOW_EXCEPTION, codes.RECONNECT_FAILED)
# A host is singled out if this share of its runs fail, at most this share fail elsewhere, and the
# probability of that happening by chance is below the third number.
_MOST_RUNS, _FEW_RUNS, _CHANCE = 0.5, 0.2, 0.1


class Notable(NamedTuple):
    """Something in a run that an administrator would want to know of."""

    kind: str  # as listed in docs/reports.md
    text: str
    jobs: tuple[str, ...] = ()  # by their ids
    hosts: tuple[str, ...] = ()


class Overview(NamedTuple):
    fates: dict[str, int]  # the commonest first
    notable: list[Notable]
    stopped: str = ""  # why the run ended before its jobs did

    @property
    def jobs(self) -> str:
        return listing((f"{number:,} {text}" for text, number in self.fates.items()), 6) or "none"

    def lines(self) -> list[str]:
        return [f"Jobs: {self.jobs}.", *(row.text for row in (*self.stop().rows, *self.notes().rows))]

    def stop(self) -> Section:
        return Section("Stopped", [Row(self.stopped)] if self.stopped else [])

    def notes(self) -> Section:
        texts = []
        for kind in dict.fromkeys(found.kind for found in self.notable):
            alike = [found.text for found in self.notable if found.kind == kind]
            texts += alike[:_MOST_OF_A_KIND]
            if rest := alike[_MOST_OF_A_KIND:]:
                texts[-1] += f" --json has {len(rest):,} more of this kind."
        return Section("Notable", [Row(text, "-" if len(texts) > 1 else "") for text in texts])

    def sections(self) -> list[Section]:
        return [Section("Jobs", [Row(f"{self.jobs}.")]), self.stop(), self.notes()]

    def text(self) -> str:
        return layout(self.sections())

    def to_json(self) -> dict[str, Any]:
        notable = [found._asdict() for found in self.notable]
        return {"jobs": self.fates, "stopped": self.stopped or None, "notable": notable}


def overview(outcome: Outcome) -> Overview:
    """Count the jobs by how they ended, and find what is notable. A healthy run has nothing notable."""
    record = Record(outcome)
    fates = Counter(fate(ad) for ad in record.jobs.values())
    notable = [*_commands(record), *_bad_ends(record), *_gathered_failures(record)]
    notable += [Notable(kind, text, hosts=hosts) for kind, text, hosts in machines.notable(record)]
    if stranded := stranded_cores(record):
        notable.append(Notable("stranded-cores", stranded.text, hosts=stranded.hosts))
    return Overview(dict(fates.most_common()), notable, _stopped(record))


def _stopped(record: Record) -> str:
    """Return why the run ended before its jobs did, or an empty string if it did not."""
    outcome, jobs = record.outcome, record.outcome.unfinished
    if not jobs:
        return ""
    head = f"The run stopped early, at {duration(outcome.seconds)}, with {count(len(jobs), 'job')} unfinished"
    if outcome.scenario.until is not None:
        return f"{head}, because of `until`."
    first = next((job for job in jobs if record.jobs[job]["JobStatus"] != codes.IDLE), jobs[0])
    return (
        f"{head}. Job {record.label(first)}: {sentence(outcome.waiting.get(first, 'it was on its way'))} "
        "--horizon and --capped-retries say how far a run is played."
    )


def _labels(record: Record, jobs: list[str]) -> tuple[str, ...]:
    return tuple(map(record.label, jobs))


def _named(record: Record, jobs: list[str]) -> str:
    return f"job{'s' * (len(jobs) > 1)} {listing(_labels(record, jobs))}"


class _Cluster(NamedTuple):
    at: float
    owner: str
    jobs: list[str]


def _clusters(record: Record) -> list[_Cluster]:
    clusters: dict[tuple[str, float], _Cluster] = {}
    for event in record.stream(journal.JobQueued):
        key = event.job.rpartition(".")[0], event.at
        clusters.setdefault(key, _Cluster(event.at, event.ad["Owner"], [])).jobs.append(event.job)
    return list(clusters.values())


def _queued_by(record: Record) -> dict[int, list[str]]:
    """Return the jobs that each condor_submit queued. The key is the command's index among all commands.

    A cluster is committed while its command waits, or later if the command gave up on a slow schedd.
    """
    submits = {
        number: run
        for number, run in enumerate(record.of(journal.CommandRun))
        if run.command.partition(" ")[0] == "condor_submit" and (run.valid or not run.exit)
    }
    unstarted: defaultdict[str, list[int]] = defaultdict(list)  # by user, the latest first
    for number in sorted(submits, key=lambda number: -submits[number].started_at):
        unstarted[submits[number].user].append(number)
    waiting: defaultdict[str, list[int]] = defaultdict(list)  # by user: those that may yet queue a cluster
    queued = {}
    for at, owner, jobs in _clusters(record) if any(run.exit for run in submits.values()) else ():
        while unstarted[owner] and submits[unstarted[owner][-1]].started_at <= at:
            waiting[owner].append(unstarted[owner].pop())
        waiting[owner] = [one for one in waiting[owner] if submits[one].exit or at <= submits[one].at]
        if waiting[owner]:
            *_, number = min(
                (bool(submits[one].exit), abs(submits[one].at - at), one) for one in waiting[owner]
            )
            waiting[owner].remove(number)
            queued[number] = jobs
    return queued


def _acted_on(record: Record, run: journal.CommandRun) -> journal.ActionBegun | None:
    """Return the hold, release or remove that the schedd committed for this command, if there is one."""
    if (wanted := _ACTIONS.get(run.command.partition(" ")[0])) is None:
        return None
    committed = {(end.host, end.number) for end in record.of(journal.ActionEnded) if end.committed}
    begun = [
        event
        for event in record.of(journal.ActionBegun)
        if event.action == wanted and run.started_at <= event.at <= run.at
    ]
    return next(
        (event for event in begun[:1] if event.jobs and (event.host, event.number) in committed), None
    )


def _commands(record: Record) -> Iterator[Notable]:
    runs, queued = record.of(journal.CommandRun), _queued_by(record)
    failures: defaultdict[tuple[str, str], list[journal.CommandRun]] = defaultdict(list)
    for number, run in enumerate(runs):
        if not run.exit:
            continue
        head = f"`{clip(run.command, 80)}` reported an error at {duration(run.at)}"
        if jobs := queued.get(number):
            yield Notable(
                "command-took-effect",
                f"{head}, yet it queued {_named(record, jobs)}. It said: {_complaint(run)}",
                _labels(record, jobs),
            )
            retries = [
                queued[other]
                for other in queued
                if other > number and (runs[other].command, runs[other].user) == (run.command, run.user)
            ]
            # A workload's submits all have one command line, and each has other jobs.
            if retries and run.command != SUBMIT_COMMAND:
                yield from _duplicates(record, run, jobs, retries[0])
        elif action := _acted_on(record, run):
            done = f"{_DONE[action.action]} {_named(record, action.jobs)}"
            text = f"{head}, yet it {done}. It said: {_complaint(run)}"
            yield Notable("command-took-effect", text, _labels(record, action.jobs))
        else:
            failures[run.command, _complaint(run)].append(run)
    for (command, complaint), alike in failures.items():
        often = f" {times(len(alike))}, first" * (len(alike) > 1)
        yield Notable(
            "command-failed", f"`{clip(command, 80)}` failed{often} at {duration(alike[0].at)}: {complaint}"
        )


def _complaint(run: journal.CommandRun) -> str:
    said = run.output.removeprefix("Submitting job(s)").lstrip(".\n")
    return sentence(clip(said)) if said else "nothing."


def _duplicates(
    record: Record, run: journal.CommandRun, jobs: list[str], again: list[str]
) -> Iterator[Notable]:
    both = [
        pair
        for pair in zip(jobs, again, strict=False)
        if all(record.of(journal.ProgramStarted, job) for job in pair)
    ]
    text = f"`{clip(run.command, 80)}` was run again, and queued the same work as {_named(record, again)}"
    text += f": {count(len(both), 'job')} ran twice." if both else "."
    yield Notable("duplicate-work", text, _labels(record, jobs + again))


def _bad_end(record: Record, job: str, ad: Ad) -> tuple[str, str] | None:
    """Return what went wrong with the job, as words that can follow "every job", and the reason."""
    status = ad["JobStatus"]
    if status == codes.HELD:
        return "is held", reason_of(str(ad.get("HoldReason") or "no reason is given"))
    if status == codes.REMOVED:
        return "was removed", reason_of(str(ad.get("RemoveReason") or "no reason is given"))
    if status == codes.COMPLETED and (ad.get("ExitBySignal") or ad.get("ExitCode")):
        exits = record.of(journal.ProgramExited, job)
        return "failed", f"its program {ending(exits[-1].status)}" if exits else fate(ad)
    if status == codes.IDLE and job in record.outcome.waiting and not record.of(journal.ProgramStarted, job):
        return "never started", record.outcome.waiting[job]
    return None


def _bad_ends(record: Record) -> Iterator[Notable]:
    """Yield the bad ends that affect every job or a whole cluster, and holds and removals that no user asked
    for.
    """
    ends: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for job, ad in record.jobs.items():
        if end := _bad_end(record, job, ad):
            ends[end[0]][job] = end[1]
    clusters = [cluster.jobs for cluster in _clusters(record)] if ends else []
    for what, reasons in ends.items():
        whole = [cluster for cluster in clusters if len(cluster) > 1 and set(cluster) <= reasons.keys()]
        unasked = [job for job in reasons if _is_unasked(record, job)]
        if len(reasons) == len(record.jobs):
            jobs = list(reasons)
            head = f"Every job {what}" if len(jobs) > 1 else f"The only job {what}"
            head = "No job ever started" if what == "never started" else head
        elif what in ("is held", "was removed") and unasked:
            jobs = unasked
            plural = what.replace("is ", "are ").replace("was ", "were ")
            head = f"{len(jobs):,} of {len(record.jobs):,} jobs {plural if len(jobs) > 1 else what}"
        elif what in ("failed", "never started") and whole:
            jobs = [job for cluster in whole for job in cluster]
            numbers = listing(job_id(cluster[0]).partition(".")[0] for cluster in whole)
            head = f"The {len(jobs):,} jobs of cluster{'s' * (len(whole) > 1)} {numbers} {what}"
        else:
            continue
        hosts = {host.name: None for job in jobs for _, host in record.visits(job)}
        nodes = [host for host in record.scenario.hosts if "execute" in host.roles]
        if what == "failed" and len(hosts) == 1 < min(len(nodes), len(jobs)):
            head += f", all on {listing(hosts)}"
        ((reason, number),) = Counter(reasons[job] for job in jobs).most_common(1)
        head += f", {number:,} of them for this reason" * (number < len(jobs))
        yield Notable(
            _BAD_ENDS[what],
            f"{head}: {sentence(clip(reason))}",
            _labels(record, jobs),
        )


def _is_unasked(record: Record, job: str) -> bool:
    ad = record.jobs[job]
    if ad["JobStatus"] == codes.HELD:
        return ad.get("HoldReasonCode") not in _ASKED_FOR
    return not any(
        move.action for move in record.of(journal.JobStatusChanged, job) if move.new == codes.REMOVED
    )


def _runs(record: Record) -> Iterator[tuple[str, str, str]]:
    """Yield the host and the job of each run that ended, and how it failed (empty for a success).

    A run that a policy or a command cut short is left out.
    """
    for job, events in record.by_job.items():
        host = ""
        for event in events:
            if isinstance(event, journal.SlotChanged) and event.state == "Claimed/Busy":
                host = event.host
            elif isinstance(event, journal.JobEvent) and host:
                status = event.data.get("status")
                if status is not None:
                    yield host, job, f"the program {ending(status)}" if status else ""
                elif event.code in _FAILURES and event.data.get("code") != codes.Hold.StartdHeldJob:
                    yield host, job, reason_of(event.data["reason"])
                else:
                    continue
                host = ""


def _gathered_failures(record: Record) -> Iterator[Notable]:
    """Yield a notice if runs fail on a few hosts far more often than on the others."""
    runs = list(_runs(record))
    ended, failed = Counter(host for host, _, _ in runs), Counter(host for host, _, how in runs if how)
    bad = sorted(host for host, number in failed.items() if number > 1 and number >= _MOST_RUNS * ended[host])
    there, failed_there = (sum(counts[host] for host in bad) for counts in (ended, failed))
    elsewhere, failed_elsewhere = ended.total() - there, failed.total() - failed_there
    if not bad or not elsewhere or failed_elsewhere > _FEW_RUNS * elsewhere:
        return
    # An upper bound on the probability of so many failures on any set of hosts of this size, if every host
    # failed as often as the others do.
    rate = (failed_elsewhere + 0.5) / (elsewhere + 1)
    ways = math.comb(len(ended), len(bad)) * math.comb(there, failed_there)
    if math.log(ways) + failed_there * math.log(rate) > math.log(_CHANCE):
        return
    failures = [(job, how) for host, job, how in runs if how and host in bad]
    ((commonest, _),) = Counter(how for _, how in failures).most_common(1)
    yield Notable(
        "failures-on-host",
        f"Failures gather on {listing(bad)}: {failed_there:,} of {count(there, 'run')} failed there, and "
        f"{failed_elsewhere:,} of {elsewhere:,} elsewhere. Most often: {sentence(clip(commonest, 160))}",
        _labels(record, list(dict.fromkeys(job for job, _ in failures))),
        tuple(bad),
    )
