"""HTCondor's wire protocol (CEDAR), so that its real bindings, commands and DAGMan can use a live pool.

One loopback port stands for the collector and every schedd. `server` accepts a connection, `handshake` checks
who is calling, and a handler reads the request. The handler then has a `relay` process send the pool's own
messages, as a command does, so faults and authorization apply. If the pool's connection breaks, so does the
real one.

| Module | Speaks |
|---|---|
| `cedar` | packets, values and ads |
| `queries` | queries of the collector, the job queue and the history |
| `actions` | hold, release, remove, vacate, suspend, continue and reschedule |
| `qmgmt`, `submits` | queue transactions: submitting and editing |
| `spooling` | spooling a job's input and retrieving its output |
"""

from .config import for_client, overrides_in
from .relay import Backend
from .server import Gateway

__all__ = ["Backend", "Gateway", "for_client", "overrides_in"]
