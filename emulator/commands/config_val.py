"""condor_config_val. It reads the config of its own host, and asks no daemon."""

from collections.abc import Sequence

from ..config import knobs
from .options import Arguments, Option
from .tool import CommandBody, Failure, Tool

_DAEMONS = ("collector", "master", "negotiator", "schedd", "startd")
_OPTIONS = (Option("subsystem", 3, 1), *(Option(name, 2) for name in _DAEMONS))
_LIMIT = "(poolemu knows the knobs that the config sets, and the defaults of those that it models)"


def _value(tool: Tool, subsystem: str, name: str) -> str:
    host, config = tool.host, tool.host.config(subsystem)
    of_host = {
        "FULL_HOSTNAME": host.fqdn,
        "HOSTNAME": host.name,
        "CONDOR_HOST": host.names.manager.fqdn,
        "COLLECTOR_HOST": host.names.manager.fqdn,
        "UID_DOMAIN": host.uid_domain,
        "FILESYSTEM_DOMAIN": host.filesystem_domain,
    }
    return of_host.get(name) or (config.text(name) if knobs.lookup(name) else config.raw(name) or "")


def condor_config_val(argv: Sequence[str]) -> CommandBody:
    arguments = Arguments(argv, _OPTIONS)
    if not arguments.words:
        raise arguments.refuse("name at least one knob")
    subsystem = arguments.last_of(*_DAEMONS) or arguments.text("subsystem", "tool").lower()

    async def run(tool: Tool) -> None:
        for name in arguments.words:
            if value := _value(tool, subsystem, name.upper()):
                tool.write(f"{value}\n")
            else:
                tool.fail(Failure(f"Not defined: {name}" + f"\n{_LIMIT}" * (not knobs.lookup(name.upper()))))

    return run
