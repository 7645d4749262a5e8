"""Copies of the user's folder, so that no run changes it or sees what another run left."""

import os
import re
import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path

from ..emulator.errors import BadInput

_OTHER_TMP = "/var/tmp"
_MOST_BYTES = 2**30
_MOST_FILES = 100_000
_LARGEST_SCRIPT = 2**20


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """Return a folder for the copies. It is outside /tmp if it can be, since DAGMan refuses to run there."""
    elsewhere = tempfile.gettempdir().startswith("/tmp") and os.access(_OTHER_TMP, os.W_OK | os.X_OK)
    return tempfile.TemporaryDirectory(
        prefix="poolemu-check-", dir=_OTHER_TMP if elsewhere else None, ignore_cleanup_errors=True
    )


class Folder:
    """A folder as it was when the search began. In each copy, paths into the folder lead into the copy."""

    def __init__(self, path: Path, scratch: Path, leave_out: Collection[Path] = ()) -> None:
        self.path = path
        self.shares_packages = False  # a virtual environment in it is linked to, and not copied
        self._kept = scratch / "folder"
        self._left_out = {scratch, *leave_out}
        self._links: dict[Path, Path] = {}  # by their place in the folder: where each leads
        self._naming: list[Path] = []  # the text files that name the folder
        self._bytes = self._files = 0
        if path == path.parent:
            raise BadInput(
                "each run gets a copy of the current folder, so start in the client's own, not in /"
            )
        typed = os.environ.get("PWD", "")  # the same folder, perhaps through a link
        names = {str(path), *([typed] if os.path.isabs(typed) and Path(typed).resolve() == path else [])}  # noqa: PTH117
        self._name = re.compile(rf"(?<![\w.])(?:{'|'.join(map(re.escape, names))})(?![\w.-])")
        try:
            self._keep(Path())
        except OSError as error:
            raise BadInput(f"cannot copy {error.filename} for the client's runs: {error.strerror}") from error

    def _keep(self, inside: Path) -> None:
        (self._kept / inside).mkdir()
        for entry in (self.path / inside).iterdir():
            name = inside / entry.name
            if entry in self._left_out:
                continue
            if entry.is_symlink():
                self._links[name] = Path(os.path.realpath(entry))
            elif os.path.isfile(entry / "pyvenv.cfg"):  # noqa: PTH113
                (self._kept / name).symlink_to(entry)
                self.shares_packages = True
            elif entry.is_dir():
                self._keep(name)
            elif entry.is_file():
                self._keep_file(entry, name)

    def _keep_file(self, file: Path, name: Path) -> None:
        size = file.stat().st_size
        self._bytes, self._files = self._bytes + size, self._files + 1
        if self._bytes > _MOST_BYTES or self._files > _MOST_FILES:
            raise BadInput(
                f"each run gets a copy of {self.path}, which holds more than 1 GiB or {_MOST_FILES:,} files; "
                "start in a folder that has only what the client needs, and link to large inputs"
            )
        shutil.copy2(file, self._kept / name)
        if size <= _LARGEST_SCRIPT:
            content = file.read_bytes()
            if b"\0" not in content and self._name.search(os.fsdecode(content)):
                self._naming.append(name)

    def redirect(self, text: str, copy: Path) -> str:
        """Return the text with the copy's path in place of the folder's."""
        return self._name.sub(lambda _: str(copy), text)

    def copy_into(self, parent: Path) -> Path:
        copy = parent / self.path.name
        shutil.copytree(self._kept, copy, symlinks=True)
        for name, target in self._links.items():
            inside = target.is_relative_to(self.path)
            (copy / name).symlink_to(copy / target.relative_to(self.path) if inside else target)
        for name in self._naming:
            content = os.fsdecode((self._kept / name).read_bytes())
            (copy / name).unlink()
            (copy / name).write_bytes(os.fsencode(self.redirect(content, copy)))
            shutil.copystat(self._kept / name, copy / name)
        return copy
