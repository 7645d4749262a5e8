"""What one record of a history says of a job: whose it was, what it asked for, and how its last run went."""

import enum
import fnmatch
import functools
import math
import re
import signal
import tomllib
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from ....emulator import codes
from ....emulator.classads import ads
from ....emulator.classads.ads import Ad
from ....emulator.classads.evaluation import ERROR, UNDEFINED, attribute, references
from ....emulator.daemons.schedd.changes import rounded
from ....emulator.daemons.starter.daemon import INPUT_TRANSFER_S
from ....emulator.spec import Program
from ..workload import ARRIVAL_ATTRIBUTE, Job, Kinds
from .records import Record

ACCOUNT = re.compile(r"\w[\w.-]*", re.A)
GROUP_COMMANDS = ("accounting_group", "my.AcctGroup", "my.AccountingGroup")
_VANILLA = 5  # container and docker jobs have this universe too
_DATES = range(10**8, 2**33)  # 1973 to 2242: a QDate outside is in some other unit
_LONGEST_S = 10**9
_DEFAULT_MEMORY = Program().memory


class Omission(enum.Enum):
    """Why a record is not replayed. The value follows a number of records in the note that says so."""

    NEVER_RAN = "never ran"
    UNIVERSE = "of other universes than vanilla"
    NOT_ENDED = "still in the queue"
    NO_OWNER = "with no Owner"
    ODD_OWNER = "with an Owner that is no account's name"
    NO_DATE = "with no QDate"
    NO_LENGTH = "with no RemoteWallClockTime"


class Guess(enum.Flag):
    """What a replayed job's record does not say, and so had to be assumed."""

    NONE = 0
    CPUS = enum.auto()
    REQUEST_MEMORY = enum.auto()
    MEMORY = enum.auto()
    EXIT = enum.auto()
    REMOVED = enum.auto()
    LAST_RUN = enum.auto()
    ATTRIBUTE = enum.auto()


GUESSES = {
    Guess.CPUS: "with no RequestCpus ask for the default",
    Guess.REQUEST_MEMORY: "with no RequestMemory ask for the default",
    Guess.MEMORY: f"with no MemoryUsage use {_DEFAULT_MEMORY} MiB",
    Guess.EXIT: "with no ExitCode exit with 0",
    Guess.REMOVED: "that were removed after they started end with SIGTERM",
    Guess.LAST_RUN: "with several starts and no LastRemoteWallClockTime run for the mean of their runs",
    Guess.ATTRIBUTE: "lose a custom attribute that a submit file cannot hold",
}


class Identity(NamedTuple):
    """What tells one job from another. A part that the record lacks is empty, or -1."""

    queued: int
    cluster: int
    owner: str
    schedd: str
    proc: int


class Replayed(NamedTuple):
    job: Job
    guesses: Guess


@functools.cache
def _listed(key: str) -> re.Pattern[str]:
    names = tomllib.loads(Path(__file__).with_name("attributes.toml").read_text(encoding="utf-8"))[key]
    return re.compile("|".join(map(fnmatch.translate, names.split())), re.I)


class _Fields:
    """A record's attributes by any spelling, evaluated, and checked for their type."""

    def __init__(self, record: Record, names: dict[str, str]) -> None:
        self.record, self._names = record, names

    def written(self, name: str) -> Any:
        if (key := self._names.get(name.lower())) is None:
            return None
        try:
            return self.record.value(key)
        except ads.ExpressionError as error:
            raise self.record.refuse(f"{key}: {error}") from error

    def value(self, name: str) -> Any:
        """Return the attribute's value in the finished job's ad, as `condor_history -af` would print it."""
        if not ads.is_expr(value := self.written(name)):
            return value
        ad: Ad = {}
        pending = [name]
        for needed in pending:
            if ads.find(ad, needed) is None and (written := self.written(needed)) is not None:
                # A tool that rewrote the JSON may have made 3000 into 3000.0, which divides differently.
                is_size = type(written) is float and needed.lower().endswith("size") and not written % 1
                ads.put(ad, needed, int(written) if is_size else written)
                pending += (found.name for found in references(written, {}))
        result = attribute(ad, name)
        return None if result is UNDEFINED else result

    def _wrong(self, name: str, wanted: str) -> Exception:
        return self.record.refuse(f"{name} must be {wanted}, not {ads.unparse(self.written(name))[:60]}")

    def number(self, name: str, most: float = 2**53, least: float = 0) -> float | None:
        if (value := self.value(name)) is None:
            return None
        if type(value) not in (int, float) or not least <= value <= most:
            raise self._wrong(name, f"a number from {least:,} to {most:,}")
        return float(value)

    def whole(self, name: str, most: int = 2**53, least: int = 0) -> int | None:
        if (value := self.number(name, most, least)) is not None and value % 1:
            raise self._wrong(name, "a whole number")
        return None if value is None else int(value)

    def text(self, name: str) -> str:
        if (value := self.value(name)) is None:
            return ""
        if self.record.form == "table" and not isinstance(value, str):
            return str(self.record.raw[self._names[name.lower()]])  # an account may be named 0123
        if not isinstance(value, str):
            raise self._wrong(name, "text in quotes")
        return unicodedata.normalize("NFC", value.strip())

    def request(self, resource: str) -> int | None:
        """Return a request, rounded up. One that needs a slot to be evaluated is what the last slot gave."""
        name = f"Request{resource}"
        unknown = self.value(name) is None or (self.value(name) is ERROR and self.record.form != "table")
        amount = self.number(f"{resource}Provisioned" if unknown else name)
        return None if amount is None else math.ceil(amount)


