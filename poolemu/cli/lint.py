"""`poolemu lint`: what in the user's files is modelled, what is left out, and what is wrong."""

import sys
from collections import Counter
from collections.abc import Iterator
from json import dumps
from pathlib import Path

import attrs

from ..emulator.config.languages.findings import Finding
from ..emulator.errors import BadInput
from ..lint import Report, lint_files
from ..properties.accepted import AcceptedFinding
from ..properties.scenarios.loading.attributes import read_machine_attributes
from ..properties.scenarios.loading.sites import Site
from ..reports.junit import write_lint_junit
from .accepting import Accept, AcceptedFile, AcceptNew
from .outputs import reserve
from .source import Attributes, RoleOptions, note
from .status import BROKEN, HELD
from .terminal import plain

_HEADINGS = {
    "modelled": "Modelled",
    "harmless": "Harmless to ignore",
    "not-modelled": "Not modelled, though it would change behaviour",
}


def command(
    *files: Path,
    roles: RoleOptions | None = None,
    attribute: Attributes = (),
    json: bool = False,
    strict: bool = False,
    junit: Path | None = None,
    accept: Accept = None,
    accept_new: AcceptNew = False,
) -> int:
    """Say what in config and submit files is modelled, what is ignored, and what is wrong.

    Parameters
    ----------
    files
        Config files and config.d folders, in the order in which a host reads them; submit files; scenarios.
    json
        Print one JSON document on standard output, and all else on standard error.
    strict
        Fail on warnings too.
    junit
        A JUnit XML file to write, with one test for each finding, and for each file that has none.
    """
    own = (roles or RoleOptions()).by_role()
    inputs = [*files, *(path for paths in own.values() for path in paths)]
    if not inputs:
        raise BadInput("nothing to lint: name config files, submit files or a scenario")
    file = AcceptedFile(accept, accept_new)
    whole = lint_files(files, Site(role_config=own, attributes=read_machine_attributes(attribute)), note)
    reserve(junit=junit, inputs=inputs)
    notes = []
    new = [finding for finding in whole.findings if not file.accepted.covers(str(finding))]
    if accept_new:
        notes.append(
            file.add(list(dict.fromkeys(AcceptedFinding.of(f.origin, f.name, f.message) for f in new)))
        )
        new = []
    accepted = [finding for finding in whole.findings if finding not in new]
    unmatched = (entry for entry in file.accepted.findings if not any(entry.covers(str(f)) for f in accepted))
    new += (Finding("warning", "not-found", origin, "", message) for origin, message in file.stale(unmatched))
    report = attrs.evolve(whole, findings=tuple(new))
    lines = [*(() if json else _settings(report)), *_findings(report)]
    if accept is not None:
        lines[-1] += f", {len(accepted)} accepted"
    print(plain("\n".join(lines + notes)), file=sys.stderr if json else sys.stdout)
    if json:
        more = {"accepted": Report((), tuple(accepted)).to_json()["findings"]} if accept else {}
        print(dumps(report.to_json() | more))
    failing = [finding for finding in report.findings if strict or finding.level == "error"]
    if junit is not None:
        write_lint_junit(junit, report, failing, accepted)
    return BROKEN if failing else HELD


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
