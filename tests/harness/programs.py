"""Finds and runs the programs under test."""

import os
import re
import subprocess
from pathlib import Path

from .wait import WAIT_TIMEOUT

_SANITIZER_REPORT = re.compile(r"\w+Sanitizer|runtime error:")


def path_of(program: str) -> Path:
    path = Path(os.environ.get("NFSPLUS_BUILD", ""), program).resolve()
    if not path.is_file():
        raise FileNotFoundError(f"{path} does not exist; set NFSPLUS_BUILD to the build directory")
    return path


def libraries_of(program: str) -> list[Path]:
    listing = subprocess.check_output(["ldd", path_of(program)], text=True)
    return [Path(path) for path in re.findall(r"=> (/.*) \(0x", listing)]


def check_for_reports(program: str, output: str) -> None:
    if _SANITIZER_REPORT.search(output):
        raise AssertionError(f"a sanitizer has reported on {program}:\n{output}")


def run(program: str, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
    """Runs a program. Accepts any exit status, but fails on a signal or a sanitizer report."""
    command = [path_of(program), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=WAIT_TIMEOUT)
    check_for_reports(program, done.stderr)
    assert done.returncode >= 0, f"{program} died of signal {-done.returncode}:\n{done.stderr}"
    return done