class Interpreter:
    """Turns records into jobs. `is_standard` tells HTCondor's attributes from a site's own."""

    def __init__(self, kinds: Kinds, is_standard: Callable[[str], bool]) -> None:
        self._kinds, self._is_standard = kinds, is_standard
        self._layout = functools.lru_cache(maxsize=1024)(self._lay_out)
        self._is_carried = functools.cache(self._carries)

    def _carries(self, name: str) -> bool:
        if _listed("kept").fullmatch(name):
            return True
        own = self._is_standard(name) or _listed("internal").fullmatch(name) or name == ARRIVAL_ATTRIBUTE
        return not own and bool(re.fullmatch(r"[A-Za-z_]\w*", name, re.A))

    def _lay_out(self, names: tuple[str, ...]) -> tuple[dict[str, str], list[str]]:
        """Return the names by their lower case, and those that a replayed job carries over."""
        return {name.lower(): name for name in names}, list(filter(self._is_carried, names))

    def read(
        self, record: Record, wanted: Callable[[int], bool]
    ) -> tuple[Identity, Replayed | Omission] | None:
        """Return None if the job's QDate is not `wanted`. Raises BadInput for a malformed record."""
        names, carried = self._layout(tuple(record.raw))
        fields = _Fields(record, names)
        queued = fields.whole("QDate", _DATES.stop, _DATES.start)
        if queued is not None and not wanted(queued):
            return None
        cluster, proc = fields.whole("ClusterId"), fields.whole("ProcId")
        owner = (fields.text("Owner") or fields.text("User")).partition("@")[0]
        schedd = fields.text("GlobalJobId").partition("#")[0].rpartition("@")[2].lower()
        identified = cluster is not None and proc is not None
        identity = Identity(
            queued or -1,
            -1 if cluster is None else cluster,
            owner,
            schedd,
            int(proc or 0) if identified else -1,
        )
        if fields.whole("JobUniverse") not in (None, _VANILLA):
            return identity, Omission.UNIVERSE
        if not ACCOUNT.fullmatch(owner):
            return identity, Omission.ODD_OWNER if owner else Omission.NO_OWNER
        if queued is None:
            return identity, Omission.NO_DATE
        run = _last_run(fields)
        return identity, run if isinstance(run, Omission) else self._job(fields, owner, carried, *run)

    def _job(
        self, fields: _Fields, owner: str, carried: list[str], wall_s: float, guesses: Guess
    ) -> Replayed:
        commands = _accounting(fields, owner)
        cpus, request_memory = fields.request("Cpus"), fields.request("Memory")
        commands |= {} if cpus is None else {"request_cpus": str(cpus)}
        commands |= {"request_gpus": str(gpus)} if (gpus := fields.request("GPUs")) else {}
        for name in carried:
            if (value := fields.written(name)) is None or (name.lower(), value) == ("jobprio", 0):
                continue
            try:
                ads.expr(text := ads.unparse(value))
            except ads.ExpressionError:
                guesses |= Guess.ATTRIBUTE
                continue
            is_request = name[:7].lower() == "request" and type(value) in (int, float) and name[7:]
            commands[f"request_{name[7:]}" if is_request else f"my.{name}"] = text
        memory, status = _memory(fields, request_memory), _status(fields)
        if status is None:
            removed = fields.whole("JobStatus") == codes.REMOVED
            status, guesses = -signal.SIGTERM * removed, guesses | (Guess.REMOVED if removed else Guess.EXIT)
        for guess, known in (
            (Guess.CPUS, cpus),
            (Guess.REQUEST_MEMORY, request_memory),
            (Guess.MEMORY, memory),
        ):
            if known is None:
                guesses |= guess
        # The recorded time includes the transfer of input, which the replayed starter spends again.
        seconds = max(0.0, wall_s - INPUT_TRANSFER_S)
        job = Job(
            self._kinds.number(commands),
            request_memory or 0,
            _request_disk(fields),
            seconds,
            _DEFAULT_MEMORY if memory is None else memory,
            _cores_used(fields, seconds),
            int(status),
        )
        return Replayed(job, guesses)


