"""The bundled properties. Each watches the journal and the hosts' files, and none acts on the pool."""

from . import (  # noqa: F401
    actions,
    authorization,
    checkpoints,
    commands,
    draining,
    holds,
    leases,
    output,
    progress,
    queue,
    quotas,
    schedd,
    site_rules,
    slots,
)
