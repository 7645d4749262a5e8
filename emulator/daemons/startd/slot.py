"""One slot's state and activity, and the policy that moves it.

The startd evaluates a slot's policy at once when the slot enters Retiring or Idle, and otherwise at each
POLLING_INTERVAL. A machine with no claim evaluates it only at each UPDATE_INTERVAL. The emulator skips the
polls at which the result cannot have changed.
"""

from __future__ import annotations

import functools
import math
from typing import Any, Protocol

from ... import journal
from ...classads import ads
from ...classads.ads import Ad
from ...classads.evaluation import NO_AD, attribute, is_true, number, reads_clock, references
from ...classads.foresight import quiet_steps
from ...codes import Hold
from ...messages.claims import Reason
from ...world.timers import NO_TIMER
from ..core import states
from .advert import CALENDAR, Advert
from .claim import Activation, Claim
from .layout import Resources
from .machine import Machine
from .policy import Policy
from .rules import REQUIREMENTS, Rules

OWNER, UNCLAIMED, MATCHED = "Owner/Idle", "Unclaimed/Idle", "Matched/Idle"
IDLE, BUSY, SUSPENDED = "Claimed/Idle", "Claimed/Busy", "Claimed/Suspended"
RETIRING, CLEANING = "Claimed/Retiring", "Claimed/Cleaning"
VACATING, KILLING = "Preempting/Vacating", "Preempting/Killing"
DRAINING, DRAINED = "Drained/Retiring", "Drained/Idle"
CLAIMED = (IDLE, BUSY, SUSPENDED, RETIRING, CLEANING)
_ASKED_IN = {
    BUSY: ("WANT_SUSPEND", "SUSPEND", "PREEMPT"),
    RETIRING: ("WANT_SUSPEND", "SUSPEND", "PREEMPT"),
    SUSPENDED: ("CONTINUE", "PREEMPT"),
    VACATING: ("KILL",),
    **dict.fromkeys((OWNER, UNCLAIMED, IDLE), ("IS_OWNER",)),
}
_ACTIVATION_DELAY = "MAX_DRAINING_ACTIVATION_DELAY"
_HELD = "The startd put this job on hold."
_PREEMPTED = Reason("PREEMPT expression evaluated to True", Hold.StartdPreemptExpression)


@functools.cache
def _halves(state: str) -> list[str]:
    return state.split("/")


class SlotListener(Protocol):
    """The startd, as a slot sees it. It does whatever concerns more than one slot."""

    def slot_changed(self, slot: Slot) -> None: ...
    def slot_returned_to_owner(self, slot: Slot) -> None: ...
    def dynamic_slot_freed(self, slot: Slot) -> None: ...
    def slot_drained(self, slot: Slot) -> None: ...
    def claim_ended(self, slot: Slot) -> None: ...
    def drain_left_s(self) -> float: ...


