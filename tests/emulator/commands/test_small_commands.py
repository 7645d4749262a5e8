"""Commands and options that clients call before or while they submit."""

from commanding import open_shell, small_pool


async def test_maxjobs_refuses_a_larger_submit_and_queues_nothing():
    async with open_shell() as shell:
        result = await shell.submit(3, "-maxjobs 2")
        assert (result.exit, result.stdout) == (1, "Submitting job(s)..")
        assert result.stderr == "\nERROR: Number of submitted jobs would exceed -maxjobs (2)\n"
        assert (await shell.submit(3, "-maxjobs 2 -dry-run -")).exit == 1
        assert await shell.out("condor_q -af ClusterId") == ""
        assert [(await shell.submit(3, f"-maxjobs {most}")).exit for most in (3, 0, -1, -2)] == [0, 0, 0, 1]


async def test_config_val_gives_settings_defaults_and_the_hosts_names():
    async with open_shell(small_pool({"MY_OWN": "a b", "SCHEDD.MY_OWN": "c"})) as shell:
        asked = "my_own JOB_DEFAULT_REQUESTMEMORY FULL_HOSTNAME CONDOR_HOST"
        assert (
            await shell.out(f"condor_config_val {asked}") == "a b\n128\nsubmit.example.org\ncm.example.org\n"
        )
        assert await shell.out("condor_config_val -schedd MY_OWN") == "c\n"
        result = await shell("condor_config_val APPEND_RANK MY_OWN")
        assert (result.exit, result.stdout, result.stderr) == (1, "a b\n", "Not defined: APPEND_RANK\n")


async def test_status_shows_the_collector_with_the_pools_totals():
    async with open_shell(small_pool({"SCHEDD_INTERVAL": "5"})) as shell:
        await shell.submit(3)
        await shell.wait(60)
        heading, _, row = (await shell.out("condor_status -collector")).splitlines()[:3]
        assert heading.split() == ["Name", "Machine", "RunningJobs", "IdleJobs", "HostsTotal"]
        slots = (await shell.out("condor_status -af Name")).split()
        assert row.split()[-4:] == ["cm.example.org", "2", "1", str(len(slots))]
