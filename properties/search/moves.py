"""What users, administrators and faults can do next to a pool as it now stands.

A move says which hosts and messages it involves, so that a fault can be aimed at it.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from hypothesis import strategies as st

from ...emulator import messages
from ...emulator.codes import HELD
from ...emulator.errors import BadInput
from ...emulator.pool import Pool
from ...emulator.spec import PoolSpec
from ...faults import FAULTS, build
from ..plugins import strategy_of
from ..scenarios.scenario import Configure, Inject, Look, Run, Step, is_submit
from .aiming import PRESENCE
from .drawing import Draw, chance, pick
from .pools import AT_DESK

_AIMING_DRAWS = 4


class Target(NamedTuple):
    hosts: tuple[str, ...] = ()
    messages: tuple[str, ...] = ()
    daemon: str = ""  # a daemon on the first of the hosts
    folder: str = ""  # a folder on the first of the hosts
    now: bool = False  # strike at this instant, even if the fault could wait for a message


class Move(NamedTuple):
    step: Step  # its time is set when it is played
    target: Target


def _exchange(*commands: str) -> tuple[str, ...]:
    """Return the names of these messages and of their replies, which start with the same words."""
    return tuple(name for name in messages.NAMES if name.startswith(commands))


_SUBMITTING = _exchange("NEW_CLUSTER", "COMMIT_TRANSACTION")
_ACTING = _exchange("ACT_ON_JOBS")
_STARTING = _exchange(
    "REQUEST_CLAIM", "ACTIVATE_CLAIM", "GET_JOB_INFO", "FILETRANS_UPLOAD", "BEGIN_EXECUTION"
)
RUNNING = _exchange("ALIVE", "REGISTER_JOB_INFO", "QMGMT_WRITE")
# The exchange on which the job's result hangs counts twice.
ENDING = _exchange("FILETRANS_DOWNLOAD", "JOB_EXIT", "DEACTIVATE_CLAIM") + _exchange("JOB_EXIT")


def submit(draw: Draw, scenario: PoolSpec, own_steps: Sequence[Step]) -> Move:
    """Draw one of the scenario's own submits, or in a generated pool, any submit file and any user."""
    own = [step for step in own_steps if isinstance(step, Run) and is_submit(step)]
    hosts = [host for host in scenario.hosts if "submit" in host.roles]
    if own:
        step = pick(draw, own)
    else:
        host = pick(draw, hosts)
        users = list(host.users)
        user = pick(draw, users[:1] + users or [None])
        step = Run(0, f"condor_submit {pick(draw, list(scenario.submits))}", host.name, user)
    return Move(step, Target((step.host or hosts[0].name,), pick(draw, (_SUBMITTING, _STARTING)), "schedd"))


def act_on_jobs(draw: Draw, pool: Pool) -> Move | None:
    """Draw a command on a queued job, its cluster or its owner's jobs. Return None if there is no job."""
    queues = [(host, jobs) for host in pool.submit_hosts if (jobs := pool.queue(host))]
    if not queues:
        return None
    host, jobs = pick(draw, queues)
    job = pick(draw, list(jobs))
    ad = jobs[job]
    owner = ad["Owner"]
    which = pick(draw, ("-all", owner, str(ad["ClusterId"]), job))
    if ad["JobStatus"] == HELD:
        verb = pick(draw, ("release", "release", "release", "rm"))
    else:
        verb = pick(draw, ("hold", "rm") * 4 + ("vacate_job", "release", "qedit", "q"))
    line, exchange = f"condor_{verb} {which}", _ACTING
    if verb == "qedit":
        line, exchange = f"condor_qedit {job} JobPrio 1", _exchange("SET_ATTRIBUTE")
    elif verb == "q":
        line, exchange = pick(draw, ("condor_q", "condor_history")), _exchange("QUERY_JOB_ADS")
    user = pick(draw, list(host.spec.users) or [owner]) if chance(draw, 10) else owner
    return Move(Run(0, line, host.name, user), Target((host.name,), exchange, "schedd"))


def administer(draw: Draw, pool: Pool) -> Move | None:
    """Draw an action on a host by root or the machine's owner. Return None if every host is down."""
    up = [host for host in pool.hosts.values() if host.up]
    if not up:
        return None
    host = pick(draw, up)
    target = Target((host.name,))
    at_desk = host.settings.get(AT_DESK.upper())
    if at_desk is not None and chance(draw, 70):
        flipped = str(at_desk != "True")
        return Move(Configure(0, f"{AT_DESK} = {flipped}", host.name, {AT_DESK.upper(): flipped}), target)
    lines = ["condor_restart", "condor_restart -fast", "condor_reconfig", "condor_status"]
    if "execute" in host.spec.roles:
        lines += ["condor_vacate", "condor_vacate -fast", f"condor_drain {host.fqdn}"]
    if host.spec.roles == ("execute",):
        off = ["condor_off", "condor_off -fast", "condor_off -peaceful"]
        lines = lines + off if host.find("startd") else ["condor_on"]
    return Move(Run(0, pick(draw, lines), host.name, "root"), target)


