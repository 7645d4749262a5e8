"""Lint on whole pools and folders, and the changes that it suggests."""

from pathlib import Path

import pytest

from poolemu.lint import expressions, lint_files

SCENARIO = """
[[hosts]]
name = "cm"
roles = ["manager", "submit"]
config = ["cm.conf"]
users = { alice = 2001 }
[[hosts]]
name = "node1"
roles = ["execute"]
cpus = 4
config = ["node.conf"]
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lint(named, files):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    return lint_files([Path(named)])


def kinds(report):
    return [(finding.origin, finding.kind) for finding in report.findings]


@pytest.mark.parametrize(
    ("manager", "node", "expected"),
    [
        ("CLASSAD_LIFETIME = 3600", "UPDATE_INTERVAL = 1200", []),
        ("", "UPDATE_INTERVAL = 1200\nCLASSAD_LIFETIME = 3600", [("node.conf:1", "contradiction")]),
        ("", "SLOT_TYPE_1 = cpus=2\nNUM_SLOTS_TYPE_1 = 3", [("node.conf:1", "does-not-fit")]),
        ("", "START = KeyboardIdle > 900", [("node.conf:1", "contradiction")]),
    ],
)
def test_a_knob_is_judged_on_the_host_that_reads_it(manager, node, expected):
    assert kinds(lint("s.toml", {"s.toml": SCENARIO, "cm.conf": manager, "node.conf": node})) == expected


def test_a_backup_that_htcondor_reads_is_warned_of_and_one_that_it_skips_is_listed():
    names = ["10.conf", "10.conf.bak", "10.conf~", "20.conf.rpmsave", "30-old.conf"]
    report = lint("d", {f"d/{name}": "START = True\n" for name in names})
    assert sorted(kinds(report)) == [("d/10.conf.bak:1", "backup"), ("d/20.conf.rpmsave:1", "backup")]
    skipped = [one.origin for one in report.settings if one.status == "harmless"]
    assert skipped == ["d/10.conf~", "d/20.conf.rpmsave"]


def test_another_name_that_the_startd_knows_is_no_error():
    assert kinds(lint("a.conf", {"a.conf": "SlotWeight = Cpus\n"})) == []


@pytest.mark.parametrize(
    ("text", "mended"),
    [
        ("TARGET.RequestMemroy <= 8192", "TARGET.RequestMemory <= 8192"),
        ("ResidentSetSize > RequestMemory + 100", "ResidentSetSize > (RequestMemory + 100) * 1024"),
        ("JobStart > 3600", "(time() - JobStart) > 3600"),
        ('RequestCpus == "4"', "RequestCpus == 4"),
        ('Activity == "Suspened"', 'Activity == "Suspended"'),
    ],
)
def test_a_mend_gives_a_sound_expression(text, mended):
    [finding] = expressions.check("a:1", "PREEMPT", text, "condition", (), ())
    assert text.replace(*finding.mend) == mended
    assert expressions.check("a:1", "PREEMPT", mended, "condition", (), ()) == []
