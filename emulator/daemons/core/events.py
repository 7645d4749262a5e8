"""The journal's events about draining, about what a daemon is told and why it stops, and about moves."""

from ...journal import Event
from ...messages import Message, Shutdown
from ...messages.claims import DrainSpeed, OnCompletion


class DrainBegan(Event):
    """A startd accepted a request to drain. `asker` is "defrag", "master" or "tool", on the host `peer`."""

    host: str
    peer: str
    asker: str
    how: DrainSpeed
    on_completion: OnCompletion


class DrainEnded(Event):
    """The drain is complete, or it was cancelled before that. There is no such event if the startd died."""

    host: str
    completed: bool


class DefragPolled(Event):
    """What a defrag daemon counted at a poll, just before it drained any machine."""

    host: str
    draining: int
    whole: int
    candidates: int  # machines that it may drain; not counted if there is a `limit`
    limit: str  # the knob that stops this poll from draining, if one does


class PolicyFatal(Event):
    """A policy that must be true or false was neither, so the startd is about to die."""

    host: str
    name: str
    origin: str
    expression: str
    missing: list[str]  # the attributes that no ad defined
    job: str = ""


class ShutdownPolicyFired(Event):
    """A knob made a daemon stop itself, or with STARTD_NOCLAIM_SHUTDOWN its master."""

    host: str
    daemon: str
    knob: str


class RestartScheduled(Event):
    """A master will start a daemon again, which has just exited."""

    host: str
    daemon: str
    delay_s: float


class Moved(Event):
    """A starter or a schedd's claim went to another state of its table. `host` is the execute host."""

    table: str  # "starter" or "claim"
    old: str
    new: str
    host: str
    job: str
    transient = True


class CommandTaken(Event):
    """A daemon is about to act on a command. Only the kinds of daemon in `Journal.follows` say so."""

    host: str
    daemon: str
    label: str
    message: Message
    peer: str
    line: int
    transient = True


class ConfigRead(Event):
    """A running daemon has read its host's config again."""

    host: str
    daemon: str
    transient = True


class ShutdownBegan(Event):
    """A daemon begins to shut down: `signalled` by another daemon, or else of its own accord."""

    host: str
    daemon: str
    how: Shutdown
    signalled: bool
    transient = True