class Slot:
    def __init__(
        self,
        machine: Machine,
        listener: SlotListener,
        label: str,
        rules: Rules,
        identity: Ad,
        resources: Resources,
        parent: Slot | None,
    ) -> None:
        self.machine, self.listener, self._startd = machine, listener, machine.startd
        self.label, self.rules, self.resources, self.parent = label, rules, resources, parent
        self.name = f"{label}@{machine.host.fqdn}"
        self.partitionable = "PartitionableSlot" in identity
        self.advert = Advert(
            machine.host, machine.ad, machine.gauges, rules, {**identity, "Name": self.name}, resources
        )
        self.ad, self.policy = self.advert.ad, Policy(machine.host, self.advert)
        self.state = OWNER if parent is None else UNCLAIMED
        self.offer = ""  # the claim id that the next claim must name
        self.claim: Claim | None = None
        self.preemptor: Claim | None = None
        self.activation: Activation | None = None
        self.match_timer = self._poll = NO_TIMER
        self._show_state(True)

    def published(self) -> Ad:
        """The ad as the startd would send it now."""
        self.advert.use()
        self.ad["RetirementTimeRemaining"] = int(min(self.retirement_left_s(), 2**31 - 1))
        self.ad.update(self.machine.drain_costs)
        return self.advert.refresh(self.activation)

    def changed(self) -> None:
        """Have the collector told of this slot's ad soon."""
        self.listener.slot_changed(self)

    # Asking the policy

    def view(self) -> Ad:
        return self.advert.view(self.activation)

    def _job_ad(self) -> Ad:
        return NO_AD if self.claim is None else (self.activation or self.claim).ad

    def _ask(self, knob: str) -> Any:
        return self.policy.ask(knob, self.activation, self._job_ad())

    def _fires(self, knob: str) -> bool:
        return self.policy.fires(knob, self.activation, self._job_ad())

    def is_owners(self, job: Ad = NO_AD) -> bool:
        """Whether IS_OWNER is true. It sees a job's ad only while a claim waits for its first job."""
        return is_true(self.policy.ask("IS_OWNER", None, job))

    def retirement_left_s(self) -> float:
        return 0 if self.activation is None else self.policy.retirement_left_s(self.activation)

    def _retirement_slack_s(self) -> float:
        """The seconds until the job must begin to vacate.

        In a graceful drain, a job that START admits may stay until the last job's retirement ends.
        """
        job, draining = self.activation, self.machine.drain is not None
        if job is None or self.claim is None:
            return self.listener.drain_left_s() if draining else 0
        left_s = self.policy.retirement_left_s(job)
        if draining and left_s > 0:
            admitted = is_true(attribute(self.view(), "Start", job.ad, self._startd.time()))
            if admitted or self.claim.accepted_while_draining:
                left_s = self.listener.drain_left_s()
        return left_s - self.policy.max_vacate_s(job) if left_s > 0 else 0

    def in_retirement(self) -> bool:
        if self.preemptor is not None or self.machine.drain is not None:
            return True
        return self.activation is not None and not self.activation.may_unretire

    def worklife_left_s(self) -> float:
        worklife_s = number(self.policy.ask("CLAIM_WORKLIFE", self.activation, NO_AD), -1)
        if self.claim is None or not self.claim.activations or worklife_s < 0:
            return math.inf
        return worklife_s + 1 - (self._startd.now - self.claim.began_at)

    def evaluate(self) -> None:
        state = self.state
        if state in (OWNER, UNCLAIMED):
            self._evaluate_free()
        elif state == IDLE:
            self._evaluate_idle()
        elif state in (BUSY, RETIRING, SUSPENDED):
            self._evaluate_job()
        elif state == VACATING:
            if self._fires("KILL"):
                self.move(KILLING, "KILL is TRUE")
        elif state in (DRAINING, DRAINED) and self.machine.drain is None:
            self.move(OWNER, "slot is no longer draining.")

    def _evaluate_free(self) -> None:
        if self.parent is not None:
            self.listener.dynamic_slot_freed(self)
        elif self.machine.drain is not None:
            self.move(DRAINING, "entering Drained state")
        elif self.state == OWNER and not self.is_owners():
            self.move(UNCLAIMED, "IS_OWNER is false")
        elif self.state == UNCLAIMED and self._fires("IS_OWNER"):
            self.move(OWNER, "IS_OWNER is TRUE")

    def _evaluate_idle(self) -> None:
        claim, startd = self.claim, self._startd
        assert claim is not None
        if self.in_retirement() and self._retirement_slack_s() <= 0:
            self.preempt("claim retirement ended/expired.")
        elif self.preemptor is not None:
            self.preempt("preempting idle claim")
        elif self.policy.fires("IS_OWNER", None, NO_AD if claim.activations else claim.ad):
            self.preempt("IS_OWNER is true")
        elif self.worklife_left_s() <= 0:
            self.preempt("idle claim shutting down due to CLAIM_WORKLIFE")
        elif self.machine.drain and startd.now - claim.began_at >= startd.config.int(_ACTIVATION_DELAY):
            self.preempt("idle claim shutting down due to draining of this slot")

    def _evaluate_job(self) -> None:
        state, job = self.state, self.activation
        assert job is not None
        if self.in_retirement() and self._retirement_slack_s() <= 0:
            activity = self._preempting_activity()
            if not job.preempt_was_true and self._fires("PREEMPT"):
                job.preempt_was_true = True  # too late for WANT_VACATE, but not for WANT_HOLD
            self.move(activity, "claim retirement ended/expired.")
            return
        suspends = is_true(self._ask("WANT_SUSPEND"))
        if not job.preempt_was_true and (state == SUSPENDED or not suspends) and self._fires("PREEMPT"):
            job.preempt_was_true = True
            self.retire(_PREEMPTED, "PREEMPT is TRUE.")
        elif state == RETIRING and not self.in_retirement():
            job.reason = None
            self.move(BUSY, "unretiring because no preempting claim exists")
        elif state != SUSPENDED and suspends and self._fires("SUSPEND"):
            self.move(SUSPENDED, "SUSPEND is TRUE.")
        elif state == SUSPENDED and not job.suspended_by_command and is_true(self._ask("CONTINUE")):
            self.move(RETIRING if self.in_retirement() else BUSY, "CONTINUE is TRUE.")
        elif state == BUSY and self.preemptor is not None and self.claim is not None:
            if self.preemptor.rank > self.claim.rank:
                job.reason = Reason("Preempted for a higher Ranked job", Hold.StartdPreemptingClaimRank)
            else:
                job.reason = Reason("Preempted for a Priority user", Hold.StartdPreemptingClaimUserPrio)
            self.move(RETIRING, "retiring due to preempting claim")

    # Polling

    def watch(self) -> None:
        """Evaluate the policy at the next poll, unless it cannot move the slot from its present state."""
        self._poll.cancel()
        state = self.state
        if state in (OWNER, UNCLAIMED):
            matters = self.rules.watches_owner and self.machine.claimed > 0
        else:
            matters = state in _ASKED_IN and (
                state != BUSY or self.rules.watches_jobs or self.in_retirement()
            )
        if matters:
            self._poll = self._startd.after(self.machine.until_poll_s(), self._on_poll)

    def _on_poll(self) -> None:
        state = self.state
        if state in (OWNER, UNCLAIMED) and not self.machine.claimed:
            return
        self.evaluate()
        if self.state == state and not self._poll.pending and (steps := self._quiet_polls()):
            self._poll = self._startd.after(self.machine.until_poll_s(steps), self._on_poll)

    def _quiet_polls(self) -> int | None:
        """How many polls ahead the policy may first give another result, or None if it never will."""
        machine, view, job = self.machine, self.view(), self._job_ad()
        step_s, now = (
            self._startd.config.interval("POLLING_INTERVAL"),
            self._startd.now + machine.host.offset_s,
        )
        values = self.rules.values(*_ASKED_IN[self.state])
        limits_s = [self.worklife_left_s() if self.state == IDLE else math.inf]
        if any(found.name.lower() in CALENDAR for value in values for found in references(value, view, job)):
            limits_s.append(60 - now % 60)
        if self.rules.reads_gauges:
            limits_s.append(machine.gauges.steady_for_s(self._startd.now))
        if self.state in CLAIMED and self.in_retirement():
            terms = [
                (view["MaxJobRetirementTime"], view, job),
                (job.get("MaxJobRetirementTime", 0), job, view),
            ]
            steady = self.state != IDLE and not any(reads_clock(*term) for term in terms)
            values += [view["Start"]] if machine.drain is not None else []
            limits_s.append(self._retirement_slack_s() - 1 if steady else 0)
            limits_s.append(self.retirement_left_s() - 1)  # in a drain, this may end before the others' does
        steps = min(min(limits_s) / step_s, quiet_steps(values, view, job, now, step_s) or math.inf)
        return None if steps == math.inf else max(1, int(steps))

    # Moving

    def _show_state(self, new_state: bool) -> None:
        ad, now = self.ad, self._startd.time()
        ad["State"], ad["Activity"] = _halves(self.state)
        ad["EnteredCurrentActivity"] = now
        if new_state:
            ad["EnteredCurrentState"] = now
        self.show_availability()

    def show_availability(self, despite_match: bool = False) -> None:
        drain, matched = self.machine.drain, self.state == MATCHED and not despite_match
        if self.machine.stopping or matched or self.state in (VACATING, KILLING, DRAINED):
            self.ad["Requirements"] = False
        else:
            self.ad["Requirements"] = False if drain is not None and drain.start is None else REQUIREMENTS
        self.changed()

    def move(self, new: str, why: str) -> None:
        old, machine, job = self.state, self.machine, self.activation
        if new == old:
            return
        states.check_move(states.SLOT_MOVES, self.name, old, new)
        self.state = new
        machine.host.journal.add(
            journal.SlotChanged(
                self._startd.now, machine.host.name, self.name, new, why, job.job if job else ""
            )
        )
        self.watch()
        if new == states.DELETED:
            return
        self._show_state(old.partition("/")[0] != new.partition("/")[0])
        if job is not None:
            job.count_time(self._startd.now, running=new != SUSPENDED)
            if SUSPENDED in (old, new):
                job.starter.signal("suspend", new == SUSPENDED)
                job.reported["JobState"] = "Suspended" if new == SUSPENDED else "Running"
        if new in (VACATING, KILLING):
            self._evict(soft=new == VACATING)
        elif new == RETIRING and job is None:
            self.preempt(why)
        elif new == OWNER:
            self.match_timer.cancel()
            self.listener.slot_returned_to_owner(self)
            if not self.is_owners():
                self.move(UNCLAIMED, "IS_OWNER is false")
            else:
                self.evaluate()
        elif new == DRAINING:
            self.listener.slot_drained(self)
        elif new in (RETIRING, IDLE, UNCLAIMED) and not (new == IDLE and old not in CLAIMED):
            self.evaluate()

    def preempt(self, why: str) -> None:
        self.move(self._preempting_activity(), why)

    def _preempting_activity(self) -> str:
        """WANT_VACATE is asked only of a job for which PREEMPT was true."""
        asked = self.activation is not None and self.activation.preempt_was_true
        return KILLING if asked and not is_true(self._ask("WANT_VACATE")) else VACATING

    def retire(self, reason: Reason, why: str, reversible: bool = False) -> None:
        """End the claim, but let the job have its retirement time."""
        if job := self.activation:
            job.reason = reason
            job.may_unretire &= reversible
            job.peaceful = self.machine.stopping == "peaceful"
        if self.state == MATCHED:
            self.move(OWNER, why)
        elif self.state == RETIRING:
            self.evaluate()
        elif self.state in CLAIMED and self.state != CLEANING:
            self.move(RETIRING, why)

    def end_claim(self, reason: Reason | None, why: str, soft: bool) -> None:
        """End the claim now, with no retirement time."""
        if job := self.activation:
            job.reason = reason or job.reason
        if self.state == MATCHED:
            self.move(OWNER, why)
        elif self.state == CLEANING and self.claim is not None:
            self.claim.ends_after_cleaning = True
            self.stop_starter(soft)
        elif self.claim is not None and self.state != KILLING:
            self.move(VACATING if soft else KILLING, why)

    def _evict(self, soft: bool) -> None:
        job = self.activation
        if job is None:
            self.listener.claim_ended(self)
            return
        if job.preempt_was_true and self._fires("WANT_HOLD"):
            text = self._ask("WANT_HOLD_REASON")
            if not (isinstance(text, str) and text):
                rule = f"WANT_HOLD = {ads.pretty(self.rules.values('WANT_HOLD')[0])}"
                text = f"{_HELD}  (At preemption time, WANT_HOLD evaluated to true: {rule})"
            job.reason = Reason(text, Hold.StartdHeldJob, int(number(self._ask("WANT_HOLD_SUBCODE"))))
        self.stop_starter(soft)

    def stop_starter(self, soft: bool) -> None:
        """Tell the starter to stop its job.

        A soft stop turns hard after the vacate time, and KILLING_TIMEOUT after that the starter is killed.
        """
        job = self.activation
        if job is None or job.killed:
            return
        job.starter.signal("vacate", soft, job.reason)
        if not soft:
            job.killed = True
            job.timer.cancel()
            job.timer = self._startd.after(self._startd.config.int("KILLING_TIMEOUT"), job.starter.kill)
        elif not job.timer.pending:
            job.timer = self._startd.after(self.policy.max_vacate_s(job), self.stop_starter, False)
