"""Whether a job may have a slot, and how good a match that is. In every knob, MY is the slot."""

import ctypes
import enum
import math
import re
from typing import NamedTuple

from ...classads.ads import MARK, Ad, Value, is_expr
from ...classads.evaluation import attribute, evaluate, is_true, matches, number, reads_clock, references
from ...classads.guards import terms_of
from ...config.settings import Config

_PREFERS = f"{MARK}MY.Rank > MY.CurrentRank)/"
_TOLERATES = f"{MARK}MY.Rank >= MY.CurrentRank)/"
_OF_STANDING = re.compile(r"(Remote|Submitter)(User|Group)(Prio|Quota|ResourcesInUse)|SubmittorPrio", re.I)


class Way(enum.IntEnum):
    """How a job would get a slot. Among slots that rank alike, the way with the highest number wins."""

    FORBIDDEN = 0  # by PREEMPTION_REQUIREMENTS
    PRIORITY = 1
    RANK = 2
    FREE = 3


class Verdict(NamedTuple):
    way: Way
    ranks: tuple[float, ...] = ()  # pre-job, the job's own, post-job
    limits: str = ""  # the job's concurrency limits on this slot


class Policy:
    """The knobs that matching reads."""

    def __init__(self, config: Config) -> None:
        self.pre_job_rank = config.expr("NEGOTIATOR_PRE_JOB_RANK")
        self.post_job_rank = config.expr("NEGOTIATOR_POST_JOB_RANK")
        self.preemption_requirements = config.expr("PREEMPTION_REQUIREMENTS")
        self.of_standing = _terms_of_standing(self.preemption_requirements)
        self.preemption_rank = config.expr("PREEMPTION_RANK")
        self.slot_constraint = config.expr("NEGOTIATOR_SLOT_CONSTRAINT")
        self.size_constraint = config.expr("NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT")
        if self.size_constraint is None:
            self.size_constraint = config.expr("GROUP_DYNAMIC_MACH_CONSTRAINT")
        self.submitter_constraint = config.expr("NEGOTIATOR_SUBMITTER_CONSTRAINT")
        self.preempts = config.bool("NEGOTIATOR_CONSIDER_PREEMPTION")
        self.preempts_early = config.bool("NEGOTIATOR_CONSIDER_EARLY_PREEMPTION")
        self.discounts_suspended = config.bool("NEGOTIATOR_DISCOUNT_SUSPENDED_RESOURCES")
        self.ignores_priorities = config.bool("NEGOTIATOR_IGNORE_USER_PRIORITIES")
        self.merges = self.preempts and config.bool("ALLOW_PSLOT_PREEMPTION")
        self.depth_first = config.bool("NEGOTIATOR_DEPTH_FIRST")
        self.stable_requirements = config.bool("PREEMPTION_REQUIREMENTS_STABLE")
        self.stable_rank = config.bool("PREEMPTION_RANK_STABLE")
        self.weighs_slots = config.bool("NEGOTIATOR_USE_SLOT_WEIGHTS")
        self.weighs_demand = config.bool("NEGOTIATOR_USE_WEIGHTED_DEMAND")
        # The expressions that are evaluated once for a kind of slot, those of them that rank it, and those
        # that are evaluated for each slot.
        self.of_ranks = _set(self.pre_job_rank, self.post_job_rank)
        self.of_kinds = self.of_ranks + _set(
            self.preemption_requirements, self.slot_constraint, self.size_constraint
        )
        self.of_slots = _set(self.preemption_rank)

    def judge(self, job: Ad, slot: Ad, submitter: str, holder: str, now: int) -> Verdict | None:
        """Return None if the job cannot have the slot. `holder` is the submitter that it would displace."""
        if not matches(job, slot, now):
            return None
        if not (holder and self.preempts):
            way = Way.FREE
        elif is_true(evaluate(_PREFERS, slot, job, now)):
            way = Way.RANK
        elif holder == submitter:
            return None
        elif not allows(self.preemption_requirements, slot, job, now):
            return Verdict(Way.FORBIDDEN)
        elif is_true(evaluate(_TOLERATES, slot, job, now)):
            way = Way.PRIORITY
        else:
            return None
        return self.verdict(way, job, slot, now)

    def ranks(self, job: Ad, slot: Ad, now: int) -> tuple[float, ...]:
        return (
            rank(self.pre_job_rank, slot, job, now),
            number(attribute(job, "Rank", slot, now)),
            rank(self.post_job_rank, slot, job, now),
        )

    def verdict(self, way: Way, job: Ad, slot: Ad, now: int) -> Verdict:
        """Rank a slot that the job can have in this way."""
        limits = attribute(job, "ConcurrencyLimits", slot, now)
        return Verdict(way, self.ranks(job, slot, now), limits.lower() if isinstance(limits, str) else "")


def _terms_of_standing(knob: Value | None) -> list[Value]:
    """The terms of the conjunction that read only the two submitters' priorities, usage and quotas."""
    return [
        term
        for term in (terms_of(knob) if isinstance(knob, str) and is_expr(knob) else ())
        if not reads_clock(term, {}) and all(_OF_STANDING.fullmatch(one.name) for one in references(term, {}))
    ]


def _set(*values: Value | None) -> list[Value]:
    return [value for value in values if value is not None]


def allows(constraint: Value | None, my: Ad, target: Ad, now: int) -> bool:
    return constraint is None or is_true(evaluate(constraint, my, target, now))


def rank(knob: Value | None, slot: Ad, job: Ad, now: int) -> float:
    """The negotiator rounds its ranks to single precision, so a small term beside a large one is lost."""
    return (
        -math.inf if knob is None else ctypes.c_float(number(evaluate(knob, slot, job, now), -math.inf)).value
    )
