"""One submit file, line by line."""

import difflib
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
from .report import MACRO, UNUSED, Setting, Verdict, left_out
from .statements import bad_numbers, mentioned, not_taken, set_twice, undefined_macros

_AUTOMATIC = """
    ARCH Cluster ClusterId Day IsLinux IsWindows Item ItemIndex JobId JobListId Month Node OPSYS OPSYSANDVER
    OPSYSMAJORVER OPSYSVER Process ProcId Request_CPUs Request_Memory Row SPOOL Step SUBMIT_FILE SUBMIT_TIME
    TaskId Year
"""
_RETIRED = ("globus_rsl", "globusscheduler", "nordugrid_rsl", "transfer_files", "want_remote_io")
_RESOURCES = ("cpus", "gpus", "memory", "disk")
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
        self.settings = not_taken(file.skipped)
        self.findings = list(file.findings)
        self._values: dict[tuple[str, str], dict[str, None]] = {}  # by origin and command
        for group in file.groups:
            for key, value in group.commands.items():
                values = self._values.setdefault((group.origins[key], key.lower()), {})
                if len(values) < _MOST_VALUES:
                    values[re.sub(r"\$\((Cluster|Process)\)", "1", value)] = None
        self._read(file)
        # Jobs of other kinds are built by other rules: one in a container needs no executable.
        other = any(one.reason in ("containers", "other universes") for one in self.settings)
        if not other and not any(finding.level == "error" for finding in self.findings):
            self._build(file, config)

    def _read(self, file: SubmitFile) -> None:
        queues = [index for index, line in enumerate(file.statements) if line.kind == "queue"]
        names = [line.name for line in file.statements if line.kind == "set"] + _AUTOMATIC.split()
        names += [word for index in queues for word in re.findall(r"\w+", file.statements[index].value)]
        defined = {name.upper(): name for name in (*(key for _, key in self._values), *names)}
        first = dict.fromkeys(defined, "0")  # automatic macros are numbers, or may be
        first |= {key.upper(): next(iter(values)) for (_, key), values in self._values.items()}
        for index, line in enumerate(file.statements):
            if line.kind != "set":
                continue
            key = command_key(line.name)
            unexpanded = [] if "$" in line.value else [line.value]
            values = list(self._values.get((line.origin, key.lower()), unexpanded))
            verdict = self._verdict(line, key, values)
            if queues and index > queues[-1]:
                message = "comes after the last `queue` statement, so no job gets it"
                verdict = Verdict("harmless", "after the last queue statement", finding=("unused", message))
            self.settings.append(Setting(line.origin, line.name, verdict.status, verdict.reason))
            self.findings += verdict.findings(line.origin, line.name)
            if verdict.kind == "size":
                values = [value for value in values if size_in(first_size(value), 1) is None]
            kind = verdict.kind
            if kind in ("size", "expr") and not _TEXT_VALUED.fullmatch(jobad.canonical(key) or key):
                kind = "condition"
            found = (
                expressions.check(line.origin, line.name, value, kind, self._attributes, defined)
                for value in values
            )
            self.findings += next(filter(None, found), [])
            if verdict.status == "modelled":
                self.findings += [*undefined_macros(line, defined), *bad_numbers(line, first)]
        self.findings += set_twice(file.statements, _name)

    def _verdict(self, line: Statement, key: str, values: list[str]) -> Verdict:
        features = (jobad.left_out(key, value) for value in values or [line.value])
        if (
            feature := "extended submit commands"
            if key in self._extended
            else next(filter(None, features), None)
        ):
            return left_out(feature)
        if kind := jobad.kind_of(key):
            custom = key.startswith("request_") and not jobad.canonical(key)
            if custom and (near := catalog.nearest(key.removeprefix("request_"), _RESOURCES)):
                message = f"HTCondor takes this for a custom resource; did you mean request_{near}?"
                return Verdict("modelled", "a custom resource", finding=("misspelt", message))
            return Verdict("modelled", "", kind)
        if line.name.upper() in self._used:
            return MACRO
        if jobad.is_harmless(key) or jobad.left_out(key, "any value") or key.startswith("remote_"):
            return Verdict("harmless", "changes no job's fate")
        if key in _RETIRED:
            return Verdict(
                "harmless", "retired", finding=("retired", "is retired, and HTCondor 25.14 ignores it")
            )
        commands = [*jobad.COMMANDS, *jobad.HARMLESS, *jobad.UNMODELLED]
        if near := catalog.nearest(key, commands):
            message = f"HTCondor has no such command, and ignores it; did you mean {near}?"
            return Verdict("harmless", "misspelt", finding=("misspelt", message))
        advice = "".join(
            f"; did you mean {near}?" for near in difflib.get_close_matches(key, commands, 1, 0.8)
        )
        message = f"HTCondor has no such command, and no line uses it as a macro{advice}"
        return UNUSED._replace(finding=("unused", message))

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
