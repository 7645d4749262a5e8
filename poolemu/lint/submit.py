"""Checks of each line of one submit file."""

import difflib
import re
from collections.abc import Collection, Iterator
from typing import Literal

import attrs

from ..emulator.config.languages.findings import Finding
from ..emulator.config.languages.statements import Statement
from ..emulator.config.languages.submit import SubmitFile, command_key
from ..emulator.config.settings import Config
from ..emulator.errors import BadInput
from ..emulator.jobs import jobad
from ..emulator.jobs.jobad.cautions import real_cautions
from ..emulator.jobs.jobad.commands import Commands, first_size, size_in
from ..emulator.jobs.jobad.refusals import check_commands
from ..emulator.spec import JobGroup
from . import catalog, expressions
from .report import MACRO, UNUSED, Classification, Setting, left_out
from .statements import bad_numbers, mentioned, not_taken, set_twice, undefined_macros
from .submit_mistakes import Mistake, mistakes, shared_streams, trailing_comment, with_quotes

_AUTOMATIC = """
    ARCH Cluster ClusterId Day IsLinux IsWindows Item ItemIndex JobId JobListId Month Node OPSYS OPSYSANDVER
    OPSYSMAJORVER OPSYSVER Process ProcId Request_CPUs Request_Memory Row SPOOL Step SUBMIT_FILE SUBMIT_TIME
    TaskId Year
"""
_RETIRED = ("globus_rsl", "globusscheduler", "nordugrid_rsl", "transfer_files", "want_remote_io")
_FOR_OTHERS = ("dag_status", "failed_count", "job", "retry")  # DAGMan sets them, used or not
_RESOURCES = ("cpus", "gpus", "memory", "disk")
_TEXT_VALUED = re.compile(r"my\..*|.*reason|concurrency_limits_expr")
_MOST_VALUES = 50  # of one command; a long list of items gives it a new one for each job
_MOST_GROUPS = 500  # of like jobs, that are built to see what condor_submit says


def attributes_of(file: SubmitFile) -> Iterator[str]:
    for line in file.statements + file.skipped:
        key = command_key(line.name)
        if line.kind == "set" and key.startswith("my."):
            yield key[3:]
        elif line.kind == "set" and jobad.canonical(key) == "project_name":
            yield "ProjectName"
        elif line.kind == "set" and key.startswith("request_"):
            yield f"Request{line.name[8:]}"


def _name(written: str) -> str | None:
    key = command_key(written)
    return jobad.canonical(key) or (key.lower() if jobad.kind_of(key) else None)


