"""The checks that condor_submit makes on disk. By default it checks only Iwd and the executable."""

import contextlib
import posixpath

from ..classads.ads import Ad
from ..jobs.assumed import assume, inputs, local, streams
from ..jobs.jobad.transfer import full_path
from ..messages.content import Content
from .tool import Failure, Tool

# The attributes that name files. Jobs that agree on all of them are checked once.
PATHS = ("Iwd", "Cmd", "UserLog", "In", "Out", "Err", "TransferInput", "TransferOutputRemaps")
_LARGEST_SCRIPT = 1 << 20


class Disk:
    def __init__(self, tool: Tool) -> None:
        self._files, self._uid = tool.host.files, tool.uid
        self._spec = tool.host.world.spec
        self._passed: set[str] = set()

    def _is_new(self, path: str) -> bool:
        new = path not in self._passed
        self._passed.add(path)
        return new

    def check(self, ad: Ad, executable: str, every_file: bool) -> None:
        """Raise Failure if the job's files are unusable. `executable` is as written in the submit file."""
        if self._spec.assume_files:
            assume(self._files, self._spec, ad, self._uid)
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
        # An unreadable executable passes, because the real tool only calls stat on it.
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
            for path in inputs(ad):
                if not self._files.is_dir(path):
                    self._files.size(path, self._uid)
            flags = "01101"
            for path in local(ad, streams(ad, "Out", "Err")):
                self._files.write(path, Content(), self._uid)
        except OSError as error:
            raise Failure(f'\nERROR: Can\'t open "{path}"  with flags {flags} ({error.strerror})') from error

    def sizes(self, ad: Ad) -> Ad:
        """The attributes that follow from the sizes of the first job's files."""
        executable_kib = self._kib(full_path(ad["Iwd"], ad["Cmd"])) if ad["Cmd"] else 0
        total_kib = executable_kib + sum(map(self._kib, inputs(ad)))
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
