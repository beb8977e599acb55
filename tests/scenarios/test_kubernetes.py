"""The chart of scripts/kubernetes: what it refuses, and its pods, run from the manifests."""

import contextlib
import json
import os
import re
import signal
import socket
from pathlib import Path

import pytest
import yaml
from conftest import cannot_run

from harness import client, nas_quirks, namespaces, sockets
from harness import protocol as p
from harness.authority import Authority
from harness.connection import Connection
from harness.helm import KUBERNETES, Helm, HelmError
from harness.kubelet import Node
from harness.locking import EXPORT_PORTS, LINK_PORTS, Lockd, Owner
from harness.wait import wait_until

DAEMON = "DaemonSet/nfsplus"
EXPORTS = {"/data": {"servers": "127.0.0.11"}}
SHARED = {"/data": {"servers": "127.0.0.11", "cluster_name": "data"}}
REDIS = {"enabled": True, "maxmemory": "64M", "program": "redis-server"}
CLUSTER = {"exports": SHARED, "engine": REDIS, "secrets": {"cluster": "fleet"}}
MEMCACHED = {"enabled": True, "dirs": {"/nvme 0/tier": "64M", "/nvme1": "64M"}, "memory": "16M"}
TIER = {"exports": SHARED, "memcached": MEMCACHED, "secrets": {"cluster": "fleet"}}


@pytest.fixture(scope="module")
def helm():
    try:
        return Helm()
    except FileNotFoundError as error:
        cannot_run(str(error))


@pytest.fixture
def render(helm):
    return lambda **values: helm.render(**{"exports": EXPORTS, **values})


@pytest.fixture
def node(lab):
    with contextlib.closing(Node(lab.disk())) as node:
        yield node


def tier(**settings):
    return TIER | {"memcached": MEMCACHED | settings}


def start(node, objects):
    pod = node.run(objects, DAEMON)
    pod["nfsplusd"].wait_for("startup")
    return pod


def connect(lab, objects, option):
    options = objects["PersistentVolume/nfsplus.storage.train"]["spec"]["mountOptions"]
    (port,) = (int(each.split("=")[1]) for each in options if each.startswith(f"{option}="))
    connection = Connection(sockets.connect("127.0.0.1", port, True, False))
    lab.callback(connection.close)
    return connection


def status(pod):
    return json.loads(pod["nfsplusd"].exec("nfsplus-status", "--json").stdout)


def datasets(pod):
    return json.loads(pod["nfsplusd"].exec("nfsplus", "--json", "datasets").stdout)["datasets"]


def check_that_the_warmup_fills_the_tier(lab, node, objects, meter, content):
    node.run(objects, "DaemonSet/nfsplus-warm-corpus")["warm"].wait_for("readiness")
    assert meter.take() == len(content)
    root = client.mount(connect(lab, objects, "mountport"), "/data")
    nfs = client.Client(connect(lab, objects, "port"), root)
    assert nfs.read(nfs.find("corpus/shard")) == content
    assert meter.take() == 0


