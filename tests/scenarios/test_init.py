"""nfsplus init. Each run sees a directory of the test's own as /etc.

The kernel suite `init` has the cases that need a live mount or autofs.
"""

import json
import os
import subprocess

import pytest

from harness import dns, nas_quirks, namespaces, programs
from harness import protocol as p
from harness.authority import Authority
from harness.blocks import MIB
from harness.conf import export
from harness.tls_terminator import server_context
from harness.wait import WAIT_TIMEOUT
from harness.xdr import Fields

WITH_ETC = """
mount -n --rbind "$0" /etc &&
{ [ ! -e "$0.mounts" ] || mount -n --bind "$0.mounts" /proc/$$/mountinfo; } &&
exec "$@"
"""


class Host:
    def __init__(self, lab):
        self.etc = lab.disk() / "etc"
        self.etc.mkdir()
        self.dir = lab.disk() / "train"
        self.conf, self.fstab = self.etc / "nfsplus.conf", self.etc / "fstab"
        for name in "hosts", "nsswitch.conf", "resolv.conf":
            (self.etc / name).symlink_to(f"/run/{name}")

    def init(self, *arguments, status=0):
        command = ["unshare", "-m", "sh", "-c", WITH_ETC, self.etc, programs.path_of("nfsplus")]
        done = subprocess.run(
            [*command, "init", *arguments], capture_output=True, text=True, timeout=WAIT_TIMEOUT
        )
        programs.check_for_reports("nfsplus", done.stderr)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def pretend_mounted(self, source, point, kind, options):
        """Replaces the mount table, as this machine's kernel need not have autofs."""
        self.etc.with_suffix(".mounts").write_text(
            f"2 1 0:40 / {point} rw - {kind} {source} {options}\n"
        )

    def autofs_map(self, text, master_options=""):
        """Makes a running autofs seem to serve `dir` from this map, and returns its file."""
        (self.etc / "auto.master").write_text(f"{self.dir} /etc/auto.site {master_options}\n")
        (self.etc / "auto.site").write_text(text)
        self.pretend_mounted("/etc/auto.site", self.dir, "autofs", "rw,indirect")
        return self.etc / "auto.site"

    def report(self, *arguments):
        return json.loads(self.init("--json", *arguments).stdout)

    def refuses(self, *arguments, status=1):
        """Returns the errors of a run that may write, and must fail and change nothing."""
        before = self.files()
        done = self.init("--write", *arguments, status=status)
        assert self.files() == before and not self.dir.exists()
        return done.stderr

    def files(self):
        paths = (path for path in self.etc.rglob("*") if path.is_file() and not path.is_symlink())
        return {str(path.relative_to(self.etc)): path.read_bytes() for path in paths}


@pytest.fixture
def host(lab):
    return Host(lab)


def settings(text):
    return [line for line in text.splitlines() if line and not line.startswith("#")]


def test_the_output_is_a_conf_file_that_serves_the_export(lab, host, nas, a, b):
    nas.put("/data/sets/big", bytes(MIB))
    text = host.init(f"{a},{b}:/data/").stdout

    assert settings(text) == ["[export /data]", f"servers = {a},{b}"]
    assert "2 links that lead to the same files" in text and text.count("B/s") == 3
    assert "#   localhost:/data /mnt/data nfs defaults 0 0\n" in text
    assert host.files() == {}
    harmless = {p.NULL, p.GETATTR, p.FSINFO, p.READDIRPLUS, p.ACCESS, p.READ}
    calls = [call.procedure for call in a.seen() + b.seen()]
    assert {call for call in calls if call.program == p.READ.program} == harmless
    assert lab.proxy(text).mount().find("sets/big")


def test_a_direct_mount_in_fstab_is_replaced_and_a_copy_is_kept(host, link):
    directory = host.dir.with_name("my data")
    escaped = str(directory).replace(" ", r"\040")
    label = 'context="system_u:object_r:nfs_t:s0:c1,soft"'
    options = f"ro,vers=3,soft,nosuid,rsize=8192,timeo=5,actimeo=60,{label},_netdev,nconnect=8"
    direct = f"{link}:/data\t{escaped}/  nfs {options} 0 0"
    before = f"# caf\xe9\n/dev/vda / ext4 defaults 0 1\n{direct}\nproc /proc proc rw".encode(
        "latin1"
    )
    host.fstab.write_bytes(before)
    host.fstab.chmod(0o640)

    errors = host.init("--write", directory).stderr
    line = f"localhost:/data {escaped} nfs ro,nosuid,actimeo=60,{label},_netdev 0 0"
    after = before.replace(direct.encode(), f"# Before NFS+: {direct}\n{line}".encode())
    assert host.fstab.read_bytes() == after and host.fstab.stat().st_mode & 0o777 == 0o640
    assert host.files()["fstab.before-nfsplus"] == before
    assert settings(host.conf.read_text()) == ["[export /data]", f"servers = {link}"]
    assert "left out: vers=3,soft,rsize=8192,timeo=5,nconnect=8" in errors

    written = host.files()
    assert "through NFS+ already" in host.init("--write", directory).stderr
    assert "need no change" in host.init("--write", f"{link}:/data", directory).stderr
    assert host.files() == written


