"""lag.py WRITER-PORT READER-PORT COUNT: times changes through one daemon until another shows them.

The pauses between them are random, so some must wait until the previous one is published.
"""

import json
import random
import statistics
import sys
import time
import uuid
from collections.abc import Callable

from harness import client, sockets
from harness import protocol as p
from harness.connection import Connection
from harness.wait import wait_until


def mount(port: int) -> client.Client:
    connection = Connection(sockets.connect("127.0.0.1", port))
    return client.Client(connection, client.mount(connection, "/data"))


def milliseconds(change: Callable[[], object], look: Callable[[], object]) -> float:
    """Returns the time from sending the change until `look` gives another result."""
    before = look()
    time.sleep(random.uniform(0, 0.4))
    start = time.monotonic()
    change()
    wait_until(lambda: look() != before, "a change to show", interval=0.002)
    return 1000 * (time.monotonic() - start)


def life_of_a_file(writer: client.Client, reader: client.Client) -> list[float]:
    name = f"lag-{uuid.uuid4().hex}"

    def look() -> object:
        try:
            return reader.attrs(reader.find(name)).size
        except client.NfsError:
            return None

    changes: list[Callable[[], object]] = [
        lambda: writer.create(name),
        lambda: writer.write(writer.find(name), 0, b"x", p.FILE_SYNC),
        lambda: writer.ok(p.REMOVE, dir=writer.root, name=name),
    ]
    return [milliseconds(change, look) for change in changes]


def main(writer_port: int, reader_port: int, count: int) -> None:
    writer, reader = mount(writer_port), mount(reader_port)
    delays: list[float] = []
    while len(delays) < count:
        delays += life_of_a_file(writer, reader)
    print(json.dumps({"p50_ms": statistics.median(delays), "max_ms": max(delays)}))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
