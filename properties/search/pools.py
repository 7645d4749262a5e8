"""Strategies for small pools. In each list of choices the plainest is first, as Hypothesis shrinks to it."""

from typing import Any

from hypothesis import strategies as st

from ...emulator.classads.ads import Ad
from ...emulator.spec import DOMAIN, FileSpec, HostSpec, Program, Role, Variant
from ..scenarios.scenario import Scenario
from .drawing import Draw, chance, pick
from .jobs import INPUT, programs

USERS = {"alice": 2001, "bob": 2002}
AT_DESK = "OwnerAtDesk"  # a machine attribute that the owner's policies read, and that steps flip

Settings = dict[str, str]

_TIMERS: tuple[Settings, ...] = (
    {},
    {"TCP_KEEPALIVE_INTERVAL": "10", "STARTER_UPDATE_INTERVAL": "20"},
    {
        "TCP_KEEPALIVE_INTERVAL": "10",
        "NEGOTIATOR_INTERVAL": "20",
        "NEGOTIATOR_CYCLE_DELAY": "2",
        "UPDATE_INTERVAL": "60",
        "SCHEDD_INTERVAL": "60",
        "ALIVE_INTERVAL": "60",
        "STARTER_UPDATE_INTERVAL": "20",
        "PERIODIC_EXPR_INTERVAL": "5",
    },
)
_POOL_POLICIES: tuple[Settings, ...] = (
    {"NEGOTIATOR_INFORM_STARTD": "True"},
    {"SEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION": "False"},
    {"CLAIM_WORKLIFE": "0"},
    {"MAX_JOBS_RUNNING": "2"},
    {"LICENSE_LIMIT": "1"},
    {"SYSTEM_PERIODIC_HOLD": "JobStatus == 2 && CurrentTime - EnteredCurrentStatus > 200"},
    {"PREEMPTION_REQUIREMENTS": "RemoteUserPrio > SubmitterUserPrio * 1.2"},
)
_HEALTH = "health.sh"
# A node that fails its check for a minute.
_HEALTH_CHECK = Program(
    seconds=0,
    stdout="NodeIsFit = True",
    variants=(Variant(attempt=4, stdout="NodeIsFit = False"), Variant(attempt=6, stdout="NodeIsFit = True")),
)
_GPUS: tuple[Ad, ...] = ({"Capability": 7.0}, {"Capability": 9.0})
_DESK = {AT_DESK.upper(): "False", "STARTD_ATTRS": AT_DESK, "START": f"!{AT_DESK}"}
_OWNER_POLICIES: tuple[Settings, ...] = (
    {**_DESK, "PREEMPT": AT_DESK},
    {**_DESK, "PREEMPT": AT_DESK, "MAXJOBRETIREMENTTIME": "100", "MACHINEMAXVACATETIME": "20"},
    {**_DESK, "WANT_SUSPEND": "True", "SUSPEND": AT_DESK, "CONTINUE": f"!{AT_DESK}",
     "PREEMPT": 'Activity == "Suspended" && CurrentTime - EnteredCurrentActivity > 120'},
    {"RANK": 'TARGET.Owner == "bob"'},
    {"START": 'TARGET.Owner == "alice"'},
    {"PREEMPT": "TARGET.MemoryUsage > MY.Memory", "WANT_HOLD": "TARGET.MemoryUsage > MY.Memory",
     "WANT_HOLD_REASON": '"the job used more memory than its slot has"'},
    {"DENY_ADMINISTRATOR": "*"},
    {"PREEMPT": "CpusUsage > Cpus + 0.8", "WANT_HOLD": "CpusUsage > Cpus + 0.8"},
    {"STARTD_CRON_JOBLIST": "health", "STARTD_CRON_HEALTH_EXECUTABLE": _HEALTH,
     "STARTD_CRON_HEALTH_PERIOD": "30", "START": "NodeIsFit", "PREEMPT": "!NodeIsFit"},
)  # fmt: skip


def _slots(draw: Draw, cpus: int) -> Settings:
    static = {"SLOT_TYPE_1": "cpus=1", "NUM_SLOTS_TYPE_1": str(cpus), "SLOT_TYPE_1_PARTITIONABLE": "False"}
    return pick(draw, ({}, static))  # with no slot types, a machine is one partitionable slot


def _node(draw: Draw, name: str, common: Settings, shared: bool, joined: bool, plain: bool) -> HostSpec:
    cpus = pick(draw, (1, 2, 2, 4))
    settings = {**common, **_slots(draw, cpus)}
    if not plain and chance(draw, 30):
        settings |= pick(draw, _OWNER_POLICIES)
    if shared:
        settings["FILESYSTEM_DOMAIN"] = DOMAIN
    foreign = chance(draw, 25)
    if foreign:
        settings["UID_DOMAIN"] = f"other.{DOMAIN}"
    return HostSpec(
        name,
        ("execute",),
        users={} if (foreign or not plain) and chance(draw, 50 if foreign else 2) else USERS,
        mounts=("/home",) if shared else (),
        joined=joined,
        cpus=cpus,
        memory=1024 * cpus,
        gpus=2 if cpus > 1 else 0,
        gpu_properties=_GPUS if cpus > 1 else (),
        attributes={"HasDocker": True} if cpus > 1 else {},
        settings=settings,
    )


def _submit_host(name: str, roles: tuple[Role, ...], settings: Settings, **more: Any) -> HostSpec:
    files = tuple(FileSpec(f"/home/{user}/{INPUT}", size=4096) for user in USERS)
    return HostSpec(name, roles, users=USERS, files=files, settings=settings, **more)


@st.composite
def pools(draw: Draw, plain: bool = False) -> Scenario:
    """One or two schedds, and one to three machines of which all but the first may be absent.

    A `plain` pool leaves its bundles undisturbed: it has one machine, with no policy of its own.
    """
    common = {"UID_DOMAIN": DOMAIN, **_TIMERS[pick(draw, (0, 1, 1, 2))]}
    for policy in _POOL_POLICIES:
        if chance(draw, 4 if plain else 10):
            common |= policy
    sharing = chance(draw, 35)
    home = {**common, "FILESYSTEM_DOMAIN": DOMAIN} if sharing else common
    roles: tuple[Role, ...] = pick(
        draw,
        (("manager", "submit"),) * 3 + (("submit",),) * 4 + (("manager", "submit", "execute"),) * (not plain),
    )
    hosts = [_submit_host("submit", roles, home)]
    if "manager" not in roles:
        hosts.append(HostSpec("cm", ("manager",), settings=common))
    if chance(draw, 20):
        hosts.append(_submit_host("submit2", ("submit",), common))
    for number in range(1, 2 if plain else pick(draw, (1, 2, 2, 3)) + 1):
        shared = sharing and not chance(draw, 15)
        hosts.append(_node(draw, f"node{number}", common, shared, number == 1 or not chance(draw, 60), plain))
    checks = {_HEALTH: _HEALTH_CHECK} if any(_HEALTH in host.settings.values() for host in hosts) else {}
    return Scenario(hosts=tuple(hosts), programs=draw(programs()) | checks, generated=True)
