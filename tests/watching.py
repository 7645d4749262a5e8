"""Reading a finished run: when things happened, and what the slots did."""

from poolemu.emulator import journal
from poolemu.properties.scenarios.scenario import Configure, Run

QUICK = {
    "NEGOTIATOR_INTERVAL": "5",
    "NEGOTIATOR_CYCLE_DELAY": "1",
    "NEGOTIATOR_MIN_INTERVAL": "1",
    "SCHEDD_INTERVAL": "5",
    "SCHEDD_MIN_INTERVAL": "1",
}
STATIC = {"SLOT_TYPE_1": "cpus=1", "NUM_SLOTS_TYPE_1": "1"}


def admin(at, command, host="node1"):
    return Run(at, command, host, "root")


def configure(at, host="node1", **settings):
    return Configure(at, "", host, settings)


def times(outcome, code, job="1.0"):
    events = outcome.pool.journal.of(journal.JobEvent)
    return [int(event.at) for event in events if event.code == code and event.job == f"submit#{job}"]


def moves(outcome, slot="slot1@node1"):
    """Each state that the slot entered after second 0, with its second."""
    events = outcome.pool.journal.of(journal.SlotChanged)
    return [
        (event.state, int(event.at)) for event in events if event.slot.startswith(slot + ".") and event.at > 0
    ]


def entered(outcome, state, slot="slot1@node1"):
    return [second for new, second in moves(outcome, slot) if new == state]


def slots(outcome):
    return {ad["Name"].partition("@")[0]: ad for ad in outcome.pool.live_slots()}


def statuses(outcome):
    return {job["id"]: job["ad"]["JobStatus"] for job in outcome.to_json()["jobs"]}
