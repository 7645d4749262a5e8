"""JUnit XML for CI: one test for each property. One that had nothing to check is skipped, not passed."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree

from ..emulator.atomic import write_atomically
from ..emulator.text import plain
from ..properties.scenario import Violation


def write_junit(path: Path, checked: Mapping[str, int], failures: Sequence[tuple[Violation, str]]) -> None:
    """`checked` says how often each judged property had something to check, 0 included. Each failure comes
    with its account."""
    suite = ElementTree.Element("testsuite", name="poolemu", errors="0")
    first = {violation.property: (violation, account) for violation, account in reversed(failures)}
    for name in sorted({*checked, *first}):
        case = ElementTree.SubElement(suite, "testcase", classname="poolemu", name=name)
        if name in first:
            violation, account = first[name]
            ElementTree.SubElement(case, "failure", message=plain(violation.message)).text = plain(account)
        elif not checked[name]:
            ElementTree.SubElement(case, "skipped", message="unexercised: it had nothing to check")
    for count, tag in ("tests", "testcase"), ("failures", "failure"), ("skipped", "skipped"):
        suite.set(count, str(len(list(suite.iter(tag)))))
    suites = ElementTree.Element("testsuites")
    suites.append(suite)
    ElementTree.indent(suites)
    write_atomically(path, ElementTree.tostring(suites, encoding="utf-8", xml_declaration=True))
