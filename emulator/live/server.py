"""The scripts that go on a client's PATH, and the Unix socket through which they reach the pool.

Both are in a folder that only its owner can enter. Nothing else keeps other accounts off the socket.
"""

import contextlib
import marshal
import os
import shlex
import socket
import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping
from pathlib import Path

import attrs
import trio

from ..errors import BadInput
from . import client

COMMANDS = "bin"  # the folder of the scripts
_SOCKET = "socket"


class ClientGone(Exception):
    """The real command was killed."""


@attrs.frozen
class Request:
    """One run of a command."""

    argv: list[str]
    cwd: str
    environment: dict[str, str]
    _stream: trio.SocketStream

    async def write(self, stdout: str = "", stderr: str = "") -> None:
        for descriptor, text in (1, stdout), (2, stderr):
            if text:
                await _send(self._stream, (descriptor, os.fsencode(text)))

    async def read(self, path: str) -> bytes:
        """Have the client read a pipe or device, and return the bytes. "-" is its standard input."""
        await _send(self._stream, (0, b"" if path == "-" else os.fsencode(path)))
        return await _receive(self._stream)

    async def watch(self, seconds: float) -> None:
        """Sleep for this long, or raise ClientGone as soon as the client's process ends."""
        with trio.move_on_after(seconds):
            await _receive_exactly(self._stream, 1)


Handler = Callable[[Request], Awaitable[int]]  # returns the exit status


def install_commands(folder: Path, names: Iterable[str], real: Mapping[str, list[str]]) -> Path:
    """Write a script for each command, and return the folder to put on PATH.

    A command in `real` runs the command line given there, and any other asks the pool.
    """
    commands = folder / COMMANDS
    commands.mkdir()
    for name in names:
        words = real.get(name) or [sys.executable, "-IS", client.__file__, str(folder / _SOCKET), name]
        (commands / name).write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n'))
        (commands / name).chmod(0o700)
    # A shell would silently skip these scripts, and might find a real pool's commands instead.
    if os.pathsep in str(commands) or os.statvfs(commands).f_flag & os.ST_NOEXEC:
        raise BadInput(
            f"commands cannot be run from {folder.parent}, which is mounted noexec or has a colon in its "
            "name; set TMPDIR to another folder"
        )
    return commands


async def serve(folder: Path, handler: Handler, task_status: trio.TaskStatus[None]) -> None:
    async def answer(stream: trio.SocketStream) -> None:
        with contextlib.suppress(ClientGone):
            argv, cwd, variables = marshal.loads(await _receive(stream))
            environment = {os.fsdecode(name): os.fsdecode(value) for name, value in variables.items()}
            request = Request(argv, cwd, environment, stream)
            try:
                status = await handler(request)
            except BadInput as error:
                await request.write(stderr=f"{argv[0]}: {str(error).removeprefix(f'{argv[0]}: ')}\n")
                status = 1
            await _send(stream, status)

    with trio.socket.socket(socket.AF_UNIX) as listener:
        descriptor = os.open(folder, os.O_PATH)
        await listener.bind(f"/proc/self/fd/{descriptor}/{_SOCKET}")
        os.close(descriptor)
        listener.listen(socket.SOMAXCONN)
        task_status.started()
        await trio.serve_listeners(answer, [trio.SocketListener(listener)])


async def _send(stream: trio.SocketStream, message: tuple[int, bytes] | int) -> None:
    try:
        await stream.send_all(marshal.dumps(message))
    except trio.BrokenResourceError as error:
        raise ClientGone from error


async def _receive(stream: trio.SocketStream) -> bytes:
    return await _receive_exactly(stream, int.from_bytes(await _receive_exactly(stream, client.LENGTH_BYTES)))


async def _receive_exactly(stream: trio.SocketStream, size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        try:
            chunk = await stream.receive_some(min(size - len(data), 1 << 16))
        except trio.BrokenResourceError as error:
            raise ClientGone from error
        if not chunk:
            raise ClientGone
        data += chunk
    return bytes(data)
