"""Every command against a running pool: what it prints, how it exits, and what it does when a peer fails."""

import json
import re
import shlex

import pytest
from commanding import open_shell, small_pool

from poolemu.emulator import commands as tools
from poolemu.emulator import messages
from poolemu.emulator.errors import BadInput
from poolemu.emulator.world.rules import Fate


def spoil(shell, name, fate=Fate.CLOSE):
    return shell.pool.network.rule(lambda sent: fate if messages.name_of(sent.message) == name else None)


def outcome(result):
    return result.exit, result.stdout, result.stderr


async def test_submit_reports_its_cluster_in_each_style():
    async with open_shell() as shell:
        assert outcome(await shell.submit(2)) == (
            0,
            "Submitting job(s)..\n2 job(s) submitted to cluster 1.\n",
            "To monitor your job(s), run: condor_watch_q -clusters 1\n",
        )
        assert outcome(await shell.submit(3, "--terse")) == (0, "2.0 - 2.2\n", "")
        assert "\n** Proc 3.1:\n" in (await shell.submit(2, "-verbose")).stdout
        await shell.submit(1, "-dry-run ads.txt")
        assert await shell.out("condor_q -af ClusterId") == "1\n1\n2\n2\n2\n3\n3\n"
        assert b'Cmd="/home/alice/job.sh"' in shell.pool.host("submit").files.peek("/home/alice/ads.txt").data


async def test_a_refused_submit_queues_nothing():
    async with open_shell(small_pool({"SUBMIT_SKIP_FILECHECKS": "false"})) as shell:
        result = await shell.submit(input="absent.dat")
        assert (result.exit, result.valid) == (1, False)
        assert 'Can\'t open "/home/alice/absent.dat"' in result.stderr
        assert await shell.out("condor_q -af ClusterId") == ""


@pytest.mark.parametrize(
    ("message", "queued"),
    [("NEW_CLUSTER_REPLY", ""), ("COMMIT_TRANSACTION", ""), ("COMMIT_TRANSACTION_REPLY", "0\n")],
)
async def test_a_submit_that_loses_its_connection_fails_and_may_have_committed(message, queued):
    async with open_shell() as shell:
        with spoil(shell, message):
            result = await shell.submit()
        assert (result.exit, result.valid, "submitted" in result.stdout) == (1, True, False)
        assert "ERROR: Failed to" in result.stderr
        assert await shell.out("condor_q -af ProcId") == queued


async def test_a_job_shows_in_the_queue_then_on_its_slot_then_in_the_history():
    async with open_shell() as shell:
        await shell.submit(arguments="one two")
        await shell.wait(30)
        assert re.search(r"\nalice ID: 1 +1/5  12:00 +_ +1 +_ +1 1\.0\n", await shell.out("condor_q"))
        assert re.search(
            r"1\.0 +alice .* 0\+00:00:\d\d R  0 .* job.sh one two\n", await shell.out("condor_q -nobatch")
        )
        assert "slot1_1@node1.example.org\n" in await shell.out("condor_q -run")
        assert json.loads(await shell.out("condor_q -json"))[0]["JobStatus"] == 2
        assert json.loads(await shell.out("condor_q -totals -json"))[0]["MyRunning"] == 1
        assert await shell.out("condor_q -global -af:j Owner", host="cm") == "1.0 alice\n"
        assert "Job is running" in await shell.out("condor_q -analyze 1")
        assert re.search(
            r"slot1_1@node1.example.org +LINUX +X86_64 +Claimed +Busy", await shell.out("condor_status")
        )
        assert re.search(
            r"node1.example.org x64/\w+ +1 +2 .* 4\.00 +1 ", await shell.out("condor_status -compact")
        )
        assert "alice@example.org" in await shell.out("condor_status -claimed")
        assert await shell.out("condor_status node1 -af Cpus") == "1\n1\n"
        assert re.search(r"submit.example.org +\d +\d +0\n", await shell.out("condor_status -schedd"))
        assert "alice@example.org submit.example.org" in await shell.out("condor_status -submitters")
        assert re.search(
            r"node1.example.org +25.14.0 +2 +4.0 GB +0\+00:00", await shell.out("condor_status -master")
        )
        assert re.search(r"alice@example.org +500\.\d\d +1000.00 +1 ", await shell.out("condor_userprio"))
        await shell.wait(100)
        assert await shell.out("condor_q -json") == ""
        assert re.search(
            r"\n1\.0 +alice .* 0\+00:01:4\d C .* job.sh one two\n", await shell.out("condor_history")
        )
        assert await shell.out("condor_history -name submit 1 -af ExitCode", host="cm") == "0\n"


