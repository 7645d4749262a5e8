"""Container jobs, and the macros that a match fills in."""

import pytest
from explaining import poolemu
from small_pools import ad, broken, events, fault, jobs, log, play

from poolemu.emulator import journal
from poolemu.emulator.jobs.expansion import CannotExpand, expanded, match_attributes
from poolemu.emulator.spec import Program

PROGRAMS = {"*": Program(seconds=5)}


@pytest.mark.parametrize(
    ("commands", "needs"),
    [
        ({"universe": "docker", "docker_image": "debian", "executable": ""}, ["HasDocker"]),
        ({"container_image": "docker://debian"}, ["HasContainer", "HasDockerURL"]),
        ({"container_image": "osdf:///a/b.sif"}, ["HasContainer", "HasSIF"]),
        ({"container_image": "images/debian/"}, ["HasContainer", "HasSandboxImage"]),
    ],
)
def test_a_container_job_runs_only_where_the_machine_says_it_can(commands, needs):
    nodes = [{"attributes": dict.fromkeys(names, True)} for names in (needs[1:], needs, needs[:-1])]
    outcome = play(job=jobs(2, **commands), nodes=nodes, programs=PROGRAMS, assume_files=True)
    assert [event.host for event in outcome.pool.journal.of(journal.ProgramStarted)] == ["node2"] * 2
    assert (log(outcome), broken(outcome)) == ("000 001 005", [])


def test_an_executable_that_is_not_transferred_is_in_the_image():
    job = jobs(universe="docker", docker_image="a", executable="/opt/job.sh", transfer_executable="false")
    assert log(play(job=job, nodes=[{"attributes": {"HasDocker": True}}])) == "000 001 005"


def test_an_image_that_is_missing_holds_the_job():
    node = {"attributes": {"HasContainer": True, "HasSIF": True}}
    assert "a.sif" in ad(play(job=jobs(container_image="a.sif"), nodes=[node], until=30))["HoldReason"]


@pytest.mark.parametrize(
    ("written", "filled"),
    [
        ("$$(memory) $$(OpSys)", "512 LINUX"),
        ("$$(Site:none) $$(OpSys:none) $$(Site:)", "none LINUX "),
        ("$$([TARGET.Memory * Share]) $$([{1, 2}[1]])", "1024 2"),
        ('$$([strcat("x", OpSys)])', "xLINUX"),
        ("$$(DOLLARDOLLAR)(Memory)", "$$(Memory)"),
    ],
)
def test_macros_are_filled_from_the_slot(written, filled):
    job = {"Args": written, "Share": 2}
    assert expanded(job | match_attributes(job, {"Memory": 512, "OpSys": "LINUX"}, 0)) == {"Args": filled}


@pytest.mark.parametrize("name", ["Site", "TARGET.Memory", "[Site + 1]", "[1 +]"])
def test_a_macro_that_cannot_be_filled_is_named(name):
    with pytest.raises(CannotExpand) as raised:
        match_attributes({"Args": f"$$({name})"}, {"Memory": 512}, 0)
    assert str(raised.value) == f"Cannot expand $$ expression ({name})."


def test_the_hold_for_a_macro_has_no_code_and_breaks_no_property():
    outcome = play(job=jobs(3, arguments="$$(Site)"))
    assert [log(outcome, f"1.{proc}") for proc in range(3)] == ["000 012"] * 3
    assert (ad(outcome)["HoldReasonCode"], broken(outcome)) == (0, [])


@pytest.mark.parametrize("assumed", [False, True])
def test_an_executable_that_the_match_chooses_runs_its_own_program(assumed):
    programs = {"job.LINUX": Program(exit_code=3)} if not assumed else {"*": Program(exit_code=3)}
    job = jobs(executable="job.$$(OpSys)")
    assert ad(play(job=job, programs=programs, assume_files=assumed))["ExitCode"] == 3


def test_the_queue_keeps_what_was_filled_in_for_the_next_schedd():
    restart = fault(30, "kill-daemon", host="submit", daemon="schedd")
    outcome = play(restart, job=jobs(output="out.$$(Cpus)"))
    assert events(outcome, code=5) and not broken(outcome)
    assert outcome.pool.hosts["submit"].files.exists("/home/alice/out.1")


def test_the_report_names_the_line_whose_macro_held_the_job(tmp_path):
    (tmp_path / "job.sub").write_text("executable = x\narguments = $$(Site)\nqueue\n")
    said = poolemu("run", "--submit", tmp_path / "job.sub", "--nodes", "1x1")
    assert "has no attribute Site" in said["Cause"] and "job.sub:2" in said["Config"]
    assert "$$(Site:none)" in said["Change"]


def test_lint_has_nothing_to_say_of_a_sound_file(tmp_path):
    (tmp_path / "job.sub").write_text(
        "container_image = docker://debian\narguments = $$([Memory > 1]) $$(Name:x)\nrequest_gpus = 1\n"
        "require_gpus = Capability > 7\ngpus_minimum_memory = 4GB\n"
        "requirements = GPUs_DriverVersion > 12\nqueue\n"
    )
    assert "0 not modelled; 0 errors, 0 warnings" in poolemu("lint", tmp_path / "job.sub").out
