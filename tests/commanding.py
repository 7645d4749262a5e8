"""Run commands on a pool, as the tests of the commands need to."""

import contextlib
import shlex

from poolemu.emulator import commands as tools
from poolemu.emulator.pool import open_pool
from poolemu.emulator.spec import HostSpec, JobGroup, PoolSpec, Program

USERS = {"alice": 2001, "bob": 2002}
SETTINGS = {"UID_DOMAIN": "example.org", "NEGOTIATOR_INTERVAL": "5", "NEGOTIATOR_CYCLE_DELAY": "1"}


def small_pool(settings=None, files=(), **more):
    settings = SETTINGS | (settings or {})
    hosts = (
        HostSpec("cm", ("manager",), users=USERS, settings=settings),
        HostSpec("submit", ("submit",), "127.0.0.2", USERS, tuple(files), settings=settings),
        HostSpec("node1", ("execute",), users=USERS, cpus=2, memory=4096, settings=settings),
    )
    return PoolSpec(hosts=hosts, programs={"job.sh": Program(seconds=100)}, **more)


class Shell:
    def __init__(self, pool):
        self.pool = pool

    async def __call__(self, line, user="alice", host="submit", submission=None, environment=None):
        results = []

        def ended(result):
            results.append(result)
            self.pool.kernel.stop()

        where = self.pool.host(host)
        tools.start_command(where, shlex.split(line), user, where.home(user), ended, submission, environment)
        while not results:
            await self.wait(60)
        return results[0]

    async def out(self, line, **who):
        result = await self(line, **who)
        assert result.exit == 0, result.stderr
        return result.stdout

    async def submit(self, count=1, options="", user="alice", **commands):
        group = JobGroup({"executable": "job.sh", **commands}, count)
        return await self(f"condor_submit {options} job.sub", user, submission=(group,))

    async def wait(self, seconds):
        await self.pool.kernel.run_until(self.pool.now + seconds)


@contextlib.asynccontextmanager
async def open_shell(spec=None, daemons=()):
    """`daemons` stand in for the pool's own of their kinds."""
    async with open_pool(spec or small_pool(), "memory") as pool:
        pool.daemon_types |= {daemon.kind: daemon for daemon in daemons}
        await pool.start()
        yield Shell(pool)
