"""Mistakes in a submit file that condor_submit takes without a word."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from ..emulator.config.languages.findings import Finding
from ..emulator.config.languages.statements import Statement
from ..emulator.config.languages.submit import command_key
from ..emulator.jobs import jobad
from ..emulator.jobs.jobad.commands import Commands, first_size, unquoted
from ..emulator.jobs.jobad.transfer import NULL_FILE, URL, listed
from ..emulator.spec import JobGroup
from . import catalog

_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')
_PATHS = ("executable", "initialdir", "input", "output", "error", "log")
_FILE_LISTS = ("transfer_input_files", "transfer_output_files")
_GPU_COMMANDS = (
    "require_gpus", "gpus_minimum_capability", "gpus_maximum_capability", "gpus_minimum_memory",
    "gpus_minimum_runtime",
)  # fmt: skip
_NEEDS = {
    **dict.fromkeys(_GPU_COMMANDS, "request_gpus"),
    **dict.fromkeys(("periodic_hold_reason", "periodic_hold_subcode"), "periodic_hold"),
    **dict.fromkeys(("on_exit_hold_reason", "on_exit_hold_subcode"), "on_exit_hold"),
}
# The unit of a bare number, the least that is believable and the unit meant below it, and the most.
_SIZES = {
    "request_memory": ("MiB", 17, "GB", 2e6),
    "gpus_minimum_memory": ("MiB", 129, "GB", 1e6),
    "request_disk": ("KiB", 1000, "GB", 1e10),
}


class Mistake(NamedTuple):
    kind: str
    command: str
    message: str
    mend: tuple[str, str] | None = None


def trailing_comment(line: Statement) -> Iterator[Finding]:
    """Find a comment after a value.

    In arguments and labels, a # before one word may be meant, as in `#fff` or `run #3`.
    """
    name = jobad.canonical(command_key(line.name))
    start = r"\s#+(\s|$|[a-z]+\s+[a-z])" if name in ("arguments", "batch_name", "description") else r"\s#"
    bare = _QUOTED.sub(lambda quoted: "_" * len(quoted[0]), line.value)
    if name != "shell" and "\n" not in bare and (found := re.search(start, f" {bare}", re.I)):
        comment = line.value[found.start() :]
        message = (
            f"`{comment[:60]}` is part of the value, since a # starts a comment only at the start of a line; "
            "move the comment to a line of its own"
        )
        yield Finding("warning", "trailing-comment", line.origin, line.name, message, (comment, ""))


def with_quotes(finding: Finding, line: Statement) -> Finding:
    """If the finding is caused by a `+Name = text` that lacks its quotes, return it with that advice."""
    text = line.value
    words = re.sub(r"\$\w*\([^()]*\)", "x", text)
    if finding.kind == "undefined-attribute":
        # Anything longer is an expression, and a word that is nearly an attribute's name is a slip.
        known = (one for one in catalog.listed("expressions", "modelled").values() if len(one) > 7)
        is_text = bool(re.fullmatch(r"(?!(my|target)\.)[\w./-]+", words, re.I)) and not catalog.nearest(
            words, ["True", "False", *known]
        )
    else:
        is_text = finding.kind == "syntax" and bool(re.fullmatch(r"[\w./:@,~ '-]+", words))
    if not (is_text and command_key(line.name).startswith("my.")):
        return finding
    if truth := {"yes": "True", "no": "False"}.get(text.lower()):
        advice = f'write {truth}, or "{text}" in double quotes'
    else:
        advice = 'text must stand in double quotes: write "{}"'.format(text.strip("'"))
    effect = "does not parse" if finding.kind == "syntax" else "names an attribute that nothing defines"
    mend = text, truth or '"{}"'.format(text.strip("'"))
    return finding._replace(message=f"`{text}` {effect}; {advice}", mend=mend)


def mistakes(commands: Commands) -> Iterator[Mistake]:
    """Yield the mistakes in one job's commands."""
    yield from _sizes(commands)
    yield from _shell_habits(commands)
    yield from _lists(commands)
    yield from _contradictions(commands)
    yield from _without_effect(commands)


