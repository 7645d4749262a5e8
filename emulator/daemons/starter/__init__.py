"""The starter runs one job on one slot.

`daemon` moves through the starter's states. It owns a `sandbox` for the job's files, a `monitor` for the
job's program, and a `link` to the shadow.
"""

from .daemon import Starter

__all__ = ["Starter"]
