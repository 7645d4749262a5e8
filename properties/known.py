"""How real HTCondor breaks a property by design. docs/properties.md gives the evidence for each.

A checker gives a violation one of these names only when it has seen the cause that the name stands for.
"""

from typing import NamedTuple

from .scenarios.scenario import Scenario, Violation


class KnownBehaviour(NamedTuple):
    property: str
    summary: str
    mendable: bool  # whether a change to the config or to a submit file can prevent it


KNOWN = {
    "missing-account": KnownBehaviour(
        "bounded-retries", "A job whose owner has no account on a node is sent there for ever.", True
    ),
    "lease-not-renewed": KnownBehaviour(
        "lease-honoured", "Only the starter's updates renew a lease, so a short one is mostly spent.", True
    ),
    "reconnect-delayed": KnownBehaviour(
        "lease-honoured", "After a restart, JOB_START_DELAY also holds back the shadows that reconnect.", True
    ),
    "exit-not-recorded": KnownBehaviour(
        "lease-honoured", "A schedd that dies just after a job's exit was answered runs the job again.", False
    ),
    "hold-reason-lost": KnownBehaviour(
        "holds-explained", "A shadow has its job held even if it could not store the reason.", False
    ),
    "unshared-path": KnownBehaviour(
        "output-returned",
        "Without file transfer, output to a path that is not shared stays on the node.",
        True,
    ),
    "output-corrupted": KnownBehaviour(
        "output-returned", "Nothing compares the output that arrives with what the job wrote.", False
    ),
    "checkpoint-corrupted": KnownBehaviour(
        "checkpoints-kept", "A checkpoint in the spool has no checksum, so a damaged one is used.", False
    ),
    "local-end-not-stored": KnownBehaviour(
        "one-terminal-event", "A local job's end is logged before it is stored, so it may run again.", False
    ),
    "history-unwritable": KnownBehaviour(
        "no-job-lost", "A job leaves the queue even if its record cannot be written to the history.", False
    ),
}


def is_excused(violation: Violation, scenario: Scenario) -> bool:
    """Whether the violation is listed as known, and so does not fail the run.

    In a user's own pool, behaviour that the user can mend still fails it.
    """
    return bool(violation.known) and (scenario.generated or not KNOWN[violation.known].mendable)
