"""The pytest plugin: the fixtures `pool`, `live_pool` and `check_client`, and saved traces as tests.

Every pytest run beside poolemu loads this, so it imports the emulator only for a test that uses it.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from . import AsyncPool, LivePool


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("poolemu_traces", "patterns of the traces and scenarios to play as tests", type="args")
    parser.addini("poolemu_no_quirks", "play those without the quirks that they name", type="bool")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "poolemu(scenario, *, config, nodes, programs, quirks, properties, seed): what `pool` is made of",
    )


@pytest.fixture
async def pool(request: pytest.FixtureRequest, tmp_path: Path) -> AsyncIterator[AsyncPool]:
    """For a pytest-trio test: a pool on a virtual clock. The test fails if a property breaks."""
    from .async_pool import open_async_pool

    mark = request.node.get_closest_marker("poolemu") or pytest.mark.poolemu.mark
    async with open_async_pool(request.path.parent, tmp_path, *mark.args, **mark.kwargs) as opened:
        yield opened


@pytest.fixture
def live_pool() -> Iterator[LivePool]:
    """For a synchronous test: a pool in real time, for the condor_* commands on PATH and the bindings."""
    from .live import LivePool

    with LivePool() as opened:
        yield opened


@pytest.fixture
def check_client() -> Callable[..., dict[str, Any]]:
    """A function that does as `poolemu check -- COMMAND` does. The test fails if a property breaks."""
    from .clients.testing import check_client

    return check_client


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix != ".toml":
        return None
    if any(file_path.match(pattern) for pattern in parent.config.getini("poolemu_traces")) or (
        parent.session.isinitpath(file_path) and file_path.read_bytes().startswith(b"# A poolemu trace")
    ):
        return TraceFile.from_parent(parent, path=file_path)
    return None


class TraceFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield TraceItem.from_parent(self, name=self.path.stem)


class TraceItem(pytest.Item):
    """A trace or a scenario as a test, which passes if no property breaks."""

    def runtest(self) -> None:
        import attrs

        from .emulator.errors import BadInput
        from .loading import load_scenario
        from .properties.plugins import load_plugins
        from .properties.running.player import play
        from .reports import Report

        try:
            load_plugins()
            scenario = load_scenario(self.path)
            if self.config.getini("poolemu_no_quirks"):
                scenario = attrs.evolve(scenario, quirks=())
            outcome = play(scenario)
        except BadInput as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        if outcome.violations:
            pytest.fail(Report(outcome).summary(), pytrace=False)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, pytest.fail.Exception):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
