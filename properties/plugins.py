"""Loading other people's faults and properties. Defining the class is what registers it.

Code is loaded only from `--plugin` and installed entry points. A trace or a scenario never causes an import.
"""

import contextlib
import functools
import hashlib
import importlib.metadata
import inspect
import itertools
import sys
import traceback
import types
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..emulator.errors import BadInput, EmulatorError
from ..emulator.spec import PoolSpec
from ..emulator.storage.atomic import note_input
from ..emulator.world.hooks import wrong_result
from ..faults import FAULTS
from .registry import PROPERTIES

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

ENTRY_POINTS = "poolemu.plugins"
_EXAMPLE = '''\
class MyFault(poolemu.Fault, name="my-fault"):
    """One line, for `poolemu list`."""

    def inject(self, pool): ...'''


def load_plugins(files: Iterable[str | Path] = ()) -> None:
    """Load the installed plugins, and then these files. Raises BadInput."""
    _load_installed()
    for file in files:
        _load_file(Path(file))


@functools.cache
def _load_installed() -> None:
    for point in sorted(importlib.metadata.entry_points(group=ENTRY_POINTS), key=lambda point: point.name):
        with _blaming(f"the installed plugin {point.name} ({point.value})"):
            point.load()


def _load_file(path: Path) -> None:
    note_input(path)
    try:
        source = path.read_bytes()
    except OSError as error:
        raise BadInput(f"{path}: cannot read the plugin: {error.strerror}") from error
    # The module is not named after its file, since a name such as faults.py or random.py may be in use.
    name = f"poolemu_plugin_{hashlib.sha256(source).hexdigest()[:12]}"
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(path)
    before = {**FAULTS}, {**PROPERTIES}
    with _blaming(str(path)):
        exec(compile(source, str(path), "exec", dont_inherit=True), vars(module))
    defined = (*FAULTS.values(), *PROPERTIES.values())
    imported = any(value is plugin for value in vars(module).values() for plugin in defined)
    if before == (FAULTS, PROPERTIES) and not imported:
        raise BadInput(f"{path}: defines no fault and no property. Write:\n\n{_EXAMPLE}")


def strategy_of(fault: str, scenario: PoolSpec) -> "SearchStrategy[dict[str, Any]]":
    """Return the strategy for a fault's fields. Raises BadInput if a plugin gives something else."""
    from hypothesis.strategies import SearchStrategy  # late, since playing a scenario does not need it

    method = FAULTS[fault].strategy

    def checked(fields: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(fields, dict):
            raise wrong_result(method, f"a strategy that drew {fields!r}", "one for a dict of the fields")
        return fields

    with blaming_plugins():
        strategy = method(scenario)
    if not isinstance(strategy, SearchStrategy):
        raise wrong_result(method, strategy, "a Hypothesis strategy for a dict of the fields")
    return strategy.map(checked)


@contextlib.contextmanager
def blaming_plugins() -> Iterator[None]:
    """Report an exception in a plugin's code as bad input, and not as a crash of the emulator."""
    try:
        yield
    except BadInput:
        raise
    except Exception as error:
        cause = error.__cause__ if isinstance(error, EmulatorError) and error.__cause__ else error
        modules = {plugin.__module__ for plugin in (*FAULTS.values(), *PROPERTIES.values())}
        frames = list(traceback.walk_tb(cause.__traceback__))
        called = [
            (frame, line)
            for (caller, _), (frame, line) in itertools.pairwise(frames)
            if frame.f_globals.get("__name__") in modules
            and not frame.f_globals["__name__"].startswith("poolemu.")
            and not (caller.f_code.co_flags & inspect.CO_ASYNC_GENERATOR)  # it was only thrown in there
        ]
        if not called:
            raise
        frame, line = called[-1]
        raise BadInput(f"{frame.f_code.co_filename}:{line}: {type(cause).__name__}: {cause}") from cause


@contextlib.contextmanager
def _blaming(plugin: str) -> Iterator[None]:
    """Report whatever goes wrong while a plugin is imported as bad input, at the plugin's own line."""
    try:
        yield
    except SyntaxError as error:
        raise BadInput(f"{error.filename or plugin}:{error.lineno or 1}: {error.msg}") from error
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.filename == plugin]
        own = own[-1:] or [frame for frame in frames if frame.name == "<module>"][:1]
        place = f"{own[0].filename}:{own[0].lineno}" if own else plugin
        cause = str(error) if isinstance(error, BadInput) else f"{type(error).__name__}: {error}"
        raise BadInput(f"{place}: {cause}") from error
