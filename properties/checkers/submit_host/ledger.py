"""The property that a job's ad keeps a true record of its holds, starts, evictions and use, run after run."""

import math
from collections import Counter
from collections.abc import Iterator

import attrs

from ....emulator import codes, journal
from ....emulator.classads import ads
from ....emulator.classads.ads import Ad
from ....emulator.classads.evaluation import attribute, number
from ....emulator.codes import HELD, IDLE, REMOVED, RUNNING, Hold
from ....emulator.config.settings import Config
from ....emulator.journal import JobName
from ....emulator.messages import claims, queue
from ....emulator.world.network import Sent
from ...base import Property
from .common import HOLDUPS, broken, config_of, needs_a_slot, shadowed_job

_HOLD = "HoldReasonCode", "HoldReasonSubCode", "HoldReason"
_OF_A_CLAIM = "ClaimId", "RemoteHost", "RemoteSlotID", "StartdIpAddr", "WallClockCheckpoint"
_SUMS = "RemoteWallClockTime", "CumulativeSlotTime", "NumShadowStarts", "JobRunCount", "NumJobMatches"


@attrs.define
class _Record:
    queued_at: float
    last: Ad  # the ad at the job's last change of status
    holds: Counter[str] = attrs.Factory(Counter)  # by reason
    vacates: Counter[str] = attrs.Factory(Counter)
    sums: Counter[str] = attrs.Factory(Counter)  # what each of _SUMS should be; slot time in ms
    born: int | None = None  # its ShadowBday, while its present run is yet to be added
    lost_s: float = 0  # how long the run had lasted when its schedd last died
    aborted_at: float | None = None
    unsure: bool = False  # something happened that was not seen from outside


def _reason(code: int) -> str:
    return Hold(code).name if code in list(Hold) else Hold.Unspecified.name


def _machine_attrs(before: Ad, ad: Ad, slot: Ad, config: Config, now: int) -> Iterator[tuple[str, object]]:
    names = [
        *config.list("SYSTEM_JOB_MACHINE_ATTRS"),
        *str(ad.get("JobMachineAttrs", "")).replace(",", " ").split(),
    ]
    length = number(
        ad.get("JobMachineAttrsHistoryLength"), config.int("SYSTEM_JOB_MACHINE_ATTRS_HISTORY_LENGTH")
    )
    for name in names if length > 0 else ():
        if isinstance(value := attribute(slot, name, before, now), str | int | float):
            yield f"MachineAttr{name}0", value
        for age in range(1, min(int(length), 10) + 1):
            yield (
                f"MachineAttr{name}{age}",
                before.get(f"MachineAttr{name}{age - 1}") if age < length else None,
            )


