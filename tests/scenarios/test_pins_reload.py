"""A pinned dataset whose data is gone is loaded again. Its schedule has a unit test."""

import json
import shutil
import subprocess

import pytest

from harness import blocks, nas_quirks
from harness import protocol as p
from harness.caching import wait_for_clock_tick
from harness.commands import command_ok
from harness.conf import export
from harness.wait import WAIT_TIMEOUT, wait_until

SET = "/data/set"


@pytest.fixture
def files(nas, link):
    nas_quirks.age_files(link)
    return [nas.put(f"{SET}/{name}", bytes(size)) for name, size in [("a", 1000), ("b", 200)]]


@pytest.fixture
def proxy(lab, link, files):
    return lab.proxy(export("/data", link))


def dataset(proxy):
    (only,) = command_ok(proxy, "datasets")["datasets"]
    return only


def warnings(proxy):
    return "\n".join(proxy.status()["warnings"])


def wait_for_warning(proxy, words):
    wait_until(lambda: words in warnings(proxy), f"status to say {words}")


def wait_until_loaded(proxy, size):
    done = f"refill of {SET} for uid .* is done: {size} of {size} bytes"
    proxy.wait_for_log(done)
    wait_until(lambda: "pinned" not in warnings(proxy), "the warning to end")
    assert (dataset(proxy)["bytes"], dataset(proxy)["cached_bytes"]) == (size, size)


@pytest.mark.threaded
def test_after_a_restart_with_no_disk_and_as_the_pins_user(proxy, nas, link, files):
    nas.put(f"{SET}/secret", b"secret", 0o600)
    shutil.chown(files[0], group=777)
    files[0].chmod(0o640)
    program = shutil.copy(proxy.command("nfsplus")[0], proxy.home)
    warm = ["setpriv", "--reuid=500", "--regid=600", "--groups=777", program]
    warm += ["-c", proxy.conf_file, "warm", "--pin", SET]
    assert subprocess.run(warm, capture_output=True, timeout=WAIT_TIMEOUT).returncode == 6
    held = link.replies.hold(p.READ)
    proxy.restart()
    wait_for_warning(proxy, f"the pinned dataset {SET} is 0% cached: it is being loaded again")
    assert dataset(proxy)["reloading"]
    table = proxy.run_as_nobody("nfsplus-status").stdout
    assert "a pinned dataset is 0% cached" in table and SET not in table
    held.lift()
    wait_until_loaded(proxy, 1200)
    users = [call.credential.user for call in link.seen(p.READ)]
    assert [(who.uid, who.gid, who.groups) for who in users] == [(500, 600, [777])] * 4


def test_a_selection_after_the_loss_of_a_disk(lab, nas, link, files, tmp_path):
    nas.put(f"{SET}/unlisted", b"x")
    removed = nas.put(f"{SET}/removed", bytes(30))
    proxy = lab.proxy(export("/data", link), blocks.cache(tmp_path / "disk"))
    (tmp_path / "list").write_text(f"{SET}/a\n{SET}/b\n{SET}/removed\n")
    command_ok(proxy, "warm", "--pin=job", "--list", tmp_path / "list")
    proxy.kill()
    shutil.rmtree(tmp_path / "disk")
    removed.unlink()
    proxy.start()
    wait_until_loaded(proxy, 1200)
    assert list(proxy.state_dir.glob("selection-*"))
    command_ok(proxy, "unpin", "job")
    assert not list(proxy.state_dir.glob("selection-*"))


def test_after_a_chmod_that_a_check_has_noticed(proxy, files):
    command_ok(proxy, "warm", "--pin", SET)
    wait_for_clock_tick(files[1])
    for file in files:
        file.chmod(0o444)
    assert command_ok(proxy, "warm", "--check", SET)["cached_bytes"] == 0
    wait_until_loaded(proxy, 1200)
    assert command_ok(proxy, "warm", "--check", SET)["cached_bytes"] == 1200


def test_what_the_user_may_no_longer_read_is_named_and_not_loaded(proxy, link, files):
    command_ok(proxy, "warm", "--pin", "--user", "nobody", SET)
    files[0].chmod(0o600)
    proxy.restart()
    wait_for_warning(proxy, "% cached: uid 65534 cannot read all of it")
    listed = dataset(proxy)
    assert (listed["bytes"], listed["cached_bytes"], link.count(p.READ)) == (1200, 200, 3)


def test_a_pin_without_groups_gets_none_and_drop_ends_its_reload(proxy, link):
    command_ok(proxy, "warm", "--pin", "--user", "500:600", SET)
    proxy.stop()
    saved = json.loads((proxy.state_dir / "datasets.json").read_text())
    (pin,) = saved["datasets"][0]["pins"]
    del pin["gid"], pin["groups"]
    (proxy.state_dir / "datasets.json").write_text(json.dumps(saved))
    held = link.replies.hold(p.READ)
    proxy.start()
    held.wait()
    who = link.seen(p.READ)[-1].credential.user
    assert (who.uid, who.gid, who.groups) == (500, 65534, [])
    with subprocess.Popen(proxy.command("nfsplus", "drop", SET)) as drop:
        wait_until(lambda: not dataset(proxy)["pinned"], "the pin to be released")
        held.lift()
    assert drop.returncode == 0 and command_ok(proxy, "datasets")["datasets"] == []
    assert command_ok(proxy, "warm", "--check", SET)["cached_bytes"] == 0
