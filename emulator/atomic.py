"""Writing a real file so that it is never seen half-written."""

import os
import uuid
from pathlib import Path

from .errors import BadInput


def write_atomically(path: Path, data: bytes, replace: bool = True) -> None:
    """With `replace` off, raises FileExistsError if the path is taken."""
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(data)
            (os.replace if replace else os.link)(draft, path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        if not replace and path.exists():
            raise FileExistsError(path) from error
        raise BadInput(f"{path}: cannot be written: {error.strerror}") from error
