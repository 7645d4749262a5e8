"""What condor_submit looks at on disk. By default that is little: the initial folder and the executable."""

import contextlib
import posixpath
from collections.abc import Iterator

from ..ads import Ad
from ..files import Content, ModelFiles
from ..jobad.transfer import NULL_FILE, URL, full_path, listed, remaps
from ..spec import Program
from .tool import Failure, Tool

# The attributes that name files. Jobs that agree on all of them need only one look.
PATHS = ("Iwd", "Cmd", "UserLog", "In", "Out", "Err", "TransferInput", "TransferOutputRemaps")
_LARGEST_SCRIPT = 1 << 20


def _local(ad: Ad, names: list[str]) -> Iterator[str]:
    for name in names:
        if name != NULL_FILE and not URL.match(name) and "$$(" not in name:
            yield full_path(ad["Iwd"], name)


def _streams(ad: Ad, *names: str) -> list[str]:
    return [ad[name] for name in names if ad.get(f"Transfer{name}", True)]


def _inputs(ad: Ad) -> Iterator[str]:
    return _local(ad, _streams(ad, "In") + listed(ad.get("TransferInput", "")))


class Disk:
    def __init__(self, tool: Tool) -> None:
        self._files, self._uid = tool.host.files, tool.uid
        self._spec = tool.host.pool.spec
        self._passed: set[str] = set()

    def _is_new(self, path: str) -> bool:
        new = path not in self._passed
        self._passed.add(path)
        return new

    def check(self, ad: Ad, executable: str, every_file: bool) -> None:
        """`executable` is its name in the submit file."""
        if self._spec.assume_files:
            self._assume(ad)
        if self._is_new(ad["Iwd"]):
            try:
                self._files.enter(ad["Iwd"], self._uid)
            except OSError as error:
                raise Failure(f"ERROR: No such directory: {ad['Iwd']}") from error
        if ad.get("TransferExecutable", True) and "$$" not in ad["Cmd"] and self._is_new(ad["Cmd"]):
            self._check_executable(ad["Cmd"], executable)
        if every_file:
            self._open_all(ad)

    def _check_executable(self, path: str, name: str) -> None:
        try:
            self._files.enter(posixpath.dirname(path), self._uid)
            if not self._files.exists(path):
                self._files.size(path, self._uid)
        except OSError as error:
            raise Failure(f"\nERROR: Can't access executable file {name}: {error.strerror}") from error
        # A file that cannot be read passes, as it does the real tool's stat.
        with contextlib.suppress(OSError):
            if self._files.size(path, self._uid) > _LARGEST_SCRIPT:
                return
            content = self._files.read(path, self._uid)
            # A scenario's files are executable, and have no size unless it gives one.
            if content.size == 0 and not content.mode & 0o111:
                raise Failure(f"\nERROR: Executable file {name} has zero length")
            if content.data.startswith(b"#!") and content.data.partition(b"\n")[0].endswith(b"\r"):
                raise Failure(
                    f"\nERROR: Executable file {name} is a script with CRLF (DOS/Windows) line endings.\n"
                    f"This generally doesn't work, and you should probably run 'dos2unix {name}' -- or a "
                    "similar tool -- before you resubmit."
                )

    def _open_all(self, ad: Ad) -> None:
        try:
            if "UserLog" in ad:
                self._files.touch(ad["UserLog"], self._uid)
        except OSError as error:
            raise Failure(f'\nERROR: Invalid log file: "{ad["UserLog"]}" ({error.strerror})') from error
        try:
            flags = "00"
            for path in _inputs(ad):
                if not self._files.is_dir(path):
                    self._files.size(path, self._uid)
            flags = "01101"
            for path in _local(ad, _streams(ad, "Out", "Err")):
                self._files.write(path, Content(), self._uid)
        except OSError as error:
            raise Failure(f'\nERROR: Can\'t open "{path}"  with flags {flags} ({error.strerror})') from error

    def _assume(self, ad: Ad) -> None:
        files = self._files
        assert isinstance(files, ModelFiles)
        written = [ad["Out"], ad["Err"], ad.get("UserLog", NULL_FILE)]
        written += remaps(ad.get("TransferOutputRemaps", "")).values()
        wanted: dict[str, Content | None] = {ad["Iwd"]: None}
        wanted |= {posixpath.dirname(path): None for path in _local(ad, written)}
        wanted |= {path: None if path.endswith("/") else Content() for path in _inputs(ad)}
        programs = self._spec.programs
        program = programs.get(posixpath.basename(ad["Cmd"])) or programs.get("*") or Program()
        wanted[full_path(ad["Iwd"], ad["Cmd"])] = Content(size=program.size)
        # The longest first, so that a name with something below it becomes a folder.
        for path in sorted(wanted, key=len, reverse=True):
            if not files.exists(path):
                files.install(path, self._uid, 0o755, wanted[path])

    def sizes(self, ad: Ad) -> Ad:
        """The attributes that follow from the sizes of the first job's files."""
        executable_kib = self._kib(full_path(ad["Iwd"], ad["Cmd"]))
        total_kib = executable_kib + sum(map(self._kib, _inputs(ad)))
        return {
            "ExecutableSize": executable_kib,
            "ImageSize": executable_kib,
            "DiskUsage": total_kib,
            "TransferInputSizeMB": -(-total_kib // 1024),
        }

    def _kib(self, path: str) -> int:
        try:
            if self._files.is_dir(path):
                return sum(self._kib(f"{path}/{name}") for name in self._files.listdir(path, self._uid))
            return -(-self._files.size(path, self._uid) // 1024)
        except OSError:
            return 0
