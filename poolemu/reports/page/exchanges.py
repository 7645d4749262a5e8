"""The rows of the sequence diagram: messages and what became of them, in the journal's order."""

from collections import deque
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import attrs

from ...emulator import journal
from ...emulator.world.network import LATENCY_S
from ...faults.events import FaultHealed, FaultTookEffect, MessageStruck
from ..wording import clip, describe
from .labels import Words

MOST_ROWS = 20_000
# A refusal or a missed reply is looked for among so many of the latest rows.
_LOOK_BACK = 2_000


@attrs.define
class _Row:
    """A message, or a notice across the diagram if `source` is empty."""

    at: float
    source: str
    destination: str
    text: str
    trouble: str = ""  # what went wrong with a message; a notice's style
    line: int = 0


class Exchanges:
    """Keeps the rows among some `hosts`, which are given with their labels, that are nearest to `focus`.

    The journal has every message only up to the second `until`.
    """

    def __init__(self, hosts: Mapping[str, str], focus: float, until: float) -> None:
        self._hosts, self._focus, self._until = hosts, focus, until
        self._rows: deque[_Row] = deque(maxlen=MOST_ROWS)
        self._struck: _Row | None = None
        self._seen = self._after_focus = 0
        self._cut_start = self._cut_end = False

    def sent(self, event: journal.MessageSent) -> None:
        if row := self._message(event):
            row.trouble = clip(event.complaint, 200) if event.fate == "delivered" else event.fate
            row.line, struck = event.line, self._struck
            if struck and _ends(struck) == _ends(row) and row.at - struck.at < 2 * LATENCY_S:
                struck.trouble, struck.line, self._struck = row.trouble, row.line, None
            else:
                self._add(row)

    def struck(self, event: MessageStruck) -> None:
        """The journal has a message when it arrives, which is after the fault that it set off, or never."""
        if row := self._message(event):
            row.trouble, self._struck = "struck by the fault", row
            self._add(row)

    def received(self, event: journal.CommandReceived) -> None:
        if event.refusal:
            wanted = self._party(event.daemon, event.host), event.command, self._hosts.get(event.peer)
            for row in self._latest():
                if not row.trouble and (row.destination, row.text, row.source.partition(" ")[2]) == wanted:
                    row.trouble = f"refused: {clip(event.refusal, 200)}"
                    break

    def missed(self, event: journal.ReplyMissed) -> None:
        if event.host in self._hosts and event.peer in self._hosts:
            waiter, peer = self._party(event.daemon, event.host), self._party(event.peer_daemon, event.peer)
            last = next((row for row in self._latest() if row.line == event.line), None)
            if last and last.source == waiter and not last.trouble:
                last.trouble = f"no reply: {event.why}"
            self._add(_Row(event.at, waiter, peer, "gave up waiting", event.why))

    def notice(self, event: journal.Event) -> None:
        """Add a row for a fault, a daemon's or a host's death, or a command that failed."""
        if isinstance(event, FaultTookEffect | FaultHealed):
            self._add(_Row(event.at, "", "", clip(describe(event), 200), "fault"))
        elif isinstance(event, journal.DaemonExited) and event.daemon in ("shadow", "starter"):
            return
        elif getattr(event, "host", "") in self._hosts and event.at > 0 and (text := describe(event)):
            calm = isinstance(event, journal.HostChanged) and event.change != "crashed"
            self._add(_Row(event.at, "", "", clip(text, 150), "note" if calm else "failed"))

    def data(self, end: float, words: Words) -> dict[str, Any]:
        """Return five numbers for each row, the span of time that they cover, and how many were left out."""
        rows, flat = self._rows, list[float]()
        for row in rows:
            flat += [round(row.at, 3), *(words[text] for text in (*_ends(row), row.trouble))]
        span = rows[0].at if self._cut_start else 0, rows[-1].at if self._cut_end else min(end, self._until)
        until = round(self._until, 3) if self._until < end else None
        return {
            "rows": flat,
            "span": [round(at, 3) for at in span],
            "omitted": self._seen - len(rows),
            "until": until,
        }

    def _party(self, daemon: str, host: str) -> str:
        return f"{daemon} {self._hosts.get(host)}"

    def _message(self, event: journal.MessageSent | MessageStruck) -> _Row | None:
        if event.source not in self._hosts or event.destination not in self._hosts:
            return None
        ends = self._party(event.sender, event.source), self._party(event.receiver, event.destination)
        return _Row(event.at, *ends, event.name)

    def _latest(self) -> Iterator[_Row]:
        """Return the latest rows, newest first; or none, once newer ones are being left out."""
        return islice(reversed(self._rows), 0 if self._cut_end else _LOOK_BACK)

    def _add(self, row: _Row) -> None:
        if row.at >= self._until:
            return
        self._seen += 1
        self._after_focus += row.at > self._focus
        if len(self._rows) == MOST_ROWS:
            if self._after_focus > MOST_ROWS // 2:
                self._cut_end = True
                return
            self._cut_start = True
        self._rows.append(row)


def _ends(row: _Row) -> tuple[str, str, str]:
    return row.source, row.destination, row.text
