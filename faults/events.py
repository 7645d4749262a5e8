"""What faults add to the journal. `number` tells one injection from another."""

from typing import Any

from ..emulator.journal import Event


class FaultBegan(Event):
    """The fault's step was played. It may yet come to nothing."""

    number: int
    fault: str
    fields: dict[str, Any]


class FaultTookEffect(Event):
    """This injection changed something for the first time. `what` says how, in plain words."""

    number: int
    fault: str
    what: str
    harms: tuple[str, ...] = ()  # as in `Fault`
    hosts: tuple[str, ...] = ()  # none means all
    lingers_s: float = 0  # how long its effects may outlast it
    cut_from: tuple[str, ...] = ()  # if all that it does is to cut `hosts` off from these


class MessageStruck(Event):
    """A fault was waiting for this message, which has just been sent. Only a detailed journal keeps this."""

    source: str
    sender: str
    destination: str
    receiver: str
    name: str
    routine = True


class FaultHealed(Event):
    number: int
    fault: str
