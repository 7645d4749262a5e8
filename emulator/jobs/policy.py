"""A job's periodic_* and on_exit_* expressions and the site's SYSTEM_PERIODIC_*, in HTCondor's order.

The shadow applies them to a running job, and the schedd to every other job.
"""

import contextlib
from collections.abc import Iterator
from typing import Literal, NamedTuple

from .. import codes
from ..classads import ads
from ..classads.ads import MARK, Ad, Value
from ..classads.evaluation import NO_AD, attribute, evaluate, is_true, number
from ..classads.foresight import quiet_steps
from ..codes import Hold
from ..config.settings import Config
from ..messages.claims import Reason
from ..world.host import Host
from .rule import Rule

Action = Literal["hold", "release", "remove", "vacate", "requeue"]
ATTRIBUTES = tuple(
    """
    AllowedExecuteDuration AllowedJobDuration PeriodicHold PeriodicRelease PeriodicRemove PeriodicVacate
    TimerRemove
    """.split()
)
_DURATIONS = (
    ("AllowedJobDuration", "job", Hold.JobDurationExceeded, "time() - ShadowBday >= AllowedJobDuration"),
    (
        "AllowedExecuteDuration",
        "execute",
        Hold.JobExecuteExceeded,
        "JobCurrentStartExecutingDate =!= undefined && JobCurrentStartExecutingDate >= ShadowBday && "
        "time() - JobCurrentStartExecutingDate > AllowedExecuteDuration && "
        "(TransferOutFinished =?= undefined || time() - TransferOutFinished > AllowedExecuteDuration)",
    ),
)
_TIMER_PASSED = f"{MARK}TimerRemove >= 0 && TimerRemove < time())/"


class Decision(NamedTuple):
    action: Action
    reason: Reason


class _Check(NamedTuple):
    action: Action
    rule: Rule
    code: int
    reason: Value | None = None
    subcode: Value | None = None


def _of_job(ad: Ad, action: Action, name: str) -> Iterator[_Check]:
    if ad.get(name, False) is not False:
        reason, subcode = (ad.get(ads.spell(ad, name + part)) for part in ("Reason", "SubCode"))
        code = Hold.JobPolicyVacate if action == "vacate" else Hold.JobPolicy
        yield _Check(action, Rule(name, ad[name]), code, reason, subcode)


def _duration(seconds: int) -> str:
    days, clock = seconds // 86400, f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{days}+{clock}" if days else clock.lstrip("0:") or "0"


