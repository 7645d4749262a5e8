"""The shadow looks after one running job from the submit host.

`daemon` decides what becomes of the job. It owns the accounts of the `run`, the `link` to the starter, the
`files` that it serves, the `updates` to the queue, and the `polls` of the job's policy.
"""

from .daemon import Shadow

__all__ = ["Shadow"]