def _text(commands: Commands, name: str) -> str:
    return commands.text(name) or commands.written.get(name, "")


def _number(text: str) -> float | None:
    return float(text) if re.fullmatch(r"-?\d{1,30}(\.\d+)?", text) else None


def _sizes(commands: Commands) -> Iterator[Mistake]:
    for name, (unit, least, meant, most) in _SIZES.items():
        text = first_size(_text(commands, name))
        size = _number(text) or 0
        said = f"{text} has no unit, so it is {text} {unit}"
        if 0 < size < least and size != 1:  # 1 is the usual way to ask for as little as can be
            meant = "MB" if name == "request_disk" and size > 100 else meant
            yield Mistake("units", name, f"{said}; did you mean {text} {meant}?", (text, f"{text} {meant}"))
        elif size >= most:
            tebibytes = size / (2**20 if unit == "MiB" else 2**30)
            yield Mistake("units", name, f"{said}, or {tebibytes:,.0f} TiB; write K, M, G or T after it")
    for name in "request_cpus", "request_gpus", "request_memory", "request_disk", "max_retries":
        if (_number(commands.text(name)) or 0) < 0:
            yield Mistake("out-of-range", name, f"{commands.text(name)} is less than 0")


def _shell_habits(commands: Commands) -> Iterator[Mistake]:
    for name in (*_PATHS, *_FILE_LISTS):
        text = commands.text(name)
        if re.search(r"(^|,\s*)~\w*/", text):
            message = "no shell reads this, so ~ is a folder's name; write $ENV(HOME)"
            yield Mistake("shell-syntax", name, message)
        elif found := re.search(r"(?<!\$)\$(?:\{(\w+)\}|([A-Za-z_]\w*)\b(?!\())", text):
            word = found[1] or found[2]
            meant = f"$ENV({word})" if word in ("HOME", "USER", "PWD") else f"$({word})"
            message = f"no shell reads this, so {found[0]} stays as it is; write {meant}"
            yield Mistake("shell-syntax", name, message, (found[0], meant))
        elif name in _PATHS and unquoted(text) != text:
            message = "the quotes become part of the file's name; leave them out"
            yield Mistake("shell-syntax", name, message, (text, unquoted(text)))
    arguments = commands.text("arguments")
    if found := re.search(r"\$\{?(Process|ProcId|Cluster|ClusterId)\b\}?", arguments):
        message = f"{found[0]} reaches the program as it is; write $({found[1]})"
        yield Mistake("shell-syntax", "arguments", message, (found[0], f"$({found[1]})"))
    words = re.sub(r"'[^']*'|\$\$\(\[.*?\]\)", "", unquoted(arguments)).split()
    if "-c" not in words and (sign := next((w for w in words if w in (">", ">>", "2>", "2>&1", "|")), None)):
        message = (
            f"no shell reads this, so {sign} reaches the program as an argument; use `output` or `shell`"
        )
        yield Mistake("shell-syntax", "arguments", message)
    if re.match(
        r"(\S*/)?(python[\d.]*|bash|sh|perl|Rscript|java)\s|\S+\s+--?\w", commands.text("executable")
    ):
        message = "the whole value is taken as one file's name; put all but the program in `arguments`"
        yield Mistake("shell-syntax", "executable", message)
    if commands.text("getenv").lower() in ("yes", "no"):
        message = f"`{commands.text('getenv')}` is taken as the name of a variable; write True or False"
        yield Mistake("shell-syntax", "getenv", message)


