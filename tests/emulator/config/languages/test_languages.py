"""Config and submit files are read as HTCondor reads them, and reading them does nothing else."""

import re
import socket
import subprocess

import pytest
from explaining import needed

from poolemu.emulator.config.languages import Machine, SubmitRequest, jobs_of, read_config, read_submit
from poolemu.emulator.config.languages.config_reader import ConfigReader
from poolemu.emulator.config.languages.limits import MAX_FILE_BYTES
from poolemu.emulator.config.languages.sandbox import Refused, Sandbox
from poolemu.emulator.config.languages.submit import SubmitDocument
from poolemu.emulator.errors import BadInput


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox() as sandbox:
        yield sandbox


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


@pytest.fixture
def config(sandbox, tmp_path, write):
    def config(text, machine=None):
        return ConfigReader(sandbox, tmp_path).read([write("a.conf", text)], machine or Machine())

    return config


@pytest.fixture
def submit(sandbox, tmp_path, write):
    def submit(text):
        request = SubmitRequest(source=write("a.sub", text), folder=tmp_path)
        return jobs_of(SubmitDocument(sandbox, tmp_path, request).read())

    return submit


@pytest.mark.parametrize(
    ("text", "knob", "value", "line"),
    [
        ("START = a\nSTART = $(START) && b", "START", "a && b", 2),
        ("start=$(Later)\nlater = 2", "START", "2", 1),
        ("RANK = a + \\\n# not this \\\n  b", "RANK", "a + b", 1),
        ("\nRANK @=end\na\n@end", "RANK", "a", 2),
        ("if version > 9.0\nRANK = 1\nelse\nRANK = 2\nendif", "RANK", "1", 2),
        ("SCHEDD.MAX_JOBS_RUNNING = 3", "SCHEDD.MAX_JOBS_RUNNING", "3", 1),
        ("if $(IsStartd)\nUPDATE_INTERVAL = 7\nendif", "STARTD.UPDATE_INTERVAL", "7", 2),
        ("\nuse FEATURE : PartitionableSlot(2, 50%)", "SLOT_TYPE_2", "50%", 2),
        ("NUM_CPUS = $(DETECTED_CPUS) * 2", "NUM_CPUS", "1 * 2", 1),
        ("ALLOW_WRITE = $(FULL_HOSTNAME)", "ALLOW_WRITE", "node1.example.org", 1),
        (
            "CONDOR_HOST = real.site\nALLOW_NEGOTIATOR = $(CONDOR_HOST)",
            "ALLOW_NEGOTIATOR",
            "cm.example.org",
            2,
        ),
        ("NEGOTIATOR_INTERVAL = abc", "NEGOTIATOR_INTERVAL", "abc", 1),
        ("\ufeffSTART\t=\tFalse  \r\nRANK = 1\r\n", "START", "False", 1),
        (b"# caf\xe9\nSTART = False", "START", "False", 2),
    ],
)
def test_a_knob_has_its_value_and_its_line(config, text, knob, value, line):
    read = config(text)
    assert (read.settings[knob], read.origins[knob]) == (value, f"a.conf:{line}")


def test_a_folder_is_read_in_order_without_its_backups(write, tmp_path):
    for name in "20-b", "10-a", "30-c~", "40-d.rpmsave", ".hidden":
        write(f"config.d/{name}", f"SEEN = $(SEEN) {name}")
    assert read_config(tmp_path / "config.d").settings["SEEN"] == "10-a 20-b"


def test_the_users_folder_stands_for_etc_condor(config, write):
    write("config.d/site", "RANK = 1")
    write("more", "START = False")
    read = config("LOCAL_CONFIG_DIR = /etc/condor/config.d\ninclude : /etc/condor/more")
    assert (read.origins["RANK"], read.origins["START"]) == ("config.d/site:1", "more:1")


def test_a_file_that_is_named_after_a_host_is_read_on_that_host_alone(config, write):
    write("node2.conf", "START = False")
    text = "include ifexist : $(HOSTNAME).conf"
    starts = [config(text, Machine(f"node{number}.example.org")).settings.get("START") for number in (1, 2)]
    assert starts == [None, "False"]


