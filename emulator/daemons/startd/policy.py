"""Evaluating one slot's policy expressions. Each has its own rule for a result that is not true or false.

- A `*_VANILLA` knob gives way to the plain knob.
- IS_OWNER and WANT_VACATE kill the startd.
- Every other condition counts as false, and every time as 0.
"""

import math
from typing import Any

from ...classads import ads
from ...classads.ads import Ad
from ...classads.evaluation import attribute, evaluate, is_true, number, references
from ...jobs.rule import Rule
from ...world.host import Host
from ...world.process import Fatal
from ..core import events
from .advert import Advert
from .claim import Activation

_FATAL = ("IS_OWNER", "WANT_VACATE")


class Policy:
    """In each method, `job` is the slot's running job, and `target` is the job ad that TARGET refers to."""

    def __init__(self, host: Host, advert: Advert) -> None:
        self._host, self._advert = host, advert

    def _decide(self, knob: str, job: Activation | None, target: Ad) -> tuple[Rule | None, Any]:
        """Return the rule that decides the knob, and its result. Raises Fatal."""
        rules, host = self._advert.rules.by_name, self._host
        if (rule := rules.get(f"{knob}_VANILLA")) is not None:
            result = evaluate(rule.value, self._advert.view(job), target, host.time())
            if isinstance(result, int | float):
                return rule, result
        if (rule := rules.get(knob)) is None or type(rule.value) is not str:
            return rule, rule and rule.value
        view, name = self._advert.view(job), job.job if job else ""
        if knob not in _FATAL:
            return rule, rule.ask(host, view, target, name)
        result = evaluate(rule.value, view, target, host.time())
        if isinstance(result, int | float):
            return rule, result
        missing = [found.name for found in references(rule.value, view, target) if found.value is None]
        text = ads.unparse(rule.value)
        host.journal.add(
            events.PolicyFatal(host.kernel.now, host.name, rule.name, rule.origin, text, missing, name)
        )
        raise Fatal(f"{rule.name} = {text} is {result}, and must be true or false")

    def ask(self, knob: str, job: Activation | None, target: Ad) -> Any:
        return self._decide(knob, job, target)[1]

    def fires(self, knob: str, job: Activation | None, target: Ad) -> bool:
        """Whether the knob's expression is true. If it is, the journal is told."""
        rule, result = self._decide(knob, job, target)
        if rule is None or not is_true(result):
            return False
        rule.record(
            self._host, self._advert.view(job), target, job.job if job else "", self._advert.ad["Name"]
        )
        return True

    def retirement_left_s(self, job: Activation) -> float:
        """What is left of the machine's MaxJobRetirementTime for the job, or of the job's own if less."""
        allowed_s, own = self._advert.rules.fixed_retirement_s, "MaxJobRetirementTime" in job.given
        if allowed_s is None or own:
            view, now = self._advert.view(job), self._host.time()
            allowed_s = number(attribute(view, "MaxJobRetirementTime", job.ad, now))
        if job.peaceful and allowed_s != -1:
            allowed_s = math.inf
        if own:
            allowed_s = min(
                allowed_s, number(attribute(job.ad, "MaxJobRetirementTime", view, now), allowed_s)
            )
        return max(0, allowed_s - int(job.age_s(self._host.kernel.now)))

    def max_vacate_s(self, job: Activation) -> float:
        """How long the job gets to vacate. It may ask for more only out of its retirement time."""
        name = "JobMaxVacateTime" if "JobMaxVacateTime" in job.given else "KillSigTimeout"
        if name not in job.given:
            return job.max_vacate_s
        wanted_s = number(attribute(job.ad, name, self._advert.ad, self._host.time()))
        return min(wanted_s, max(job.max_vacate_s, self.retirement_left_s(job)))
