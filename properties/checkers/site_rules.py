"""The promises that a site writes itself, with `--rule` or a scenario's `rules`."""

from ...emulator.journal import JobName
from ..base import Property
from ..figures.rules import Reference, Rule, parse_rule
from ..figures.table import Figures
from ..registry import SITE_RULES
from ..scenarios.scenario import Inject, Violation


class SiteRules(Property, name=SITE_RULES):
    """Each of the site's own rules is true of the run's figures."""

    _by_default = False

    def finish(self) -> None:
        figures = self.observer.meter.figures()
        # A fault may keep a user's jobs out of the queue, so only a run without one shows a mistaken name.
        strict = not (self.scenario.generated or any(isinstance(s, Inject) for s in self.scenario.steps))
        for rule in map(parse_rule, self.scenario.rules):
            if strict:
                rule.require_meaning(figures)
            self.checked()
            if not rule.holds(figures):
                self.observer.found.append(self._violation(rule, figures))

    def _violation(self, rule: Rule, figures: Figures) -> Violation:
        """Name one job that adds to the rule's figures, for the account to follow."""
        jobs = tuple(filter(None, map(self._example, rule.reads)))[:1]
        hosts = [one.key_in(figures) or one.key for one in rule.reads if one.table == "by_host"]
        hosts += (JobName.parse(job).host for job in jobs)
        message = f"The rule `{rule.text}` is not true: {rule.saw(figures)}."
        advice = "To learn whether another config keeps the rule, give both to `poolemu diff`"
        return Violation(self.name, self.pool.now, message, jobs, tuple(hosts), advice, rule=rule.text)

    def _example(self, reference: Reference) -> str:
        meter = self.observer.meter
        return meter.example(reference.table, reference.key_in(meter.figures()) or "", reference.figure)
