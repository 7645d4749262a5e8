"""The messages that processes send to one another, and their encoding as bytes."""

import functools
import operator

import msgspec

from . import admin, claims, directory, queue
from .base import Address, Message, Shutdown

__all__ = [
    "NAMES",
    "Address",
    "Message",
    "Shutdown",
    "admin",
    "claims",
    "decode",
    "directory",
    "encode",
    "name_of",
    "queue",
]

_TYPES = Message.__subclasses__()
NAMES = tuple(str(message.__struct_config__.tag) for message in _TYPES)
_NAME_OF = dict(zip(_TYPES, NAMES, strict=True))

encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(functools.reduce(operator.or_, _TYPES)).decode


def name_of(message: Message) -> str:
    return _NAME_OF[type(message)]
