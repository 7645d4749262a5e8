"""The property that a daemon obeys only the commands that its host's config files allow."""

from typing import cast

from ...emulator import journal
from ...emulator.config.settings import Config
from ...emulator.daemons.core.authorization import Level
from ...emulator.daemons.core.daemon import Daemon
from ...emulator.messages import claims
from ...emulator.world.network import Sent
from ..base import Property
from ..running.observer import some_jobs

_RETIRED = "HOSTDENY_"
_WithPassword = (
    claims.RequestClaim
    | claims.ReleaseClaim
    | claims.Alive
    | claims.ActivateClaim
    | claims.DeactivateClaim
    | claims.LocateStarter
    | claims.ReconnectJob
    | claims.ReactivateClaimCheck
)
# The levels that HTCondor asks for these commands, whatever level the daemon says that it asked for.
_LEVELS = {
    command: level
    for level, commands in {
        "ADMINISTRATOR": "DC_RECONFIG_FULL DAEMONS_ON DAEMONS_OFF RESTART VACATE_ALL_CLAIMS DRAIN_JOBS "
        "CANCEL_DRAIN_JOBS SET_PRIORITYFACTOR",
        "WRITE": "NEW_CLUSTER SET_ATTRIBUTE ACT_ON_JOBS",
        "NEGOTIATOR": "NEGOTIATE MATCH_INFO QUERY_STARTD_PVT_ADS",
        "DAEMON": "REQUEST_CLAIM ACTIVATE_CLAIM DEACTIVATE_CLAIM",
    }.items()
    for command in commands.split()
}


def _plain_refusal(config: Config, level: str, identity: str) -> str | None:
    """Return a refusal that is plain without reading a list in full, and so shows a bug in that reading."""
    user = identity.partition("@")[0]
    lists = [name for name in config.settings if "ALLOW_" in name or "DENY_" in name]
    if lists == [f"DENY_{level}"] and {"*", f"{user}@*"} & set(config.list(lists[0])):
        return f"{lists[0]} names {identity}"
    if not lists and level == "ADMINISTRATOR" and user not in ("root", "condor", "condor_pool"):
        return f"ALLOW_ADMINISTRATOR does not name {identity}"
    return None


def _as_written(config: Config, subsystem: str) -> Config:
    """Return the config with each HOSTDENY_* added to its DENY_*.

    HTCondor no longer reads HOSTDENY_*, but an administrator who left one in a file still means it.
    """
    settings = dict(config.settings)
    for name, hosts in config.settings.items():
        if _RETIRED in name:
            today = name.replace(_RETIRED, "DENY_")
            settings[today] = f"{settings.get(today, '')} {hosts}"
    return Config(settings, {}, subsystem)


class AuthorizationEnforced(Property, name="authorization-enforced"):
    """No command takes effect that the receiver's policy denies."""

    def __init__(self) -> None:
        self._judged: set[tuple[str, ...]] = set()
        self._shown: set[tuple[str, str, str]] = set()  # host, peer and command that came with a password
        self._actors: dict[str, str] = {}  # by host: who last asked its schedd to act on jobs

    def on_host(self, event: journal.HostChanged) -> None:
        if event.change == "configured":
            self._judged = {key for key in self._judged if key[0] != event.host}

    def on_password(self, sent: Sent[_WithPassword]) -> None:
        password = sent.message.password
        if password and claims.startd_of(password).host in (sent.source, sent.destination):
            self._shown.add((sent.destination, sent.source, sent.name))

    def _needs_no_list(self, event: journal.CommandReceived, config: Config) -> bool:
        """Whether the peer is a daemon of the same master, or was heard to show a match password."""
        host = self.pool.hosts[event.host]
        if event.peer == event.host and event.identity.partition("@")[0] not in host.users:
            return config.bool("SEC_USE_FAMILY_SESSION")
        shown = (event.host, event.peer, event.command) in self._shown
        return shown and config.bool("SEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION")

    def on_command(self, event: journal.CommandReceived) -> None:
        self.checked()
        if event.refusal:
            return
        if event.command == "ACT_ON_JOBS":
            self._actors[event.host] = event.identity
        key = event.host, event.daemon, event.command, event.peer, event.identity
        if key in self._judged or self.observer.troubles.config_in_doubt(event.host):
            return
        host = self.pool.hosts[event.host]
        if event.daemon == "starter" and event.host in self.observer.troubles.configured_at:
            return  # a starter keeps the config that it began with
        self._judged.add(key)
        config = host.config(event.daemon)
        if self._needs_no_list(event, config):
            return
        retired = [name for name in host.settings if _RETIRED in name]
        level, peer = cast(Level, _LEVELS.get(event.command, event.level)), self.pool.names.find(event.peer)
        # The class is the installed version's, which a quirk may have replaced.
        reader = cast(type[Daemon], self.pool.daemon_types[event.daemon]).parts["authorizer"]
        rules = reader(_as_written(config, event.daemon) if retired else config)
        refusal = rules.refusal(level, event.identity, peer, False) or _plain_refusal(
            config, level, event.identity
        )
        if refusal:
            advice = f"Check ALLOW_{level} and DENY_{level} on {event.host}."
            if retired:
                place = " at ".join(filter(None, (retired[0], config.origin(retired[0]))))
                advice = (
                    f"HTCondor no longer reads {place}: rename it {retired[0].replace(_RETIRED, 'DENY_')}."
                )
            self.fail(
                f"The {event.daemon} on {event.host} obeyed {event.command} from {event.identity} on "
                f"{event.peer}, though its files deny level {level}: {refusal}.",
                hosts=[event.host, event.peer],
                advice=advice,
            )

    def on_action(self, event: journal.ActionBegun) -> None:
        config = self.pool.hosts[event.host].config("schedd")
        identity = self._actors.get(event.host, "")
        user = identity.partition("@")[0]
        trusted = any(name.partition("@")[0] == user for name in config.list("QUEUE_SUPER_USERS"))
        if not identity or trusted or config.bool("QUEUE_ALL_USERS_TRUSTED"):
            return
        if others := [job for job in event.jobs if self.observer.ad(job)["Owner"] != user]:
            self.fail(
                f"The schedd on {event.host} let {identity} {event.action} {some_jobs(others, self.pool)} of "
                "another owner.",
                jobs=others,
                hosts=[event.host],
                advice="Check QUEUE_SUPER_USERS and QUEUE_ALL_USERS_TRUSTED.",
            )
