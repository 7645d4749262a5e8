"""Config files, read by HTCondor's library as each host of a pool would read them.

The library starts from its defaults, a made-up machine and `use security:recommended`. The result is what the
user's files then set or change. The folder of a file that the user names stands for /etc/condor, so that this
machine's own is never read.
"""

import bisect
import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import attrs

from ...errors import BadInput
from ...spec import DOMAIN
from ...storage.atomic import note_input
from .. import knobs
from . import backups, macros
from .document import ASKED, OURS, Document, exists, is_file, refuse_command, unparsable
from .findings import Finding
from .folders import Part, dangling, gives_no_file
from .sandbox import Refused, Runaway, Sandbox
from .statements import Statement, scan, shown_as

SUBSYSTEMS = (
    "MASTER",
    "COLLECTOR",
    "NEGOTIATOR",
    "SCHEDD",
    "SHADOW",
    "STARTD",
    "STARTER",
    "DEFRAG",
    "TOOL",
    "SUBMIT",
)
CONFIG_ROOT = "/etc/condor"
_SYSTEM_FOLDERS = ("/etc", "/opt", "/run", "/usr", "/var")
ANY_DAEMON = "POOLEMU"
_LOCAL_CONFIG = re.compile(r"\bLOCAL_CONFIG_(?:DIR|FILE)\b", re.I)
_EXCLUDE = "LOCAL_CONFIG_DIR_EXCLUDE_REGEXP"
# These would have the library itself read further files, load code or look at the network.
DISARMED = {
    "LOCAL_CONFIG_DIR": "",
    "LOCAL_CONFIG_FILE": "",
    "USER_CONFIG_FILE": "",
    "ENABLE_PERSISTENT_CONFIG": "false",
    "ENABLE_RUNTIME_CONFIG": "false",
    "CLASSAD_USER_LIBS": "",
    "CLASSAD_USER_PYTHON_MODULES": "",
    "CLASSAD_USER_MAP_NAMES": "",
    "NO_DNS": "true",
    "NETWORK_INTERFACE": "127.0.0.1",
    "NETWORK_HOSTNAME": f"localhost.{DOMAIN}",
    "ENABLE_IPV4": "true",
    "ENABLE_IPV6": "false",
}


class Inline(NamedTuple):
    """Config text, with the arguments of `scan` that say where it stands."""

    text: str
    file: str
    line: int | None = 0


Source = Path | Part | Inline


@attrs.frozen
class Machine:
    """What HTCondor would detect on a host."""

    fqdn: str = f"node1.{DOMAIN}"
    address: str = "127.0.0.1"
    cpus: int = 1
    memory: int = 1024  # MiB
    manager: str = f"cm.{DOMAIN}"

    def identity(self) -> dict[str, str]:
        names = {"FULL_HOSTNAME": self.fqdn, "HOSTNAME": self.fqdn.partition(".")[0]}
        return names | dict.fromkeys(("IP_ADDRESS", "IPV4_ADDRESS"), self.address)

    def detected(self) -> dict[str, str]:
        counts = "DETECTED_CPUS DETECTED_CPUS_LIMIT DETECTED_CORES DETECTED_PHYSICAL_CPUS"
        fixed = """ARCH=X86_64 UNAME_ARCH=x86_64 OPSYS=LINUX UNAME_OPSYS=LINUX OPSYSLEGACY=LINUX OPSYSVER=1200
            OPSYSMAJORVER=12 OPSYSANDVER=Debian12 OPSYSNAME=Debian OPSYSSHORTNAME=Debian OPSYSLONGNAME=Debian
            UTSNAME_SYSNAME=Linux UTSNAME_RELEASE=6.1.0 UTSNAME_VERSION=1 UTSNAME_MACHINE=x86_64
            UTSNAME_NODENAME=$(HOSTNAME) TILDE=/var/lib/condor USERNAME=condor REAL_UID=0 REAL_GID=0
            PID=2 PPID=1 CONDORISADMIN=true IPV6_ADDRESS= IP_ADDRESS_IS_IPV6=false PYTHON3=/usr/bin/python3"""
        return {
            **self.identity(),
            **dict.fromkeys(counts.split(), str(self.cpus)),
            **dict(pair.split("=") for pair in fixed.split()),
            "DETECTED_MEMORY": str(self.memory),
            "CONFIG_ROOT": CONFIG_ROOT,
            "CONDOR_HOST": self.manager,
        }


