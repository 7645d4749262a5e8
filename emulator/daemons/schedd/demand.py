"""How much slot weight a submitter's jobs hold and want. Group quotas are allocated by these figures."""

import math
from collections import defaultdict

from ...classads.ads import Ad
from ...classads.evaluation import attribute, evaluate, number, reads_clock, references
from ...config.settings import Config
from ...jobs.sizes import REQUESTS
from .claims import Claims
from .idle import IdleJobs
from .queue import JobQueue

_NO_WEIGHT: Ad = {"WeightedIdleJobs": 0.0, "WeightedRunningJobs": 0.0}


def job_weight(job: Ad, config: Config, now: int) -> float:
    """SCHEDD_SLOT_WEIGHT, or else the SLOT_WEIGHT of a slot that is just large enough for the job."""
    cpus = int(number(attribute(job, "RequestCpus", now=now), 1))
    if not config.bool("SCHEDD_USE_SLOT_WEIGHT"):
        return cpus
    if (own := config.expr("SCHEDD_SLOT_WEIGHT")) is not None:
        return number(evaluate(own, job, now=now), cpus)
    slot = {
        name: int(number(attribute(job, f"Request{name}", now=now), cpus * 1024))
        for name in ("Memory", "Disk")
    }
    weight = config.expr("SLOT_WEIGHT")
    return cpus if weight is None else number(evaluate(weight, slot | {"Cpus": cpus}, now=now), cpus)


def weights(queue: JobQueue, idle: IdleJobs, claims: Claims, config: Config, now: int) -> dict[str, Ad]:
    """WeightedIdleJobs and WeightedRunningJobs, by submitter. Both are 0 for one that has neither."""
    found: defaultdict[str, Ad] = defaultdict(_NO_WEIGHT.copy)
    own = references(config.expr("SCHEDD_SLOT_WEIGHT") or 0, {})
    idle.watch(one.name for one in own)
    by_size = config.expr("SCHEDD_SLOT_WEIGHT") is None
    for kind in idle.all():
        if kind.weight is not None and kind.weight[0] is config:
            weight = kind.weight[1]
        elif by_size and -math.inf not in kind.needs:  # its requests have been evaluated already
            weight = int(job_weight(dict(zip(REQUESTS, kind.needs, strict=True)), config, now))
            if not reads_clock(config.expr("SLOT_WEIGHT") or 0, {}):
                kind.weight = config, weight
        else:
            weight = int(job_weight(queue.jobs[kind.first()[2]], config, now))
        found[kind.submitter]["WeightedIdleJobs"] += weight * len(kind.members)
    of_slot = "SlotWeight" if config.bool("SCHEDD_USE_SLOT_WEIGHT") else "Cpus"
    for submitter, total in claims.held.items():
        found[submitter]["WeightedRunningJobs"] += total
    for job, claim in list(claims.uncounted.items()):
        if claim.state == "active" and claim.slot is not None:
            if (held := claim.weight) is None:
                slot = claim.slot.whole()
                held = number(attribute(slot, of_slot, now=now), 1)
                if not reads_clock(slot.get(of_slot, 0), slot):
                    claim.weight = held
            if claim.weight is not None and held % 1 == 0 and abs(held) < 2**31:  # other sums would drift
                del claims.uncounted[job]
                claims.held[claim.submitter] += held
            found[claim.submitter]["WeightedRunningJobs"] += held
        elif job in queue.jobs:  # the claim is being asked for, or its slot is not known after a restart
            name = "WeightedRunningJobs" if claim.state == "active" else "WeightedIdleJobs"
            found[claim.submitter][name] += job_weight(queue.jobs[job], config, now)
    return found
