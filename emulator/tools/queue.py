"""condor_q."""

from collections.abc import Sequence

from ..evaluation import evaluate
from ..messages import queue
from .options import UNTIL_NEXT_OPTION, Arguments, Option
from .tool import Peer, Run, Tool, job_selection


def condor_q(argv: Sequence[str]) -> Run:
    arguments = Arguments(
        argv, [Option("af", 2, UNTIL_NEXT_OPTION), Option("better-analyze", 2), Option("constraint", 1, 1)]
    )

    async def run(tool: Tool) -> None:
        schedd = Peer(tool.schedd_host(arguments), "schedd", "-- Failed to fetch ads")
        selection = job_selection(arguments.words, arguments.constraint())
        for ad in (await tool.request(schedd, queue.QueryJobs(selection), queue.JobAds)).ads:
            values = (evaluate(arguments.expression(text), ad) for text in arguments.every("af"))
            tool.write(" ".join(map(str, values)) + "\n")

    return run
