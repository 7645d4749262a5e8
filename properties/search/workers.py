"""Where a campaign's tasks run: in processes of its own, or on a dask cluster."""

import contextlib
import functools
import multiprocessing
import os
import signal
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Future, ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from ...emulator.codes import MODEL_VERSION
from ...emulator.errors import BadInput
from ...emulator.storage.atomic import write_atomically
from ...faults import FAULTS
from ..plugins import load_plugins
from ..registry import PROPERTIES

_CONNECT_TIMEOUT_S = 10


class Workers(NamedTuple):
    submit: Callable[..., Future[Any]]  # takes a function and its arguments
    room: Callable[[], int]  # how many tasks are worth having under way


@contextlib.contextmanager
def local(count: int) -> Iterator[Workers]:
    """Yield workers on this machine. They are forked, so they inherit the plugins.

    Even a single worker is a process of its own, so that Ctrl-C can end it in the middle of any task.
    """
    others = multiprocessing.active_children()
    with ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _become_worker) as executor:
        try:
            yield Workers(executor.submit, lambda: 2 * count)
        except BaseException:
            for process in multiprocessing.active_children():
                if process not in others:
                    process.kill()
            raise


def _become_worker() -> None:
    """Make this process ignore Ctrl-C, which the parent handles, and exit if the parent is killed."""

    def follow_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()


class _Kit(NamedTuple):
    """The plugin files that a remote worker needs, and the model, faults and properties it must then have."""

    plugins: tuple[tuple[str, bytes], ...]
    model: str
    faults: tuple[str, ...]
    properties: tuple[str, ...]


@contextlib.contextmanager
def remote(address: str, plugins: Sequence[Path]) -> Iterator[Workers]:
    """Yield the workers of a dask cluster. If a worker dies, the scheduler gives its task to another."""
    try:
        import distributed
    except ImportError as error:
        raise BadInput("--scheduler needs dask.distributed: pip install 'poolemu[dask]'") from error
    sources = tuple((path.name, path.read_bytes()) for path in plugins)
    kit = _Kit(sources, MODEL_VERSION, tuple(FAULTS), tuple(PROPERTIES))
    connect: Any = distributed.Client
    try:
        client = connect(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BadInput(f"--scheduler {address}: no dask scheduler answers there: {error}") from error
    with client:
        executor = client.get_executor(pure=False)
        try:
            yield Workers(
                lambda function, *arguments: executor.submit(_with_kit, kit, _Task(function, arguments)),
                lambda: 2 * max(1, len(client.nthreads())),
            )
        except distributed.KilledWorker as error:
            raise BrokenExecutor from error
        except Exception as error:
            if isinstance(error, CancelledError) or client.status != "running":
                raise BadInput(f"--scheduler {address}: the scheduler went away in mid-run") from error
            raise


class _Task:
    """Wraps a call's arguments, because dask would search a bare tuple or list for tasks of its own."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.function, self.arguments = function, arguments


_turn = threading.Lock()
_held_kit: _Kit | None = None


def _with_kit(kit: _Kit, task: _Task) -> Any:
    """Run a task with its campaign's plugins. A worker may serve several campaigns, so tasks take turns."""
    global _held_kit
    with _turn:
        if kit != _held_kit:
            _held_kit = None
            _install(kit)
            _held_kit = kit
        return task.function(*task.arguments)


@functools.cache
def _installed() -> tuple[dict[str, Any], dict[str, Any]]:
    """The faults and properties that this machine has before any campaign brings its own."""
    load_plugins([])
    return dict(FAULTS), dict(PROPERTIES)


def _install(kit: _Kit) -> None:
    if kit.model != MODEL_VERSION:
        raise BadInput(
            f"a worker has model {MODEL_VERSION}, not {kit.model}: install the same poolemu on all"
        )
    # Dask's own threads use `random`, and Hypothesis blames that on whatever strategy is being drawn.
    warnings.filterwarnings("ignore", "Do not use the `random` module inside strategies")
    registries: tuple[dict[str, Any], ...] = FAULTS, PROPERTIES
    for registry, installed in zip(registries, _installed(), strict=True):
        registry.clear()
        registry.update(installed)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(number), name) for number, (name, _) in enumerate(kit.plugins)]
        for path, (_, source) in zip(paths, kit.plugins, strict=True):
            write_atomically(path, source)
        load_plugins(paths)
    for registry, names in zip(registries, (kit.faults, kit.properties), strict=True):
        if missing := [name for name in names if name not in registry]:
            raise BadInput(f"a worker lacks {', '.join(missing)}: install that plugin on the workers too")
        wanted = {name: registry[name] for name in names}
        registry.clear()
        registry.update(wanted)
