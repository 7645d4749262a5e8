"""Messages that stop a daemon, at once or after a drain, and the defrag daemon's ad."""

from typing import Literal

from ..classads.ads import Ad
from .base import Message, Shutdown
from .claims import DrainJobs

AfterDrain = Literal["off", "master-off", "restart", "reconfig"]


class DrainThen(Message, tag="DAEMONS_OFF_FLEX"):
    """Has the master drain its startd, and act when the startd has exited. Answered with ACK."""

    drain: DrainJobs
    then: AfterDrain


class DaemonOff(Message, tag="DC_OFF_GRACEFUL"):
    """Stops the receiver behind its master's back, so the master restarts it. Answered with ACK."""

    how: Shutdown


class UpdateDefragAd(Message, tag="UPDATE_AD_GENERIC"):
    ad: Ad
