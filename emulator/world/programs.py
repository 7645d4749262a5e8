"""What a starter asks of the operating system to run a job, and which declared program the job then is."""

import math
import posixpath
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol

import attrs
from attrs import validators

from .. import journal
from ..classads.ads import Ad
from ..spec import Program
from .hooks import wrong_result

NULL = "/dev/null"
PROGRESS_FILE, CHECKPOINT_EXIT_CODE = "progress", 85  # of a declared program that has `checkpoint_every`
_SELECTORS = ("cluster", "proc", "attempt", "host")
_AMOUNT: list[Any] = [validators.ge(0), validators.lt(math.inf)]
_EXIT_CODE = validators.and_(validators.instance_of(int), validators.ge(0), validators.le(255))


@attrs.frozen
class Launch:
    """What the starter asks of the operating system. Paths are absolute, on the execute host."""

    job: str  # as the journal names it
    ad: Ad
    slot_ad: Ad
    executable: str
    cwd: str
    scratch: str
    stdin: str
    stdout: str
    stderr: str
    uid: int
    on_exit: Callable[[journal.ProgramExited], None]
    memory_limit_mib: float = math.inf  # past which the kernel kills the program
    checkpoint_status: int | None = None  # with which the program asks to be checkpointed and restarted
    restart: bool = False  # the starter runs the program again after a checkpoint, in the same sandbox
    appends: bool = False  # standard output and error keep what they hold

    @property
    def slot(self) -> str:
        return str(self.slot_ad["Name"])

    def launched(self, at: float, host: str) -> journal.ProgramLaunched:
        return journal.ProgramLaunched(
            at, host, self.job, self.slot, self.ad, self.slot_ad, self.uid, self.cwd, self.scratch,
            self.stdin, self.memory_limit_mib,
        )  # fmt: skip

    def signalled(self, at: float, host: str, number: int) -> journal.ProgramSignalled:
        return journal.ProgramSignalled(at, host, self.job, self.slot, number)


class Running(Protocol):
    def signal(self, number: int) -> None: ...
    def memory_mib(self) -> float: ...
    def cores(self) -> float:
        """Return the cores that the program keeps busy while it is not stopped."""

    def cpu_s(self) -> float: ...


@attrs.frozen(kw_only=True)
class Mishap:
    """What a fault does to one run of a program, declared or real."""

    memory: float = attrs.field(default=0, validator=_AMOUNT)  # it uses at least this many MiB
    slowdown: float = attrs.field(default=1, validator=_AMOUNT)  # it takes this many times as long
    # With an exit code, it does none of its work, and exits so after `after` seconds.
    exit_code: int | None = attrs.field(default=None, validator=validators.optional(_EXIT_CODE))
    after: float = attrs.field(default=0, validator=_AMOUNT)

    def changed(self, program: Program) -> Program:
        """Return what becomes of a declared program."""
        if self == NO_MISHAP:
            return program
        if self.exit_code is not None:
            program = Program(self.after, exit_code=self.exit_code)
        memory = max(program.memory, math.ceil(self.memory))
        return attrs.evolve(program, memory=memory, seconds=program.seconds * self.slowdown)


NO_MISHAP = Mishap()
LaunchHook = Callable[[Launch], Mishap | None]  # may raise OSError, as execve would
ProgramFilter = Callable[[Launch, Program], Program]


def mishap_of(hooks: Iterable[LaunchHook], launch: Launch) -> Mishap:
    """Return all that the faults do to this launch. Raises OSError, and BadInput for a wrong result."""
    total = NO_MISHAP
    for hook in hooks:
        if isinstance(one := hook(launch), Mishap):
            ending = total if one.exit_code is None else one
            memory, slowdown = max(total.memory, one.memory), total.slowdown * one.slowdown
            total = attrs.evolve(ending, memory=memory, slowdown=slowdown)
        elif one is not None:
            raise wrong_result(hook, one, "None or a poolemu.Mishap")
    return total


class _Variants:
    """A program with its variants indexed by what they select, so that finding a job's needs no scan."""

    def __init__(self, program: Program) -> None:
        self._plain = attrs.evolve(program, variants=())
        # By the selectors' values: each field that such variants change, with the last's place and value.
        self._changes: dict[tuple[object, ...], dict[str, tuple[int, Any]]] = {}
        for place, variant in enumerate(program.variants):
            given = attrs.asdict(variant, recurse=False, filter=lambda _, value: value is not None)
            key = tuple(given.pop(selector, None) for selector in _SELECTORS)
            self._changes.setdefault(key, {}).update({name: (place, value) for name, value in given.items()})
        # The combinations of selectors that some variant uses. There are at most 16.
        self._masks = list(dict.fromkeys(tuple(part is not None for part in key) for key in self._changes))

    def choose(self, *selected: object) -> Program:
        keys = (
            tuple(value if used else None for value, used in zip(selected, mask, strict=True))
            for mask in self._masks
        )
        changes = sorted((item for key in keys for item in self._changes.get(key, {}).items()), key=_place)
        if not changes:
            return self._plain
        return attrs.evolve(self._plain, **{name: value for name, (_, value) in changes})


def _place(change: tuple[str, tuple[int, Any]]) -> int:
    return change[1][0]


class Programs:
    """The declared programs of a pool, by the base names of their executables."""

    def __init__(self, declared: Mapping[str, Program]) -> None:
        self._by_name = {name: _Variants(program) for name, program in {"*": Program(), **declared}.items()}

    def find(self, job: Ad, host: str, attempt: int) -> Program:
        """Return what the job's executable does on this host and attempt. Later variants win."""
        variants = self._by_name.get(posixpath.basename(job["Cmd"])) or self._by_name["*"]
        return variants.choose(job["ClusterId"], job["ProcId"], attempt, host)
