"""Bash completion, which parses each program's --help and must keep up with it."""

import re
import subprocess
from pathlib import Path

import pytest

from harness import programs
from harness.conf import export

SCRIPT = Path(__file__).parents[2] / "scripts/completion/nfsplus.bash"
# compopt works only at a prompt.
PRESS_TAB = """
. "$0"
compopt() { echo FILES; }
COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
_nfsplus "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
printf '%s\\n' "${COMPREPLY[@]}"
"""


def offers(program, *words):
    command = ["bash", "-c", PRESS_TAB, SCRIPT, programs.path_of(program), *words]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stderr == ""
    return set(done.stdout.split())


def test_every_command_is_offered():
    listing = programs.run("nfsplus", "--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    commands = {line.split()[0] for line in listing.splitlines() if line[2] != " "}
    assert commands >= {"status", "warm", "mount-config"}
    assert offers("nfsplus", "") == commands
    assert offers("nfsplus", "-c", "file", "--json", "") == commands
    assert offers("nfsplus", "--timeout", "=", "1m", "mou") == {"mount-config"}


@pytest.mark.parametrize("program", ["nfsplus", "nfsplus-status", "nfsplusd"])
def test_every_option_is_offered(program):
    options = set(re.findall(r"--[a-z][a-z-]*", programs.run(program, "--help").stdout))
    assert "--version" in options
    assert offers(program, "--") == options
    assert "-c" in offers(program, "-")


def test_values_and_paths():
    assert offers("nfsplus", "warm", "") == {"FILES"}
    assert offers("nfsplus", "warm", "--pin", "") == {"FILES"}
    assert offers("nfsplusd", "-c", "") == {"FILES"}
    assert "root" in offers("nfsplus", "warm", "--user", "ro")
    assert offers("nfsplus", "warm", "--timeout", "") == set()


def test_servers_come_from_the_daemon(lab):
    links = lab.link_group()
    proxy = lab.proxy(export("/data", links))
    servers = set(map(str, links.links))
    for command in "drain", "resume":
        assert offers("nfsplus", "-c", proxy.conf_file, command, "") == servers