def test_a_conf_file_gains_a_section_and_every_copy_stays(host, link):
    first = f"[proxy]\r\nport = 295 ; ours\r\n[export /more]\r\nservers = {link}"
    target = host.etc / "site.conf"
    target.write_bytes(first.encode())
    host.conf.symlink_to(target.name)
    host.init("--write", f"{link}:/data", host.dir)
    second = target.read_bytes()
    host.init("--write", f"{link}:/squashed", host.dir / "2", "--export", "/a b", "--set=ttl=1h")

    files = host.files()
    assert files["site.conf.before-nfsplus"] == first.encode()
    assert files["site.conf.before-nfsplus.2"] == second
    assert files["site.conf"].startswith(second) and second.startswith(first.encode() + b"\n")
    checked = programs.run("nfsplusd", "--check", "-c", host.conf).stdout
    assert checked.count("[export ") == 3 and '[export "/a b"]' in checked and "ttl = 1h" in checked
    assert host.fstab.read_text().splitlines() == [
        f"localhost:/data {host.dir} nfs defaults 0 0",
        rf"localhost:/a\040b {host.dir}/2 nfs defaults 0 0",
    ]
    assert host.conf.is_symlink() and (host.dir / "2").is_dir()


def test_a_section_that_serves_the_path_is_used(host, nas, a, b):
    nas.put("/data/sets/file")
    host.conf.write_text(export("/train", a, b, path="/data"))
    report = host.report(f"{a}:/data/sets", host.dir)
    assert report["source"] == "localhost:/train/sets"
    assert [file["path"] for file in report["files"]] == ["/etc/fstab"]
    assert b.peers == []


def test_a_section_of_another_nas_keeps_its_mounts(lab, host, nas, link):
    nas.put("/data/sets/file")
    other = lab.link(lab.other_nas)
    for name, path in ("/data", "/data"), ("/data", "/data/sets"), ("/data/sets", "/data"):
        host.conf.write_text(export(name, other))
        assert "another name with --export" in host.refuses(f"{link}:{path}", host.dir)


def test_an_address_with_other_files_is_named(lab, host, a, b):
    other = lab.link(lab.other_nas)
    errors = host.refuses(f"{other},{a},{b}:/data", host.dir)
    assert f"{other}: it leads to other files than {a} does" in errors
    assert other.count(p.READ) == 0


def test_addresses_that_do_not_answer_are_reported(lab, host):
    up, down, refusing = lab.links(3)
    down.refuse()
    nas_quirks.mount_only(refusing)
    links = host.report(f"{up}-{refusing}:/data", host.dir)["links"]
    assert [link["server"] for link in links] == [str(up), str(down), str(refusing)]
    assert links[0]["error"] is None and links[0]["read_bytes_per_second"] is None
    assert "Connection refused" in links[1]["error"] and "refuses to mount" in links[2]["error"]
    assert "no address leads" in host.refuses(f"{down},{refusing}:/data", host.dir)


def test_reads_keep_to_rtmax_and_show_a_slow_link(lab, host, nas):
    nas.put("/data/big", bytes(MIB))
    links = slow, _ = lab.links(2)
    for link in links:
        link.replies.alter(lambda result: vars(result).update(rtmax=8192), p.FSINFO)
    nas_quirks.throttle(slow, 100_000)
    measured = host.report(f"{links[0]},{links[1]}:/data", host.dir)["links"]
    for link in links:
        assert {call.args.count for call in link.seen(p.READ)} == {8192}
    assert max(call.args.maxcount for call in slow.seen(p.READDIRPLUS)) <= 8192
    assert 0 < measured[0]["read_bytes_per_second"] <= 100_000
    assert measured[1]["read_bytes_per_second"] > 0 and measured[1]["max_read_bytes"] == 8192


def test_a_dns_pool_is_asked_until_complete_and_its_name_is_kept(lab, host):
    *pool, outsider = lab.links(7)
    lab.enter_context(dns.serving()).set("nas.test", pool, dns.ROTATE)
    report = host.report("--write", "nas.test:/data", host.dir)
    assert {link["server"] for link in report["links"]} == set(map(str, pool))
    assert "servers = nas.test" in settings(host.conf.read_text())
    assert outsider.peers == []


