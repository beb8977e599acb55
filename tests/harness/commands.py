"""Runs `nfsplus --json` against a daemon, and parses what it prints."""

import json
from typing import Any

from .daemon import Daemon


def command(proxy: Daemon, *arguments: str) -> tuple[int, Any]:
    """Returns the exit status and the output."""
    done = proxy.run("nfsplus", "--json", *arguments)
    return done.returncode, json.loads(done.stdout)


def command_ok(proxy: Daemon, *arguments: str) -> Any:
    """Returns the output of a command that must succeed."""
    done = proxy.run("nfsplus", "--json", *arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)
