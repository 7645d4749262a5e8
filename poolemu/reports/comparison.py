"""What `poolemu diff` prints and writes: the same content as text, as Markdown and as JSON."""

import re
from collections.abc import Iterator, Mapping, Sequence
from operator import sub
from statistics import fmean
from typing import Any, NamedTuple

from ..comparing.changes import Change, Setting
from ..comparing.comparison import Attribution, Comparison, RuleResult
from ..comparing.spread import Difference, keys_of
from ..emulator.text import count, plain
from ..properties.figures.table import FATES
from .figures import LABELS, row_name, shown
from .terminal import Row, Section, columns, layout
from .wording import clip, listing, one_line, sentence

# The figures of all jobs that are shown: always, and where they are not zero.
_ALWAYS = ("jobs", "completed", "wait_mean_s", "wait_p95_s", "wait_max_s", "makespan_s", "utilisation")
_IF_ANY = ("wasted_core_hours", "evictions", "holds", "failed", "held", "removed", "idle")
# The figures by which a user, a group or a size of job gains or loses, the most telling first.
_FELT = ("completed", "wait_mean_s", "share", "wasted_core_hours", "jobs", "wait_p95_s", "evictions", "holds")
_NOUNS = LABELS | {"jobs": "number queued"} | {fate: f"number {LABELS[fate]}" for fate in FATES}
_PEOPLE = ("by_user", "by_group", "by_cpus")
_MOST_ROWS, _MOST_SETTINGS, _MOST_EFFECTS = 12, 30, 2


class Part(NamedTuple):
    """A section: a table whose first row is its heading, or paragraphs, or both."""

    label: str
    table: list[list[str]]
    paragraphs: list[str]


def as_text(result: Comparison) -> str:
    return layout(
        Section(label, [*columns(table), *(Row(text, indent=2) for text in texts)])
        for label, table, texts in parts(result)
    )


def as_markdown(result: Comparison, old: str, new: str) -> str:
    """`old` and `new` name the sides. The verdict comes first, for a reader of a pull request."""
    *body, verdict = parts(result)
    lines = [f"### poolemu diff: {_escaped(old)} to {_escaped(new)}", "", f"**{verdict.paragraphs[0]}**"]
    for label, table, texts in body:
        lines += ["", f"#### {label}"] if table or texts else []
        if table:
            rows = [[*map(_escaped, row)] for row in table]
            rows.insert(1, [":--", *["--:"] * (len(table[0]) - 2), ":--"])
            lines += ["", *(f"| {' | '.join(row)} |" for row in rows)]
        lines += ["", *(f"- {_escaped(text)}" for text in texts)] if texts else []
    return "\n".join([*lines, ""])


def _escaped(text: str) -> str:
    """Keep users' text from being read as Markdown or HTML, or as a mention of somebody. Code stays code."""

    def escape(found: re.Match[str]) -> str:
        return found["code"] or ("@<!-- -->" if found[0] == "@" else f"\\{found[0]}")

    return re.sub(r"(?P<code>(?<!`)`[^`]+`(?!`))|[\\`*_\[\]<>|~&$#!@]", escape, plain(one_line(text)))


def parts(result: Comparison) -> list[Part]:
    return [
        Part("Changed", [], _changed(result)),
        Part("Figures", _overall(result), list(_refusals(result))),
        _people(result),
        Part("Cause", [], list(_causes(result))),
        Part("Rules", [], [rule_text(result, one) for one in result.rules]),
        Part("Broken", [], list(_broken(result))),
        Part("Verdict", [], [_verdict(result)]),
    ]


# What changed


def _changed(result: Comparison) -> list[str]:
    texts = [_setting(setting) for change in result.changes for setting in change.settings]
    if len(texts) > _MOST_SETTINGS:
        texts[_MOST_SETTINGS:] = [f"--json has {count(len(texts) - _MOST_SETTINGS, 'more setting')}."]
    texts += [
        f"The {change.kind} differ{'s' * (change.kind == 'workload')} in: {', '.join(change.fields)}."
        for change in result.changes
        if change.fields
    ]
    return texts or ["No setting differs."]


def _setting(setting: Setting) -> str:
    (host, pair), *_ = setting.values.items()
    old, new = ("not set" if text is None else clip(text, 120) or "empty" for text in pair)
    text = f"{setting.new_origin or setting.old_origin}: {setting.name}: {old} -> {new}".removeprefix(": ")
    text += f"  (on {host}; other hosts have other values)" * (len(set(setting.values.values())) > 1)
    return text + "  (NOT MODELLED: the figures cannot show what it does)" * (not setting.modelled)


def _name(change: Change) -> str:
    if not change.settings:
        return f"The change of the {change.kind}"
    return " at ".join(filter(None, [listing((one.name for one in change.settings), 3), change.origin]))


# The figures


