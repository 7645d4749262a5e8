"""The property that a machine's SUSPEND, CONTINUE, PREEMPT and KILL act when they are true, and only then.

An expression is judged only if all that it reads can be known from outside the startd: the config's own
attributes, the keyboard, the slot's state and times, and what stays fixed in the slot and the job.
"""

import re

from ...emulator import codes, journal
from ...emulator.classads import ads
from ...emulator.classads.ads import Ad
from ...emulator.classads.evaluation import evaluate, is_true, references
from ...emulator.config.settings import Config
from ...emulator.journal.subscriptions import only
from ...emulator.messages import claims
from ...emulator.world.network import Sent
from ...faults import FaultBegan, FaultHealed
from ..base import Property
from ..running.orders import machine_knob
from ..running.placements import Placement, RunEnded, SlotLeft, SlotView
from ..running.troubles import BLOCKED_S
from .expressions import A_DAEMONS_BUG, FIXED_IN_A_SLOT, MOVES_IN_A_RUN

_BUSY, _SUSPENDED, _VACATING = "Claimed/Busy", "Claimed/Suspended", "Preempting/Vacating"
_KNOBS = ("WANT_SUSPEND", "SUSPEND", "CONTINUE", "PREEMPT", "KILL")
_HAMPERS = ("speed", "clock", "master", "startd", "starter")


def _has_plain_policy(config: Config) -> bool:
    """Whether the machine has a policy, and the same one for every slot and job."""
    names = [name for name in config.settings if machine_knob(name.removeprefix("STARTD.")) in _KNOBS]
    per_slot = any(name.startswith("SLOT") and name.endswith("STARTD_ATTRS") for name in config.settings)
    return bool(names) and not per_slot and all(name.removeprefix("STARTD.") in _KNOBS for name in names)


def _own_attributes(config: Config) -> Ad:
    """The STARTD_ATTRS that are the same in every slot, unless a cron job could replace them."""
    found: Ad = {}
    for name in () if config.text("STARTD_CRON_JOBLIST") else config.list("STARTD_ATTRS"):
        per_slot = any(knob.startswith("SLOT") and knob.endswith(name.upper()) for knob in config.settings)
        if (text := config.raw(name)) and not per_slot:
            ads.put(found, name, ads.expr(text))
    return found


