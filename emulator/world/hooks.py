"""What the places where faults take hold share: keeping a function there, and refusing its wrong result."""

import contextlib
import reprlib
from collections.abc import Iterator
from typing import TypeVar

from ..errors import BadInput

T = TypeVar("T")


@contextlib.contextmanager
def hooked(hooks: list[T], hook: T) -> Iterator[None]:
    """Keep the hook in the list until the block ends."""
    hooks.append(hook)
    try:
        yield
    finally:
        hooks.remove(hook)


def wrong_result(hook: object, result: object, wanted: str) -> BadInput:
    """Return the error that blames a plugin's function, at its line, for what it returned."""
    code = getattr(hook, "__code__", None)
    who = f"{code.co_filename}:{code.co_firstlineno}: {code.co_name}" if code else repr(hook)
    return BadInput(f"{who} returned {reprlib.repr(result)}; it must return {wanted}")