def _lists(commands: Commands) -> Iterator[Mistake]:
    for name in _FILE_LISTS:
        for entry in listed(unquoted(commands.text(name))):
            if re.search(r"\.[A-Za-z]\w{0,4}[\s;]+[^\s#]+\.\w+", entry) and "$$" not in entry:
                yield Mistake("separator", name, f"`{entry}` is one file's name; put commas between files")
            elif "*" in entry and "$$" not in entry and not URL.match(entry):
                message = (
                    f"no shell reads this, so `{entry}` is one file's name; list the files or their folder"
                )
                yield Mistake("shell-syntax", name, message)
    if re.search(r"=[^;=?]*,[^;=]*=", commands.text("transfer_output_remaps")):
        yield Mistake("separator", "transfer_output_remaps", "put semicolons between remaps, not commas")
    if re.match(r"\w+=[^\s;]*,?\s+[A-Z_][A-Z_\d]*=", text := commands.text("environment")):
        message = "without double quotes around it all, this sets one variable to the rest of the line"
        yield Mistake("separator", "environment", message, (text, f'"{text}"'))


def _contradictions(commands: Commands) -> Iterator[Mistake]:
    paths = {name: posixpath.normpath(commands.text(name, NULL_FILE)) for name in _PATHS}
    for written in "output", "error", "log":
        for other in ("input", "log", *(() if "initialdir" in commands else ("executable",))):
            if written != other and paths[written] == paths[other] != NULL_FILE:
                yield Mistake("contradiction", written, f"is the same file as `{other}`, and writes over it")
    for lesser, greater, effect in (
        ("allowed_execute_duration", "allowed_job_duration", "which holds the job first"),
        ("gpus_minimum_capability", "gpus_maximum_capability", "so no GPU fits"),
    ):
        low, high = _number(_text(commands, lesser)), _number(_text(commands, greater))
        if low and high and low > high:
            yield Mistake("contradiction", lesser, f"is more than {greater}, {effect}")
    hold, release = ("".join(commands.text(f"periodic_{way}").lower().split()) for way in ("hold", "release"))
    if hold == release != "" and hold != "false" and not re.search("status|time|random", hold):
        message = "is the same as periodic_hold, so a job that it holds is released and held again"
        yield Mistake("contradiction", "periodic_release", message)
    transfers = commands.text("should_transfer_files").upper() not in ("NO", "FALSE")
    if "transfer_output_remaps" in commands and not transfers:
        message = "has no effect, since should_transfer_files is NO"
        yield Mistake("contradiction", "transfer_output_remaps", message)


def _without_effect(commands: Commands) -> Iterator[Mistake]:
    written = {key.lower() for key, text in commands.written.items() if text}
    for name, needed in _NEEDS.items():
        given = needed in commands or f"my.{needed.replace('_', '')}" in written
        if _text(commands, name) and not given:
            yield Mistake("no-effect", name, f"has no effect without {needed}")
    for name in "executable", "arguments":
        if name in commands and "shell" in commands:
            yield Mistake("no-effect", name, "has no effect beside `shell`, which gives the whole command")
    for key in commands.written:
        if key.startswith("my.") and "_" in key and (name := key[3:].lower()) in jobad.COMMANDS:
            message = f"with a + this is an attribute that HTCondor does not read; write {name} without it"
            yield Mistake("no-effect", key, message)


def shared_streams(groups: tuple[JobGroup, ...]) -> Iterator[tuple[JobGroup, Mistake]]:
    """Find the output files that several jobs write, so that the last job to end overwrites the others'
    output.
    """
    for name in "output", "error":
        seen: set[tuple[str, ...]] = set()
        for group in groups:
            commands = Commands(group.commands)
            remaps = commands.text("transfer_output_remaps") + _text(commands, "output_destination")
            place = commands.text("initialdir"), _text(commands, "output_directory"), remaps
            path = (*place, commands.text(name, NULL_FILE))
            if path[-1] == NULL_FILE or not group.count or re.search(r"\$\(Process\)|\$\$", "".join(path)):
                continue
            if group.count > 1 or path in seen:
                message = f"several jobs write {path[-1]}, each over the last; put $(Process) in the name"
                yield group, Mistake("shared-output", name, message)
                break
            seen.add(path)