def _mean(one: Difference, side: list[float]) -> str:
    return shown(one.figure, round(fmean(side), 4))


def _with_spread(one: Difference, side: list[float]) -> str:
    low, high = (shown(one.figure, value) for value in (min(side), max(side)))
    return _mean(one, side) + f" ({low} to {high})" * (low != high)


def _moved(one: Difference) -> str:
    return f"{_mean(one, one.old)} -> {_mean(one, one.new)}"


def _overall(result: Comparison) -> list[list[str]]:
    whole = {one.figure: one for one in result.differences if one.table == "all"}
    rows = [["", "old", "new", ""]]
    for name in *_ALWAYS, *(name for name in _IF_ANY if any(whole[name].old + whole[name].new)):
        one = whole[name]
        verdict = ("better" if one.better else "worse") if one.real else ""
        rows.append([LABELS[name], _with_spread(one, one.old), _with_spread(one, one.new), verdict])
    return rows


def _refusals(result: Comparison) -> Iterator[str]:
    for side, runs in ("OLD", result.old), ("NEW", result.new):
        for said in [run.refusal for run in runs if run.refusal][:1]:
            yield f"Under {side}, jobs that were refused are in no figure: {sentence(clip(said))}"


def _felt(row: Mapping[str, Difference]) -> list[Difference]:
    """Return the real differences that the row's jobs feel.

    A share also moves when others use more, or when work is wasted. It is felt only if the work kept differs.
    """
    used, wasted = row["core_hours"], row["wasted_core_hours"]
    kept = used._replace(old=[*map(sub, used.old, wasted.old)], new=[*map(sub, used.new, wasted.new)])
    return [row[name] for name in _FELT if row[name].real and (name != "share" or kept.real)]


def _standing(row: Mapping[str, Difference]) -> str:
    """Return how a user, a group or a size of job fares: "gains", "loses", "mixed", or nothing."""
    ways = {one.better for one in _felt(row)}
    return "mixed" if len(ways) > 1 else "gains" if True in ways else "loses" if ways else ""


def _telling(result: Comparison) -> list[Difference]:
    """Return the real differences that the text shows."""
    overall = [one for one in result.real if one.table == "all" and one.figure in _ALWAYS + _IF_ANY]
    return overall + [one for row in _rows(result).values() for one in _felt(row)]


def _rows(result: Comparison) -> dict[tuple[str, str], dict[str, Difference]]:
    """Return the figures of each user, group and size of job. One that is all the jobs is left out."""
    runs = [sample.figures for sample in result.new]
    tables = [table for table in _PEOPLE if len(keys_of(runs, table)) > 1]
    rows: dict[tuple[str, str], dict[str, Difference]] = {}
    for one in result.differences:
        if one.table in tables:
            rows.setdefault((one.table, one.key), {})[one.figure] = one
    return rows


def _people(result: Comparison) -> Part:
    rows = _rows(result)
    if not rows:
        return Part("Who", [], [])
    standings = {key: _standing(row) for key, row in rows.items()}
    ranked = sorted(rows, key=lambda key: (not standings[key], -fmean(rows[key]["share"].new)))
    kept = [key for key in rows if key in ranked[:_MOST_ROWS]]
    moved = {one.figure for key in kept for one in _felt(rows[key])}
    names = ["wait_mean_s", *[name for name in _FELT if name in moved and name != "wait_mean_s"][:2]]
    table = [["", *(LABELS[name] for name in names), ""]]
    table += [[row_name(*key), *(_moved(rows[key][name]) for name in names), standings[key]] for key in kept]
    rest = [standings[key] for key in ranked[_MOST_ROWS:]]
    tally = f"{rest.count('gains')} gain, and {rest.count('loses')} lose"
    more = f"--json has {count(len(rest), 'more row')}: {tally}."
    return Part("Who", table, [more] if rest else [])


# Which line accounts for it


def _effects(found: Sequence[Difference]) -> str:
    """Name the differences by figure, the most telling first, as in "the mean wait of alice and bob"."""
    phrases = []
    for figure in dict.fromkeys((*_FELT[:4], "makespan_s", *_FELT, *LABELS)):
        alike = [one for one in found if one.figure == figure]
        names = [row_name(one.table, one.key) if one.key else "all jobs" for one in alike]
        phrases += [f"the {_NOUNS[figure]} of {listing(names, 3)}"] if names else []
    more = [count(len(phrases) - _MOST_EFFECTS, "other figure")] if phrases[_MOST_EFFECTS:] else []
    return "; ".join(phrases[:_MOST_EFFECTS] + more)


def _cause(result: Comparison, one: Attribution) -> str:
    text = _name(one.change)
    if effects := _effects([d for d in _telling(result) if d in one.accounts_for]):
        text += f" accounts for {effects}"
    if one.breaks:
        text += f"{'. It' * bool(effects)} breaks {listing(f'`{rule}`' for rule in one.breaks)}"
    if len(result.changes) == 1:
        return f"{text}. Nothing else changed."
    return f"{text}. Tried: {'OLD with only that change' if one.alone else 'NEW without that change'}."


