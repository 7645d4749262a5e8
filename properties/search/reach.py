"""What the examples reached: transitions, hold and eviction codes, and pairs of a fault and a slot's state.

Each thing that can be reached has a name of the form "KIND: WHAT", such as "slot: Claimed/Busy >
Claimed/Idle".
"""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from ...emulator import codes, journal
from ...emulator.codes import Hold
from ...emulator.daemons.core import events, states
from ...emulator.pool import Pool
from ...faults import FaultBegan, FaultTookEffect
from .policy_lines import POLICY, PolicyWatch

TABLES: dict[str, dict[str, dict[str, str]]] = {
    "job": {
        codes.STATUS_NAMES[old]: {codes.STATUS_NAMES[new]: cause for new, cause in moves.items()}
        for old, moves in states.JOB_MOVES.items()
    },
    "slot": states.SLOT_MOVES,
    "claim": states.CLAIM_MOVES,
    "starter": states.STARTER_MOVES,
}
CODE, PAIR = "code", "fault"
# The parts of the summary, by their key in JSON, and the kinds that each has.
PARTS = {"transitions": tuple(TABLES), "codes": (CODE,), "pairs": (PAIR,), "policy_lines": (POLICY,)}
_CODE_NAMES = {int(code): code.name for code in Hold}
_WITH_A_CODE = (codes.EVICTED, codes.JOB_HELD, codes.REMOTE_ERROR)


def transition(table: str, old: str, new: str) -> str:
    return f"{table}: {old} > {new}"


def pair(fault: str, slot_state: str) -> str:
    return f"{PAIR}: {fault} @ {slot_state}"


def state_of(target: str) -> str:
    """Return the state from which a transition starts, or in which a fault strikes, as "KIND: STATE"."""
    return f"slot: {target.partition(' @ ')[2]}" if " @ " in target else target.partition(" > ")[0]


def fault_of(target: str) -> str:
    return target.removeprefix(f"{PAIR}: ").partition(" @ ")[0] if " @ " in target else ""


def targets(faults: Iterable[str]) -> list[str]:
    """Return everything that a search with these faults could reach in any pool."""
    return [
        *(
            transition(name, old, new)
            for name, table in TABLES.items()
            for old, moves in table.items()
            for new in moves
        ),
        *(f"{CODE}: {name}" for name in _CODE_NAMES.values()),
        *(pair(fault, state) for fault in faults for state in states.SLOT_MOVES),
    ]


def by_part(counts: Mapping[str, int]) -> dict[str, dict[str, int]]:
    return {
        part: {name: count for name, count in counts.items() if name.partition(": ")[0] in kinds}
        for part, kinds in PARTS.items()
    }


class Reach:
    """Watches one run. `on_state` is told of each state that is entered, with the host and the job."""

    def __init__(self) -> None:
        self.reached: dict[str, None] = {}
        self.entered: dict[str, None] = {}  # the states, as "KIND: STATE"
        self.on_state: Callable[[str, str, str], None] = lambda state, host, job: None
        self._slots: dict[str, dict[str, str]] = {}  # by host and slot
        self._begun_in: dict[int, dict[str, list[str]]] = {}  # by a fault's number: the slots' states then

    def watch(self, pool: Pool) -> None:
        """Call before the pool starts."""
        subscribe = pool.journal.subscribe
        subscribe(journal.JobQueued, self._on_queued)
        subscribe(journal.JobStatusChanged, self._on_status)
        subscribe(journal.SlotChanged, self._on_slot)
        subscribe(events.Moved, lambda one: self._moved(one.table, one.old, one.new, one.host, one.job))
        subscribe(journal.JobEvent, self._on_event)
        subscribe(journal.JobLeft, lambda event: self._on_code(event.ad.get("VacateReasonCode")))
        subscribe(FaultBegan, lambda event: self._begun_in.update({event.number: self._slot_states()}))
        subscribe(FaultTookEffect, self._on_effect)
        subscribe(journal.DaemonExited, functools.partial(self._on_exit, pool))
        PolicyWatch(pool, self.reached.setdefault)

    def counts(self) -> Counter[str]:
        return Counter(self.reached.keys())

    def _moved(self, table: str, old: str, new: str, host: str, job: str) -> None:
        if new in TABLES[table].get(old, ()):
            self.reached[transition(table, old, new)] = None
        for state in old, new:
            self.entered[f"{table}: {state}"] = None
        self.on_state(f"{table}: {new}", host, job)

    def _on_code(self, code: object) -> None:
        if code in _CODE_NAMES:
            self.reached[f"{CODE}: {_CODE_NAMES[code]}"] = None

    def _on_queued(self, event: journal.JobQueued) -> None:
        self._on_code(event.ad.get("HoldReasonCode"))
        status = codes.STATUS_NAMES[event.ad["JobStatus"]]
        self._moved("job", status, status, journal.JobName.parse(event.job).host, event.job)

    def _on_status(self, event: journal.JobStatusChanged) -> None:
        self._on_code(event.hold and event.hold[0])
        old, new = codes.STATUS_NAMES[event.old], codes.STATUS_NAMES[event.new]
        self._moved("job", old, new, journal.JobName.parse(event.job).host, event.job)

    def _on_event(self, event: journal.JobEvent) -> None:
        if event.code in _WITH_A_CODE:
            self._on_code(event.data.get("code") or None)

    def _on_exit(self, pool: Pool, event: journal.DaemonExited) -> None:
        """A start that the startd refuses has its code in the job's ad, and in no event."""
        if event.daemon == "shadow" and (ad := (pool.queue(pool.hosts[event.host]) or {}).get(event.label)):
            self._on_code(ad.get("VacateReasonCode"))

    def _on_slot(self, event: journal.SlotChanged) -> None:
        slots = self._slots.setdefault(event.host, {})
        # A new dynamic slot is Unclaimed, and any other new slot is its owner's.
        old = slots.pop(event.slot, "Unclaimed/Idle" if "_" in event.slot.partition("@")[0] else "Owner/Idle")
        if event.state != states.DELETED:
            slots[event.slot] = event.state
        elif "_" not in event.slot.partition("@")[0]:
            return  # its startd has gone
        self._moved("slot", old, event.state, event.host, event.job)

    def _slot_states(self) -> dict[str, list[str]]:
        return {host: list(slots.values()) for host, slots in self._slots.items() if slots}

    def _on_effect(self, event: FaultTookEffect) -> None:
        """A fault on machines meets their slots. A fault on any other host meets every slot."""
        for by_host in self._begun_in.pop(event.number, {}), self._slot_states():
            for host in [host for host in event.hosts if host in by_host] or by_host:
                self.reached.update(dict.fromkeys(pair(event.fault, state) for state in by_host[host]))
