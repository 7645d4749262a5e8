"""JUnit XML for CI: one test for each property, or for each finding of lint."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree

from ..emulator.config.languages.findings import Finding
from ..emulator.storage.atomic import write_atomically
from ..emulator.text import plain
from ..lint.report import Report, place
from ..properties.registry import SITE_RULES
from ..properties.scenarios.scenario import Violation


def write_junit(
    path: Path,
    checked: Mapping[str, int],
    failures: Sequence[tuple[Violation, str]],
    accepted: Collection[str] = (),
    rules: Sequence[str] = (),
) -> None:
    """Write one test for each property and each of the site's `rules`. Each failure comes with its account.

    `checked` says how often each judged property had something to check. One with 0 is skipped, not passed.
    So are the `accepted` properties, which broke in a way that the site has accepted.
    """
    suite = ElementTree.Element("testsuite", name="poolemu", errors="0")
    first = {violation.promise(): (violation, account) for violation, account in reversed(failures)}
    tests = {name: name for name in checked if name != SITE_RULES or not rules}
    tests |= {Violation(SITE_RULES, 0, "", rule=rule).promise(): SITE_RULES for rule in rules}
    for name in sorted({*tests, *first}):
        case = ElementTree.SubElement(suite, "testcase", classname="poolemu", name=plain(name))
        if name in first:
            violation, account = first[name]
            ElementTree.SubElement(case, "failure", message=plain(violation.message)).text = plain(account)
        elif tests[name] in accepted:
            ElementTree.SubElement(case, "skipped", message="broken, as accepted")
        elif not checked[tests[name]]:
            ElementTree.SubElement(case, "skipped", message="unexercised: it had nothing to check")
    _write(path, suite)


def write_lint_junit(
    path: Path, report: Report, failing: Collection[Finding], accepted: Sequence[Finding]
) -> None:
    """Write one test for each finding. Its name holds no line number, so CI can follow it while lines
    move."""
    suite = ElementTree.Element("testsuite", name="poolemu lint", errors="0")
    names: Counter[tuple[str, str]] = Counter()
    for finding in (*report.findings, *accepted):
        file, name = place(finding.origin)[0], f"{finding.kind} {finding.name}".strip()
        names[file, name] += 1
        name += f" ({names[file, name]})" if names[file, name] > 1 else ""
        case = ElementTree.SubElement(suite, "testcase", classname=plain(file), name=plain(name))
        text = plain(str(finding))
        if finding in failing:
            ElementTree.SubElement(case, "failure", message=text, type=finding.level).text = text
        elif finding in accepted:
            ElementTree.SubElement(case, "skipped", message=f"accepted: {text}")
        else:
            ElementTree.SubElement(case, "system-out").text = f"warning: {text}"
    files = {place(setting.origin)[0] for setting in report.settings}
    for file in sorted(files - {file for file, _ in names}):
        ElementTree.SubElement(suite, "testcase", classname=plain(file), name="no findings")
    _write(path, suite)


def _write(path: Path, suite: ElementTree.Element) -> None:
    for count, tag in ("tests", "testcase"), ("failures", "failure"), ("skipped", "skipped"):
        suite.set(count, str(len(list(suite.iter(tag)))))
    suites = ElementTree.Element("testsuites")
    suites.append(suite)
    ElementTree.indent(suites)
    write_atomically(path, ElementTree.tostring(suites, encoding="utf-8", xml_declaration=True))
