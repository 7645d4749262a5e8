"""The property that priorities follow usage, and that shares follow priorities."""

import functools
import math
from collections import Counter

from ...emulator import journal
from ...emulator.classads.ads import Ad
from ...emulator.classads.evaluation import attribute, matches, number
from ...emulator.messages import directory
from ...emulator.world.network import Sent
from ..base import Property
from ..running.troubles import BLOCKED_S, DELAYS
from .expressions import A_DAEMONS_BUG
from .matches import is_flat

_LEAST_PRIORITY = 0.5
_MOST_JUDGED = 8  # submitters and matches of one cycle, so that a large pool stays fast


class SharesFollowPriorities(Property, name="shares-follow-priorities"):
    """A user's priority follows their usage, and nobody gets more than their share while another waits."""

    def __init__(self) -> None:
        self._last: journal.CycleEnded | None = None
        self._factors: dict[str, float] = {}  # those that an administrator has set, until a cycle shows them
        self._asked: dict[int, directory.SetPriorityFactor] = {}  # by line
        self._reset = False  # an administrator may have changed more than a factor
        self._new_cycle()

    def _new_cycle(self) -> None:
        self._turns: dict[int, str] = {}  # by line
        self._first_jobs: dict[str, tuple[Ad, int]] = {}  # by submitter: the first request of its first turn
        self._grants: list[tuple[str, Ad]] = []
        self._granted: Counter[str] = Counter()

    def on_factor(self, sent: Sent[directory.SetPriorityFactor]) -> None:
        self._asked[sent.line] = sent.message

    def on_answer(self, sent: Sent[directory.Acknowledged]) -> None:
        if (asked := self._asked.pop(sent.line, None)) is None:
            self._reset |= sent.sender == "negotiator"
        elif not sent.message.error:
            self._factors[asked.submitter] = max(1, asked.factor)

    def on_query(self, sent: Sent[directory.QueryChanges]) -> None:
        self._new_cycle()

    def on_turn(self, sent: Sent[directory.Negotiate]) -> None:
        self._turns[sent.line] = sent.message.submitter

    def on_requests(self, sent: Sent[directory.ResourceRequests]) -> None:
        if (submitter := self._turns.get(sent.line)) and sent.message.requests:
            first = sent.message.requests[0]
            if submitter not in self._first_jobs and len(self._first_jobs) < _MOST_JUDGED:
                self._first_jobs[submitter] = first[2].copy(), first[1]

    def on_grant(self, sent: Sent[directory.Permission]) -> None:
        if submitter := self._turns.get(sent.line):
            self._granted[submitter] += 1
            if self._granted[submitter] <= _MOST_JUDGED and sent.message.slot.get("State") == "Unclaimed":
                self._grants.append((submitter, sent.message.slot.copy()))

    def on_cycle(self, event: journal.CycleEnded) -> None:
        manager, troubles = self.pool.manager, self.observer.troubles
        last, self._last = self._last, event
        config = manager.config("negotiator")
        since = (last or event).started_at - BLOCKED_S
        harms = DELAYS | {"clock", "negotiator", "collector", "schedd"}
        plain = config.derived(is_flat) and manager.name not in troubles.configured_at and not self._reset
        if plain and event.priorities and not troubles.find(self.pool.hosts, since, harms):
            self._judge_factors(event)
            if last is not None:
                self._judge_priorities(last, event, config.float("PRIORITY_HALFLIFE"))
            if self._grants and len(self._first_jobs) > 1 and len(self.pool.submit_hosts) == 1:
                self._judge_shares(event)
        self._new_cycle()

    def _judge_factors(self, event: journal.CycleEnded) -> None:
        for name in [name for name in self._factors if name in event.priorities]:
            self.checked()
            factor, used = self._factors.pop(name), event.priorities[name][1]
            if not math.isclose(factor, used):
                self._broken(f"The factor of {name} was set to {factor:g}, but the negotiator uses {used:g}.")

    def _judge_priorities(
        self, last: journal.CycleEnded, event: journal.CycleEnded, half_life_s: float
    ) -> None:
        """The real priority halves its distance from the usage in each PRIORITY_HALFLIFE."""
        seconds = event.started_at - last.started_at
        for name, (before, _) in list(last.priorities.items())[:_MOST_JUDGED] if half_life_s > 0 else ():
            if name not in event.priorities:
                continue
            self.checked()
            usage, now = last.usage.get(name, 0), event.priorities[name][0]
            least, most = sorted(
                max(
                    _LEAST_PRIORITY,
                    usage + (before - usage) * 0.5 ** (max(0, seconds + error_s) / half_life_s),
                )
                for error_s in (-1.1, 1.1)
            )
            if not least - 1e-9 <= now <= most + 1e-9:
                self._broken(
                    f"In {seconds:.0f} s at a usage of {usage:g}, the real priority of {name} went from "
                    f"{before:.6g} to {now:.6g}, and not to {(least + most) / 2:.6g}."
                )

    def _judge_shares(self, event: journal.CycleEnded) -> None:
        """Each share is taken at its least favourable to a complaint, whoever else was counted in the pie."""
        now, weighted = (
            self.pool.manager.time(),
            self.pool.manager.config("negotiator").bool("NEGOTIATOR_USE_SLOT_WEIGHTS"),
        )

        def weight(slot: Ad) -> float:
            return number(attribute(slot, "SlotWeight", now=now), 1) if weighted else 1

        size = functools.cache(lambda: sum(map(weight, self.pool.advertised_slots())))
        claims = {name: 1 / (real * factor) for name, (real, factor) in event.priorities.items()}
        all_claims, heaviest = sum(claims.values()), max(weight(ad) for _, ad in self._grants)
        wanting = {
            name: job
            for name, (job, wanted) in self._first_jobs.items()
            if name in claims and self._granted[name] < wanted
        }
        for rich, slot in dict(self._grants).items():  # the last slot that each was given
            for poor, job in wanting.items():
                if poor == rich or rich not in claims:
                    continue
                self.checked()
                has, over = event.usage[poor], event.usage[rich] - heaviest
                if over <= 0 or "ConcurrencyLimits" in job or self._granted[rich] > _MOST_JUDGED:
                    continue
                least_share = size() * claims[poor] / all_claims
                most_share = size() * claims[rich] / (claims[rich] + claims[poor])
                if (
                    has + weight(slot) <= least_share
                    and over >= most_share + 1e-06
                    and matches(job, slot, now)
                ):
                    self._broken(
                        f"{rich} was given {slot['Name']} beyond their share of {most_share:.3g}, "
                        f"while {poor} wanted it and has {has:g} of {least_share:.3g}."
                    )

    def _broken(self, message: str) -> None:
        self.fail(message, hosts=[self.pool.manager.name], advice=A_DAEMONS_BUG)