async def test_condor_q_shows_ones_own_jobs_unless_others_are_named():
    async with open_shell() as shell:
        await shell.submit(2, hold="true")
        await shell.submit(user="bob", hold="true")
        assert await shell.out("condor_q -af Owner", user="bob") == "bob\n"
        assert await shell.out("condor_q 1.1 -af Owner", user="bob") == "alice\n"
        assert await shell.out("condor_q -af ClusterId", user="root") == "1\n1\n2\n"
        assert await shell.out("condor_q -allusers -limit 2 -af ProcId", user="bob") == "0\n1\n"
        totals = re.findall(r"Total for (.*): (\d) jobs", await shell.out("condor_q -totals"))
        assert totals == [("query", "2"), ("alice@example.org", "2"), ("all users", "3")]


@pytest.mark.parametrize("value", ['real("inf")', 'real("nan")', '"text"', "{1}", "error"])
async def test_the_tables_print_whatever_a_user_sets_an_attribute_to(value):
    async with open_shell() as shell:
        await shell.submit(requirements="false", **{"my.ImageSize": value, "request_cpus": value})
        for options in "", "-nobatch", "-idle", "-af:j RequestCpus", "-format %d RequestCpus -af:j Owner":
            assert "1.0" in await shell.out(f"condor_q {options}")


ACTIONS = [
    ("condor_hold 1.0", 0, "Job 1.0 held\n", ""),
    ("condor_hold 1.0", 1, "", "\nJob 1.0 already held\n"),
    ("condor_release 1.1", 1, "", "\nJob 1.1 not held to be released\n"),
    ("condor_hold 1.1 9.0 -reason why -subcode 4", 0, "Job 1.1 held\n", "Job 9.0 not found\n"),
    ("condor_q 1.1 -af HoldReason HoldReasonSubCode", 0, "why (by user alice) 4\n", ""),
    ("condor_rm 2.0", 1, "", "\nPermission denied to remove job 2.0\n"),
    ("condor_release alice", 0, 'All jobs of user "alice" have been released\n', ""),
    ("condor_release 1", 1, "", "\nCouldn't find/release all jobs in cluster 1\n"),
    ("condor_vacate_job 1.0", 1, "", "\nJob 1.0 not running to be vacated\n"),
    ("condor_qedit 1 RequestMemory 64", 0, 'Set attribute "RequestMemory" for 2 matching jobs.\n', ""),
    ("condor_qedit 1.0 jobprio -5", 0, 'Set attribute "jobprio" for 1 matching jobs.\n', ""),
    ("condor_q -af RequestMemory JobPrio", 0, "64 -5\n64 0\n", ""),
    (
        "condor_rm -constraint ProcId==1",
        0,
        "All jobs matching constraint (ProcId==1) have been marked for removal\n",
        "",
    ),
    ("condor_rm 1", 0, "All jobs in cluster 1 have been marked for removal\n", ""),
]


async def test_actions_answer_in_the_real_words():
    async with open_shell() as shell:
        for count, user in (2, "alice"), (1, "bob"):
            await shell.submit(count, user=user, requirements="false")
        for line, *expected in ACTIONS:
            assert outcome(await shell(line)) == tuple(expected), line


@pytest.mark.parametrize(
    ("message", "status"), [("ACT_ON_JOBS_RESULT", 5), ("ACT_ON_JOBS_OK", 5), ("ACT_ON_JOBS_DONE", 1)]
)
async def test_a_release_that_loses_its_connection_fails_and_changes_all_or_none(message, status):
    async with open_shell() as shell:
        await shell.submit(3, hold="true", requirements="false")
        with spoil(shell, message):
            result = await shell("condor_release 1")
        assert (result.exit, result.stdout, result.valid) == (1, "", True)
        assert result.stderr.endswith("Couldn't find/release all jobs in cluster 1\n")
        assert await shell.out("condor_q -af JobStatus") == f"{status}\n" * 3


QUERIES = [
    ("condor_q", "submit", "schedd", "QUERY_JOB_ADS_REPLY", "Failed to fetch ads from"),
    ("condor_q -json", "submit", "schedd", "QUERY_JOB_ADS_REPLY", "Failed to fetch ads from"),
    ("condor_q -af ClusterId", "submit", "schedd", "QUERY_JOB_ADS_REPLY", "Failed to fetch ads from"),
    ("condor_q -better-analyze", "cm", "collector", "QUERY_ADS_REPLY", "communication error"),
    ("condor_q -global", "cm", "collector", "QUERY_ADS_REPLY", "communication error"),
    ("condor_history -name submit", "submit", "schedd", "QUERY_JOB_ADS_REPLY", "Unable to send history"),
    ("condor_status -json", "cm", "collector", "QUERY_ADS_REPLY", "communication error"),
    ("condor_userprio", "cm", "negotiator", "QUERY_ADS_REPLY", "Can't query negotiator"),
    ("condor_qedit 1 A 1", "submit", "schedd", "SET_ATTRIBUTE_REPLY", "Failed to connect to queue manager"),
    ("condor_hold 1", "submit", "schedd", "ACT_ON_JOBS_RESULT", "Couldn't find/hold"),
    ("condor_drain node1", "node1", "startd", "ACK", "Attempt to send DRAIN_JOBS"),
]


