"""Old behaviours of the startd and the starter."""

from ..codes import Hold
from ..daemons.startd.division import Division
from ..daemons.startd.layout import SWAP, Resources
from ..daemons.startd.slot import Slot
from ..daemons.starter import Starter
from ..messages import claims
from ..messages.claims import Reason
from .quirk import Quirk

EXECFAILED = 129


class NegativeSwap(Division):
    def carve(self, parent: Slot, taken: Resources) -> Slot:
        return super().carve(parent, taken | {SWAP: parent.resources[SWAP]})

    def resize(self, parent: Slot, resources: Resources, step: int) -> None:
        super().resize(parent, resources | {SWAP: -1} if step > 0 else resources, step)


class ExecFailureEvicts(Starter):
    def cannot_start(self, reason: Reason) -> None:
        if reason.code != Hold.FailedToCreateProcess:
            super().cannot_start(reason)
            return
        self.note(
            f"The child exited with status {EXECFAILED} (EXECFAILED), which hides this: {reason.text}",
            self.job,
        )
        self.link.send(
            claims.JobExit(EXECFAILED, {}, True, Reason("Job was not checkpointed.", Hold.JobShouldRequeue))
        )
        self.leave()


class OutputFailureRequeues(Starter):
    def cannot_start(self, reason: Reason) -> None:
        if reason.code == Hold.UnableToOpenOutput:
            self.link.send(claims.BeginExecution(self.sandbox.scratch))
            self.fail(reason)
        else:
            super().cannot_start(reason)

    def report_error(self, reason: Reason, status: int | None = None) -> None:
        of_output = reason.code in (Hold.UnableToOpenOutput, Hold.TransferOutputError)
        super().report_error(Reason(reason.text, Hold.StarterError) if of_output else reason, status)


QUIRKS = {
    "negative-swap": Quirk(
        "A dynamic slot takes all its parent's swap, and the parent then advertises VirtualMemory = -1",
        NegativeSwap,
    ),
    "exec-failure-evicts": Quirk(
        "A program that cannot be started counts as evicted, so the job is requeued and not held",
        ExecFailureEvicts,
    ),
    "output-failure-requeues": Quirk(
        "A job whose output cannot be written is requeued and not held", OutputFailureRequeues
    ),
}
