"""Why a job was idle: the pool is looked at as it stood during the job's longest wait."""

import functools
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ...emulator import codes, journal
from ...emulator.ads import Ad
from ...emulator.analysis import Analysis, analyse
from ...emulator.daemons.negotiator.accountant import Accountant
from ...emulator.daemons.negotiator.daemon import ACCOUNTANT_LOG
from ...emulator.pool import Pool
from ..record import Record, Span
from ..trials import Finding, Quote, Remedy, with_knobs
from ..wording import count, duration, job_id, listing
from .clauses import mismatches


class Scene(NamedTuple):
    """The pool at one moment of the wait."""

    at: float
    silent: list[str]  # the daemons that the job needs, and that do not answer
    ad: Ad
    analysis: Analysis
    running: int  # jobs of its schedd
    ahead: int  # its owner's idle jobs that go first
    holders: Counter[str]  # claimed slots by user, on the machines that would take it
    priorities: dict[str, float]
    charged: float  # to its submitter


def findings(record: Record, job: str, explained: bool) -> Iterator[Finding]:
    """Where something else has gone wrong (`explained`), an ordinary wait is not worth a word."""
    waits = record.waits(job)
    if not waits:
        return
    stuck = record.jobs[job]["JobStatus"] == codes.IDLE
    wait = max(waits, key=lambda span: span.seconds)
    rejections = [event for event in record.of(journal.MatchRejected) if wait.start <= event.at <= wait.end]
    if wait.seconds < 1 or (explained and not rejections and not (stuck and not record.visits(job))):
        return
    own = [event for event in rejections if event.job == job] or rejections
    moments = [wait.end if stuck and wait is waits[-1] else (wait.start + wait.end) / 2]
    moments += [min(event.at + 1, wait.end - 0.01) for event in own[:1]]
    scenes = [scene for scene in record.revisit(moments, functools.partial(_look, job)) if scene]
    for scene in reversed(scenes):
        if found := list(_obstacles(record, job, wait, scene)):
            yield from found
            return
    if scenes and not explained:
        yield _ordinary(record, job, wait, scenes[-1])


def _submitter(ad: Ad) -> str:
    return f"{ad.get('AccountingGroup', ad['Owner'])}@{ad['User'].partition('@')[2]}"


def _look(job: str, pool: Pool) -> Scene | None:
    submit, manager = pool.host(job.partition("#")[0]), pool.manager
    queue = pool.queue(submit) or pool.stored_queue(submit)
    if job_id(job) not in queue:
        return None
    ad = dict(queue[job_id(job)])
    silent = [
        f"{daemon} on {host.name}"
        for host, daemon in ((submit, "schedd"), (manager, "collector"), (manager, "negotiator"))
        if daemon not in host.listeners or host.listeners[daemon].paused
    ]
    slots = [dict(slot) for slot in pool.advertised_slots()]
    analysis = analyse(ad, slots, submit.time())
    suitable = {slot["Machine"] for slot in analysis.claimed + analysis.full}

    def turn(other: Ad) -> tuple[int, ...]:
        priority = other.get("JobPrio", 0)
        return -priority if isinstance(priority, int) else 0, other["ClusterId"], other["ProcId"]

    idle = [other for other in queue.values() if other["JobStatus"] == codes.IDLE]
    accountant = Accountant(manager.config("negotiator"), *manager.records(ACCOUNTANT_LOG).read())
    return Scene(
        pool.now,
        silent,
        ad,
        analysis,
        sum(other["JobStatus"] == codes.RUNNING for other in queue.values()),
        sum(other["Owner"] == ad["Owner"] and turn(other) < turn(ad) for other in idle),
        Counter(slot["RemoteUser"] for slot in slots if "RemoteUser" in slot and slot["Machine"] in suitable),
        {name: accountant.priority(name) for name in accountant.accounts},
        accountant.usage(_submitter(ad)),
    )


