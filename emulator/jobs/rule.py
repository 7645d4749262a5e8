"""A policy expression with its name and origin, so that the journal can say which one made a daemon act."""

from typing import Any, NamedTuple

from .. import journal
from ..classads import ads
from ..classads.ads import Ad, Value
from ..classads.analysis import values_seen
from ..classads.evaluation import Special, evaluate, references
from ..world.host import Host


class Rule(NamedTuple):
    name: str  # a knob in capitals, or a job's attribute
    value: Value
    origin: str = ""

    def ask(self, host: Host, my: Ad, target: Ad, job: str) -> Any:
        """Evaluate the rule. HTCondor ignores undefined and error; the journal records each cause once."""
        result = evaluate(self.value, my, target, host.time())
        if type(result) is Special and self.value != ads.UNDEFINED_VALUE:
            missing = [found.name for found in references(self.value, my, target) if found.value is None]
            text = ads.unparse(self.value)
            if host.journal.is_news(self.name, text, *missing):
                host.journal.add(
                    journal.PolicyUndefined(
                        host.kernel.now, host.name, self.name, self.origin, text, str(result), missing, job
                    )
                )
        return result

    def record(self, host: Host, my: Ad, target: Ad, job: str, slot: str = "") -> None:
        """Record that the rule made a daemon act, with the values that it saw."""
        values = values_seen(self.value, my, target, host.time())
        text = ads.unparse(self.value)
        host.journal.add(
            journal.PolicyFired(host.kernel.now, host.name, self.name, self.origin, text, values, job, slot)
        )