@attrs.frozen
class HostConfig:
    """`settings` and `origins` are as in HostSpec. The rest is for lint."""

    settings: dict[str, str]
    origins: dict[str, str]
    statements: tuple[Statement, ...] = ()  # the statements that took effect
    skipped: tuple[Statement, ...] = ()  # the statements in a branch not taken
    findings: tuple[Finding, ...] = ()
    excluded: tuple[str, ...] = ()  # the files of a folder that HTCondor skips


def _assignments(values: Mapping[str, str]) -> str:
    return "".join(f"{name} = {value}\n" for name, value in values.items())


class ConfigDocument(Document):
    def __init__(self, sandbox: Sandbox, base: Path, machine: Machine) -> None:
        super().__init__(sandbox, base)
        self.machine = machine
        self.excluded: list[str] = []
        self._root = base
        self._roots = [base]  # each folder that has stood for /etc/condor

    def add_sources(self, sources: Sequence[Source]) -> None:
        named = [source.resolve() for source in sources if isinstance(source, Path)]
        parts = [source for source in sources if isinstance(source, Part)]
        named += [(part.folder / name).resolve() for part in parts for name in ("", *part.without)]
        for source in sources:
            start = len(self.statements)
            if isinstance(source, Inline):
                self._root = self.base
                self.add(scan(*source), self.base)
            else:
                path, without = source if isinstance(source, Part) else (source, ())
                self._root, read = path.parent, len(self.files)
                self._roots.append(self._root)
                if link := dangling(path):
                    raise BadInput(f"{path}: gives no config file: it is {link}")
                self._add_path(path, without)
                if len(self.files) == read and not without:
                    raise gives_no_file(path)
            while naming := [s for s in self.statements[start:] if _LOCAL_CONFIG.fullmatch(s.name)]:
                start = len(self.statements)
                for statement in sorted(naming, key=lambda statement: statement.name.upper()):
                    self._follow(statement, named)
        last = {s.name.upper(): (s, b) for s, b in zip(self.statements, self.branches, strict=True)}
        certain = {name: s for name, (s, branch) in last.items() if s.kind == "set" and not branch}
        macros.refuse_loops(
            {n: s.value for n, s in certain.items()}, {n: s.origin for n, s in certain.items()}
        )

    def _add_path(self, path: Path, without: Sequence[str] = ()) -> None:
        try:
            entries = sorted(path.iterdir())
        except OSError:
            self.add_file(path)
            return
        note_input(path)
        self.load()
        try:
            excluded = re.compile(self.knobs([_EXCLUDE])[_EXCLUDE] or "(?!)")
        except re.error as error:
            raise BadInput(f"{path}: {_EXCLUDE} is not a regular expression: {error}") from error
        for entry in (entry for entry in entries if entry.name not in without):
            if (link := dangling(entry)) and not excluded.search(entry.name):
                origin = f"{shown_as(entry.parent, self.base)}/{entry.name}"
                self.findings.append(
                    Finding("warning", "not-read", origin, "", f"is {link}, so it is not read")
                )
            if not is_file(entry):
                continue
            shown = shown_as(entry, self.base)
            if excluded.search(entry.name):
                self.excluded.append(shown)
                self.findings += backups.of_file_skipped(entry, shown)
            else:
                self.findings += backups.of_file_read(entry, shown)
                self.add_file(entry)

    def _follow(self, statement: Statement, named: list[Path]) -> None:
        self.load()
        [value] = self.knobs([OURS + statement.name]).values()
        if value.endswith("|"):
            raise refuse_command(statement.origin)
        for name in re.findall(r"[^\s,]+", value):
            path = self.locate(name, self._root)
            real = path.resolve()
            if real in named or real in self.files:
                continue
            named.append(real)
            outside = Path(name).is_absolute() and not path.absolute().is_relative_to(self._root.absolute())
            if outside or not exists(path):
                self.not_read(statement, name)
            else:
                self._add_path(path)

    def is_this_machines(self, path: Path) -> bool:
        whole = path.absolute()
        return not whole.is_relative_to(self._root.absolute()) and any(
            map(whole.is_relative_to, _SYSTEM_FOLDERS)
        )

    def locate(self, name: str, folder: Path) -> Path:
        path = Path(name)
        return (
            self._root / path.relative_to(CONFIG_ROOT) if path.is_relative_to(CONFIG_ROOT) else folder / path
        )

    def places(self, name: str) -> list[Path]:
        """Where the file that a knob names may be among the user's files. The last source comes first."""
        path = Path(name)
        path = path.relative_to(CONFIG_ROOT) if path.is_relative_to(CONFIG_ROOT) else path
        return [root / path for root in reversed(self._roots) if not self.is_this_machines(root / path)]

    def expand_here(self, statement: Statement, text: str) -> str | None:
        self.load(extra=f"{ASKED} = ={text}\n")
        answer = self.knobs([ASKED])[ASKED]
        return answer[1:].strip() if answer else None

    def load(self, stop: int | None = None, subsystem: str = ANY_DAEMON, extra: str = "") -> None:
        """Have the library read the statements before `stop`."""
        detected = self.machine.detected()
        head = _assignments(detected) + f"DEFAULT_DOMAIN_NAME = {DOMAIN}\nuse security:recommended\n"
        *pieces, closing = self.pieces(stop=stop)
        forced = DISARMED | {"CONDOR_HOST": self.machine.manager}
        tail = _assignments({prefix + k: v for prefix in ("", f"{subsystem}.") for k, v in forced.items()})
        body = _LOCAL_CONFIG.sub(OURS + r"\g<0>", "".join(pieces) + extra + closing)
        try:
            self.sandbox.ask("config", head + body + tail, subsystem, detected, self.machine.fqdn)
        except Refused as refusal:
            lines = re.findall(r"Line (\d+)", str(refusal))
            if not lines:
                raise self._failed(refusal) from refusal
            ends = list(itertools.accumulate(piece.count("\n") for piece in [head, *pieces]))
            index = min(bisect.bisect_left(ends, int(lines[0])), len(pieces)) - 1
            raise unparsable(self.statements[index], _reason(str(refusal))) from refusal
        self.sandbox.configured = True

    def knobs(self, names: list[str] | None = None) -> dict[str, str]:
        try:
            values: dict[str, str] = self.sandbox.ask("knobs", names)
        except Refused as refusal:
            raise self._failed(refusal) from refusal
        return values

    def _failed(self, refusal: Refused) -> BadInput:
        """Make an error from a refusal that names no line. The line is found from the knob that it names."""
        sets = {s.name.upper(): s for s in self.statements if s.kind == "set"}
        if isinstance(refusal, Runaway):
            try:
                macros.refuse_loops(
                    {n: s.value for n, s in sets.items()}, {n: s.origin for n, s in sets.items()}
                )
            except BadInput as loop:
                return loop
        said = re.sub(r'^ERROR "(.*)" at line \d+ in file .*', r"\1", str(refusal), flags=re.S)
        function = re.search(r"\$[A-Z_]+\(", said)
        suspects = [sets[word] for word in re.findall(r"[\w.]+", said) if word in sets]
        suspects += [s for s in self.statements if function and function[0] in s.text.upper()]
        files = ", ".join(dict.fromkeys(s.origin.rpartition(":")[0] for s in self.statements))
        return BadInput(f"{suspects[0].origin if suspects else files}: {said}")

    def tells_hosts_apart(self, config: HostConfig) -> bool:
        """Whether the result depends on the host, beyond the host's name being copied into values."""
        defined = [(s.name, s.value) for s in self.statements if s.kind == "set"]
        self.load(stop=0)
        defaults = [name for name, value in self.knobs().items() if "poolemu-any-" in value]
        personal = [name for name, value in config.settings.items() if "poolemu-any-" in value]
        varying = macros.dependants([*self.machine.identity(), *defaults, *personal], defined)
        # $RANDOM_INTEGER differs by host, but matters only in a modelled knob (not UPDATE_OFFSET).
        rolled = macros.dependants([s.name.upper() for s in self.statements if macros.rolls(s.text)], defined)
        listed = " ".join(
            value for name, value in config.settings.items() if name.endswith(("_ATTRS", "_EXPRS"))
        )
        read = {*re.findall(r"\w+", listed.upper())}
        if any(name in read or knobs.lookup(name.rpartition(".")[2]) for name in rolled):
            return True
        varying |= rolled
        for statement in self.statements:
            assigns = statement.kind == "set" and "$" not in statement.name
            words = re.findall(r"\w+", (statement.value if assigns else statement.text).upper())
            plain = assigns and not (
                macros.computes(statement.value) or _LOCAL_CONFIG.fullmatch(statement.name)
            )
            if (not plain and varying.intersection(words)) or (not assigns and macros.rolls(statement.text)):
                return True
        return False


def _reason(said: str) -> str:
    """The library's error message, without its references to the temporary file that it read."""
    lines = [re.sub(r'.*?"[^"]*", Line \d+:\s*|^[\d/]+ [\d:]+ ', "", line) for line in said.splitlines()]
    kept = (line.strip() for line in lines if not re.match("Configuration Error|at use ", line))
    return "; ".join(line for line in kept if line)
