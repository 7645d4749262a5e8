"""The options that give a command a workload: history files to replay, and made-up users."""

import functools
import math
from pathlib import Path
from typing import Annotated

import attrs
from cyclopts import Parameter

from ..emulator.errors import BadInput
from ..properties.scenarios.loading.attributes import read_attributes
from ..properties.scenarios.workloads import made_up, quantities
from ..properties.scenarios.workloads.history import Moment
from ..properties.scenarios.workloads.plan import WorkloadPlan, history_files


def _option(text: str) -> Parameter:
    return Parameter(help=text, group="Workload", show_default=False)


@attrs.frozen(kw_only=True, slots=False)
class WorkloadOptions:
    history: Annotated[
        tuple[str, ...],
        _option(
            "Replay the jobs of the schedd's history file, or of condor_history's -long, -json, -jsonl or "
            "-af:h output; may be gzipped, and repeated."
        ),
    ] = ()
    history_from: Annotated[
        str | None,
        _option("Replay only jobs submitted from then on: 2026-01-05T08:00 (UTC), or 2d after the first."),
    ] = None
    history_to: Annotated[str | None, _option("Replay only jobs submitted before then.")] = None
    workload: Annotated[
        tuple[str, ...],
        _option("A made-up user, as in 'user=bob rate=20/h for=1d time=10m..2h cpus=4'; may be repeated."),
    ] = ()
    load: Annotated[float | None, _option("Submit this many times as many of the workload's jobs.")] = None


WORKLOAD_OPTIONS = frozenset(attrs.fields_dict(WorkloadOptions))


def _moment(option: str, text: str | None, options: WorkloadOptions) -> Moment | None:
    if text is None:
        return None
    if not options.history:
        raise BadInput(f"{option} chooses among the jobs of --history, so it needs --history")
    try:
        return quantities.moment(text.strip())
    except ValueError as error:
        raise BadInput(f"{option} {text}: write {error}") from error


def plan_of(options: WorkloadOptions) -> WorkloadPlan:
    """Return the workload that the options ask for. Raises BadInput."""
    if options.load is not None:
        if not (options.history or options.workload):
            raise BadInput("--load scales a workload, so it needs --history or --workload")
        if not 0 < options.load < math.inf:
            raise BadInput(f"--load {options.load:g}: write a number above 0, such as 1.5")
    attributes = functools.partial(read_attributes, "--workload")
    return WorkloadPlan(
        history=[path for name in options.history for path in history_files(Path(), name)],
        start=_moment("--history-from", options.history_from, options),
        end=_moment("--history-to", options.history_to, options),
        made_up=[made_up.from_option(text, attributes) for text in options.workload],
        load=options.load or 1,
    )
