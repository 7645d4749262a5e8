"""Pools built from options: attributes, config by role, and hosts that the ALLOW lists admit."""

import shlex
from pathlib import Path

import pytest
from explaining import poolemu

from poolemu.emulator.classads import ads
from poolemu.emulator.errors import BadInput
from poolemu.emulator.spec import Program
from poolemu.lint import Linter
from poolemu.loading import load_scenario, site_scenario
from poolemu.properties.running.player import play
from poolemu.properties.scenarios.loading import Nodes
from poolemu.properties.scenarios.loading.attributes import as_option, read_machine_attributes
from poolemu.properties.scenarios.loading.machines import read_machines


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write({"job.sub": "executable = x\nqueue\n"})


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text.replace("; ", "\n") + "\n")


def run(*options):
    said = poolemu("run", "--submit", "job.sub", "--nodes", "1x1", "--transport", "memory", *options)
    return said.status, " ".join((said.out + said.err).split())


def pool(config, nodes="2x1"):
    write({"a.conf": config})
    kinds = [Nodes.parse(nodes)] if nodes else []
    return site_scenario([Path("a.conf")], [Path("job.sub")], kinds, program=Program(seconds=1))


def completes(scenario):
    return [job["ad"]["JobStatus"] for job in play(scenario, "memory").to_json()["jobs"]] == [4]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("X", "true"),
        ("X = True", "true"),
        ("X=-3", "-3"),
        ("X=7.5", "7.5"),
        ("X=UW-Madison", '"UW-Madison"'),
        ("X=7.11.0", '"7.11.0"'),
        ("X=http,https", '"http,https"'),
        ("X='a b'", '"a b"'),
        ('X="7"', '"7"'),
        ('X={"a", 2}', '{"a", 2}'),
        ("X=Memory > 100", "Memory > 100"),
    ],
)
def test_an_attribute_is_read_as_it_is_typed_and_can_be_typed_again(typed, meant):
    ad = read_machine_attributes([typed])
    assert ads.unparse(ad["X"]) == meant
    assert read_machine_attributes(shlex.split(as_option("--attribute", "X", ad["X"]))[1:]) == ad


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--attribute=X==1", "write NAME=VALUE"),
        ("--attribute=X=(1", "not a valid ClassAd expression"),
        ("--attribute=memory=5", "comes from --nodes"),
        ("--job-attribute==1", "write NAME=VALUE"),
        ("--user=root", "ordinary account"),
        ("--daemon-identity=condor", "user@domain"),
    ],
)
def test_a_bad_value_is_refused(option, cause):
    status, said = run(option)
    assert status == 2 and cause in said


@pytest.mark.parametrize(
    ("config", "submit", "line", "options"),
    [
        ("START = NODE_IS_HEALTHY =?= True", "", "a.conf:1", "--attribute NODE_IS_HEALTHY=true"),
        ("", 'requirements = Rack > 4 && OpSysAndVer == "Alma9"', "job.sub:2",
         "--attribute Rack=5 --attribute OpSysAndVer=Alma9"),
        ('NEGOTIATOR_SLOT_CONSTRAINT = !isUndefined(Site) && Site != "none"', "", "a.conf:1",
         "--attribute Site=any"),
        ('START = TARGET.Queue == "short" && Owner == "bob"', "", "a.conf:1",
         "--job-attribute Queue=short --user bob"),
        ("ALLOW_NEGOTIATOR = pool@a.edu; START = Up", "", "a.conf:1",
         "--daemon-identity pool@a.edu --attribute Up=true"),
        ("ALLOW_WRITE = bob@*", "", "a.conf:1", "--user bob"),
    ],
)  # fmt: skip
def test_what_the_pool_lacks_is_named_with_its_line_and_the_options_that_give_it(
    config, submit, line, options
):
    write({"a.conf": config, "job.sub": f"executable = x; {submit}; queue"})
    status, said = run("--config", "a.conf")
    assert status != 0 and line in said and options in said
    status, said = run("--config", "a.conf", *options.split())
    assert status == 0 and "1 completed" in said


@pytest.mark.parametrize("config", ["START = RequestMemroy < 5000", "IsGood = True; START = IsGood"])
def test_a_mistake_in_the_files_is_not_blamed_on_the_pool(config):
    write({"a.conf": config})
    status, said = run("--config", "a.conf")
    assert status == 1 and "--attribute" not in said


