"""Faults of access: a command or a path is denied, a disk is full, an account is gone."""

from __future__ import annotations

import errno
import os
import posixpath
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..emulator import journal, quirks
from ..emulator.daemons.core import kinds
from ..emulator.pool import Pool
from ..emulator.spec import PoolSpec
from ..emulator.world.files import Access, Guard
from ..emulator.world.host import EXECUTE
from ..emulator.world.spool import SPOOL
from . import draws
from .aim import Count
from .base import Fault
from .registry import did_you_mean

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


def _commands_of(*daemons: str) -> list[str]:
    types = quirks.daemon_types(())
    names = (
        message.__struct_config__.tag for kind in daemons for message in getattr(types[kind], "commands", ())
    )
    return list(dict.fromkeys(names))


def _places(scenario: PoolSpec) -> SearchStrategy[dict[str, Any]]:
    """Draw a host and a folder that jobs depend on: a home, the execute folder or the spool."""
    homes = [
        {"host": host.name, "path": f"/home/{user}"}
        for host in scenario.hosts
        if "submit" in host.roles
        for user in host.users
    ]
    return draws.st().one_of(
        draws.choice(homes).map(dict),
        draws.fields(host=draws.host_names(scenario, "execute"), path=[EXECUTE]),
        draws.fields(host=draws.host_names(scenario, "submit"), path=[SPOOL]),
    )


def _check_path(path: str | None) -> None:
    if path is not None and not posixpath.isabs(path):
        raise ValueError(f"the path {path!r} must start with /")


def _refusing(fault: Fault, host: str, under: str, accesses: tuple[Access, ...], number: int) -> Guard:
    folder = posixpath.normpath(under).rstrip("/") + "/"

    def guard(access: Access, path: str) -> int | None:
        if access not in accesses or not f"{path}/".startswith(folder):
            return None
        fault.took_effect(f"a {access} of {path} on {host} failed: {os.strerror(number)}", harms=["files"])
        return number

    return guard


class PermissionDenied(Fault, name="permission-denied"):
    """A host's daemons refuse one command, or its files under a path cannot be read or written."""

    host: str
    command: str | None = None
    path: str | None = None
    nth: Count | None = None  # refuse only the nth such command

    @classmethod
    def strategy(cls, scenario: PoolSpec) -> SearchStrategy[dict[str, Any]]:
        commands = (
            draws.fields(host=draws.host_names(scenario, role), command=_commands_of(*kinds.of_role(role)))
            for role in ("execute", "submit", "manager")
        )
        return draws.st().one_of(*commands, _places(scenario))

    def validate(self, scenario: PoolSpec) -> None:
        if (self.command is None) == (self.path is None):
            raise ValueError("give either a `command`, such as REQUEST_CLAIM, or a `path`")
        if self.nth is not None and self.command is None:
            raise ValueError("`nth` counts commands, so it needs `command`")
        commands = _commands_of(*quirks.daemon_types(()))
        if self.command is not None and self.command not in commands:
            raise ValueError(
                f"no daemon takes a command {self.command!r}; {did_you_mean(self.command, commands)}"
            )
        _check_path(self.path)

    def inject(self, pool: Pool) -> Iterator[None]:
        host = pool.host(self.host)
        self._seen = 0
        if self.path is None:
            hook = host.denying(self._refusal)
        else:
            hook = host.failing_files(_refusing(self, self.host, self.path, ("read", "write"), errno.EACCES))
        with hook:
            yield

    def _refusal(self, command: str) -> str | None:
        self._seen += command == self.command
        if command != self.command or self.nth not in (None, self._seen):
            return None
        self.took_effect(f"{self.host} denied {command}", harms=["network"])
        return "denied by the fault permission-denied"


class DiskFull(Fault, name="disk-full", harms=["files"]):
    """Every write under a path on a host fails for want of space."""

    host: str
    path: str = "/"

    @classmethod
    def strategy(cls, scenario: PoolSpec) -> SearchStrategy[dict[str, Any]]:
        return _places(scenario)

    def validate(self, scenario: PoolSpec) -> None:
        _check_path(self.path)

    def inject(self, pool: Pool) -> Iterator[None]:
        guard = _refusing(self, self.host, self.path, ("write",), errno.ENOSPC)
        with pool.host(self.host).failing_files(guard):
            yield


class MissingAccount(Fault, name="missing-account", harms=["files"]):
    """A user's account is gone from a node, as when its directory service is down."""

    host: str
    user: str

    @classmethod
    def strategy(cls, scenario: PoolSpec) -> SearchStrategy[dict[str, Any]]:
        nodes = [host for host in scenario.hosts if "execute" in host.roles and "submit" not in host.roles]
        return draws.choice([{"host": host.name, "user": user} for host in nodes for user in host.users]).map(
            dict
        )

    def validate(self, scenario: PoolSpec) -> None:
        users = dict.fromkeys(user for host in scenario.hosts for user in host.users)
        if self.user not in users:
            raise ValueError(f"the pool has no user {self.user!r}; {did_you_mean(self.user, users)}")

    def inject(self, pool: Pool) -> Iterator[None]:
        host = pool.host(self.host)
        uid = host.users.pop(self.user, None)

        def notice(event: journal.AccountMissing | journal.CommandRun) -> None:
            if (
                uid is not None
                and self.user not in host.users
                and (event.host, event.user) == (self.host, self.user)
            ):
                self.took_effect(f"{self.host} found no account for {self.user}")

        pool.journal.subscribe(journal.AccountMissing, notice)
        pool.journal.subscribe(journal.CommandRun, notice)
        yield
        if uid is not None:
            host.users.setdefault(self.user, uid)
            uid = None
