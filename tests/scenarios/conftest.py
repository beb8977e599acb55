"""Scenarios around the real daemon and real NFS servers. As root:

    NFSPLUS_BUILD=build python3 -m pytest tests/scenarios -n 3
"""

import collections
import contextlib
import ctypes
import gc
import os
import random
import shutil
import signal
from pathlib import Path

import pytest

from harness import namespaces
from harness.blocks import Meter
from harness.capture import Capture
from harness.conf import export
from harness.nas_quirks import age_files
from harness.lab import Lab, Servers

TOOLS = "cc ganesha.nfsd rpcbind showmount nfs-ls nft ip mount setpriv unshare fincore openssl"
QUICK_TESTS_PER_FILE = 2


def pytest_configure():
    """Restores SIGINT. A shell's `&` ignores it, and programs under test would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks as `quick` the first case of each file's first few tests that are not `slow`.

    So a file should begin with the tests that best cover its feature.
    """
    chosen = collections.defaultdict(set)
    for item in items:
        if item.path.parent != Path(__file__).parent or item.get_closest_marker("slow"):
            continue
        names = chosen[item.path]
        if len(names) < QUICK_TESTS_PER_FILE and item.originalname not in names:
            names.add(item.originalname)
            item.add_marker(pytest.mark.quick)


def pytest_collection_finish():
    """Saves CPU time, of which the relays would spend much on memory management."""
    gc.freeze()
    gc.set_threshold(20_000)
    # Otherwise glibc maps, faults in and unmaps the pages of every large READ or WRITE.
    m_trim_threshold, m_mmap_threshold, m_arena_max = -1, -3, -8
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(m_trim_threshold, 256 << 20)
    mallopt(m_mmap_threshold, 32 << 20)
    mallopt(m_arena_max, 1)


def cannot_run(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(f"SCENARIOS NOT RUN: {reason}")


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    if os.geteuid() != 0:
        cannot_run("they need root")
    if missing := [tool for tool in TOOLS.split() if not shutil.which(tool)]:
        cannot_run(f"they need {', '.join(missing)}")
    try:
        namespaces.isolate()
    except PermissionError as error:
        cannot_run(f"they need to make namespaces ({error})")
    os.umask(0o022)
    with contextlib.closing(Servers(tmp_path_factory.mktemp("servers"))) as servers:
        yield servers


@pytest.fixture
def lab(servers):
    with Lab(servers) as lab:
        yield lab


@pytest.fixture
def nas(lab):
    return lab.nas


@pytest.fixture
def link(lab):
    return lab.link()


@pytest.fixture
def links(lab):
    """Two links to one node that share their rules."""
    return lab.link_group()


@pytest.fixture
def a(lab):
    """With `b`, a link to each of two nodes of one NAS."""
    return lab.link(lab.second_node)


@pytest.fixture
def b(lab):
    return lab.link()


@pytest.fixture
def proxy(lab, link):
    """A daemon that exports /data over `link`."""
    return lab.proxy(export("/data", link))


@pytest.fixture
def nfs(proxy):
    return proxy.mount()


@pytest.fixture
def meter(link):
    """Counts the data read over `link`, and makes its files look old enough to cache at once."""
    age_files(link)
    return Meter(link)


@pytest.fixture
def faulty_disk(lab):
    if not os.access("/dev/fuse", os.W_OK):
        cannot_run("they need /dev/fuse")
    return lab.faulty_disk()


@pytest.fixture
def capture(lab):
    if not shutil.which("tshark"):
        cannot_run("they need tshark")
    with contextlib.closing(Capture()) as capture:
        yield capture


@pytest.fixture
def rng(request):
    """Random numbers that are the same in every run of a test."""
    return random.Random(request.node.name)
