"""A plugin is listed, drawn, shrunk, stored and replayed like a bundled fault or property."""

import json
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path
from unittest import mock

import pytest
from small_pools import fault, play, scenario

from poolemu import cli
from poolemu.emulator.codes import MODEL_VERSION
from poolemu.emulator.errors import BadInput
from poolemu.faults import FAULTS
from poolemu.properties import PROPERTIES
from poolemu.properties.plugins import load_plugins
from poolemu.properties.scenarios.loading import dump_trace
from poolemu.properties.scenarios.scenario import Trace

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/plugin/poolemu_site.py"
MANUAL = (ROOT / "docs/plugins.md").read_text()
FAULT = 'import poolemu\nclass Mine(poolemu.Fault, name="mine"):\n    """Mine."""\n'
PROPERTY = FAULT.replace("Fault", "Property")
INJECT = "    def inject(self, pool): pass\n"


@pytest.fixture(autouse=True)
def apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(FAULTS), mock.patch.dict(PROPERTIES):
        yield


def load(source):
    Path("mine.py").write_text(source)
    load_plugins(["mine.py"])


def test_the_manuals_example_is_the_installable_one_and_has_at_most_20_lines():
    example = re.search(r"```python\n(.*?)```", MANUAL, re.S)[1]
    assert example == EXAMPLE.read_text()
    assert len(example.splitlines()) <= 20


def test_the_manuals_example_is_listed_found_shrunk_and_replayed(capsys):
    Path("examples").symlink_to(ROOT / "examples")
    listing, search = (shlex.split(line)[1:] for line in re.findall(r"^poolemu .*", MANUAL, re.M))
    with mock.patch.dict(FAULTS), mock.patch.dict(PROPERTIES):
        assert cli.run(listing) == 0
        assert re.search(r"^reboot +A host loses power", capsys.readouterr().out, re.M)
        assert cli.run([*search, "--json"]) == 1
    [failure] = json.loads(capsys.readouterr().out)["failures"]
    assert (failure["property"], failure["steps"]) == ("no-lost-run", 2)
    assert cli.run(["replay", failure["trace"]]) == 2
    assert re.search(r"no (fault 'reboot'|property 'no-lost-run').*--plugin", capsys.readouterr().err)
    assert cli.run(["replay", failure["trace"], "--plugin", str(EXAMPLE)]) == 1
    assert "is the recorded one" in capsys.readouterr().out


