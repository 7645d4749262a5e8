"""What `poolemu exec` says when its command has ended."""

import posixpath
from collections.abc import Sequence

from ..emulator import codes
from ..emulator.classads.ads import Ad
from ..emulator.jobs.queue_log import job_id

_MOST_JOBS = 10


def closing_lines(jobs_left: Sequence[Ad], refusals: Sequence[str]) -> list[str]:
    """Return the lines that list the jobs still in the queue and what was refused. A clean run has none."""
    lines = []
    if count := len(jobs_left):
        lines.append(f"the command left {count} job{'s' * (count > 1)} in the queue:")
        lines += [f"  {_described(ad)}" for ad in jobs_left[:_MOST_JOBS]]
        if count > _MOST_JOBS:
            lines.append(f"  and {count - _MOST_JOBS} more")
    if refusals:
        lines += ["these were refused or had no effect:", *(f"  {reason}" for reason in refusals)]
    return lines


def _described(ad: Ad) -> str:
    text = f"{job_id(ad)} {posixpath.basename(ad['Cmd'])}: {codes.STATUS_NAMES[ad['JobStatus']].lower()}"
    return f"{text} ({ad['HoldReason']})" if ad["JobStatus"] == codes.HELD and ad.get("HoldReason") else text
