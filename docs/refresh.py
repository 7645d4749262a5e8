"""Bring the manual's generated parts up to date: `python docs/refresh.py`. A test fails while they are stale.

states.md is drawn from the daemons' transition tables. In the other pages, a block with `title=FILE` is
written to that file, and each command of a `console` block is run and followed by what it printed.
With `--picture`, report.png is taken anew, which needs chromium.
"""

import contextlib
import io
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from poolemu.cli import run
from poolemu.emulator import codes
from poolemu.emulator.daemons.core import states

DOCS = Path(__file__).resolve().parent
TRANSCRIPTS = ("walkthrough.md", "diff.md", "reports.md", "../README.md")
_BLOCK = re.compile(r"^```(\w+)(?: title=(\S+))?\n(.*?)^```$", re.M | re.S)


def diagram(moves, name=str):
    def node(state):
        return re.sub(r"\W", "_", name(state))

    every = dict.fromkeys([*moves, *(new for targets in moves.values() for new in targets)])
    lines = [f'state "{name(state)}" as {node(state)}' for state in every if node(state) != name(state)]
    lines += [f"{node(old)} --> {node(new)}: {why}" for old in moves for new, why in moves[old].items()]
    return "".join(f"    {line}\n" for line in lines)


def with_diagrams(text):
    drawn = iter(
        [
            diagram(states.JOB_MOVES, codes.STATUS_NAMES.get),
            diagram(states.SLOT_MOVES),
            diagram(states.CLAIM_MOVES),
            diagram(states.STARTER_MOVES),
        ]
    )
    return _BLOCK.sub(lambda block: f"```mermaid\nstateDiagram-v2\n{next(drawn)}```", text)


def transcript(commands):
    text, status = "", 0
    for line in commands:
        printed = io.StringIO()
        if line == "echo $?":
            print(status, file=printed)
        else:
            with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
                status = run(shlex.split(line)[1:])
        text += f"$ {line}\n{printed.getvalue()}"
    # Digests and a search's totals change with any detail of the model, and teach the reader nothing.
    text = re.sub(r"(?m)^(  [a-z-]+) +[\d,]+", r"\1  ...", text)
    return re.sub(r"\b[0-9a-f]{12}\b|(?<=\), )[\d dhms]+(?= of pool time)", "...", text)


def with_transcripts(text):
    def play(block):
        language, name, body = block.groups()
        if name:
            Path(name).write_text(body)
        if language != "console":
            return block[0]
        return f"```console\n{transcript(re.findall(r'^[$] (.*)', body, re.M))}```"

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("examples").symlink_to(DOCS.parent / "examples")
        return _BLOCK.sub(play, text)


def current(page):
    """What the page should hold."""
    return (with_transcripts if page in TRANSCRIPTS else with_diagrams)((DOCS / page).read_text())


def take_picture():
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        run(["run", "lost-output", "--out", folder])
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 960, "height": 900})
        page.goto(Path(folder, "report.html").as_uri())
        page.locator("#timeline").screenshot(path=DOCS / "report.png")


if __name__ == "__main__":
    for page in "states.md", *TRANSCRIPTS:
        (DOCS / page).write_text(current(page))
    if "--picture" in sys.argv:
        take_picture()
