"""Why a job was idle, from looks at the pool as it stood at several moments of the job's waits."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ...emulator import codes, journal
from ...emulator.classads.ads import Ad
from ...emulator.classads.analysis import Analysis, analyse
from ...emulator.classads.evaluation import evaluate
from ...emulator.daemons.negotiator.accountant import Accountant
from ...emulator.daemons.negotiator.daemon import ACCOUNTANT_LOG
from ...emulator.pool import Pool
from ...emulator.text import count
from ...faults import FaultBegan, FaultHealed
from ...properties.scenarios.scenario import Run
from ..record import Record, Span
from ..trials import Explanation, Quote, Remedy, with_commands, with_knobs, with_step
from ..wording import duration, job_id, listing
from .clauses import mismatches, share
from .quotas import restraint

_MOST_MOMENTS = 10
_MOST_REASONS = 4


class Scene(NamedTuple):
    """The pool at one moment of the wait."""

    at: float
    silent: list[str]  # the daemons that the job needs, and that do not answer
    ad: Ad
    submitter: Ad  # the attributes of the submitter's ad that a constraint is likely to read
    analysis: Analysis
    running: int  # jobs of its schedd
    ahead: int  # its owner's idle jobs that go first
    holders: Counter[str]  # claimed slots by user, on the machines that would take it
    priorities: dict[str, float]
    charged: float  # to its submitter
    heard: bool  # the collector shows idle jobs of its submitter


def findings(record: Record, job: str, broken: str, set_back: bool) -> Iterator[Explanation]:
    """Yield the reasons for the job's waits, in order of time.

    If a property is `broken`, only the last reason is given, and an ordinary wait for room is left out. If
    the job was `set_back` in some other way, a short wait is left out.
    """
    waits = record.waits(job)
    wait = max(waits, key=lambda span: span.seconds, default=None)
    if wait is None or wait.seconds < 1:
        return
    usual_s = cycles_s(record, wait.end)
    stuck = record.jobs[job]["JobStatus"] == codes.IDLE and (
        waits[-1].seconds >= usual_s or broken == "jobs-can-start"
    )
    wait = waits[-1] if stuck else wait
    explained = bool(broken) or (set_back and wait.seconds <= usual_s)
    rejections = [event for event in record.of(journal.MatchRejected) if wait.start <= event.at <= wait.end]
    if explained and not (rejections or stuck):
        return
    own = [event for event in rejections if event.job == job] or rejections
    middle = (wait.start + wait.end) / 2
    moments = [middle, *(min(event.at + 1, wait.end - 0.01) for event in own[:1])]
    moments += [wait.end] if wait.end == record.outcome.seconds else []
    stages = [] if broken else _stages(record, job, waits, usual_s)
    look = functools.partial(_look, job)
    seen = dict(zip(sorted({*moments, *stages}), record.revisit(moments + stages, look), strict=False))
    scenes = [scene for at, scene in seen.items() if scene and at in moments]
    told = next(
        (
            [(scene.at, one) for one in found]
            for scene in scenes[::-1]
            if (found := [*_obstacles(record, job, scene)])
        ),
        [],
    )
    crowded = []
    for scene in (scene for at, scene in seen.items() if scene and at in stages):
        found = list(_obstacles(record, job, scene))
        told += [(scene.at, one) for one in found if one.gist not in {other.gist for _, other in told}]
        crowded += [scene] if not found and not scene.analysis.willing else []
    matched = any(match.at >= wait.start for match in record.of(journal.Matched, job))
    if told:
        told += [(scene.at, one) for scene in crowded[-1:] for one in _for_room(record, job, None, scene)]
        yield from (finding for _, finding in sorted(told, key=lambda pair: pair[0])[-_MOST_REASONS:])
    elif scenes and (not explained or (stuck and not matched)):
        # For a stuck job, prefer a moment with no free slot: one may be free just between two other jobs.
        scene = min(
            scenes, key=lambda scene: (stuck and bool(scene.analysis.willing), abs(scene.at - middle))
        )
        # With a slot free and no job ahead, it is the setback that kept the job waiting.
        if stuck or not set_back or scene.ahead or not scene.analysis.willing:
            yield from _ordinary(record, job, wait, scene)


def _stages(record: Record, job: str, waits: list[Span], usual_s: float) -> list[float]:
    """Return moments to look at: one in each of the longest stretches of waiting in which nobody changed the
    pool.
    """
    changes = [event.at for event in record.of(journal.MatchRejected, job)]
    for kind in journal.HostChanged, journal.CommandRun, FaultBegan, FaultHealed:
        changes += [event.at for event in record.of(kind)]
    stretches = []
    for wait in waits:
        cuts = sorted({wait.start, wait.end, *(at for at in changes if wait.start < at < wait.end)})
        for start, end in itertools.pairwise(cuts):
            # A policy may turn with the clock alone, so a long stretch is looked at more than once.
            parts = min(4, int((end - start) // usual_s))
            stretches += [
                ((end - start) / parts, start + (end - start) * (n + 0.5) / parts) for n in range(parts)
            ]
    return [at for _, at in sorted(stretches, reverse=True)[:_MOST_MOMENTS]]


def cycles_s(record: Record, at: float) -> float:
    """Return the seconds of two negotiation cycles, in which the negotiator sees a change and acts on it."""
    config = record.config(record.pool.manager, at, "negotiator")
    return 2 * max(config.interval("NEGOTIATOR_INTERVAL"), config.int("NEGOTIATOR_CYCLE_DELAY"))


def _submitter(ad: Ad) -> str:
    return f"{ad.get('AccountingGroup', ad['Owner'])}@{ad['User'].partition('@')[2]}"


def _look(job: str, pool: Pool) -> Scene | None:
    submit, manager = pool.host(journal.JobName.parse(job).host), pool.manager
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
        {"Name": _submitter(ad), "ScheddName": submit.fqdn},
        analysis,
        sum(other["JobStatus"] == codes.RUNNING for other in queue.values()),
        sum(other["Owner"] == ad["Owner"] and turn(other) < turn(ad) for other in idle),
        Counter(slot["RemoteUser"] for slot in slots if "RemoteUser" in slot and slot["Machine"] in suitable),
        {name: accountant.priority(name) for name in accountant.accounts},
        accountant.usage(_submitter(ad)),
        any(other["Name"] == _submitter(ad) and other["IdleJobs"] for other in pool.advertised_submitters()),
    )


def _obstacles(record: Record, job: str, scene: Scene) -> Iterator[Explanation]:
    """Yield the rules or failures that kept the job from a match at that moment."""
    analysis, when = scene.analysis, f"At {duration(scene.at)}"
    submit, manager = record.submit_host(job), record.pool.manager
    rejections = [
        event
        for event in record.of(journal.MatchRejected)
        if event.submitter == _submitter(scene.ad) and event.at <= scene.at
    ]
    reason = next(reversed([event for event in rejections if event.job == job] or rejections), None)
    limit = reason.limits[0] if reason and reason.limits else ""
    if scene.silent:
        yield Explanation(f"{when} the {listing(scene.silent)} did not answer, so no match could be made.")
    elif not analysis.total:
        yield Explanation(f"{when} the collector knew of no slots: no node was up, or none had reached it.")
    elif not (analysis.willing or analysis.claimed or analysis.full):
        yield from mismatches(record, job, scene.at, analysis)
    elif constraints := _constraints(record, scene):
        yield from constraints
    elif limit and (uses := record.command(job, "ConcurrencyLimits")):
        line = record.knob(manager, f"{limit.upper()}_LIMIT", scene.at, "negotiator")
        if not line.value:
            line = record.knob(manager, "CONCURRENCY_LIMIT_DEFAULT", scene.at, "negotiator")
        raised = with_knobs(record, [manager], {line.name: "1000000"})
        yield Explanation(
            f"{when} the concurrency limit {limit} had no room for the job, whatever slots were free.",
            (Remedy(f"If more such jobs may run at once, raise {line.place}.", raised),),
            (Quote(uses), Quote(line)),
        )
    elif held_back := restraint(record, _submitter(scene.ad), scene.at):
        yield held_back
    elif scene.running >= record.config(submit, scene.at, "schedd").int("MAX_JOBS_RUNNING"):
        line = record.knob(submit, "MAX_JOBS_RUNNING", scene.at, "schedd")
        yield Explanation(
            f"{when} the schedd was running {count(scene.running, 'job')}, which is all that it may.",
            (Remedy(f"Raise {line.place}.", with_knobs(record, [submit], {line.name: "1000000"})),),
            (Quote(line),),
        )
    elif analysis.willing and reason and scene.charged > (held := _most_claimed(record, scene)):
        restart = Run(math.ceil(scene.at), "condor_restart -negotiator", manager.name, "root")
        yield Explanation(
            f"{count(len(analysis.willing), 'free slot')} would take the job. But at {duration(scene.at)} "
            f"the negotiator was charging {scene.ad['Owner']} for {scene.charged:g} cores, with {held:g} "
            f'really claimed. By its books the fair share is used up, and it says only "{reason.reason}".',
            (
                Remedy(
                    f"For now, make the negotiator count again: {restart.run}.",
                    with_step(record, restart),
                    stopgap=True,
                ),
            ),
        )
    elif analysis.willing and not scene.heard:
        yield from _unheard(record, job, scene)


def _unheard(record: Record, job: str, scene: Scene) -> Iterator[Explanation]:
    """Explain a wait for the schedd's next regular update, before which the negotiator knows of no job."""
    submit = record.submit_host(job)
    config = record.config(submit, scene.at, "schedd")
    idle_s = record.scenario.epoch + scene.at - scene.ad["EnteredCurrentStatus"]
    if cycles_s(record, scene.at) / 2 < idle_s <= config.interval("SCHEDD_INTERVAL"):
        line = record.knob(submit, "SCHEDD_INTERVAL", scene.at, "schedd")
        sooner = str(round(cycles_s(record, scene.at) / 4) or 1)
        yield Explanation(
            f"At {duration(scene.at)} a slot was free, but the negotiator did not know that "
            f"{scene.ad['Owner']} had idle jobs. The schedd reports a new job at once only if its last "
            "update showed no idle job of anybody. Otherwise the job waits for the next SCHEDD_INTERVAL.",
            (
                Remedy(
                    f"Have the schedd report more often: SCHEDD_INTERVAL = {sooner}.",
                    with_knobs(record, [submit], {line.name: sooner}),
                ),
            ),
            (Quote(line),),
        )