def _causes(result: Comparison) -> Iterator[str]:
    found = result.attributions
    telling = _telling(result)
    causes = [one for one in found if one.breaks or any(d in telling for d in one.accounts_for)]
    yield from (_cause(result, one) for one in causes)
    rest = [one for one in found if one not in causes]
    if innocent := [_name(one.change) for one in rest if one.tried]:
        yield f"Tried, and not a cause: {listing(innocent, 6)}."
    if untried := [_name(one.change) for one in rest if not one.tried]:
        yield f"Not tried, being past --most-tried or not playable apart: {listing(untried, 6)}."
    if found and (left := [d for d in telling if not any(d in one.accounts_for for one in found)]):
        yield f"No single change accounts for {_effects(left)}."


# Rules and properties


def _in_seeds(number: int, result: Comparison) -> str:
    return f"in {number} of {count(len(result.seeds), 'seed')}"


def rule_text(result: Comparison, one: RuleResult) -> str:
    old = "holds" if all(one.old) else f"breaks {_in_seeds(one.old.count(False), result)}"
    if all(one.new):
        return f"`{one.rule.text}` holds under NEW. Under OLD it {old}."
    index = one.new.index(False)
    return (
        f"`{one.rule.text}` BREAKS under NEW {_in_seeds(one.new.count(False), result)}: with seed "
        f"{result.seeds[index]}, {one.rule.saw(result.new[index].figures)}. Under OLD it {old}."
    )


def _broken(result: Comparison) -> Iterator[str]:
    for name, (old, new) in result.broken_properties().items():
        message = next(run.broken[name] for run in (*result.new, *result.old) if name in run.broken)
        often = f"under NEW {_in_seeds(new, result)} and under OLD in {old}"
        yield f"{name}, {often}: {sentence(clip(message, 200))}"


def _verdict(result: Comparison) -> str:
    seeds = count(len(result.seeds), "seed")
    if [run.figures for run in result.old] == [run.figures for run in result.new]:
        text = f"No difference: both sides give the same figures with {seeds}."
    elif len(result.seeds) == 1:
        text = "One seed shows no spread, so no difference can be called real."
    elif _telling(result):
        text = f"NEW differs from OLD beyond the spread of {seeds}."
    elif result.real:
        text = f"NEW differs beyond the spread of {seeds} only in lesser figures, which --json lists."
    else:
        text = f"No difference is beyond the spread of {seeds}."
    if unmodelled := sum(not one.modelled for change in result.changes for one in change.settings):
        text += f" That leaves out {count(unmodelled, 'changed setting')} that the model ignores."
    if broken := len(result.broken_rules):
        text += (
            f" It breaks {count(broken, 'rule')}." if result.real else f" NEW breaks {count(broken, 'rule')}."
        )
    elif result.rules:
        text += " Every rule holds under NEW."
    if fresh := [name for name, (old, new) in result.broken_properties().items() if new and not old]:
        text += f" Only NEW breaks {listing(fresh)}."
    return text


# JSON


def as_json(result: Comparison) -> dict[str, Any]:
    def place(one: Difference) -> dict[str, Any]:
        return {"table": one.table, "key": one.key, "figure": one.figure}

    attributions = {one.change: one for one in result.attributions}
    return {
        "old": [run.figures for run in result.old],
        "new": [run.figures for run in result.new],
        "seeds": result.seeds,
        "changes": [
            {
                "kind": change.kind,
                "origin": change.origin,
                "settings": [entry for setting in change.settings for entry in _setting_json(setting)],
                "fields": list(change.fields),
                "tried": (found := attributions.get(change, Attribution(change, tried=False))).tried,
                "accounts_for": [place(one) for one in found.accounts_for],
                "breaks": found.breaks,
            }
            for change in result.changes
        ],
        "differences": [
            place(one) | {"old": fmean(one.old), "new": fmean(one.new), "better": one.better}
            for one in result.differences
            if one.real
        ],
        "standings": [
            {"table": table, "key": key, "standing": word}
            for (table, key), row in _rows(result).items()
            if (word := _standing(row))
        ],
        "rules": [{"rule": one.rule.text, "old": one.old, "new": one.new} for one in result.rules],
        "broken": {name: {"old": old, "new": new} for name, (old, new) in result.broken_properties().items()},
    }


def _setting_json(setting: Setting) -> list[dict[str, Any]]:
    hosts: dict[tuple[str | None, str | None], list[str]] = {}
    for host, pair in setting.values.items():
        hosts.setdefault(pair, []).append(host)
    return [
        {"name": setting.name, "old": old, "new": new, "hosts": names, "modelled": setting.modelled}
        for (old, new), names in hosts.items()
    ]
