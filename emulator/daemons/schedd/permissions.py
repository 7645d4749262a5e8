"""Which users may change which jobs."""

from ...classads.ads import Ad, Value, is_expr
from ...config.settings import Config
from ...world.connection import Connection

CLIENT_TIMEOUT_S = 20  # for which the schedd, blocked, waits for a client in the middle of a transaction

PATHS = "Cmd Iwd In Out Err UserLog TransferInput TransferOutput TransferOutputRemaps".split()
_SCHEDDS_OWN = frozenset(
    """
    claimid clusterid globaljobid jobmaterializenextprocid jobstatus jobuniverse lastjobleaserenewal mytype
    owner procid provisionedresources remotehost startdipaddr targettype totalsubmitprocs user
    """.split()
)


def user_of(connection: Connection) -> str:
    return connection.remote.identity.partition("@")[0]


def is_super_user(config: Config, user: str) -> bool:
    return user in (name.partition("@")[0] for name in config.list("QUEUE_SUPER_USERS"))


def may_change(config: Config, user: str, ad: Ad) -> bool:
    return user == ad["Owner"] or config.bool("QUEUE_ALL_USERS_TRUSTED") or is_super_user(config, user)


def is_editable(name: str, value: Value) -> bool:
    """Whether a queued job's attribute can take the value. A path must stay a plain string."""
    return name.lower() not in _SCHEDDS_OWN and (
        name not in PATHS or (type(value) is str and not is_expr(value))
    )


def may_edit(config: Config, user: str, name: str, value: Value) -> bool:
    barred = config.list("IMMUTABLE_JOB_ATTRS")
    if not (config.bool("QUEUE_ALL_USERS_TRUSTED") or is_super_user(config, user)):
        barred += config.list("PROTECTED_JOB_ATTRS")
    return is_editable(name, value) and name.lower() not in map(str.lower, barred)
