"""A host's files: a small tree with owners and modes, from which permission errors follow.

Every operation is done as a uid, takes an absolute path, and raises OSError as Linux would.
"""

import errno
import functools
import os
import posixpath
from collections.abc import Callable
from typing import Literal, Protocol

from ..messages.content import Content as Content

ROOT = 0
Access = Literal["read", "write"]
Guard = Callable[[Access, str], int | None]  # the errno with which an access to a path fails


_EMPTY = Content()


class Files(Protocol):
    """What daemons and commands need of a file system."""

    guards: list[Guard]

    def read(self, path: str, uid: int) -> Content: ...
    def size(self, path: str, uid: int) -> int: ...
    def write(self, path: str, content: Content, uid: int) -> None: ...
    def touch(self, path: str, uid: int) -> None: ...
    def mkdir(self, path: str, uid: int, mode: int = 0o755, owner: int | None = None) -> None: ...
    def chmod(self, path: str, mode: int, uid: int) -> None: ...
    def enter(self, path: str, uid: int) -> None: ...
    def check_executable(self, path: str, uid: int) -> None: ...
    def is_dir(self, path: str) -> bool: ...
    def exists(self, path: str) -> bool: ...
    def listdir(self, path: str, uid: int) -> list[str]: ...
    def remove(self, path: str) -> None: ...
    def append_log(self, path: str, uid: int, event: object) -> None: ...


class _Node:
    __slots__ = ("content", "entries", "mode", "owner")
    changes = 0  # counts changes of modes and mounts in all trees together, since hosts share folders

    def __init__(self, owner: int, mode: int, content: Content | None = None) -> None:
        self.owner, self.mode, self.content = owner, mode, content
        self.entries: dict[str, _Node] = {}

    def allows(self, uid: int, bits: int) -> bool:
        return uid == ROOT or (self.mode >> 6 if uid == self.owner else self.mode) & bits == bits


def fail(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)


def make_folders(files: Files, path: str, uid: int, below: str) -> None:
    """Make what is missing of the folders between `below` and the path's last name."""
    folder = posixpath.dirname(path)
    if folder.startswith(below + "/") and not files.exists(folder):
        make_folders(files, folder, uid, below)
        files.mkdir(folder, uid)


@functools.lru_cache(maxsize=4096)
def _parts(path: str) -> tuple[str, ...]:
    return tuple(filter(None, posixpath.normpath(path).split("/")))


