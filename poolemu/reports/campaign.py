"""The folder that `check --out` fills."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from ..emulator.text import count
from ..properties.scenarios.scenario import Violation
from .folder import write_files
from .page import CampaignCoverage, write_page
from .report import Report
from .terminal import Row, Section


def write_campaign(
    folder: Path, campaign: CampaignCoverage, failures: Sequence[tuple[Report, Violation]]
) -> None:
    """Write the logs and the page of each failure that a search found.

    The first failure's files go in `folder`. Each later one gets a subfolder named after its property.
    """
    if not failures:
        write_page(folder / "report.html", None, [Section("OK", _no_failure(campaign))], None, "", campaign)
    campaign = campaign._replace(broken={found.property for _, found in failures})
    # Several rules may break, and each one's trace has a name of its own.
    names = [
        report.trace.stem if found.rule and report.trace else found.property for report, found in failures
    ]
    for number, (report, violation) in enumerate(failures):
        here, up = (folder / names[number], "../") if number else (folder, "")
        links = [
            (name, f"{up}{quote(name)}/report.html" if other else f"{up}report.html")
            for other, name in enumerate(names)
            if other != number
        ]
        write_files(report.record, here)
        sections, job = report.sections(violation), report.subject(violation)
        write_page(here / "report.html", report.record, sections, violation, job, campaign, links)


def _no_failure(campaign: CampaignCoverage) -> list[Row]:
    excused = {**campaign.accepted, **campaign.known}
    rows = [Row(f"{name} {campaign.standing(name)[1]}.") for name in excused]
    return [*rows, Row(f"No {'other ' * bool(rows)}property broke in {count(campaign.examples, 'example')}.")]