def provoke(draw: Draw, pool: Pool, host: str, job: str) -> Step:
    """Draw a command or a blow for the job or the host that has just entered some state."""
    schedd, _, id_ = job.partition("#")
    verbs = "hold", "rm", "release", "vacate_job", "vacate_job -fast", "suspend", "continue"
    steps: list[Step] = [Run(0, f"condor_{verb} {id_}", schedd, "root") for verb in verbs if job]
    if "execute" in pool.hosts[host].spec.roles:
        lines = "vacate", "vacate -fast", f"drain {host}", f"drain -cancel {host}", "restart -fast -startd"
        steps += [Run(0, f"condor_{line}", host, "root") for line in lines]
    return pick(draw, steps or [Run(0, "condor_restart -fast", host, "root")])


def fields_of(name: str, spec: PoolSpec) -> st.SearchStrategy[dict[str, Any]]:
    """Return the fault's strategy. An owner returns only to a machine whose config would notice."""
    fields = strategy_of(name, spec)
    if name != "owner-returns":
        return fields
    hosts = [host for host in spec.hosts if "execute" in host.roles]
    watched = [host.name for host in hosts if any(map(PRESENCE.search, host.settings.values()))]
    return (
        st.builds(lambda drawn, host: drawn | {"host": host}, fields, st.sampled_from(watched))
        if watched
        else st.nothing()
    )


def own_step(draw: Draw, own_steps: Sequence[Step]) -> Move | None:
    """A command or a change of config that the user's scenario holds."""
    steps = [step for step in own_steps if not isinstance(step, Look | Inject) and not is_submit(step)]
    return Move(pick(draw, steps), Target()) if steps else None


def drawn_faults(named: Sequence[str]) -> tuple[str, ...]:
    """Return the faults that were named, or if none was, all that a search draws unasked."""
    return tuple(named or (name for name, kind in FAULTS.items() if getattr(kind, "_drawn", True)))


def weight(name: str) -> int:
    """Return how often to draw a fault. One that is aimed at a message has more cases, so it weighs more."""
    return 1 if not _takes_a_message(name) else 2 if _is_optional(name, "message") else 4


def suits(name: str, target: Target) -> bool:
    """Return whether the fault can be aimed at the target's folder, instant or message."""
    if target.folder:
        return "path" in FAULTS[name].__dataclass_fields__
    return _is_optional(name, "message") if target.now else _takes_a_message(name) and bool(target.messages)


def is_condition(name: str) -> bool:
    """Return whether the fault is a lasting state of a host, such as a full disk."""
    return FAULTS[name].lasting and not _takes_a_message(name)


def fault(
    draw: Draw, name: str, fields: st.SearchStrategy[dict[str, Any]], target: Target, pool: Pool
) -> Inject:
    """Draw a fault from its strategy, and usually aim it at the target's host, daemon, folder or message."""
    drawn = draw(fields)
    # A host that is down is a wanted target too, because the fault may be the one that adds it to the pool.
    wanted = None, *target.hosts, *(host.name for host in pool.hosts.values() if not host.up)
    for _ in range(_AIMING_DRAWS if target.hosts else 0):
        if drawn.get("host") in wanted:
            break
        drawn = draw(fields)
    lasts = pick(draw, (None, 5, 15, 45, 45, 150, 600, 3000)) if FAULTS[name].lasting else None
    aimed = dict(drawn)
    if target.daemon and "daemon" in drawn:
        aimed |= {"host": target.hosts[0], "daemon": target.daemon}
    if target.folder and "path" in FAULTS[name].__dataclass_fields__:
        aimed = {"host": target.hosts[0], "path": target.folder}
    if target.now and _is_optional(name, "message"):
        aimed = {key: value for key, value in aimed.items() if key not in ("message", "nth")}
    elif target.messages and _takes_a_message(name) and chance(draw, 80):
        aimed["message"] = pick(draw, target.messages)
        aimed.pop("nth", None)
    step = Inject(0, name, aimed, lasts)
    try:
        build(step, pool.spec)
    except BadInput:  # a plugin's fields may mean something else by these names
        return Inject(0, name, drawn, lasts)
    return step


def _takes_a_message(name: str) -> bool:
    return "message" in FAULTS[name].__dataclass_fields__


def _is_optional(name: str, field: str) -> bool:
    found = FAULTS[name].__dataclass_fields__.get(field)
    return found is not None and found.default is not dataclasses.MISSING
