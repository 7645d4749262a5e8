"""Lint flags each mistake in tests/data/mistakes at its line, and passes the mistake's sound twin.

Each table there has the text of a `wrong` file and of a `sound` one; the `kind` of the finding, its `line`
(1 by default) and words that it `says`. `file` names the file (site.conf by default), and `beside` maps the
names of further files to their text. A twin may be warned of only where `unmodelled = true`, and then only
because the model leaves its feature out.
"""

import tomllib
from pathlib import Path

import pytest

from poolemu.lint import lint_files

CASES = [
    pytest.param(case, id=f"{path.stem}-{name}")
    for path in sorted((Path(__file__).parents[1] / "data" / "mistakes").glob("*.toml"))
    for name, case in tomllib.loads(path.read_text(encoding="utf-8")).items()
]


def findings(case, twin):
    files = {**case.get("beside", {}), case.get("file", "site.conf"): case[twin]}
    for name, text in files.items():
        Path(name).write_text(text + "\n", encoding="utf-8")
    return lint_files([Path(name) for name in files]).findings


@pytest.mark.parametrize("case", CASES)
def test_a_mistake_is_flagged_at_its_line_and_its_twin_passes(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    place = f"{case.get('file', 'site.conf')}:{case.get('line', 1)}"
    found = findings(case, "wrong")
    flagged = [one.message for one in found if (one.origin, one.kind) == (place, case["kind"])]
    assert any(case["says"] in message for message in flagged), found
    excused = "not-modelled" if case.get("unmodelled") else None
    assert [str(one) for one in findings(case, "sound") if one.kind != excused] == []
