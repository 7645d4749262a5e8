"""The exhaustive search: one fault at each message of a scenario in turn."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence

import trio

from ...emulator.errors import BadInput
from ...emulator.world.rules import Envelope
from ...faults import FAULTS
from ..running.player import open_player
from ..scenarios.scenario import Inject, Scenario

DEFAULT_FAULTS = ("socket-close", "kill-daemon")


def faults_at_each_message(scenario: Scenario, names: Sequence[str]) -> list[Inject]:
    """Play the scenario once, and return a step for each fault at each of its messages, in their order.

    Message counts from that run stay valid, because a run is unchanged until its fault strikes.
    """
    fields = {name: {field.name: field for field in dataclasses.fields(FAULTS[name])} for name in names}
    for name in names:
        required = {key for key, field in fields[name].items() if _is_required(field)}
        if not {"message", "nth"} <= set(fields[name]) or required - {"message", "nth", "host", "daemon"}:
            raise BadInput(f"--exhaustive cannot aim the fault {name} at a message by its name and count")
    seen: Counter[tuple[str, str | None]] = Counter()
    steps = []
    for envelope in trio.run(_messages, scenario):
        seen.update(dict.fromkeys((envelope.name, host) for host in (None, *_hosts(envelope))).keys())
        for name in names:
            for place in _places(envelope, fields[name]):
                aim = {"message": envelope.name, "nth": seen[envelope.name, place.get("host")]}
                steps.append(Inject(0, name, place | aim))
    return steps


def _is_required(field: dataclasses.Field[object]) -> bool:
    return field.default is field.default_factory is dataclasses.MISSING


def _hosts(envelope: Envelope) -> list[str]:
    return list(dict.fromkeys((envelope.source, envelope.destination)))


def _places(envelope: Envelope, fields: dict[str, dataclasses.Field[object]]) -> Iterator[dict[str, str]]:
    """Yield the fields that aim a fault at this message. A daemon or host fault is aimed at each end."""
    if "daemon" in fields:
        for host, service in (envelope.source, envelope.sender), (envelope.destination, envelope.receiver):
            if service != "tool":
                yield {"host": host, "daemon": service.rstrip("0123456789")}
    elif "host" in fields and _is_required(fields["host"]):
        yield from ({"host": host} for host in _hosts(envelope))
    else:
        yield {}


async def _messages(scenario: Scenario) -> list[Envelope]:
    sent: list[Envelope] = []
    async with open_player(scenario, "memory") as player:
        with player.pool.network.rule(sent.append):
            for step in scenario.steps:
                if scenario.until is None or step.at <= scenario.until:
                    await player.play(step)
            await player.finish(scenario.until)
    return sent
