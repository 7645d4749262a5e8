"""An administrator's commands to masters and startds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import cast

from .. import codes
from ..daemons.core.kinds import KINDS, STANDING
from ..messages import Message, Shutdown, admin, claims, directory
from .options import Arguments, Option
from .tool import CommandBody, Contact, Failure, Tool

_TARGETS = (Option("name", 1, 1), Option("pool", 2, 1), Option("all", 2))
_WHICH = (
    Option("daemon", 2, 1),
    Option("subsystem", 2, 1, means="daemon"),
    *(Option(daemon, 2) for daemon in STANDING if KINDS[daemon].role),
    Option("master", 1),
)
_HOW = (Option("graceful", 1), Option("fast", 2), Option("peaceful", 2))
_WHILE_DRAINING = (Option("quick", 1), Option("reason", 3, 1), Option("check", 2, 1), Option("start", 2, 1))
_DRAIN_FIRST = (Option("drain", 2), *_WHILE_DRAINING[:3])
_OPTIONS = {
    "condor_on": (*_TARGETS, *_WHICH),
    "condor_off": (*_TARGETS, *_WHICH, *_HOW, *_DRAIN_FIRST),
    "condor_restart": (*_TARGETS, *_WHICH, *_HOW, *_DRAIN_FIRST),
    "condor_reconfig": (*_TARGETS, Option("full", 2), *_DRAIN_FIRST),
}


def _send_to_each(
    arguments: Arguments, kind: str, title: str, message_for: Callable[[str, Tool], Message], about: str = ""
) -> CommandBody:
    """Send a command to the daemon of this kind on each host. `about` is a daemon that a master acts on."""
    role = KINDS[kind].role

    async def run(tool: Tool) -> None:
        tool.check_pool(arguments)
        names = [*arguments.every("name"), *arguments.words]
        if "all" in arguments:
            found = await tool.query_collector("slot" if kind == "startd" else "master")
            names = sorted({ad["Name"].rpartition("@")[2] for ad in found})
            names = [name for name in names if role in (None, *tool.named(name, kind).roles)]
        for name in names if names or "all" in arguments else [""]:
            whom = f"{kind} {name}" if name else f"local {kind}"
            try:
                host = tool.named(name, kind) if name else tool.host.known_as
                if not name and role == "manager":
                    host = tool.host.names.manager
                if role not in (None, *host.roles):
                    raise Failure(f"Can't find address for {whom}")
                whom = f"{kind} {name if '@' in name else host.fqdn}" if name else whom
                peer = Contact(host, kind, f"Can't send {title} command to {whom}")
                answer = await tool.request(peer, message_for(name, tool), directory.Acknowledged)
                if answer.error:
                    raise Failure(f"{peer.complaint}: {answer.error}")
                subject = f' for "{about}"' if about else ""
                tool.write(f'Sent "{title}" command{subject} to {whom}\n')
            except Failure as failure:
                tool.fail(failure)

    return run


def _drain_request(arguments: Arguments, on_completion: str) -> Callable[[Tool], claims.DrainJobs]:
    speed = cast(claims.DrainSpeed, arguments.last_of("graceful", "quick", "fast") or "graceful")
    start, check = (
        arguments.expression(arguments.text(name)) if name in arguments else None
        for name in ("start", "check")
    )
    then = cast(claims.OnCompletion, on_completion)
    return lambda tool: claims.DrainJobs(
        speed, then, start, check, arguments.text("reason", f"by {tool.user}")
    )


def _drain_first(arguments: Arguments, daemon: str) -> CommandBody:
    """`-drain` of condor_off, condor_restart and condor_reconfig. It acts on all of a host's daemons."""
    verb = arguments.command.removeprefix("condor_")
    request = _drain_request(arguments, "reconfig" if verb == "reconfig" else "exit")
    then = cast(admin.AfterDrain, "master-off" if (verb, daemon) == ("off", "master") else verb)
    return _send_to_each(
        arguments, "master", "Shutdown-Daemons", lambda name, tool: admin.DrainThen(request(tool), then)
    )