class ModelFiles:
    def __init__(self) -> None:
        self.guards: list[Guard] = []
        self._root = _Node(ROOT, 0o755)
        self._log_tails: dict[str, object] = {}
        # the last log found writable, which it stays until a mode or a mount changes
        self._last_log = "", ROOT, 0

    def _walk(self, parts: tuple[str, ...], path: str, uid: int) -> _Node:
        node = self._root
        for part in parts:
            if node.content is not None:
                raise fail(errno.ENOTDIR, path)
            if uid and not node.mode & (0o100 if uid == node.owner else 0o001):
                raise fail(errno.EACCES, path)
            if part not in node.entries:
                raise fail(errno.ENOENT, path)
            node = node.entries[part]
        return node

    def _guard(self, access: Access, path: str) -> None:
        for guard in self.guards:
            if number := guard(access, posixpath.normpath(path)):
                raise fail(number, path)

    def _open(self, path: str, uid: int, bits: int, folder: bool) -> _Node:
        node = self._walk(_parts(path), path, uid)
        if (node.content is None) != folder:
            raise fail(errno.ENOTDIR if folder else errno.EISDIR, path)
        if not node.allows(uid, bits):
            raise fail(errno.EACCES, path)
        if self.guards:
            self._guard("read", path)
        return node

    def _to_write(self, path: str, uid: int, new: _Node) -> _Node:
        """Return the node at the path for writing. If there is none, `new` is put there."""
        parts = _parts(path)
        folder = self._walk(parts[:-1], path, uid)
        if folder.content is not None:
            raise fail(errno.ENOTDIR, path)
        node = folder.entries.get(parts[-1]) if parts else folder
        if not folder.allows(uid, 1 if node else 3) or (node and not node.allows(uid, 2)):
            raise fail(errno.EACCES, path)
        if node and node.content is None and new.content is not None:
            raise fail(errno.EISDIR, path)
        if self.guards:
            self._guard("write", path)
        return node or folder.entries.setdefault(parts[-1], new)

    def read(self, path: str, uid: int) -> Content:
        node = self._open(path, uid, 4, folder=False)
        assert node.content is not None
        return Content(node.content.data, node.content.size, node.mode)

    def size(self, path: str, uid: int) -> int:
        return self.read(path, uid).size

    def peek(self, path: str) -> Content | None:
        """Return a file's content as an observer outside the pool sees it, whatever fault is in force."""
        node = self._find(path)
        return node.content if node else None

    def stat(self, path: str) -> tuple[int, int] | None:
        """The owner and the mode, as an observer sees them."""
        node = self._find(path)
        return (node.owner, node.mode) if node else None

    def write(self, path: str, content: Content, uid: int) -> None:
        self._to_write(path, uid, _Node(uid, content.mode, content)).content = content

    def touch(self, path: str, uid: int) -> None:
        """Open for appending, and close."""
        self._to_write(path, uid, _Node(uid, 0o644, _EMPTY))

    def append_log(self, path: str, uid: int, event: object) -> None:
        """Append to a user log.

        Its text is made from the journal on demand, so only the last event is kept.
        """
        if self.guards or self._last_log != (path, uid, _Node.changes):
            self.touch(path, uid)
            self._last_log = path, uid, _Node.changes
        self._log_tails[path] = event

    def last_logged(self, path: str) -> object:
        """Return the last event that this host appended to a user log, or None if there is no such file."""
        return self._log_tails.get(path) if self._find(path) else None

    def mkdir(self, path: str, uid: int, mode: int = 0o755, owner: int | None = None) -> None:
        if self._find(path):
            raise fail(errno.EEXIST, path)
        self._to_write(path, uid, _Node(uid if owner is None else owner, mode))

    def install(self, path: str, owner: int, mode: int, content: Content | None = None) -> None:
        """Make a file, or a folder if there is no content, with the folders above it."""
        folder = self._root
        *above, name = _parts(path) or ("",)
        for part in above:
            folder = folder.entries.setdefault(part, _Node(owner, 0o755))
        node = folder.entries.setdefault(name, _Node(owner, mode)) if name else folder
        node.owner, node.mode, node.content = owner, mode, content
        _Node.changes += 1

    def mount(self, path: str, server: "ModelFiles") -> None:
        """Share a folder of another host."""
        for files in self, server:
            if not files.exists(path):
                files.install(path, ROOT, 0o755)
        parts = _parts(path)
        self._walk(parts[:-1], path, ROOT).entries[parts[-1]] = server._walk(parts, path, ROOT)
        _Node.changes += 1

    def chmod(self, path: str, mode: int, uid: int) -> None:
        node = self._walk(_parts(path), path, uid)
        if uid not in (ROOT, node.owner):
            raise fail(errno.EPERM, path)
        node.mode = mode
        _Node.changes += 1

    def enter(self, path: str, uid: int) -> None:
        """Raise the OSError that chdir would, if any."""
        self._open(path, uid, 1, folder=True)

    def check_executable(self, path: str, uid: int) -> None:
        self._open(path, uid, 1, folder=False)

    def _find(self, path: str) -> _Node | None:
        node = self._root
        for part in _parts(path):
            if part not in node.entries:
                return None
            node = node.entries[part]
        return node

    def is_dir(self, path: str) -> bool:
        node = self._find(path)
        return node is not None and node.content is None

    def exists(self, path: str) -> bool:
        return self._find(path) is not None

    def listdir(self, path: str, uid: int) -> list[str]:
        return sorted(self._open(path, uid, 4, folder=True).entries)

    def remove(self, path: str) -> None:
        """Remove a file or a whole folder as root, if it is there."""
        folder, name = posixpath.split(path)
        if node := self._find(folder):
            node.entries.pop(name, None)
