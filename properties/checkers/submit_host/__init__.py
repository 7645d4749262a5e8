"""The properties that follow a small queue's schedd and shadows step by step."""

from . import (  # noqa: F401
    adverts,
    claims,
    endings,
    factories,
    ledger,
    local,
    pacing,
    policy,
    recovery,
    requests,
    spooling,
    stored,
    submits,
)
