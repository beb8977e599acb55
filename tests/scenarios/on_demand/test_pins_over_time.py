"""The ways in which a pinned dataset's changes are noticed, and how an idle host behaves."""

import shutil
import time

import pytest

from harness import protocol as p
from harness.caching import no_nas_calls, wait_for_clock_tick, wait_until_cacheable
from harness.commands import command_ok
from harness.conf import export, rule
from harness.wait import wait_until

SET = "/data/set"
LOADED = f"refill of {SET} for uid 0 is done: 4 of 4 bytes"


@pytest.mark.parametrize("noticed_by", ["own chmod", "read", "refresh"])
def test_a_chmod_is_noticed(nas, proxy, nfs, noticed_by):
    file = nas.put(f"{SET}/file", b"data")
    handle = nfs.find("set/file")
    command_ok(proxy, "warm", "--pin", SET)
    wait_for_clock_tick(file)
    if noticed_by == "own chmod":
        nfs.ok(p.SETATTR, handle=handle, attrs={"mode": 0o444})
    else:
        file.chmod(0o444)
    if noticed_by == "read":
        wait_until_cacheable(nfs, handle)
        nfs.read(handle)
    elif noticed_by == "refresh":
        command_ok(proxy, "refresh", SET)
    proxy.wait_for_log(LOADED)


def test_an_idle_host_leaves_the_nas_alone_until_a_client_calls(lab, nas, link):
    nas.put(f"{SET}/file", b"data")
    proxy = lab.proxy(export("/data", link), rule(SET, ttl="1s"))
    command_ok(proxy, "warm", "--pin", SET)
    shutil.rmtree(nas.path(SET))
    proxy.restart()
    wait_until(lambda: proxy.log.count("it is no longer on the NAS") == 3, "three attempts")
    with no_nas_calls(link):
        time.sleep(65)
    warnings = "\n".join(proxy.status()["warnings"])
    assert "0% cached: it is no longer on the NAS" in warnings and "matches nothing" in warnings

    nas.put(f"{SET}/file", b"data")
    proxy.mount().find("set/file")
    proxy.wait_for_log(LOADED)
    wait_until(lambda: "matches nothing" not in str(proxy.status()["warnings"]), "the rule")
