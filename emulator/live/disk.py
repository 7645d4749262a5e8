"""A live host's files, of which some are on the real disk.

The live user's uid reaches the real disk everywhere, and any uid does inside a scratch folder. All other
access goes to the modelled files, so a scenario's own steps and jobs change no real file. File faults apply
to both kinds; a fault on the execute folder applies to the real scratch folder.
"""

import errno
import os
import posixpath
import re
import stat
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from ..jobs.userlog import format_event
from ..journal import ClusterEvent, JobEvent
from ..messages.content import Content
from ..world.files import Access, ModelFiles, fail
from ..world.host import EXECUTE
from ..world.spool import SPOOL

SPOOL_IN_SCRATCH = "/spool"  # the real folders of spooled jobs are here, below the host's scratch folder
MAX_TRANSFER_BYTES = 1 << 30  # a transferred file is held in memory
Witness = Callable[[Access, str], None]  # told of each real path outside scratch, just before it is used


def is_within(path: str, folder: str) -> bool:
    return (posixpath.normpath(path) + "/").startswith(folder.rstrip("/") + "/")


def is_utf8(text: str) -> bool:
    """Return whether text from the operating system was valid UTF-8, as ads and messages require."""
    return not re.search("[\ud800-\udfff]", text)


class LiveFiles(ModelFiles):
    def __init__(self, model: ModelFiles, uid: int, scratch: str, witness: Witness) -> None:
        self.guards, self._root = model.guards, model._root
        self.uid, self._scratch, self._witness = uid, scratch, witness

    def _is_real(self, path: str, uid: int | None) -> bool:
        return uid == self.uid or is_within(path, self._scratch)

    def _use(self, access: Access, path: str) -> Path:
        if "\0" in path:
            raise fail(errno.EINVAL, path)
        if is_within(path, self._scratch):
            inside = posixpath.normpath(path).removeprefix(self._scratch)
            in_spool = is_within(inside, SPOOL_IN_SCRATCH)
            self._guard(
                access, SPOOL + inside.removeprefix(SPOOL_IN_SCRATCH) if in_spool else EXECUTE + inside
            )
        else:
            self._witness(access, path)
            self._guard(access, path)
        return Path(path)

    def open(self, path: str, flags: int, mode: int = 0o666) -> int:
        """Open a real file and return its descriptor, without blocking on an unconnected named pipe."""
        real = self._use("read" if flags == os.O_RDONLY else "write", path)
        descriptor = os.open(real, flags | os.O_NONBLOCK, mode)
        os.set_blocking(descriptor, True)
        return descriptor

    def _stat(self, path: str) -> os.stat_result:
        descriptor = self.open(path, os.O_RDONLY)
        status = os.fstat(descriptor)
        os.close(descriptor)
        if stat.S_ISDIR(status.st_mode):
            raise fail(errno.EISDIR, path)
        return status

    def read(self, path: str, uid: int) -> Content:
        if not self._is_real(path, uid):
            return super().read(path, uid)
        status = self._stat(path)
        if status.st_size > MAX_TRANSFER_BYTES:
            raise fail(errno.EFBIG, path)
        data = Path(path).read_bytes() if stat.S_ISREG(status.st_mode) else b""
        return Content.of(data, status.st_mode & 0o777)

    def size(self, path: str, uid: int) -> int:
        return self._stat(path).st_size if self._is_real(path, uid) else super().size(path, uid)

    def write(self, path: str, content: Content, uid: int) -> None:
        if not self._is_real(path, uid):
            return super().write(path, content, uid)
        with os.fdopen(self.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, content.mode), "wb") as file:
            file.write(content.data)
            if content.size > len(content.data):
                file.truncate(content.size)
        return None

    def _append(self, path: str, data: bytes) -> None:
        with os.fdopen(self.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), "wb") as file:
            file.write(data)

    def touch(self, path: str, uid: int) -> None:
        return self._append(path, b"") if self._is_real(path, uid) else super().touch(path, uid)

    def append_log(self, path: str, uid: int, event: object) -> None:
        if not self._is_real(path, uid):
            return super().append_log(path, uid, event)
        assert isinstance(event, JobEvent | ClusterEvent)
        # Programs that read a user log take its times to be local time.
        local = msgspec.structs.replace(event, time=event.time + time.localtime(event.time).tm_gmtoff)
        return self._append(path, os.fsencode(format_event(local)))

    def mkdir(self, path: str, uid: int, mode: int = 0o755, owner: int | None = None) -> None:
        if not self._is_real(path, uid):
            return super().mkdir(path, uid, mode, owner)
        return self._use("write", path).mkdir(mode)

    def chmod(self, path: str, mode: int, uid: int) -> None:
        return Path(path).chmod(mode) if self._is_real(path, uid) else super().chmod(path, mode, uid)

    def enter(self, path: str, uid: int) -> None:
        if not self._is_real(path, uid):
            return super().enter(path, uid)
        return os.close(os.open(f"{self._use('read', path)}/.", os.O_PATH))

    def check_executable(self, path: str, uid: int) -> None:
        if not self._is_real(path, uid):
            super().check_executable(path, uid)
        elif not self._stat(path).st_mode & 0o111:
            raise fail(errno.EACCES, path)

    def listdir(self, path: str, uid: int) -> list[str]:
        if not self._is_real(path, uid):
            return super().listdir(path, uid)
        names = sorted(entry.name for entry in self._use("read", path).iterdir())
        if not all(map(is_utf8, names)):
            raise OSError(errno.EILSEQ, "poolemu transfers only files whose names are UTF-8", path)
        return names

    def remove(self, path: str) -> None:
        if not self._is_real(path, None):
            super().remove(path)
        elif os.path.lexists(path):
            # A temporary folder knows how to remove what a job made read-only.
            with tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as bin_:
                if not Path(path).is_symlink():
                    Path(path).chmod(0o700)
                Path(path).rename(Path(bin_, "removed"))

    # These take no uid. They use os.path, which returns False where Path raises PermissionError.

    def is_dir(self, path: str) -> bool:
        return super().is_dir(path) or os.path.isdir(path)  # noqa: PTH112

    def exists(self, path: str) -> bool:
        return super().exists(path) or os.path.exists(path)  # noqa: PTH110

    def peek(self, path: str) -> Content | None:
        try:
            real = os.path.isfile(path) and Path(path).stat().st_size <= MAX_TRANSFER_BYTES  # noqa: PTH113
            return super().peek(path) or (Content.of(Path(path).read_bytes()) if real else None)
        except OSError:
            return None