def _constraints(record: Record, scene: Scene) -> list[Explanation]:
    manager, analysis = record.pool.manager, scene.analysis
    config, now = record.config(manager, scene.at, "negotiator"), int(record.scenario.epoch + scene.at)
    found = []
    for knob, ads, what in (
        (
            "NEGOTIATOR_SLOT_CONSTRAINT",
            analysis.willing + analysis.claimed + analysis.full,
            "slot that it fits",
        ),
        ("NEGOTIATOR_SUBMITTER_CONSTRAINT", [scene.submitter], "job of its owner"),
    ):
        constraint = config.expr(knob)
        if constraint is not None and all(evaluate(constraint, ad, now=now) is False for ad in ads):
            line = record.knob(manager, knob, scene.at, "negotiator")
            remedy = Remedy(f"Loosen or remove {line.place}.", with_knobs(record, [manager], {knob: "True"}))
            found.append(
                Explanation(f"{knob} hides every {what} from the negotiator.", (remedy,), (Quote(line),))
            )
    return found


def _most_claimed(record: Record, scene: Scene) -> float:
    """Return the most usage that the negotiator could rightly charge the job's submitter, since it learns of
    changes late.
    """
    submitter, since = _submitter(scene.ad), scene.at - cycles_s(record, scene.at)
    if any(e.submitter == submitter and since <= e.at <= scene.at for e in record.of(journal.Matched)):
        return math.inf  # until the next cycle, a match counts as its whole slot
    claims: dict[str, float] = {}
    held = most = 0.0
    for event in record.of(journal.ClaimChanged):
        if event.at <= scene.at:
            held -= claims.get(event.slot, 0)
            claims[event.slot] = event.weight if event.submitter == submitter else 0
            held += claims[event.slot]
            most = held if event.at < since else max(most, held)
    return most


