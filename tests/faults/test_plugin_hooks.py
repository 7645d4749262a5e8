"""What a plugin can do with the public names: timers, cuts that read the clock, files and programs."""

import ast
import inspect
import re
from pathlib import Path
from unittest import mock

import pytest
from live_tools import events as logged
from live_tools import submit, text, until
from small_pools import ad, events, fault, jobs, log, play

import poolemu
from poolemu import cli
from poolemu.emulator import journal
from poolemu.faults import FAULTS, unreliable
from poolemu.properties.plugins import load_plugins

ROOT = Path(__file__).parents[2]
QUICK_TO_NOTICE = {"TCP_KEEPALIVE_INTERVAL": "5"}


@pytest.fixture(autouse=True)
def apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(FAULTS):
        yield


def mine(hook):
    """Load a fault `mine` that keeps the hook, which is on line 5, for as long as it lasts."""
    head = 'import poolemu\nclass Mine(poolemu.Fault, name="mine"):\n    """Mine."""\n'
    Path("mine.py").write_text(f"{head}    def inject(self, pool):\n        with {hook}: yield\n")
    load_plugins(["mine.py"])


def test_the_three_faults_are_short_and_use_only_what_the_manual_names():
    manual = set(
        re.findall(r"\w+", " ".join(re.findall("`[^`\n]+`", (ROOT / "docs/plugins.md").read_text())))
    )
    source = inspect.getsource(unreliable)
    imported = set(re.findall(r"^ *(?:from|import) (\w\S*)", source, re.M))
    assert imported == {"__future__", "collections.abc", "typing", "msgspec"}
    ours = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ImportFrom) and node.level]
    names = [alias.name for node in ours for alias in node.names]
    assert names and all(getattr(poolemu, name) is getattr(unreliable, name) for name in names)
    for name in "link-flap", "file-corruption", "black-hole":
        code = inspect.getsource(FAULTS[name])
        used = {node.attr for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Attribute)}
        assert used - {"items", "join", "Meta", *FAULTS[name].__dataclass_fields__} <= manual
        assert len(code.splitlines()) <= 20


def test_a_link_that_flaps_disconnects_a_job_each_time_and_costs_it_no_run():
    flap = fault(40, "link-flap", 180, host="node1", seconds=45)
    outcome = play(flap, settings=QUICK_TO_NOTICE, program={"seconds": 400})
    assert (log(outcome), outcome.violations) == ("000 001 022 023 022 023 005", [])
    assert outcome.coverage.properties["lease-honoured"] == 1


def test_a_cut_that_reads_the_clock_lets_go():
    mine('pool.network.cut(lambda a, b: "node1" in (a, b) and pool.now < 130)')
    outcome = play(fault(100, "mine", 1000))
    assert log(outcome) == "000 001 005"
    assert round(events(outcome, code=5)[0].at) == 130


def test_a_timer_rings_until_its_block_ends():
    mine(
        "pool.every(10, lambda: pool.host('node1').kill('starter') or pool.spec.submits.setdefault(pool.now))"
    )
    outcome = play(fault(200, "mine", 35))
    assert list(outcome.pool.spec.submits)[1:] == [210, 220, 230]


def test_corrupted_output_is_known_and_only_while_the_fault_lasts():
    outcome = play(fault(0, "file-corruption", 150, host="node1"), job=jobs(2))
    assert outcome.violations == []
    assert [(one.known, one.jobs) for one in outcome.known] == [("output-corrupted", ("submit#1.0",))]
    assert outcome.pool.host("submit").files.peek("/home/alice/out.1.0").data == b"\xe4one"


def test_a_black_hole_swallows_each_job_in_two_seconds_until_it_heals():
    outcome = play(fault(0, "black-hole", 20, host="node1"), job=jobs(4))
    assert [event.seconds for event in outcome.pool.journal.of(journal.ProgramStarted)] == [2, 2, 100, 100]
    assert [ad(outcome, f"1.{proc}")["ExitCode"] for proc in range(4)] == [1, 1, 0, 0]
    assert outcome.violations == []


@pytest.mark.parametrize(
    ("hook", "cause"),
    [
        *(
            (f"pool.network.rule(lambda m: {wrong})", "returned")
            for wrong in ("'close'", True, -1, {"x": b""})
        ),
        ("pool.network.rule(lambda m: dict.fromkeys(m.files, 'text'))", "new bytes"),
        ("pool.host('node1').launching(lambda launch: 1)", "returned 1; it must return None or"),
        ("pool.host('node1').launching(lambda launch: poolemu.Mishap(exit_code=-1))", "exit_code"),
        ("pool.host('node1').failing_files(lambda access, path: 'full')", "an errno"),
        ("pool.host('node1').denying(lambda command: 1)", "a reason"),
        ("pool.host('node1').slowed(lambda daemon, count: 'slow')", "seconds"),
        ("pool.every(0, print)", "period"),
        ("pool.every(1, lambda: 1 / 0)", "ZeroDivisionError"),
    ],
)
def test_a_wrong_result_is_blamed_on_the_plugins_line(hook, cause):
    mine(hook)
    with pytest.raises(poolemu.BadInput, match=f"mine.py:5: .*{cause}"):
        play(fault(0, "mine"))


@pytest.mark.parametrize("wrong", ["{}", "1 / 0", "__import__('hypothesis').strategies.just(1)"])
def test_a_wrong_strategy_is_blamed_on_the_plugin(wrong, capsys):
    mine(f"pool.host('cm').paused(): yield\n    strategy = classmethod(lambda cls, scenario: {wrong})  #")
    assert cli.run(["check", "--fault", "mine", "--examples", "4", "--transport", "memory"]) == 2
    assert "mine.py:6: " in capsys.readouterr().err


def test_the_message_names_are_published(capsys):
    assert cli.run(["list", "messages"]) == 0
    assert capsys.readouterr().out.split() == sorted(poolemu.MESSAGE_NAMES)
    assert "REQUEST_CLAIM" in poolemu.MESSAGE_NAMES


def test_the_faults_of_programs_and_files_reach_real_programs():
    with poolemu.LivePool(nodes="1x1", speed=30) as pool:

        def run(event, *fault, **fields):
            pool.fault(*fault, host="node1", **fields)
            Path("job.log").unlink(missing_ok=True)
            submit(pool, f"echo done; sleep 0.1; touch {Path.cwd()}/ran")
            until(lambda: event in logged())
            pool.heal()
            return text("job.log")

        assert "return value 1" in run("005", "black-hole")
        assert "Code 34" in run("012", "job-overuse")
        assert not Path("ran").exists()
        run("005", "file-corruption")
        assert Path("job.out").read_bytes() == b"\xe4one\n"
        slowed = run("005", "job-overuse", memory=0, runtime=10)
        assert int(re.search(r"TimeExecute \(s\) *: *(\d+)", slowed)[1]) >= 0.1 * 30 * 10
