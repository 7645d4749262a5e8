"""The data that the page's scripts draw. It is gathered in one pass over the journal."""

from collections.abc import Callable, Iterator
from typing import Any

from ...emulator import journal
from ...emulator.daemons.negotiator.events import GroupsShared
from ...faults import FAULTS
from ...faults.events import FaultBegan, FaultHealed, FaultTookEffect, MessageStruck
from ...properties.running.meter import WorkWasted
from ...properties.running.outcome import Outcome
from ...properties.scenarios.scenario import Configure, Run, Violation
from ..record import Record
from ..wording import describe_step, fate, listing, short
from .exchanges import Exchanges
from .labels import Words, short_hosts
from .levels import Levels
from .rows import Lanes, with_room

_MOST_NODES, _MOST_STEPS = 3, 500
# The bars of so many jobs more than fill the chart of slots, so a larger run needs only some hosts' slots.
_JOBS_FOR_ALL_SLOTS = 15_000


class Timeline:
    """The page is about the `violation`, if there is one, and the `job` that the account follows."""

    def __init__(self, record: Record, violation: Violation | None, job: str) -> None:
        self._record, self._violation, self._job = record, violation, job
        self._end, self._words = record.outcome.seconds, Words()
        self._labels = short_hosts(record.pool.hosts)
        self._hosts, self._focus = self._hosts_concerned(), self._moment_of_interest()
        self._blamed = _blamed(record.outcome)
        every_nth = max(1, len(record.jobs) // _JOBS_FOR_ALL_SLOTS)
        sample = {*self._hosts, *list(record.pool.hosts)[::every_nth]}
        levels = self._levels = Levels()
        lanes = self._lanes = Lanes(levels, len(record.jobs), {job, *self._blamed}, sample)
        parties = {name: self._labels[name] for name in self._hosts}
        talk = self._talk = Exchanges(parties, self._focus, record.pool.journal.messages_until)
        readers: dict[type, tuple[Callable[[Any], None], ...]] = {
            journal.JobQueued: (lanes.queued,),
            journal.JobStatusChanged: (lanes.changed,),
            journal.JobLeft: (lanes.left,),
            journal.JobEvent: (lanes.logged,),
            journal.ProgramStarted: (lanes.started,),
            journal.ProgramExited: (lanes.exited,),
            WorkWasted: (lanes.wasted,),
            journal.SlotChanged: (lanes.slot_changed, levels.slot_changed),
            journal.SlotsDivided: (levels.divided,),
            GroupsShared: (levels.shared,),
            journal.MessageSent: (talk.sent,),
            MessageStruck: (talk.struck,),
            journal.CommandReceived: (talk.received,),
            journal.ReplyMissed: (talk.missed,),
        }
        for kind in (
            FaultTookEffect,
            FaultHealed,
            journal.DaemonExited,
            journal.HostChanged,
            journal.CommandRun,
        ):
            readers[kind] = (talk.notice,)
        for event in record.pool.journal.events:
            for read in readers.get(type(event), ()):
                read(event)
        self.waits_s = list(lanes.waits_s(self._end))

    def data(self) -> dict[str, Any]:
        record, violation = self._record, self._violation
        steps = [step for step in record.scenario.steps if isinstance(step, Run | Configure)]
        return {
            "end": self._end,
            "focus": self._focus,
            "violation": violation and {"at": round(violation.at, 3), "label": violation.property},
            "jobs": list(self._jobs()),
            "slots": list(self._slots()),
            "totals": {"jobs": len(record.jobs), "slots": len(self._lanes.slot_names), "steps": len(steps)},
            "faults": list(self._faults()),
            "steps": [
                {"start": step.at, "label": describe_step(step).split()[0], "what": describe_step(step)}
                for step in steps[:_MOST_STEPS]
            ],
            "levels": self._levels.charts(self._end),
            "messages": self._talk.data(self._end, self._words),
            "hosts": listing(self._hosts, 8) if len(self._hosts) < len(record.pool.hosts) else "",
            "words": list(self._words),
        }

    def _jobs(self) -> Iterator[list[Any]]:
        """Yield each job's label, its description, the properties that it broke, its bars and its marks."""
        record, lanes, words = self._record, self._lanes.jobs, self._words
        blamed = self._blamed
        troubled = (job for job, lane in lanes.items() if lane.troubled())
        for job in with_room(lanes, [self._job], blamed, troubled):
            host, number = journal.JobName.parse(job)
            label = number if record.label(job) == number else f"{self._labels[host]}#{number}"
            about = f"of {lanes[job].user}, in the end {fate(record.jobs[job])}"
            broke = words[listing(blamed.get(job, ()))]
            yield [label, words[about], broke, *lanes[job].data(self._end, words)]

    def _slots(self) -> Iterator[list[Any]]:
        """Yield each slot's row, in the same form as a job's. Its description is a shortened host's name."""
        order = {name: number for number, name in enumerate(self._record.pool.hosts)}
        lanes = dict(sorted(self._lanes.slots.items(), key=lambda item: order[item[0][0]]))
        words = self._words
        for host, slot in with_room(lanes, (key for key in lanes if key[0] in self._hosts)):
            whole = self._labels[host] == host
            label = short(slot) if whole else f"{slot.partition('@')[0]}@{self._labels[host]}"
            about = "" if whole else f"on {host}"
            yield [label, words[about], words[""], *lanes[host, slot].data(self._end, words)]

    def _faults(self) -> Iterator[dict[str, Any]]:
        """Yield the faults. A lasting one is a band, and any other is a line where it struck."""
        record = self._record
        healed = {event.number: event.at for event in record.of(FaultHealed)}
        effects = {event.number: event for event in record.of(FaultTookEffect)}
        for event in record.of(FaultBegan):
            effect = effects.get(event.number)
            start = end = effect.at if effect else event.at
            if effect and FAULTS[event.fault].lasting:
                # A fault that waits for one message has done nothing until that is sent.
                start = start if "nth" in FAULTS[event.fault].__dataclass_fields__ else event.at
                end = healed.get(event.number, self._end)
            label, what = (
                (event.fault, effect.what) if effect else (f"{event.fault} (no effect)", "it came to nothing")
            )
            yield {"start": round(start, 3), "end": round(end, 3), "label": label, "what": what}

    def _moment_of_interest(self) -> float:
        """The diagram opens at the job's last event, since a violation may be found long after that."""
        until = self._violation.at if self._violation else self._end
        story = [e.at for e in self._record.by_job[self._job] if e.at <= until and type(e) is not WorkWasted]
        return story[-1] if self._job and story else until if self._violation else 0

    def _hosts_concerned(self) -> list[str]:
        """Return the hosts for the diagram: the servers, and the few nodes nearest to the violation."""
        record, violation, job = self._record, self._violation, self._job
        nodes = [
            *(violation.hosts if violation else ()),
            *(node.name for _, node in record.visits(job) if job),
        ]
        nodes += (host for event in record.of(MessageStruck) for host in (event.source, event.destination))
        nodes += (host for event in record.of(FaultTookEffect) for host in event.hosts)
        servers = dict.fromkeys(host.name for host in (record.pool.manager, *record.pool.submit_hosts))
        others = [name for name in dict.fromkeys([*nodes, *record.pool.hosts]) if name not in servers]
        return [*servers, *[name for name in others if name in self._labels][:_MOST_NODES]]


def _blamed(outcome: Outcome) -> dict[str, list[str]]:
    """Return by job the properties that it broke."""
    broken = [(found.property, found.jobs) for found in outcome.violations]
    broken += [(name, tuple(outcome.unlisted.get(name, ()))) for name in dict(broken)]
    broken += [(f"{found.property}, as is known", found.jobs) for found in outcome.known]
    blamed: dict[str, list[str]] = {}
    for name, jobs in broken:
        for job in jobs:
            blamed.setdefault(job, []).append(name)
    return blamed
