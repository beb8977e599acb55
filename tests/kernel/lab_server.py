"""Lets a guest inject the lab's faults, and see the NAS's disk without NFS.

It runs on the lab's client host, which only the guest and the NAS can reach. A connection sends one
line: the arguments of netlab, or "tree DIRECTORY". The answer's last line is "ok" or "failed".
"""

import os
import socketserver
import subprocess
import zlib
from pathlib import Path

PORT = 2949
NETLAB = Path(__file__).resolve().parents[2] / "scripts/lab/netlab"
FAULTS = "rate cut mute mend pause resume stop cont kill start crash caches restore".split()


def describe(path: Path) -> str:
    if path.is_dir():
        return "directory"
    content = path.read_bytes()
    return f"{len(content)} {zlib.crc32(content)}"


def tree(directory: str) -> str:
    """Returns a line for each name below a directory of the export, as writers.py prints them."""
    top = Path(os.environ["LAB_DIR"], "export", directory)
    return "".join(f"{path.relative_to(top)} {describe(path)}\n" for path in top.rglob("*"))


def answer(words: list[str]) -> str:
    if not words or not all(word.replace("_", "").replace(",", "").isalnum() for word in words):
        return "A request consists of words of letters, digits, commas and underscores.\nfailed\n"
    if words[0] == "tree" and len(words) == 2:
        return tree(words[1]) + "ok\n"
    fault = words
    while fault[:1] == ["at"]:
        fault = fault[3:]
    if not fault or fault[0] not in FAULTS:
        return f"There is no such request: {' '.join(words)}\nfailed\n"
    done = subprocess.run(
        [NETLAB, *words], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    return done.stdout + ("failed\n" if done.returncode else "ok\n")


class Handler(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        self.wfile.write(answer(self.rfile.readline().decode().split()).encode())


if __name__ == "__main__":
    if not Path("/sys/class/net/link1").exists():
        raise SystemExit("Run this through tests/kernel/run.")
    socketserver.ThreadingTCPServer(("", PORT), Handler).serve_forever()
