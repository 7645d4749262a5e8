"""The few Unix commands with which a step changes a host's files and accounts."""

import contextlib
import posixpath
import re
from collections.abc import Callable, Sequence

from ..world.files import ROOT
from .options import Arguments, Option
from .tool import CommandBody, Failure, Tool


def _for_each(
    arguments: Arguments, names: list[str], verb: str, act: Callable[[Tool, str], None]
) -> CommandBody:
    if not names:
        raise arguments.refuse("missing operand")

    async def run(tool: Tool) -> None:
        for name in names:
            try:
                act(tool, posixpath.normpath(posixpath.join(tool.cwd, name)))
            except OSError as error:
                tool.fail(Failure(f"{arguments.command}: cannot {verb} '{name}': {error.strerror}"))

    return run


def _mode(arguments: Arguments, text: str) -> int:
    if not re.fullmatch(r"[0-7]{1,4}", text):
        raise arguments.refuse(f"the mode must be in octal, as 755 is, not {text!r}")
    return int(text, 8)


def mkdir(argv: Sequence[str]) -> CommandBody:
    arguments = Arguments(argv, [Option("parents", 1), Option("mode", 1, 1)])
    mode = _mode(arguments, arguments.text("mode", "755"))

    def make(tool: Tool, path: str, mode: int = mode) -> None:
        if "parents" in arguments:
            if tool.host.files.is_dir(path):
                return
            make(tool, posixpath.dirname(path), 0o755)
        tool.host.files.mkdir(path, tool.uid, mode)

    return _for_each(arguments, arguments.words, "create directory", make)


def touch(argv: Sequence[str]) -> CommandBody:
    def act(tool: Tool, path: str) -> None:
        with contextlib.suppress(IsADirectoryError):
            tool.host.files.touch(path, tool.uid)

    arguments = Arguments(argv, [])
    return _for_each(arguments, arguments.words, "touch", act)


def chmod(argv: Sequence[str]) -> CommandBody:
    arguments = Arguments(argv, [])
    text, *names = arguments.words or [""]
    mode = _mode(arguments, text)
    return _for_each(
        arguments, names, "change", lambda tool, path: tool.host.files.chmod(path, mode, tool.uid)
    )


def useradd(argv: Sequence[str]) -> CommandBody:
    """Add an account to the host, with a home folder like that of an account declared in the scenario."""
    arguments = Arguments(argv, [Option("uid", 1, 1), Option("m", 1)])
    uid = arguments.integer("uid", 0)
    if uid < 1 or len(arguments.words) != 1 or not re.fullmatch(r"\w[\w.-]*", arguments.words[0]):
        raise arguments.refuse("give a uid and one name, as in `useradd -u 2001 alice`")
    name = arguments.words[0]

    async def run(tool: Tool) -> None:
        host = tool.host
        if tool.uid != ROOT:
            raise Failure("useradd: Permission denied.")
        if name in host.users:
            raise Failure(f"useradd: user '{name}' already exists")
        if uid in host.users.values():
            raise Failure(f"useradd: UID {uid} is not unique")
        host.users[name] = uid
        try:
            if not host.files.exists(host.home(name)):
                host.files.mkdir(host.home(name), ROOT, owner=uid)
        except OSError as error:
            raise Failure(f"useradd: cannot create directory {host.home(name)}") from error

    return run
