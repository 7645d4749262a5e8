"""Where a job's files are, and which of them travel with it."""

import posixpath
import re

from ...classads import ads
from ...classads.ads import Ad
from .commands import Commands, SubmitError, unquoted

NULL_FILE = "/dev/null"
URL = re.compile(r"([a-z][\w+.-]*)://", re.I)
_STREAMS = (("input", "In"), ("output", "Out"), ("error", "Err"))
_SHOULD = {"YES": "YES", "TRUE": "YES", "NO": "NO", "FALSE": "NO", "IF_NEEDED": "IF_NEEDED"}


def full_path(folder: str, path: str) -> str:
    return re.sub("//+", "/", posixpath.join(folder, path))


def listed(text: str) -> list[str]:
    """Split a list of files. Only commas separate the names, which may contain spaces."""
    return [name.strip() for name in text.split(",") if name.strip()]


def remaps(text: str) -> dict[str, str]:
    """Parse transfer_output_remaps, which has the form "name = target; name = target"."""
    pairs = (remap.partition("=") for remap in text.split(";"))
    return {name.strip(): target.strip() for name, _, target in pairs if target.strip()}


def paths(commands: Commands, cwd: str, in_container: bool = False) -> Ad:
    """Return the job's paths. The executable is relative to `cwd`, and all others to initialdir."""
    iwd = full_path(cwd, commands.text("initialdir")) if "initialdir" in commands else cwd
    ad: Ad = {"Iwd": iwd}
    if "shell" in commands:
        ad.update(Cmd="/bin/sh", TransferExecutable=False)
    elif "executable" not in commands and in_container:
        ad.update(Cmd="", TransferExecutable=False)
    elif "executable" not in commands:
        raise SubmitError("No 'executable' parameter was provided")
    elif commands.text("transfer_executable").lower().startswith("f"):
        ad.update(Cmd=commands.text("executable"), TransferExecutable=False)
    else:
        ad["Cmd"] = full_path(cwd, commands.text("executable"))
    for command, attribute in ("log", "UserLog"), ("dagman_log", "DAGManNodesLog"):
        if command in commands:
            ad[attribute] = full_path(iwd, commands.text(command))
    for command, attribute in _STREAMS:
        ad[attribute] = commands.text(command, NULL_FILE)
        if ad[attribute] != NULL_FILE and commands.truth(f"transfer_{command}", True):
            ad[f"Stream{attribute}"] = commands.truth(f"stream_{command}")
        else:
            ad[f"Transfer{attribute}"] = False
    return {name: ads.string(value) if isinstance(value, str) else value for name, value in ad.items()}


def transfer_disabled(lists: str) -> SubmitError:
    text = f"you specified files you want Condor to transfer via {lists}, but you disabled"
    return SubmitError(f"{text} should_transfer_files.", "should_transfer_files", wrapped=True)


def transfer(commands: Commands, default: str, filesystem_domain: str) -> Ad:
    should, when = _modes(commands, default)
    ad: Ad = {"ShouldTransferFiles": should}
    if should != "YES":
        ad["FileSystemDomain"] = filesystem_domain
    if should != "NO":
        ad["WhenToTransferOutput"] = when
    if inputs := listed(unquoted(commands.text("transfer_input_files"))):
        ad["TransferInput"] = ads.string(",".join(inputs))
    if "transfer_output_files" in commands:
        ad["TransferOutput"] = ads.string(",".join(listed(unquoted(commands.text("transfer_output_files")))))
    if targets := unquoted(commands.text("transfer_output_remaps")):
        ad["TransferOutputRemaps"] = ads.string(targets)
    lists = [f'"transfer_{way.lower()}_files"' for way in ("Input", "Output") if f"Transfer{way}" in ad]
    if should == "NO" and lists:
        raise transfer_disabled(" and ".join(lists))
    if should == "NO" and commands.truth("transfer_executable"):
        raise SubmitError(
            "You explicitly requested that the executable be transfered, but for this to work, you must "
            "enable Condor's file transfer functionality.",
            "transfer_executable",
            wrapped=True,
        )
    return ad


def _modes(commands: Commands, default: str) -> tuple[str, str]:
    written = commands.text("should_transfer_files") or _SHOULD.get(default.upper(), "IF_NEEDED")
    should = _SHOULD.get(written.upper())
    if should is None:
        raise SubmitError(
            f"invalid value ({written}) for ShouldTransferFiles. Please either specify YES, NO, or "
            "IF_NEEDED and try again.",
            "should_transfer_files",
            wrapped=True,
        )
    when = commands.text("when_to_transfer_output", "ON_EXIT")
    problem = ""
    if when.upper() not in ("ON_EXIT", "ON_EXIT_OR_EVICT", "ON_SUCCESS"):
        problem = (
            f"invalid value ({when}) for WhenToTransferOutput. Please either specify ON_EXIT, or "
            "ON_EXIT_OR_EVICT and try again."
        )
    elif should == "NO" and "when_to_transfer_output" in commands:
        problem = (
            f"WhenToTransferOutput specified as {when} yet ShouldTransferFiles defined as {written}. Please "
            "remove this contradiction from your submit file and try again."
        )
    elif should == "IF_NEEDED" and when.upper() == "ON_EXIT_OR_EVICT":
        should = "YES"
        if "should_transfer_files" in commands:
            problem = (
                '"when_to_transfer_output = ON_EXIT_OR_EVICT" and "should_transfer_files = IF_NEEDED" are '
                "incompatible."
            )
    if problem:
        raise SubmitError(problem, "when_to_transfer_output", wrapped=True)
    return should, when.upper()
