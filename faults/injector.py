"""The injector begins and heals the faults of one run, and knows which are in force."""

import contextlib
import functools
import math
from collections import Counter
from collections.abc import Generator

import attrs

from ..emulator.errors import BadInput
from ..emulator.pool import Pool
from .base import HARMS, Effect, Fault, Injected
from .events import FaultBegan, FaultHealed, FaultTookEffect


@attrs.define
class _Lasting:
    fault: Fault
    healing: Generator[None, None, None]
    heals_at: float | None  # None means when the drain starts, and infinity never


class Injector:
    def __init__(self, pool: Pool) -> None:
        self.effects: Counter[str] = Counter()  # injections that took effect, by fault
        self.disturbed_at = -math.inf  # when a fault last healed, or one that does not last took effect
        self.calm = True  # no fault that will heal is in force
        self._pool = pool
        self._lasting: dict[int, _Lasting] = {}
        self._effective: set[int] = set()
        self._begun = 0
        self._kept = contextlib.ExitStack()

    def begin(self, fault: Fault, fields: dict[str, object], lasts: float | None) -> None:
        pool = self._pool
        self._begun = number = self._begun + 1
        pool.journal.add(FaultBegan(pool.now, number, fault.name, fields))
        fault._injected = Injected(functools.partial(self._took_effect, number, fault), self._kept)
        healing = fault.inject(pool)
        if isinstance(healing, Generator):
            heals_at = None if lasts is None else pool.now + lasts
            self._lasting[number] = _Lasting(fault, healing, heals_at)
            self.calm &= heals_at == math.inf
            next(healing, None)
            if heals_at is not None and heals_at < math.inf:
                pool.kernel.call_at(heals_at, 0, self._heal, number)

    def _took_effect(self, number: int, fault: Fault, effect: Effect) -> None:
        if number not in self._effective:
            if not set(effect.harms) <= set(HARMS):
                raise ValueError(f"`harms` are some of {', '.join(HARMS)}")
            if number not in self._lasting:
                self.disturbed_at = self._pool.now
            self._effective.add(number)
            self.effects[fault.name] += 1
            self._pool.journal.add(FaultTookEffect(self._pool.now, number, fault.name, **effect._asdict()))

    def _heal(self, number: int) -> None:
        lasting = self._lasting.pop(number, None)
        if lasting is not None:
            self.disturbed_at = self._pool.now
            self.calm = all(other.heals_at == math.inf for other in self._lasting.values())
            self._pool.journal.add(FaultHealed(self._pool.now, number, lasting.fault.name))
            for _ in lasting.healing:
                raise BadInput(f"fault {lasting.fault.name}: inject yields twice; yield once, where it lasts")

    def heal_untimed(self) -> float:
        """Heal the faults that have no `lasts`. Return the second at which the last timed one heals."""
        for number in [number for number, lasting in self._lasting.items() if lasting.heals_at is None]:
            self._heal(number)
        times = [lasting.heals_at or 0 for lasting in self._lasting.values() if lasting.heals_at != math.inf]
        return max(times, default=self._pool.now)

    def in_force(self) -> list[Fault]:
        """The lasting faults that have taken effect and have not healed."""
        return [lasting.fault for number, lasting in self._lasting.items() if number in self._effective]

    def close(self) -> None:
        """Unwind the faults still in force when the run is over, and leave no mark of that in the journal."""
        with self._pool.journal.unrecorded(), self._kept:
            for lasting in self._lasting.values():
                lasting.healing.close()
