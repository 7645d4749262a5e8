"""Which users may change which jobs."""

from ...classads.ads import Ad
from ...config.settings import Config
from ...world.network import Connection

CLIENT_TIMEOUT_S = 20  # for which the schedd, blocked, waits for a client in the middle of a transaction


def user_of(connection: Connection) -> str:
    return connection.remote.identity.partition("@")[0]


def is_super_user(config: Config, user: str) -> bool:
    return user in (name.partition("@")[0] for name in config.list("QUEUE_SUPER_USERS"))


def may_change(config: Config, user: str, ad: Ad) -> bool:
    return user == ad["Owner"] or config.bool("QUEUE_ALL_USERS_TRUSTED") or is_super_user(config, user)
