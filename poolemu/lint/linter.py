"""The linter collects config and submit files and checks them together, since one file may define an
attribute that another reads.
"""

from collections.abc import Iterable, Mapping

from ..emulator.config.languages.config import HostConfig
from ..emulator.config.languages.submit import SubmitFile
from ..emulator.config.settings import Config
from ..emulator.spec import HostSpec, Program
from ..properties.scenarios.loading.review import Defaults
from ..properties.scenarios.loading.toml import Node
from ..properties.scenarios.scenario import Scenario
from . import catalog, config, cron, depth, operands, pool, submit, traces
from .report import MACRO, Report, Setting, place


class Linter:
    """The loader's `Reviewer`, which can also give its findings as a report."""

    def __init__(self) -> None:
        self._configs: dict[tuple[int, int], HostConfig] = {}
        self._submits: list[SubmitFile] = []
        self._hosts: dict[tuple[object, ...], pool.Host] = {}
        self._attributes: dict[str, str | None] = {}  # with a type, where a line gives the value
        self._submit_host = HostConfig({}, {})
        self._programs: dict[str, Program] = {}  # a scenario's, among which are those of cron jobs

    def add_config(self, read: HostConfig, submits: bool = False, host: HostSpec | None = None) -> None:
        """Add a host's config.

        `submits` marks the config under which submit files are checked, and `host` is the host that reads it,
        if that is known.
        """
        # Like hosts share their statements, and differ at most in their own names.
        if self._configs.setdefault((id(read.statements), id(read.origins)), read) is read:
            self.add_attributes(config.attributes_of(read))
            self._add_types(config.types_of(read))
        like = host and (host.roles, host.cpus, host.memory, host.disk, host.gpus)
        self._hosts.setdefault((read.statements, like), pool.Host(read, host))
        if submits:
            self._submit_host = read

    def add_submit(self, read: SubmitFile) -> None:
        self._submits.append(read)
        self.add_attributes(submit.attributes_of(read))
        custom = (line for line in read.statements if line.name.upper().startswith("MY."))
        self._add_types((line.name[3:], operands.type_of(line.value)) for line in custom)

    def _add_types(self, types: Iterable[tuple[str, str]]) -> None:
        """Record the types of attributes. One whose values differ in type gets none."""
        for name, kind in types:
            self._attributes[name] = kind if self._attributes.get(name) in (None, kind) else ""

    def add_attributes(self, names: Iterable[str]) -> None:
        for name in names:
            self._attributes.setdefault(name)

    def add_programs(self, programs: Mapping[str, Program]) -> None:
        self._programs.update(programs)

    def add_trace(self, top: Node, scenario: Scenario) -> None:
        traces.add_trace(self, top, scenario)

    def is_standard_attribute(self, name: str) -> bool:
        return any(name.lower() in catalog.listed("expressions", key) for key in ("modelled", "not-modelled"))

    def warnings(self, defaults: Defaults) -> tuple[str, ...]:
        """Return the findings that a run prints. Deprecations change no run, and are left out."""
        return tuple(str(one) for one in self.report(defaults).findings if one.kind != "deprecated")

    def report(self, read_defaults: Defaults) -> Report:
        """Check everything that was added."""
        defaults = read_defaults() if any(read.statements for read in self._configs.values()) else {}
        site = Config(self._submit_host.settings, self._submit_host.origins, "submit")
        distinct = {read.statements: read for read in self._configs.values()}
        for read in distinct.values():
            self.add_attributes(cron.attributes_of(read, self._programs))
        lints: list[config.ConfigLint | submit.SubmitLint] = [
            *(config.ConfigLint(read, defaults, self._attributes) for read in distinct.values()),
            *(submit.SubmitLint(read, site, self._attributes) for read in self._submits),
        ]
        # A line of a common file counts if any host takes it, or uses its macro.
        settings: dict[tuple[str, ...], Setting] = {}
        for setting in (setting for lint in lints for setting in lint.settings):
            if (setting[:2] not in settings) or settings[setting[:2]].status == "harmless":
                settings[setting[:2]] = setting
        findings = dict.fromkeys(
            finding
            for lint in lints
            for finding in lint.findings
            if finding.kind not in ("unused", "misspelt")
            or settings[finding.origin, finding.name].reason != MACRO.reason
        )
        findings |= dict.fromkeys(pool.check(list(self._hosts.values()), defaults))
        for read in distinct.values():
            findings |= dict.fromkeys(depth.of_config(read))
            findings |= dict.fromkeys(cron.findings(read, self._programs))
        for file in self._submits:
            findings |= dict.fromkeys(depth.of_submit(file))
        files = {place(origin)[0]: None for origin, _ in settings}
        order = {file: number for number, file in enumerate(files)}

        def position(origin: str) -> tuple[int, int]:
            file, line = place(origin)
            return order.get(file, len(order)), line or 0

        return Report(
            tuple(sorted(settings.values(), key=lambda setting: position(setting.origin))),
            tuple(sorted(findings, key=lambda finding: position(finding.origin))),
        )
