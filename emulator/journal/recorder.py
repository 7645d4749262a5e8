"""The journal of one run: it stores each event, adds it to the digest, and tells its subscribers."""

import contextlib
import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import msgspec

from ..storage.event_store import EventStore
from . import CommandReceived, Event, MessageSent
from .subscriptions import Audience

E = TypeVar("E", bound=Event)
_encode = msgspec.msgpack.Encoder().encode
MOST_MESSAGES = 200_000  # of those delivered, that a detailed journal keeps


class _Route(msgspec.Struct):
    """What becomes of the events of one class."""

    kept: bool
    routine: bool
    observable: bool
    audience: Audience


class Journal:
    def __init__(self, detailed: bool = False) -> None:
        self.events = EventStore[Event]()
        self.messages_until = math.inf  # the second from which delivered messages are no longer kept
        self._messages_kept = 0
        self.detailed = self.wants_messages = detailed
        self.wants_commands = False
        self.follows: set[str] = set()  # the kinds of daemon that are to tell of each command that they take
        self._subscribers: defaultdict[type[Event], list[Callable[[Any], object]]] = defaultdict(list)
        self._routes: dict[type[Event], _Route] = {}
        self._digest = hashlib.sha256()
        self._told: set[tuple[str, ...]] = set()

    def subscribe(self, kind: type[E], subscriber: Callable[[E], object]) -> None:
        """Subscribers are called inside the daemon that adds the event, and must not act on the pool."""
        self._subscribers[kind].append(subscriber)
        self._routes.pop(kind, None)
        self.wants_messages |= issubclass(kind, MessageSent)
        self.wants_commands |= issubclass(kind, CommandReceived)

    def unsubscribe(self, kind: type[E], subscriber: Callable[[E], object]) -> None:
        """An event that is being added still reaches the subscriber."""
        self._subscribers[kind] = [other for other in self._subscribers[kind] if other != subscriber]
        self._routes.pop(kind, None)

    def add(self, event: Event) -> None:
        route = self._routes.get(type(event)) or self._route(type(event))
        if route.kept or (route.routine and self._keeps(event)):
            self.events.append(event)
        if route.observable:
            self._digest.update(_encode(event))
        audience = route.audience
        topic_of = audience.topic_of
        for subscriber in audience.subscribers if topic_of is None else audience[topic_of(event)]:
            subscriber(event)

    def _route(self, kind: type[Event]) -> _Route:
        kept, routine = not (kind.transient or kind.routine), kind.routine and not kind.transient
        self._routes[kind] = _Route(kept, routine, kind.observable, Audience(self._subscribers[kind]))
        return self._routes[kind]

    @contextlib.contextmanager
    def unrecorded(self) -> Iterator[None]:
        """Keep the events that are added in this block out of the store."""
        store, self.events = self.events, EventStore[Event]()
        try:
            yield
        finally:
            self.events = store

    def is_news(self, *cause: str) -> bool:
        """Return True the first time that this cause is given, for events that are recorded once."""
        news = cause not in self._told
        self._told.add(cause)
        return news

    def _keeps(self, event: Event) -> bool:
        if type(event) is CommandReceived:
            return bool(event.refusal)
        if type(event) is not MessageSent:
            return self.detailed
        if event.fate != "delivered":
            return True
        if not self.detailed or event.at >= self.messages_until:
            return False
        self._messages_kept += 1
        if self._messages_kept == MOST_MESSAGES:
            self.messages_until = event.at
            self.wants_messages = bool(self._subscribers[MessageSent])
        return True

    def of(self, kind: type[E]) -> list[E]:
        return list(self.events.of(kind))

    def digest(self) -> str:
        return self._digest.hexdigest()
