"""What is remembered of one pair of ads must not be taken for true of another."""

import itertools

from poolemu.emulator.classads import evaluation
from poolemu.emulator.classads.ads import expr
from poolemu.emulator.classads.evaluation import evaluate, reads_clock, references
from poolemu.emulator.classads.overlay import Overlays

ADS = [
    {},
    {"Colour": 1},
    {"Colour": 1.0},
    {"Colour": True},
    {"COLOUR": 2},
    {"colour": expr("Shade + Cpus"), "Cpus": 3},
    {"colour": expr("Shade + Cpus"), "Cpus": 3, "shade": 4},
    {"Shade": expr("time()")},
    {"Name": "Shade", "Shade": 5},
    {"Name": "Shade", "Shade": 6},
]


def test_results_are_the_same_with_and_without_what_was_remembered():
    values = [expr(text) for text in ("Colour", "TARGET.Colour", "MY.Colour ?: Shade", "eval(Name)")]
    cases = list(itertools.product(values, ADS, ADS, (10, 20)))

    def answer(value, my, target, now):
        found = (
            evaluate(value, my, target, now),
            reads_clock(value, my, target),
            references(value, my, target),
        )
        return repr(found)

    def afresh(*case):
        evaluation._reaches.clear()
        return answer(*case)

    expected = [afresh(*case) for case in cases]
    assert [answer(*case) for case in cases] == expected
    assert [answer(*case) for case in reversed(cases)] == expected[::-1]


def test_an_overlay_gives_back_its_ad_with_each_values_type():
    overlays, ads = Overlays(), [{"Cpus": 1, "Arch": "X86_64", **ad} for ad in ADS[1:]] + [{"Cpus": 1.0}]
    kept = [overlays.of(ad) for ad in ads]
    assert [repr(sorted(one.whole().items())) for one in kept] == [repr(sorted(ad.items())) for ad in ads]
    assert not any("Arch" in one.own for one in kept)


def test_an_evaluation_keeps_nothing_of_the_last_one_of_that_expression():
    asked = expr('strcat(Mine, "/", TARGET.Theirs ?: "none")')
    for mine, theirs, text in [
        (7, 8, "7/8"),
        (7, 9, "7/9"),
        (1, 9, "1/9"),
        (True, 9, "true/9"),
        ("a", None, "a/none"),
        (expr("2 + 3"), expr("TARGET.Mine + 1"), "5/6"),
        (7, 10, "7/10"),
    ]:
        assert evaluate(asked, {"Mine": mine}, {} if theirs is None else {"Theirs": theirs}) == text
