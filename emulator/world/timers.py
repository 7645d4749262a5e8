"""A process's timers. One that rings joins the process's inbox, and so waits while the process is blocked."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .kernel import Call

if TYPE_CHECKING:
    from .process import Process


class Timer:
    """A call that a process has scheduled.

    A cancelled timer drops its references, so that the kernel's queue keeps no dead process in memory.
    """

    __slots__ = ("args", "call", "due", "function", "process")

    def __init__(
        self, process: Process | None, due: float, function: Callable[..., Any] | None, args: tuple[Any, ...]
    ) -> None:
        self.process, self.due, self.function, self.args = process, due, function, args
        self.call: Call | None = None

    @property
    def pending(self) -> bool:
        return self.function is not None

    def cancel(self) -> None:
        if self.process is not None:
            if self.call is not None:
                self.process.kernel.withdraw(self.call)
            self.process = self.function = self.call = None
            self.args = ()

    def ring(self) -> None:
        self.call = None
        if self.process is not None:
            self.process.post(self._fire)

    def _fire(self) -> Any:
        function, args = self.function, self.args
        self.process = self.function = None
        self.args = ()
        return None if function is None else function(*args)


NO_TIMER = Timer(None, 0, None, ())
