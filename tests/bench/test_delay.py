"""The relay lengthens the round trip, and passes every byte on."""

import contextlib
import json
import subprocess
from collections.abc import Iterator

import pytest

from harness import programs
from scenarios import conftest

# For a network of their own.
servers, lab = conftest.servers, conftest.lab

NAS_PORT, PORT = "12049", "22049"


@contextlib.contextmanager
def serving(program: str, *arguments: str) -> Iterator[None]:
    command = [str(programs.path_of(f"tests/bench/{program}")), "127.0.0.1", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout and process.stdout.readline() == "listening\n"
            yield
            assert process.poll() is None
        finally:
            process.kill()


@pytest.fixture
def relay(lab: object) -> Iterator[None]:
    with serving("synthnas", NAS_PORT, "1", "1", "700001"):
        with serving("delay", PORT, NAS_PORT, "50000"):
            yield


def load(arguments: str) -> dict[str, float]:
    words = f"--port {PORT} --json --file steady --digits 20 {arguments}"
    done = programs.run("tests/bench/loadgen", *words.split())
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_call_takes_the_round_trip(relay: None) -> None:
    assert load("--work getattr --depth 1 --count 3")["seconds"] >= 3 * 0.05


def test_more_than_it_can_hold_all_comes(relay: None) -> None:
    report = load("--work files --files 200 --file-size 700001 --depth 200 --count 200")
    assert report["bytes"] == 200 * 700001
