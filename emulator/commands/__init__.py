"""The commands that steps and clients run. They reach daemons by messages, and files through the host."""

from collections.abc import Callable, Mapping, Sequence

from ..errors import BadInput
from ..spec import Submission
from ..world.host import Host
from . import (
    actions,
    admin,
    config_val,
    finished_ads,
    history,
    queue,
    shell,
    spooling,
    status,
    submit,
    userprio,
)
from .tool import Command, CommandBody, CommandResult, Tool

__all__ = ["COMMANDS", "CommandResult", "check_command", "start_command"]


def _condor_submit(argv: Sequence[str]) -> CommandBody:
    return finished_ads.submit_ads(argv) if finished_ads.OPTION in argv[1:2] else submit.condor_submit(argv)


COMMANDS: dict[str, Command] = {
    "condor_submit": _condor_submit,
    "condor_transfer_data": spooling.condor_transfer_data,
    "condor_reschedule": actions.condor_reschedule,
    "condor_q": queue.condor_q,
    "condor_history": history.condor_history,
    "condor_status": status.condor_status,
    "condor_userprio": userprio.condor_userprio,
    **dict.fromkeys(actions.ACTIONS, actions.act_on_jobs),
    "condor_qedit": actions.condor_qedit,
    **dict.fromkeys(("condor_on", "condor_off", "condor_restart", "condor_reconfig"), admin.tell_master),
    "condor_vacate": admin.condor_vacate,
    "condor_drain": admin.condor_drain,
    "condor_config_val": config_val.condor_config_val,
    "condor_version": admin.condor_version,
    "mkdir": shell.mkdir,
    "touch": shell.touch,
    "chmod": shell.chmod,
    "useradd": shell.useradd,
    "spool_input": spooling.spool_input,
}


def _read(argv: Sequence[str]) -> CommandBody:
    if not argv or argv[0] not in COMMANDS:
        raise BadInput(f"poolemu has no command {argv[0] if argv else ''!r}; it has: {' '.join(COMMANDS)}")
    return COMMANDS[argv[0]](argv)


def check_command(argv: Sequence[str]) -> None:
    """Raise BadInput for an unknown command, an option that it lacks, or other bad usage."""
    _read(argv)


def start_command(
    host: Host,
    argv: Sequence[str],
    user: str,
    cwd: str,
    on_done: Callable[[CommandResult], None],
    submission: Submission | None = None,
    environment: Mapping[str, str] | None = None,
) -> None:
    """Run a command as a process. `on_done` is called exactly once, also if the process is killed.

    condor_submit submits `submission`, or else what the pool's spec holds for its arguments, and takes
    from `environment` what `getenv` asks for.
    """
    Tool(host, _read, argv, user, cwd, on_done, submission, environment or {}).launch()