def test_an_update_keeps_handles_cache_pins_and_labels(lab, nas, link, node, render, rng):
    nas_quirks.age_files(link)
    content = rng.randbytes(300_000)
    nas.put("/data/datasets/imagenet/shard", content)
    values = {
        "proxy": {"port": 394},
        "cache": {"dirs": ["/nvme 0/nfsplus"], "min_free": 1048576},
        "volumes": {"train": {"path": "/data"}},
        "features": {"enabled": True, "intervalSeconds": 1},
        "warmups": {"images": {"paths": ["/data/datasets/imagenet"], "pin": True}},
    }
    old = render(**values)
    new = render(**values, rules={"sets": {"path": "/data/datasets", "ttl": "1d"}})
    assert old[DAEMON]["spec"]["template"] != new[DAEMON]["spec"]["template"]
    assert new[DAEMON]["spec"]["updateStrategy"]["rollingUpdate"]["maxSurge"] == 0

    warmup = node.run(old, "DaemonSet/nfsplus-warm-images")
    warmup["warm"].wait_for_log("trying again")
    assert not warmup["warm"].passes("readiness")
    pod = start(node, old)
    warmup["warm"].wait_for("readiness")
    job = yaml.safe_load((KUBERNETES / "examples/job.yaml").read_text())
    label = re.search(r'"key": "(.*?)"', json.dumps(job))[1]
    features = node.path("/etc/kubernetes/node-feature-discovery/features.d/nfsplus")
    wait_until(lambda: features.exists() and f"\n{label}=true\n" in features.read_text(), label)
    assert features.stat().st_mode & 0o004

    root = client.mount(connect(lab, old, "mountport"), "/data")
    nfs = client.Client(connect(lab, old, "port"), root)
    shard, checkpoint = nfs.find("datasets/imagenet/shard"), nfs.create("checkpoint")
    nfs.write(checkpoint, 0, b"before ")
    pod.delete()
    assert label in features.read_text()
    link.log.clear()
    pod = start(node, new)

    nfs = client.Client(connect(lab, new, "port"), root)
    nfs.write(checkpoint, 7, b"after")
    assert nas.path("/data/checkpoint").read_bytes() == b"before after"
    assert [pin["tag"] for pin in datasets(pod)[0]["pins"]] == ["chart:images"]
    assert nfs.read(shard) == content
    assert link.count(p.READ) == 0
    warmup.delete()
    assert not datasets(pod)[0]["pinned"]
    pod.delete()


def test_without_a_nas_the_daemon_starts_and_lives_but_is_not_ready(link, node, render):
    link.refuse()
    pod = start(node, render())
    assert pod["nfsplusd"].passes("liveness") and not pod["nfsplusd"].passes("readiness")
    link.listen()
    pod["nfsplusd"].wait_for("readiness")
    pod.delete()


def test_a_reload_takes_no_new_pod(link, node, render):
    def reloading(**settings):
        return render(update={"conf": "reload"}, exports={"/data": EXPORTS["/data"] | settings})

    old, new, restarted = reloading(), reloading(read_only=True), reloading(connections=2)
    assert old[DAEMON] == new[DAEMON] != restarted[DAEMON]
    pod = start(node, old)
    connection = Connection(sockets.connect("127.0.0.1", 294, True, False))
    with contextlib.closing(connection):
        nfs = client.Client(connection, client.mount(connection, "/data"))
        file = nfs.create("file")
        pod.sync(new)
        wait_until(lambda: nfs.start_write(file, 0, b"x").outcome() == "ROFS", "the reload")
    pod.delete()


def test_a_warmup_has_its_user(nas, link, node, render):
    nas_quirks.age_files(link)
    os.chown(nas.put("/data/$$ (ours)/file", b"data", mode=0o640), 0, 77)
    warmups = {
        name: {"paths": ["/data/$$ (ours)"], "user": {"uid": 1207, "gid": 50, "groups": groups}}
        for name, groups in {"member": [77], "outsider": []}.items()
    }
    objects = render(warmups=warmups)
    start(node, objects)["nfsplusd"].wait_for("readiness")
    node.run(objects, "DaemonSet/nfsplus-warm-member")["warm"].wait_for("readiness")
    outsider = node.run(objects, "DaemonSet/nfsplus-warm-outsider")["warm"]
    outsider.wait_for_log("ended with status 6")
    assert not outsider.passes("readiness")


