"""Checks for names that a list knob holds and nothing defines, or that are defined and not listed."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..emulator.config.languages.findings import Finding
from . import catalog
from .verdicts import words
from .view import View


class _Family(NamedTuple):
    daemon: str
    listing: str  # the knob that lists the names
    member: str  # the knob that defines one of them
    parts: str = ""  # a pattern for the endings of a member's other knobs
    switched_on_by_list: bool = True


_FAMILIES = (
    # A named policy that is not listed may be a plain macro, so verdicts.py reports it.
    *(
        _Family("SCHEDD", f"SYSTEM_PERIODIC_{action}_NAMES", f"SYSTEM_PERIODIC_{action}_{{}}", "", False)
        for action in ("HOLD", "RELEASE", "REMOVE")
    ),
    _Family("SCHEDD", "SYSTEM_PERIODIC_VACATE_NAMES", "SYSTEM_PERIODIC_VACATE_{}", "REASON|SUBCODE"),
    _Family("SCHEDD", "JOB_TRANSFORM_NAMES", "JOB_TRANSFORM_{}"),
    _Family("SCHEDD", "SUBMIT_REQUIREMENT_NAMES", "SUBMIT_REQUIREMENT_{}", "REASON|IS_WARNING"),
    _Family("SCHEDD", "SUBMIT_TEMPLATE_NAMES", "SUBMIT_TEMPLATE_{}"),
    _Family("SCHEDD", "JOB_ROUTER_ROUTE_NAMES", "JOB_ROUTER_ROUTE_{}"),
    _Family("SCHEDD", "SCHEDD_CRON_JOBLIST", "SCHEDD_CRON_{}_EXECUTABLE"),
    _Family("STARTD", "BENCHMARKS_JOBLIST", "BENCHMARKS_{}_EXECUTABLE"),
    _Family("STARTD", "DOCKER_VOLUMES", "DOCKER_VOLUME_DIR_{}", "MOUNT_IF"),
)
_GROUP_KNOB = re.compile(r"GROUP_(?:QUOTA_DYNAMIC|QUOTA|PRIO_FACTOR|ACCEPT_SURPLUS|AUTOREGROUP)_(.+)")
_EVALUATED_BY = {
    "SCHEDD": re.compile("JOB_TRANSFORM_|SUBMIT_REQUIREMENT_|SYSTEM_PERIODIC_"),
    "NEGOTIATOR": re.compile("PREEMPTION_|NEGOTIATOR_|GROUP_SORT_EXPR"),
    "STARTD": re.compile("(START|RANK|PREEMPT|SUSPEND|WANT_HOLD|MAXJOBRETIREMENTTIME)$"),
}


def _advice(name: str, others: list[str]) -> str:
    near = catalog.nearest(name, others)
    return f"; did you mean {near}?" if near else ""


def _not_defined(view: View, listing: str, name: str, missing: str, others: list[str]) -> Finding:
    message = f"lists {name}, but nothing sets {missing}{_advice(name, others)}"
    origin = view.listing(listing).get(name, view.origin(listing))
    return Finding("warning", "not-defined", origin, view.spelling(listing), message)


def _not_listed(view: View, knob: str, listing: str, name: str) -> Finding:
    return view.warning("not-listed", knob, f"has no effect: {listing} does not list {name}")


def _family(view: View, family: _Family, used: set[str]) -> Iterator[Finding]:
    listed = view.items(family.listing)
    pattern = re.compile(family.member.format(r"(\w+)"))
    defined = {
        found[1]: knob
        for knob in view.names
        if (found := pattern.fullmatch(knob))
        and knob != family.listing
        and not (family.parts and re.search(f"_({family.parts})$", knob))
    }
    for name in view.listing(family.listing):
        if not view.text(family.member.format(name.upper())):
            yield _not_defined(view, family.listing, name, family.member.format(name), list(defined))
    for name, knob in defined.items() if family.switched_on_by_list else ():
        if view.is_written(knob) and knob not in used and name not in map(str.upper, listed):
            yield _not_listed(view, knob, family.listing, name)


def _attributes(view: View, listing: str, used: set[str]) -> Iterator[Finding]:
    """Check a list such as STARTD_ATTRS. An attribute counts as defined if it is set for some slots only, or
    if condor_config_val may set it.
    """
    settable = " ".join(value for name, value in view.config.settings.items() if "SETTABLE_ATTRS" in name)
    defined = {re.sub(r"^(SLOT(_TYPE_)?\d+_|STARTD_|MY\.)", "", name) for name in view.names} | {*view.names}
    defined.update(words(settable.upper()))
    listed = [re.sub(r"(?i)^(\+|my\.)", "", word) for word in view.items(listing)]
    for word in view.listing(listing):
        name = re.sub(r"^(\+|MY\.)", "", word.upper())
        if name not in defined and not view.text(name) and "*" not in settable:
            yield _not_defined(view, listing, word, "it", [view.spelling(one) for one in view.names])
    # Within one file, `set-twice` says so.
    for line in view.config.statements:
        elsewhere = line.origin.rpartition(":")[0] != view.origin(listing).rpartition(":")[0]
        if line.kind == "set" and line.name.upper() == listing and elsewhere and view.is_written(listing):
            kept = {*map(str.upper, listed), *used}
            if lost := [one for one in words(line.value) if one.upper() in defined - kept]:
                message = f"no longer lists {', '.join(lost)} ({line.origin}); begin with $({listing})"
                yield view.warning("not-listed", listing, message)


def _slot_types(view: View, used: set[str]) -> Iterator[Finding]:
    for knob in filter(view.is_written, view.names):
        if found := re.fullmatch(r"SLOT_TYPE_([1-9]\d*)(_PARTITIONABLE)?", knob):
            count = f"NUM_SLOTS_TYPE_{found[1]}"
            if (
                not view.given(count)
                and knob not in used
                and not (found[2] and view.given(knob[: -len(found[2])]))
            ):
                yield view.warning("not-listed", knob, f"has no effect: nothing sets {count}")
        elif (found := re.fullmatch(r"NUM_SLOTS_TYPE_(\d+)", knob)) and view.number(knob):
            kind = f"SLOT_TYPE_{found[1]}"
            if not any(name == kind or name.startswith(f"{kind}_") for name in view.names):
                yield view.warning("not-defined", knob, f"counts slots of a type, but nothing sets {kind}")


def _resources(view: View) -> Iterator[Finding]:
    listing = "MACHINE_RESOURCE_NAMES"
    listed = view.items(listing)
    defined = {
        found[1]: knob
        for knob in view.names
        if (found := re.fullmatch(r"MACHINE_RESOURCE_(?:INVENTORY_)?(\w+)", knob)) and knob != listing
    }
    for name in view.listing(listing):
        if name.upper() not in (*defined, "GPUS"):
            yield _not_defined(view, listing, name, f"MACHINE_RESOURCE_{name}", list(defined))
    for name, knob in defined.items():
        if listed and name not in map(str.upper, listed):
            yield _not_listed(view, knob, listing, name)


def _groups(view: View, used: set[str]) -> Iterator[Finding]:
    listed = {name.upper(): name for name in view.items("GROUP_NAMES")}
    for knob in filter(view.is_written, view.names):
        found = _GROUP_KNOB.fullmatch(knob)
        if found and not catalog.is_exact(knob) and knob not in used and found[1] not in listed:
            yield _not_listed(view, knob, "GROUP_NAMES", found[1])
    for key, name in listed.items() if view.is_written("GROUP_NAMES") else ():
        parent = name.rpartition(".")[0]
        borrows = (
            f"GROUP_{way}{end}" for way in ("ACCEPT_SURPLUS", "AUTOREGROUP") for end in ("", f"_{key}")
        )
        if parent and parent.upper() not in listed:
            message = f"lists {name} without its parent {parent}, so the negotiator ignores it"
            yield view.warning("not-defined", "GROUP_NAMES", message)
        elif not (
            view.given(f"GROUP_QUOTA_{key}")
            or view.given(f"GROUP_QUOTA_DYNAMIC_{key}")
            or any(map(view.number, borrows))
        ):
            yield _not_defined(view, "GROUP_NAMES", name, f"GROUP_QUOTA_{name}, so its quota is 0", [])


def _user_maps(view: View, daemon: str) -> Iterator[Finding]:
    listing = f"{daemon}_CLASSAD_USER_MAP_NAMES"
    for name in view.listing(listing):
        if not any(view.given(f"CLASSAD_USER_MAP{form}_{name.upper()}") for form in ("FILE", "DATA")):
            yield _not_defined(view, listing, name, f"CLASSAD_USER_MAPFILE_{name}", [])
    listed = [name.upper() for name in view.items(listing)]
    for knob in filter(_EVALUATED_BY[daemon].match, view.names):
        for name in dict.fromkeys(re.findall(r'(?i)\buserMap\s*\(\s*"(\w+)[."]', view.given(knob))):
            if name.upper() not in listed:
                message = f"calls userMap() with the map {name}, which {listing} does not list"
                yield view.warning("not-listed", knob, message)


def _daemons(view: View) -> Iterator[Finding]:
    for name in view.listing("DAEMON_LIST"):
        if not (view.text(name.upper()) or catalog.is_exact(name.upper())):
            usual = ["MASTER", "COLLECTOR", "NEGOTIATOR", "SCHEDD", "STARTD", "SHARED_PORT", "DEFRAG"]
            yield _not_defined(view, "DAEMON_LIST", name, "the path of such a daemon", usual)


def check(view_of: Callable[[str], View], used: set[str]) -> Iterator[Finding]:
    """Yield one host's findings.

    `view_of` gives a daemon's view of its config, and `used` are the names that lines use as macros.
    """
    for family in _FAMILIES:
        yield from _family(view_of(family.daemon), family, used)
    for daemon in "STARTD", "SUBMIT", "SCHEDD", "MASTER":
        for ending in "ATTRS", "EXPRS":
            yield from _attributes(view_of(daemon), f"{daemon}_{ending}", used)
    yield from _slot_types(view_of("STARTD"), used)
    yield from _resources(view_of("STARTD"))
    yield from _groups(view_of("NEGOTIATOR"), used)
    for daemon in _EVALUATED_BY:
        yield from _user_maps(view_of(daemon), daemon)
    yield from _daemons(view_of("MASTER"))
