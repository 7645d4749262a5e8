"""The state that all slots of one startd share."""

import attrs

from ...classads.ads import Ad, Value
from ...classads.foresight import until_poll_s
from ...messages import Shutdown
from ...messages.claims import OnCompletion
from ..core.daemon import Daemon
from .gauges import Gauges


@attrs.define
class Drain:
    """A drain that is in progress."""

    start: Value | None  # START while the jobs from before the drain are there; None to admit no job
    graceful: bool
    on_completion: OnCompletion
    complete: bool = False


class Machine:
    """`startd` gives the parts their config, their timers and the network."""

    def __init__(self, startd: Daemon) -> None:
        self.startd, self.host = startd, startd.host
        self.ad: Ad = {}  # the attributes that every slot has
        self.gauges = Gauges(startd.config, startd.now)
        self.drain: Drain | None = None
        self.drain_costs: Ad = {}  # see `costs`
        self.stopping: Shutdown | None = None
        self.claimed = 0  # how many slots have a claim
        self.polls_from = 0.0  # when the poll timer started, which is at the machine's first claim

    def until_poll_s(self, steps: int = 1) -> float:
        """The seconds until the startd's next poll, or until the one that is `steps` polls ahead."""
        startd = self.startd
        return until_poll_s(startd.now, self.polls_from, startd.config.interval("POLLING_INTERVAL"), steps)
