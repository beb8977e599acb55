"""RPC-with-TLS. A relay under TLS fails the test if any call but STARTTLS comes in plain text."""

import contextlib
import json
import os
import shutil
import socket
import ssl
import threading

import pytest

from harness import namespaces, nas_quirks, rpc
from harness import protocol as p
from harness.authority import Authority, openssl
from harness.blocks import MIB
from harness.client import NfsError, succeeded
from harness.conf import export
from harness.tls_terminator import handshake, server_context
from harness.wait import WAIT_TIMEOUT, wait_until

RPC_TLS_SERVER = "1.3.6.1.5.5.7.3.34"


@pytest.fixture
def ca(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def other_ca(tmp_path):
    return Authority(tmp_path, "other")


def enable_tls(ca, *links, **options):
    context = server_context(ca.issue(",".join(f"IP:{link}" for link in links)), **options)
    for link in links:
        link.tls = context
    return links


def conf(ca, *servers, **settings):
    return export("/data", *servers, **{"tls": "yes", "tls_ca": ca.cert, "cache": "no"} | settings)


def started(lab, *sections):
    daemon = lab.daemon(*sections)
    daemon.start()
    return daemon


def reload(proxy, *sections):
    if sections:
        proxy.configure("".join(sections))
    return proxy.run("nfsplus", "reload", "--json")


def nfs_calls(link):
    return link.seen(lambda call: call.procedure.program in p.FILE_PROGRAMS)


def test_bytes_and_credentials_pass_under_tls(lab, nas, ca, link, rng):
    proxy = lab.proxy(conf(ca, *enable_tls(ca, link)))
    nfs = proxy.mount()
    file = nfs.create("file", 0o666)
    pieces = [rng.randbytes(size) for size in (1, 15359, 15360, 16385, 70002, MIB - 1, MIB, MIB)]
    offsets = [sum(map(len, pieces[:index])) for index in range(len(pieces))]
    for write in [nfs.start_write(file, *each) for each in zip(offsets, pieces)]:
        succeeded(write)
    nfs.commit(file)
    assert nas.path("/data/file").read_bytes() == nfs.read(file) == b"".join(pieces)

    for who in rpc.user(7, 8, list(range(16)), "m" * 255), rpc.user(9, 9, machine=""):
        for call in [nfs.acting_as(who).start(p.GETATTR, handle=file) for _ in range(100)]:
            succeeded(call)
        assert link.seen(p.GETATTR)[-1].credential.user == who.user
    nfs.acting_as(rpc.ANONYMOUS).start(p.GETATTR, handle=file).outcome()
    assert link.seen(p.GETATTR)[-1].credential == rpc.ANONYMOUS
    names = {"dir": nfs.root, "name": "a" * 4096, "to_dir": nfs.root}
    assert nfs.call(p.RENAME, to_name="b" * 4095, **names).status != p.Status.OK
    assert link.seen(p.RENAME)[-1].args.to_name == "b" * 4095

    assert proxy.status()["exports"][0]["tls"] is True
    assert "1 of 1 link up   TLS" in proxy.run("nfsplus-status").stdout
    proxy.wait_for_log(f"{link} is up under TLS")
    assert proxy.link(link)["errors"] == 0
    wait_until(lambda: link.count(p.NULL), "a probe")
    proxy.stop()
    wait_until(
        lambda: len(link.closed_clients) == len(link.clients), "a closure alert on each connection"
    )


def test_acls_of_the_greatest_size_pass_under_tls(lab, ca, link):
    nfs = lab.proxy(conf(ca, *enable_tls(ca, link))).mount()
    entries = [{"type": p.ACL_USER, "id": uid, "permissions": 4} for uid in range(4096)]
    acl = {"count": len(entries), "entries": entries}
    link.calls.alter(lambda args: setattr(args, "handle", b"stale"), p.SETACL)
    nfs.start(p.SETACL, handle=nfs.root, mask=p.BOTH_ACLS, access=acl, default=acl).outcome()
    assert [entry.id for entry in link.seen(p.SETACL)[0].args.default.entries] == [*range(4096)]


@pytest.mark.parametrize(
    "server, name, names, purposes",
    [
        ("nas.test", "auto", "DNS:NAS.test", "serverAuth"),
        ("127.0.0.11", "nas.test.", "DNS:other.test,DNS:nas.test", RPC_TLS_SERVER),
        ("nas.test", "2001:db8::1", "IP:2001:db8::1", ""),
    ],
)
def test_the_certificate_is_for_tls_name_or_else_the_server(
    lab, ca, link, server, name, names, purposes
):
    namespaces.set_hosts({"nas.test": [link.address]})
    link.tls = server_context(ca.issue(names, purposes))
    server_names = set()
    link.tls.sni_callback = lambda sock, server_name, context: server_names.add(server_name)
    assert lab.proxy(conf(ca, server, tls_name=name)).mount().create("file")
    assert server_names == {"nas.test" if names.startswith("DNS") else None}


def old_tls(ca):
    context = server_context(ca.issue("DNS:a.nas.test"))
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    return context


def context_with(names="DNS:a.nas.test", purposes="", days=1, **options):
    return lambda ca: server_context(ca.issue(names, purposes, days), **options)


REFUSALS = {
    "wrong name": (context_with("DNS:b.test"), "is for b.test, not for a.nas.test; check tls_name"),
    "address alone": (context_with("IP:127.0.0.11"), "is for 127.0.0.11, not for a.nas.test"),
    "wildcard": (context_with("DNS:*.nas.test"), "allows no wildcards"),
    "expired": (context_with(days=0), "certificate has expired"),
    "unknown CA": (lambda ca: context_with()(Authority(ca.cert.parent, "other")), "not in tls_ca"),
    "wrong purpose": (context_with(purposes="clientAuth," + RPC_TLS_SERVER + "1"), "purpose"),
    "TLS 1.2": (old_tls, "does not speak TLS 1.3"),
    "wants a certificate": (lambda ca: context_with(clients=ca)(ca), "wants a client certificate"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_failed_handshake_rejects_the_link_until_it_is_fixed(lab, ca, link, case):
    make, reason = REFUSALS[case]
    link.tls = make(ca)
    proxy = started(lab, conf(ca, link, tls_name="a.nas.test"))
    proxy.wait_for(link, "rejected", f"^TLS: .*{reason}")
    assert not nfs_calls(link)
    link.tls = context_with()(ca)
    proxy.wait_for(link, "up")


@pytest.mark.parametrize("alpn", [None, "h2"])
def test_strict_sends_no_call_to_a_nas_that_does_not_select_sunrpc(lab, ca, link, alpn):
    proxy = started(lab, conf(ca, *enable_tls(ca, link, alpn=alpn), tls_alpn="strict"))
    proxy.wait_for(link, "rejected", '^TLS: .*does not agree to ALPN "sunrpc"')
    assert not nfs_calls(link)
    enable_tls(ca, link)
    proxy.wait_for(link, "up")


def test_a_nas_without_alpn_is_taken_unless_that_is_strict(lab, ca, other_ca, link):
    proxy = lab.proxy(conf(ca, *enable_tls(ca, link, alpn=None)))
    nfs = proxy.mount()
    nfs.write(nfs.create("file"), 0, bytes(20000))
    first_calls = {seen.peer.port: seen.call.procedure for seen in reversed(link.log)}
    writer = next(seen.peer for seen in link.log if seen.call.procedure == p.WRITE)
    assert first_calls[writer.port] == p.NULL
    assert reload(proxy, conf(ca, link, tls_alpn="strict")).returncode == 0
    proxy.wait_for(link, "rejected", "ALPN .* remove tls_alpn = strict$")
    assert reload(proxy, conf(other_ca, link, tls_alpn="optional")).returncode == 0
    proxy.wait_for(link, "rejected", "not in tls_ca")


@pytest.mark.parametrize(
    "answer",
    [
        lambda probe, call: b"220 FTP server ready\r\n",
        lambda probe, call: rpc.record(call),
        lambda probe, call: rpc.record(rpc.pack_reply(rpc.xid_of(probe[4:]), b"")),
    ],
    ids=["greeting", "echo", "prepared"],
)
def test_another_service_with_the_certificate_gets_only_a_null_call(lab, ca, link, answer):
    def serve(sock, reply):
        sock.sendall(reply)
        with handshake(sock, link.tls) as secure, secure.makefile("rb") as stream:
            call = rpc.read_record(stream)
            secure.sendall(answer(reply, call))
            more = b""
            with contextlib.suppress(OSError):  # the daemon hangs up with no closure alert
                more = stream.read(1)
        received.append((rpc.Call.unpack(call).procedure, more))
        raise EOFError

    received = []
    link.edit_starttls_reply = serve
    proxy = started(lab, conf(ca, *enable_tls(ca, link, alpn=None)))
    proxy.wait_for(link, "rejected", "a service other than NFS")
    wait_until(lambda: received, "the end of a connection")
    assert set(received) == {(p.NULL, b"")}


def test_a_root_that_the_nas_denies_names_the_setting_to_change(lab, ca, link):
    own = ca.issue("DNS:host.test")
    nas_quirks.fail(link, p.GETATTR, p.Status.ACCES)
    proxy = started(lab, conf(ca, link, tls="no"))
    proxy.wait_for(link, "rejected", "ACCES .* set tls = yes$")
    # The host changes first, as the relay takes a plain call on a port with TLS for a failure.
    assert reload(proxy, conf(ca, link)).returncode == 0
    proxy.wait_for(link, "rejected", "does not offer")
    enable_tls(ca, link)
    proxy.wait_for(link, "rejected", "set tls_cert$")
    assert reload(proxy, conf(ca, link, tls_cert=own.cert, tls_key=own.key)).returncode == 0
    proxy.wait_for(link, "rejected", "or remove tls_cert$")


def test_a_nas_without_tls_gets_nothing_but_starttls(lab, ca, link):
    proxy = started(lab, conf(ca, link))
    proxy.wait_for(link, "rejected", "TLS: the NAS does not offer it")
    with pytest.raises(NfsError):
        proxy.mount()
    assert {(c.procedure, c.credential.flavor) for c in nfs_calls(link)} == {(p.NULL, 7)}


@pytest.mark.parametrize(
    "change, state, reason",
    [
        (lambda reply: rpc.record(reply[4:-4] + b"\0\0\0\3", 5), "up", ""),
        (lambda reply: reply.replace(b"STARTTLS", b"STARTSSL"), "rejected", "does not offer"),
        (lambda reply: reply + b"more", "rejected", "malformed reply to STARTTLS"),
        (lambda reply: reply[:4] + b"\0\0\0\0" + reply[8:], "rejected", "malformed reply"),
        (lambda reply: b"HTTP/1.1 400 Bad Request\r\n", "rejected", "malformed reply"),
        (
            lambda reply: rpc.record(rpc.pack_reply(rpc.xid_of(reply[4:]), b"", "PROG_UNAVAIL")),
            "down",
            "does not serve NFS",
        ),
    ],
    ids=["fragments", "token", "spurious", "xid", "no-rpc", "starting"],
)
def test_only_the_token_starts_a_handshake(lab, ca, link, change, state, reason):
    link.edit_starttls_reply = lambda sock, reply: change(reply)
    proxy = started(lab, conf(ca, *enable_tls(ca, link)))
    proxy.wait_for(link, state, reason)
    assert bool(link.clients) == (state == "up")


def break_off(sock, reply):
    sock.sendall(reply)
    sock.recv(1)
    raise EOFError


def fall_silent(sock, reply):
    sock.sendall(reply)
    while sock.recv(4096):
        pass
    raise EOFError


@pytest.mark.parametrize("fault", [break_off, fall_silent])
def test_a_handshake_that_the_network_ends_is_no_refusal(lab, ca, link, fault):
    original, link.edit_starttls_reply = link.edit_starttls_reply, fault
    proxy = started(lab, conf(ca, *enable_tls(ca, link), link_timeout="300ms"))
    proxy.wait_for(link, "down", "in the TLS handshake")
    link.edit_starttls_reply = original
    proxy.wait_for(link, "up")
    assert "rejected" not in proxy.log


def test_a_nas_that_drops_new_handshakes_is_down_once_calls_cannot_pass(lab, ca, link):
    proxy = lab.proxy(conf(ca, *enable_tls(ca, link)))
    nfs = proxy.mount()
    file = nfs.create("file")
    worker = next(seen.peer for seen in link.log if seen.call.procedure == p.CREATE)
    original, link.edit_starttls_reply = link.edit_starttls_reply, break_off
    nfs.write(file, 0, bytes(20000))
    assert [seen.peer for seen in link.log if seen.call.procedure == p.WRITE] == [worker]
    link.reset(lambda peer: peer == worker)
    call = nfs.start(p.GETATTR, handle=file)
    proxy.wait_for(link, "down", "check its tlshd")
    link.edit_starttls_reply = original
    succeeded(call)
    assert "too many" not in proxy.log


def test_a_call_behind_a_stalled_handshake_was_never_sent(lab, ca):
    a, b = enable_tls(ca, *lab.links(2))
    settings = {"routing": "round-robin", "link_timeout": "500ms", "write_fence": "1h"}
    nfs = lab.proxy(conf(ca, a, b, **settings)).mount()
    file = nfs.create("file")
    a.edit_starttls_reply = fall_silent
    for write in [nfs.start_write(file, 0, bytes(20000)) for _ in range(4)]:
        succeeded(write)
    assert (a.count(p.WRITE), b.count(p.WRITE)) == (0, 4)


def test_a_certificate_that_expires_under_a_running_daemon_rejects_the_link(lab, ca, link):
    proxy = lab.proxy(conf(ca, *enable_tls(ca, link)))
    nfs = proxy.mount()
    file = nfs.create("file")
    original, link.tls = link.tls, server_context(ca.issue(f"IP:{link}", days=0))
    write = nfs.start_write(file, 0, bytes(20000))  # on a connection of its own
    proxy.wait_for(link, "rejected", "expired")
    link.tls = original
    succeeded(write)
    assert link.count(p.WRITE) == 1


@pytest.mark.threaded
def test_reload_reads_the_certificates_again(lab, ca, other_ca, link, tmp_path):
    def install(identity):
        own.write_text(identity.cert.read_text() + identity.key.read_text())

    def client_names():
        return {client["subjectAltName"][0][1] for client in link.clients}

    own, trusted = tmp_path / "own.pem", shutil.copy(ca.cert, tmp_path / "trusted.pem")
    install(other_ca.issue("DNS:stranger.test"))
    proxy = started(lab, conf(ca, *enable_tls(ca, link, clients=ca), tls_ca=trusted, tls_cert=own))
    proxy.wait_for(link, "rejected", "refuses this host .*unknown ca.*check tls_cert")
    install(ca.issue("DNS:first.test"))
    assert reload(proxy).returncode == 0
    proxy.wait_for(link, "up")
    nfs = proxy.mount()
    file = nfs.create("file")

    own.write_text("half a certificate")
    refused = reload(proxy)
    assert refused.returncode != 0
    assert f"tls_cert: {own} holds no usable certificate" in refused.stdout + refused.stderr
    nfs.write(file, 0, bytes(20000))
    assert client_names() == {"first.test"}

    old, link.clients = link.clients, []
    earlier = len(proxy.log)
    install(ca.issue("DNS:second.test"))
    assert reload(proxy).returncode == 0
    wait_until(
        lambda: link.closed_clients.count(old[0]) == len(old), "the old connections to close"
    )
    nfs.write(file, 0, bytes(20000))
    assert client_names() == {"second.test"}
    assert f"{link} is" not in proxy.log[earlier:]

    shutil.copy(other_ca.cert, trusted)
    assert reload(proxy).returncode == 0
    proxy.wait_for(link, "rejected", "not in tls_ca")
    wait_until(
        lambda: len(link.closed_clients) == len(old + link.clients), "all connections to close"
    )


@pytest.mark.threaded
def test_reload_renews_the_certificates_of_a_link_that_a_removed_export_shared(
    lab, ca, other_ca, link, tmp_path
):
    trusted = shutil.copy(ca.cert, tmp_path / "trusted.pem")
    kept = conf(ca, *enable_tls(ca, link), tls_ca=trusted)
    proxy = lab.proxy(kept, kept.replace("/data", "/more"))
    shutil.copy(other_ca.cert, trusted)
    assert reload(proxy, kept).returncode == 0
    proxy.wait_for(link, "rejected", export="/data")


def test_reload_turns_tls_on_and_off(lab, ca, link):
    plain = conf(ca, link, tls="no")
    proxy = lab.proxy(plain)
    nfs = proxy.mount()
    file = nfs.create("file")
    for text, tls in (conf(ca, link), True), (plain, False):
        link.tls = enable_tls(ca, link)[0].tls if tls else None
        old = list(link.peers)
        assert json.loads(reload(proxy, text).stdout)["needs_restart"] == []
        nfs.attrs(file)
        assert [seen.peer for seen in link.log if seen.call.procedure == p.GETATTR][-1] not in old
        assert proxy.status()["exports"][0]["tls"] is tls


def test_reload_keeps_each_export_under_its_own_certificates(lab, ca, other_ca):
    (a,), (b,) = enable_tls(ca, lab.link()), enable_tls(other_ca, lab.link())
    first = conf(ca, a)
    second = export("/second", b, path="/data", tls="yes", tls_ca=other_ca.cert)
    proxy = lab.proxy(first)
    for sections in (second, first), (second,), (first, second):
        assert reload(proxy, *sections).returncode == 0
        assert proxy.mount("/second").names(proxy.mount("/second").root) == []
    proxy.wait_all_up()
    assert proxy.mount().create("file")
    assert "rejected" not in proxy.log


@pytest.mark.threaded
@pytest.mark.parametrize("fault", ["cut", "reset"])
def test_reads_and_writes_move_off_a_dying_link(lab, nas, ca, rng, fault):
    a, b = enable_tls(ca, *lab.links(2))
    settings = {"routing": "round-robin", "link_timeout": "1s", "write_fence": "100ms"}
    proxy = lab.proxy(conf(ca, a, b, **settings), threads=2)
    nfs, size = proxy.mount(), 1 << 16
    content = nas.put("/data/old", rng.randbytes(8 * size)).read_bytes()
    old, new, offsets = nfs.find("old"), nfs.create("new"), range(0, len(content), size)
    lost = a.replies.drop(p.READ), a.replies.drop(p.WRITE)
    reads = [nfs.start(p.READ, handle=old, offset=at, count=size) for at in offsets]
    lost[0].wait()
    writes = [nfs.start_write(new, at, content[at:][:size], p.FILE_SYNC) for at in offsets]
    lost[1].wait()
    a.cut() if fault == "cut" else a.refuse()
    assert b"".join(succeeded(read).data for read in reads) == content
    assert [succeeded(write).count for write in writes] == [size] * 8
    assert nas.path("/data/new").read_bytes() == content
    proxy.wait_for(a, "down")
    a.uncut() if fault == "cut" else a.listen()
    proxy.wait_for(a, "up")


def test_check_names_the_file_at_fault(lab, ca, tmp_path):
    own, other = ca.issue("DNS:host.test"), ca.issue("DNS:other.test")
    locked, pipe = tmp_path / "locked", tmp_path / "pipe"
    openssl("pkey", "-in", own.key, "-aes128", "-passout", "pass:word", "-out", locked)
    os.mkfifo(pipe)
    for settings, error in [
        ({"tls_cert": own.cert, "tls_key": own.key}, ""),
        ({"tls": "no", "tls_ca": "/absent"}, ""),
        ({"tls_ca": "/absent"}, "[export /data]: tls_ca: cannot read /absent: No such file"),
        ({"tls_ca": tmp_path}, "is not a regular file"),
        ({"tls_ca": pipe}, "is not a regular file"),
        ({"tls_ca": own.key}, f"tls_ca: {own.key} holds no usable certificate"),
        ({"tls_cert": own.cert}, "holds no private key; set tls_key"),
        ({"tls_cert": own.cert, "tls_key": own.cert}, "holds no usable private key"),
        ({"tls_cert": own.cert, "tls_key": other.key}, "is not that of the first certificate"),
        ({"tls_cert": own.cert, "tls_key": locked}, "has a passphrase"),
    ]:
        done = lab.daemon(conf(ca, "127.0.0.11", **settings)).run("nfsplusd", "--check")
        assert done.returncode == bool(error) and error in done.stderr, done.stderr


@pytest.mark.parametrize("encoding", ["ascii", "utf-8-sig"])
def test_pem_files_may_come_from_windows(lab, ca, other_ca, link, tmp_path, encoding):
    def join(name, *files):
        texts = (file.read_text().replace("\n", "\r\n") for file in files)
        (tmp_path / name).write_bytes(b"".join(text.encode(encoding) for text in texts))
        return tmp_path / name

    own = ca.issue("DNS:host.test")
    files = {"tls_ca": join("cas", other_ca.cert, ca.cert)}
    files["tls_cert"] = join("own", own.cert, own.key)
    assert lab.proxy(conf(ca, *enable_tls(ca, link, clients=ca), **files)).mount().create("file")


def test_the_doctor_explains_a_refusal(lab, ca, other_ca, link):
    proxy = started(lab, conf(other_ca, *enable_tls(ca, link)))
    proxy.wait_for(link, "rejected")
    assert "fix the export's tls settings" in proxy.run("nfsplus", "doctor", "--json").stdout


def test_the_doctor_sends_no_call_in_plain_text(lab, ca):
    def take():
        with listener.accept()[0] as sock, contextlib.suppress(ConnectionResetError):
            while data := sock.recv(65536):
                received.extend(data)

    received = bytearray()
    with socket.create_server(("127.0.0.11", p.NFS_PORT)) as listener:
        listener.settimeout(WAIT_TIMEOUT)
        thread = threading.Thread(target=take)
        thread.start()
        report = lab.daemon(conf(ca, "127.0.0.11")).run("nfsplus", "doctor", "--json").stdout
        thread.join()
    assert "port 2049 takes connections" in report
    assert len(received) > 1500 and not any(received[4:])
