"""A command's output paths, checked before its work starts. Call `reserve` once the inputs are read."""

import contextlib
import fcntl
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..emulator.errors import BadInput
from ..emulator.storage import atomic
from ..reports.out_folder import replaced_files

_held: list[contextlib.ExitStack] = []


@contextlib.contextmanager
def guarding() -> Iterator[None]:
    """Wrap one command line: remember the files that it reads, and keep its --out folder locked."""
    with atomic.guarding_inputs(), contextlib.ExitStack() as locks:
        _held.append(locks)
        locks.callback(_held.pop)
        yield


def reserve(
    *,
    out: Path | None = None,
    junit: Path | None = None,
    markdown: Path | None = None,
    inputs: Iterable[Path] = (),
    default_out: Path | None = None,
    shard: int | None = None,
) -> None:
    """Raise BadInput if an output cannot be written, is busy, or would replace an input.

    `inputs` are those that may not have been read, as after an error in an earlier one. `default_out` is
    where traces go without `out`: it is neither made nor locked, since a trace never replaces a file.
    The shards of a campaign may share a folder, so with `shard` only that shard's place in it is locked.
    """
    for path in inputs:
        atomic.note_input(path)
        with contextlib.suppress(OSError):
            for entry in filter(Path.is_file, path.iterdir()):
                atomic.note_input(entry)
    single = {option: path for option, path in (("--junit", junit), ("--markdown", markdown)) if path}
    for option, path in single.items():
        atomic.check_file(path, f"{option} {path}")
    if junit and markdown and atomic.real(junit) == atomic.real(markdown) and not junit.is_char_device():
        raise BadInput(f"--markdown {markdown}: --junit writes there too; name another path")
    folder = out or default_out
    if folder is None:
        return
    shown = f"--out {out}" if out else f"{folder} (the default of --out)"
    atomic.check_folder(folder, shown)
    files = replaced_files(folder) if out else []
    for path in files:
        atomic.check_file(path, f"{shown}: {path.relative_to(folder)}")
    for option, path in single.items():
        place, whole = atomic.real(path), atomic.real(folder)
        if whole.is_relative_to(place) or (place in map(atomic.real, files) and not path.is_char_device()):
            raise BadInput(f"{option} {path}: {shown} writes there too; name another path")
    if out is not None:
        _lock_folder(out, shard, shown)


def _lock_folder(folder: Path, shard: int | None, shown: str) -> None:
    try:
        atomic.real(folder).mkdir(parents=True, exist_ok=True)
        _lock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX if shard is None else fcntl.LOCK_SH)
        if shard is not None:
            _lock(os.open(folder / f".poolemu-shard-{shard}", os.O_RDWR | os.O_CREAT, 0o666), fcntl.LOCK_EX)
    except BlockingIOError:
        raise BadInput(
            f"{shown}: is in use by another run of poolemu; wait for that to end, or name another folder"
        ) from None
    except OSError as error:
        raise BadInput(f"{shown}: cannot be written: {error.strerror}") from error


def _lock(descriptor: int, kind: int) -> None:
    """Lock the file without waiting. The kernel releases the lock when the process ends, however it ends."""
    _held[-1].callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        raise
    except OSError:
        return  # some cluster file systems have no locks
    _held[-1].callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # a forked worker shares the lock
