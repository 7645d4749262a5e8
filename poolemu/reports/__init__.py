"""A finished run, told to a person: on the terminal, as a folder of logs with a page, and for CI."""

from .folder import write_run
from .junit import write_junit
from .terminal import account, summary

__all__ = ["account", "summary", "write_junit", "write_run"]
