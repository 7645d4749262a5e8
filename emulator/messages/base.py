"""What every message is made of."""

from typing import Literal, NamedTuple

import msgspec

Shutdown = Literal["graceful", "fast", "peaceful"]


class Message(msgspec.Struct, array_like=True, tag=True, gc=False):
    """A message's tag is its name: HTCondor's own for a command, and ours for a reply, which has none.

    A command with a `password` field is sent in the security session of that claim id, if not empty.
    """


class Address(NamedTuple):
    host: str
    service: str  # a daemon's kind, and after a # what tells one of that kind from another
