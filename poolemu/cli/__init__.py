"""The command line. Each command is a module that is imported only when it is used."""

import importlib.metadata
import os
import signal
import sys
import traceback

import cyclopts

from ..emulator.errors import BadInput
from .outputs import guarding
from .status import BAD_INPUT, EMULATOR_FAULT, INTERRUPTED
from .terminal import plain

app = cyclopts.App(
    name="poolemu",
    help="Test an HTCondor pool's policy and tools against faults, on an emulated pool.",
    version=lambda: importlib.metadata.version("poolemu"),
    result_action="return_value",
    default_parameter=cyclopts.Parameter(negative=()),
)
_MODULES = {
    "check": "check",
    "run": "running",
    "diff": "diff",
    "replay": "replay",
    "why": "why",
    "lint": "lint",
    "list": "listing",
    "merge": "merge",
    "exec": "execute",
}
for name, module in _MODULES.items():
    app.command(f"poolemu.cli.{module}:command", name=name)


def run(arguments: list[str]) -> int:
    """Run one command line, and return its exit status."""
    if arguments in ([], ["-h"], ["--help"]):
        for name in _MODULES:
            app[name]  # imports it, so that the list of commands has its summary
    parser = app
    if arguments[:1] in (["exec"], ["check"]) and "--" in arguments:
        # The parser swallows the first "--", and these commands have to know where it stood.
        at = arguments.index("--")
        arguments = [*arguments[:at], "--", *arguments[at:]]
        if arguments[0] == "check":  # the search of a client has options of its own
            parser, arguments = importlib.import_module(f"{__name__}.check_client").app, arguments[1:]
    try:
        with guarding():
            return int(parser(arguments, exit_on_error=False, print_error=False) or 0)
    except cyclopts.CycloptsError as error:
        app.error_console.print(cyclopts.CycloptsPanel(plain(str(error))))
        return BAD_INPUT
    except BadInput as error:
        print(f"poolemu: {plain(str(error))}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("poolemu: interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return INTERRUPTED
    except Exception as error:
        print(plain(traceback.format_exc()), file=sys.stderr)
        print(
            f"poolemu: a fault of the emulator itself, not of your pool: {plain(str(error))}", file=sys.stderr
        )
        return EMULATOR_FAULT


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if sys.argv[1:2] != ["exec"] and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        # Treat SIGTERM as Ctrl-C, which saves findings and removes temporary files. `exec` has its own.
        signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    sys.exit(run(sys.argv[1:]))
