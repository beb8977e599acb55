"""Rules whose paths lead through symbolic links or to nothing, and other doubtful settings."""

import json
import os

import pytest

from harness import blocks, nas_quirks
from harness import protocol as p
from harness.caching import TTLS_FOREVER
from harness.commands import command_ok
from harness.conf import export, rule


def rules(proxy):
    return {r["path"]: r for r in proxy.status()["exports"][0]["staleness"] if "rule" in r}


def warnings(proxy):
    return [text for text in proxy.status()["warnings"] if not text.startswith("locks ")]


def is_under_ttl(nas, nfs, path):
    """Tells whether an edit on the NAS goes unseen."""
    file = nfs.find(path)
    size = nfs.attrs(file).size
    nas.put(f"/data/{path}", bytes(size + 1))
    return nfs.attrs(file).size == size


@pytest.mark.threaded
def test_a_rule_follows_its_link_also_when_that_is_moved(lab, nas, link):
    nas_quirks.age_files(link)
    for version in "v1", "v2":
        nas.put(f"/data/versions/{version}/train/file")
    current = nas.path("/data/current")
    current.symlink_to("versions/v1")
    proxy = lab.proxy(export("/data", link), rule("/data/current/train", **TTLS_FOREVER))
    nfs = proxy.mount()
    assert rules(proxy)["/data/current/train"]["real_path"] == "/data/versions/v1/train"
    assert "versions" not in proxy.run_as_nobody("nfsplus-status", "--json").stdout
    assert is_under_ttl(nas, nfs, "versions/v1/train/file")
    assert not is_under_ttl(nas, nfs, "versions/v2/train/file")
    assert command_ok(proxy, "warm", "--check", "/data/current/train")["messages"] == []

    current.unlink()
    current.symlink_to("/data/versions/v2")
    command_ok(proxy, "reload")
    proxy.wait_all_up()
    assert not is_under_ttl(nas, nfs, "versions/v1/train/file")
    assert is_under_ttl(nas, nfs, "versions/v2/train/file")
    assert warnings(proxy) == []


def test_what_such_a_rule_has_cached_outlasts_a_reload_and_a_restart(lab, nas, link, tmp_path):
    nas_quirks.age_files(link)
    nas.put("/data/real/file", b"data")
    nas.path("/data/link").symlink_to("real")
    cached = rule("/data/link", cache="yes", **TTLS_FOREVER)
    proxy = lab.proxy(export("/data", link, cache="no"), cached, blocks.cache(tmp_path))
    command_ok(proxy, "warm", "/data/link")
    command_ok(proxy, "reload")
    proxy.restart()
    proxy.wait_all_up()
    assert command_ok(proxy, "warm", "--check", "/data/real")["cached_bytes"] == 4
    assert link.count(p.READ) == 1


def test_status_and_doctor_name_rules_that_match_nothing(lab, nas, link):
    nas.put("/data/sets/a/file")
    for name, text in {"loop": "loop", "out": "/etc", "twin": "sets"}.items():
        nas.path(f"/data/{name}").symlink_to(text)
    reasons = {
        "/data/stes": "no such directory",
        "/data/sets/*": '"*" is no wildcard',
        "/data/sets/a/file": "not a directory",
        "/data/loop": "too many symbolic links",
        "/data/out": "out of the export",
        "/data/twin": "another rule",
    }
    conf = [rule(path, ttl="1d") for path in [*reasons, "/data/sets"]]
    proxy = lab.proxy(export("/data", link), *conf)
    assert [path for path, r in rules(proxy).items() if r["state"] == "matches"] == ["/data/sets"]
    status = proxy.run("nfsplus-status")
    assert status.returncode == 0 and "/data/stes  matches nothing" in status.stdout
    findings = json.loads(proxy.run("nfsplus", "doctor", "--json").stdout)["findings"]
    found = [finding["text"] for finding in findings if finding["level"] == "warning"]
    for lines in status.stdout.splitlines(), found:
        named = [line for line in lines if "] matches nothing" in line]
        assert len(named) == len(reasons)
        for path, reason in reasons.items():
            assert any(path in line and reason in line for line in named)

    nas.put("/data/stes/file")
    command_ok(proxy, "reload")
    proxy.wait_all_up()
    assert rules(proxy)["/data/stes"]["state"] == "matches"


def test_a_rule_that_root_cannot_look_up_is_not_called_wrong(lab, nas, link):
    nas.put("/squashed/home/set/file").parent.parent.chmod(0o700)
    proxy = lab.proxy(export("/squashed", link), rule("/squashed/home/set", ttl="1d"))
    assert rules(proxy)["/squashed/home/set"]["state"] == "unknown"
    assert warnings(proxy) == []
    assert "root cannot look up /squashed/home/set" in proxy.run("nfsplus", "doctor").stdout


def test_a_timeout_that_looks_like_milliseconds_gets_a_warning(lab, link):
    doubtful = export("/data", link, link_timeout="2000", write_fence="2000s")
    proxy = lab.proxy(doubtful, slow_call="30")
    (warning,) = warnings(proxy)
    assert "link_timeout = 2000 on line" in warning and "write 2000ms, or 2000s" in warning
    assert "2000 seconds" in proxy.run("nfsplusd", "--check").stderr


@pytest.mark.parametrize("owner, matches", [(1001, True), (1002, False)])
def test_a_users_link_turns_a_ttl_only_on_that_users_directory(lab, nas, link, owner, matches):
    os.chown(nas.put("/data/code/file").parent, owner, owner)
    nas.path("/data/sets").symlink_to("code")
    os.lchown(nas.path("/data/sets"), 1001, 1001)
    proxy = lab.proxy(export("/data", link), rule("/data/sets", ttl="forever"))
    refusals = [text for text in proxy.status()["warnings"] if "neither to root nor" in text]
    assert (not refusals) == matches
    assert ("/data/code" in str(proxy.status()["exports"][0]["staleness"])) == matches
