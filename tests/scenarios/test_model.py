"""Random calls by several users give the NAS's own answers, whatever is cached.

MODEL_SEED and MODEL_ROUNDS make it another run, or a longer one.
"""

import os
import random
from dataclasses import dataclass

import pytest

from harness.blocks import MIB, cache, restart_and_mount, stats, wait_loaded
from harness.caching import TTLS_FOREVER, populate
from harness.conf import export, rule, section
from harness.nas_quirks import age_files, stop_clock
from harness.wait import sleep_past, wait_until
from model.calls import make_tree
from model.data import DataRun, make_files
from model.run import Run, shuffle_traffic

SEED = int(os.environ.get("MODEL_SEED", 1))
ROUNDS = int(os.environ.get("MODEL_ROUNDS", 40))
WEEK = 7 * 86400


@dataclass
class Setting:
    rules: dict
    export: str = "/data"
    age: int = 0  # of every file, so that a finite ttl trusts it and its names are kept
    restarts: int = 0
    cache_full: bool = False
    min_hits_per_round: int = 8  # a lower bound


SETTINGS = {
    "ttl 0": Setting({}, age=WEEK, min_hits_per_round=0),
    "finite": Setting({"": {"ttl": "1d", "dir_ttl": "1s"}}, age=WEEK),
    "forever": Setting({"": TTLS_FOREVER}),
    "squashed": Setting({"": TTLS_FOREVER}, export="/squashed"),
    "rules": Setting(
        {"/sets": TTLS_FOREVER, "/sets/live": {"cache": "no"}, "/work/a": {"ttl": "1h"}},
        age=WEEK,
        min_hits_per_round=3,
    ),
    "1M": Setting({"": TTLS_FOREVER}, cache_full=True),
    "restarts": Setting({"": TTLS_FOREVER}, restarts=3),
}


def metadata(proxy):
    return proxy.status()["cache"]["metadata"]


def fill_cache(proxy, nas):
    """Fills the cache, so that the run's entries keep being evicted."""
    populate(nas.path("/data/top-heavy"), 3600, width=100)
    nfs = proxy.mount()
    nfs.names(nfs.find("top-heavy"))
    assert metadata(proxy)["bytes"] > 0.85 * 2**20


def restart(proxy):
    earlier = proxy.log.count("the metadata cache")
    proxy.restart()
    wait_until(lambda: proxy.log.count("the metadata cache") > earlier, "the cache to load")
    proxy.wait_all_up()
    assert metadata(proxy)["files"] > 0


@pytest.mark.threaded
@pytest.mark.parametrize("name", SETTINGS)
def test_the_answers_are_those_of_the_nas(lab, nas, name):
    setting, seed = SETTINGS[name], SEED * 100 + list(SETTINGS).index(name)
    top, links = nas.path(f"{setting.export}/top"), lab.link_group(3)
    make_tree(top, random.Random(seed))
    conf = [export(setting.export, links, routing="round-robin", link_timeout="30s")]
    conf += [rule(f"{setting.export}/top{path}", **keys) for path, keys in setting.rules.items()]
    if setting.cache_full:
        conf += [rule("/data/top-heavy", **TTLS_FOREVER), section("cache", metadata_memory="1M")]
    if setting.age:
        age_files(links.links[0], setting.age)
    proxy = lab.proxy(*conf, threads=3)
    if setting.cache_full:
        fill_cache(proxy, nas)
    shuffle_traffic(links, seed)
    run, hits = Run(proxy, lab.direct(setting.export), top, setting.age, seed), 0

    try:
        for restarts in range(setting.restarts + 1):
            if restarts > 0:
                restart(proxy)
                run.connect()
            run.walk_tree()
            for _ in range(ROUNDS // (setting.restarts + 1)):
                run.round()
            hits += metadata(proxy)["hits"]
        assert hits >= setting.min_hits_per_round * ROUNDS
        assert setting.rules or hits == 0
        assert run.counts["paged listing"] > 0
        assert not setting.cache_full or metadata(proxy)["bytes"] <= 2**20
    except Exception as error:
        error.add_note(f"MODEL_SEED={SEED} MODEL_ROUNDS={ROUNDS}")
        print(*run.history, sep="\n")
        raise
    finally:
        print(f"{hits} hits of", dict(sorted(run.counts.items())))


@pytest.mark.threaded
@pytest.mark.parametrize("name", ["ttl 0", "forever", "frozen times"])
def test_the_data_is_that_of_the_nas(lab, nas, name):
    top, links, seed = nas.path("/data/top"), lab.link_group(3), SEED * 100 + len(name)
    make_files(top, random.Random(seed))
    if name == "frozen times":
        stop_clock(links.links[0])
    age_files(links.links[0])
    trust = {} if name == "ttl 0" else TTLS_FOREVER
    conf = [export("/data", links, routing="round-robin", link_timeout="30s", **trust)]
    conf += [rule(f"/data/top/{tier}", tier=tier) for tier in ("memory", "disk")]
    conf += [cache(lab.disk(), lab.disk(), block_memory="6M", disk_size="16M")]
    proxy = lab.proxy(*conf, threads=3)
    wait_loaded(proxy)
    shuffle_traffic(links, seed)
    run = DataRun(proxy, top, seed)

    try:
        if name == "frozen times":  # files then become cacheable only by waiting
            run.check_all()
            sleep_past(2.1)
        for restarts in range(2):
            if restarts > 0:
                if name == "ttl 0":
                    proxy.kill()
                restart_and_mount(proxy)
                run.connect()
            run.check_all()
            for _ in range(ROUNDS // 2):
                run.round()
            assert stats(proxy)["memory_bytes"] <= 6 * MIB
        assert run.counts["bytes from memory"] > MIB / 4 and run.counts["bytes from disk"] > MIB
        assert run.counts["writes"] and run.counts["truncates"]
    except Exception as error:
        error.add_note(f"MODEL_SEED={SEED} MODEL_ROUNDS={ROUNDS}")
        print(*run.history, sep="\n")
        raise
    finally:
        print(dict(sorted(run.counts.items())))
