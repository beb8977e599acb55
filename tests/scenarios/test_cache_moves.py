"""The metadata cache while names move, and changes overlap."""

import ctypes

import pytest

from harness import protocol as p
from harness.caching import FOREVER, epoch, populate
from harness.client import succeeded
from harness.conf import export, section
from harness.nas_quirks import age_files
from harness.wait import sleep_past


def begin_reading(lab, nas, link, rules):
    """Returns a client, the first page's names, the pages to come, and the last name."""
    populate(nas.path("/data/sets"), 300, 3)
    age_files(link)
    nfs = lab.proxy(export("/data", link), *rules).mount().inside("sets")
    last = list(nfs.entries(nfs.root))[-1]
    pages = nfs.pages(p.READDIRPLUS, nfs.root, 4096)
    return nfs, [entry.name for entry in next(pages).entries], pages, last


@pytest.mark.parametrize("rules", [[], [FOREVER]], ids=["default", "forever"])
def test_a_name_replaced_under_a_reader_is_listed(lab, nas, link, rules):
    nfs, seen, pages, last = begin_reading(lab, nas, link, rules)
    nfs.ok(p.RENAME, dir=nfs.root, name=seen[-1], to_dir=nfs.root, to_name=last)
    seen += [entry.name for page in pages for entry in page.entries]
    assert seen.count(last) == 1


def test_an_outdated_listing_gives_no_old_handle(lab, nas, link):
    rule = section("rule sets", path="/data/sets", ttl="1d", dir_ttl="1s")
    nfs, _, pages, last = begin_reading(lab, nas, link, [rule])
    nfs.create("log")
    nas.path(f"/data/sets/{last}").rename(nas.path("/data/sets/previous"))
    nas.put(f"/data/sets/{last}", b"new checkpoint")
    sleep_past(1)
    nfs.find("previous")
    new = nfs.find(last)
    (entry,) = (entry for page in pages for entry in page.entries if entry.name == last)
    assert entry.handle in (None, new)


@pytest.mark.parametrize("verb", ["refresh", "drop"])
def test_a_command_covers_a_directory_that_was_moved_in(lab, nas, link, verb):
    nas.put("/data/sets/staging/v2/train/cats/file", b"old")
    nas.put("/data/sets/live/other")
    age_files(link)
    proxy = lab.proxy(export("/data", link), FOREVER)
    nfs = proxy.mount().inside("sets")
    epoch(nfs, nfs.root)
    nas.path("/data/sets/staging/v2/train/cats/file").write_bytes(b"edited")
    nas.put("/data/sets/staging/v2/train/cats/new")
    nas.path("/data/sets/staging/v2").rename(nas.path("/data/sets/live/v2"))
    assert proxy.run("nfsplus", verb, "localhost:/data/sets/live").returncode == 0
    size = nfs.attrs(nfs.find("live/v2/train/cats/file")).size
    assert (size, nfs.names(nfs.find("live/v2/train/cats"))) == (6, ["file", "new"])


def test_a_write_to_another_file_hides_no_change(lab, nas, link):
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    xxh3.restype, xxh3.argtypes = ctypes.c_uint64, [ctypes.c_char_p, ctypes.c_size_t]
    populate(nas.path("/data/files"), 500)
    for i in range(500):
        nas.path(f"/data/dirs/{i}/old").mkdir(parents=True)
    direct = lab.direct()

    def change_seq_buckets(directory):
        entries = direct.entries(direct.find(directory)).values()
        keys = {e.name: xxh3(e.handle, len(e.handle)) for e in entries if e.name[0] != "."}
        return {(key >> 56, (key >> 48) % 64): name for name, key in keys.items()}

    files, dirs = change_seq_buckets("files"), change_seq_buckets("dirs")
    shared = min(files.keys() & dirs.keys())
    age_files(link)
    nfs = lab.proxy(export("/data", link)).mount()
    file, directory = nfs.find(f"files/{files[shared]}"), nfs.find(f"dirs/{dirs[shared]}")
    assert nfs.names(directory) == ["old"]
    before = nfs.attrs(directory).mtime
    held = link.replies.hold(p.WRITE)
    write = nfs.start_write(file, 0, b"x", p.FILE_SYNC)
    held.wait()
    nas.put(f"/data/dirs/{dirs[shared]}/checkpoint")
    assert nfs.attrs(directory).mtime != before
    held.lift()
    succeeded(write)
    assert nfs.names(directory) == ["checkpoint", "old"]