def _obstacles(record: Record, job: str, wait: Span, scene: Scene) -> Iterator[Finding]:
    analysis, when = scene.analysis, f"At {duration(scene.at)}"
    submit, manager = record.submit_host(job), record.pool.manager
    rejections = [
        event
        for event in record.of(journal.MatchRejected)
        if event.submitter == _submitter(scene.ad) and event.at <= scene.at
    ]
    reason = next(reversed([event for event in rejections if event.job == job] or rejections), None)
    limit = re.match(r"concurrency limit ([^\s,]+)", reason.reason) if reason else None
    if scene.silent:
        yield Finding(f"{when} the {listing(scene.silent)} did not answer, so no match could be made.")
    elif not analysis.total:
        yield Finding(f"{when} the collector knew of no slots: no node was up, or none had reached it.")
    elif not (analysis.willing or analysis.claimed or analysis.full):
        yield from mismatches(record, job, scene.at, analysis)
    elif limit and (uses := record.command(job, "ConcurrencyLimits")):
        line = record.knob(manager, f"{limit[1].upper()}_LIMIT", scene.at, "negotiator")
        if not line.value:
            line = record.knob(manager, "CONCURRENCY_LIMIT_DEFAULT", scene.at, "negotiator")
        raised = with_knobs(record, [manager], {line.name: "1000000"})
        yield Finding(
            f"{when} the concurrency limit {limit[1]} had no room for the job, whatever slots were free.",
            (Remedy(f"If more such jobs may run at once, raise {line.place}.", raised),),
            (Quote(uses), Quote(line)),
        )
    elif scene.running >= record.config(submit, scene.at, "schedd").int("MAX_JOBS_RUNNING"):
        line = record.knob(submit, "MAX_JOBS_RUNNING", scene.at, "schedd")
        yield Finding(
            f"{when} the schedd was running {count(scene.running, 'job')}, which is all that it may.",
            (Remedy(f"Raise {line.place}.", with_knobs(record, [submit], {line.name: "1000000"})),),
            (Quote(line),),
        )
    elif (
        analysis.willing
        and reason
        and scene.charged > (held := _claims(record, _submitter(scene.ad), scene.at))
    ):
        yield Finding(
            f"{count(len(analysis.willing), 'free slot')} would take the job, but at {duration(scene.at)} the "
            f"negotiator was charging {scene.ad['Owner']} for {scene.charged:g} cores, with {held:g} really "
            f'claimed. That is past the fair share, so it offers nothing, and says only "{reason.reason}".',
            (Remedy("Restart the negotiator, which makes it count again: condor_restart -negotiator."),),
        )


def _claims(record: Record, submitter: str, at: float) -> float:
    claims = {event.slot: event for event in record.of(journal.ClaimChanged) if event.at <= at}
    return sum(claim.weight for claim in claims.values() if claim.submitter == submitter)


def _ordinary(record: Record, job: str, wait: Span, scene: Scene) -> Finding:
    analysis, manager = scene.analysis, record.pool.manager
    waited = f"It waited {duration(wait.seconds)}"
    if analysis.willing:
        line = record.knob(manager, "NEGOTIATOR_INTERVAL", scene.at, "negotiator")
        cause = (
            f"{waited} for the next negotiation cycle; {count(len(analysis.willing), 'slot')} would take it."
        )
        return Finding(cause, quotes=(Quote(line),))
    users = listing(f"{user.partition('@')[0]} ({number})" for user, number in scene.holders.most_common())
    suitable = len(analysis.claimed) + len(analysis.full)
    cause = f"{waited} for room: the {count(suitable, 'slot')} that it fits ran jobs of {users or 'others'}."
    if scene.ahead:
        cause += f" {count(scene.ahead, 'idle job')} of its owner went first, by priority and then age."
    quotes, remedies = [], []
    rivals = [user for user in scene.holders if user != scene.ad["User"] and user in scene.priorities]
    if rivals and (me := _submitter(scene.ad)) in scene.priorities:
        priorities = ", ".join(
            f"{user.partition('@')[0]} {scene.priorities[user]:.0f}" for user in [me, *rivals[:3]]
        )
        cause += f" User priorities, where lower is better: {priorities}."
        quotes.append(Quote(record.knob(manager, "PREEMPTION_REQUIREMENTS", scene.at, "negotiator")))
    if analysis.full and isinstance(cpus := scene.ad.get("RequestCpus"), int) and cpus > 1:
        cause += f" It needs {cpus} cores at once, and smaller jobs take each core that comes free."
        remedies.append(Remedy(f"Empty a node for it: condor_drain {analysis.full[0]['Machine']}."))
    return Finding(cause, tuple(remedies), tuple(quotes))