def _ordinary(record: Record, job: str, wait: Span, scene: Scene) -> Iterator[Explanation]:
    """Explain a wait that no rule caused: for a negotiation cycle, behind other jobs, or for room."""
    analysis, waited = scene.analysis, f"It waited {duration(wait.seconds)}"
    if analysis.willing:
        willing = f"At {duration(scene.at)} {share(len(analysis.willing), analysis.total)} had room for it"
        if wait.seconds <= cycles_s(record, scene.at):
            yield Explanation(f"{waited} for a negotiation cycle. {willing}.")
        elif ramp := _ramp(record, job, scene, f"{waited} in line. {willing}"):
            yield ramp
        elif scene.ahead:
            ahead = f"its owner had {count(scene.ahead, 'idle job')} ahead of it"
            yield Explanation(
                f"{waited} in line. {willing}, but {ahead}, and a cycle gives each slot out once."
            )
        elif others := Counter(
            match.job
            for match in record.of(journal.Matched)
            if wait.start <= match.at <= wait.end and match.job != job
        ):
            matches = f"{others.total():,} of the negotiator's matches went to other jobs"
            yield Explanation(
                f"{waited} in line: {matches}, such as {record.label(others.most_common()[0][0])}."
            )
        else:
            yield Explanation(f"{waited}. {willing}, and the journal shows no rule that kept it out.")
        return
    yield from _for_room(record, job, wait, scene)


