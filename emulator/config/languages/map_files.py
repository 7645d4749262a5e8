"""The files of user maps. They are read when the config is, so that a run and a trace read no file."""

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from ...classads.user_maps import INCLUDE
from ..user_maps import DATA_KNOB, FILE_KNOB
from .document import exists, is_file
from .findings import Finding
from .statements import BOM, read_text, shown_as

_KNOB = re.compile(rf"(\w+\.)?{FILE_KNOB}(\w+)")


def read_map_files(
    settings: Mapping[str, str], origins: Mapping[str, str], places: Callable[[str], list[Path]], base: Path
) -> tuple[dict[str, str], list[Finding]]:
    """Return a CLASSAD_USER_MAPDATA_* for each CLASSAD_USER_MAPFILE_*, and a warning for each missing file.

    `places` gives the paths at which the file of a name may be among the user's files.
    """
    texts, findings = {}, []

    def read(knob: str, name: str, paths: list[Path], nested: bool) -> Iterator[str]:
        path = next(filter(exists, paths), None)
        if path is None or not (nested or is_file(path)):
            message = f"{name} is not among your files, so userMap() finds none of its lines"
            findings.append(Finding("warning", "not-read", origins.get(knob, ""), knob, message))
            return
        for file in filter(is_file, sorted(path.iterdir()) if path.is_dir() else [path]):
            for line in read_text(file, shown_as(file, base)).removeprefix(BOM).split("\n"):
                if not (include := INCLUDE.match(line)):
                    yield line
                elif not nested:  # HTCondor ignores an include in an included file
                    inner = include[1].strip().strip('"')
                    yield from read(
                        knob, inner, places(inner) if inner[:1] == "/" else [file.parent / inner], True
                    )

    for knob, name in settings.items():
        if name and (found := _KNOB.fullmatch(knob)):
            texts[f"{found[1] or ''}{DATA_KNOB}{found[2]}"] = "\n".join(read(knob, name, places(name), False))
    return texts, findings
