"""What in a site's files is modelled, what is left out, and what is wrong."""

from .files import lint_files
from .linter import Linter
from .report import Report, Setting

__all__ = ["Linter", "Report", "Setting", "lint_files"]
