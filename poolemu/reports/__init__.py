"""Reports on a finished run: text for the terminal, a folder of logs with a web page, and JUnit for CI."""

from .campaign import write_campaign
from .folder import save_run
from .junit import write_junit
from .overview import Overview, overview
from .page import CampaignCoverage, checked
from .report import Report

__all__ = [
    "CampaignCoverage",
    "Overview",
    "Report",
    "checked",
    "overview",
    "save_run",
    "write_campaign",
    "write_junit",
]
