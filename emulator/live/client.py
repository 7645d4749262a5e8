"""What each command on a live pool's PATH runs: `python -IS client.py SOCKET NAME ARGUMENT...`.

Clients poll, so this imports only what costs nothing. Each message to the pool is marshalled, with its
length in front. The pool answers with (descriptor, bytes) to write, (0, path) to ask for a stream that only
this process can read, (0, b"") for standard input, and at last the exit status.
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
    # By way of a descriptor, since the path of a socket may be only 107 bytes long.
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
