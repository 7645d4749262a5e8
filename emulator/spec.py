"""What a pool is made from: resolved, plain data that a trace can hold."""

from typing import Literal

import attrs

from .classads.ads import Value

DOMAIN = "example.org"
DEFAULT_EPOCH = 1_767_614_400  # second 0 of a run: Monday 2026-01-05 12:00:00 UTC
Role = Literal["manager", "submit", "execute"]
Format = Literal["script", "no-shebang", "missing-interpreter", "bad-format"]


@attrs.frozen
class FileSpec:
    """A file, or a folder if the path ends in a slash. In a home folder it is that user's by default."""

    path: str
    size: int = 0
    owner: str | None = None
    mode: int | None = None


@attrs.frozen
class HostSpec:
    name: str
    roles: tuple[Role, ...]
    address: str = ""  # a label; one is made up if it is empty
    users: dict[str, int] = attrs.Factory(dict)
    files: tuple[FileSpec, ...] = ()
    mounts: tuple[str, ...] = ()  # folders shared from the first submit host
    joined: bool = True
    cpus: int = 1
    memory: int = 1024  # MiB
    disk: int = 80 * 1024 * 1024  # KiB
    gpus: int = 0
    attributes: dict[str, Value] = attrs.Factory(dict)  # what the machine detects: OpSys, KeyboardIdle...
    settings: dict[str, str] = attrs.Factory(dict)  # see `Config`
    origins: dict[str, str] = attrs.Factory(dict)  # knob -> "file:line"
    gpu_properties: tuple[dict[str, Value], ...] = ()  # of each GPU in turn, over those of the default card
    identity: str = ""  # who its daemons authenticate as; by default condor@ and its UID_DOMAIN


@attrs.frozen
class Variant:
    """Overrides a program for one cluster, proc, attempt (counted from 1) or host. Later variants win."""

    cluster: int | None = None
    proc: int | None = None
    attempt: int | None = None
    host: str | None = None
    seconds: float | None = None
    memory: int | None = None
    exit_code: int | None = None
    signal: int | None = None
    stdout: str | None = None
    creates: tuple[str, ...] | None = None
    format: Format | None = None
    ignores_sigterm: bool | None = None
    cpu: float | None = None
    checkpoint_every: float | None = None


@attrs.frozen
class Program:
    """What an executable does. In `stdout` and `stderr`, {uid}, {job} and {host} are filled in."""

    seconds: float = 60
    stdout: str = ""
    stderr: str = ""
    exit_code: int = 0
    signal: int = 0  # dies of this signal in place of exiting
    creates: tuple[str, ...] = ()
    format: Format = "script"
    ignores_sigterm: bool = False
    memory: int = 10  # MiB at its peak
    memory_ramp: float = 0  # seconds that it takes to grow to the peak
    size: int = 100  # bytes of the executable
    variants: tuple[Variant, ...] = ()
    cpu: float | None = None  # the cores that it keeps busy; by default those that its job requests
    checkpoint_every: float = 0  # seconds of work after which it writes the file `progress` and exits with 85
    memory_steps: int = 0  # if 2 or more, memory grows in so many equal steps, of which the first is at once


@attrs.frozen
class JobGroup:
    """Consecutive jobs of one submit file that have the same commands.

    Commands are lower-case, with `my.Name` for `+Name`. Every macro is expanded except `$(Cluster)` and
    `$(Process)`, which only the schedd's answer can fill in.
    """

    commands: dict[str, str]
    count: int = 1
    origins: dict[str, str] = attrs.Factory(dict)  # command -> "file:line"


Submission = tuple[JobGroup, ...]


@attrs.frozen(kw_only=True)
class PoolSpec:
    hosts: tuple[HostSpec, ...]
    programs: dict[str, Program] = attrs.Factory(dict)  # by base name; "*" for any other
    submits: dict[str, Submission] = attrs.Factory(dict)  # by `shlex.join` of condor_submit's arguments
    quirks: tuple[str, ...] = ()
    assume_files: bool = False  # every file that a submit file names is taken to exist
    seed: int = 0
    epoch: int = DEFAULT_EPOCH
    jitter: bool = False  # the seed also varies the phases of timers, and the order of equal slots
