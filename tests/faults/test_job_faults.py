"""The faults that the search of a client aims at one job or one command."""

import pytest
from commanding import open_shell

from poolemu.emulator import codes, journal
from poolemu.faults import Injector, build
from poolemu.properties.scenarios.scenario import Inject


def begin(pool, name, **fields):
    Injector(pool).begin(build(Inject(0, name, fields), pool.spec), fields, None)


@pytest.mark.parametrize(
    ("name", "fields", "expected", "status"),
    [
        ("force-evict", {}, [0, 1, 4, 1, 5], 0),
        ("job-failure", {}, [0, 1, 5], 1),
        ("force-hold", {"release_after": 20}, [0, 12, 13, 1, 5], 0),
        ("force-hold", {"release_after": 20, "running": True}, [0, 1, 4, 12, 13, 1, 5], 0),
    ],
)
async def test_only_the_named_job_is_struck_and_only_once(name, fields, expected, status):
    async with open_shell() as shell:
        begin(shell.pool, name, job="1.1", **fields)
        await shell.submit(2)
        await shell.wait(900)
        events = [one for one in shell.pool.journal.of(journal.JobEvent) if one.code not in (6, 40)]
    spared, struck = ([one for one in events if one.job == f"submit#1.{proc}"] for proc in (0, 1))
    assert [one.code for one in spared] == [codes.SUBMIT, codes.EXECUTE, codes.TERMINATED]
    assert ([one.code for one in struck], struck[-1].data["status"]) == (expected, status)


async def test_only_the_nth_command_is_denied():
    async with open_shell() as shell:
        injector, fields = Injector(shell.pool), {"host": "submit", "command": "QUERY_JOB_ADS", "nth": 2}
        injector.begin(build(Inject(0, "permission-denied", fields), shell.pool.spec), fields, None)
        assert [(await shell("condor_q")).exit for _ in range(3)] == [0, 1, 0]
