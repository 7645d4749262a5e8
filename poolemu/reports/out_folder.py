"""Which files of an `--out` folder are poolemu's own."""

import contextlib
import json
from pathlib import Path

from ..emulator.atomic import real

# What the last run wrote here, so that the next takes those files away and touches nothing else.
INVENTORY = ".poolemu-files.json"
_ALWAYS = (INVENTORY, "report.html", "journal.jsonl", "jobs.ads", "slots.ads", "campaign.json")


def earlier_files(folder: Path) -> list[str]:
    """The names in the inventory, less any that leads out of the folder."""
    with contextlib.suppress(OSError, ValueError, TypeError):
        if (folder / INVENTORY).is_file():
            names = json.loads((folder / INVENTORY).read_bytes())
            inside = [name for name in names if not Path(name).is_absolute()]
            return [name for name in inside if real(folder / name).is_relative_to(real(folder))]
    return []


def replaced_files(folder: Path) -> list[Path]:
    """What a run into the folder may replace or remove, as far as that is known before the run."""
    places = [folder, *(path.parent for path in folder.glob(f"*/{INVENTORY}") if _is_failure(path.parent))]
    files = [place / name for place in places for name in (*_ALWAYS, *earlier_files(place))]
    return list(dict.fromkeys([*files, *folder.glob("campaign-*.json"), *folder.glob("logs/*/*Log")]))


def _is_failure(folder: Path) -> bool:
    """`check` gives each failure but the first a folder, named as its trace is."""
    return folder.with_name(f"{folder.name}.toml").exists()
