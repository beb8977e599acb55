"""nfsplus-features, which tells node-feature-discovery what is cached."""

import datetime
import os
import re
import subprocess
import time

import pytest

from harness import nas_quirks, programs
from harness.conf import export, rule
from harness.helm import KUBERNETES

PREFIX = "nfsplus.feature.node.kubernetes.io/"
VALID_NAME = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")


def features(*arguments):
    path = f"{programs.path_of('nfsplus').parent}:{os.environ['PATH']}"
    command = [KUBERNETES / "nfsplus-features", *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PATH": path})


def names(proxy, *arguments):
    done = features("-c", proxy.conf_file, *arguments)
    assert done.returncode == 0, done.stderr
    lines = done.stdout.splitlines()[1:]
    return [re.fullmatch(f"{PREFIX}(.*)=true", line)[1] for line in lines]


def warm(proxy, *arguments):
    assert proxy.run("nfsplus", "warm", *arguments).returncode == 0


def test_every_path_has_a_valid_label_of_its_own(nas, link, proxy):
    nas_quirks.age_files(link)
    directories = [
        "a/b",
        "a.b",
        "a b",
        "a-b",
        "A-b",
        "a\nb=c",
        "a\\x0ab=c",
        "_",
        "猫",
        "犬",
        "\udcff",
    ]
    directories += ["x" * 58, "x" * 59, "x" * 60]
    for directory in directories:
        nas.put(f"/data/{directory}/file", b"data")
    for half in directories[:7], directories[7:]:
        warm(proxy, *(f"localhost:/data/{directory}" for directory in half))
    found = names(proxy)
    assert len(set(found)) == len(directories) and all(map(VALID_NAME.fullmatch, found))
    assert {"data.a.b", "data.a-b", "data." + "x" * 58} < set(found)
    for path in "/data/a b", "localhost:/data//猫/", "/data/a\\x0ab=c":
        assert features("--label", path).stdout.strip().removeprefix(PREFIX) in found


def test_only_what_is_cached_has_a_label(lab, nas, link, tmp_path):
    nas_quirks.age_files(link)
    for name in "whole/a", "half/a", "half/gone/a", "picked/a", "picked/b":
        nas.put(f"/data/{name}", bytes(4096))
    nas.put("/data/empty/a")
    proxy = lab.proxy(export("/data", link), rule("/data/half", ttl="1d"))
    assert names(proxy) == []
    warm(proxy, *(f"localhost:/data/{name}" for name in ("whole", "half", "empty")))
    (tmp_path / "list").write_text("localhost:/data/picked/a\n")
    warm(proxy, "--list", tmp_path / "list")
    assert proxy.run("nfsplus", "drop", "localhost:/data/half/gone").returncode == 0
    assert names(proxy) == names(proxy, "--min", "51") == ["data.whole"]
    assert sorted(names(proxy, "--min", "50%")) == ["data.half", "data.whole"]


def test_the_file_expires_and_needs_a_daemon(proxy):
    before = int(time.time())
    directive = features("-c", proxy.conf_file, "--lifetime", "90").stdout
    expiry = datetime.datetime.strptime(directive, "# +expiry-time=%Y-%m-%dT%H:%M:%S%z\n")
    assert before <= expiry.timestamp() - 90 <= time.time()
    proxy.stop()
    done = features("-c", proxy.conf_file)
    assert (done.returncode, done.stdout) == (3, "")


@pytest.mark.parametrize("words", ["--min 0", "--min", "--lifetime 5m", "--label data", "/data"])
def test_bad_arguments_are_named(words):
    done = features(*words.split())
    assert done.returncode == 64 and words.split()[0] in done.stderr
