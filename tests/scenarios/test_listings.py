"""Listings fit what the client asked for, although our handles are longer than the NAS's."""

import pytest

from harness import nas_quirks
from harness import protocol as p
from harness.conf import export
from harness.protocol import Status


@pytest.fixture(params=[None, 60, 64], ids=lambda size: f"handles of {size or 'any size'}")
def nfs(request, lab, link):
    if request.param:
        nas_quirks.pad_handles(link, request.param)
    return lab.proxy(export("/data", link)).mount()


def make_long_names(nas, count):
    names = [f"{n:03}".ljust(255, "n") for n in range(count)]
    for name in names:
        nas.put(f"/data/{name}")
    return names


def list_checking_sizes(nfs, procedure, maxcount):
    names = []
    for page in nfs.pages(procedure, nfs.root, maxcount):
        assert len(procedure.result.pack(page)) - 4 <= maxcount  # the status does not count
        names += [entry.name for entry in page.entries if entry.name not in (".", "..")]
    return sorted(names)


@pytest.mark.parametrize("maxcount", [1024, 4096])
def test_every_name_comes_once_in_pages_that_fit(nas, nfs, maxcount):
    names = make_long_names(nas, 40)
    assert list_checking_sizes(nfs, p.READDIRPLUS, maxcount) == names
    assert list_checking_sizes(nfs, p.READDIR, maxcount) == names


def test_pages_that_the_nas_filled_to_the_last_byte(nas, link, nfs):
    nas_quirks.fill_pages(link)
    names = make_long_names(nas, 2)
    for maxcount in range(560, 1400, 4):
        assert list_checking_sizes(nfs, p.READDIRPLUS, maxcount) == names, maxcount


def test_no_entry_fits(nas, nfs):
    make_long_names(nas, 3)
    result = nfs.call(p.READDIRPLUS, dir=nfs.root, dircount=100, maxcount=100)
    assert result.status == Status.TOOSMALL


def test_an_entry_that_only_just_fits_or_does_not(nas, link, nfs):
    nas_quirks.fill_pages(link)
    (name,) = make_long_names(nas, 1)
    whole = nfs.ok(p.READDIRPLUS, dir=nfs.root, dircount=4096, maxcount=4096)
    position = {"dir": nfs.root, "cookie": whole.entries[-2].cookie, "verifier": whole.verifier}
    outcomes = set()
    for maxcount in range(300, 600, 4):
        pending = nfs.start(p.READDIRPLUS, dircount=4096, maxcount=maxcount, **position)
        page = pending.result()
        outcomes.add(page.status)
        if page.status == Status.OK:
            assert [entry.name for entry in page.entries] == [name], maxcount
            assert len(pending.body()) - 4 <= maxcount
    assert outcomes == {Status.TOOSMALL, Status.OK}


def test_a_large_directory_with_no_limit_on_the_page(nas, nfs):
    names = [f"{n:04}" for n in range(3000)]
    for name in names:
        nas.put(f"/data/{name}")
    assert list_checking_sizes(nfs, p.READDIRPLUS, 2**32 - 1) == names
