"""The synthetic NAS serves the tree that it says, and loadgen's metadata works measure truly."""

import json
import signal
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass

import pytest

from harness import programs
from scenarios import conftest

# For a network of their own.
servers, lab = conftest.servers, conftest.lab

PORT = 12049


@dataclass(frozen=True)
class Nas:
    process: subprocess.Popen[str]

    def start_load(self, arguments: str) -> subprocess.Popen[str]:
        words = f"--port {PORT} --any-port --json --file steady --digits 20 {arguments}"
        command = [str(programs.path_of("tests/bench/loadgen")), *words.split()]
        return subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def load(self, arguments: str) -> str:
        return self.start_load(arguments).communicate()[0]


@pytest.fixture
def nas(lab: object) -> Iterator[Nas]:
    command = [str(programs.path_of("tests/bench/synthnas")), "127.0.0.1", str(PORT), "3", "5"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout and process.stdout.readline() == "listening\n"
            yield Nas(process)
        finally:
            process.kill()


def test_every_listed_file_can_be_found(nas: Nas) -> None:
    report = json.loads(nas.load("--work list --files 1000 --file-size 110000"))
    assert report["operations"] == 1000
    assert 2001 < report["calls"] < 2010


def test_a_listing_of_another_length_fails(nas: Nas) -> None:
    assert "lists 1000 files, not 999" in nas.load("--work list --files 999")


@pytest.mark.parametrize("arguments", ["--files 1001", "--files 1 --digits 19"])
def test_other_names_are_absent(nas: Nas, arguments: str) -> None:
    assert "NOENT" in nas.load(f"--work getattr --count 1 {arguments}")


def test_replies_beyond_one_batch_all_come(nas: Nas) -> None:
    report = json.loads(nas.load("--work files --files 1000 --depth 500 --count 1000"))
    assert report["bytes"] == 1000 * 110000


def test_replies_larger_than_the_socket_takes_all_come(nas: Nas) -> None:
    report = json.loads(nas.load("--work read --file big --depth 100 --count 256"))
    assert report["bytes"] == 256 << 20


def test_a_cluster_delays_and_counts_calls_to_a_non_owner(lab: object) -> None:
    operands = f"{PORT} 1 2 8192 50000 127.0.0.1 127.0.0.2".split()
    command = [str(programs.path_of("tests/bench/clusternas")), *operands]
    reads = "--work scatter --file tree --files 2 --file-size 8K --size 4K --count 10"
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout and process.stdout.readline() == "listening\n"
            Nas(process).load(reads)
            process.send_signal(signal.SIGUSR2)
            assert json.loads(Nas(process).load(reads))["p50_ms"] >= 50
            process.send_signal(signal.SIGUSR1)
            assert process.stdout.readline() == "12 12\n"  # with a LOOKUP of each file
        finally:
            process.kill()


def test_a_stall_that_ends_in_a_hang_up_is_a_pause(nas: Nas) -> None:
    load = nas.start_load("--work lookup --files 1000 --rate 100 --time 60 --until-closed")
    time.sleep(0.5)
    nas.process.send_signal(signal.SIGSTOP)
    time.sleep(0.5)
    nas.process.kill()
    report = json.loads(load.communicate()[0])
    assert report["max_ms"] > 300
    assert report["operations"] <= 100 * report["seconds"] + 1
