"""The end of a run that judges liveness: time passes until nothing more will happen."""

from collections.abc import Callable

from .observer import Observer, queue_of


class Drain:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer

    def wait_s(self) -> float:
        return self._observer.scenario.bounds.wait or 3600

    async def run(self, commands_running: Callable[[], bool]) -> None:
        pool = self._observer.pool
        deadline = pool.now + self.wait_s()
        while pool.now < deadline and (commands_running() or any(map(queue_of, pool.submit_hosts))):
            await pool.kernel.run_until(pool.now + 60)
