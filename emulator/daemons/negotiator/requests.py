"""The requests that each submitter made in its last turn, so that its schedd need send only what changed."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...classads.ads import Ad
from ...world.names import NameService
from .sharing import Submitter


class _Turn(NamedTuple):
    line: int  # the connection on which the requests came
    jobs: dict[int, tuple[str, Ad]]  # by autocluster: the name and the ad of its first job


_NO_TURN = _Turn(0, {})


class Requests:
    def __init__(self, names: NameService) -> None:
        self._names = names
        self._turns: dict[tuple[str, str], _Turn] = {}  # by the schedd's host and the submitter

    def last_line(self, submitter: Submitter) -> int:
        return self._turns.get((submitter.host, submitter.name), _NO_TURN).line

    def complete(
        self, submitter: Submitter, line: int, requests: Sequence[tuple[int, int, Ad]]
    ) -> list[tuple[int, int, str, Ad]]:
        """Return each request's autocluster and count, with the name and the whole ad of its job."""
        key = submitter.host, submitter.name
        known = self._turns.get(key, _NO_TURN).jobs
        self._turns[key] = turn = _Turn(line, {})
        whole = []
        for autocluster, count, ad in requests:
            if "GlobalJobId" in ad:
                job = self._names.job_name(ad), ad
            else:
                job = known[autocluster]
                job[1].update(ad)
            turn.jobs[autocluster] = job
            whole.append((autocluster, count, *job))
        return whole

    def keep_only(self, submitters: Mapping[str, Sequence[Ad]]) -> None:
        """Forget all but the submitters whose ads, by their schedd's host, show idle jobs."""
        waiting = {(host, ad["Name"]) for host, ads in submitters.items() for ad in ads if ad["IdleJobs"]}
        self._turns = {key: turn for key, turn in self._turns.items() if key in waiting}
