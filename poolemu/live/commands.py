"""What the commands on a live pool's PATH do."""

import math
import os
import re
from collections.abc import Callable
from pathlib import Path

import attrs
import trio

from ..emulator import commands
from ..emulator.commands.submit import parse_arguments
from ..emulator.config.languages import SubmitRequest, jobs_of
from ..emulator.config.languages.sandbox import Sandbox
from ..emulator.config.languages.submit import SubmitDocument
from ..emulator.errors import BadInput
from ..emulator.live.clock import PacedClock
from ..emulator.live.disk import is_utf8
from ..emulator.live.server import ClientGone, Request
from ..emulator.live.wait import condor_wait
from ..emulator.spec import Submission
from ..emulator.world.process import Process
from ..properties.running.player import Player
from ..properties.scenarios.scenario import Step
from .handle import FAULT_COMMAND
from .real_tools import ONLY_REAL, why_missing
from .recording import Recording
from .short_faults import parse_fault

# On a machine that has HTCondor, these would otherwise reach its real pool.
_MISSING = """
    condor_advertise condor_fetchlog condor_now condor_ping condor_prio condor_qusers
    condor_run condor_ssh_to_job condor_tail condor_who
"""
_MODELLED = [name for name in commands.COMMANDS if name.startswith("condor_")]
NAMES = list(dict.fromkeys([*_MODELLED, "condor_wait", FAULT_COMMAND, *ONLY_REAL, *_MISSING.split()]))
_OWN_STREAM = re.compile(r"-$|/dev/|/proc/self/")


@attrs.frozen
class Commands:
    player: Player
    clock: PacedClock
    sandbox: Sandbox
    recording: Recording
    user: str
    on_refusal: Callable[[str], None]  # gets the reason for each command line that is refused

    async def answer(self, request: Request) -> int:
        try:
            return await self._answer(request)
        except BadInput as error:
            name = request.argv[0]
            # The list of what poolemu does have would bury the reason.
            reason = re.split(r"; (?:it has|use): ", str(error).removeprefix(f"{name}: "))[0]
            self.on_refusal(f"{name}: {reason}")
            raise

    async def _answer(self, request: Request) -> int:
        name = request.argv[0]
        if name in ONLY_REAL:
            raise BadInput(why_missing(name))
        if name == "condor_wait":
            return await condor_wait(request)
        for text in request.cwd, *request.argv:
            if not is_utf8(text):
                raise BadInput(
                    f"poolemu takes only arguments and folders in UTF-8, not {os.fsencode(text)!r}"
                )
        if name == FAULT_COMMAND:
            return await self._fault(request.argv[1:])
        if name not in _MODELLED:
            raise BadInput(f"poolemu does not have this command; it has: {' '.join(_MODELLED)} condor_wait")
        commands.check_command(request.argv)
        variables = {name: value for name, value in request.environment.items() if is_utf8(name + value)}
        lost = [name for name in request.environment if name not in variables]
        request = attrs.evolve(request, environment=variables)
        submission = await self._submission(request) if name == "condor_submit" else None
        if lost and any("getenv" in group.commands for group in submission or ()):
            await request.write(stderr=f"WARNING: getenv leaves out what is not UTF-8: {' '.join(lost)}\n")
        return await self._run(request, submission)

    def schedule(self, step: Step) -> None:
        self.clock.at(step.at, lambda: self._play(step))

    async def _play(self, step: Step) -> None:
        result = await self.player.play(step)
        self.recording.steps.append(attrs.evolve(step, at=result.at))

    async def _fault(self, words: list[str]) -> int:
        """Run poolemu-fault. It returns once the fault is in force, or at once if the fault is for later."""
        step = None if words == ["--heal"] else parse_fault(words, self.player.scenario)

        async def act() -> None:
            if step is None:
                self.player.faults.heal_untimed()
                self.recording.healed(self.player.pool.now)
            elif step.at > self.player.pool.now:
                self.schedule(step)
            else:
                await self._play(step)

        await self.clock.call(act)
        return 0

    async def _submission(self, request: Request) -> Submission:
        given = parse_arguments(request.argv)
        source: Path | str = Path(request.cwd, given.file)
        if _OWN_STREAM.match(given.file):
            source = (await request.read(given.file)).decode(errors="surrogateescape")
        wanted = SubmitRequest(
            source=source,
            name=given.file,
            folder=Path(request.cwd),
            before=[f"{name} = {value}" for name, value in given.assignments.items()],
            append=given.append,
            queue=given.queue,
            environment=request.environment,
            now=self.player.pool.submit_hosts[0].time(),
        )
        return jobs_of(SubmitDocument(self.sandbox, wanted.folder, wanted).read())

    async def _run(self, request: Request, submission: Submission | None) -> int:
        host = self.player.pool.submit_hosts[0]
        results: list[commands.CommandResult] = []
        processes: list[Process] = []
        running = trio.CancelScope()

        def ended(result: commands.CommandResult) -> None:
            results.append(result)
            running.cancel()

        def start() -> None:
            self.recording.command(host.kernel.now, request.argv, request.cwd, submission)
            commands.start_command(
                host, request.argv, self.user, request.cwd, ended, submission, request.environment
            )
            processes.append(host.find("tool")[-1])

        self.clock.soon(start)
        try:
            with running:
                await request.watch(math.inf)
        except ClientGone:
            self.clock.soon(lambda: processes[0].kill())
            raise
        [result] = results
        await request.write(result.stdout, result.stderr)
        return shell_status(result.exit)


def shell_status(status: int) -> int:
    """Convert an exit code, or minus a signal, to the status that a shell reports."""
    return status if status >= 0 else 128 - status
