"""Bundles about what goes into a sandbox, and what comes out at an end, a checkpoint or an eviction."""

import attrs

from ....emulator.spec import Program, Variant
from ...scenarios.scenario import Scenario
from ..drawing import Draw, pick
from .bundle import Feature, bundle
from .episodes import Episode, Settings, side_by_side
from .evictions import retires, with_policy

_OWN = "$(Cluster).$(Process)"
_MAKER = Program(
    seconds=3,
    stdout="out",
    stderr="err",
    creates=("made.{job}", "dir.{job}/inner.{job}", "dir.{job}/sub/deep", "a.dat"),
)
_SAVES = {"checkpoint_exit_code": "85"}
_AT_EVICTION = {"when_to_transfer_output": "ON_EXIT_OR_EVICT"}
# Its second run takes no checkpoint, and so leaves the file that the first one saved as it is.
_SAVER = Program(
    seconds=50, stdout="done", checkpoint_every=10, creates=("made.{job}",),
    variants=(Variant(attempt=2, checkpoint_every=1000),),
)  # fmt: skip


@bundle
def carried_files(draw: Draw, pool: Scenario) -> Feature:
    """Jobs name folders, streams and remaps in each way, change their input, or fail and get less back."""
    keeps = {"preserve_relative_paths": "true"}
    named: tuple[Settings, ...] = (
        {"transfer_input_files": "data, words.txt", "transfer_output_files": f"dir.{_OWN}"},
        {"transfer_input_files": "data/", "error": f"out.{_OWN}"},
        {"transfer_input_files": "data/deep/b.dat", "transfer_output_files": f"dir.{_OWN}/inner.{_OWN}"}
        | keeps,
        {"input": "data/a.dat", "transfer_output_files": f"dir.{_OWN}/, made.{_OWN}", "error": f"err.{_OWN}"},
        {"transfer_output_files": f"dir.{_OWN}", "transfer_output_remaps": f'"dir.{_OWN} = moved.{_OWN}"'},
        {"transfer_output_remaps": f'"made.{_OWN} = results/made.{_OWN}; a.dat = https://example.org/a"'},
        {
            "transfer_input_files": "https://example.org/x.dat, words.txt",
            "transfer_output": "false",
            "error": f"err.{_OWN}",
        },
        {"transfer_output_files": "never-made"},
        {"transfer_input_files": "/home/alice/data/a.dat"} | keeps,
        {"success_exit_code": "3", "max_retries": "0", "transfer_output_files": "never-made"},
        {"success_exit_code": "0", "input": "words.txt", "transfer_output_files": '""'},
        {"transfer_input_files": "data/deep/b.dat", "transfer_output_files": f"dir.{_OWN}/inner.{_OWN}"},
    )
    limits = pick(
        draw,
        (
            {
                "CGROUP_MEMORY_LIMIT_POLICY": "custom",
                "CGROUP_HARD_MEMORY_LIMIT_EXPR": "Memory + TARGET.RequestCpus",
            },
            {"CGROUP_MEMORY_LIMIT_POLICY": "none"},
            {"BASE_CGROUP": ""},
            {"CGROUP_MEMORY_LIMIT_POLICY": "custom", "CGROUP_HARD_MEMORY_LIMIT_EXPR": "0"},
        ),
    )
    return side_by_side("carry", [Episode("", limits, named[pick(draw, (0, 1)) :: 2], _MAKER, cpus=2)])


@bundle
def saved_work(draw: Draw, pool: Scenario) -> Feature:
    """A job that checkpoints, or is to save its files at an eviction, is evicted, suspended or drained."""
    stubborn = attrs.evolve(_SAVER, ignores_sigterm=True)
    listed = {"transfer_checkpoint_files": "progress", "transfer_output_files": f"made.{_OWN}"}
    with_input = _SAVES | {"transfer_input_files": "words.txt"}
    choices = (
        (
            Episode("25 vacate", {}, [with_input], _SAVER),
            Episode("15 vacate", {}, [_SAVES | _AT_EVICTION], _SAVER),
            Episode("13 drain -resume-on-completion", retires(), [_SAVES | listed], _SAVER),
        ),
        (
            Episode("15 vacate_job", {}, [_SAVES | _AT_EVICTION | {"my.SpoolOnEvict": "False"}], _SAVER),
            Episode("15 vacate -fast", {}, [_SAVES | _AT_EVICTION], _SAVER),
            Episode("5 suspend; 12 continue; 20 Stop=True; 30 Stop=False", {}, [_SAVES | listed], _SAVER),
        ),
        (
            Episode("15 vacate", {}, [with_input], stubborn),
            Episode("5 Out=True; 15 Out=False", {}, [_AT_EVICTION], attrs.evolve(_SAVER, checkpoint_every=0)),
            Episode("", {"CLAIM_WORKLIFE": "15"}, [_SAVES], _SAVER),
        ),
        (
            Episode(
                "13 drain; 40 drain -cancel",
                retires(70) | {"CHECK_REACTIVATE_AFTER_CHECKPOINT": "False"},
                [_SAVES],
                _SAVER,
            ),
            Episode("15 hold; 30 release", {}, [with_input | _AT_EVICTION], _SAVER),
            Episode("5 vacate", {}, [_AT_EVICTION], attrs.evolve(stubborn, checkpoint_every=0)),
        ),
        (
            Episode(
                "15 vacate",
                {},
                [
                    _SAVES
                    | _AT_EVICTION
                    | {"transfer_checkpoint_files": "progress", "transfer_output_files": '""'}
                ],
                _SAVER,
            ),
            Episode("", {}, [_SAVES | {"transfer_checkpoint_files": "never-made"}], _SAVER),
        ),
    )
    return with_policy(draw, "save", choices)
