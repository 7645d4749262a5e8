"""Which files of an `--out` folder are poolemu's own."""

import contextlib
import json
from pathlib import Path

from ..emulator.storage.atomic import real

# This file lists what the last run wrote, so that the next run removes those files and no others.
INVENTORY = ".poolemu-files.json"
_ALWAYS = (
    INVENTORY,
    "report.html",
    "journal.jsonl",
    "jobs.ads",
    "slots.ads",
    "campaign.json",
    "diff.json",
    "diff.md",
)


def earlier_files(folder: Path) -> list[str]:
    """Return the files that the last run wrote in the folder. A name that leads out of it is ignored."""
    with contextlib.suppress(OSError, ValueError, TypeError):
        if (folder / INVENTORY).is_file():
            names = json.loads((folder / INVENTORY).read_bytes())
            inside = [name for name in names if not Path(name).is_absolute()]
            return [name for name in inside if real(folder / name).is_relative_to(real(folder))]
    return []


def replaced_files(folder: Path) -> list[Path]:
    """Return the files that a run into the folder may replace or remove, as far as can be known
    beforehand."""
    places = [folder, *(path.parent for path in folder.glob(f"*/{INVENTORY}") if _is_failure(path.parent))]
    files = [place / name for place in places for name in (*_ALWAYS, *earlier_files(place))]
    return list(dict.fromkeys([*files, *folder.glob("campaign-*.json"), *folder.glob("logs/*/*Log")]))


def _is_failure(folder: Path) -> bool:
    """Return whether `check` made this subfolder for a failure. If so, a trace of the same name is
    beside it."""
    return folder.with_name(f"{folder.name}.toml").exists()