def test_saved_machines_keep_the_sites_attributes_whatever_they_begin_with():
    write({"status": 'Machine = "a"; Cpus = 1; Memory = 9; StartJobs = true; DiskIsOK = true; JobStart = 5'})
    assert read_machines(Path("status"), Linter())[0].attributes == {"StartJobs": True, "DiskIsOK": True}


def test_the_nodes_have_the_slot_users_that_their_config_names():
    assert completes(pool("STARTER_ALLOW_RUNAS_OWNER = False; SLOT1_1_USER = s1; SLOT1_USER = s0"))


PASSWORD = "UID_DOMAIN = a.edu; SEC_DEFAULT_AUTHENTICATION_METHODS = FS, PASSWORD; "


@pytest.mark.parametrize(
    ("config", "places"),
    [
        ("UID_DOMAIN = a.edu; ALLOW_DAEMON = condor_pool@a.edu/*.a.edu", "submit.a.edu node2.a.edu"),
        (PASSWORD + "ALLOW_DAEMON = condor@password", "node1.a.edu"),
        ("TRUST_DOMAIN = t.org; ALLOW_DAEMON = ep@t.org; ALLOW_NEGOTIATOR = pool@t.org", "node1"),
        ("ALLOW_DAEMON = wn*.farm.a.edu, ce.a.edu; ALLOW_WRITE = *.a.edu", "ce.a.edu wn2.farm.a.edu"),
        ("ALLOW_DAEMON = one.a.edu two.a.edu three.a.edu", "one.a.edu two.a.edu three.a.edu"),
        ("ALLOW_DAEMON = login, n1, n2", "login n1 n2"),
        ("ALLOW_ADVERTISE_STARTD = 10.2.*.*; ALLOW_DAEMON = 10.1.0.7; ALLOW_NEGOTIATOR = 10.3.0.0/24",
         "10.2.0.2 10.1.0.7 10.3.0.1"),
        ("ALLOW_DAEMON = 10.0.0.0/255.255.255.0; DENY_DAEMON = 10.0.0.0/28", "10.0.0.16"),
        ("ALLOW_DAEMON = 10.0.0.0/30, 10.9.0.0/30", "10.0.0.2 10.9.0.1"),
        ("UID_DOMAIN = a.edu; ALLOW_DAEMON = *.a.edu; DENY_DAEMON = node1.a.edu", "node2.a.edu node3.a.edu"),
        ("A = m1.a.edu; CONDOR_HOST = $(A):9620, m2.a.edu; ALLOW_NEGOTIATOR = m1.a.edu m2.a.edu", "m1.a.edu"),
        ("COLLECTOR_HOST = c1.a.edu:9618?sock=c, c2.a.edu; ALLOW_NEGOTIATOR = c1.a.edu", "c1.a.edu"),
        ("CONDOR_HOST = h.a.edu; use ROLE:CentralManager,Submit; ALLOW_WRITE = $(CONDOR_HOST)", "h.a.edu"),
        ("CONDOR_HOST = 10.4.0.9; ALLOW_NEGOTIATOR = 10.4.0.9", "10.4.0.9"),
    ],
)  # fmt: skip
def test_a_sound_list_admits_the_hosts(config, places):
    scenario = pool(config)
    assert {*places.split()} <= {place for host in scenario.hosts for place in (host.name, host.address)}
    assert not any("ALLOW" in warning for warning in scenario.warnings) and completes(scenario)


@pytest.mark.parametrize(
    "config",
    [
        "CONDOR_HOST = cm.a.edu; ALLOW_NEGOTIATOR = old.a.edu",
        "CONDOR_HOST = cm.a.edu; ALLOW_DAEMON = $(CONDOR_HOST), submit.a.edu",
        "ALLOW_DAEMON = cm.a.edu, node*.a.edu",
        "ALLOW_ADVERTISE_SCHEDD = $(FULL_HOSTNAME), $(IP_ADDRESS), 127.0.0.1",
        "ALLOW_DAEMON = condr@*",
        "ALLOW_DAEMON = condor_pool@*; USE_POOL_USERNAME_EQUIVALENT = False",
        "UID_DOMAIN = site.edu; ALLOW_DAEMON = *.stie.edu",
        "ALLOW_DAEMON = 10.0.0.0/24; DENY_DAEMON = 10.*",
    ],
)
def test_an_unsound_list_still_fails(config):
    scenario = pool(config)
    assert any("so that is refused" in warning for warning in scenario.warnings) and not completes(scenario)