def _last_run(fields: _Fields) -> tuple[float, Guess] | Omission:
    """Return the seconds for which the job's last run held its slot."""
    status, starts = fields.whole("JobStatus"), fields.whole("NumJobStarts")
    if status not in (None, codes.COMPLETED, codes.REMOVED):
        return Omission.NOT_ENDED
    last, committed, total = (
        fields.number(name, _LONGEST_S)
        for name in ("LastRemoteWallClockTime", "CommittedTime", "RemoteWallClockTime")
    )
    began, ended = fields.number("JobCurrentStartDate"), fields.number("CompletionDate")
    dated = max(0, ended - began) if began and ended else None
    seconds = last or dated or committed or total
    if starts == 0 and not (seconds and status == codes.COMPLETED):
        return Omission.NEVER_RAN
    if seconds:
        if last or dated or committed or (starts or 1) == 1:
            return seconds, Guess.NONE
        return seconds / (starts or 1), Guess.LAST_RUN
    if last is dated is committed is total is None:
        return Omission.NO_LENGTH
    # A job that ends at once is recorded with no time at all.
    ran = starts or status == codes.COMPLETED or (status is None and _status(fields) is not None)
    return (0, Guess.NONE) if ran else Omission.NEVER_RAN


def _accounting(fields: _Fields, owner: str) -> dict[str, str]:
    """Return the submit commands that give the job the accounting group and user that it had."""
    group, whole = fields.text("AcctGroup"), fields.text("AccountingGroup")
    user = fields.text("AcctGroupUser") or owner
    if not group and whole.endswith(f".{user}"):
        group = whole.removesuffix(f".{user}")
    if ACCOUNT.fullmatch(f"{group}.{user}") and whole in ("", f"{group}.{user}"):
        return {"accounting_group": group} | ({"accounting_group_user": user} if user != owner else {})
    given = {"my.AcctGroup": group, "my.AccountingGroup": whole}
    return {key: ads.quote(text) for key, text in given.items() if text}


def _request_disk(fields: _Fields) -> int:
    """A request that is an expression follows the job's own files, as the default does, so that stands in."""
    return 0 if ads.is_expr(fields.written("RequestDisk")) else math.ceil(fields.number("RequestDisk") or 0)


def _memory(fields: _Fields, request: int | None) -> int | None:
    """Return a peak in MiB for which the replayed job reports the MemoryUsage that the recorded one did.

    The schedd rounds sizes up. A peak of exactly the rounded size would be rounded up a second time, and
    could pass a limit that the real job stayed within.
    """
    exact_kib = fields.number("ResidentSetSize_RAW")
    reported = fields.number("MemoryUsage")
    if reported is None:
        kib = exact_kib or fields.number("ResidentSetSize")
        return None if kib is None else math.ceil(kib / 1024)
    peak = math.ceil(reported)
    if peak > 1 and _reported_mib(peak - 1) == peak:
        peak -= 1
    within_request = request and exact_kib and exact_kib <= request * 1024
    return min(peak, request) if request and within_request else peak


def _reported_mib(peak: int) -> int:
    return math.ceil(int(rounded({"ResidentSetSize": peak * 1024})["ResidentSetSize"]) / 1024)


def _cores_used(fields: _Fields, seconds: float) -> float:
    user, system = fields.number("RemoteUserCpu"), fields.number("RemoteSysCpu")
    if user is not None and seconds:
        return round((user + (system or 0)) / seconds, 4)
    usage = fields.number("CpusUsage")
    return -1.0 if usage is None else round(usage, 4)


def _status(fields: _Fields) -> int | None:
    """Return the exit code, or minus the signal. Windows has codes past 255, which count as 255."""
    code, killer = fields.whole("ExitCode", least=-(2**53)), fields.whole("ExitSignal", 255)
    by_signal = fields.value("ExitBySignal")
    if by_signal is True or (killer and code is None and by_signal is None):
        return -min(killer or signal.SIGKILL, 64)
    return code if code is None or 0 <= code <= 255 else 255
