"""The pool of `poolemu exec`: the default one or a scenario's, with an account for whoever runs it."""

import os
import pwd
from collections.abc import Iterable

import attrs

from ..emulator.spec import DOMAIN, HostSpec
from ..properties.scenarios.scenario import Run, Scenario

DEFAULT_NODES = ("2x4",)
# The default pool's settings. A user's config overrides them.
DEFAULT_CONFIG = {
    "UID_DOMAIN": DOMAIN,
    "TRUST_UID_DOMAIN": "true",
    # Jobs run in a scratch folder, unless they ask for the shared file system.
    "FILESYSTEM_DOMAIN": DOMAIN,
    "SUBMIT_DEFAULT_SHOULD_TRANSFER_FILES": "YES",
    "ALLOW_ADMINISTRATOR": "*",
    "NEGOTIATOR_INTERVAL": "2",
    "NEGOTIATOR_CYCLE_DELAY": "0",
    "NEGOTIATOR_MIN_INTERVAL": "0",
    "SCHEDD_INTERVAL": "2",
    "SCHEDD_MIN_INTERVAL": "0",
    "PERIODIC_EXPR_INTERVAL": "2",
    "UPDATE_INTERVAL": "2",
    "POLLING_INTERVAL": "1",
    "STARTER_INITIAL_UPDATE_INTERVAL": "1",
    "STARTER_UPDATE_INTERVAL": "5",
    "SHADOW_QUEUE_UPDATE_INTERVAL": "5",
    "CLASSAD_LIFETIME": "15",
    "MASTER_UPDATE_INTERVAL": "5",
    "MASTER_BACKOFF_CONSTANT": "2",
    "MASTER_BACKOFF_CEILING": "10",
    "MACHINEMAXVACATETIME": "10",
    "KILLING_TIMEOUT": "5",
    "ALIVE_INTERVAL": "5",
    "TCP_KEEPALIVE_INTERVAL": "5",
    "JOB_DEFAULT_LEASE_DURATION": "30",
    "RECONNECT_BACKOFF_CEILING": "5",
    "SHADOW_JOB_CLEANUP_RETRY_DELAY": "2",
}
_FIRST_UID = 2000
_STAND_IN = "poolemu-user"


def default_pool(scenario: Scenario) -> Scenario:
    """Return the default pool, made from the hosts that --nodes and --config describe."""
    origins = dict.fromkeys(DEFAULT_CONFIG, "the default pool of poolemu exec")
    hosts = (
        attrs.evolve(
            host, users={}, mounts=(), settings=DEFAULT_CONFIG | host.settings, origins=origins | host.origins
        )
        for host in scenario.hosts
    )
    return attrs.evolve(scenario, hosts=tuple(hosts), programs={}, assume_files=False)


def with_live_user(scenario: Scenario) -> tuple[Scenario, str]:
    """Add an account for whoever runs the pool. Return the new scenario and the account's name.

    The name is the login name, unless the scenario already uses that. The uid is unique in the pool, because
    it is the uid that decides which file access reaches the real disk.
    """
    steps = tuple(
        attrs.evolve(step, user=_user_of(step, scenario.hosts)) if isinstance(step, Run) else step
        for step in scenario.steps
    )
    taken = {"nobody", *(user for host in scenario.hosts for user in host.users)}
    taken |= {step.user or "" for step in steps if isinstance(step, Run)}
    name = next((name for name in _login_names() if name not in taken), _STAND_IN)
    uid = max([_FIRST_UID, *(uid + 1000 for host in scenario.hosts for uid in host.users.values())])
    hosts = tuple(attrs.evolve(host, users={**host.users, name: uid}) for host in scenario.hosts)
    return attrs.evolve(scenario, hosts=hosts, steps=steps), name


def _login_names() -> Iterable[str]:
    try:
        yield pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # a container may run as a uid that has no account
        return


def _user_of(step: Run, hosts: tuple[HostSpec, ...]) -> str:
    """Name a step's user now. The default is the host's first user, which could become the live account."""
    host = next(host for host in hosts if (host.name == step.host if step.host else "submit" in host.roles))
    return step.user or next(iter(host.users), "root")
