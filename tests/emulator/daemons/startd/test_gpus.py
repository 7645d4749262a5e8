"""GPUs with properties: which one a job gets, and why a job gets none."""

import re
import shlex

import attrs
import pytest
from explaining import poolemu
from small_pools import broken, events, fault, jobs, play

from poolemu.emulator import journal
from poolemu.emulator.classads.analysis import analyse
from poolemu.emulator.daemons.startd.devices import Devices
from poolemu.emulator.errors import BadInput
from poolemu.emulator.jobs.jobad import Site, build_group
from poolemu.lint import Linter
from poolemu.properties.scenarios.loading.machines import read_machines

OLD, NEW = {"Capability": 6.1, "GlobalMemoryMb": 24000}, {"Capability": 9.0, "GlobalMemoryMb": 12000}
MIXED = {"cpus": 4, "memory": 4096, "gpus": 4, "gpu_properties": (OLD, NEW)}


def gpu_jobs(count=1, **commands):
    return jobs(count, **{"request_gpus": "1", **commands})


def given(outcome):
    return [list(event.devices) for event in outcome.pool.journal.of(journal.GpusAssigned)]


def slots(outcome):
    return {slot["Name"].partition("@")[0]: slot for slot in outcome.pool.advertised_slots()}


@pytest.mark.parametrize(
    ("commands", "places"),
    [
        ({}, [[0], [1], [2]]),
        ({"require_gpus": "Capability > 8"}, [[1], [3]]),
        ({"gpus_maximum_capability": "7"}, [[0], [2]]),
        ({"gpus_minimum_memory": "20G", "request_gpus": "2"}, [[0, 2]]),
        ({"gpus_minimum_runtime": "12.4"}, [[0], [1], [2]]),
        ({"gpus_minimum_runtime": "12.5"}, []),
        ({"require_gpus": 'Id == "GPU-00000004"'}, [[3]]),
    ],
)
def test_a_job_gets_only_gpus_that_it_requires(commands, places):
    outcome = play(job=gpu_jobs(3, **commands), nodes=[MIXED], until=60)
    assert given(outcome) == places


def test_a_slot_shows_its_own_gpus_and_what_they_have_in_common():
    found = slots(play(job=gpu_jobs(gpus_minimum_capability="9"), nodes=[MIXED], until=60))
    parent, child = found["slot1"], found["slot1_1"]
    assert (child["AssignedGPUs"], child["GPUs_Capability"]) == ("GPU-00000002", 9.0)
    assert parent["GPUs_DriverVersion"] == 12.4 and "GPUs_Capability" not in parent
    assert "GPU-00000002" in parent["AssignedGPUs"] and "00000002" not in parent["AvailableGPUs"]


@pytest.mark.parametrize("steps", [(), (fault(30, "kill-daemon", host="node1", daemon="startd"),)])
def test_gpus_come_back_for_the_next_jobs(steps):
    job = gpu_jobs(3, gpus_minimum_capability="9")
    outcome = play(*steps, job=job, nodes=[MIXED], settings={"CLAIM_WORKLIFE": "0"})
    assert all(events(outcome, f"1.{proc}", 5) for proc in range(3)) and len(given(outcome)) >= 3
    assert not broken(outcome)


@pytest.mark.parametrize(
    ("commands", "node", "clause", "values"),
    [
        ({"gpus_minimum_capability": "10", "gpus_minimum_memory": "1G"}, MIXED,
         "Capability >= GPUsMinCapability", {"GPUs_Capability": ["6.1", "9.0"], "GPUsMinCapability": ["10"]}),
        ({"require_gpus": "Capability > 8 && GlobalMemoryMb > 20000"}, MIXED,
         "Capability > 8 && GlobalMemoryMb > 20000",
         {"GPUs_Capability": ["6.1", "9.0"], "GPUs_GlobalMemoryMb": ["24000", "12000"]}),
        ({"require_gpus": "Capability > 8"}, {},
         "TARGET.GPUs >= RequestGPUs", {"GPUs": ["undefined"], "RequestGPUs": ["1"]}),
    ],
)  # fmt: skip
def test_a_job_that_no_gpu_meets_is_explained_by_the_clause(commands, node, clause, values):
    outcome = play(job=gpu_jobs(**commands), nodes=[node], until=30)
    site = Site(outcome.pool.manager.config("tool"), "alice", "/", "")
    job = build_group(gpu_jobs(**commands)[0], site)[0] | {"TransferInputSizeMB": 0}
    (rejection,) = analyse(job, outcome.pool.advertised_slots(), 0).rejections
    assert (rejection.clause, {name: list(seen) for name, seen in rejection.values.items()}) == (
        clause,
        values,
    )


def test_a_machine_whose_gpus_are_busy_is_full_and_not_unfit():
    wanted = gpu_jobs(2, gpus_minimum_capability="9")
    outcome = play(job=wanted, nodes=[MIXED], until=30)
    site = Site(outcome.pool.manager.config("tool"), "alice", "/", "")
    job = build_group(wanted[0], site)[0] | {"TransferInputSizeMB": 0}
    assert len(analyse(job, outcome.pool.advertised_slots(), 0).full) == 1


