"""Bundles about claims: those that stand idle, outlast their lease or worklife, or wait for another's end."""

import attrs

from ....emulator.spec import Program
from ...scenarios.scenario import Scenario
from ..drawing import Draw, pick
from .bundle import Feature, bundle
from .episodes import Episode, first_run, side_by_side, static
from .evictions import retires, with_policy

_BRIEF = Program(seconds=8)
_KEPT = [{"keep_claim_idle": "100", "job_lease_duration": "30"}]
_CLEANING = "slot: Claimed/Cleaning"
_STAYS_AWAY, _COMES_BACK = {"MASTER_BACKOFF_CONSTANT": "70"}, {"MASTER_BACKOFF_CONSTANT": "4"}
_REPORTS = {"STARTER_UPDATE_INTERVAL": "7", "TCP_KEEPALIVE_INTERVAL": "10"}


@bundle
def idle_claims(draw: Draw, pool: Scenario) -> Feature:
    """A claim is reused or kept with no job, and its schedd, its worklife or its machine's goodwill ends."""

    def kept(
        script: str, settings: dict[str, str] | None = None, schedd: dict[str, str] | None = None
    ) -> Episode:
        return Episode(script, settings or {}, _KEPT, _BRIEF, later=[{}], state=_CLEANING, schedd=schedd)

    leased = [{"job_lease_duration": "20"}] * 4
    no_lease = [{"keep_claim_idle": "100", "job_lease_duration": "0"}]
    choices = (
        (
            kept("15 kill schedd", schedd=_STAYS_AWAY),
            Episode("", {"CLAIM_WORKLIFE": "25", "RANK": "TARGET.ProcId"}, leased, Program(seconds=14)),
        ),
        (
            kept("3 kill schedd", schedd=_COMES_BACK),
            kept("", {"CLAIM_WORKLIFE": "50"}),
            kept("5 Shut=True; 6 submit alice 1"),
        ),
        (
            Episode(
                "25 kill schedd",
                {"MAX_CLAIM_ALIVES_MISSED": "3"},
                no_lease,
                _BRIEF,
                schedd=_STAYS_AWAY | {"ALIVE_INTERVAL": "10"},
            ),
            kept("5 Shut=True", {"IS_OWNER": "Shut && TARGET.Owner =?= undefined"}),
            Episode("", {"CLAIM_WORKLIFE": "0"}, ({}, {}), _BRIEF),
        ),
        (
            Episode("", {}, _KEPT, Program(seconds=45)),
            kept("5 drain -resume-on-completion"),
            kept("5 cut 60"),
        ),
        (
            Episode("1 kill schedd", {}, _KEPT, Program(seconds=15), state=_CLEANING, schedd=_STAYS_AWAY),
            Episode("", {"CLAIM_WORKLIFE": "0"}, program=_BRIEF, before="0 late ACTIVATE_CLAIM"),
            Episode("", {"IS_OWNER": "Stop"}, program=_BRIEF, before="1 Stop=True; 70 Stop=False"),
        ),
    )
    return with_policy(draw, "claim", choices)


@bundle
def waiting_claims(draw: Draw, pool: Scenario) -> Feature:
    """A better claim waits for a retiring job, and is displaced, withdrawn or refused."""
    ranks = static() | {"RANK": "TARGET.Weight ?: 0"}
    rivals = [{"my.Weight": "2"}, {"my.Weight": "5"}]

    def contested(script: str, retirement_s: int = 90) -> Episode:
        jobs, settings = [{"my.Weight": "1"}], ranks | retires(retirement_s)
        return Episode(
            script,
            settings,
            jobs,
            first_run(retirement_s + 20),
            later=rivals,
            state="slot: Claimed/Retiring",
            before="17 submit bob 1",
        )

    kept = Episode("1 submit bob 1", ranks, _KEPT, _BRIEF, later=rivals, state=_CLEANING)
    split = {"SLOT_TYPE_1": "100%", "SLOT_TYPE_1_PARTITIONABLE": "True"}
    large = [{"my.Weight": "3", "request_cpus": "2", "request_gpus": "2"}]
    small = [{"request_gpus": "1"}] * 2
    merged = Episode("2 submit bob 1", ranks | split | retires(40), small, later=large, cpus=2, gpus=({}, {}))
    choices = (
        (contested("3 Shut=True"), contested("3 Stop=True; 9 Stop=False; 15 hold")),
        (attrs.evolve(contested(""), schedd={"REQUEST_CLAIM_TIMEOUT": "8"}), kept, merged),
        (contested("1 submit alice 2", 150), contested("3 drain -resume-on-completion")),
        (contested("3 vacate_job"), contested("3 off; 90 on")),
    )
    feature = with_policy(draw, "rival", choices)

    def preempting_early(pool: Scenario) -> Scenario:
        """Other bundles may set these knobs too, and are not left out for that."""
        assert feature.reshape is not None
        knobs = {"NEGOTIATOR_CONSIDER_EARLY_PREEMPTION": "True", "ALLOW_PSLOT_PREEMPTION": "True"}
        hosts = [attrs.evolve(host, settings=knobs | host.settings) for host in pool.hosts]
        return feature.reshape(attrs.evolve(pool, hosts=tuple(hosts)))

    return attrs.evolve(feature, reshape=preempting_early)


@bundle
def reconnects(draw: Draw, pool: Scenario) -> Feature:
    """A job loses its shadow: after more than its lease, twice, or as it ends or is evicted."""
    leased = [{"job_lease_duration": "40"}]
    saves = [{"job_lease_duration": "40", "checkpoint_exit_code": "85"}]
    close = "close REGISTER_JOB_INFO"

    def alone(script: str, schedd: dict[str, str] | None, seconds: int = 110) -> Episode:
        return Episode(script, _REPORTS, leased, first_run(seconds), schedd=schedd)

    checkpointing = Program(seconds=60, stdout="done", checkpoint_every=15)
    choices = (
        (alone(f"45 {close}", None), alone("25 kill schedd", _COMES_BACK, 27)),
        (alone("10 kill schedd; 50 kill schedd", _COMES_BACK), alone(f"20 {close}; 60 cut 90", None, 150)),
        (
            alone("20 kill schedd", _STAYS_AWAY),
            alone("45 close FILETRANS_DOWNLOAD", None, 50),
            alone(f"45 {close}", None, 70),
        ),
        (
            Episode("13 kill schedd", _REPORTS, saves, checkpointing, schedd=_COMES_BACK),
            alone("10 kill schedd; 11 vacate", _COMES_BACK),
            alone("45 close JOB_EXIT", None, 50),
        ),
        (
            alone("5 suspend; 10 kill schedd; 40 continue", _COMES_BACK, 30),
            alone(f"45 {close}; 46 vacate_job", None, 70),
        ),
    )
    return side_by_side("lease", pick(draw, choices))
