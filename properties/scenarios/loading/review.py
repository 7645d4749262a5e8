"""The reviewer, to which the loader hands everything that it reads, and which gives a scenario its warnings.

The loader knows only this interface. poolemu's reviewer is the linter, in `poolemu.lint`.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Protocol

from ....emulator.config.languages.config import HostConfig
from ....emulator.config.languages.submit import SubmitFile
from ....emulator.spec import HostSpec, Program
from ..scenario import Scenario
from .toml import Node

# Returns HTCondor's default value of every knob. It asks the child process, so call it only if needed.
Defaults = Callable[[], Mapping[str, str]]


class Reviewer(Protocol):
    def add_config(self, read: HostConfig, submits: bool = False, host: HostSpec | None = None) -> None:
        """Take a host's config. `submits` marks the first submit host's, and `host` is who reads it."""

    def add_submit(self, read: SubmitFile) -> None: ...

    def add_attributes(self, names: Iterable[str]) -> None:
        """Take the names of attributes that slots or jobs get from elsewhere than config and submit files."""

    def add_programs(self, programs: Mapping[str, Program]) -> None: ...

    def add_trace(self, top: Node, scenario: Scenario) -> None:
        """Take a trace, and the scenario that was read from it."""

    def is_standard_attribute(self, name: str) -> bool:
        """Whether HTCondor itself defines an attribute of this name."""

    def warnings(self, defaults: Defaults) -> tuple[str, ...]:
        """Return what the user should be told of all that was handed over."""
