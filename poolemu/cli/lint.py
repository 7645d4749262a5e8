"""`poolemu lint`: what in the user's files is modelled, what is left out, and what is wrong."""

import sys
from collections import Counter
from collections.abc import Iterator
from json import dumps
from pathlib import Path

from ..emulator.errors import BadInput
from ..emulator.lint import Report
from ..properties.loading import lint_files
from .status import BROKEN, HELD
from .terminal import plain

_HEADINGS = {
    "modelled": "Modelled",
    "harmless": "Harmless to ignore",
    "not-modelled": "Not modelled, though it would change behaviour",
}


def command(*files: Path, json: bool = False) -> int:
    """Say what in config and submit files is modelled, what is ignored, and what is wrong.

    Parameters
    ----------
    files
        Config files and config.d folders, in the order in which a host reads them; submit files; scenarios.
    json
        Print one JSON document on standard output, and all else on standard error.
    """
    if not files:
        raise BadInput("nothing to lint: name config files, submit files or a scenario")
    report = lint_files(files)
    lines = _findings(report) if json else [*_settings(report), *_findings(report)]
    print(plain("\n".join(lines)), file=sys.stderr if json else sys.stdout)
    if json:
        print(dumps(report.to_json()))
    return BROKEN if any(finding.level == "error" for finding in report.findings) else HELD


def _settings(report: Report) -> Iterator[str]:
    for status, heading in _HEADINGS.items():
        settings = [setting for setting in report.settings if setting.status == status]
        if settings:
            origins = max(len(setting.origin) for setting in settings)
            names = min(40, max(len(setting.name) for setting in settings))
            yield heading
            yield from (
                f"  {one.origin:{origins}}  {one.name:{names}}  {one.reason}".rstrip() for one in settings
            )
            yield ""


def _findings(report: Report) -> Iterator[str]:
    for finding in report.findings:
        yield f"{finding.origin}: {finding.level}: {finding._replace(origin='')}"
    counts = Counter(
        [*(setting.status for setting in report.settings), *(one.level for one in report.findings)]
    )
    errors, warnings = (
        f"{counts[level]} {level}{'s' * (counts[level] != 1)}" for level in ("error", "warning")
    )
    yield (
        f"{counts['modelled']} modelled, {counts['harmless']} harmless, "
        f"{counts['not-modelled']} not modelled; {errors}, {warnings}"
    )
