"""The HTTP listener: where it listens, /livez and /readyz, and clients that misbehave."""

import contextlib
import select
import socket

import pytest

from harness.conf import export
from harness.prometheus import ADDRESS, PORT, Scrape, get
from harness.resources import one_worker_frozen
from harness.wait import WAIT_TIMEOUT, wait_until

OK = (200, "ok\n")


@pytest.fixture
def proxy(lab, link):
    return lab.proxy(export("/data", link), metrics=ADDRESS)


def connect(lab):
    return lab.enter_context(socket.create_connection(("127.0.0.1", PORT), WAIT_TIMEOUT))


def rest_of(client):
    """Returns all that is received until the daemon closes the connection."""
    received = b""
    with contextlib.suppress(ConnectionError):
        while data := client.recv(65536):
            received += data
    return received


def is_closed(client, timeout=0):
    return bool(select.select([client], [], [], timeout)[0]) and not rest_of(client)


def test_it_is_off_by_default(lab, link):
    proxy = lab.proxy(export("/data", link))
    assert "metrics = off" in proxy.run("nfsplusd", "--check").stdout
    with pytest.raises(ConnectionRefusedError):
        get("/livez")


@pytest.mark.parametrize(
    "host, addresses", [("[::1]", ["[::1]"]), ("[::]", ["[::1]", "127.0.0.1"])]
)
def test_ipv6(lab, link, host, addresses):
    proxy = lab.proxy(export("/data", link), metrics=f"{host}:{PORT}")
    assert f"metrics = {host}:{PORT}\n" in proxy.run("nfsplusd", "--check").stdout
    assert {get("/livez", f"{address}:{PORT}") for address in addresses} == {OK}


def test_a_bad_address_is_refused(lab, link):
    daemon = lab.daemon()
    for text in "9294 :9294 localhost:9294 ::1:9294 [::1] [127.0.0.1]:1 127.0.0.1: []:1".split():
        daemon.configure(export("/data", link), metrics=text)
        assert "give a numeric address and a port" in daemon.run("nfsplusd", "--check").stderr
    for text in "127.0.0.1:0", "[::1]:65536":
        daemon.configure(export("/data", link), metrics=text)
        assert "out of range" in daemon.run("nfsplusd", "--check").stderr


def test_a_port_in_use_stops_the_start(lab, link):
    with socket.create_server(("127.0.0.1", PORT)):
        done = lab.daemon(export("/data", link), metrics=ADDRESS).run("nfsplusd")
    assert done.returncode == 1
    assert f"metrics in [proxy]: cannot listen at {ADDRESS}: Address already in use" in done.stderr


def test_without_a_nas_it_is_alive_but_not_ready(lab):
    a, b, c = lab.links(3)
    proxy = lab.proxy(export("/data", a, b), export("/more", c), metrics=ADDRESS)
    assert get("/readyz") == OK
    a.refuse()
    c.refuse()
    proxy.wait_for(a, "down")
    wait_until(lambda: get("/readyz") != OK, "/readyz to fail")
    assert get("/readyz") == (503, "/more has no link that is up; nfsplus-status says why\n")
    assert get("/livez") == OK
    assert Scrape().value("nfsplus_export_health", export="/more", health="down") == 1


def test_other_pages_and_methods(lab, proxy):
    assert get("/")[0] == 404
    assert get("/metrics", method="DELETE")[0] in (405, 501)
    client = connect(lab)
    client.sendall(b"HEAD /metrics HTTP/1.1\r\n\r\n")
    head, body = rest_of(client).split(b"\r\n\r\n")
    assert (b"version=0.0.4" in head, body) == (True, b"")


@pytest.mark.parametrize(
    "start",
    [
        b"\0\xff\r\n\r\n",
        b"GET /",
        b"GET /livez HTTP/1.1\r\nX: ",
        b"POST /livez HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n",
        b"POST /livez HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n",
        b"GET /metrics HTTP/1.1\r\n\r\n",
    ],
    ids=["garbage", "path", "header", "body", "chunk", "after"],
)
def test_an_endless_request_is_cut_off(lab, proxy, start):
    client = connect(lab)
    with pytest.raises(ConnectionError):
        client.sendall(start + b"1" * (64 << 20))
    assert get("/livez") == OK


def test_idle_clients_make_room(lab, proxy):
    idle = [connect(lab) for _ in range(40)]
    assert get("/livez") == OK
    assert [is_closed(client) for client in idle] == [True] * 25 + [False] * 15


def test_finished_clients_evict_no_idle_client(lab, proxy):
    idle = connect(lab)
    assert {get("/livez") for _ in range(40)} == {OK}
    idle.sendall(b"GET /livez HTTP/1.1\r\n\r\n")
    assert rest_of(idle).endswith(b"ok\n")


def test_a_trickling_client_is_dropped_and_a_stuck_worker_is_noticed(lab, link):
    """Both timeouts are 10 s, so one test waits for both."""
    proxy = lab.proxy(export("/data", link), metrics=ADDRESS, threads=2)
    client = connect(lab)

    def dropped():
        with contextlib.suppress(ConnectionError):
            client.send(b"G")
        return is_closed(client, 0.2)

    with one_worker_frozen(proxy):
        assert get("/livez") == OK
        wait_until(dropped, "the connection to be closed")
        wait_until(lambda: get("/livez")[0] == 503, "/livez to fail")
        assert Scrape().value("nfsplus_workers_alive") == 0
    wait_until(lambda: get("/livez") == OK, "the freed worker and the idle one to count as alive")
