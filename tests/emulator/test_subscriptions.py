from poolemu.emulator.journal import DaemonExited
from poolemu.emulator.journal.recorder import Journal
from poolemu.emulator.journal.subscriptions import only


def test_each_subscriber_gets_the_events_that_it_wants_in_the_order_of_subscription():
    log, heard = Journal(), []

    def subscribe(name, **wanted):
        log.subscribe(DaemonExited, only(**wanted)(lambda event: heard.append(name)))

    def hearers(daemon, status):
        heard.clear()
        log.add(DaemonExited(0, "host", daemon, "", status))
        return heard

    subscribe("startd", daemon="startd")
    subscribe("all")
    assert hearers("startd", 4) == ["startd", "all"]
    subscribe("failed", daemon=("startd", "shadow"), status=bool)
    assert hearers("startd", 4) == ["startd", "all", "failed"]
    assert hearers("shadow", 0) == hearers("start", 4) == ["all"]
