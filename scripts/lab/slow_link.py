"""slow_link.py ADDRESS MBITS PORT:TARGET...

Stands in for a network link where there are no namespaces. It passes connections to
ADDRESS:PORT on to 127.0.0.1:TARGET, at MBITS Mbit/s each way over all of them together.
"""

import asyncio
import contextlib
import functools
import sys
import time

BURST_SECONDS = 0.02


class Wire:
    """One direction of the link."""

    def __init__(self, mbits: float) -> None:
        self._bytes_per_second = mbits * 1e6 / 8
        self._free_at = 0.0

    async def carry(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError), contextlib.closing(sink):
            while chunk := await source.read(128 << 10):
                now = time.monotonic()
                start = max(self._free_at, now - BURST_SECONDS)
                self._free_at = start + len(chunk) / self._bytes_per_second
                await asyncio.sleep(self._free_at - now)
                sink.write(chunk)
                await sink.drain()


async def main(address: str, mbits: str, *ports: str) -> None:
    out, back = Wire(float(mbits)), Wire(float(mbits))

    async def serve(target: int, calls: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError), contextlib.closing(client):
            replies, server = await asyncio.open_connection("127.0.0.1", target)
            await asyncio.gather(out.carry(calls, server), back.carry(replies, client))

    for pair in ports:
        port, target = map(int, pair.split(":"))
        await asyncio.start_server(functools.partial(serve, target), address, port)
    print("listening", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
