import signal

import pytest


@pytest.fixture(scope="session", autouse=True)
def signals_as_in_the_foreground():
    """A shell's `&` and `nohup` ignore these, and the programs that tests interrupt would inherit that."""
    for number in signal.SIGINT, signal.SIGQUIT, signal.SIGHUP:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler if number == signal.SIGINT else lambda *_: None)
