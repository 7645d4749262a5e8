"""The property that a held job's code and reason say truly why it was held."""

from ...emulator import codes, journal
from ...emulator.classads.ads import Ad
from ...emulator.codes import Hold
from ...faults import FaultBegan
from ..base import Property
from ..running.observer import schedd_of, short_name

_AT_SUBMIT = (Hold.SubmittedOnHold, Hold.SpoolingInput)
_BY_POLICY = (Hold.JobPolicy, Hold.SystemPolicy, Hold.StartdHeldJob)
_BEFORE_THE_START = (
    Hold.FailedToCreateProcess, Hold.UnableToOpenOutput, Hold.UnableToOpenInput, Hold.TransferInputError,
)  # fmt: skip
_AFTER_THE_START = (Hold.JobOutOfResources, Hold.JobExecuteExceeded)
_CODES = frozenset(code for code in Hold if codes.holds(code, 0))


class HoldsExplained(Property, name="holds-explained"):
    """A held job has a code and a reason that fit what happened."""

    def __init__(self) -> None:
        self._started: dict[str, bool] = {}  # jobs whose program has started since they were last sent out
        self._restarting: set[str] = set()  # those whose program has exited to checkpoint
        self._policed: set[str] = set()  # jobs on which a policy has fired
        self._untold: set[str] = set()  # jobs whose present shadow could not reach the queue
        self._unfilled: set[str] = set()  # jobs about to be held for a $$(), which has no code in HTCondor
        self._forced: set[int] = set()  # the codes that a fault was told to give

    def on_start(self, event: journal.ProgramStarted) -> None:
        self._started[event.job] = True
        self._restarting.discard(event.job)

    def on_exit(self, event: journal.ProgramExited) -> None:
        if event.checkpoint:
            self._restarting.add(event.job)

    def on_left(self, event: journal.JobLeft) -> None:
        self._started.pop(event.job, None)
        self._policed.discard(event.job)
        self._restarting.discard(event.job)

    def on_policy(self, event: journal.PolicyFired) -> None:
        self._policed.add(event.job)

    def on_macro(self, event: journal.MacroUnfilled) -> None:
        self._unfilled.add(event.job)

    def on_update_failed(self, event: journal.QueueUpdateFailed) -> None:
        self._untold.add(event.job)

    def on_fault(self, event: FaultBegan) -> None:
        if event.fault == "force-hold":
            self._forced.add(event.fields.get("code", Hold.JobPolicy))

    def on_queued(self, event: journal.JobQueued) -> None:
        ad: Ad = event.ad
        if ad["JobStatus"] == codes.HELD:
            code = ad.get("HoldReasonCode", 0)
            misfit = "" if code in _AT_SUBMIT else "it was submitted on hold"
            self._judge(event.job, code, ad.get("HoldReason", ""), misfit)

    def on_status(self, event: journal.JobStatusChanged) -> None:
        if event.new == codes.HELD and event.job in self._unfilled:
            self._unfilled.remove(event.job)
            self.checked()
        elif event.new == codes.HELD:
            code, _, reason = event.hold or (0, 0, "")
            self._judge(event.job, code, reason, "" if code in self._forced else self._misfit(event, code))
        elif event.old == codes.IDLE:
            self._started.pop(event.job, None)
            self._untold.discard(event.job)

    def _misfit(self, event: journal.JobStatusChanged, code: int) -> str:
        """Return what really happened to the job if the hold code says otherwise, or else nothing."""
        if event.action:
            return "" if code == Hold.UserRequest else "a user held it"
        if code == Hold.UserRequest:
            return "no user held it"
        if code not in _CODES or code in _AT_SUBMIT:
            return "nothing that befell it has that code"
        if code in _BY_POLICY and event.job not in self._policed:
            return "no policy fired"
        if code == Hold.FailedToCreateProcess and event.job in self._restarting:
            return ""
        if code in _BEFORE_THE_START and event.job in self._started:
            return "its program did start"
        if code in _AFTER_THE_START and event.job not in self._started:
            return "its program never started"
        return ""

    def _judge(self, job: str, code: int, reason: str, misfit: str) -> None:
        self.checked()
        known = ""
        advice = "Hold jobs with condor_hold, `hold = true` or a policy, never by setting JobStatus."
        if not code and job in self._untold:
            problem, known = "with no code: its shadow could not store the reason", "hold-reason-lost"
            advice = (
                "Let release policies and tools cope with a HoldReasonCode of 0. The shadow's log has it."
            )
        elif not code or not str(reason).strip():
            problem = f"with no {'reason' if code else 'code'}"
        elif misfit:
            problem = f"with code {code} ({reason}), but {misfit}"
        else:
            return
        message = f"Job {short_name(job, self.pool)} was held {problem}."
        self.fail(message, [job], [schedd_of(job, self.pool).name], advice, known)