def test_redis_serves_the_daemon_and_a_warmup_fills_it(lab, nas, meter, node, render, rng):
    content = nas.put("/data/corpus/shard", rng.randbytes(300_000)).read_bytes()
    node.secrets["fleet"] = {"key": rng.randbytes(32).hex(), "password": " a 'b' #$c\n"}
    warmups = {"corpus": {"paths": ["/data/corpus"], "cluster": True}}
    objects = render(**CLUSTER, warmups=warmups, volumes={"train": {"path": "/data"}})
    # At an install, these two come before Redis has a name.
    assert node.run(objects, "Job/nfsplus-check")["check"].wait() == 0
    pod = start(node, objects)
    pod["nfsplusd"].wait_for("readiness")

    namespaces.set_hosts({"nfsplus-engine.storage.svc": ["127.0.0.1"]})
    redis = node.run(objects, "StatefulSet/nfsplus-engine")
    redis["engine"].wait_for("readiness")
    assert redis["engine"].exec("ls", "/secret").stdout == "password\n"
    assert "NOAUTH" in redis["engine"].exec("redis-cli", "dbsize").stdout
    wait_until(lambda: status(pod)["cluster"]["state"] == "up", "the daemon to log in")

    check_that_the_warmup_fills_the_tier(lab, node, objects, meter, content)
    assert (
        pod["nfsplusd"].exec("nfsplus", "refresh", "--cluster", "localhost:/data").returncode == 0
    )

    redis.delete()
    assert pod["nfsplusd"].passes("liveness") and pod["nfsplusd"].passes("readiness")
    pod.delete()


def test_memcached_runs_on_its_nodes_address_and_disks_again_and_again(lab, node, render):
    node.address = "127.0.0.21"
    objects = render(**tier(port=11311))
    for _ in range(2):
        pod = node.run(objects, "DaemonSet/nfsplus-memcached")
        pod["memcached"].wait_for("readiness")
        assert pod.spec["hostNetwork"]
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", 11311))
        process = Path(f"/proc/{pod['memcached'].pid}/status").read_text()
        assert re.search(r"^Uid:\t[1-9].*^CapPrm:\t0+$", process, re.MULTILINE | re.DOTALL)
        assert all(node.path(f"{each}/nfsplus.extstore").exists() for each in MEMCACHED["dirs"])
        pod.delete()


def test_the_daemon_finds_all_memcached_nodes_and_a_warmup_fills_them(
    lab, nas, meter, node, render, rng
):
    content = nas.put("/data/corpus/shard", rng.randbytes(300_000)).read_bytes()
    node.secrets["fleet"] = {"key": rng.randbytes(32).hex()}
    warmups = {"corpus": {"paths": ["/data/corpus"], "cluster": True}}
    objects = render(**TIER, warmups=warmups, volumes={"train": {"path": "/data"}})
    # At an install, these two come before the Service has an address.
    assert node.run(objects, "Job/nfsplus-check")["check"].wait() == 0
    pod = start(node, objects)
    pod["nfsplusd"].wait_for("readiness")

    other = lab.enter_context(contextlib.closing(Node(lab.disk(), "127.0.0.21")))
    for each in node, other:
        each.run(objects, "DaemonSet/nfsplus-memcached")["memcached"].wait_for("readiness")
    namespaces.set_hosts({"nfsplus-memcached.storage.svc": [node.address, other.address]})
    wait_until(lambda: status(pod)["cluster"]["nodes_up"] == 2, "the daemon to find the nodes")

    check_that_the_warmup_fills_the_tier(lab, node, objects, meter, content)
    pod.delete()


def test_a_change_of_the_memcached_nodes_takes_no_new_daemon(render):
    def daemon(**cluster):
        values = TIER | {"memcached": {}, "update": {"conf": "reload"}}
        return render(**values, cluster={"servers": "redis", **cluster})[DAEMON]

    assert daemon(memcached="a") == daemon(memcached=["a", "b"]) != daemon()


def test_the_check_reads_the_conf_file_and_the_secrets(node, render, tmp_path):
    def check(**settings):
        exports = {"/data": EXPORTS["/data"] | settings}
        objects = render(exports=exports, secrets={"tls": "nas"}, cache={"dirs": ["/nvme/ours"]})
        job = node.run(objects, "Job/nfsplus-check")
        return job["check"].wait(), job["check"].log

    node.secrets["nas"] = {"ca.crt": Authority(tmp_path).cert.read_text()}
    code, log = check(path="/vol #1", tls=True, tls_ca="/etc/nfsplus/tls/ca.crt")
    assert code == 0 and "/vol #1" in log
    code, log = check(tls=True, tls_ca="/etc/nfsplus/tls/other.crt")
    assert code == 1 and "other.crt" in log
    code, log = check(tttl="1d")
    assert code == 1 and 'unknown key "tttl"' in log


