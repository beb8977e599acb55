"""The programs that load memcached report only what the nodes have served."""

import json
import subprocess

import pytest

from harness import programs
from harness.lab import Lab
from harness.memcached import Memcached
from harness.wait import WAIT_TIMEOUT
from scenarios import conftest

# For a network of their own.
servers, lab = conftest.servers, conftest.lab

MIB = 2**20


def run(program: str, text: str, *arguments: object) -> subprocess.CompletedProcess[str]:
    command = [str(programs.path_of(f"tests/bench/{program}")), *map(str, arguments)]
    return subprocess.run(command, input=text, capture_output=True, text=True, timeout=WAIT_TIMEOUT)


def test_the_bare_client_receives_every_value_and_fails_on_a_miss(lab: Lab) -> None:
    nodes, sizes = Memcached(lab, 2).nodes, (1, 150_000, 7, 300_000)
    lines = ""
    for size in sizes:
        for node in nodes:
            node.set(f"key{size}", bytes(size))
            lines += f"{node.host} {node.port} key{size} {size}\n"
    assert json.loads(run("bareclient", lines, 200_000).stdout)["bytes"] == 2 * sum(sizes)
    nodes[1].run("md key7")
    done = run("bareclient", lines, 200_000)
    assert done.returncode == 1 and "key7 is missing" in done.stderr


@pytest.mark.parametrize("replicas", [False, True])
def test_simulated_hosts_each_read_a_block_that_one_has_fetched(lab: Lab, replicas: bool) -> None:
    tier, hosts = Memcached(lab, 2, memory="64M"), 20
    command = [programs.path_of("tests/bench/tierhosts"), hosts, 1, *(n.port for n in tier.nodes)]
    job = {"file_size": MIB, "replicas": replicas, "files": [[0]] * hosts}
    pipe = subprocess.PIPE
    with subprocess.Popen(list(map(str, command)), stdin=pipe, stdout=pipe, text=True) as process:
        assert process.stdin and process.stdout and process.stdout.readline() == "{}\n"
        print(json.dumps(job), file=process.stdin, flush=True)
        totals = json.loads(process.stdout.readline())
    assert totals["hit_bytes"] + totals["fetched_bytes"] == hosts * MIB
    assert MIB <= totals["fetched_bytes"] < hosts * MIB / 2
    assert tier.stat("bytes_written") > totals["hit_bytes"]
    assert (tier.stat("incr_hits") > 0) == replicas
