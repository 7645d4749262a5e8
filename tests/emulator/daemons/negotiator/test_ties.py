"""The order of slots that rank alike."""

from poolemu.emulator.daemons.negotiator.ties import AsListed, ByName

NAMES = ["slot1@node1.example.org", "slot1@node2.example.org"]


def orders(ties, sizes):
    found = []
    for ads in sizes:
        ties.hold(ads)
        found.append(sorted(NAMES, key=ties.key))
    return found


def test_the_order_changes_as_the_collectors_table_grows_and_not_as_it_empties():
    """HTCondor's hash puts these names in buckets 3 and 4 of 7, 11 and 2 of 15, and 4 and 8 of 31."""
    first, *later = orders(AsListed(0), [2, 5, 6, 2, 11, 12])
    assert [order == first for order in later] == [True, False, False, False, True]


def test_the_seed_picks_the_end_to_start_from():
    assert {orders(AsListed(seed), [2])[0][0] for seed in range(8)} == set(NAMES)


def test_without_jitter_the_order_is_that_of_the_names():
    assert orders(ByName(), [2, 6, 12]) == [NAMES] * 3
