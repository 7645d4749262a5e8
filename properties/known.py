"""How real HTCondor breaks a property by design. docs/properties.md gives the evidence for each.

A checker names a kind only when it has seen that kind's own cause.
"""

from typing import NamedTuple

from .scenarios.scenario import Scenario, Violation


class Kind(NamedTuple):
    property: str
    summary: str
    mendable: bool  # by a pool's config or a submit file


KNOWN = {
    "missing-account": Kind(
        "bounded-retries", "A job whose owner has no account on a node is sent there for ever.", True
    ),
    "lease-not-renewed": Kind(
        "lease-honoured", "Only the starter's updates renew a lease, so a short one is mostly spent.", True
    ),
    "exit-not-recorded": Kind(
        "lease-honoured", "A schedd that dies just after a job's exit was answered runs the job again.", False
    ),
    "hold-reason-lost": Kind(
        "holds-explained", "A shadow has its job held even if it could not store the reason.", False
    ),
    "unshared-path": Kind(
        "output-returned",
        "Without file transfer, output to a path that is not shared stays on the node.",
        True,
    ),
    "history-unwritable": Kind(
        "no-job-lost", "A job leaves the queue even if its record cannot be written to the history.", False
    ),
}


def is_excused(violation: Violation, scenario: Scenario) -> bool:
    """Whether it is listed as known. What users can mend in their own pool is a violation there."""
    return bool(violation.known) and (scenario.generated or not KNOWN[violation.known].mendable)