def _ramp(record: Record, job: str, scene: Scene, opening: str) -> Explanation | None:
    """Explain a slow start of jobs with concurrency limits.

    The schedd starts further jobs on what a match leaves of a partitionable slot, but not jobs that have
    limits.
    """
    uses, submit = record.command(job, "ConcurrencyLimits"), record.submit_host(job)
    uses = uses or record.command(job, "ConcurrencyLimitsExpr")
    knob = "CLAIM_RECYCLING_CONSIDER_LIMITS"
    divisible = any(slot.get("PartitionableSlot") for slot in scene.analysis.willing)
    if not (uses and divisible and scene.ahead and record.config(submit, scene.at, "schedd").bool(knob)):
        return None
    cause = (
        f"{opening}, but its owner had {count(scene.ahead, 'idle job')} ahead of it. A job with {uses.name} "
        "needs a match of its own, however far off the limit is, so a partitionable slot starts only one "
        "such job in each negotiation cycle."
    )
    interval = record.knob(record.pool.manager, "NEGOTIATOR_INTERVAL", scene.at, "negotiator")
    seconds = str(max(1, round(cycles_s(record, scene.at) / 6)))
    often = with_knobs(
        record, [record.pool.manager], {interval.name: seconds, "NEGOTIATOR_CYCLE_DELAY": seconds}
    )
    remedies = (
        Remedy(
            f"If the limit is not needed, remove {uses.place}.", with_commands(record, job, {uses.name: ""})
        ),
        Remedy(
            f"Negotiate more often: {interval.name} = {seconds} and NEGOTIATOR_CYCLE_DELAY = {seconds}.",
            often,
        ),
    )
    return Explanation(cause, remedies, (Quote(uses), Quote(interval)))


def _for_room(record: Record, job: str, wait: Span | None, scene: Scene) -> Iterator[Explanation]:
    """Explain a wait for other jobs to end. `wait` is None if this was the reason for only part of the
    wait."""
    analysis, manager = scene.analysis, record.pool.manager
    waited = f"It waited {duration(wait.seconds)}" if wait else f"At {duration(scene.at)} it was waiting"
    if not scene.holders:
        return
    fits = share(len(analysis.claimed) + len(analysis.full), analysis.total)
    users = listing(f"{name.partition('@')[0]} ({number})" for name, number in scene.holders.most_common())
    if list(scene.holders) == [scene.ad["User"]] and not scene.running:
        yield Explanation(f"{waited}: it fits {fits}, held by a claim that the schedd no longer uses.")
        return
    cause = f"{waited} for room: it fits {fits}, where jobs were running for {users}."
    if scene.ahead:
        cause += f" Its owner had {count(scene.ahead, 'idle job')} ahead of it, by priority and then age."
    quotes, remedies = [], []
    rivals = [user for user in scene.holders if user != scene.ad["User"] and user in scene.priorities]
    if rivals and (me := _submitter(scene.ad)) in scene.priorities:
        priorities = (f"{name.partition('@')[0]} {scene.priorities[name]:.1f}" for name in [me, *rivals[:3]])
        cause += f" User priorities, where lower is better: {', '.join(priorities)}."
        cause += " A running job gives way to a better one only if PREEMPTION_REQUIREMENTS is true."
        quotes.append(Quote(record.knob(manager, "PREEMPTION_REQUIREMENTS", scene.at, "negotiator")))
    if analysis.full and isinstance(cpus := scene.ad.get("RequestCpus"), int) and cpus > 1:
        cause += f" It needs {cpus} free cores on one machine at once."
        node = record.pool.host(analysis.full[0]["Machine"])
        # Until the negotiator has heard of the job, a drained node goes back to the others.
        heard = (
            event.at for event in record.of(journal.MatchRejected, job) if wait and event.at >= wait.start
        )
        at = math.ceil(next(heard, wait.start + 1 if wait else scene.at))
        drain = Run(at, f"condor_drain -resume-on-completion {node.fqdn}", manager.name, "root")
        text = (
            f"Empty a node for it, which evicts the jobs there once their retirement time is up: {drain.run}."
        )
        remedies.append(Remedy(text, with_step(record, drain)))
    yield Explanation(cause, tuple(remedies), tuple(quotes))