def test_random_values_repeat_and_differ_by_host(config):
    text = "UPDATE_INTERVAL = $RANDOM_INTEGER(1, 1000000)"
    first, other = (config(text, Machine(f"{name}.example.org")).settings for name in ("node1", "node2"))
    assert read_config(text).settings == first != other


QUEUES = {
    "queue": [":0"],
    "n = 1\nQUEUE $(n) + 1": [":0", ":1"],
    "queue 2 x in (a, b)": ["a:0", "a:1", "b:2", "b:3"],
    "queue x in [1::2] (\na\nb\nc d\n)": ["b:0", "d:1"],
    "queue y, x from items.txt": ["1:0", "2,3:1"],
    "queue x from (\na\n# not this\nb\n)": ["a:0", "b:1"],
    "queue from table items.csv": ["2:0", "4:1"],
    "queue x matching files items.*": ["items.csv:0", "items.txt:1"],
    "x = a\nqueue\nx = b\nqueue 2\nx = c": ["a:0", "b:1", "b:2"],
    "if false\nqueue 5\nendif\ninclude : more.sub\nqueue": ["included:0"],
    "twice = $(Process) * 2\nx = $INT(twice, %02d)\nqueue 3": ["00:0", "02:1", "04:2"],
    "x = $(Step).$(Row).$(Cluster)\nqueue 2 y in a b": ["0.0.1:0", "1.0.1:1", "0.1.1:2", "1.1.1:3"],
    "x = #1\nqueue": ["#1:0"],
}


def with_queue(write, text):
    write("items.txt", "a 1\r\nb, 2,3\r\n")
    write("items.csv", "y,x\n1,2\n3,4\n")
    write("more.sub", "x = included")
    return f"executable = /bin/sh\narguments = $(x):$(Process)\n{text}\n"


@pytest.mark.parametrize("text", QUEUES)
def test_each_form_of_queue_gives_its_jobs(submit, write, text):
    each = [
        group.commands["arguments"] for group in submit(with_queue(write, text)) for _ in range(group.count)
    ]
    filled = [
        one.replace("$(Process)", str(proc)).replace("$(Cluster)", "1") for proc, one in enumerate(each)
    ]
    assert filled == QUEUES[text]


@pytest.mark.parametrize("text", QUEUES)
def test_real_condor_submit_gives_the_same_jobs(write, tmp_path, text):
    write("a.sub", with_queue(write, text))
    site = (
        "USER_CONFIG_FILE =\nNO_DNS = True\nDEFAULT_DOMAIN_NAME = example.org\nNETWORK_INTERFACE = 127.0.0.1"
    )
    printed = subprocess.check_output(
        [needed("condor_submit"), "-dry-run:full", "-", "a.sub"],
        cwd=tmp_path,
        env={"CONDOR_CONFIG": write("site.conf", site)},
        text=True,
    )
    assert re.findall(r'^Args = "(.*)"', printed, re.M) == QUEUES[text]


def test_like_jobs_stay_one_group(submit):
    [group] = submit("\ufeffExecutable=a\r\n+Site = 1\r\nOUTPUT = $(ProcId).out\r\nQueue 100000\r\n")
    assert group.commands == {"executable": "a", "my.Site": "1", "output": "$(Process).out"}
    assert (group.count, group.origins["output"]) == (100000, "a.sub:3")


def test_a_list_of_items_may_have_a_byte_order_mark_and_blank_lines(submit, write):
    write("items", "\ufeffa\r\n\r\nb\r\n\r\n")
    assert [group.commands["x"] for group in submit("executable = a\nqueue x from items")] == ["a", "b"]


