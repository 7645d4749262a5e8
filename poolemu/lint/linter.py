"""Files are judged together, because one may define an attribute that another reads."""

from collections.abc import Iterable, Mapping

from ..emulator.config.languages.config import HostConfig
from ..emulator.config.languages.submit import SubmitFile
from ..emulator.config.settings import Config
from ..emulator.spec import HostSpec, Program
from . import config, cron, depth, operands, pool, submit
from .report import MACRO, Report, Setting, place


class Linter:
    def __init__(self) -> None:
        self._configs: dict[tuple[int, int], HostConfig] = {}
        self._submits: list[SubmitFile] = []
        self._hosts: dict[tuple[object, ...], pool.Host] = {}
        self._attributes: dict[str, str | None] = {}  # with a type, where a line gives the value
        self._submit_host = HostConfig({}, {})
        self.programs: Mapping[str, Program] = {}  # a scenario's, among which are those of cron jobs

    @property
    def has_config(self) -> bool:
        return any(read.statements for read in self._configs.values())

    def add_config(self, read: HostConfig, submits: bool = False, host: HostSpec | None = None) -> None:
        """`submits` marks the config under which submit files are judged. `host`, if known, reads it."""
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
        """An attribute whose values differ in type has no known one."""
        for name, kind in types:
            self._attributes[name] = kind if self._attributes.get(name) in (None, kind) else ""

    def add_attributes(self, names: Iterable[str]) -> None:
        for name in names:
            self._attributes.setdefault(name)

    def report(self, defaults: Mapping[str, str]) -> Report:
        """`defaults` are HTCondor's values of all knobs."""
        site = Config(self._submit_host.settings, self._submit_host.origins, "submit")
        distinct = {read.statements: read for read in self._configs.values()}
        for read in distinct.values():
            self.add_attributes(cron.attributes_of(read, self.programs))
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
            findings |= dict.fromkeys(cron.findings(read, self.programs))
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