class JobPolicy:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._max_releases = config.int("SYSTEM_MAX_RELEASES")
        self._holds, self._releases = self._of_site("hold"), self._of_site("release")
        self._removes = self._of_site("remove")
        self._site_has_any = bool(self._holds or self._releases or self._removes)

    def _of_site(self, action: Action) -> list[_Check]:
        config, base = self._config, f"SYSTEM_PERIODIC_{action.upper()}"
        checks = []
        for knob in *(f"{base}_{tag.upper()}" for tag in config.list(f"{base}_NAMES")), base:
            if (value := self._parsed(knob)) not in (None, False):
                assert value is not None
                rule = Rule(knob, value, config.origin(knob))
                reason, subcode = self._parsed(f"{knob}_REASON"), self._parsed(f"{knob}_SUBCODE")
                checks.append(_Check(action, rule, Hold.SystemPolicy, reason, subcode))
        return checks

    def _parsed(self, knob: str) -> Value | None:
        """Return None for a policy that does not parse, which HTCondor ignores and lint reports."""
        with contextlib.suppress(ads.ExpressionError):
            return ads.expr(text) if (text := self._config.text(knob)) else None
        return None

    def concerns(self, ad: Ad) -> bool:
        return self._site_has_any or not ad.keys().isdisjoint(ATTRIBUTES)

    def _periodic_checks(self, ad: Ad) -> Iterator[_Check]:
        status = ad["JobStatus"]
        if status == codes.REMOVED:
            return
        if status in (codes.RUNNING, codes.SUSPENDED):
            for name, what, code, text in _DURATIONS:
                if name in ad and (allowed := number(attribute(ad, name), -1)) >= 0:
                    reason = f"The job exceeded allowed {what} duration of {_duration(int(allowed))}"
                    yield _Check("hold", Rule(name, ads.expr(text)), code, reason)
            yield from _of_job(ad, "vacate", "PeriodicVacate")
        if "TimerRemove" in ad:
            reason = _told(Rule("TimerRemove", ad["TimerRemove"]), "TRUE")
            yield _Check("remove", Rule("TimerRemove", _TIMER_PASSED), Hold.JobPolicy, reason)
        if status not in (codes.HELD, codes.COMPLETED):
            yield from _of_job(ad, "hold", "PeriodicHold")
            yield from self._holds
        capped = 0 <= self._max_releases <= number(ad.get("NumHolds"))
        if status == codes.HELD and not capped and ad.get("HoldReasonCode") != Hold.UserRequest:
            yield from _of_job(ad, "release", "PeriodicRelease")
            yield from self._releases
        yield from _of_job(ad, "remove", "PeriodicRemove")
        yield from self._removes

    def periodic(self, host: Host, job: str, ad: Ad) -> Decision | None:
        return _first_to_fire(host, job, ad, self._periodic_checks(ad))

    def rules(self, ad: Ad) -> list[tuple[Action, Rule]]:
        """Return the periodic rules that apply to the job in its present status."""
        return [(check.action, check.rule) for check in self._periodic_checks(ad)]

    def foresee(self, ad: Ad, now: int, exited: bool) -> tuple[Action, Rule] | None:
        """Return what the policy would do to the ad at that time, and by which rule. Record nothing."""
        for check in (*self._periodic_checks(ad), *(_of_job(ad, "hold", "OnExitHold") if exited else ())):
            if is_true(evaluate(check.rule.value, ad, now=now)):
                return check.action, check.rule
        rule = Rule("OnExitRemove", ad.get("OnExitRemove", True))
        return ("requeue", rule) if exited and not number(evaluate(rule.value, ad, now=now), 1) else None

    def quiet_steps(self, host: Host, ad: Ad, step_s: float) -> int | None:
        """Return how many steps of `step_s` pass before `periodic` can decide otherwise on this ad."""
        values = [check.rule.value for check in self._periodic_checks(ad)]
        return quiet_steps(values, ad, NO_AD, host.kernel.now + host.offset_s, step_s)

    def at_exit(self, host: Host, job: str, ad: Ad) -> Decision | None:
        """Decide on a job that has exited. None means that it completes, as after a periodic removal."""
        if ad["JobStatus"] == codes.REMOVED:
            return None
        checks = [check for check in self._periodic_checks(ad) if check.action != "vacate"]
        if decision := _first_to_fire(host, job, ad, iter([*checks, *_of_job(ad, "hold", "OnExitHold")])):
            return decision if decision.action == "hold" else None
        rule = Rule("OnExitRemove", ad.get("OnExitRemove", True))
        if number(rule.ask(host, ad, NO_AD, job), 1):
            return None
        rule.record(host, ad, NO_AD, job)
        return Decision("requeue", Reason(_told(rule, "FALSE"), 0))


def _told(rule: Rule, result: str) -> str:
    """Return HTCondor's default reason for an action that the rule caused."""
    if rule.name.isupper():
        name = "_".join(rule.name.split("_")[:3])
        return f"The system macro {name} expression '{ads.unparse(rule.value)}' evaluated to {result}"
    return f"The job attribute {rule.name} expression '{ads.pretty(rule.value)}' evaluated to {result}"


def _first_to_fire(host: Host, job: str, ad: Ad, checks: Iterator[_Check]) -> Decision | None:
    for action, rule, code, reason, subcode in checks:
        if is_true(rule.ask(host, ad, NO_AD, job)):
            rule.record(host, ad, NO_AD, job)
            text = evaluate(reason or "", ad, now=host.time())
            text = text if isinstance(text, str) and text else _told(rule, "TRUE")
            return Decision(
                action, Reason(text, int(code), int(number(evaluate(subcode or 0, ad, now=host.time()))))
            )
    return None