class AdFollowsJob(Property, name="ad-follows-job", small=True):
    """A job's ad records each hold, release, start and eviction, and its sums outlast a restart."""

    def __init__(self) -> None:
        self._records: dict[str, _Record] = {}
        self._requests: dict[int, str] = {}  # claim ids, by line
        self._slots: dict[str, Ad] = {}  # by claim id
        self._begun: dict[str, list[str]] = {}  # by host: the held jobs that a user is about to hold again
        self._edited: set[str] = set()  # attributes, in lower case

    def on_queued(self, event: journal.JobQueued) -> None:
        record = self._records[event.job] = _Record(event.at, event.ad)
        record.unsure = any(event.ad.get(name) for name in (*_SUMS, "NumVacates", "JobStartDate"))
        if event.ad["JobStatus"] == HELD and event.ad.get("HoldReasonCode") != Hold.SpoolingInput:
            record.holds[Hold.SubmittedOnHold.name] = 1
        if record.holds.total() != number(event.ad.get("NumHolds")) and not record.holds:
            record.unsure = True  # its submit file set the counter
        self._compare(event.job, event.ad, {"NumHolds": record.holds.total() or None})

    def on_edit(self, sent: Sent[queue.EditJobs]) -> None:
        self._edited.update(map(str.lower, sent.message.attributes))

    def on_request(self, sent: Sent[claims.RequestClaim]) -> None:
        self._requests[sent.line] = sent.message.claim_id

    def on_claimed(self, sent: Sent[claims.ClaimReply]) -> None:
        if (claim := self._requests.pop(sent.line, "")) and sent.message.slot is not None:
            self._slots[claim] = sent.message.slot.copy()

    def on_begun(self, event: journal.ActionBegun) -> None:
        held = (job for job in event.jobs if self.observer.ad(job)["JobStatus"] == HELD)
        self._begun[event.host] = list(held) if event.action == "hold" else []

    def on_ended(self, event: journal.ActionEnded) -> None:
        for job in self._begun.pop(event.host, ()):
            if event.committed and (record := self._records.get(job)):
                record.holds[Hold.UserRequest.name] += 1
                record.last = self.observer.ad(job).copy()
                self._compare(job, record.last, {"HoldReasonCode": Hold.UserRequest})

    def on_status(self, event: journal.JobStatusChanged) -> None:
        record, ad = self._records.get(event.job), self.observer.queued(event.job)
        if record is None or ad is None:
            return
        before, record.last, due = record.last, ad.copy(), dict[str, object]()
        if event.hold:
            record.holds[_reason(event.hold[0])] += 1
            due |= {
                "NumHolds": record.holds.total(),
                "NumHoldsByReason": dict(record.holds),
                "ReleaseReason": None,
            }
            due |= {"LastReleaseReason": before["ReleaseReason"]} if "ReleaseReason" in before else {}
        elif event.old == HELD:
            due |= {f"Last{name}": before[name] for name in _HOLD if name in before} | dict.fromkeys(_HOLD)
        if (event.old, event.new) == (IDLE, RUNNING):
            due |= self._started(event.job, record, before, ad)
        elif "ShadowBday" not in ad:
            due |= self._stopped(event.job, record, ad)
        self._compare(event.job, ad, due)
        why = (
            "ReleaseReason"
            if (event.old, event.new) == (HELD, IDLE)
            else "RemoveReason" * (event.new == REMOVED)
        )
        if why and not ad.get(why):
            broken(self, event.job, f"has no {why}", record.queued_at, HOLDUPS | {"shadow"})

    def _started(self, job: str, record: _Record, before: Ad, ad: Ad) -> Ad:
        home = JobName.parse(job).host
        now = self.pool.hosts[home].time()
        record.unsure |= record.born is not None  # its last run ended unseen
        record.born = now
        record.sums.update({"JobRunCount": 1, "NumShadowStarts": int(ad["JobUniverse"] != 7)})
        due: Ad = {"ShadowBday": now, "CurrentHosts": 1, "JobStartDate": before.get("JobStartDate", now)}
        if not needs_a_slot(ad):
            return due
        record.sums["NumJobMatches"] += 1
        due |= {
            "LastMatchTime": now,
            "LastJobLeaseRenewal": now,
            "VacateReasonCode": None,
            "VacateReason": None,
        }
        due |= {"JobLastStartDate": before.get("JobCurrentStartDate")}
        if (slot := self._slots.get(ad["ClaimId"])) and (config := config_of(self, home)):
            due |= {
                "RemoteHost": slot["Name"],
                "RemoteSlotID": slot["SlotID"],
                "StartdIpAddr": slot["MyAddress"],
            }
            due |= {f"{name}Provisioned": slot[name] for name in ("Cpus", "Memory", "Disk")}
            due |= {
                "AssignedGPUs": slot.get("AssignedGPUs"),
                **dict(_machine_attrs(before, ad, slot, config, now)),
            }
        return due

    def _add_run(self, record: _Record, ad: Ad, now: int) -> None:
        if record.born is not None:
            seconds, record.born = now - record.born, None
            record.sums["RemoteWallClockTime"] += seconds
            record.sums["CumulativeSlotTime"] += int(
                seconds * number(ad.get("MachineAttrSlotWeight0"), 1) * 1000
            )

    def on_exit(self, event: journal.DaemonExited) -> None:
        now = self.pool.hosts[event.host].time()
        if event.daemon == "schedd":
            for job, one in self._records.items():
                if JobName.parse(job).host == event.host and one.born is not None:
                    one.lost_s = now - one.born
        elif (record := self._records.get(job := shadowed_job(event))) and (ad := self.observer.queued(job)):
            self._add_run(record, ad, now)
            completes = event.status in (codes.JOB_EXITED, codes.JOB_EXITED_AND_CLAIM_CLOSING)
            if (code := ad.get("VacateReasonCode")) and (ad["JobStatus"] == HELD or not completes):
                record.vacates[_reason(code)] += 1

    def on_recovered(self, event: journal.QueueRecovered) -> None:
        """A run whose schedd died counts only up to its last WALL_CLOCK_CKPT_INTERVAL."""
        host = self.pool.hosts[event.host]
        interval_s = host.config("schedd").int("WALL_CLOCK_CKPT_INTERVAL")
        for job in (str(JobName(event.host, id_)) for id_ in event.statuses):
            record, ad = self._records.get(job), self.observer.ad(job)
            if record is None or "ShadowBday" not in ad:
                continue
            record.unsure |= record.born is None
            known_s, ran_s = number(ad.get("WallClockCheckpoint")), record.lost_s
            late = interval_s > 0 and ran_s > 2 * interval_s + 2 and known_s < ran_s - interval_s - 2
            waited = needs_a_slot(ad) and not host.config("schedd").raw("JOB_START_DELAY")
            if not record.unsure and (
                known_s > ran_s or (late and waited and host.name not in self.observer.troubles.configured_at)
            ):
                broken(
                    self,
                    job,
                    f"has WallClockCheckpoint = {known_s}, after a run of {ran_s} s",
                    record.queued_at,
                )
            self._add_run(record, ad, int((record.born or 0) + known_s))
            leased = number(attribute(ad, "JobLeaseDuration")) > host.time() - number(
                ad.get("LastJobLeaseRenewal")
            )
            if "ClaimId" in ad and leased and ad["JobStatus"] in (IDLE, RUNNING, codes.SUSPENDED):
                record.born = host.time()
                record.sums.update(("JobRunCount", "NumShadowStarts"))

    def _stopped(self, job: str, record: _Record, ad: Ad) -> Ad:
        if record.born is not None:  # it had no shadow: it ran on the submit host, or waited for one
            record.unsure |= ad.get("LastJobStatus") != RUNNING
            self._add_run(record, ad, self.pool.hosts[JobName.parse(job).host].time())
        due: Ad = dict.fromkeys(_OF_A_CLAIM) | {name: record.sums[name] for name in _SUMS}
        due["CumulativeSlotTime"] /= 1000
        return due | {
            "NumVacates": record.vacates.total(),
            "NumVacatesByReason": dict(record.vacates) or None,
        }

    def on_left(self, event: journal.JobLeft) -> None:
        if (record := self._records.get(event.job)) and "ShadowBday" not in event.ad:
            self._compare(event.job, event.ad, self._stopped(event.job, record, event.ad))
        self._records.pop(event.job, None)

    def on_event(self, event: journal.JobEvent) -> None:
        """The log gives the reasons that the ad has."""
        record, ad = self._records.get(event.job), self.observer.queued(event.job)
        if record and ad and "ShadowBday" not in ad and event.code in (codes.JOB_HELD, codes.ABORTED):
            self._add_run(record, ad, event.time)  # of a job that had no shadow
        if record and event.code == codes.ABORTED:
            if record.aborted_at is not None:
                broken(self, event.job, "has two events 009", record.aborted_at, {"schedd"})
            record.aborted_at = event.at
        names = {
            codes.JOB_RELEASED: ("ReleaseReason",),
            codes.ABORTED: ("RemoveReason",),
            codes.JOB_HELD: _HOLD,
        }
        if event.code in names and record and ad:
            for name in (name for name in names[event.code] if name in ad and not ads.is_expr(ad[name])):
                told = event.data["subcode" if "Sub" in name else "code" if "Code" in name else "reason"]
                self._compare(event.job, ad, {name: told})

    def _compare(self, job: str, ad: Ad, due: Ad) -> None:
        record = self._records[job]
        self.checked(not record.unsure)
        for name, value in due.items() if not record.unsure else ():
            found = attribute(ad, name) if isinstance(value, dict) else ad.get(name)
            if isinstance(value, int | float) and math.isclose(number(found), value, abs_tol=0.1):
                continue
            if found != value and name.lower() not in self._edited:
                record.unsure = True
                has, should = ("undefined" if one is None else one for one in (found, value))
                what = f"has {name} = {has}, where what happened gives {should}"
                broken(self, job, what, record.queued_at, HOLDUPS | {"files"})
                return
