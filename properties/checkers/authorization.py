"""The property that a daemon obeys only the commands that its host's config files allow."""

from typing import cast

from ...emulator import journal
from ...emulator.config.settings import Config
from ...emulator.daemons.core.authorization import Level
from ...emulator.daemons.core.daemon import Daemon
from ..base import Property
from ..running.observer import some_jobs

_RETIRED = "HOSTDENY_"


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
        self._actors: dict[str, str] = {}  # by host: who last asked its schedd to act on jobs

    def on_host(self, event: journal.HostChanged) -> None:
        if event.change == "configured":
            self._judged = {key for key in self._judged if key[0] != event.host}

    def on_command(self, event: journal.CommandReceived) -> None:
        self._checks += 1
        if event.refusal or event.by_password:
            return
        if event.command == "ACT_ON_JOBS":
            self._actors[event.host] = event.identity
        key = event.host, event.daemon, event.level, event.peer, event.identity
        if key in self._judged:
            return
        host = self.pool.hosts[event.host]
        daemon = cast(Daemon, host.listeners.get(event.daemon) or host.find(event.daemon)[0])
        if daemon.config is not host.config(event.daemon):
            return  # the files have changed, and the daemon has not yet been told to read them again
        self._judged.add(key)
        retired = [name for name in host.settings if _RETIRED in name]
        rules = daemon.authorizer
        if retired:
            rules = type(rules)(_as_written(daemon.config, event.daemon))
        refusal = rules.refusal(
            cast(Level, event.level), event.identity, self.pool.names.find(event.peer), False
        )
        if refusal:
            advice = f"Check ALLOW_{event.level} and DENY_{event.level} on {event.host}."
            if retired:
                place = " at ".join(filter(None, (retired[0], daemon.config.origin(retired[0]))))
                advice = (
                    f"HTCondor no longer reads {place}: rename it {retired[0].replace(_RETIRED, 'DENY_')}."
                )
            self._fail(
                f"The {event.daemon} on {event.host} obeyed {event.command} from {event.identity} on "
                f"{event.peer}, though its files deny level {event.level}: {refusal}.",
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
        if others := [job for job in event.jobs if self._observer.ad(job)["Owner"] != user]:
            self._fail(
                f"The schedd on {event.host} let {identity} {event.action} {some_jobs(others, self.pool)} of "
                "another owner.",
                jobs=others,
                hosts=[event.host],
                advice="Check QUEUE_SUPER_USERS and QUEUE_ALL_USERS_TRUSTED.",
            )
