"""An epoch makes the calls that it says, and the accelerator's use is true."""

import pytest

from harness import protocol as p
from harness.ganesha import Ganesha
from harness.relay import Relay
from scenarios import conftest
from test_loadgen import answer_with, fails, make_locally, succeeds

servers, lab, nas, link = conftest.servers, conftest.lab, conftest.nas, conftest.link

FILES = "--file set --files 12 --file-size 1001"
SHARD = "--file set --files 1 --file-size 600000"


def order(link: Relay, seed: int) -> list[int]:
    before = link.count(p.LOOKUP)
    succeeds(link, f"--work train {FILES} --depth 1 --seed {seed}")
    return [int(call.args.name) for call in link.seen(p.LOOKUP)[before + 1 :]]


def test_the_seed_picks_an_order_of_all_files(nas: Ganesha, link: Relay) -> None:
    make_locally(nas, FILES)
    first, again, other = order(link, 1), order(link, 1), order(link, 2)
    assert first == again != other
    assert sorted(first) == sorted(other) == list(range(12)) != first


def test_a_file_is_opened_and_read_in_parts(nas: Ganesha, link: Relay) -> None:
    make_locally(nas, SHARD)
    report = succeeds(link, f"--work train {SHARD} --sample-size 50000 --verify")
    assert (report["bytes"], report["samples"], link.count(p.ACCESS)) == (600000, 12, 1)
    parts = [(call.args.offset, call.args.count) for call in link.seen(p.READ)]
    assert parts == [(at, min(131072, 600000 - at)) for at in range(0, 600000, 131072)]


def test_a_loader_reads_one_part_ahead(nas: Ganesha, link: Relay) -> None:
    make_locally(nas, SHARD)
    link.calls.drop(p.READ, times=1)
    assert "no call has finished" in fails(link, f"--work train {SHARD} --timeout 1")
    assert link.count(p.READ) == 2


def test_short_and_overtaken_reads_are_completed(nas: Ganesha, link: Relay) -> None:
    make_locally(nas, SHARD)
    answer_with(link, p.Status.JUKEBOX, times=1)
    link.calls.alter(lambda args: setattr(args, "count", min(args.count, 50000)), p.READ)
    report = succeeds(link, f"--work train {SHARD} --verify --connections 3")
    assert (report["bytes"], report["samples"], report["jukeboxes"]) == (600000, 1, 1)


@pytest.mark.parametrize("offset", [0, 140000, 599999])
def test_verify_finds_one_flipped_bit(nas: Ganesha, link: Relay, offset: int) -> None:
    make_locally(nas, SHARD)
    content = bytearray(nas.path("/data/set/0").read_bytes())
    content[offset] ^= 1
    nas.put("/data/set/0", content)
    assert f"wrong byte at offset {offset}\n" in fails(link, f"--work train {SHARD} --verify")


def test_the_epoch_lasts_until_the_last_step(nas: Ganesha, link: Relay) -> None:
    make_locally(nas, FILES)
    report = succeeds(link, f"--work train {FILES} --batch 4 --step 0.2 --queue 3")
    assert report["seconds"] >= 0.6
    assert 100 * 0.6 / report["seconds"] <= report["accelerator_percent"] <= 100


def test_a_starved_accelerator_is_idle(nas: Ganesha, link: Relay) -> None:
    make_locally(nas, FILES)
    link.replies.delay(0.05, p.READ)
    report = succeeds(link, f"--work train {FILES} --depth 1 --step 0.01")
    assert 0 < report["accelerator_percent"] <= 100 * (12 * 0.01) / (11 * 0.05)


def test_loaders_wait_while_the_queue_is_full(nas: Ganesha, link: Relay) -> None:
    make_locally(nas, FILES)
    succeeds(link, f"--work train {FILES} --depth 1 --batch 2 --queue 2 --step 0.2")
    # Three batches are under way at most, so the sixth is not begun until three steps are over.
    times = link.times(p.READ)
    assert times[10] - times[0] >= 3 * 0.2