def tell_master(argv: Sequence[str]) -> CommandBody:
    # With -drain, -start is an option of its own. Without, it is short for -startd.
    drains = any(word.lstrip("-")[:2] == "dr" and word.startswith("-") for word in argv)
    arguments = Arguments(argv, (*[Option("start", 5, 1)] * drains, *_OPTIONS[argv[0]]))
    daemons = ("master", *STANDING)
    daemon = arguments.text("daemon").lower() or arguments.last_of(*daemons)
    if daemon and daemon not in daemons:
        raise arguments.refuse(f"the daemon must be one of {', '.join(daemons)}, not {daemon!r}")
    if "drain" in arguments:
        return _drain_first(arguments, daemon)
    if extra := arguments.last_of("quick", "reason", "check"):
        raise arguments.refuse(f"-{extra} needs -drain")
    speed = arguments.last_of("graceful", "fast", "peaceful")
    how: Shutdown = "fast" if speed == "fast" else "peaceful" if speed == "peaceful" else "graceful"
    if argv[0] == "condor_restart":
        title = "Restart" + {"graceful": "", "fast": "-Fast", "peaceful": "-Peaceful"}[how]
        if daemon in STANDING:
            return _send_to_each(arguments, daemon, title, lambda name, tool: admin.DaemonOff(how))
        # The master has no command for a fast restart, so -fast changes only what the tool prints.
        restart = directory.Restart("graceful" if how == "fast" else how)
        return _send_to_each(arguments, "master", title, lambda name, tool: restart)
    daemon = "" if (argv[0], daemon) == ("condor_on", "master") else daemon
    suffix = {"graceful": "", "fast": "-Fast", "peaceful": "-Peacefully"}[how]
    whom = "Daemon" if daemon else "All-Daemons"
    title, message = {
        "condor_on": (f"Spawn-{whom}", directory.DaemonsOn(daemon)),
        "condor_off": (f"Kill-{whom}{suffix}", directory.DaemonsOff(how, daemon)),
        "condor_reconfig": ("Reconfig", directory.Reconfig()),
    }[argv[0]]
    about = "" if how == "peaceful" else daemon
    return _send_to_each(arguments, "master", title, lambda name, tool: message, about)


def condor_vacate(argv: Sequence[str]) -> CommandBody:
    arguments = Arguments(argv, (*_TARGETS, *_HOW[:2]))
    fast = arguments.last_of("graceful", "fast") == "fast"
    of_slots = any("@" in name for name in (*arguments.every("name"), *arguments.words))
    title = ("Vacate-Claim" if of_slots else "Vacate-All-Claims") + "-Fast" * fast
    return _send_to_each(
        arguments, "startd", title, lambda name, tool: claims.VacateClaims(fast, name if "@" in name else "")
    )


_ON_COMPLETION = {"resume": 1, "exit": 2, "restart": 4, "reconfig": 3}  # with each one's shortest form
_DRAIN_OPTIONS = (
    Option("pool", 1, 1),
    Option("cancel", 1),
    Option("graceful", 1),
    Option("fast", 1),
    *(Option(f"{name}-on-completion", shortest) for name, shortest in _ON_COMPLETION.items()),
    Option("request-id", 3, 1),
    *_WHILE_DRAINING,
)


def condor_drain(argv: Sequence[str]) -> CommandBody:
    arguments = Arguments(argv, _DRAIN_OPTIONS)
    if len(arguments.words) != 1:
        raise arguments.refuse("name one machine")
    name = arguments.words[0]
    endings = [given.name for given in arguments.given if given.name.endswith("-on-completion")]
    if len(endings) > 1:
        raise arguments.refuse(f"-{endings[1]} conflicts with -{endings[0]}")
    if "cancel" in arguments and (extra := arguments.last_of("check", "reason", *endings)):
        raise arguments.refuse(f"-{extra} may not be used with -cancel")
    if "request-id" in arguments and "cancel" not in arguments:
        raise arguments.refuse("-request-id may only be used with -cancel")
    request = _drain_request(arguments, endings[0].partition("-")[0] if endings else "nothing")

    async def run(tool: Tool) -> None:
        tool.check_pool(arguments)
        host = tool.named(name, "startd")
        if "execute" not in host.roles:
            raise Failure(f"ERROR: Can't find address for startd {name}")
        command = "CANCEL_DRAIN_JOBS" if "cancel" in arguments else "DRAIN_JOBS"
        startd = Contact(host, "startd", f"Attempt to send {command} to startd {host.sinful} failed")
        message = claims.CancelDrain(arguments.text("request-id")) if "cancel" in arguments else request(tool)
        answer = await tool.request(startd, message, directory.Acknowledged)
        if answer.error:
            cause = f"Received failure from {host.fqdn} in response to {command} request: {answer.error}"
            raise Failure(f"{startd.complaint}\n{cause}")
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