@pytest.mark.parametrize("trouble", ["dead", Fate.CLOSE, Fate.LOSE])
@pytest.mark.parametrize(("line", "host", "daemon", "reply", "complaint"), QUERIES)
async def test_no_answer_is_a_failure_and_never_an_empty_success(
    line, host, daemon, reply, complaint, trouble
):
    async with open_shell() as shell:
        await shell.submit(hold="true")
        if trouble == "dead":
            shell.pool.host(host).find(daemon)[0].kill()
        with spoil(shell, reply, None if trouble == "dead" else trouble):
            result = await shell(line)
        assert (result.exit, result.stdout, result.valid) == (1, "", True)
        assert complaint in result.stderr
        assert ("CEDAR:6001:Failed to connect" in result.stderr) == (trouble == "dead")


async def test_the_history_can_be_read_while_the_schedd_is_down():
    async with open_shell() as shell:
        await shell.submit(hold="true")
        await shell.out("condor_rm 1")
        await shell.wait(5)
        shell.pool.host("submit").find("schedd")[0].kill()
        assert await shell.out("condor_history -af:j JobStatus") == "1.0 3\n"


async def test_an_administrators_commands_reach_their_daemons():
    async with open_shell() as shell:

        async def as_root(line, host="node1"):
            text = await shell.out(line, user="root", host=host)
            await shell.wait(30)
            return text

        node = shell.pool.host("node1")
        assert (
            await as_root("condor_off -fast -daemon startd")
            == 'Sent "Kill-Daemon-Fast" command for "startd" to local master\n'
        )
        assert not node.find("startd")
        assert (
            await as_root("condor_on node1", "cm")
            == 'Sent "Spawn-All-Daemons" command to master node1.example.org\n'
        )
        first = node.find("startd")
        assert await as_root("condor_reconfig") == 'Sent "Reconfig" command to local master\n'
        assert node.find("startd") == first != []
        assert await as_root("condor_restart") == 'Sent "Restart" command to local master\n'
        assert node.find("startd") not in (first, [])
        await shell.submit()
        await shell.wait(10)
        await as_root("condor_vacate")
        assert await shell.out("condor_q -af 'NumShadowStarts > 1 || JobStatus == 1'") == "true\n"
        await as_root("condor_drain -fast node1")
        assert await shell.out("condor_status -af State") == "Drained\n"
        await as_root("condor_userprio -setfactor bob@example.org 10", "cm")
        assert await shell.out("condor_userprio bob -af Priority") == "5.0\n"
        assert (await shell("condor_off node1")).exit == 1


async def test_shell_commands_obey_owners_and_modes():
    async with open_shell() as shell:
        for line in "mkdir -p a/b", "touch a/b/c", "chmod 500 a/b":
            assert outcome(await shell(line)) == (0, "", "")
        assert outcome(await shell("touch a/b/d")) == (
            1,
            "",
            "touch: cannot touch 'a/b/d': Permission denied\n",
        )
        assert (await shell("useradd -u 2003 carol")).stderr == "useradd: Permission denied.\n"
        await shell.out("useradd -u 2003 carol", user="root")
        await shell.out("touch mine", user="carol")
        assert shell.pool.host("submit").files.exists("/home/carol/mine")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("condor_q -xml", "does not have the option -xml"),
        ("condor_q -wide:100", "does not have the option -wide:100"),
        ("condor_q -af:z Owner", "does not have the option -af:z"),
        ("condor_q -af -json", "-af requires another argument"),
        ("condor_q -constraint 'a =='", "not a valid ClassAd expression"),
        ("condor_q -format %d%d A", "takes one conversion"),
        ("condor_q -run -hold", "incompatible"),
        ("condor_q -limit 0", "above zero"),
        ("condor_q \udcff", "not UTF-8"),
        ("condor_status -schedd -compact", "cannot combine"),
        ("condor_history -epochs", "does not have the option -epochs"),
        ("condor_userprio -setfactor alice 2", "full name"),
        ("condor_submit -interactive job.sub", "does not have the option -interactive"),
        ("condor_rm", "did not specify any jobs"),
        ("condor_qedit 1 A", "no value"),
        ("condor_ssh_to_job 1", "no command 'condor_ssh_to_job'"),
    ],
)
def test_bad_usage_is_refused_with_its_cause(line, cause):
    with pytest.raises(BadInput, match=re.escape(cause)):
        tools.check_command(shlex.split(line))
