"""The search of a client as a call, for the pytest fixture `check_client`."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..live.handle import several
from . import telling
from .search import DEFAULT_WORKERS, Options, search
from .trials import Client, pool_arguments


def check_client(
    command: str | Sequence[str | Path],
    *,
    folder: str | Path = ".",
    verify: str | None = None,
    scenario: str | Path | None = None,
    faults: Sequence[str] = (),
    properties: Sequence[str] = (),
    examples: int | None = None,
    workers: int = DEFAULT_WORKERS,
    speed: float | None = None,
    timeout: float | None = None,
    nodes: Sequence[str] = (),
    config: Sequence[str | Path] = (),
    plugins: Sequence[str | Path] = (),
    out: str | Path | None = None,
) -> dict[str, Any]:
    """Do as `poolemu check -- COMMAND` does in `folder`, and return what its --json prints.

    Raises AssertionError if a property breaks, and BadInput if nothing was tested.
    """
    __tracebackhide__ = True
    pool = {
        "nodes": several(nodes),
        "config": list(map(Path, several(config))),
        "plugin": list(map(Path, several(plugins))),
    }
    argv = shlex.split(command) if isinstance(command, str) else [os.fspath(word) for word in command]
    arguments = pool_arguments(scenario, pool, absolute=True)
    options = Options(
        folder=Path(folder), faults=several(faults), properties=several(properties), examples=examples,
        workers=workers, speed=speed, timeout_s=timeout, out=None if out is None else Path(out),
    )  # fmt: skip
    result = search(Client(tuple(argv), verify, arguments, arguments), options)
    if result.findings:
        raise AssertionError(telling.summary(result))
    return telling.to_json(result)
