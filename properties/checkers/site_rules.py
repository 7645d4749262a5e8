"""The promises that a site writes itself, with `--rule` or a scenario's `rules`."""

from ..base import Property
from ..figures.rules import Reference, parse_rule
from ..registry import SITE_RULES
from ..scenarios.scenario import Inject, Violation


class SiteRules(Property, name=SITE_RULES):
    """Each of the site's own rules is true of the run's figures."""

    _by_default = False

    def finish(self) -> None:
        figures = self._observer.meter.figures()
        # A fault may keep a user's jobs out of the queue, so only a run without one shows a mistaken name.
        strict = not (self.scenario.generated or any(isinstance(s, Inject) for s in self.scenario.steps))
        for rule in map(parse_rule, self.scenario.rules):
            if strict:
                rule.require_meaning(figures)
            self._checks += 1
            if not rule.holds(figures):
                message = f"The rule `{rule.text}` is not true: {rule.saw(figures)}."
                jobs = tuple(filter(None, map(self._example, rule.reads)))[:1]
                self._observer.found.append(
                    Violation(self.name, self.pool.now, message, jobs, rule=rule.text)
                )

    def _example(self, reference: Reference) -> str:
        meter = self._observer.meter
        return meter.example(reference.table, reference.key_in(meter.figures()) or "", reference.figure)
