"""The manual's diagrams and transcripts are what the code gives today."""

import runpy
from pathlib import Path

import pytest

DOCS = Path(__file__).parent.parent / "docs"
refresh = runpy.run_path(str(DOCS / "refresh.py"))


@pytest.mark.parametrize("page", ["states.md", *refresh["TRANSCRIPTS"]])
def test_a_generated_page_is_current(page):
    assert (DOCS / page).read_text() == refresh["current"](page), "run `python docs/refresh.py`"


def test_the_walkthrough_passes_then_breaks_then_is_mended():
    lines = (DOCS / "walkthrough.md").read_text().splitlines()
    verdicts = [line.split()[0] for line in lines if line.startswith(("OK ", "BROKEN "))]
    statuses = [lines[number + 1] for number, line in enumerate(lines) if line == "$ echo $?"]
    assert (verdicts, statuses) == (["OK", "BROKEN", "OK"], ["1", "0"])
