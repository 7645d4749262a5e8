"""The base class of all messages, and the address of a process."""

from typing import Literal, NamedTuple

import msgspec

Shutdown = Literal["graceful", "fast", "peaceful"]


class Message(msgspec.Struct, array_like=True, tag=True, gc=False):
    """A message's tag is its name. A command has HTCondor's name, and a reply has one of poolemu's.

    If a command has a `password` field that is not empty, it is sent in the security session of that
    claim id.
    """

    def complaint(self) -> str:
        """Return the refusal or failure that the message reports, or an empty string."""
        if refusal := getattr(self, "refusal", None):
            return f"refused: {refusal.text}"
        if failure := getattr(self, "failure", None):
            return f"failed: {failure.text}"
        return f"failed: {error}" if (error := getattr(self, "error", "")) else ""


class Address(NamedTuple):
    host: str
    service: str  # the kind of daemon, as in "schedd", or the kind and a label, as in "starter#slot1"
