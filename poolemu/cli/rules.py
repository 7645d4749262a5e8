"""The option `--rule`, which `run`, `diff` and `check` share."""

from collections.abc import Sequence
from typing import Annotated

import attrs
from cyclopts import Parameter

from ..properties.figures.rules import parse_rule
from ..properties.scenarios.scenario import Scenario

Rules = Annotated[
    tuple[str, ...],
    Parameter(
        help="A promise about the figures, such as 'all.wait_max_s < 12 * 3600'; may be repeated.",
        show_default=False,
    ),
]


def read_rules(texts: Sequence[str]) -> tuple[str, ...]:
    """Return the rules, each once. Raises BadInput."""
    return tuple(dict.fromkeys(parse_rule(text.strip()).text for text in texts))


def with_rules(scenario: Scenario, texts: Sequence[str]) -> Scenario:
    """Return the scenario with these rules after its own. Raises BadInput."""
    return attrs.evolve(scenario, rules=read_rules((*scenario.rules, *texts)))
