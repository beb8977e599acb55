"""The names and checksums of files, with which the NAS's disk is checked at the end."""

import hashlib
from pathlib import Path

from harness.errors import Failure


Tree = dict[str, str]


def fingerprint(content: bytes) -> str:
    return f"{len(content)} bytes, SHA-1 {hashlib.sha1(content).hexdigest()}"


def check_tree(top: Path, expected: Tree) -> None:
    """Fails unless the directories of the expected files hold exactly those."""
    directories = {(top / name).parent for name in expected}
    found = {
        str(path.relative_to(top)): fingerprint(path.read_bytes()) if path.is_file() else "no file"
        for directory in directories
        for path in directory.glob("*")
    }
    wrong = [
        f"{name} is {found.get(name, 'absent')}, but should be {expected.get(name, 'absent')}"
        for name in sorted({*found, *expected})
        if found.get(name) != expected.get(name)
    ]
    if wrong or not found:
        raise Failure("on the NAS's disk, " + ("; ".join(wrong) or "there are no files"))
