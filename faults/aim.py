"""Aiming a fault at a message, by its name and count."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Annotated

import msgspec

from ..emulator import journal, messages
from ..emulator.pool import Pool
from ..emulator.world.host import Host
from ..emulator.world.rules import Envelope, Fate, Rule
from .events import MessageStruck
from .registry import did_you_mean

MESSAGE_NAMES = messages.NAMES
ANY = "*"
Count = Annotated[int, msgspec.Meta(ge=1)]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e9)]


def check_message(name: str | None) -> None:
    if name not in (None, ANY, *messages.NAMES):
        raise ValueError(f"there is no message {name!r}; {did_you_mean(str(name), messages.NAMES)}")


def describe(envelope: Envelope) -> str:
    return (
        f"{envelope.name} from the {envelope.sender} on {envelope.source} "
        f"to the {envelope.receiver} on {envelope.destination}"
    )


def selects(envelope: Envelope, message: str, host: str | None) -> bool:
    return message in (envelope.name, ANY) and host in (None, envelope.source, envelope.destination)


def arm(pool: Pool, message: str, nth: int, host: str | None, fire: Rule) -> Callable[[], None]:
    """Call `fire` with the nth such message from now, and no other. Return a function that cancels this."""
    armed = contextlib.ExitStack()
    seen = 0

    def rule(envelope: Envelope) -> Fate | float | dict[str, bytes] | None:
        nonlocal seen
        seen += selects(envelope, message, host)
        if seen < nth:
            return None
        armed.close()
        ends = envelope.source, envelope.sender, envelope.destination, envelope.receiver
        pool.journal.add(MessageStruck(pool.kernel.now, *ends, envelope.name))
        return fire(envelope)

    armed.enter_context(pool.network.rule(rule))
    return armed.close


@contextlib.contextmanager
def once_running(host: Host, report: Callable[[], None]) -> Iterator[None]:
    """Call `report` now if the host has a daemon, and otherwise when one starts there within the block."""
    waiting = not any(process.kind != "tool" for process in host.processes)

    def on_start(event: journal.DaemonStarted) -> None:
        if waiting and event.host == host.name:
            report()

    if waiting:
        host.journal.subscribe(journal.DaemonStarted, on_start)
    else:
        report()
    try:
        yield
    finally:
        waiting = False


def strike(
    pool: Pool, message: str | None, nth: int, host: str, blow: Callable[[str], None]
) -> Callable[[], None]:
    """Call `blow` now, or if a message is named, between that message's sending and its arrival.

    `blow` gets words that say when it came. Return a function that cancels it.
    """
    if message is None:
        blow("")
        return lambda: None
    armed = True

    def land(envelope: Envelope) -> None:
        if armed:
            blow(f", just as {describe(envelope)} was sent")

    def on_sending(envelope: Envelope) -> None:
        pool.kernel.call_at(pool.now, 0, land, envelope)

    def disarm() -> None:
        nonlocal armed
        armed = False
        remove_rule()

    remove_rule = arm(pool, message, nth, host, on_sending)
    return disarm