def test_a_volume_has_the_options_of_the_drop_in(lab, render):
    drop_in = lab.daemon("[export /data]\nservers = 127.0.0.11\n").run("nfsplus", "mount-config")
    for_localhost = drop_in.stdout.lower().split("[ server")[1]
    settings = re.findall(r"^(?!include)\w+=.*", for_localhost, re.MULTILINE)
    wanted = [each.removesuffix("=true") for each in settings]
    objects = render(volumes={"train": {"path": "/data/sets", "namespaces": ["ml"]}})
    volume, claim = objects["PersistentVolume/nfsplus.ml.train"], "PersistentVolumeClaim/train"
    assert sorted(volume["spec"]["mountOptions"]) == sorted([*wanted, "hard"])
    assert objects[claim]["spec"]["volumeName"] == volume["metadata"]["name"]


def test_locks_are_local_only_where_the_values_say_so(render):
    def lock_options(objects, name):
        options = objects[f"PersistentVolume/nfsplus.storage.{name}"]["spec"]["mountOptions"]
        return [each for each in options if "lock" in each]

    volumes = {"a": {"path": "/data"}, "b": {"path": "/data", "mountOptions": ["nolock"]}}
    usual, local = render(volumes=volumes), render(volumes=volumes, proxy={"locks": "local"})
    assert [lock_options(usual, name) for name in "ab"] == [["lock"], ["nolock"]]
    assert [lock_options(local, name) for name in "ab"] == [["nolock"], ["nolock"]]
    assert not re.search("NET_ADMIN|node-run", json.dumps(local[DAEMON]))


def test_the_pod_takes_locks_on_the_nas_once_the_nodes_rpcbind_runs(lab, nas, node, render):
    link = lab.link(ports=LINK_PORTS)
    nas.put("/data/file")
    exports = {"/data": {"servers": link.address, **EXPORT_PORTS}}
    objects = render(exports=exports, volumes={"train": {"path": "/data"}})
    pod = start(node, objects)
    wait_until(lambda: "rpcbind is not running" in str(status(pod)["warnings"]), "the warning")

    rpcbind = lab.rpcbind()
    lockd = lab.enter_context(contextlib.closing(Lockd(rpcbind)))
    wait_until(lambda: rpcbind.port_of(p.NLM_PROGRAM, 4) == 295, "the entry")
    root = client.mount(connect(lab, objects, "mountport"), "/data")
    file = client.Client(connect(lab, objects, "port"), root).find("file")
    here = lab.enter_context(contextlib.closing(Connection(sockets.connect("127.0.0.1", 295))))
    there = lab.enter_context(contextlib.closing(Connection(nas.connect(p.NLM_PORT, "other"))))
    owner = Owner(here, file)
    assert owner.lock() == "GRANTED"
    assert not Owner(there, lab.direct().find("file")).finds_free()
    assert owner.unlock() == "GRANTED"
    assert status(pod)["warnings"] == []
    pod.delete()
    assert rpcbind.port_of(p.NLM_PROGRAM, 4) == lockd.port


def test_the_daemon_tells_a_shutdown_of_its_node_from_an_update(link, node, render):
    """The kernel suite `mount` has the daemon under real mounts."""
    pod = start(node, render())
    assert "--outlast-mounts" in pod["nfsplusd"].spec["command"]
    assert "\nSTOPSIGNAL SIGINT\n" in (KUBERNETES / "Dockerfile").read_text()
    os.kill(pod["nfsplusd"].pid, signal.SIGTERM)
    assert pod["nfsplusd"].wait() == 0


def test_a_quota_covers_each_critical_priority_class_in_use(render):
    def covered(**values):
        quota = render(**values).get("ResourceQuota/nfsplus-critical-pods")
        return quota and quota["spec"]["scopeSelector"]["matchExpressions"][0]["values"]

    assert covered() == ["system-node-critical"]
    engine = REDIS | {"priorityClassName": "system-cluster-critical"}
    assert covered(**CLUSTER | {"engine": engine}) == [*covered(), "system-cluster-critical"]
    assert covered(**tier(priorityClassName="system-node-critical"), priorityClassName="")
    assert not covered(priorityClassName="storage") and not covered(resourceQuota=False)