class MachinePolicyObeyed(Property, name="machine-policy-obeyed"):
    """SUSPEND, CONTINUE, PREEMPT and KILL act when true and only then, and suspension stops a program."""

    def __init__(self) -> None:
        self._configs: dict[str, Config] = {}  # by host, as it was before any change that is being made
        self._suspended: set[str] = set()  # the slots that SUSPEND has suspended, and not a user
        self._by_user: set[str] = set()  # the jobs whose present run a user has suspended
        self._holds: dict[str, tuple[Placement, SlotView, bool]] = {}  # by evicted job: what WANT_HOLD said
        self._steady_since: dict[str, float] = {}  # by host: when its config or its owner last changed

    def on_launch(self, event: journal.ProgramLaunched) -> None:
        self._configs[event.host] = self.pool.hosts[event.host].config("startd")

    def on_slot(self, event: SlotLeft) -> None:
        if (run := self.observer.placements.running.get(event.slot.name)) is not None:
            self._judge(run, event.slot)

    def on_end(self, event: RunEnded) -> None:
        if (slot := self.observer.placements.slots.get(event.run.launch.slot)) is not None:
            self._judge(event.run, slot)
        self._by_user.discard(event.run.job)

    def on_host(self, event: journal.HostChanged) -> None:
        self._judge_all(event.host)
        self._configs[event.host] = self.pool.hosts[event.host].config("startd")

    def on_fault(self, event: FaultBegan) -> None:
        self._judge_all()

    def on_healed(self, event: FaultHealed) -> None:
        self._judge_all()

    def finish(self) -> None:
        self._judge_all()

    def _judge_all(self, host: str = "") -> None:
        """Judge what has been, before something changes that the policies read."""
        placements = self.observer.placements
        for name, run in placements.running.items():
            if host in ("", run.hosts[0]) and name in placements.slots:
                self._judge(run, placements.slots[name])
        self._steady_since.update(dict.fromkeys([host] if host else self.pool.hosts, self.pool.now))

    def _ask(self, knob: str, run: Placement, slot: SlotView, ago_s: float = 0) -> bool | None:
        """Return whether the knob was true that long ago, or None if that cannot be known."""
        node, config = self.pool.hosts[slot.host], self._configs[slot.host]
        if (value := config.expr(knob)) is None or type(value) is not str:
            return None if value is None else is_true(value)
        at, offset_s = self.pool.now - ago_s, node.offset_s
        state, _, activity = slot.state.partition("/")
        known = config.derived(_own_attributes) | {
            "JobStart": int(run.activated_at + offset_s),
            "State": state,
            "Activity": activity,
            "EnteredCurrentState": int(slot.state_since + offset_s),
            "EnteredCurrentActivity": int(slot.since + offset_s),
        }
        for device in "Keyboard", "Console":
            connected = run.launch.slot_ad["SlotID"] <= config.int(f"SLOTS_CONNECTED_TO_{device.upper()}")
            if connected and ads.find(node.spec.attributes, name := f"{device}Idle") is None:
                known[name] = 0 if node.owner_loads else int(at - node.keyboard_used_at)
        view, job = run.launch.slot_ad | known, run.launch.ad
        for found in references(value, view, job):
            if found.in_target:
                if found.value is None or MOVES_IN_A_RUN.search(found.name):
                    return None
            elif found.value is None or (
                found.name not in known and not FIXED_IN_A_SLOT.fullmatch(found.name)
            ):
                return None
        return None if "random" in value.lower() else is_true(evaluate(value, view, job, at + offset_s))

    def _judge(self, run: Placement, slot: SlotView) -> None:
        now, config = self.pool.now, self._configs[slot.host]
        stopped = run.stopped_at is not None
        settled = now - max(slot.since, run.launch.at) > 2 and run.told_to_leave_at is None
        if settled and stopped != (slot.state == _SUSPENDED):
            self._broken(run, slot, f"its program is {'stopped' if stopped else 'not stopped'}")
        if settled and slot.state == _SUSPENDED:
            self._judge_queue(run, slot)
        since = max(slot.since, self._steady_since.get(slot.host, 0))
        polls = 1 + max(1, self.observer.troubles.reconfigs(slot.host, since))
        window_s = polls * config.interval("POLLING_INTERVAL") + 2
        if now - since < window_s or not config.derived(_has_plain_policy):
            return

        def all_along(knob: str, result: bool = True) -> bool:
            return all(
                self._ask(knob, run, slot, window_s * part) is result for part in (1, 0.75, 0.5, 0.25, 0)
            )

        preempted = any(machine_knob(order.what) == "PREEMPT" for order in self.observer.orders.of(run))
        due = {_VACATING: ["KILL"], _SUSPENDED: ["CONTINUE"] + ["PREEMPT"] * (not preempted)}.get(
            slot.state, []
        )
        if slot.state == _SUSPENDED and slot.name not in self._suspended:
            return
        if slot.state == _BUSY:
            due = ["SUSPEND"] if all_along("WANT_SUSPEND") else ["PREEMPT"] * all_along("WANT_SUSPEND", False)
        self.checked(bool(due))
        for knob in filter(all_along, due):
            self._broken(run, slot, f"{knob} has been true for {window_s} s, and has not acted")

    def _judge_queue(self, run: Placement, slot: SlotView) -> None:
        ad, observer = self.observer.queued(run.job), self.observer
        if (
            ad is not None
            and ad["JobStatus"] == codes.RUNNING
            and (not observer.orders.of_job(run.job))
            and not self.exempt(observer.troubles.find(run.hosts, run.activated_at - BLOCKED_S))
        ):
            self._broken(run, slot, "the queue shows the job as running")

    def on_policy(self, event: journal.PolicyFired) -> None:
        placements = self.observer.placements
        if event.name == "SUSPEND" and event.job not in self._by_user:
            self._suspended.add(event.slot)
        if event.name in _KNOBS and (run := placements.running.get(event.slot)):
            slot = placements.slots[event.slot]
            if self._configs[slot.host].derived(_has_plain_policy):
                self.checked()
                for knob in event.name, *["WANT_SUSPEND"] * (event.name == "SUSPEND"):
                    if all(self._ask(knob, run, slot, ago_s) is False for ago_s in (0, 1, -1)):
                        self._broken(run, slot, f"{event.name} acted, though {knob} is not true")

    def on_suspend(self, sent: Sent[claims.SuspendClaim]) -> None:
        """Once a user has suspended a job too, CONTINUE is no longer asked."""
        job = str(journal.JobName(sent.source, sent.label))
        self._by_user.add(job)
        self._suspended -= {run.launch.slot for run in self.observer.placements.programs.get(job, ())}

    def on_continue(self, sent: Sent[claims.ContinueClaim]) -> None:
        self._by_user.discard(str(journal.JobName(sent.source, sent.label)))

    @only(new=("Preempting/Vacating", "Preempting/Killing"))
    def on_preempting(self, event: SlotLeft) -> None:
        """WANT_HOLD is asked as a job that PREEMPT has caught begins to be evicted."""
        slot, observer = event.slot, self.observer
        if not slot.state.startswith("Claimed"):
            return
        run = observer.placements.running.get(slot.name)
        if run is None or not any(order.what == "PREEMPT" for order in observer.orders.of(run)):
            return
        config = self._configs[slot.host]
        typed = any(name.startswith("SLOT") and "WANT_HOLD" in name for name in config.settings)
        timeless = not re.search("state|activity|time|idle", config.text("WANT_HOLD"), re.I)
        if timeless and not typed and (holds := self._ask("WANT_HOLD", run, slot)) is not None:
            self._holds[run.job] = run, slot, holds

    def on_status(self, event: journal.JobStatusChanged) -> None:
        if event.new in (codes.RUNNING, codes.SUSPENDED) or (due := self._holds.pop(event.job, None)) is None:
            return
        (run, slot, holds), observer = due, self.observer
        code, subcode, _ = event.hold or (0, 0, "")
        cools = self.pool.hosts[run.hosts[1]].config("schedd").raw("SYSTEM_ON_VACATE_COOL_DOWN")
        ordered = any(order.haste != "optional" for order in observer.orders.of_job(run.job))
        if cools or ordered or event.action or "TransformOnEvict" in run.launch.ad:
            return
        self.checked()
        wanted = self._configs[slot.host].expr("WANT_HOLD_SUBCODE")
        held = code == codes.Hold.StartdHeldJob
        wrong = event.new == codes.IDLE and run.told_to_leave_at is not None if holds else held
        wrong |= held and type(wanted) is int and subcode != wanted
        if wrong and not self.exempt(observer.troubles.find(run.hosts, run.claimed_at)):
            became = codes.STATUS_NAMES[event.new].lower()
            self._broken(run, slot, f"WANT_HOLD was {holds} and it became {became}, with subcode {subcode}")

    def on_unsuspending(self, event: SlotLeft) -> None:
        slot = event.slot
        if slot.state != _SUSPENDED or slot.name not in self._suspended:
            return
        run = self.observer.placements.running.get(slot.name)
        self._suspended.remove(slot.name)
        if event.new == _BUSY and run is not None:
            plain = self._configs[slot.host].derived(_has_plain_policy)
            if plain and all(self._ask("CONTINUE", run, slot, ago_s) is False for ago_s in (0, 1, -1)):
                self._broken(run, slot, "the job was let go on, though CONTINUE is not true")

    def _broken(self, run: Placement, slot: SlotView, what: str) -> None:
        troubles = self.observer.troubles
        trouble = troubles.find([slot.host], run.claimed_at, _HAMPERS)
        if not self.exempt(trouble or troubles.config_in_doubt(slot.host, 0)):
            message = f"{slot.name} is {slot.state} with job {self.observer.name(run.job)}, but {what}."
            self.fail(message, [run.job], [slot.host], A_DAEMONS_BUG)