GROWTH = "".join(f"M{n} = $(M{n + 1})$(M{n + 1})$(M{n + 1})$(M{n + 1})\n" for n in range(10))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A = 1\nSTART True", "a.conf:2: HTCondor cannot parse 'START True'"),
        ("A = 1\nSTART\xa0= True", "a.conf:2: .* no-break space"),
        ("A = 1\nuse POLICY : Nonsense", "a.conf:2: .*Nonsense"),
        ("if true\nA = 1", "a.conf:1: this `if` has no `endif`"),
        ("A @=end\n1", "a.conf:1: the file ends before the line `@end`"),
        ("A = $(B)\nB = $(A)", r"a.conf:\d: a macro loop.*A -> B"),
        ("A = 1\ninclude : a.conf", "a.conf:2: includes loop"),
        pytest.param("use ROLE : Execute\n" * 301, "a.conf:301: more than the limit", id="directives"),
        ("include : $(LOCAL_DIR)/local", "a.conf:1: cannot include /var/.*: a system folder"),
        ("include : absent", "a.conf:1: cannot include absent"),
        ("START = True".encode("utf-16"), "a.conf: .*UTF-16"),
        pytest.param("#" * (MAX_FILE_BYTES + 1), "a.conf: is larger than the limit", id="large"),
        pytest.param(GROWTH + "M10 = xx", r"a.conf(:\d+)?: .*(grows too large|expands to more)", id="growth"),
    ],
)
def test_a_bad_config_is_refused_with_its_place_and_cause(config, text, message):
    with pytest.raises(BadInput, match=message):
        config(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("executable = a\nrequest_memory 5\nqueue", "a.sub:2: HTCondor cannot parse"),
        ("executable = a", "a.sub: has no `queue` statement"),
        ("executable = a\nqueue two", "a.sub:2: .*a number of jobs"),
        ("executable = a\nqueue\xa02", "a.sub:2: .*no-break space"),
        ("executable = a\nqueue x from absent", "a.sub:2: absent: cannot be read"),
        ("executable = a\nqueue matching *.none", "a.sub:2: .*finds no items"),
        ("executable = a\nqueue 2000000", "a.sub:2: more than the limit of 1,000,000 jobs"),
        ("a = $(b)\nb = $(a)\nqueue", r"a.sub:\d: a macro loop"),
    ],
)
def test_a_bad_submit_file_is_refused_with_its_place_and_cause(submit, text, message):
    with pytest.raises(BadInput, match=message):
        submit(text)


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("config", "include command : {}"),
        ("config", "include : {} |"),
        ("config", "INCLUDE command into cache : {}"),
        ("config", "LOCAL_CONFIG_FILE = {} |"),
        ("config", "include : $(Hidden)"),
        ("submit", "include command : {}"),
        ("submit", "queue x from {} |"),
        ("submit", "queue x from $(Hidden)"),
    ],
)
def test_a_file_that_asks_for_a_command_is_refused(request, tmp_path, language, text):
    command = f"/bin/touch {tmp_path}/ran"
    with pytest.raises(BadInput, match=r":2: this line asks for a command .* run it yourself"):
        request.getfixturevalue(language)(f"Hidden = {command} |\n{text.format(command)}\n")
    assert not (tmp_path / "ran").exists()


def test_the_library_could_run_no_command_even_if_it_were_asked(tmp_path):
    with Sandbox() as sandbox, pytest.raises(Refused):
        sandbox.ask("config", f"include command : /bin/touch {tmp_path}/ran\n", "TOOL", {}, "")
    assert not (tmp_path / "ran").exists()


def test_a_host_that_the_config_names_is_not_contacted():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        read = read_config(f"COLLECTOR_HOST = {address}\nCCB_ADDRESS = {address}\nSCHEDD_HOST = {address}")
        assert read.settings["COLLECTOR_HOST"] == address
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_this_machines_config_and_environment_stay_out(fresh_sandboxes, monkeypatch, write, tmp_path):
    for name, value in {
        "CONDOR_CONFIG": write("condor_config", "THEIRS = 1"),
        "HOME": write(".condor/user_config", "THEIRS = 2").parent.parent,
        "_CONDOR_THEIRS": "3",
        "OMP_NUM_THREADS": "7",
        "SECRET": "4",
    }.items():
        monkeypatch.setenv(name, str(value))
    elsewhere = write("elsewhere/local", "THEIRS = 5")
    text = f"LOCAL_CONFIG_FILE = {elsewhere}\nRANK = $(THEIRS)$ENV(SECRET)$(DETECTED_CPUS_LIMIT)"
    read = read_config(write("site/a.conf", text))
    assert read.settings["RANK"] == "UNDEFINED1"
    assert [finding.kind for finding in read.findings] == ["not-read", "environment"]
    [group] = read_submit("arguments = $ENV(SECRET:unset)\nqueue")
    assert group.commands["arguments"] == "unset"
