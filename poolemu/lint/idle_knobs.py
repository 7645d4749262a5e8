"""Checks for a policy that is valid, but that can never act because another knob is missing."""

from collections.abc import Callable, Iterator

from ..emulator.config.languages.findings import Finding
from ..emulator.daemons.defrag.plan import HOUR_S, MAX_DRAINING, MAX_WHOLE, RATE
from .verdicts import SLOT_POLICY
from .view import View


def keyboard(view: View) -> Iterator[Finding]:
    """Check the startd's config for a policy that reads a keyboard which no slot sees."""
    for device in "Keyboard", "Console":
        knob = f"SLOTS_CONNECTED_TO_{device.upper()}"
        names = (*SLOT_POLICY, "IS_OWNER")
        readers = [name for name in names if f"{device}idle".lower() in view.given(name).lower()]
        if readers and not view.given(knob) and view.is_written(readers[0]):
            message = f"no slot sees the {device.lower()}, so {device}Idle only grows; set {knob}"
            yield view.warning("contradiction", readers[0], message)


def defrag(view_of: Callable[[str], View], listed_anywhere: bool) -> Iterator[Finding]:
    """Warn of a defrag daemon that will never drain, and of its knobs where no host starts one."""
    master, view = view_of("MASTER"), view_of("DEFRAG")
    if not lists_defrag(master):
        if not listed_anywhere and view.is_written(RATE):
            yield view.warning("not-listed", RATE, "has no effect: no DAEMON_LIST names DEFRAG")
        return
    interval_s = view.number("DEFRAG_INTERVAL")
    if not view.given(RATE):
        yield master.warning("contradiction", "DAEMON_LIST", f"defrag drains nothing until {RATE} is set")
    elif interval_s is not None and interval_s > HOUR_S:
        yield view.warning("contradiction", "DEFRAG_INTERVAL", "above an hour, defrag drains nothing")
    for knob in MAX_DRAINING, MAX_WHOLE:
        if view.number(knob) == 0 and view.number(RATE):
            yield view.warning("contradiction", knob, "0 stops all draining; -1 means no limit")


def lists_defrag(master: View) -> bool:
    return "DEFRAG" in (name.upper() for name in master.items("DAEMON_LIST"))