def test_the_default_pool_has_only_as_many_nodes_as_a_list_names():
    scenario = pool("ALLOW_DAEMON = submit.a.edu, node7.a.edu", nodes="")
    assert [host.name for host in scenario.hosts] == ["cm.a.edu", "submit.a.edu", "node7.a.edu"]


def test_a_list_from_before_the_password_identity_changed_gets_a_warning():
    scenario = pool(PASSWORD + "ALLOW_DAEMON = condor_pool@a.edu")
    [warning] = scenario.warnings
    assert warning.startswith("a.conf:3: ALLOW_DAEMON: does not name condor@password") and completes(scenario)


def test_a_scenarios_daemons_also_have_the_identity_that_their_method_gives():
    write({"a.conf": PASSWORD + "ALLOW_DAEMON = condor@password"})
    hosts = '{ name = "a", roles = ["manager", "submit"] }, { name = "b", roles = ["execute"] }'
    write({"s.toml": f'config = ["a.conf"]; hosts = [{hosts}]'})
    assert load_scenario("s.toml").hosts[1].identity == "condor@password"


ROLES = {
    "repo/00.conf": "START = False",
    "repo/worker/10.conf": "use ROLE : Execute; START = True",
    "repo/cm/10.conf": "DAEMON_LIST = MASTER, COLLECTOR, NEGOTIATOR; START = False; NEGOTIATOR_INTERVAL = 7",
    "repo/ap/10.conf": "use role:get_htcondor_submit; START = False; MAX_JOBS_RUNNING = 9",
}
BY_ROLE = "--manager-config repo/cm --submit-config repo/ap --execute-config repo/worker".split()


def test_each_role_reads_its_own_config_after_the_common_one():
    write(ROLES)
    status, said = run("--config", "repo", *BY_ROLE)
    assert status == 0 and "1 completed" in said and "note:" not in said
    assert "repo/worker is not read" in run("--config", "repo")[1]


def test_lint_takes_config_by_role():
    write(ROLES | {"repo/worker/20.conf": "PREEMPT = (1"})
    said = poolemu("lint", "repo/00.conf", *BY_ROLE)
    assert said.status == 1 and "repo/worker/20.conf:1: error" in said.out and "repo/cm/10.conf:3" in said.out


def test_files_of_one_folder_that_declare_different_roles_go_to_those_roles():
    write({f"d/{Path(name).parent.name}": text for name, text in ROLES.items()})
    notes = []
    hosts = site_scenario([Path("d")], note=notes.append).hosts[:3]
    assert [{origin[2:-2] for origin in host.origins.values()} - {"repo"} for host in hosts] == [
        {"cm"}, {"ap"}, {"worker"}
    ]  # fmt: skip
    assert len(notes) == 3


def test_a_head_node_is_both_manager_and_submit_host():
    write({"head": "use ROLE : CentralManager, Submit", "node": "use ROLE : Execute"})
    hosts = site_scenario([Path("head"), Path("node")], nodes=[Nodes.parse("1x1")]).hosts
    assert [host.roles for host in hosts] == [("manager", "submit"), ("execute",)]


@pytest.mark.parametrize(
    ("files", "link", "cause"),
    [
        ({}, "", "d: gives no config file: it is empty"),
        ({"d/worker/a": "A = 1"}, "", r"worker \(a folder\).*--execute-config d/worker"),
        ({"d/a.conf~": "A = 1"}, "", "a.conf~ .a name that LOCAL_CONFIG_DIR_EXCLUDE_REGEXP"),
        ({}, "d/a.conf", "a.conf .a link to gone, which does not exist"),
        ({}, "d", "it is a link to gone"),
    ],
)
def test_a_config_path_that_gives_no_file_is_refused_with_what_is_there(files, link, cause):
    if link != "d":
        Path("d").mkdir()
    write(files)
    if link:
        Path(link).symlink_to("gone")
    with pytest.raises(BadInput, match=cause):
        site_scenario([Path("d")])