def test_the_ports_and_tls_of_a_direct_mount_are_carried_over(lab, host, tmp_path):
    link = lab.link(ports={3049: p.NFS_PORT, 3048: p.MOUNT_PORT})
    ca = Authority(tmp_path)
    link.tls = server_context(ca.issue(f"IP:{link}"))
    host.fstab.write_text(f"{link}:/data {host.dir} nfs port=3049,mountport=3048,xprtsec=tls\n")
    stranger = Authority(tmp_path, "other")
    assert "certificate" in host.refuses(host.dir, "--set", f"tls_ca={stranger.cert}")
    text = host.init(host.dir, "--set", f"tls_ca={ca.cert}").stdout
    assert settings(text)[2:5] == ["port = 3049", "mount_port = 3048", "tls = yes"]
    assert lab.proxy(text).mount()


def test_a_path_above_the_exports_gives_one_section_and_autofs_entries(lab, host):
    node = lab.own_node()
    names = ["data", "projects/a", "projects/a/inner", "projects/b c", "vol/x/1", "it's/odd"]
    for name in names:
        node.put(f"/more/{name}/file")
    node.serve(
        *(
            node.export(number, f"@{number}", f"more/{name}").replace(f"/@{number}", f'"/{name}"')
            for number, name in enumerate(names, 1)
        )
    )
    link = lab.link(node)
    nas_quirks.mount_only(link, "/projects/a")
    host.conf.write_text("[proxy]\nport = 295\n")
    report = host.report("--write", f"{link}:/")

    assert settings(host.conf.read_text())[2:] == ["[export /nas]", f"servers = {link}", "path = /"]
    master = (host.etc / "auto.master.d/nfsplus-mnt-nas.autofs").read_text()
    entries = {}
    for directory, path in map(str.split, master.splitlines()):
        key, options, source = (host.etc / path.removeprefix("/etc/")).read_text().split()
        assert {"nobind", "port=295"} <= set(options.split(","))
        entries[directory, key] = source
    assert entries == {
        ("/mnt/nas/projects", "*"): "localhost:/nas/projects/&",
        ("/mnt/nas/vol/x", "*"): "localhost:/nas/vol/x/&",
        ("/-", "/mnt/nas/data"): "localhost:/nas/data",
    }
    assert any("no entry for 1 export " in message for message in report["messages"])
    assert not host.fstab.exists()


def test_exports_in_thousands_of_directories_get_one_direct_map(host, link):
    names = ["/data", "/data", *(f"/vol/{number}/files" for number in range(2000))]
    listing = p.EXPORT.result.pack([Fields(path=name, groups=[]) for name in names])
    nas_quirks.answer_with(link, p.EXPORT, listing)
    direct, master = host.report(f"{link}:/", "/mnt/nas")["files"][1:]
    assert {line.split()[-1] for line in direct["lines"]} == {f"localhost:/nas{n}" for n in names}
    assert len(direct["lines"]) == 2001 and master["lines"] == [f"/- {direct['path']}"]
    assert link.count(p.MNT) == 3


@pytest.mark.parametrize(
    "fstab, error",
    [
        ("/dev/vdb {dir} xfs defaults", "not an NFS mount"),
        ("{link}:/data {dir} nfs sec=krb5p", "Kerberos"),
        ("{link}:/more {dir} nfs rw", "another path"),
        ("{other}:/data {dir} nfs rw", "not among those that were checked"),
        ("localhost:/more {dir} nfs rw", "give another directory"),
        ("{link}:/data {dir} nfs rw\n{link}:/data {dir} nfs ro", "two lines"),
    ],
)
def test_a_line_that_mounts_something_else_stays(lab, host, link, fstab, error):
    other = lab.link()
    host.fstab.write_text(fstab.format(dir=host.dir, link=link, other=other))
    assert error in host.refuses(f"{link}:/data", host.dir)
    assert other.peers == []


def test_a_failed_write_takes_the_earlier_ones_back(lab, host, link):
    full = lab.disk("4k")
    (full / "fstab").write_text("# The disk is full.\n")
    host.fstab.symlink_to(full / "fstab")
    for conf in None, export("/more", link):
        if conf:
            host.conf.write_text(conf)
        assert "No space left" in host.refuses(f"{link}:/data", host.dir)
        assert [path.name for path in full.iterdir()] == ["fstab"]


def test_an_edit_during_the_run_is_not_lost(host, link):
    link.replies.touch(lambda message: host.fstab.write_text("# An edit.\n"), p.FSINFO)
    assert "changed meanwhile" in host.init("--write", f"{link}:/data", host.dir, status=1).stderr
    assert host.files() == {"fstab": b"# An edit.\n"}


