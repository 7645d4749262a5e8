"""Spooling a job's input and retrieving its output (dc_schedd.cpp, file_transfer.cpp and reli_sock.cpp).

One job's files travel as: a heading; for each file a command, its name, and its mode, size and bytes; the
command 0; and an acknowledgement each way. Before the first file, each side also gives the other a go-ahead.
"""

import contextlib

from ...classads.ads import Ad
from ...commands import spooling
from ...commands.tool import Failure
from ...jobs.transfer import Bundle, size_of
from ...messages import queue
from ...messages.content import Content
from ..disk import MAX_TRANSFER_BYTES
from . import requests
from .cedar import Hangup, Refusal, Wire, value_of
from .relay import Client

SPOOL_JOB_FILES, TRANSFER_DATA = 488, 489
_FINISHED, _FILE, _UNENCRYPTED_FILE, _FOLDER = 0, 1, 3, 6
_MISSING = {2: "encrypted files", 4: "X.509 proxies", 5: "URLs"}
_GO_AHEAD_ALWAYS = 2
_ALIVE_INTERVAL_S = 300
_END_OF_EMPTY_FILE = 666
_OK = 1


async def _give_go_ahead(wire: Wire) -> None:
    await wire.receive_integer()
    await wire.send({"Result": _GO_AHEAD_ALWAYS})


async def _await_go_ahead(wire: Wire) -> None:
    await wire.send(_ALIVE_INTERVAL_S)
    while not (result := requests.integer(await wire.receive_ad(), "Result", -1)):
        pass  # 0 means "not yet"
    if result != _GO_AHEAD_ALWAYS:
        raise Hangup


async def _succeeded(wire: Wire) -> bool:
    """Read the client's acknowledgement of one job's files."""
    return requests.integer(await wire.receive_ad(), "Result", -1) == 0


async def _receive_files(wire: Wire, files: Bundle) -> bool:
    """Add one job's files to `files`, and return whether the client could read them all."""
    await wire.receive()
    while (command := await wire.receive_integer()) != _FINISHED:
        if command not in (_FILE, _UNENCRYPTED_FILE, _FOLDER):
            raise Refusal(
                f"poolemu cannot spool {_MISSING.get(command, f'with the transfer command {command}')}"
            )
        name = (await wire.receive()).string()
        if not spooling.stays_inside(name):
            raise Refusal(f"the spooled file {name[:80]!r} would land outside the job's folder")
        if not files:
            await _give_go_ahead(wire)
            await _await_go_ahead(wire)
        mode = await wire.receive_integer() & 0o777
        if command == _FOLDER:
            files[name + "/"] = Content()
            continue
        size = await wire.receive_integer()
        if not 0 <= size <= MAX_TRANSFER_BYTES:
            raise Refusal(f"the spooled file {name[:80]!r} is too large")
        files[name] = Content.of(await wire.receive_raw(size), mode)
        if not size:
            await wire.receive_integer()
    complete = await _succeeded(wire)
    await wire.send({"Result": 0 if complete else -1})
    return complete


async def _send_files(wire: Wire, files: Bundle) -> bool:
    """Send one job's files, and return whether the client could write them all."""
    await wire.send(1, {"SandboxSize": size_of(files)})
    for number, (name, content) in enumerate(files.items()):
        await wire.send(_FOLDER if name.endswith("/") else _FILE)
        await wire.send(name.rstrip("/"))
        if number == 0:
            await _await_go_ahead(wire)
            await _give_go_ahead(wire)
        await wire.send(0o755 if name.endswith("/") else content.mode)
        if not name.endswith("/"):
            await wire.send(len(content.data))
            await (wire.send_raw(content.data) if content.data else wire.send(_END_OF_EMPTY_FILE))
    await wire.send(_FINISHED)
    await wire.send({"Result": 0})
    return await _succeeded(wire)


async def spool(client: Client) -> None:
    wire = client.wire
    heading = await wire.receive()
    _version, count = heading.string(), heading.integer()
    listed = await wire.receive()
    jobs = [(listed.integer(), listed.integer()) for _ in range(count)]
    if not jobs or not all(0 <= number < 10**9 for job in jobs for number in job):
        raise Refusal("a request to spool files does not name its jobs")
    message = queue.SpoolJobFiles({f"{cluster}.{proc}": {} for cluster, proc in jobs}, complete=False)
    try:
        for files in message.files.values():
            if not await _receive_files(wire, files):
                raise Hangup
    except (Hangup, Refusal):
        with client.with_schedd(spooling.command_line(message), None) as exchange:
            exchange.failure = Failure("The client did not send every file")
            exchange.tell(message)
        raise
    message.complete = True
    with client.with_schedd(spooling.command_line(message), client.timeout_s) as exchange:
        if error := (await exchange.ask(message, queue.JobFilesSpooled)).error:
            raise Refusal(error)
    await wire.send(_OK)


async def retrieve(client: Client) -> None:
    wire = client.wire
    heading = await wire.receive()
    _version, constraint = heading.string(), value_of("The constraint", heading.string())
    argv = ["condor_transfer_data", *(requests.constraint_option(constraint) or ["-all"])]
    with client.with_schedd(argv, client.timeout_s) as exchange:
        answer = await exchange.ask(
            queue.TransferData(queue.Selection(constraint=constraint)), queue.JobSandboxes
        )
        if answer.error:
            raise Refusal(answer.error)
        await wire.send(len(answer.jobs))
        for ad, files in answer.jobs:
            _note_folder(client, ad)
            await wire.send(ad)
            if not await _send_files(wire, files):
                raise Hangup
        if await wire.receive_integer() == _OK:
            exchange.tell(queue.TransferDataOk())


def _note_folder(client: Client, ad: Ad) -> None:
    """Enter the folder that the client writes to, so that a recording has it for the replay to write to."""
    host = client.backend.host
    with contextlib.suppress(OSError):
        host.files.enter(requests.text(ad, "SUBMIT_Iwd") or ad["Iwd"], host.users[client.backend.user])
