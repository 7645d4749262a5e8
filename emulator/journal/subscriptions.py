"""Which subscribers of a class of events are called with which of them."""

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

Subscriber = Callable[[Any], object]
S = TypeVar("S", bound=Callable[..., object])


def only(**wanted: object) -> Callable[[S], S]:
    """Have a subscriber called only with the events whose fields are as wanted, as in `daemon="startd"`.

    A tuple gives several values, and a function tests the value. Each combination of values is tested once
    and remembered, so name only fields that have few.
    """

    def mark(subscriber: S) -> S:
        subscriber.wanted = wanted  # type: ignore[attr-defined]
        return subscriber

    return mark


def _wanted_by(subscriber: Subscriber) -> Mapping[str, object]:
    return getattr(subscriber, "wanted", {})


def _suits(value: object, wanted: object) -> bool:
    if callable(wanted):
        return bool(wanted(value))
    return value in wanted if isinstance(wanted, tuple) else value == wanted


class Audience(dict[object, tuple[Subscriber, ...]]):
    """The subscribers of one class of events, in their order, by the topic of an event.

    A topic is the values of the fields by which any subscriber chooses, as `topic_of` gives them.
    """

    __slots__ = ("_fields", "subscribers", "topic_of")

    def __init__(self, subscribers: Iterable[Subscriber]) -> None:
        self.subscribers = tuple(subscribers)
        self._fields = tuple({field: None for one in self.subscribers for field in _wanted_by(one)})
        self.topic_of = operator.attrgetter(*self._fields) if self._fields else None

    def __missing__(self, topic: Any) -> tuple[Subscriber, ...]:
        values = dict(zip(self._fields, topic if len(self._fields) > 1 else [topic], strict=True))
        found = self[topic] = tuple(
            subscriber
            for subscriber in self.subscribers
            if all(_suits(values[field], wanted) for field, wanted in _wanted_by(subscriber).items())
        )
        return found