def test_bad_input_is_refused_before_the_nas_is_asked(host, link):
    namespaces.set_hosts({"self.test": ["127.0.0.1"]})
    source = f"{link}:/data"
    for arguments in [], [source, source], [source, "a", "b"], [source, "--set", "[cache]"]:
        host.refuses(*arguments, status=64)
    for arguments, error in [
        ([host.dir], "no NFS mount is there"),
        ([":/data"], "servers"),
        ([f"{link}:/a/../b"], '".."'),
        ([f"{link}:/a\n[cache]"], r"\x0a"),
        ([f"{link} #:/data"], "cannot hold"),
        ([source, "--set", "prot=1"], 'did you mean "port"'),
        (["absent.test:/data"], "cannot resolve absent.test"),
        (["self.test:/data"], "where NFS+ itself listens"),
    ]:
        assert error in host.refuses(*arguments)
    host.conf.write_text("[export /a]\nserver = a\n")
    assert "nfsplus.conf:2: unknown key" in host.refuses(source, host.dir, status=78)
    host.conf.write_text(export("/a", link), encoding="utf-16")
    assert "not text in UTF-8" in host.refuses(source, host.dir)
    assert link.peers == []


def test_a_line_from_windows_and_the_extended_attributes_survive(host, link):
    host.fstab.write_bytes(f"{link}:/data {host.dir} nfs soft,ro\r\n".encode())
    os.setxattr(host.fstab, "user.site", b"kept")
    host.init("--write", host.dir)
    assert host.fstab.read_bytes().endswith(f"\nlocalhost:/data {host.dir} nfs ro 0 0\n".encode())
    assert os.getxattr(host.fstab, "user.site") == b"kept"


def test_new_entries_override_the_master_map_in_its_own_words(host, link):
    options = f"--timeout=60 -nfsvers=3,mountport={p.MOUNT_PORT},nosuid"
    file = host.autofs_map(f"a -ro {link}:/data\n", options)
    host.init("--write", host.dir)
    assert settings(file.read_text()) == [
        "a -fstype=nfs,nfsvers=3,proto=tcp,port=294,nobind,hard,mountport=294,ro localhost:/data"
    ]
    assert f"mount_port = {p.MOUNT_PORT}" in settings(host.conf.read_text())


@pytest.mark.parametrize("options, error", [("-sec=krb5", "Kerberos"), ("-ro,v4.1", "vers=4")])
def test_a_master_map_that_cannot_be_overridden_is_refused(host, link, options, error):
    host.autofs_map(f"a {link}:/data\n", options)
    assert error in host.refuses(host.dir)


def test_each_entry_of_a_map_that_stays_is_named_with_its_cause(lab, host, link):
    other = lab.link(lab.other_nas)
    staying = [f"k -sec=krb5 {link}:/data", f"v {link}:/pseudo/v", f'"b c" {link}:/data']
    moving = [f"a {link}:/data", f"b -soft {link}:/more"]
    file = host.autofs_map("\n".join([f"o -port=3049 {other}:/data", *staying, *moving]))
    errors = host.init("--write", f"{link}:/", host.dir).stderr
    for note in (
        "entry o stays as it is: its server is not",
        "entry k stays as it is: it uses Kerberos",
        "entry v stays as it is: its path is in none",
        "has quotes or escapes",
        "no longer soft",
    ):
        assert note in errors
    lines = settings(file.read_text())
    assert lines[1:4] == staying
    assert [line.split()[-1] for line in lines[4:]] == [
        "localhost:/nas/data",
        "localhost:/nas/more",
    ]


def test_a_second_run_for_a_whole_nas_keeps_what_was_added_to_its_maps(host, link):
    host.init("--write", f"{link}:/", host.dir / "nas")
    (file,) = host.etc.glob("auto.nfsplus*")
    file.write_text(file.read_text() + "mine -ro,nobind localhost:/nas/more\n")
    before = host.files()
    host.init("--write", f"{link}:/", host.dir / "nas")
    assert host.files() == before


def test_what_is_at_the_directory_is_not_covered_in_silence(host, link):
    source = f"{link}:/data"
    host.pretend_mounted("/dev/vdb", host.dir / "scratch", "xfs", "rw")
    assert "would hide" in host.refuses(source, host.dir)
    host.pretend_mounted("/dev/vdb", "/elsewhere", "xfs", "rw")
    (host.etc / "auto.master").write_text(f"{host.dir} /etc/auto.site\n")
    assert "start autofs" in host.refuses(source, host.dir)
    file = host.dir.with_name("file")
    file.touch()
    assert "not a directory" in host.refuses(source, file)
    assert "it is not empty" in host.init(source, file.parent).stderr
