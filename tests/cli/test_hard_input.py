"""Input at the limits, in other encodings and with control characters: a result, or a refusal by name."""

import os
import re
from pathlib import Path

import pytest

from poolemu import cli
from poolemu.emulator.classads import ads
from poolemu.emulator.classads.evaluation import ERROR, evaluate
from poolemu.emulator.classads.nesting import MAX_DEPTH, depth

RUN = "run --config site.conf --submit job.sub --nodes 1x2 --transport memory"


@pytest.fixture
def play(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def play(config="", commands="", queue="queue", line=RUN):
        Path("site.conf").write_bytes(os.fsencode(f"UID_DOMAIN = example.org\n{config}\n"))
        Path("job.sub").write_bytes(os.fsencode(f"executable = job.sh\n{commands}\n{queue}\n"))
        return cli.run(line.split()), "".join(capsys.readouterr())

    return play


def owners(count):
    return " || ".join([*(f'Owner == "u{n}"' for n in range(count - 1)), 'Owner == "alice"'])


@pytest.mark.parametrize(
    "make",
    [
        lambda n: " || ".join(["a == 2"] * (n - 1) + ["a == 1"]),
        lambda n: "a" + " * 1" * n,
        lambda n: "a == 2 ? 0 : " * (n - 1) + "a",
        lambda n: "- " * n + "a",
        lambda n: "(" * 100 + "a" + " * 1" * (n - 100) + ")" * 100,
    ],
)
def test_an_expression_at_the_limit_evaluates_and_one_past_it_is_refused(make):
    assert evaluate(ads.expr(make(MAX_DEPTH)), {"a": 1}) == 1
    with pytest.raises(ads.PastLimit, match="levels deep"):
        ads.expr(make(MAX_DEPTH + 1))


def test_what_is_long_and_shallow_is_within_the_limit():
    assert depth(f"member(a, {{{', '.join(['-1'] * 5000)}}})") == 3
    grouped = " || ".join([f"({owners(100)})"] * 50)
    assert evaluate(ads.expr(grouped), {"Owner": "alice"}) is True
    clocks = f"size({{{','.join(['time()'] * 14_000)}}})"  # longer than the limit, once on the virtual clock
    assert evaluate(ads.expr(clocks), {}, now=5) == 14_000


def test_what_htcondor_cannot_evaluate_is_an_error_value():
    ad = {f"b{n}": ads.expr(f"b{n + 1}") for n in range(1200)} | {"c": ads.expr("{c}")}
    assert evaluate(ads.expr("b0"), ad) is ERROR
    assert evaluate(ads.expr("c"), ad) is ERROR


def test_a_start_expression_at_the_limit_runs_the_job(play):
    status, said = play(f"START = {owners(MAX_DEPTH)}")
    assert status == 0 and "1 completed" in said


@pytest.mark.parametrize(
    ("config", "commands", "place"),
    [
        (f"START = {owners(400)}", "", "site.conf:2"),
        (f"A = {owners(250)}\nSTART = $(A) || $(A)", "", "site.conf:3"),
        (f"A = {owners(250)}\nSTART = A || {owners(250)}\nSTARTD_ATTRS = A", "", "site.conf:3"),
        ("", f"requirements = {owners(MAX_DEPTH - 1)}", "job.sub:2"),
        ("", f"+A = {owners(250)}\nperiodic_hold = A || {owners(250)}", "job.sub:3"),
    ],
    ids=["chain", "macros", "attributes", "additions", "job attributes"],
)
def test_growth_past_the_limit_is_an_error_with_its_line(play, config, commands, place):
    status, said = play(config, commands, line="lint site.conf job.sub")
    assert status == 1 and re.search(f"{place}: error: .*levels deep", said)


def test_bytes_that_are_not_utf_8_are_refused_with_their_line(play):
    Path("names.txt").write_bytes(b"tea\ncaf\xe9\n")
    for place, (status, said) in {
        "site.conf:2": play('SITE = "caf\udce9"'),
        "job.sub:2": play(commands="output = caf\udce9"),
        "names.txt:2": play(queue="queue name from names.txt"),
    }.items():
        assert status == 2 and f"{place}: is not UTF-8" in said


def test_a_file_name_that_is_not_utf_8_is_refused_by_name(play):
    Path("caf\udce9.in").write_text("executable = job.sh\nqueue\n")
    for (status, said), name in (
        (play(queue="queue name matching *.in"), r"caf\xe9.in"),
        (play(line="run --submit caf\udce9.in"), r"caf\udce9.in"),
    ):
        assert status == 2 and name in said and "is not UTF-8" in said


def test_a_no_break_space_beside_a_value_is_a_warning(play):
    _, said = play("START =\xa0True", line="lint site.conf")
    assert re.search("site.conf:2: warning: .*no-break space", said)


def test_control_characters_reach_no_log_and_no_terminal(play):
    reason = "a\x1b[31m\x07\x9b\u202eb"
    commands = f'log = job.log\nperiodic_hold = true\nperiodic_hold_reason = "{reason}"'
    _, said = play(commands=commands, line=f"{RUN} --out o --junit o/junit.xml")
    texts = [
        said,
        *(
            path.read_text()
            for path in Path("o").rglob("*")
            if re.search("(?i)log$|xml$|html$|ads", path.name) and path.is_file()
        ),
    ]
    assert not re.search("[\x1b\x07\x9b\u202e]", "".join(texts))
    assert r"a\x1b[31m\x07\x9b\u202eb" in next(Path("o").rglob("job.log")).read_text()


def test_a_machine_without_libseccomp_is_told_so(play, monkeypatch, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/pyseccomp.py").write_text('raise RuntimeError("Unable to find libseccomp")')
    monkeypatch.syspath_prepend(tmp_path / "lib")
    status, said = play()
    assert status == 2 and "apt install libseccomp2" in said and "Traceback" not in said
