"""Which slot holds which GPU."""

from collections.abc import Sequence

from ... import journal
from ...classads.ads import Ad, Value
from ...classads.evaluation import references
from ...config import gpus
from ...config.settings import Config
from ...world.host import Host
from .layout import SlotPlan
from .slot import Slot


class Devices:
    """A GPU is identified by its place in the machine's list, since a shared GPU repeats its Id."""

    def __init__(self, host: Host, config: Config) -> None:
        self._host, self._config = host, config
        self._flat, self._all = gpus.published(config, gpus.discover(config, host.spec))
        self._assigned: dict[Slot, list[int]] = {}
        self._lent: set[int] = set()  # to dynamic slots

    def amend(self, machine: Ad) -> Ad:
        """Return the machine's ad without its GPUs_* attributes: each slot describes its own GPUs."""
        if not self._all:
            return machine
        return self._flat | {name: value for name, value in machine.items() if not gpus.is_property(name)}

    def _choose(self, among: Sequence[int], count: float, wanted: Value | None, job: Ad) -> list[int] | None:
        fit = [place for place in among if gpus.meets(self._all[place], wanted, job)] if count else []
        return fit[: int(count)] if len(fit) >= count else None

    def divide(self, slots: Sequence[Slot], plans: Sequence[SlotPlan]) -> None:
        """Give each slot its GPUs, starting with the slot types that have a constraint. Raises BadInput."""
        left = list(range(len(self._all)))
        pairs = zip(slots, plans, strict=True) if self._all else ()
        for slot, plan in sorted(pairs, key=lambda pair: pair[1].gpu_constraint is None):
            chosen = self._choose(left, plan.resources["GPUs"], plan.gpu_constraint, {})
            if chosen is None:
                problem = f"too few of the GPUs of {self._host.name} meet the constraint"
                raise self._config.refuse(f"SLOT_TYPE_{plan.type}", problem)
            left = [place for place in left if place not in chosen]
            self._assign(slot, chosen, {})

    def choose_for(self, job: Ad, parent: Slot, count: float) -> list[int] | None:
        """The first free GPUs that meet the job's RequireGPUs, or None if they are too few."""
        if not self._all:
            return []
        return self._choose(self._free(parent), count, job.get("RequireGPUs"), job)

    def lend(self, slot: Slot, chosen: list[int], job: Ad) -> None:
        if self._all and slot.parent is not None:
            self._lent.update(chosen)
            self._assign(slot, chosen, job)
            self._show(slot.parent)

    def take_back(self, slot: Slot) -> None:
        if self._all and slot.parent is not None:
            self._lent.difference_update(self._assigned.pop(slot, ()))
            self._show(slot.parent)

    def _free(self, slot: Slot) -> list[int]:
        return [place for place in self._assigned[slot] if not slot.partitionable or place not in self._lent]

    def _assign(self, slot: Slot, chosen: list[int], job: Ad) -> None:
        self._assigned[slot] = chosen
        self._show(slot)
        if chosen and not slot.partitionable:
            host, require = self._host, job.get("RequireGPUs", True)
            wanted = {
                found.name: found.value for found in references(require, job) if found.value is not None
            }
            name = host.names.job_name(job) if job else ""
            devices = {place: self._all[place] for place in chosen}
            host.journal.add(
                journal.GpusAssigned(
                    host.kernel.now, host.name, slot.name, name, wanted | {"RequireGPUs": require}, devices
                )
            )

    def _show(self, slot: Slot) -> None:
        assigned, free = (
            [self._all[place] for place in at] for at in (self._assigned[slot], self._free(slot))
        )
        slot.advert.set_layer("gpus", gpus.slot_attributes(assigned, free))
