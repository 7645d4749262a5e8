"""ClassAds as plain data.

An ad is a dict. A literal is a bool, int, float or str; any other expression is the string
"/Expr(text)/", as in HTCondor's JSON. So ads go into frames and traces as they are. Parsing and
evaluation (`evaluation.py`) are HTCondor's own.

Attribute names are case-insensitive. Where a name comes from a user, go through `put` and `find`.
"""

import functools
import itertools
import math
import operator
import re
import sys
from collections.abc import Callable, Iterable
from typing import Any

from .bindings import classad2
from .nesting import ADVICE, MAX_DEPTH, depth

Value = bool | int | float | str
Ad = dict[str, Any]

MARK = "/Expr("
UNDEFINED_VALUE = "/Expr(undefined)/"
MEMORY_USAGE = "/Expr(((ResidentSetSize + 1023) / 1024))/"  # in the ads of a job and of its slot
MAX_EXPRESSION_CHARS = 100_000

# The spelling of the attributes that the model reads by name or that standard expressions refer to.
_SPELLINGS = """
    AssignedGPUs AvailableGPUs ContainerImage CUDAVersion DockerImage DockerNetworkType GPUsMaxCapability
    GPUsMinCapability GPUsMinMemory GPUsMinRuntime RequireGPUs WantContainer WantDocker
    AccountingGroup AcctGroup AcctGroupUser Activity AllowedExecuteDuration AllowedJobDuration Arch Args
    Arguments ClockDay ClockMin ClusterId Cmd ConcurrencyLimits ConcurrencyLimitsExpr CondorLoadAvg
    CondorVersion ConsoleIdle Cpus CpusProvisioned CurrentRank CurrentTime Disk DiskUsage
    EnteredCurrentActivity EnteredCurrentState EnteredCurrentStatus Environment Err ExitBySignal ExitCode
    ExitSignal FileSystemDomain GlobalJobId GPUs HasFileTransfer HoldReason HoldReasonCode HoldReasonSubCode
    ImageSize In Iwd JobBatchName JobCurrentStartDate JobCurrentStartExecutingDate JobLeaseDuration
    JobMachineAttrs JobMachineAttrsHistoryLength JobMaxRetries JobMaxVacateTime JobPrio JobStart JobStatus
    JobUniverse KeyboardIdle KillSig KillSigTimeout LastJobStatus LeaveJobInQueue LoadAvg Machine
    MachineMaxVacateTime MaxJobRetirementTime Memory MemoryProvisioned MemoryUsage Name NiceUser NumHolds
    NumHoldsByReason NumJobCompletions NumJobStarts NumShadowStarts OnExitHold OnExitHoldReason
    OnExitHoldSubCode OnExitRemove OpSys Out Owner PartitionableSlot PeriodicHold PeriodicHoldReason
    PeriodicHoldSubCode PeriodicRelease PeriodicRemove PeriodicVacate PreserveRelativePaths ProcId QDate Rank
    RemoteOwner RemoteUser RemoteWallClockTime RequestCpus RequestDisk RequestGPUs RequestMemory Requirements
    ResidentSetSize RunAsOwner ShadowBday ShouldTransferFiles SlotID SlotWeight Start State StreamErr
    StreamOut SuccessCheckpointExitCode TimerRemove TotalJobRunTime TransferErr TransferExecutable TransferIn
    TransferInput TransferInputSizeMB TransferOut TransferOutput TransferOutputRemaps User UserLog
    CpusUsage KFlops Mips RemoteUserCpu TotalCondorLoadAvg TotalLoadAvg
    Draining DrainReason Offline TotalMachineDrainingBadput TotalMachineDrainingUnclaimedTime TotalSlotCpus
    WantGracefulRemoval WhenToTransferOutput WithinResourceLimits
"""
SPELLING = {name.lower(): name for name in _SPELLINGS.split()}

_KNOWN = frozenset(SPELLING.values())
_is_text = str.__instancecheck__
_INTEGER = re.compile(r"-?(0|[1-9]\d{0,17})")
_REAL = re.compile(r"-?\d+\.\d+")
_PLAIN_STRING = re.compile(r'"[^"\\]*"')


class ExpressionError(ValueError):
    """The text is not a ClassAd expression."""


class PastLimit(ExpressionError):
    """The expression is too long or too deep."""


def is_expr(value: object) -> bool:
    return type(value) is str and value.startswith(MARK)


def string(text: str) -> str:
    """A user's text as a string value, even if it looks like the mark of an expression."""
    return f"{MARK}{quote(text)})/" if text.startswith(MARK) else text


