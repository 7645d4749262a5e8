"""condor_wait. Like the real one it reads a user log and asks no daemon, so `-wait` is in real seconds."""

import math
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

import attrs

from .. import codes
from ..errors import BadInput
from .server import Request

_POLL_S = 0.05
_END = b"\n...\n"
_HEADER = re.compile(r"(\d+) \((\d+)\.(\d+)\.(\d+)\) ")
_DATE = re.compile(r"(?<=\) )\d{4}-(\d\d)-(\d\d)")
_ENDINGS = {codes.TERMINATED: "completed", codes.ABORTED: "aborted"}
_USAGE = "use: condor_wait [-status] [-echo] [-num NUMBER | -allevents] [-wait SECONDS] LOG [JOB]"


@attrs.define
class _Options:
    log: str = ""
    job: tuple[int, ...] = ()  # as much of cluster, proc and subproc as was given
    status: bool = False
    echo: bool = False
    jobs: float = 0  # how many must end; 0 for all that were submitted
    wait_s: float = math.inf  # 0 stops at the end of the log


def _parse(arguments: list[str]) -> _Options:
    options, words, all_events = _Options(), iter(arguments), False
    names: list[str] = []
    for word in words:
        if word in ("-status", "-echo"):
            setattr(options, word[1:], True)
        elif word in ("-num", "-wait"):
            number = next(words, "")
            if not re.fullmatch("[0-9]{1,9}", number) or (word, int(number)) == ("-num", 0):
                raise BadInput(f"{word} needs a whole number, and for -num one above zero; {_USAGE}")
            setattr(options, "jobs" if word == "-num" else "wait_s", int(number))
        elif word == "-log":
            names.insert(0, next(words, ""))
        elif len(word) > 3 and "-allevents".startswith(word):
            all_events = True
        elif word.startswith("-") and word != "-1":
            raise BadInput(f"poolemu does not have the option {word}; {_USAGE}")
        else:
            names.append(word)
    if not 1 <= len(names) <= 2 or (all_events and options.jobs):
        raise BadInput(_USAGE)
    if all_events:
        options.jobs, options.wait_s = math.inf, 0 if options.wait_s == math.inf else options.wait_s
    options.log, job = [*names, "-1"][:2]
    if job != "-1":
        if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9}){0,2}", job):
            raise BadInput(f"Couldn't understand job number: {job}")
        options.job = tuple(map(int, job.split(".")))
    return options


class _Tally:
    """Tracks which jobs in a user log have been submitted and which have ended."""

    def __init__(self, options: _Options) -> None:
        self._options = options
        self._rest = b""
        self.waiting: set[tuple[int, ...]] = set()
        self.ended = 0

    def read(self, data: bytes) -> Iterator[str]:
        """Take in more of the log, one complete event at a time, and yield the text to print for each."""
        options = self._options
        *events, self._rest = (self._rest + data).split(_END)
        for text in map(os.fsdecode, events):
            header = _HEADER.match(text)
            if header is None:
                raise BadInput(f"{options.log} is not a user log: an event begins {text[:40]!r}")
            code, *numbers = map(int, header.groups())
            job, news = tuple(numbers), ""
            if job[: len(options.job)] != options.job:
                continue
            if code == codes.SUBMIT:
                self.waiting.add(job)
                news = "submitted"
            elif code in _ENDINGS:
                self.waiting.discard(job)
                self.ended += 1
                news = _ENDINGS[code]
            elif code == codes.EXECUTE:
                news = "executing on host " + text.splitlines()[0].partition("host: ")[2]
            echo = _DATE.sub(r"\1/\2", text, count=1) + _END.decode() if options.echo else ""
            yield echo + (f"{'.'.join(map(str, job))} {news}\n" if news and options.status else "")


async def condor_wait(request: Request) -> int:
    options = _parse(request.argv[1:])
    deadline, tally = time.monotonic() + options.wait_s, _Tally(options)
    path = Path(request.cwd, options.log)
    try:
        log = os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb")
    except OSError as error:
        await request.write(stderr=f"Couldn't open {options.log}: {error.strerror}\n")
        return 1
    with log:
        if not path.is_file():
            raise BadInput(f"{options.log} is not a regular file")
        while True:
            for text in tally.read(log.read()):
                await request.write(text)
                if options.jobs and tally.ended >= options.jobs:
                    await request.write(f"Specifed number of jobs ({options.jobs}) done.\n")  # sic
                    return 0
            if not options.jobs and not tally.waiting:
                await request.write("All jobs done.\n")
                return 0
            if not options.wait_s:
                return 0
            if time.monotonic() > deadline:
                await request.write("Time expired.\n")
                return 1
            await request.watch(_POLL_S)
