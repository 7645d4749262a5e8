"""One submit file, line by line."""

import re
from collections.abc import Collection, Iterator

import attrs

from .. import jobad
from ..config import Config
from ..errors import BadInput
from ..jobad.commands import first_size, size_in
from ..languages.findings import Finding
from ..languages.statements import Statement
from ..languages.submit import SubmitFile, command_key
from . import catalog, expressions
from .report import Setting, Status
from .statements import mentioned, set_twice, undefined_macros

_AUTOMATIC = """
    ARCH Cluster ClusterId Day IsLinux IsWindows Item ItemIndex JobId JobListId Month Node OPSYS OPSYSANDVER
    OPSYSMAJORVER OPSYSVER Process ProcId Request_CPUs Request_Memory Row SPOOL Step SUBMIT_FILE SUBMIT_TIME
    TaskId Year
"""
_RETIRED = ("globus_rsl", "globusscheduler", "nordugrid_rsl", "transfer_files", "want_remote_io")
_TEXT_VALUED = re.compile(r"my\..*|.*reason|concurrency_limits_expr")
_MOST_VALUES = 50  # of one command; a long list of items gives it a new one for each job


def attributes_of(file: SubmitFile) -> Iterator[str]:
    for line in file.statements + file.skipped:
        key = command_key(line.name)
        if line.kind == "set" and key.startswith("my."):
            yield key[3:]
        elif line.kind == "set" and key.startswith("request_"):
            yield f"Request{line.name[8:]}"


def _name(written: str) -> str | None:
    key = command_key(written)
    return jobad.canonical(key) or (key.lower() if jobad.kind_of(key) else None)


class SubmitLint:
    """`config` is the submit host's, and `attributes` all that the user's files define."""

    def __init__(self, file: SubmitFile, config: Config, attributes: Collection[str]) -> None:
        self._attributes = attributes
        self._extended = re.findall(r"(\w+)\s*=", (config.raw("EXTENDED_SUBMIT_COMMANDS") or "").lower())
        self._used = mentioned(file.statements + file.skipped)
        self.settings = [
            Setting(line.origin, line.name, "harmless", "in a branch that is not taken")
            for line in file.skipped
            if line.kind == "set"
        ]
        self.findings = list(file.findings)
        self._values: dict[tuple[str, str], dict[str, None]] = {}  # by origin and command
        for group in file.groups:
            for key, value in group.commands.items():
                values = self._values.setdefault((group.origins[key], key.lower()), {})
                if len(values) < _MOST_VALUES:
                    values[re.sub(r"\$\((Cluster|Process)\)", "1", value)] = None
        self._read(file)
        if not any(finding.level == "error" for finding in self.findings):
            self._build(file, config)

    def _read(self, file: SubmitFile) -> None:
        queues = [index for index, line in enumerate(file.statements) if line.kind == "queue"]
        names = [line.name for line in file.statements if line.kind == "set"] + _AUTOMATIC.split()
        names += [word for index in queues for word in re.findall(r"\w+", file.statements[index].value)]
        defined = {name.upper() for name in names} | {key.upper() for _, key in self._values}
        for index, line in enumerate(file.statements):
            if line.kind != "set":
                continue
            status, reason = self._judge(line)
            if queues and index > queues[-1] and line.origin != "-append":
                status, reason = "harmless", "after the last queue statement"
                self._find(line, "unused", "comes after the last `queue` statement, so no job gets it")
            self.settings.append(Setting(line.origin, line.name, status, reason))
            if status == "modelled":
                self.findings += undefined_macros(line, defined, names[:1000])
        self.findings += set_twice(file.statements, _name)

    def _find(self, line: Statement, kind: str, message: str) -> None:
        level = "error" if kind == "misspelt" else "warning"
        self.findings.append(Finding(level, kind, line.origin, line.name, message))  # type: ignore[arg-type]

    def _judge(self, line: Statement) -> tuple[Status, str]:
        key = command_key(line.name)
        values = list(self._values.get((line.origin, key.lower()), [] if "$" in line.value else [line.value]))
        features = [jobad.left_out(key, value) for value in values or [line.value]]
        if (
            feature := "extended submit commands"
            if key in self._extended
            else next(filter(None, features), None)
        ):
            what = "" if feature == "this command" else f" ({feature})"
            self._find(line, "not-modelled", f"not modelled{what}, though it would change what the job does")
            return "not-modelled", feature if what else "the model does not read this command"
        kind = jobad.kind_of(key)
        if kind is None or (key.startswith("request_") and not jobad.canonical(key)):
            if jobad.is_harmless(key) or key in jobad.UNMODELLED:
                return "harmless", "changes no job's fate"
            if line.name.upper() in self._used and kind is None:
                return "modelled", "a macro that other lines use"
            if key in _RETIRED:
                self._find(line, "retired", "is retired, and HTCondor 25.14 ignores it")
                return "harmless", "retired"
            if near := catalog.nearest(key, [*jobad.COMMANDS, *jobad.HARMLESS, *jobad.UNMODELLED]):
                fate = "takes this for a custom resource" if kind else "has no such command, and ignores it"
                self._find(line, "misspelt", f"HTCondor {fate}; did you mean {near}?")
                return "harmless" if kind is None else "modelled", "misspelt"
        if kind is None:
            self._find(line, "unused", "HTCondor has no such command, and no line uses it as a macro")
            return "harmless", "a macro that no line uses"
        self._check(line, key, kind, values)
        return "modelled", ""

    def _check(self, line: Statement, key: str, kind: str, values: list[str]) -> None:
        if kind == "size":
            values = [value for value in values if size_in(first_size(value), 1) is None]
        if kind in ("size", "expr"):
            kind = "expr" if _TEXT_VALUED.fullmatch(jobad.canonical(key) or key) else "condition"
        for value in values if kind != "text" else ():
            if not value:
                continue
            if wrong := expressions.check_value(line.origin, line.name, value, kind):
                self.findings.append(wrong)
                return
            if found := list(expressions.check_names(line.origin, line.name, value, self._attributes)):
                self.findings += found
                return

    def _build(self, file: SubmitFile, config: Config) -> None:
        """Whatever else condor_submit would refuse."""
        site = jobad.Site(config, "user", "/", "")
        queue = next((line.origin for line in file.statements if line.kind == "queue"), "")
        for group in file.groups[:_MOST_VALUES]:
            try:
                jobad.build_group(attrs.evolve(group, count=1), site)
            except jobad.SubmitError as error:
                origins = {jobad.canonical(key) or key: origin for key, origin in group.origins.items()}
                message = f"condor_submit refuses the file: {' '.join(str(error).split())}"
                self.findings.append(
                    Finding("error", "refused", origins.get(error.command, queue), error.command, message)
                )
                return
            except BadInput:
                return  # the config is at fault, and its own lint says where