def quote(text: str) -> str:
    """A string literal in the old syntax, where only a quote is escaped."""
    return '"' + text.replace('"', '\\"') + '"'


def _check_limits(text: str) -> None:
    if len(text) > MAX_EXPRESSION_CHARS:
        raise PastLimit(f"the expression is longer than {MAX_EXPRESSION_CHARS:,} characters")
    if len(text) > MAX_DEPTH and depth(text) > MAX_DEPTH:
        raise PastLimit(
            f"the expression is more than {MAX_DEPTH} levels deep, each term of a chain being one, "
            f"and HTCondor cannot evaluate one much deeper; {ADVICE}"
        )


@functools.lru_cache(maxsize=8192)
def parse(text: str, limited: bool = True) -> Any:
    """HTCondor's tree for an expression in the old syntax, which config and submit files use.

    Pass `limited=False` to skip the limits on length and depth, for text built from expressions that passed.
    """
    if limited:
        _check_limits(text)
    classad = classad2()
    line = " ".join(text.splitlines())
    try:
        # The parser stops silently at trailing junk, unless a bracket has still to be closed.
        classad.parseOne(f"X = ({line})\nY = {{{line}}}", classad.Parser.Old).lookup("Y")
        return classad.parseOne(f"X = {line}", classad.Parser.Old).lookup("X")
    except (classad.ClassAdException, KeyError, ValueError) as error:
        raise ExpressionError(f"{text[:200]!r} is not a valid ClassAd expression") from error


@functools.lru_cache(maxsize=8192)
def expr(text: str, limited: bool = True) -> Value:
    """The value of `Attribute = text`: a literal where it is one. Raises ExpressionError."""
    text = " ".join(text.splitlines()).strip()
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if _INTEGER.fullmatch(text):
        return int(text)
    if _REAL.fullmatch(text):
        return float(text)
    if _PLAIN_STRING.fullmatch(text):
        return string(text[1:-1])
    parse(text, limited)
    return f"{MARK}{text})/"


def unparse(value: Value) -> str:
    """The value in the old syntax."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str):
        return value[len(MARK) : -2] if value.startswith(MARK) else quote(value)
    return repr(value) if math.isfinite(value) else f'real("{value}")'


def pretty(value: Value) -> str:
    """The value as HTCondor prints it, with its spacing."""
    return _printed(unparse(value)) if is_expr(value) else unparse(value)


@functools.lru_cache(maxsize=8192)
def _printed(text: str) -> str:
    return str(classad2().ClassAd({"X": parse(text, limited=False)}).printOld()).strip().removeprefix("X = ")


_keys: set[str] = set()  # of every ad that `find` has had to search
_spellings: dict[str, list[str]] = {}  # the same, by their lower case


def find(ad: Ad, name: str) -> str | None:
    """The ad's own spelling of the name, if it has the attribute."""
    if name in ad:
        return name
    if name in _KNOWN:
        return None
    lower = name.lower()
    if known := SPELLING.get(lower):
        return known if known in ad else None
    if not _keys.issuperset(ad):
        for key in ad.keys() - _keys:
            _spellings.setdefault(key.lower(), []).append(key)
        _keys.update(ad)
    keys = _spellings.get(lower)
    return next((key for key in ad if key in keys), None) if keys and not ad.keys().isdisjoint(keys) else None


def spell(ad: Ad, name: str) -> str:
    """The key under which the ad holds, or would hold, the attribute."""
    return find(ad, name) or SPELLING.get(name.lower(), name)


def put(ad: Ad, name: str, value: Value) -> None:
    ad[spell(ad, name)] = value


def all_text(values: Iterable[Any]) -> str:
    """The strings and expressions among the values, joined, so that one search covers them all."""
    return " ".join(filter(_is_text, values))


def compact(ad: Ad) -> Ad:
    """A copy that shares its names and strings with other ads. That halves an ad that came in a message."""
    intern = sys.intern
    return {intern(name): intern(value) if type(value) is str else value for name, value in ad.items()}


def news(ad: Ad, known: Ad, differ: Callable[[Any, Any], Any] = operator.ne) -> Ad:
    """The attributes of the ad that `known` lacks, or has with another value."""
    return dict(itertools.compress(ad.items(), map(differ, ad.values(), map(known.get, ad))))


def long_form(ad: Ad) -> str:
    """One attribute a line, as `-long` prints an ad."""
    return "".join(f"{name} = {pretty(ad[name])}\n" for name in sorted(ad, key=str.lower))
