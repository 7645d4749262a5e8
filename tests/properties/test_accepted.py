"""For CI: `lint --strict` and `--junit`, and the file of accepted findings of `lint` and `check`."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from explaining import poolemu

from poolemu.properties.accepted import AcceptedFailure

ACCEPT = ("--accept", "ok.toml")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("site.conf").write_text("FLOCK_TO = elsewhere\nRANK = 1\nRANK = 2\n")


def test_warnings_fail_only_with_strict_and_junit_says_the_same():
    for options, status, failures in ((), 0, "0"), (("--strict",), 1, "2"):
        assert poolemu("lint", "site.conf", "--junit", "j.xml", *options).status == status
        suite = ElementTree.parse("j.xml").find("testsuite")
        assert (suite.get("tests"), suite.get("failures")) == ("2", failures)


def test_junit_replaces_neither_an_input_nor_the_accepted_file():
    Path("ok.toml").write_text("# mine\n")
    for name in "site.conf", "ok.toml":
        before = Path(name).read_text()
        assert poolemu("lint", "site.conf", *ACCEPT, "--junit", name).status == 2
        assert Path(name).read_text() == before


def test_accepted_findings_stay_accepted_as_lines_move_and_a_new_one_fails():
    Path("ok.toml").write_text("# mine\n")
    assert poolemu("lint", "site.conf", "--strict", *ACCEPT, "--accept-new").status == 0
    assert Path("ok.toml").read_text().startswith("# mine\n")
    Path("site.conf").write_text("\n\n" + Path("site.conf").read_text())
    said = poolemu("lint", "site.conf", "--strict", *ACCEPT)
    assert said.status == 0 and said.out.endswith("0 errors, 0 warnings, 2 accepted\n")
    Path("site.conf").write_text(Path("site.conf").read_text().replace("RANK = 2", "RANK = Memroy"))
    said = poolemu("lint", "site.conf", "--strict", "--json", *ACCEPT)
    assert said.status == 1
    assert [len(json.loads(said.out)[part]) for part in ("findings", "accepted")] == [1, 2]


def test_an_entry_that_matches_nothing_is_reported_at_its_line():
    entry = '[[findings]]\nfile = "site.conf"\nname = "{}"\nmessage = "{}..."\n'
    names = ("FLOCK_TO", "not modelled"), ("RANK", ""), ("START", "")
    Path("ok.toml").write_text("".join(entry.format(*pair) for pair in names))
    said = poolemu("lint", "site.conf", *ACCEPT)
    assert said.status == 0 and "ok.toml:9: warning: is accepted, but was not found" in said.out
    assert poolemu("lint", "site.conf", "--strict", *ACCEPT).status == 1


@pytest.mark.parametrize(
    "text",
    ["[[findings]", "[[finding]]", '[[findings]]\nfile = "a"', '[[failures]]\nproperty = "a"\nmessage = 1'],
)
@pytest.mark.parametrize("command", [("lint", "site.conf"), ("check",)])
def test_a_malformed_file_is_bad_input_and_is_left_alone(command, text):
    Path("ok.toml").write_text(text)
    said = poolemu(*command, *ACCEPT, "--accept-new")
    assert (said.status, Path("ok.toml").read_text()) == (2, text) and "ok.toml:" in said.err


def test_a_failure_that_needs_a_fault_is_not_accepted_without_it():
    entry = AcceptedFailure(property="p", message="Job 1.0 ran ... on node1", faults=("pause",))
    message = "Job # ran twice on node#"
    assert entry.covers(AcceptedFailure(property="p", message=message, faults=("partition", "pause")))
    assert not entry.covers(AcceptedFailure(property="p", message=message))


def test_check_passes_on_accepted_failures_and_fails_on_a_new_one_of_the_same_property():
    def check(release, *options):
        Path("site.conf").write_text(f"FLOCK_TO = elsewhere\n{release}\n")
        files = "--config", "site.conf", "--submit", "job.sub", "--nodes", "1x1", "--job-memory", "4G"
        return poolemu("check", *files, "--examples", "1", "--transport", "memory", *ACCEPT, *options)

    Path("job.sub").write_text("executable = a\nqueue\n")
    loop = "SYSTEM_PERIODIC_RELEASE = HoldReasonCode == 34"
    assert check(loop, "--accept-new").status == 0
    assert poolemu("lint", "site.conf", *ACCEPT, "--accept-new").status == 0
    said = check(f"\n{loop}")
    assert said.status == 0 and "1 failure accepted" in said.out
    assert "FLOCK_TO" not in said.err and "1 warning accepted" in said.err
    said = check("SYSTEM_PERIODIC_RELEASE = HoldReasonCode > 1")
    assert said.status == 1 and "is accepted, but was not found: bounded-retries" in said.out