def test_only_pods_with_directories_of_the_node_get_the_selinux_type(render):
    values = CLUSTER | TIER | {"warmups": {"all": {"paths": ["/data"]}}}
    for each in render(**values).values():
        if pod := each.get("spec", {}).get("template", {}).get("spec"):
            wanted = {"type": "spc_t", "level": "s0"} if "hostPath" in json.dumps(pod) else None
            assert pod["securityContext"].get("seLinuxOptions") == wanted
    assert "seLinux" not in json.dumps(render(**values, seLinuxType=""))


def test_the_example_renders(helm):
    values = yaml.safe_load((KUBERNETES / "examples/values.yaml").read_text())
    assert "0 chart(s) failed" in helm.lint(**values)
    objects = helm.render(**values)
    assert {"StatefulSet/nfsplus-engine", "PersistentVolumeClaim/train"} <= objects.keys()
    assert objects["Service/nfsplus-memcached"]["spec"]["clusterIP"] == "None"
    memcached = objects["DaemonSet/nfsplus-memcached"]["spec"]
    assert memcached["updateStrategy"] == {"type": "OnDelete"}
    limits = memcached["template"]["spec"]["containers"][0]["resources"]["limits"]
    assert limits == {"memory": f"{21 * 1024}Mi"}


def test_the_values_in_the_manual_render(helm):
    manual = (KUBERNETES.parents[1] / "doc/kubernetes.md").read_text()
    first, *additions = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL))
    assert additions
    for addition in additions:
        assert DAEMON in helm.render(**first | addition)


def volume(*options):
    return {"volumes": {"train": {"path": "/data", "mountOptions": options}}}


@pytest.mark.parametrize(
    "values, words",
    [
        ({"image": {}}, "image.repository is required"),
        ({"exports": {}}, "exports needs an entry"),
        ({"exports": {"/data": {}}}, "servers"),
        ({"exports": {"/data": {"servers": "nas\n[proxy]"}}}, "pattern"),
        ({"feature": {"enabled": True}}, "feature"),
        ({"proxy": {"locks": "Local"}}, "proxy.locks must be nas or local"),
        ({"proxy": {"state_dir": "/state"}}, "set hostDirs.state"),
        ({"cache": {"dirs": ["/usr/cache"]}}, "would hide a directory"),
        ({"exports": {"/data": {"servers": "nas", "tls_ca": "/ca.pem"}}}, "the pod has no /ca.pem"),
        ({"volumes": {"train": {"path": "/database"}}}, "lies in none of the exports"),
        (volume("soft"), "would give programs errors"),
        (volume("vers=4.1"), "clashes"),
        ({"exports": SHARED}, "needs memcached.enabled, engine.enabled"),
        ({"warmups": {"all": {"paths": ["/data"], "cluster": True}}}, "needs a cluster_name"),
        (CLUSTER | {"secrets": {}}, "needs secrets.cluster"),
        (CLUSTER | {"engine": {"enabled": True}}, "engine.maxmemory is required"),
        (CLUSTER | {"cluster": {"servers": "other"}}, "does not go with engine.enabled"),
        (tier(dirs={}), "memcached.dirs needs an entry"),
        (tier(dirs={"/a,b": "1T"}), "/a,b"),
        (tier(dirs={"/nvme": "1M"}), "at least 64M"),
        (tier(memory=""), "memcached.memory is required"),
        (tier(port=9294), "must differ"),
        (TIER | {"cache": {"dirs": ["/nvme1/nfsplus"]}}, "overlaps the daemon's /nvme1/nfsplus"),
        (TIER | {"cluster": {"memcached": "other"}}, "does not go with memcached.enabled"),
        (TIER | {"dnsPolicy": "Default"}, "only the cluster's DNS"),
    ],
)
def test_bad_values_are_refused(render, values, words):
    with pytest.raises(HelmError, match=words):
        render(**values)
