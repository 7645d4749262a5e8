"""`poolemu lint` sorts settings, finds each kind of mistake at its line, and leaves sound files alone."""

import json
import re
from pathlib import Path

import pytest
from explaining import poolemu

from poolemu.emulator.config import knobs
from poolemu.emulator.config.languages import read_config
from poolemu.lint import catalog, lint_files

ROOT = Path(__file__).parents[2]

# Each line, with its status and then the kinds of its findings; and for some, words of the message.
CONFIG = """
Busy = (KeyboardIdle < 60                       | modelled
SUSPEND = $(Busy)                               | modelled syntax : not closed (in $(Busy), at site.conf:2)
PREEMPT = Memory = 5                            | modelled syntax : compare with ==
KILL = "True"                                   | modelled wrong-type
NEGOTIATOR_INTERVAL = abc                       | modelled wrong-type : not a number
SCHEDD.MAX_JOBS_RUNNING = 3 # few               | modelled wrong-type : starts a comment only
BIND_ALL_INTERFACES = yes                       | harmless wrong-type : not true or false
NEGOTIATOR_INTERVL = 5                          | harmless misspelt : did you mean NEGOTIATOR_INTERVAL?
STRAT = True                                    | harmless misspelt : did you mean START?
ALLOW_WRTIE = *                                 | harmless misspelt : did you mean ALLOW_WRITE?
NUM_SLOT_TYPE_3 = 1                             | harmless misspelt : did you mean NUM_SLOTS_TYPE_3?
SCHED.ALIVE_INTERVAL = 1                        | harmless misspelt : did you mean SCHEDD.ALIVE_INTERVAL?
SYSTEM_PERIODIC_HOLD_REASN = "x"                | harmless misspelt : SYSTEM_PERIODIC_HOLD_REASON?
SYSTEM_PERIODIC_HOLD_NAMES = Long               | modelled
SYSTEM_PERIODIC_HOLD_Long = NumJobStarts > 9    | modelled
SYSTEM_PERIODIC_HOLD_Big = True                 | harmless unused : does not list BIG
RANK = 1                                        | modelled
RANK = ifThenEls(True, 1, 2)                    | modelled set-twice misspelt : did you mean ifThenElse()?
HOSTALLOW_WRITE = *                             | harmless retired : use ALLOW_*
START = TARGET.NumJobStrats < 5                 | modelled undefined-attribute : did you mean NumJobStarts?
HasScratch = True                               | harmless
IS_OWNER = HasScratch                           | modelled undefined-attribute : it is a macro
WANT_HOLD = TARGET.IsLong =?= True || Ours || TARGET.Project == "a" | modelled
STARTD_ATTRS = Ours                             | modelled
Ours = True                                     | modelled
WANT_VACATE = True $(Nothing)                   | modelled undefined-macro
CONTINUE = eval("time()") > 0                   | modelled not-modelled : real clock
WANT_SUSPEND = HasJava                          | modelled not-modelled : HasJava is not modelled
SLOT_TYPE_1 = cpus=2, ram=25%, gpus=1           | modelled not-listed : NUM_SLOTS_TYPE_1
SLOT_TYPE_2 = cpus=two                          | modelled syntax not-listed : not a number, a fraction
SLOT_TYPE_1_START = (Ours                       | modelled syntax
SLOT2_Ours = False                              | modelled
Cores = many                                    | modelled
NUM_CPUS = $INT(Cores)                          | modelled wrong-type : in $INT(Cores), `many` is not
MEMORY = $INT(DETECTED_MEMORY)                  | modelled
MATLAB_LIMIT = 3                                | modelled
SPARE_THING = 3                                 | harmless
MAX_JOB_HOURS = 3                               | harmless unused
GROUP_NAMES = physics                           | modelled not-defined
GROUP_ACCEPT_SURPLUS_a = True                   | modelled not-listed
SCHEDD_CLASSAD_USER_MAP_NAMES = groups          | modelled not-defined
RANK = size(userMap("vip", Owner))              | modelled set-twice not-listed : STARTD_CLASSAD_USER_MAP
GROUP_QUOTA_physics.hep = 3                     | modelled not-listed
JOB_TRANSFORM_NAMES = Limit                     | modelled not-defined
FLOCK_TO = other.example.org                    | not-modelled not-modelled : flocking
SLOT_TYPE_2_BACKFILL = True                     | not-modelled not-modelled
SCHEDD2.MAX_JOBS_PER_OWNER = 1                  | harmless misspelt
BACKUP.MAX_JOBS_PER_OWNER = 1                   | not-modelled not-modelled : local name
CLASSAD_USER_LIBS = /opt/ours.so                | not-modelled not-modelled
DAEMON_LIST = MASTER JOB_ROUTER                 | not-modelled not-modelled : JOB_ROUTER
use FEATURE : Remote_Config                     | harmless
use FEATURE : PelicanRetryPolicy                | modelled
NEGOTIATOR_CROSS_SLOT_PRIOS = FALSE                 | harmless
LOG = /var/log/condor                           | harmless
"""
SUBMIT = """
executable = job.sh                             | modelled
Requirements = Memory > 1                       | modelled
requirements = HasCVMFS && Ours                 | modelled undefined-attribute set-twice : value of line 3
request_memory = 1 GB                           | modelled
RequestMemory = 2 GB                            | modelled set-twice
request_disk = 2 gigs                           | modelled syntax
rank = (Memory                                  | modelled syntax
priority = high                                 | modelled wrong-type
transfer_executable = yes                       | modelled wrong-type
reqest_cpus = 2                                 | harmless misspelt : did you mean request_cpus?
request_memroy = 2                              | modelled misspelt : custom resource
request_licences = 2                            | modelled
+Project = physics                              | modelled undefined-attribute : double quotes
stem = out                                      | modelled
output = $(stem).$(Proces)                      | modelled undefined-macro : did you mean $(Process)?
arguments = a                                   | modelled
arguments = $(arguments) b                      | modelled
universe = java                                 | not-modelled not-modelled : other universes
transfer_input_files = https://example.org/a    | not-modelled not-modelled : URL
notification = never                            | harmless
want_remote_io = False                          | harmless retired
log = $INT(stem).$INT(Process)                  | modelled wrong-type : in $INT(stem)
colour = red                                    | harmless unused
queue 2                                         |
error = err                                     | harmless unused : after the last `queue`
"""
FILES = {"site.conf": CONFIG, "job.sub": SUBMIT}
LINES = [
    pytest.param(name, number, line.rpartition(" | ")[2], id=line.split()[0])
    for name, table in FILES.items()
    for number, line in enumerate(table.split("\n"), 1)
    if " | " in line
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lint")
    for name, table in FILES.items():
        (folder / name).write_text(re.sub(r" +\|(?!\|)[^|\n]*$", "", table, flags=re.M))
    return folder


@pytest.fixture(scope="module")
def report(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        said = poolemu("lint", *FILES, "--json")
    assert said.status == 1
    return json.loads(said.out)


@pytest.mark.parametrize(("file", "line", "expected"), LINES)
def test_each_line_gets_its_status_and_its_findings(report, file, line, expected):
    settings, findings = (
        [item for item in report[part] if (item["file"], item["line"]) == (file, line)]
        for part in ("settings", "findings")
    )
    verdict, _, words = expected.partition(" : ")
    assert [item["status"] for item in settings] + [item["kind"] for item in findings] == verdict.split()
    assert words in " ".join(item["message"] for item in findings)


def test_the_manual_lists_every_kind_of_finding(report):
    manual = (ROOT / "docs" / "lint.md").read_text()
    for finding in report["findings"]:
        assert f"| `{finding['kind']}` | {finding['level']} |" in manual


def lint(tmp_path, name, text, *options):
    (tmp_path / name).write_text(text)
    return poolemu("lint", tmp_path / name, *options)


def test_warnings_alone_are_status_0(tmp_path):
    said = lint(tmp_path, "a.conf", "FLOCK_TO = elsewhere\nLOG = /log\nSTART = True\n")
    assert said.status == 0
    assert "a.conf:1: warning: FLOCK_TO: not modelled (flocking)" in said.out
    assert said.out.endswith("1 modelled, 1 harmless, 1 not modelled; 0 errors, 1 warning\n")


def test_what_condor_submit_refuses_is_an_error_and_a_submit_file_needs_no_suffix(tmp_path):
    said = lint(tmp_path, "job", "executable = a\nshould_transfer_files = always\nqueue\n")
    assert said.status == 1
    assert "job:2: error: should_transfer_files: condor_submit refuses" in said.out


def test_a_file_that_cannot_be_read_is_status_2(tmp_path):
    assert poolemu("lint", tmp_path / "absent").status == 2
    assert lint(tmp_path, "a.conf", "A = $(B)\nB = $(A)\n").status == 2


def test_an_expression_past_the_limits_is_an_error(tmp_path):
    text = f"START = {'(' * 500}1{')' * 500}\nRANK = {'1 + ' * 100_000}1\n"
    findings = json.loads(lint(tmp_path, "a.conf", text, "--json").out)["findings"]
    assert [(finding["line"], finding["kind"]) for finding in findings] == [(1, "syntax"), (2, "syntax")]
    assert all("limit" in finding["message"] for finding in findings)


def test_escape_sequences_in_a_file_do_not_reach_the_terminal(tmp_path):
    assert "\x1b" not in lint(tmp_path, "a.conf", "START = \x1b[2J\n").out


def test_htcondors_own_templates_raise_no_alarm(tmp_path):
    (tmp_path / "a.conf").write_text("""
        use ROLE : Execute, Submit, CentralManager
        use SECURITY : Strong
        use POLICY : Desktop, Hold_If_Memory_Exceeded
        use FEATURE : GPUs, PartitionableSlot
        StartIdleTime = 5 * $(MINUTE)
        SEC_DEFAULT_AUTHENTICATION_METHODS = FS, IDTOKENS
        MAX_SCHEDD_LOG = 100 Mb
        STARTER_DEBUG = D_FULLDEBUG
    """)
    assert lint_files([tmp_path / "a.conf"]).findings == ()


def test_every_knob_that_the_model_reads_is_called_modelled():
    names = [name.replace("*", "1") for name in knobs.KNOBS if not name.startswith("HOST")]
    assert [name for name in names if catalog.knob(name).group != "modelled"] == []


def test_the_models_defaults_pass_its_own_checks(tmp_path):
    lines = [
        f"{name} = {knob.default}\n" for name, knob in knobs.KNOBS.items() if knob.default and "*" not in name
    ]
    (tmp_path / "a.conf").write_text("".join(lines))
    assert len(read_config(tmp_path / "a.conf").settings) >= len(lines)
    assert [
        str(one) for one in lint_files([tmp_path / "a.conf"]).findings if one.kind != "not-modelled"
    ] == []
