"""A live pool for synchronous callers, as Hypothesis's state machine is.

The pool has a thread and a Trio loop of its own. Its main task blocks on a queue between requests, which
freezes the whole pool, so the caller may read it freely in the meantime.
"""

import contextlib
import queue
import threading
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import trio

from ...emulator.pool import Pool
from ..running.player import Player, open_player
from ..scenarios.scenario import Scenario

T = TypeVar("T")
Request = Callable[[Player], Awaitable[Any]]


class LiveRun:
    player: Player

    def __init__(self, scenario: Scenario, transport: str, prepare: Callable[[Pool], None]) -> None:
        self._prepare = prepare
        self._requests: queue.SimpleQueue[Request | None] = queue.SimpleQueue()
        self._replies: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, args=(scenario, transport), daemon=True)
        self._thread.start()
        try:
            self.player = self._reply()
        except BaseException:
            self._requests.put(None)
            raise

    def _run(self, scenario: Scenario, transport: str) -> None:
        try:
            trio.run(self._serve, scenario, transport)
        except BaseException as error:
            self._replies.put((None, error))

    async def _serve(self, scenario: Scenario, transport: str) -> None:
        self._token = trio.lowlevel.current_trio_token()
        with trio.CancelScope() as self._scope:
            async with open_player(scenario, transport, prepare=self._prepare) as player:
                self._replies.put((player, None))
                while request := self._requests.get():
                    self._replies.put((await request(player), None))

    def _reply(self) -> Any:
        result, error = self._replies.get()
        if error is not None:
            raise error
        return result

    def call(self, request: Callable[[Player], Awaitable[T]]) -> T:
        """Let the pool run until the request is done. After an exception the pool is gone."""
        self._requests.put(request)
        result: T = self._reply()
        return result

    def close(self) -> None:
        """Stop the pool, even in the middle of a request, as after Ctrl-C."""
        self.player.pool.kernel.stop()
        with contextlib.suppress(trio.RunFinishedError):
            self._token.run_sync_soon(self._scope.cancel)
        self._requests.put(None)
        self._thread.join()
