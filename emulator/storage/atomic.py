"""Writes real files so that none is seen half-written and no input is overwritten.

Code that reads a user's file or folder calls `note_input`, and code that writes one calls `write_atomically`.
Inside `guarding_inputs`, which spans one command line, a write to a noted input is refused.
"""

import contextlib
import os
import shutil
import stat
import sys
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..errors import BadInput

_Identity = tuple[int, int]  # the device and the inode, which every name of a file shares
_inputs: list[dict[_Identity, Path]] = []


@contextlib.contextmanager
def guarding_inputs() -> Iterator[None]:
    _inputs.append({})
    try:
        yield
    finally:
        _inputs.pop()


def _identity(file: Path | int) -> _Identity | None:
    """Identify a regular file or a folder. Return None for a device or pipe, which no write replaces."""
    try:
        status = os.stat(file)  # noqa: PTH116 (it may be a descriptor)
    except (OSError, ValueError):
        return None
    kept = stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
    return (status.st_dev, status.st_ino) if kept else None


def note_input(path: Path) -> None:
    """Record that a file is an input, or that every file in a folder is, as in a config.d."""
    if _inputs and (identity := _identity(path)):
        _inputs[-1].setdefault(identity, path)


def _as_input(path: Path) -> Path | None:
    return _inputs[-1].get(identity) if _inputs and (identity := _identity(path)) else None


def real(path: Path) -> Path:
    """Resolve the path through any links. It need not exist."""
    return Path(os.path.realpath(path))


def _is_stream(path: Path) -> bool:
    return path.is_char_device() or path.is_block_device() or path.is_fifo()


def _standard_stream(path: Path) -> int | None:
    """Return 1 or 2 if our standard output or error is redirected to this file, else None."""
    identity = _identity(path)
    return next((number for number in (1, 2) if identity and _identity(number) == identity), None)


@contextlib.contextmanager
def _blaming(shown: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"{shown}: cannot be written: {error.strerror}") from error


def _refuse_inputs(path: Path, shown: object) -> None:
    if source := _as_input(path):
        raise BadInput(f"{shown}: would replace the input {source}; name another path")
    for folder in path.parent, real(path).parent:
        _refuse_config_folder(folder, shown)


def _refuse_config_folder(folder: Path, shown: object) -> None:
    if source := _as_input(real(folder)):
        raise BadInput(
            f"{shown}: would write into {source}, whose files are read as config; name another path"
        )


def check_folder(folder: Path, shown: str) -> None:
    """Raise BadInput unless files can be written in the folder, once it is made. Creates nothing."""
    _refuse_config_folder(folder, shown)
    with _blaming(shown):
        place = real(folder)
        tempfile.TemporaryFile(dir=next(one for one in (place, *place.parents) if _exists(one))).close()


def _exists(path: Path) -> bool:
    """Return whether the path exists. Raises OSError for a loop of links or a path through a file."""
    try:
        path.stat()
    except FileNotFoundError:
        return False
    return True


def check_file(path: Path, shown: str) -> None:
    """Raise BadInput unless `write_atomically` could write this path. Creates nothing."""
    with _blaming(shown):
        if _exists(path):
            if not (path.is_file() or _is_stream(path)):
                raise BadInput(
                    f"{shown}: cannot be written: it is a {'folder' if path.is_dir() else 'socket'}"
                )
            if not os.access(path, os.W_OK):
                raise BadInput(f"{shown}: cannot be written: Permission denied")
            if _is_stream(path):
                return
        _refuse_inputs(path if _exists(path) else real(path), shown)
        if _standard_stream(path) is None:
            check_folder(real(path).parent, shown)


def remove_output(path: Path) -> None:
    """Take away a file that an earlier run wrote, unless it has become an input, a link or a pipe."""
    with contextlib.suppress(OSError):
        if stat.S_ISREG(path.lstat().st_mode) and not _as_input(path):
            path.unlink()


def write_atomically(path: Path, data: bytes | Iterable[bytes], replace: bool = True) -> None:
    """Write a file in one step. A link is followed, and a device or a pipe is written to directly.

    With `replace` off, raises FileExistsError if the path is taken.
    """
    if not replace and os.path.lexists(path):
        raise FileExistsError(path)
    pieces = [data] if isinstance(data, bytes) else data
    with _blaming(path):
        if _is_stream(path):
            with path.open("wb") as stream:
                stream.writelines(pieces)
            return
        target = real(path)
        _refuse_inputs(path if _exists(path) else target, path)
        if descriptor := _standard_stream(path):
            sys.stdout.flush()
            with os.fdopen(descriptor, "wb", closefd=False) as stream:
                stream.writelines(pieces)
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{uuid.uuid4().hex}.part")
        try:
            with draft.open("wb") as stream:
                stream.writelines(pieces)
            if replace:
                with contextlib.suppress(OSError):
                    shutil.copymode(target, draft)
                draft.replace(target)
                return
            with contextlib.suppress(FileExistsError):
                target.hardlink_to(draft)
                return
        finally:
            draft.unlink(missing_ok=True)
    raise FileExistsError(path)
