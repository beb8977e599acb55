"""Addresses and packet loss on the test's own loopback interface."""

import subprocess

from .namespaces import run

_FIELDS = {"to": "daddr", "from": "saddr"}
DIRECTIONS = list(_FIELDS)  # whether a packet goes to an address or comes from it


def add_address(address: str) -> None:
    """All of 127.0.0.0/8 is there from the start; an IPv6 address has to be added."""
    if ":" in address:
        run("ip", "address", "replace", f"{address}/128", "dev", "lo", "nodad")


def _table(address: str) -> str:
    return "inet cut_" + address.replace(".", "_").replace(":", "_")


def _drop(address: str, directions: list[str], condition: str = "") -> None:
    """Drops packets on arrival, so that no sender sees an error."""
    ip = "ip6" if ":" in address else "ip"
    rules = " ".join(f"{ip} {_FIELDS[way]} {address} {condition} drop;" for way in directions)
    chain = f"chain arrive {{ type filter hook prerouting priority -300; {rules} }}"
    run("nft", f"table {_table(address)} {{ {chain}; }}")


def cut(address: str) -> None:
    _drop(address, DIRECTIONS)


def use_ethernet_packets() -> None:
    """Loopback would carry 64 KiB in one packet. Call it before any connection is made."""
    run("ip", "link", "set", "lo", "mtu", "1500", "gso_max_segs", "1")


def lose_one_in_20(address: str, direction: str) -> None:
    _drop(address, [direction], "numgen inc mod 20 == 0")


def limit_rate(address: str, direction: str) -> None:
    """Drops what exceeds 1 MiB/s, as a full link with next to no queue does.

    A test on a busy machine must still be able to exceed the rate, and probes alone must not.
    """
    _drop(address, [direction], "limit rate over 1 mbytes/second")


def pass_only_small(address: str, direction: str) -> None:
    _drop(address, [direction], "meta length > 1000")


def uncut(address: str) -> None:
    """Ends all packet loss that was set up for the address."""
    run("nft", f"delete table {_table(address)}")


def bytes_queued_for(address: str) -> int:
    """Returns what TCP has yet to deliver to an IPv4 address, from closed sockets too."""
    listing = subprocess.check_output(["ss", "-Htn", "dst", address], text=True)
    return sum(int(line.split()[2]) for line in listing.splitlines())
