"""The requests that each submitter made in its last turn, so that its schedd need send only what changed."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...classads.ads import Ad, is_expr
from ...jobs.sizes import Size
from ...world.names import NameService
from .sharing import Submitter


class Request:
    """The first job of one autocluster."""

    __slots__ = ("ad", "job", "limits", "needs", "news", "studied_in")

    def __init__(self, job: str, ad: Ad) -> None:
        self.job, self.ad = job, ad
        self.news: Ad = {}  # what the last refusal has changed in the ad
        limits = ad.get("ConcurrencyLimits")
        # An expression is evaluated with each slot.
        self.limits = limits if isinstance(limits, str) and not is_expr(limits) else ""
        self.needs = Size(0, 0, 0)
        self.studied_in: object = None  # `needs` holds for as long as this is the `Slots.study`


class _Turn(NamedTuple):
    line: int  # the connection on which the requests came
    requests: dict[int, Request]  # by autocluster


_NO_TURN = _Turn(0, {})


class Requests:
    def __init__(self, names: NameService) -> None:
        self._names = names
        self._turns: dict[tuple[str, str], _Turn] = {}  # by the schedd's host and the submitter

    def last_line(self, submitter: Submitter) -> int:
        return self._turns.get((submitter.host, submitter.name), _NO_TURN).line

    def complete(
        self, submitter: Submitter, line: int, told: Sequence[tuple[int, int, Ad]]
    ) -> list[tuple[int, int, Request]]:
        """Return what the schedd told, with a whole request in place of each ad."""
        key = submitter.host, submitter.name
        known, requests, whole = self._turns.get(key, _NO_TURN).requests, {}, []
        for autocluster, count, ad in told:
            if "GlobalJobId" in ad:
                request = Request(self._names.job_name(ad), ad)
            else:
                request = known[autocluster]
                request.news = ad
            requests[autocluster] = request
            whole.append((autocluster, count, request))
        self._turns[key] = _Turn(line, requests)
        return whole

    def keep_only(self, submitters: Mapping[str, Sequence[Ad]]) -> None:
        """Forget all but the submitters whose ads, by their schedd's host, show idle jobs."""
        waiting = {(host, ad["Name"]) for host, ads in submitters.items() for ad in ads if ad["IdleJobs"]}
        self._turns = {key: turn for key, turn in self._turns.items() if key in waiting}
