"""A file's content, as a host stores it and a transfer carries it."""

import msgspec


class Content(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A file that a scenario declares has a size but no data, so a gigabyte of input costs no memory."""

    data: bytes = b""
    size: int = 0
    mode: int = 0o644

    @staticmethod
    def of(data: bytes, mode: int = 0o644) -> "Content":
        return Content(data, len(data), mode)
