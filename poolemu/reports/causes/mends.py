"""Lines that lint finds wrong, each with the correction that was most likely meant.

A wrong line may have played no part in the run, so it is only a suspect until a trial shows that its
correction helps.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping

import attrs

from ...emulator.classads import ads
from ...emulator.classads.evaluation import references
from ...emulator.config.languages.statements import Statement
from ...emulator.jobs import jobad
from ...emulator.jobs.jobad.commands import Commands
from ...emulator.spec import JobGroup
from ...lint import catalog, expressions, submit_mistakes
from ...properties.scenarios.scenario import Configure, Scenario
from ..record import Line, Record
from ..trials import Explanation, Quote, Remedy
from ..wording import clip, listing, sentence

_MOST_MENDS = 4
_MOST_NAMES_SOUGHT = 200  # the search for a near spelling is slow
_LISTS = ("STARTD_ATTRS", "SUBMIT_ATTRS")
_EXPRESSIONS = ("expr", "condition")
_COMPARISON = r"(?:[=!]=|=[?!]=)"
_Edit = Callable[[Mapping[str, str]], dict[str, str]]


def findings(record: Record, job: str, quoted: Iterable[Line]) -> list[Explanation]:
    """Return the suspect lines. Those that other explanations have `quoted` come first."""
    knobs = _knobs(record)
    group = record.group(job) if job else JobGroup({})
    commands = [Line(name, text, group.origins.get(name, "")) for name, text in group.commands.items()]
    published = {word for line in knobs if line.name in _LISTS for word in re.findall(r"\w+", line.value)}
    defined = published | {name for host in record.scenario.hosts for name in host.attributes}
    defined |= {
        name.removeprefix("my.")
        for groups in record.scenario.submits.values()
        for other in groups
        for name in other.commands
        if name.startswith("my.")
    }
    listed = {name.upper() for name in published}
    found = [*_misspelt_knobs(record, knobs, listed), *_misspelt_commands(record, commands)]
    found += _in_commands(record, group, commands)
    for line in [*knobs, *commands]:
        if kind := _kind(line, listed):
            peers = knobs if line in knobs else [line]
            found += _in_expression(record, line, kind, sorted(defined), peers)
            found += _unknown_names(record, line, defined, knobs)
    origins = {line.origin for line in quoted}
    variants = [finding.remedies[0].variant for finding in found]
    distinct = [finding for n, finding in enumerate(found) if variants[n] not in variants[:n]]
    ranked = sorted(distinct, key=lambda finding: not any(q.line.origin in origins for q in finding.quotes))
    return ranked[:_MOST_MENDS]


def _knobs(record: Record) -> list[Line]:
    """The user's config lines, each with its value on the first host that reads it."""
    steps = [step for step in record.scenario.steps if isinstance(step, Configure)]
    sources = [(host.settings, host.origins) for host in record.scenario.hosts]
    lines: dict[tuple[str, str], Line] = {}
    for settings, origins in sources + [(step.settings, step.origins) for step in steps]:
        for name, origin in origins.items():
            lines.setdefault((name, origin), Line(name, settings.get(name, ""), origin))
    return list(lines.values())


def _kind(line: Line, published: set[str]) -> str:
    """Return the kind of expression that lint takes the value for, or an empty string if it is none."""
    if line.name.startswith("my.") or line.name in published:
        return "expr"
    if line.name.isupper():
        entry = catalog.knob(line.name.rpartition(".")[2])
        return entry.kind if entry and entry.group == "modelled" and entry.kind in _EXPRESSIONS else ""
    return "expr" if jobad.kind_of(line.name) == "expr" else ""


def _written(line: Line) -> Line:
    return line._replace(name=re.sub(r"^my\.", "+", line.name))


def _suspect(problem: str, advice: str, variant: Scenario, *lines: Line) -> Explanation:
    quotes = tuple(Quote(_written(line)) for line in dict.fromkeys(lines))
    cause = f"{_written(lines[0]).place} is at fault: {sentence(problem)}"
    return Explanation(cause, (Remedy(advice, variant),), quotes, suspect=True, guess=True)


def _edited(scenario: Scenario, line: Line, edit: _Edit) -> Scenario:
    """Return the scenario with the edit applied wherever that line was read: to hosts' settings for a knob,
    and otherwise to submit commands.
    """
    if not line.name.isupper():
        submits = {
            key: tuple(
                attrs.evolve(group, commands=edit(group.commands))
                if line.name in group.commands and group.origins.get(line.name, "") == line.origin
                else group
                for group in groups
            )
            for key, groups in scenario.submits.items()
        }
        return attrs.evolve(scenario, submits=submits)
    hosts = tuple(
        attrs.evolve(host, settings=edit(host.settings)) if line.origin in host.origins.values() else host
        for host in scenario.hosts
    )
    steps = tuple(
        attrs.evolve(step, settings=edit(step.settings)) if isinstance(step, Configure) else step
        for step in scenario.steps
    )
    return attrs.evolve(scenario, hosts=hosts, steps=steps)


def _renamed(record: Record, line: Line, name: str, problem: str) -> Explanation:
    def edit(values: Mapping[str, str]) -> dict[str, str]:
        others = {key: text for key, text in values.items() if key != line.name}
        return others | ({name: values[line.name]} if line.name in values else {})

    advice = f"Spell it {name}{line.at}."
    return _suspect(problem, advice, _edited(record.scenario, line, edit), line)


def _misspelt_knobs(record: Record, knobs: list[Line], published: set[str]) -> Iterator[Explanation]:
    unknown = [
        line
        for line in knobs
        if line.name not in published and not catalog.knob(line.name.rpartition(".")[2])
    ]
    for line in unknown[:_MOST_NAMES_SOUGHT]:
        near = catalog.nearest(line.name, catalog.knob_names(line.name))
        if near and (entry := catalog.knob(near)) and entry.group == "modelled":
            yield _renamed(record, line, near, "HTCondor has no such knob, and ignores it")


