"""Copies that editors, package managers and administrators leave in a config folder."""

import re
from collections.abc import Iterator
from pathlib import Path

from .findings import Finding

_WORDS = (
    r"bak|backup|bkp?|copy|disabled|new|off|old|orig|prev|rej|save|saved|sw[op]|te?mp|rpm\w+|(dpkg|ucf)-\w+"
)
_BACKUP = re.compile(
    rf"(\.|\.\w+[-_])({_WORDS})([-_.]?\d[\d_.-]*)?$|\.\w+[-_.]\d{{4}}[-\d_.@:]+$|~$| copy\b", re.I
)
_SET_ASIDE = (".rpmsave", ".dpkg-old")


def of_file_read(path: Path, shown: str) -> Iterator[Finding]:
    if _BACKUP.search(path.name):
        message = (
            "looks like a backup, but HTCondor reads it, and it overrides the files before it; "
            "move it out of the folder"
        )
        yield Finding("warning", "backup", f"{shown}:1", "", message)


def of_file_skipped(path: Path, shown: str) -> Iterator[Finding]:
    if path.suffix in _SET_ASIDE and not path.with_suffix("").exists():
        message = f"HTCondor skips this file, and there is no {path.stem}, so its settings are not in force"
        yield Finding("warning", "backup", f"{shown}:1", "", message)
