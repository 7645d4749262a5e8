"""What each command on a live pool's PATH runs: `python -IS client.py SOCKET NAME ARGUMENT...`.

Clients run commands in a loop, so this imports only built-in modules, to start quickly. Each message to the
pool is marshalled, with its length in front. The pool's answers are:

- (1 or 2, bytes): write these to standard output or standard error;
- (0, path): send the contents of a pipe or device that only this process can read;
- (0, b""): send standard input;
- an integer: exit with this status.
"""

import _socket
import marshal
import posix
import sys

LENGTH_BYTES = 8


def main(path: str, argv: list[str]) -> int:
    def send(message: bytes) -> None:
        connection.sendall(len(message).to_bytes(LENGTH_BYTES) + message)

    folder, _, name = path.rpartition("/")
    connection = _socket.socket(_socket.AF_UNIX)
    # The folder is named by a descriptor, because a socket's path is limited to 107 bytes.
    connection.connect(f"/proc/self/fd/{posix.open(folder, posix.O_PATH)}/{name}")
    send(marshal.dumps((argv, posix.getcwd(), posix.environ)))
    with open(connection.fileno(), "rb", closefd=False) as answers:
        while not isinstance(answer := marshal.load(answers), int):
            descriptor, data = answer
            if descriptor == 0:
                with open(data or 0, "rb") as stream:  # noqa: PTH123
                    send(stream.read())
            while descriptor and data:
                data = data[posix.write(descriptor, data) :]
    return answer


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1], sys.argv[2:]))
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        sys.exit(141)
    except (ConnectionError, EOFError):
        sys.exit(f"{sys.argv[2]}: the pool has stopped")
    except OSError as error:
        sys.exit(f"{sys.argv[2]}: {error}")