def _misspelt_commands(record: Record, commands: list[Line]) -> Iterator[Explanation]:
    for line in commands:
        if line.name.startswith("my.") or jobad.canonical(line.name):
            continue
        if near := catalog.nearest(line.name, jobad.COMMANDS):
            yield _renamed(record, line, near, "HTCondor has no such command")


def _in_commands(record: Record, group: JobGroup, commands: list[Line]) -> Iterator[Explanation]:
    mistakes = list(submit_mistakes.mistakes(Commands(group.commands)))
    for line in commands:
        wrong = [(one.message, one.mend) for one in mistakes if one.command == jobad.canonical(line.name)]
        statement = Statement("set", line.name, line.value, line.value, line.origin)
        wrong += [(one.message, one.mend) for one in submit_mistakes.trailing_comment(statement)]
        for problem, mend in wrong:
            if mend and mend[0] in line.value:
                yield _set_to(record, line, line.value.replace(*mend).strip(), problem)


def _set_to(record: Record, line: Line, value: str, problem: str) -> Explanation:
    variant = _edited(record.scenario, line, lambda values: {**values, line.name: value})
    return _suspect(problem, _whole_line(line, value), variant, line)


def _whole_line(line: Line, value: str) -> str:
    return f"Mend the line{line.at}: {_written(line).name} = {clip(value, 120)}."


def _replacing(pairs: Iterable[tuple[str, str]]) -> Callable[[str], str]:
    """Return a function that replaces whole words, outside string literals."""
    new = dict(pairs)
    pattern = re.compile(rf'(?<!\w)(?:{"|".join(map(re.escape, new))})(?!\w)|"(?:[^"\\]|\\.)*"')
    return lambda text: pattern.sub(lambda found: new.get(found[0], found[0]), text)


def _rewritten(
    record: Record, line: Line, pairs: list[tuple[str, str]], problem: str, peers: list[Line]
) -> Explanation:
    """Return the suspect for a mistake in an expression.

    The line may have taken the mistake from a macro, so the shortest of the `peers` that holds it is blamed.
    """
    mended = _replacing(pairs)
    holders = [peer for peer in peers if peer.value in line.value and mended(peer.value) != peer.value]
    whole = [peer for peer in holders if all(old in peer.value for old, _ in pairs)]
    source = min(whole, key=lambda peer: len(peer.value), default=line)
    names = {line.name, *(peer.name for peer in peers if source.value in peer.value)}
    variant = _edited(
        record.scenario,
        line,
        lambda values: {name: mended(text) if name in names else text for name, text in values.items()},
    )
    swaps = listing(f"`{clip(new, 80)}` for `{clip(old, 80)}`" for old, new in pairs)
    advice = f"Mend {_written(source).place}: write {swaps}."
    if pairs[0][0] == source.value:
        advice = _whole_line(source, pairs[0][1])
    return _suspect(problem, advice, variant, source, line)


def _in_expression(
    record: Record, line: Line, kind: str, defined: list[str], peers: list[Line]
) -> Iterator[Explanation]:
    found = [
        one for one in expressions.check(line.origin, line.name, line.value, kind, defined, ()) if one.mend
    ]
    if pairs := [one.mend for one in found if one.mend]:
        yield _rewritten(record, line, pairs, ". Also, ".join(one.message for one in found), peers)


def _unknown_names(record: Record, line: Line, defined: set[str], knobs: list[Line]) -> Iterator[Explanation]:
    """Yield suspects for names that no ad has: a macro that nothing publishes, or text that lacks its
    quotes."""
    if not expressions.parses(line.value) or not line.value:
        return
    known = {*catalog.listed("expressions", "modelled"), *catalog.listed("expressions", "not-modelled")}
    known |= {name.lower() for name in defined}
    names = [name for _, name, _ in references(ads.expr(line.value), {}) if name.lower() not in known]
    macros = {knob.name: knob for knob in knobs}
    for name in names:
        if macro := macros.get(name.upper()):
            yield _unpublished(record, name, macro, line)
    if names == [line.value] and line.value.upper() not in macros:
        truth = {"yes": "True", "no": "False"}.get(line.value.lower())
        problem = f"without quotes, {line.value} is read as an attribute, which nothing defines"
        for value in filter(None, [truth, f'"{line.value}"']):
            yield _set_to(record, line, value, problem)
    bare = [
        name
        for name in names
        if name.upper() not in macros and re.search(rf"{_COMPARISON}\s*{name}\b(?!\s*[.(])", line.value)
    ]
    if bare:
        problem = f"without quotes, {listing(bare)} is read as an attribute, which nothing defines"
        pairs = [(name, f'"{name}"') for name in bare]
        yield _rewritten(record, line, pairs, problem, knobs if line in knobs else [line])


def _unpublished(record: Record, name: str, macro: Line, reader: Line) -> Explanation:
    hosts = tuple(
        attrs.evolve(
            host, settings=host.settings | {"STARTD_ATTRS": f"{host.settings.get('STARTD_ATTRS', '')} {name}"}
        )
        if macro.name in host.settings
        else host
        for host in record.scenario.hosts
    )
    return _suspect(
        f"it is only a macro, and no machine's ad has the {name} that {_written(reader).name} reads",
        f"Publish it after {macro.origin}: STARTD_ATTRS = $(STARTD_ATTRS) {name}.",
        attrs.evolve(record.scenario, hosts=hosts),
        macro,
        reader,
    )
