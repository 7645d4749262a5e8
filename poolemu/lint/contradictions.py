"""Checks for knobs that are each valid, but that work against one another."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..emulator.config.languages.findings import Finding
from .view import View


class _Order(NamedTuple):
    """A knob that must not exceed another. Each is written DAEMON.KNOB."""

    lesser: str
    greater: str
    effect: str
    strictly: bool = False
    # indexes of the two knobs that must be set by the user for this to be a mistake
    only_if_written: tuple[int, ...] = ()


_EXPIRES = "ad expires in the collector between its updates"
_BOTH = (0, 1)
_ORDERS = (
    _Order("STARTD.UPDATE_INTERVAL", "COLLECTOR.CLASSAD_LIFETIME", f"a slot's {_EXPIRES}", True),
    _Order("SCHEDD.SCHEDD_INTERVAL", "COLLECTOR.CLASSAD_LIFETIME", f"the schedd's {_EXPIRES}", True),
    _Order(
        "MASTER.MASTER_UPDATE_INTERVAL", "COLLECTOR.CLASSAD_LIFETIME", f"a master's {_EXPIRES}", True, (0,)
    ),
    _Order(
        "SCHEDD.ALIVE_INTERVAL",
        "SUBMIT.JOB_DEFAULT_LEASE_DURATION",
        "a lease would run out between renewals, so the schedd must use a shorter interval",
        True,
        (0,),
    ),
    _Order(
        "NEGOTIATOR.NEGOTIATOR_CYCLE_DELAY",
        "NEGOTIATOR.NEGOTIATOR_INTERVAL",
        "the delay, and not the interval, sets the pace of negotiation",
    ),
    _Order(
        "NEGOTIATOR.NEGOTIATOR_MIN_INTERVAL",
        "NEGOTIATOR.NEGOTIATOR_INTERVAL",
        "the least interval sets the pace of negotiation",
        only_if_written=(0,),
    ),
    _Order(
        "SCHEDD.SCHEDD_MIN_INTERVAL", "SCHEDD.SCHEDD_INTERVAL", "both cannot be kept", only_if_written=(0,)
    ),
    _Order("SCHEDD.PERIODIC_EXPR_INTERVAL", "SCHEDD.MAX_PERIODIC_EXPR_INTERVAL", "both cannot be kept"),
    _Order("STARTER.STARTER_UPDATE_INTERVAL", "STARTER.STARTER_UPDATE_INTERVAL_MAX", "both cannot be kept"),
    _Order("MASTER.MASTER_BACKOFF_CONSTANT", "MASTER.MASTER_BACKOFF_CEILING", "the ceiling always applies"),
    _Order("STARTD.RESERVED_MEMORY", "STARTD.MEMORY", "no memory is left for slots", True, _BOTH),
    _Order("STARTD.MIN_TRACKING_GID", "STARTD.MAX_TRACKING_GID", "the range is empty", False, _BOTH),
    *(
        _Order(f"MASTER.{way}LOWPORT", f"MASTER.{way}HIGHPORT", "the range of ports is empty")
        for way in ("", "IN_", "OUT_")
    ),
    *(
        _Order(f"{daemon}.{lesser}", f"{daemon}.{greater}", "the first limit is never reached", False, _BOTH)
        for daemon, lesser, greater in (
            ("SCHEDD", "MAX_JOBS_PER_SUBMISSION", "MAX_JOBS_PER_OWNER"),
            ("SCHEDD", "MAX_JOBS_PER_OWNER", "MAX_JOBS_SUBMITTED"),
            ("NEGOTIATOR", "NEGOTIATOR_MAX_TIME_PER_SUBMITTER", "NEGOTIATOR_MAX_TIME_PER_CYCLE"),
            ("NEGOTIATOR", "NEGOTIATOR_MAX_TIME_PER_SCHEDD", "NEGOTIATOR_MAX_TIME_PER_CYCLE"),
        )
    ),
)
_ROUNDING = 0.011  # three thirds are often written 0.34, 0.33 and 0.34


def _out_of_order(view_of: Callable[[str], View], order: _Order) -> Iterator[Finding]:
    pair = [(view_of(daemon), knob) for daemon, knob in (order.lesser.split("."), order.greater.split("."))]
    low, high = (view.number(knob) for view, knob in pair)
    written = [index for index, (view, knob) in enumerate(pair) if view.is_written(knob)]
    if not (written and low and high and high > 0 and {*order.only_if_written} <= {*written}):
        return
    if low > high or (order.strictly and low == high):
        shown = [view.shown(knob) for view, knob in pair]
        relation = "is not less than" if order.strictly else "is more than"
        for view, knob in (pair[index] for index in written):
            yield view.warning("contradiction", knob, f"{shown[0]} {relation} {shown[1]}, so {order.effect}")


def _is_off(view: View, knob: str) -> bool:
    return (view.number(knob) == 0 or not view.text(knob)) and not view.given(f"{knob}_VANILLA")


def _is_meant(view: View, knob: str) -> bool:
    return view.is_written(knob) and view.number(knob) != 0


def _switched_off(view: View, knob: str, switch: str) -> Iterator[Finding]:
    if _is_meant(view, knob) and _is_off(view, switch):
        cause = view.shown(switch) if view.text(switch) else f"{switch} is not set"
        yield view.warning("contradiction", knob, f"never takes effect, because {cause}")


def _slot_policy(view: View) -> Iterator[Finding]:
    if any(
        re.fullmatch(r"SLOT_TYPE_\d+_(WANT_SUSPEND|SUSPEND|PREEMPT|CONTINUE)", name) for name in view.names
    ):
        return
    yield from _switched_off(view, "SUSPEND", "WANT_SUSPEND")
    yield from _switched_off(view, "WANT_HOLD", "PREEMPT")
    always_wants = view.number("WANT_SUSPEND") and not view.given("WANT_SUSPEND_VANILLA")
    if always_wants and _is_meant(view, "PREEMPT") and _is_off(view, "SUSPEND"):
        message = (
            f"never takes effect: with {view.shown('WANT_SUSPEND')} it is tried only on a suspended job, "
            f"and {view.shown('SUSPEND')}"
        )
        yield view.warning("contradiction", "PREEMPT", message)
    suspends = not (_is_off(view, "SUSPEND") or _is_off(view, "WANT_SUSPEND"))
    if suspends and view.is_written("CONTINUE") and _is_off(view, "CONTINUE") and _is_off(view, "PREEMPT"):
        message = f"a suspended job is neither continued nor evicted, because {view.shown('PREEMPT')}"
        yield view.warning("contradiction", "CONTINUE", message)


def _slot_count(view: View) -> Iterator[Finding]:
    typed = sum(view.number(name) or 0 for name in view.names if re.fullmatch(r"NUM_SLOTS_TYPE_\d+", name))
    if typed and _is_meant(view, "NUM_SLOTS") and view.number("NUM_SLOTS") != typed:
        message = f"is ignored where there are slot types, and these make {typed:g}"
        yield view.warning("contradiction", "NUM_SLOTS", message)


def _job_policy(view: View) -> Iterator[Finding]:
    for knob in view.names:
        if found := re.fullmatch(r"(SYSTEM_PERIODIC_\w+|SUBMIT_REQUIREMENT_\w+)_(REASON|SUBCODE)", knob):
            if not view.given(found[1]):
                yield from _switched_off(view, knob, found[1])
        elif re.fullmatch(r"SYSTEM_PERIODIC_(HOLD|RELEASE|REMOVE)(_NAMES)?", knob):
            yield from _switched_off(view, knob, "PERIODIC_EXPR_INTERVAL")


def _quotas(view: View) -> Iterator[Finding]:
    siblings: dict[str, list[str]] = {}
    for group in dict.fromkeys(map(str.upper, view.items("GROUP_NAMES"))):
        static, dynamic = f"GROUP_QUOTA_{group}", f"GROUP_QUOTA_DYNAMIC_{group}"
        if view.given(dynamic) and view.given(static):
            yield view.warning("contradiction", dynamic, f"is ignored, because {view.shown(static)}")
        elif view.given(dynamic):
            siblings.setdefault(group.rpartition(".")[0], []).append(dynamic)
    for parent, knobs in siblings.items():
        total = sum(view.number(knob) or 0 for knob in knobs)
        if total > 1 + _ROUNDING and len(knobs) > 1:
            whose = f"the subgroups of {parent}" if parent else "the top groups"
            message = (
                f"the dynamic quotas of {whose} sum to {total:g}, so the negotiator scales them down to 1"
            )
            yield view.warning("contradiction", view.last(tuple(knobs)), message)


def _access(view: View) -> Iterator[Finding]:
    for deny in filter(view.is_written, view.names):
        allow = deny.replace("DENY_", "ALLOW_", 1)
        if deny.startswith("DENY_") and view.is_written(allow):
            denied = [entry.lower() for entry in view.items(deny)]
            both = [one for one in view.items(allow) if one.lower() in denied or {"*", "*/*"} & {*denied}]
            if both:
                message = f"denies {both[0]}, which {allow} ({view.origin(allow)}) allows; the denial wins"
                yield view.warning("contradiction", deny, message)


def check(view_of: Callable[[str], View]) -> Iterator[Finding]:
    """Yield one host's contradictions.

    `view_of` gives a daemon's view of the config, from another host if this one does not run the daemon.
    """
    ordered: dict[str, Finding] = {}
    for finding in (finding for order in _ORDERS for finding in _out_of_order(view_of, order)):
        ordered.setdefault(finding.origin + finding.name, finding)
    yield from ordered.values()
    yield from _slot_policy(view_of("STARTD"))
    yield from _slot_count(view_of("STARTD"))
    yield from _job_policy(view_of("SCHEDD"))
    yield from _switched_off(
        view_of("NEGOTIATOR"), "PREEMPTION_REQUIREMENTS", "NEGOTIATOR_CONSIDER_PREEMPTION"
    )
    yield from _quotas(view_of("NEGOTIATOR"))
    yield from _access(view_of("MASTER"))
