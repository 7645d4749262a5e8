"""What the tests of `check` share: small plugins, a small site, and ways to run the command."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

from poolemu.cli import run as invoke
from poolemu.faults import FAULTS
from poolemu.properties import PROPERTIES

NOBODY_IS_HELD = '''
import poolemu

class NobodyIsHeld(poolemu.Property, name="nobody-is-held"):
    """No job is ever held."""

    def on_event(self, event: poolemu.JobEvent):
        self.check(event.code != 12, "a job was held", jobs=[event.job])
'''

SCENARIO = """
config = ["pool.conf"]

[[hosts]]
name = "submit"
roles = ["manager", "submit"]
users = { alice = 2001 }

[[hosts]]
name = "node1"
roles = ["execute"]
users = { alice = 2001 }

[programs."job.sh"]
seconds = 30
stdout = "done"

[[steps]]
at = 0
run = "condor_submit job.sub"
"""


def in_a_folder_apart(tmp_path, monkeypatch):
    """A fixture's body. The plugins that a test loads are gone after it."""
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(FAULTS), mock.patch.dict(PROPERTIES):
        yield


def write(path, text):
    Path(path).write_text(text)
    return str(path)


def site(config="", commands="", more=""):
    """A scenario of one node and one job, in the current folder."""
    write("pool.conf", f"UID_DOMAIN = example.org\n{config}")
    write("job.sub", f"executable = job.sh\noutput = out.$(Cluster)\nlog = job.log\n{commands}\nqueue\n")
    return write("site.toml", SCENARIO + more)


def as_json(capsys, *arguments):
    """The exit status, the JSON document and the text for people."""
    status = invoke([*map(str, arguments), "--json"])
    out, err = capsys.readouterr()
    assert out, err
    return status, json.loads(out), err


def start(*arguments, folder=None, **environment):
    return subprocess.Popen(
        [sys.executable, "-m", "poolemu", *map(str, arguments)],
        cwd=folder,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def wait_until(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.05)


def traces(folder):
    return {path.name: path.read_text() for path in Path(folder).glob("*.toml")}
