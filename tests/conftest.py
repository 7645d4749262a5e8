import os
import signal
import sys
import tempfile

import pytest

from poolemu.emulator.config.languages.sandbox import Sandbox
from poolemu.emulator.errors import BadInput

# Without bytecode, each `python -m poolemu` that a test starts compiles the whole package.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

_START, _CLOSE = Sandbox._start, Sandbox.__exit__


@pytest.fixture(scope="session", autouse=True)
def signals_as_in_the_foreground():
    """A shell's `&` and `nohup` ignore these, and the programs that tests interrupt would inherit that."""
    for number in signal.SIGINT, signal.SIGQUIT, signal.SIGHUP:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler if number == signal.SIGINT else lambda *_: None)


@pytest.fixture(scope="session", autouse=True)
def sandboxes_are_reused():
    """Starting a sandbox's child costs more than most tests, so one that is done waits for the next load.

    A live pool's sandbox is in the pool's folder, and ends with it.
    """
    spare = []

    def start(sandbox):
        sandbox.setting = os.getpid(), tempfile.gettempdir(), tuple(sys.path)
        for used in () if sandbox.folder else spare:
            if used["setting"] == sandbox.setting and used["_child"].poll() is None:
                spare.remove(used)
                sandbox._cleanup, sandbox._log = used["_cleanup"], used["_log"]
                return used["_child"]
        return _START(sandbox)

    def close(sandbox, error=None, *_):
        answered = error is None or issubclass(error, BadInput)
        if answered and not sandbox.folder and sandbox._child and sandbox._child.poll() is None:
            spare.append(vars(sandbox) | {"_cleanup": sandbox._cleanup.pop_all()})
        _CLOSE(sandbox)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Sandbox, "_start", start)
        patch.setattr(Sandbox, "__exit__", close)
        yield
    for used in spare:
        used["_cleanup"].close()


@pytest.fixture
def fresh_sandboxes(monkeypatch):
    """For a test of how a sandbox starts or ends."""
    monkeypatch.setattr(Sandbox, "_start", _START)
    monkeypatch.setattr(Sandbox, "__exit__", _CLOSE)
