"""The load generator's checks can fail, and it copes with what a server may do. As root:

    NFSPLUS_BUILD=build python3 -m pytest tests/bench
"""

import json
import subprocess
import threading
import time
from typing import Any

import pytest

from harness import programs, rpc
from harness import protocol as p
from harness.ganesha import Ganesha
from harness.relay import Relay
from harness.rules import Action, Message, Onward
from scenarios import conftest

servers, lab, nas, link = conftest.servers, conftest.lab, conftest.nas, conftest.link

BIG = "--file big --file-size 300001 --size 64K"
SMALL = "--file small --files 5 --file-size 1001"
WRITE = "--work write --file new --size 4K --count 8 --depth 1 --verify"


def loadgen(link: Relay, arguments: str) -> subprocess.CompletedProcess[str]:
    server = f"--server {link} --port {p.NFS_PORT} --mount-port {p.MOUNT_PORT} --json"
    return programs.run("tests/bench/loadgen", *server.split(), *arguments.split())


def succeeds(link: Relay, arguments: str) -> Any:
    done = loadgen(link, arguments)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def fails(link: Relay, arguments: str) -> str:
    done = loadgen(link, arguments)
    assert (done.returncode, done.stdout) == (1, "")
    return done.stderr


def make_locally(nas: Ganesha, dataset: str) -> None:
    arguments = ["--work", "make", "--into", str(nas.path("/data")), *dataset.split()]
    programs.run("tests/bench/loadgen", *arguments).check_returncode()


def answer_with(link: Relay, status: p.Status, times: int) -> None:
    def action(message: Message, onward: Onward) -> None:
        reply = rpc.pack_reply(message.call.xid, p.READ.result.pack({"status": status}))
        message.send_back(rpc.record(reply))

    link.calls.add(action, p.READ, times)


@pytest.mark.parametrize("offset", [0, 70001, 300000])
def test_verify_finds_one_flipped_bit(nas: Ganesha, link: Relay, offset: int) -> None:
    make_locally(nas, BIG)
    assert succeeds(link, f"{BIG} --count 5 --verify")["bytes"] == 300001
    content = bytearray(nas.path("/data/big").read_bytes())
    content[offset] ^= 1
    nas.put("/data/big", content)
    assert f"wrong byte at offset {offset}\n" in fails(link, f"{BIG} --count 5 --verify")


def test_a_checkpoint_is_renamed_and_read_back(nas: Ganesha, link: Relay) -> None:
    report = succeeds(link, "--work write --file c --ranks 3 --file-size 9001 --size 4K --verify")
    assert report["bytes"] == report["read_back"]["bytes"] == 3 * 9001
    assert sorted(path.name for path in nas.path("/data").glob("c.*")) == ["c.0", "c.1", "c.2"]


def test_verify_finds_bytes_from_another_offset(nas: Ganesha, link: Relay) -> None:
    make_locally(nas, BIG)
    link.calls.alter(lambda args: setattr(args, "offset", 65536), p.READ)
    assert "wrong byte" in fails(link, f"{BIG} --count 1 --verify")


def test_verify_finds_bytes_from_another_file(nas: Ganesha, link: Relay) -> None:
    succeeds(link, f"--work make {SMALL} --verify")
    nas.put("/data/small/3", nas.path("/data/small/2").read_bytes())
    assert "READ 3: wrong byte" in fails(link, f"--work files {SMALL} --count 5 --verify")


def test_verify_finds_a_lost_write_over_an_earlier_run(link: Relay) -> None:
    succeeds(link, WRITE)
    link.calls.alter(lambda args: setattr(args, "offset", 4096), p.WRITE, times=1)
    assert "wrong byte" in fails(link, WRITE)


def test_a_write_under_an_old_verifier_is_sent_again(link: Relay) -> None:
    link.calls.alter(lambda args: setattr(args, "data", bytes(4096)), p.WRITE, times=2)
    link.replies.alter(lambda result: setattr(result, "verifier", b"previous"), p.WRITE, times=2)
    report = succeeds(link, WRITE)
    assert (report["rewrites"], report["bytes"]) == (2, 8 * 4096)
    assert (link.count(p.WRITE), link.count(p.COMMIT)) == (10, 2)


def test_the_time_includes_the_commit(link: Relay) -> None:
    link.replies.delay(0.3, p.COMMIT)
    assert succeeds(link, WRITE)["seconds"] >= 0.3


def test_percentiles_tell_one_slow_call_from_the_rest(nas: Ganesha, link: Relay) -> None:
    make_locally(nas, BIG)
    link.replies.delay(0.5, p.READ, times=1)
    start = time.monotonic()
    report = succeeds(link, "--file big --size 1K --count 200 --depth 1")
    assert 0 < report["p50_ms"] <= report["p99_ms"] < 500 <= report["max_ms"]
    assert report["max_ms"] < 1000 * (time.monotonic() - start)


def test_short_reads_in_fragments_are_completed(nas: Ganesha, link: Relay) -> None:
    make_locally(nas, BIG)
    link.calls.alter(lambda args: setattr(args, "count", min(args.count, 9999)), p.READ)
    link.replies.fragment(1000, p.READ)
    assert succeeds(link, f"{BIG} --count 5 --verify")["bytes"] == 300001


def test_jukebox_is_retried(nas: Ganesha, link: Relay) -> None:
    make_locally(nas, BIG)
    answer_with(link, p.Status.JUKEBOX, times=3)
    report = succeeds(link, f"{BIG} --count 5 --verify")
    assert (report["jukeboxes"], report["bytes"]) == (3, 300001)


def test_an_nfs_error_fails_the_run(nas: Ganesha, link: Relay) -> None:
    make_locally(nas, BIG)
    answer_with(link, p.Status.IO, times=1)
    assert "READ big: NFS3ERR_IO" in fails(link, BIG)


def test_a_lost_reply_fails_the_run(nas: Ganesha, link: Relay) -> None:
    make_locally(nas, BIG)
    link.replies.drop(p.READ, times=1)
    assert "no call has finished" in fails(link, f"{BIG} --count 5 --timeout 1")


def reset_after(link: Relay, seconds: float) -> Action:
    def action(message: Message, onward: Onward) -> None:
        threading.Timer(seconds, link.reset).start()

    return action


def test_a_broken_connection_fails_the_run(nas: Ganesha, link: Relay) -> None:
    make_locally(nas, BIG)
    link.replies.add(reset_after(link, 0), p.READ, 1)
    assert "the connection broke" in fails(link, f"{BIG} --count 5")


def test_a_resent_call_keeps_its_xid_and_its_clock(nas: Ganesha, link: Relay) -> None:
    make_locally(nas, BIG)
    link.replies.add(reset_after(link, 0.3), p.READ, 1)
    report = succeeds(link, f"{BIG} --count 5 --depth 1 --verify --reconnect")
    assert (report["reconnects"], report["bytes"]) == (1, 300001)
    assert report["max_ms"] >= 300
    xids = [call.xid for call in link.seen(p.READ)]
    assert xids[0] == xids[1] and len(xids) == 6


def test_a_resent_commit_is_timed_from_its_first_send(link: Relay) -> None:
    link.replies.add(reset_after(link, 0.3), p.COMMIT, 1)
    assert succeeds(link, f"{WRITE} --reconnect")["max_commit_ms"] >= 300


def test_remove_takes_each_file_once(nas: Ganesha, link: Relay) -> None:
    make_locally(nas, SMALL)
    assert succeeds(link, f"--work remove {SMALL} --warm-up 1")["operations"] == 5
    assert not list(nas.path("/data/small").iterdir())
