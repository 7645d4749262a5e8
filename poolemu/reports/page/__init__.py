"""report.html: one file, with the run as compact data that the page's own scripts draw.

`timeline.py` gathers that data, in one pass over the journal, and `tables.py` makes the tables.
"""

from collections.abc import Sequence
from pathlib import Path

from ...comparing.comparison import Comparison
from ...emulator.storage.atomic import write_atomically
from ...emulator.text import count, plain
from ...properties.scenarios.scenario import Violation
from ..record import Record
from ..terminal import Section
from ..wording import duration
from . import tables
from .coverage import CampaignCoverage, checked, of_run
from .timeline import Timeline

__all__ = ["CampaignCoverage", "checked", "write_page"]


def write_page(
    path: Path,
    record: Record | None,
    sections: Sequence[Section],
    violation: Violation | None,
    job: str,
    campaign: CampaignCoverage | None = None,
    links: Sequence[tuple[str, str]] = (),
    comparison: Comparison | None = None,
) -> None:
    """Write the page of a run, of a campaign, or of both. With a `comparison`, the run is one of NEW's."""
    import jinja2  # most runs write no page, and need not wait for this

    facts = [count(campaign.examples, "example")] if campaign else []
    of_record: dict[str, object] = {}
    if record is not None:
        outcome, timeline = record.outcome, Timeline(record, violation, job)
        facts += [count(len(record.jobs), "job"), count(len(record.pool.hosts), "host")]
        facts += [f"{duration(outcome.seconds)} of pool time", f"digest {outcome.digest[:12]}"]
        campaign = campaign or of_run(record)
        of_record = {
            "title": record.scenario.title,
            "run": timeline.data(),
            "figures": tables.figures(outcome.figures, timeline.waits_s),
            "rules": [] if comparison else tables.rules(outcome),
        }
    folder = Path(__file__).parent.with_name("assets")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    text = environment.get_template("report.html").render(
        verdict=_verdict(violation, campaign, comparison),
        facts=facts,
        sections=[section for section in sections if section.rows],
        campaign=campaign,
        links=links,
        diff=comparison and tables.old_and_new(comparison),
        **of_record,
    )
    write_atomically(path, plain(text).encode())


def _verdict(
    violation: Violation | None, campaign: CampaignCoverage | None, comparison: Comparison | None
) -> tuple[str, str, str]:
    """Return the style and the word of the page's badge, and its heading."""
    if comparison and (rules := len(comparison.broken_rules)):
        return "broken", "Broken", f"NEW breaks {count(rules, 'rule')}"
    if comparison:
        return "neutral", "Diff", "NEW against OLD"
    if violation:
        return "broken", "Broken", violation.property
    if campaign and campaign.errors:
        return "broken", "No verdict", "The emulator itself is at fault"
    if campaign and (campaign.accepted or campaign.known):
        excuses = ["accepted"] * bool(campaign.accepted) + ["known"] * bool(campaign.known)
        return "excused", "OK", f"Nothing broke but what is {' or '.join(excuses)}"
    return "ok", "OK", "No property broke"
