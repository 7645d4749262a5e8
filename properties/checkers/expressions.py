"""What an outsider can read from an ad as a daemon did, though it has only an older copy."""

import re

from ...emulator.classads.ads import Ad, Value
from ...emulator.classads.evaluation import NO_AD, evaluate, number, reads_clock, references

# What a shadow or a starter changes in its copy of a job's ad, while the queue's copy stays behind.
MOVES_IN_A_RUN = re.compile(
    r"Size|Usage|Cpu$|Cumulative|WallClock|NumJobStarts|Executing|Bytes|Suspension|Reconnect|Exit|Lease"
    r"|Checkpoint|Ckpt|Committed|Transfer|Vacate|Completions|Activation|JobState|_RAW",
    re.I,
)
# What stays the same in a slot's ad for as long as a job runs there.
FIXED_IN_A_SLOT = re.compile(
    r"Name|Machine|Slot(Type)?ID|SlotType|DynamicSlot|(Total(Slot)?)?(Cpus|Memory|GPUs)|Arch|OpSys\w*",
    re.I,
)
# What to do about a broken promise of the daemons, which no config causes.
A_DAEMONS_BUG = "HTCondor does not do this. Unless a quirk or a plugin is at work, report it with the trace."


def fixed_seconds(value: Value | None, my: Ad, target: Ad = NO_AD, my_is_job: bool = False) -> float | None:
    """Return the number that an expression gives throughout a run, or None if it may change."""
    if value is None or reads_clock(value, my, target):
        return None
    for found in references(value, my, target):
        if found.in_target == my_is_job:
            if not FIXED_IN_A_SLOT.fullmatch(found.name):
                return None
        elif found.value is None or MOVES_IN_A_RUN.search(found.name):
            return None
    return number(evaluate(value, my, target))


def claimant(slot: Ad) -> str:
    """Return the submitter who is charged for a slot's present claim, or "" if it has none."""
    return str(slot.get("AccountingGroup") or slot.get("RemoteUser", ""))