def test_an_entry_point_loads_a_plugin_with_no_option():
    project = tomllib.loads(EXAMPLE.with_name("pyproject.toml").read_text())["project"]
    [(group, points)] = project["entry-points"].items()
    installed = Path("poolemu_site-1.0.dist-info")
    installed.mkdir()
    (installed / "METADATA").write_text("Name: poolemu-site\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text(f"[{group}]\nsite = {points['site']}\n")
    Path(EXAMPLE.name).write_text(EXAMPLE.read_text())
    command = [sys.executable, "-m", "poolemu", "list", "properties"]
    assert "no-lost-run" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    Path(EXAMPLE.name).write_text("import poolemu\nimport not_installed\n")
    refused = subprocess.run(command, capture_output=True, text=True)
    assert refused.returncode == 2
    assert "poolemu_site.py:2: ModuleNotFoundError" in refused.stderr


def test_a_trace_never_causes_an_import(capsys, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("pause.py").write_text("open('imported', 'w')")
    text = dump_trace(Trace(scenario(fault(5, "pause", host="cm")), MODEL_VERSION, None))
    for edited in text.replace('"pause"', '"pause.py"'), f'plugins = ["pause.py"]\n{text}':
        Path("trace.toml").write_text(edited)
        assert cli.run(["replay", "trace.toml"]) == 2
    assert not Path("imported").exists()


@pytest.mark.parametrize(
    ("source", "problem", "fix"),
    [
        (FAULT, "has no inject method", "def inject(self, pool):"),
        (FAULT + "    async def inject(self, pool): pass", "async inject", "def inject(self, pool):"),
        (FAULT + "    def inject(self): pass", "wrong parameters", "def inject(self, pool):"),
        (FAULT + "    size: int\n" + INJECT, "nor a strategy", '{"size": ...}'),
        (FAULT + "    at: int = 0\n" + INJECT, "reserved name 'at'", "my_at"),
        (FAULT + "    size: 'Huge' = 0\n" + INJECT, "a scenario cannot give", "str, int, float"),
        (FAULT + "    size = 0\n    def strategy(self, s): pass\n" + INJECT, "class method", "@classmethod"),
        (FAULT.replace(', name="mine"', "") + INJECT, "needs a name", 'name="my-fault"'),
        (FAULT.replace('"mine"', '"pause"') + INJECT, "takes the name 'pause'", 'name="my-fault"'),
        (FAULT.replace('    """Mine."""\n', "") + INJECT, "no docstring", "poolemu list"),
        (PROPERTY, "no on_* method", "event: poolemu.JobEvent"),
        (PROPERTY + "    def on_job(self, event): pass", "which events", "event: poolemu.JobEvent"),
        (PROPERTY + "    def on_job(self, event: poolemu.JobLeft): yield", "plain method", "def on_job("),
        (PROPERTY + "    async def finish(self): pass", "is async", "def finish(self):"),
    ],
)
def test_a_malformed_plugin_is_refused_at_its_definition_with_the_fix(source, problem, fix):
    with pytest.raises(BadInput) as refusal:
        load(source)
    complaint, _, shown = str(refusal.value).partition("Write:")
    assert complaint.startswith("mine.py:2: Mine ")
    assert problem in complaint
    assert fix in shown
    assert "mine" not in {**FAULTS, **PROPERTIES}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import poolemu\nclass :", "mine.py:2: invalid syntax"),
        ("import poolemu\npoolemu.Falut", "mine.py:2: AttributeError"),
        ("raise SystemExit(0)", "mine.py:1: SystemExit"),
        ("import poolemu", "mine.py: defines no fault and no property"),
    ],
)
def test_a_file_that_is_no_plugin_is_refused_with_its_line(source, message):
    with pytest.raises(BadInput, match=message):
        load(source)


def test_a_missing_plugin_file_is_bad_input(capsys):
    assert cli.run(["list", "faults", "--plugin", "absent.py"]) == 2
    assert "absent.py: cannot read the plugin" in capsys.readouterr().err


def test_a_plugin_saved_on_windows_or_named_like_a_module_loads():
    Path("random.py").write_bytes(b"\xef\xbb\xbf" + (FAULT + INJECT).replace("\n", "\r\n").encode())
    load_plugins(["random.py", "random.py"])
    assert FAULTS["mine"].summary == "Mine."
    assert hasattr(sys.modules["random"], "randint")


@pytest.mark.parametrize(
    "source",
    [
        FAULT + "    def inject(self, pool): 1 / 0",
        FAULT + "    def inject(self, pool):\n        with pool.network.rule(lambda message: 1 / 0): yield",
        PROPERTY + "    def on_left(self, event: poolemu.JobLeft): 1 / 0",
        PROPERTY + "    def finish(self): 1 / 0",
    ],
)
def test_an_exception_in_a_running_plugin_is_blamed_on_its_line(source):
    load(source)
    with pytest.raises(BadInput, match=f"mine.py:{len(source.splitlines())}: ZeroDivisionError"):
        play(*[fault(5, "mine")] * ("mine" in FAULTS))


def test_a_plugin_that_did_nothing_is_not_in_the_coverage():
    load(FAULT + INJECT + PROPERTY + "    def finish(self): pass")
    coverage = play(fault(5, "mine")).coverage
    assert "mine" not in {*coverage.faults, *coverage.properties}
    assert coverage.properties["output-returned"] == 1


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("faults", "socket-close"),
        ("properties", "jobs-progress"),
        ("quirks", "stale-lease"),
        ("incidents", "lost-output"),
    ],
)
def test_list_gives_each_name_with_one_line(kind, name, capsys):
    assert cli.run(["list", kind]) == 0
    lines = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())
    assert name in lines


def test_the_manual_has_a_row_for_each_fault_with_its_fields():
    rows = dict(re.findall(r"^\| `([a-z-]+)` \| (.*?) \|", (ROOT / "docs/faults.md").read_text(), re.M))
    assert set(rows) == set(FAULTS)
    for name, kind in FAULTS.items():
        assert set(kind.__dataclass_fields__) <= set(re.findall(r"\w+", rows[name]))
