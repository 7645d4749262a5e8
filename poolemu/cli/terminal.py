"""What the commands need to write to a terminal.

`plain` spells out control characters, so that users' text cannot act on it.
"""

from rich.console import Console

from ..emulator.text import plain

__all__ = ["plain", "progress_console"]


def progress_console() -> Console:
    """Return the console for a progress bar. Off a terminal it is quiet, or rich 13 would end a line."""
    console = Console(stderr=True)
    console.quiet = not console.is_terminal
    return console
