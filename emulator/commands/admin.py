"""An administrator's commands to masters and startds."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from .. import codes
from ..daemons.core.kinds import STANDING
from ..messages import Message, Shutdown, claims, directory
from .options import Arguments, Option
from .tool import CommandBody, Contact, Failure, Tool

_TARGETS = (Option("name", 1, 1), Option("pool", 2, 1), Option("all", 2))
_WHICH = (
    Option("daemon", 2, 1),
    Option("subsystem", 2, 1, means="daemon"),
    *(Option(daemon, 2) for daemon in STANDING),
)
_HOW = (Option("graceful", 1), Option("fast", 2), Option("peaceful", 2))
_OPTIONS = {
    "condor_on": (*_TARGETS, *_WHICH),
    "condor_off": (*_TARGETS, *_WHICH, *_HOW),
    "condor_restart": (*_TARGETS, *_WHICH, *_HOW, Option("master", 1)),
    "condor_reconfig": (*_TARGETS, Option("full", 2)),
}


def _send_to_each(
    arguments: Arguments, kind: str, title: str, message_for: Callable[[str], Message]
) -> CommandBody:
    async def run(tool: Tool) -> None:
        tool.check_pool(arguments)
        names = [*arguments.every("name"), *arguments.words]
        if "all" in arguments:
            found = await tool.query_collector("master" if kind == "master" else "slot")
            names = sorted({ad["Name"].rpartition("@")[2] for ad in found})
        for name in names if names or "all" in arguments else [""]:
            whom = f"{kind} {name}" if name else f"local {kind}"
            try:
                host = tool.named(name, kind) if name else tool.host.known_as
                if kind == "startd" and "execute" not in host.roles:
                    raise Failure(f"Can't find address for {whom}")
                peer = Contact(host, kind, f"Can't send {title} command to {whom}")
                answer = await tool.request(peer, message_for(name), directory.Acknowledged)
                if answer.error:
                    raise Failure(f"{peer.complaint}: {answer.error}")
                tool.write(f'Sent "{title}" command to {whom}\n')
            except Failure as failure:
                tool.fail(failure)

    return run


def tell_master(argv: Sequence[str]) -> CommandBody:
    arguments = Arguments(argv, _OPTIONS[argv[0]])
    daemon = arguments.text("daemon").lower() or arguments.last_of(*STANDING)
    if daemon and daemon not in STANDING:
        raise arguments.refuse(f"the daemon must be one of {', '.join(STANDING)}, not {daemon!r}")
    speed = arguments.last_of("graceful", "fast", "peaceful")
    how: Shutdown = "fast" if speed == "fast" else "peaceful" if speed == "peaceful" else "graceful"
    suffix = {"graceful": "", "fast": "-Fast", "peaceful": "-Peacefully"}[how]
    whom = "Daemon" if daemon else "All-Daemons"
    title, message = {
        "condor_on": (f"Spawn-{whom}", directory.DaemonsOn(daemon)),
        "condor_off": (f"Kill-{whom}{suffix}", directory.DaemonsOff(how, daemon)),
        "condor_restart": ("Restart" + suffix * (how == "peaceful"), directory.Restart(how, daemon)),
        "condor_reconfig": ("Reconfig", directory.Reconfig()),
    }[argv[0]]
    return _send_to_each(arguments, "master", title, lambda name: message)


def condor_vacate(argv: Sequence[str]) -> CommandBody:
    arguments = Arguments(argv, (*_TARGETS, *_HOW[:2]))
    fast = arguments.last_of("graceful", "fast") == "fast"
    of_slots = any("@" in name for name in (*arguments.every("name"), *arguments.words))
    title = ("Vacate-Claim" if of_slots else "Vacate-All-Claims") + "-Fast" * fast
    return _send_to_each(
        arguments, "startd", title, lambda name: claims.VacateClaims(fast, name if "@" in name else "")
    )


_DRAIN_OPTIONS = (
    Option("cancel", 2),
    Option("graceful", 1),
    Option("quick", 1),
    Option("fast", 1),
    Option("pool", 1, 1),
    Option("resume-on-completion", 3),
    Option("reason", 3, 1),
    Option("start", 2, 1),
)


def condor_drain(argv: Sequence[str]) -> CommandBody:
    arguments = Arguments(argv, _DRAIN_OPTIONS)
    if len(arguments.words) != 1:
        raise arguments.refuse("name one machine")
    name = arguments.words[0]
    speed = arguments.last_of("graceful", "quick", "fast")
    drain = claims.DrainJobs(
        "quick" if speed == "quick" else "fast" if speed == "fast" else "graceful",
        "resume-on-completion" in arguments,
        arguments.expression(arguments.text("start", "false")),
        arguments.text("reason", "by command"),
    )
    message = claims.CancelDrain() if "cancel" in arguments else drain

    async def run(tool: Tool) -> None:
        tool.check_pool(arguments)
        host = tool.named(name, "startd")
        if "execute" not in host.roles:
            raise Failure(f"ERROR: Can't find address for startd {name}")
        command = "CANCEL_DRAIN_JOBS" if "cancel" in arguments else "DRAIN_JOBS"
        startd = Contact(host, "startd", f"Attempt to send {command} to startd {host.sinful} failed")
        answer = await tool.request(startd, message, directory.Acknowledged)
        if answer.error:
            raise Failure(f"{startd.complaint}\n{answer.error}")
        if "cancel" in arguments:
            tool.write(f"Sent request to cancel draining on {host.fqdn}\n")
        else:
            tool.write(
                f"Sent request to drain the startd {host.sinful} with {host.fqdn}. This only affects the "
                "single startd; any other startds running on the same host will not be drained.\n"
            )

    return run


def condor_version(argv: Sequence[str]) -> CommandBody:
    Arguments(argv, []).no_words()

    async def run(tool: Tool) -> None:
        tool.write(f"{codes.CONDOR_VERSION}\n{codes.CONDOR_PLATFORM}\n")

    return run
