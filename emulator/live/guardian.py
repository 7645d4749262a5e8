"""Cleans up after a live pool that was killed outright: `python -IS guardian.py MARK FOLDER`.

The pool writes a line to its standard input for each session that a job begins, `+PID`, or ends, `-PID`. A
pool that stops in the usual way kills this process. So the end of the input means that the pool has died, and
then this kills each process that is in such a session, or has the variable MARK set to a path in FOLDER, or
descends from one of those. Last it removes FOLDER.
"""

import os
import sys


def main(mark: str, folder: str) -> None:
    sessions: set[int] = set()
    for line in sys.stdin:
        (sessions.add if line[0] == "+" else sessions.discard)(int(line[1:]))
    # Imported late, because nearly every guardian ends before this line.
    import contextlib
    import shutil
    import signal
    from pathlib import Path

    entry = os.fsencode(f"\0{mark}={folder}/")
    stopped: set[int] = set()

    def belongs(process: Path) -> bool:
        try:
            _state, parent, _group, session = (process / "stat").read_bytes().rpartition(b")")[2].split()[:4]
            return (
                int(session) in sessions
                or int(parent) in stopped
                or entry in b"\0" + (process / "environ").read_bytes()
            )
        except (OSError, ValueError):
            return False

    # Stop them all first, so that none can fork, or lose the parent by which it is known.
    while fresh := {int(each.name) for each in Path("/proc").glob("[0-9]*") if belongs(each)} - stopped:
        stopped |= fresh
        for pid in fresh:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGSTOP)
    for pid in stopped:
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
