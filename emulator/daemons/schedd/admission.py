"""What the schedd does to a new job before it queues it: job transforms, and then submit requirements."""

import contextlib
import re
from typing import NamedTuple

from ... import journal
from ...classads import ads
from ...classads.ads import Ad, Value
from ...classads.evaluation import attribute, evaluate
from ...codes import HELD, IDLE
from ...config.settings import Config
from ...jobs import transforms
from ...world.process import Process
from .adverts import Adverts
from .permissions import PATHS
from .queue import JobQueue

# The model needs these as they are. A real schedd would store whatever a transform made of them.
_FIXED = ("ClusterId", "ProcId", "GlobalJobId", "Owner", "User")
_SCOPE = re.compile(r'"(?:[^"\\]|\\.)*"|\b(JOB|SCHEDD)\s*\.', re.I)


class Refused(Exception):
    """The schedd will not queue the job. The message is what condor_submit prints."""

    def __init__(self, text: str, knob: str) -> None:
        super().__init__(text)
        self.knob = knob


class _Requirement(NamedTuple):
    name: str
    value: Value
    reason: Value | None
    is_warning: bool


def _scoped(text: str) -> Value | None:
    """Parse an expression in which SCHEDD is MY and JOB is TARGET. HTCondor ignores one that is invalid."""
    scopes = {"JOB": "TARGET.", "SCHEDD": "MY."}
    with contextlib.suppress(ads.ExpressionError):
        if text:
            return ads.expr(_SCOPE.sub(lambda found: scopes.get((found[1] or "").upper(), found[0]), text))
    return None


def _requirements(config: Config) -> list[_Requirement]:
    found = []
    for name in config.list("SUBMIT_REQUIREMENT_NAMES"):
        knob = f"SUBMIT_REQUIREMENT_{name}"
        if name != "NAMES" and (value := _scoped(config.text(knob))) is not None:
            reason = _scoped(config.text(f"{knob}_REASON"))
            found.append(_Requirement(name, value, reason, config.bool(f"{knob}_IS_WARNING")))
    return found


def _transforms(config: Config) -> list[tuple[str, transforms.Transform]]:
    """HTCondor ignores a transform in the old ClassAd syntax, and one whose REQUIREMENTS is invalid."""
    found = []
    for name in config.list("JOB_TRANSFORM_NAMES"):
        text = config.text(knob := f"JOB_TRANSFORM_{name.upper()}").strip()
        if name.upper() != "NAMES" and text and not text.startswith("["):
            with contextlib.suppress(ads.ExpressionError):
                found.append((knob, transforms.parse(text)))
    return found


def _keep_usable(ad: Ad, before: Ad, now: int) -> None:
    """Undo what a transform did to the job's identity, and turn the paths that it set into strings."""
    ad.update({name: before[name] for name in _FIXED})
    if ad["JobStatus"] not in (IDLE, HELD):
        ad["JobStatus"] = before["JobStatus"]
    for name in PATHS:
        if name in ad and ad[name] != before.get(name):
            path = attribute(ad, name, now=now)
            if isinstance(path, str) and not ads.is_expr(path):
                ad[name] = path
            elif name in ("Cmd", "Iwd"):
                ad[name] = before[name]
            elif name in ("In", "Out", "Err"):
                ad[name] = "/dev/null"
            else:
                del ad[name]


class Admitted(NamedTuple):
    ad: Ad
    warnings: list[str]
    records: list[journal.JobTransformed]  # for the journal, once the job is queued


class Admission:
    def __init__(self, schedd: Process, queue: JobQueue, adverts: Adverts) -> None:
        self._schedd, self._queue, self._adverts = schedd, queue, adverts

    def admit(self, ad: Ad, cluster: Ad, transform: bool = True, **built_in: str) -> Admitted:
        """Transform the ad in place, and check it. `cluster` is the ad that its cluster shares.

        `built_in` are further macros for the transforms. Raises Refused.
        """
        records = self._transform(ad, cluster, built_in) if transform else []
        return Admitted(ad, self._check(ad), records)

    def _transform(self, ad: Ad, cluster: Ad, built_in: dict[str, str]) -> list[journal.JobTransformed]:
        schedd, config = self._schedd, self._schedd.config
        if not (rules := config.derived(_transforms)):
            return []
        records, macros = [], transforms.Macros(config, ad, schedd.time(), built_in)
        own = {"ProcId", "JobStatus", *(name for name, value in ad.items() if cluster.get(name) != value)}
        job = self._queue.name(f"{ad['ClusterId']}.{ad['ProcId']}")
        for knob, transform in rules:
            if not transform.applies_to(ad, macros.now):
                continue
            before = dict(ad)
            try:
                transform.apply(macros, own)
            except transforms.TransformError as error:
                schedd.note(f"job_transforms: ERROR applying {knob}: {error}")
                raise Refused("Failed to apply a required job transform.", knob) from error
            _keep_usable(ad, before, macros.now)
            own &= ad.keys()
            if changed := {name: value for name, value in ad.items() if before.get(name) != value}:
                was = {name: before[name] for name in changed if name in before}
                records.append(
                    journal.JobTransformed(schedd.now, job, knob, config.origin(knob), changed, was)
                )
        return records

    def _check(self, ad: Ad) -> list[str]:
        """Return the warnings of the submit requirements, or raise Refused."""
        if not (requirements := self._schedd.config.derived(_requirements)):
            return []
        warnings, own, now = [], self._adverts.schedd_ad(), self._schedd.time()
        for name, value, reason, is_warning in requirements:
            knob, result = f"SUBMIT_REQUIREMENT_{name.upper()}", evaluate(value, own, ad, now)
            if not isinstance(result, int | float):
                raise Refused(f"Submit requirement {name} evaluated to non-boolean.", knob)
            if not result:
                text = None if reason is None else evaluate(reason, own, ad, now)
                text = text if isinstance(text, str) else f"Submit requirement {name} not met."
                if not is_warning:
                    raise Refused(text, knob)
                warnings.append(text)
        return warnings
