"""An output path loses nothing: not an input, a pipe, a link or another run's files."""

import os
import stat
from pathlib import Path

import pytest

from poolemu import cli
from poolemu.cli import outputs, running

FILES = {
    "site.conf": "include : more.conf\n",
    "more.conf": "UID_DOMAIN = example.org\n",
    "config.d/10.conf": "RANK = 1\n",
    "job.sub": "executable = job.sh\nqueue name from names.txt\n",
    "names.txt": "a\n",
    "slots.ads": 'Machine = "n1.example.org"\nName = "slot1@n1.example.org"\nCpus = 2\nMemory = 4096\n',
}
SITE = "--config site.conf --config config.d --submit job.sub --machines slots.ads"
QUICK = "run start-false --transport memory"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("config.d").mkdir()
    for name, text in FILES.items():
        Path(name).write_text(text)


def refused(line, capsys):
    """What it says, having printed no result and changed no file."""
    before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
    capsys.readouterr()
    assert cli.run(line.split()) == 2
    said = capsys.readouterr()
    assert said.out == ""
    assert {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")} == before
    return said.err


@pytest.mark.parametrize("name", [*FILES, "soft", "hard", "new/../more.conf"])
def test_junit_replaces_no_input(name, capsys):
    Path("soft").symlink_to("job.sub")
    Path("hard").hardlink_to("names.txt")
    assert f"--junit {name}: would replace the input" in refused(f"run {SITE} --junit {name}", capsys)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"run {SITE} --junit config.d/new.xml", "read as config"),
        (f"check {SITE} --out config.d", "read as config"),
        (f"run {SITE} --out .", "would replace the input slots.ads"),
        ("exec --config config.d --out config.d -- true", "read as config"),
    ],
)
def test_nothing_is_written_where_it_would_be_read(line, cause, capsys):
    assert cause in refused(line, capsys)


@pytest.mark.parametrize(
    "options",
    ["--junit config.d", "--junit job.sub/x", "--junit loop", "--out loop", "--out job.sub/x",
     "--out o --junit o", "--out o --junit o/report.html"],
)  # fmt: skip
def test_a_path_that_cannot_be_written_is_refused_before_the_run(options, capsys, monkeypatch):
    monkeypatch.setattr(running, "played", None)
    Path("loop").symlink_to("loop")
    assert options.split()[-1] in refused(f"{QUICK} {options}", capsys)


def test_the_default_folder_is_checked_too(capsys):
    Path("poolemu-out").write_text("mine")
    assert "the default of --out" in refused("check --examples 1", capsys)


def test_a_trace_is_kept_and_replays_into_its_own_folder(capsys):
    status = cli.run(f"{QUICK} --out o".split())
    [trace] = Path("o").glob("*.toml")
    assert "would replace the input" in refused(f"replay {trace} --junit {trace}", capsys)
    assert cli.run(f"replay {trace} --out o".split()) == status


def test_a_link_is_written_through_and_a_pipe_is_written_to():
    Path("o").mkdir()
    Path("o/report.html").symlink_to("../kept.html")
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    cli.run(f"{QUICK} --out o --junit pipe".split())
    with os.fdopen(reader) as pipe:
        assert "<testsuite" in pipe.read()
    assert stat.S_ISFIFO(Path("pipe").stat().st_mode)
    assert Path("o/report.html").is_symlink() and "<html" in Path("kept.html").read_text()


def test_a_busy_folder_is_refused_but_shards_share_one(capsys):
    with outputs.guarding():
        outputs.reserve(out=Path("o"), shard=0)
        for line in QUICK, "check --shard 0/2", "exec":
            assert "in use by another run" in refused(
                f"{line} --out o {'-- true' * (line == 'exec')}", capsys
            )
        with outputs.guarding():
            outputs.reserve(out=Path("o"), shard=1)
    assert cli.run(f"{QUICK} --out o".split()) in (0, 1)