class SubmitLint:
    """The settings and findings of one submit file.

    `config` is the submit host's, and `attributes` are all those that the user's files define.
    """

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
        self._queue = next((line.origin for line in file.statements if line.kind == "queue"), "")
        self._names = {line.origin: line.name for line in file.statements if line.kind == "set"}
        self._first: dict[tuple[str, str], JobGroup] = {}  # to show a mistake, by its origin and kind
        self._read(file)
        self._queues(file)
        # Jobs of other kinds are built by other rules: a virtual machine needs no executable.
        other = any(one.reason == "other universes" for one in self.settings)
        self._jobs(file, config, builds=not other)

    def _read(self, file: SubmitFile) -> None:
        queues = [index for index, line in enumerate(file.statements) if line.kind == "queue"]
        names = [line.name for line in file.statements if line.kind == "set"] + _AUTOMATIC.split()
        names += [word for index in queues for word in re.findall(r"\w+", file.statements[index].value)]
        defined = {name.upper(): name for name in (*(key for _, key in self._values), *names)}
        first = dict.fromkeys(defined, "0")  # automatic macros are numbers, or may be
        first |= {key.upper(): next(iter(values)) for (_, key), values in self._values.items()}
        for index, line in enumerate(file.statements):
            if line.kind == "warning":
                message = f"condor_submit warns: {line.value}"
                self.findings.append(Finding("warning", "submit-warning", line.origin, "", message))
            if line.kind != "set":
                continue
            key = command_key(line.name)
            unexpanded = [] if "$" in line.value else [line.value]
            values = list(self._values.get((line.origin, key.lower()), unexpanded))
            verdict = self._verdict(line, key, values)
            if queues and index > queues[-1]:
                message = "comes after the last `queue` statement, so no job gets it"
                verdict = Classification(
                    "harmless", "after the last queue statement", finding=("unused", message)
                )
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
            wrong = [with_quotes(finding, line) for finding in next(filter(None, found), [])]
            self.findings += dict.fromkeys(wrong)
            if all(finding.level != "error" for finding in wrong):
                self.findings += trailing_comment(line)
            if verdict.status == "modelled":
                self.findings += [*undefined_macros(line, defined), *bad_numbers(line, first)]
        self.findings += set_twice(file.statements, _name)

    def _verdict(self, line: Statement, key: str, values: list[str]) -> Classification:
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
                return Classification("modelled", "a custom resource", finding=("misspelt", message))
            return Classification("modelled", "", kind)
        if line.name.upper() in self._used or key in _FOR_OTHERS:
            return MACRO
        if (
            jobad.is_harmless(key)
            or jobad.left_out(key, "any value")
            or key.startswith(("remote_", "jobset."))
        ):
            return Classification("harmless", "changes no job's fate")
        if key in _RETIRED:
            return Classification(
                "harmless", "retired", finding=("retired", "is retired, and HTCondor 25.14 ignores it")
            )
        commands = [*jobad.COMMANDS, *jobad.HARMLESS, *jobad.UNMODELLED]
        if near := catalog.nearest(key, commands):
            message = f"HTCondor has no such command, and ignores it; did you mean {near}?"
            return Classification("harmless", "misspelt", finding=("misspelt", message))
        advice = "".join(
            f"; did you mean {near}?" for near in difflib.get_close_matches(key, commands, 1, 0.8)
        )
        message = f"HTCondor has no such command, and no line uses it as a macro{advice}"
        return UNUSED._replace(finding=("unused", message))

    def _queues(self, file: SubmitFile) -> None:
        queues = [line for line in file.statements if line.kind == "queue"]
        if len(queues) > 1:
            message = (
                "condor_submit warns that several `queue` statements in one file are deprecated; "
                "use one, with `in`, `from` or `matching`"
            )
            self.findings.append(Finding("warning", "deprecated", queues[1].origin, "", message))
        if queues and not file.groups and all(one.kind != "no-jobs" for one in file.findings):
            message = f"`queue {queues[-1].value}` submits no job"
            self.findings.append(Finding("warning", "no-jobs", queues[-1].origin, "", message))
        used = mentioned([line for line in file.statements + file.skipped if line.kind != "queue"])
        for line in queues:
            found = re.match(r"(.*?)(?<![^\s,])(?:in|from|matching)\b", line.value, re.I)
            names = re.findall(r"(?<![^\s,])[A-Za-z_][\w.]*(?![^\s,])", found[1]) if found else []
            # A variable may be a command, as in `queue arguments from`.
            known = (jobad.kind_of, jobad.is_harmless, lambda name: jobad.left_out(name, "any value"))
            for name in names:
                if name.upper() not in used and not any(test(name.lower()) for test in known):
                    message = f"no line uses the queue variable $({name}); is it a typo?"
                    self.findings.append(Finding("warning", "no-effect", line.origin, "", message))

    def _add(self, group: JobGroup, mistake: Mistake, level: Literal["error", "warning"] = "warning") -> None:
        """Record a mistake once for its line, however many jobs share it.

        A warning is dropped if the line already has an error.
        """
        origins = {(_name(key) or key).replace("_", ""): origin for key, origin in group.origins.items()}
        origin = origins.get(mistake.command.lower().replace("_", ""), self._queue)
        earlier = (one for one in self.findings if one.origin == origin)
        if level == "warning" and any(
            one.level == "error" or one.kind == "undefined-macro" for one in earlier
        ):
            return
        message = " ".join(mistake.message.split())
        if self._first.setdefault((origin, mistake.kind), group) is group:
            name = self._names.get(origin, "") if level == "warning" else mistake.command
            self.findings.append(Finding(level, mistake.kind, origin, name, message, mistake.mend))

    def _jobs(self, file: SubmitFile, config: Config, builds: bool) -> None:
        """Build the jobs, to find what condor_submit would say of them and the mistakes that it would let
        pass.
        """
        site = jobad.Site(config, "user", "/", "")
        refused = any(finding.level == "error" for finding in self.findings)
        for group in file.groups[:_MOST_GROUPS]:
            commands = Commands(group.commands)
            try:
                if builds and not refused:
                    jobad.build_group(attrs.evolve(group, count=1), site)
                check_commands(commands)
                for command, text in real_cautions(commands, config):
                    if command in commands or command in map(str.lower, commands.written):
                        text = text.replace("WARNING: ", "")
                        self._add(group, Mistake("submit-warning", command, f"condor_submit warns: {text}"))
            except jobad.SubmitError as error:
                if not refused:
                    message = f"condor_submit refuses the file: {error}"
                    self._add(group, Mistake("refused", error.command, message), "error")
                refused = True
            except BadInput:
                pass  # the config is at fault, and its own lint says where
            for mistake in mistakes(commands):
                self._add(group, mistake)
        for group, mistake in shared_streams(file.groups):
            self._add(group, mistake)
