"""appends.py FILE OTHER_VIEW CONTROL

Appends 512 KiB at a time to the new FILE and syncs it, until the file CONTROL/stop appears.
Meanwhile it follows OTHER_VIEW, the same file through another mount, as "tail -f" does, and fails
if it reads other bytes there. For each append, it adds a byte to CONTROL/appends.saved. In the end
it prints what the NAS must hold, as lab_server.py lists it.
"""

import itertools
import os
import sys
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SIZE = 512 << 10


def follow(other_view: int) -> bytes:
    seen = b""
    while len(seen) < SIZE:
        time.sleep(0.02)
        seen += os.read(other_view, SIZE)
    return seen


def main(path: Path, other_view_path: Path, control: Path) -> None:
    file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
    other_view = os.open(other_view_path, os.O_RDONLY)
    checksum = 0
    with ThreadPoolExecutor(1) as pool, open(control / "appends.saved", "ab", 0) as saved:
        for count in itertools.count(1):
            piece = b"%7d\n" % count * (SIZE // 8)
            reader = pool.submit(follow, other_view)
            assert os.write(file, piece) == SIZE
            os.fsync(file)
            seen = reader.result()
            assert seen == piece, f"the reader got {seen.count(0)} NULs in append {count}"
            checksum = zlib.crc32(piece, checksum)
            saved.write(b".")
            if (control / "stop").exists():
                break
    print(path.name, count * SIZE, checksum)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
