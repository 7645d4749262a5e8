"""Config folders: reading only some files of one, and the error for one that holds no config file."""

import re
from pathlib import Path
from typing import NamedTuple

from ...errors import BadInput

_MOST_NAMED = 6
_OPTIONS = {
    r"manager|collector|negotiator|central|(?<![a-z])cms?(?![a-z])": "--manager-config",
    r"submit|sched|login|access|(?<![a-z])(ap|ce)s?(?![a-z])": "--submit-config",
    r"work|exec|compute|node|startd|(?<![a-z])(wn|ep)s?(?![a-z])": "--execute-config",
}


class Part(NamedTuple):
    """A config folder, to be read without the named files."""

    folder: Path
    without: tuple[str, ...]


def subfolders(folder: Path) -> list[Path]:
    try:
        return [entry for entry in sorted(folder.iterdir()) if entry.is_dir() and entry.name[0] != "."]
    except OSError:
        return []


def option_for(folder: Path) -> str:
    """The option that reads the folder, for the role that its name suggests."""
    fitting = (option for names, option in _OPTIONS.items() if re.search(names, folder.name, re.I))
    return f"{next(fitting, '--config')} {folder}"


def dangling(path: Path) -> str:
    """Describe the path if it is a broken symbolic link. Otherwise return ""."""
    try:
        broken = path.is_symlink() and not path.exists()
    except OSError:
        return ""  # reading it will say why it cannot be read
    return f"a link to {path.readlink()}, which does not exist" if broken else ""


def gives_no_file(folder: Path) -> BadInput:
    entries = sorted(folder.iterdir())
    found = []
    for entry in entries[:_MOST_NAMED]:
        if entry.is_file():
            what = "a name that LOCAL_CONFIG_DIR_EXCLUDE_REGEXP leaves out"
        else:
            what = dangling(entry) or ("a folder" if entry.is_dir() else "not a plain file")
        found.append(f"{entry.name} ({what})")
    found += [f"{len(entries) - _MOST_NAMED} more"] * (len(entries) > _MOST_NAMED)
    message = f"{folder}: gives no config file: " + (
        f"it holds only {', '.join(found)}" if found else "it is empty"
    )
    if inner := subfolders(folder)[:_MOST_NAMED]:
        message += f". HTCondor reads no subfolder, so name each, as in {' '.join(map(option_for, inner))}"
    return BadInput(message)
