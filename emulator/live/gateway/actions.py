"""ACT_ON_JOBS and RESCHEDULE (dc_schedd.cpp). The schedd commits an action only after the client's OK."""

from collections import Counter
from typing import NamedTuple

from ...classads import ads
from ...classads.ads import Ad
from ...commands.tool import JOB_ID, Failure, job_selection
from ...messages import directory, queue
from . import requests
from .cedar import Refusal
from .relay import Client

_OK = 1
_EACH_JOB = 1  # an ActionResultType. The other one asks for totals


class _Action(NamedTuple):
    name: queue.Action
    argv: tuple[str, ...]
    reason: str  # the attribute that holds the client's reason


_ACTIONS = {
    1: _Action("hold", ("condor_hold",), "HoldReason"),
    2: _Action("release", ("condor_release",), "ReleaseReason"),
    3: _Action("remove", ("condor_rm",), "RemoveReason"),
    4: _Action("remove-x", ("condor_rm", "-forcex"), "RemoveReason"),
    5: _Action("vacate", ("condor_vacate_job",), "VacateReason"),
    6: _Action("vacate-fast", ("condor_vacate_job", "-fast"), "VacateReason"),
    8: _Action("suspend", ("condor_suspend",), "SuspendReason"),
    9: _Action("continue", ("condor_continue",), "ContinueReason"),
}
_MISSING = {7: "ClearDirtyAttributes", 10: "TransferAndRemove"}
_RESULT_CODES: dict[queue.ActionResult, int] = {
    "success": 1,
    "not-found": 2,
    "bad-status": 3,
    "already-done": 4,
    "permission-denied": 5,
    "limit-exceeded": 6,
}


def _selection(request: Ad) -> queue.Selection:
    if key := ads.find(request, "ActionConstraint"):
        return queue.Selection(constraint=request[key])
    ids = requests.text(request, "ActionIds").replace(",", " ").split()
    if not ids or not all(map(JOB_ID.fullmatch, ids)):
        raise Refusal("an action needs a constraint or job ids")
    return job_selection(ids, True)


def _result_name(job: str) -> str:
    cluster, _, proc = job.partition(".")
    return f"cluster_{cluster}" if proc == "-1" else f"job_{cluster}_{proc}"


def _result_ad(request: Ad, number: int, answer: queue.ActOnJobsResult) -> Ad:
    style = requests.integer(request, "ActionResultType", 2)
    by_job = {job: _RESULT_CODES[result] for job, result in answer.results.items()}
    ad: Ad = {
        "JobAction": number,
        "ActionResultType": style,
        "ActionResult": int("success" in answer.results.values()),
        "TotalJobAds": answer.queued,
    }
    if style == _EACH_JOB:
        return ad | {_result_name(job): code for job, code in by_job.items()}
    totals = Counter(by_job.values())
    return ad | {f"result_total_{code}": totals[code] for code in (0, *_RESULT_CODES.values())}


async def act_on_jobs(client: Client) -> None:
    wire = client.wire
    request = await wire.receive_ad()
    number = requests.integer(request, "JobAction", 0)
    if number not in _ACTIONS:
        raise Refusal(f"poolemu does not have the job action {_MISSING.get(number, number)}")
    action, selection = _ACTIONS[number], _selection(request)
    reason = requests.text(request, action.reason)
    subcode = requests.integer(request, "HoldReasonSubCode", 0) if action.name == "hold" else 0
    argv = [
        *action.argv,
        *(selection.ids or requests.constraint_option(selection.constraint) or ["-all"]),
        *("-reason", reason),
        *(["-subcode", str(subcode)] if subcode else []),
    ]
    with client.with_schedd(argv, client.timeout_s) as exchange:
        message = queue.ActOnJobs(action.name, selection, reason, subcode)
        answer = await exchange.ask(message, queue.ActOnJobsResult, client_speaks_next=True)
        result = _result_ad(request, number, answer)
        await wire.send(result)
        if not result["ActionResult"]:
            exchange.failure = Failure("No job could be changed")
        elif await wire.receive_integer() == _OK:
            await exchange.ask(queue.ActOnJobsOk(), queue.ActOnJobsDone)
            await wire.send(_OK)


async def reschedule(client: Client) -> None:
    with client.with_schedd(["condor_reschedule"], None) as exchange:
        exchange.tell(directory.Reschedule())
