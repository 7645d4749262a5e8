"""Jobs and users that are drawn to make one of a user's policy lines fire.

The line is not solved. Each clause is searched for the kind of thing that it reads and for its constants, and
the programs get values on either side of those.
"""

import math
import re
from collections.abc import Iterator
from typing import Any

import attrs

from ...emulator.spec import Program
from ..scenarios.scenario import Inject, Run, Scenario, Step, is_submit
from .drawing import Draw, chance, pick
from .policy_lines import Line

# The longest program that an example may have. A run's cost grows with its length, so few get the second.
SHORT_S, LONG_S = 4 * 3600, 8 * 86400
_NUMBER = r"(?<![\w.])\d+(?:\.\d+)?"
_PRODUCT = re.compile(rf"{_NUMBER}(?:\s*\*\s*{_NUMBER})*")
_TIME = re.compile(r"time|entered|date|jobstart\b|bday|duration|remoteusercpu", re.I)
_USERS = re.compile(r"owner|user|prio|group", re.I)
_NAMED_USER = re.compile(r'(?:owner|user)\s*(?:==|=\?=|!=|=!=|is|isnt)\s*"([a-z_][a-z0-9_-]*)[@"]', re.I)
PRESENCE = re.compile(r"KeyboardIdle|ConsoleIdle|LoadAvg", re.I)
_FIRST_UID = 3001


def _constants(clause: str) -> list[float]:
    plain = re.sub(r'"[^"]*"|[()]', " ", clause)
    return [math.prod(map(float, found.split("*"))) for found in _PRODUCT.findall(plain)]


def _changes(line: Line, pool: Scenario, longest_s: float) -> Iterator[list[dict[str, Any]]]:
    """Yield, for each clause that reads what a program does, the changes to it that are worth trying."""
    slot_mib = max(host.memory for host in pool.hosts if "execute" in host.roles)
    for clause in re.split(r"&&|\|\|", f"{line.name} {line.text}" if "duration" in line.name else line.text):
        numbers = [number for number in _constants(clause) if number < 2**31]
        if re.search(r"MemoryUsage|ResidentSetSize|ImageSize", clause, re.I):
            kib = 1 if "memoryusage" in clause.lower() else 1024
            sizes = [number / kib for number in numbers if number / kib > 16 and number != 1024]
            sizes = sizes or [128, 1024, slot_mib]
            yield [{"memory": int(size * factor) + 1} for size in sizes for factor in (1.1, 2.5, 0.9)]
        elif re.search(r"ExitBySignal|ExitSignal", clause, re.I):
            yield [{"signal": int(number)} for number in (*numbers, 11) if number in (2, 6, 9, 11, 15)] + [{}]
        elif re.search(r"ExitCode|ExitStatus", clause, re.I):
            codes = [int(number) + step for number in numbers or [0] for step in (0, 1)]
            yield [{"exit_code": code} for code in codes if code < 256]
        elif re.search(r"CpusUsage", clause, re.I):
            yield [{"cpu": cores} for cores in (4, 16, 0)]
        elif _TIME.search(clause):
            lengths = [
                length for number in numbers if number > 8 for length in (1.1 * number + 400, 0.9 * number)
            ]
            yield [{"seconds": math.ceil(length)} for length in lengths if length <= longest_s]


def _with_users(pool: Scenario, names: list[str]) -> Scenario:
    """Give these users an account wherever the first submitter has one."""
    first = next((user for host in pool.hosts if "submit" in host.roles for user in host.users), None)
    taken = {user: uid for host in pool.hosts for user, uid in host.users.items()}
    uids = (uid for uid in range(_FIRST_UID, 2**16) if uid not in taken.values())
    added = {name: next(uids) for name in names if name not in taken}
    hosts = (
        attrs.evolve(host, users=host.users | added) if first in host.users else host for host in pool.hosts
    )
    return attrs.evolve(pool, hosts=tuple(hosts))


def aimed_at(draw: Draw, line: Line, pool: Scenario, longest_s: float) -> tuple[Scenario, list[Step]]:
    """Return the pool with programs and users that may trip the line, and the steps that may."""
    changes: dict[str, Any] = {}
    steps: list[Step] = []
    submits = [step for step in pool.steps if isinstance(step, Run) and is_submit(step)]
    if PRESENCE.search(line.text):
        node = pick(draw, [host.name for host in pool.hosts if "execute" in host.roles])
        changes["seconds"] = 1800
        steps.append(Inject(pick(draw, (200, 1000)), "owner-returns", {"host": node}, pick(draw, (60, 900))))
    if _USERS.search(line.text.replace("RemoteUserCpu", "")) or line.name == "PREEMPTION_REQUIREMENTS":
        pool = _with_users(pool, names := [*_NAMED_USER.findall(line.text), "bob"][:3])
        if "RANK" in line.name or line.name == "PREEMPTION_REQUIREMENTS":
            changes["seconds"] = 7200
        at = pick(draw, (100, 1, 4000))
        for step in submits[:1] * 2:
            steps.append(attrs.evolve(step, at=at, user=pick(draw, names), cwd=None))
    for choices in _changes(line, pool, longest_s):
        if choices and chance(draw, 85):
            changes |= pick(draw, choices)
    if changes:
        programs = {"*": Program(), **pool.programs} if pool.assume_files else pool.programs
        jobs = {group.commands.get("executable", "") for file in pool.submits.values() for group in file}
        # The other programs are those of cron jobs.
        used = {"*", *(path.rpartition("/")[2] for path in jobs)}
        programs = {
            name: attrs.evolve(program, **changes) if name in used else program
            for name, program in programs.items()
        }
        pool = attrs.evolve(pool, programs=programs)
    return pool, steps