@pytest.mark.parametrize(
    ("node", "shown"),
    [
        ({"attributes": {"GPUs_Capability": 7.5}}, {"GPUs": 2, "GPUs_Capability": 7.5}),
        ({"settings": {"GPU_DISCOVERY_EXTRA": "-repeat 3"}}, {"GPUs": 6, "GPUs_GlobalMemoryMb": 40960}),
        (
            {"settings": {"MACHINE_RESOURCE_INVENTORY_GPUS": "discovery -divide"}},
            {"GPUs_GlobalMemoryMb": 20480},
        ),
        (
            {"settings": {"GPU_DISCOVERY_EXTRA": "-not-nested"}},
            {"CUDACapability": 8.0, "GPUs_Capability": None},
        ),
        ({"settings": {"STARTD_DETECT_GPUS": ""}}, {"GPUs": None}),
        (
            {"settings": {"MACHINE_RESOURCE_GPUS": "CUDA0"}},
            {"AssignedGPUs": "CUDA0", "GPUs_Capability": None},
        ),
        ({"settings": {"MACHINE_RESOURCE_GPUS": "3"}}, {"GPUs": 3, "AssignedGPUs": None}),
    ],
)
def test_discovery_follows_the_config(node, shown):
    slot = slots(play(job=jobs(hold="true"), nodes=[{"gpus": 2, **node}], until=5))["slot1"]
    assert {name: slot.get(name) for name in shown} == shown


def test_a_slot_type_with_a_constraint_chooses_first():
    def divided(constrained):
        types = {"SLOT_TYPE_1": "cpus=1, gpus=1", "SLOT_TYPE_2": f"GPUs = {constrained}, cpus=1"}
        node = {**MIXED, "settings": types | {"NUM_SLOTS_TYPE_1": "1", "NUM_SLOTS_TYPE_2": "1"}}
        return [slot["AssignedGPUs"] for slot in slots(play(nodes=[node], until=5)).values()]

    assert divided("2 : Capability < 7") == ["GPU-00000002", "GPU-00000001,GPU-00000003"]
    with pytest.raises(BadInput, match="SLOT_TYPE_2: too few of the GPUs of node1"):
        divided("3 : Capability < 7")


@pytest.mark.parametrize(
    ("method", "faulty", "words"),
    [
        ("_free", lambda self, slot: self._assigned[slot], "still has"),
        ("choose_for", lambda self, job, parent, count: self._free(parent)[:count], "does not meet"),
    ],
)
def test_the_property_sees_a_gpu_given_wrongly(method, faulty, words, monkeypatch):
    monkeypatch.setattr(Devices, method, faulty)
    outcome = play(job=gpu_jobs(2, gpus_minimum_capability="9"), nodes=[MIXED], until=30)
    assert any(words in found.message for found in outcome.violations if found.property == "slots-conserved")


SAVED = """Machine = "big"
PartitionableSlot = true
TotalCpus = 4.0
TotalMemory = 4096
TotalGPUs = 2
AssignedGPUs = "GPU-aa,GPU-bb"
AvailableGPUs = { GPUs_GPU_aa }
GPUs_DriverVersion = 11.2
GPUs_GPU_aa = [ Id = "GPU-aa"; Capability = 6.0; DriverVersion = 11.2 ]

Machine = "big"
DynamicSlot = true
GPUs_Capability = 7.5
GPUs_GPU_bb = [ Id = "GPU-bb"; Capability = 7.5; DriverVersion = 11.2 ]
"""


def test_saved_ads_give_every_gpu_and_nothing_is_made_up(tmp_path):
    (tmp_path / "ads").write_text(SAVED)
    (host,) = read_machines(tmp_path / "ads", Linter())
    node = {
        key: attrs.asdict(host)[key] for key in ("cpus", "memory", "gpus", "gpu_properties", "attributes")
    }
    found = slots(play(job=gpu_jobs(gpus_minimum_capability="7"), nodes=[node], until=30))
    assert (found["slot1_1"]["AssignedGPUs"], found["slot1"]["GPUs_DriverVersion"]) == ("GPU-bb", 11.2)
    assert "GPUs_GlobalMemoryMb" not in found["slot1"]


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        ("request_disk = 100G\nrequest_memory = 48G", "--nodes 1x8x48Gx2x100G"),
        ("require_gpus = Capability < 8", "--nodes 1x8x32Gx2 --attribute GPUs_Capability=7"),
        (
            "requirements = GPUs_DriverVersion >= 13.0",
            "--nodes 1x8x32Gx2 --attribute GPUs_DriverVersion=13.0",
        ),
        ("universe = docker\ndocker_image = debian", "--nodes 1x8x32Gx2 --attribute HasDocker=true"),
    ],
)
def test_the_options_that_the_report_gives_let_a_gpu_job_run(lines, options, tmp_path):
    (tmp_path / "job.sub").write_text(f"executable = x\nrequest_gpus = 2\n{lines}\nqueue\n")
    said = poolemu("run", "--submit", tmp_path / "job.sub")
    assert (said.status, re.search(r"add (--.*?);", said["Change"])[1]) == (1, options)
    mended = poolemu("run", "--submit", tmp_path / "job.sub", *shlex.split(options))
    assert (mended.status, "1 completed" in mended.out) == (0, True)


def test_the_jobs_ad_names_its_gpus():
    outcome = play(job=gpu_jobs(request_gpus="2", gpus_minimum_capability="9"), nodes=[MIXED], until=30)
    assert (
        outcome.pool.queue(outcome.pool.submit_hosts[0])["1.0"]["AssignedGPUs"] == "GPU-00000002,GPU-00000004"
    )


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("gpu_properties = [{ Capability = 7 }]", "more GPUs than the 0"),
        ('gpus = 1\ngpu_properties = [{ "two words" = 7 }]', "cannot have the property two words"),
    ],
)
def test_gpus_that_a_scenario_describes_wrongly_are_refused(lines, cause, tmp_path):
    (tmp_path / "s.toml").write_text(
        f'[[hosts]]\nname = "a"\nroles = ["manager", "submit", "execute"]\n{lines}'
    )
    said = poolemu("run", tmp_path / "s.toml")
    assert said.status == 2 and cause in said.err
