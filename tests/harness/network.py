"""Addresses and packet loss on the test's own loopback interface."""

from .namespaces import run


def add_address(address: str) -> None:
    """All of 127.0.0.0/8 is there from the start; an IPv6 address has to be added."""
    if ":" in address:
        run("ip", "address", "replace", f"{address}/128", "dev", "lo", "nodad")


def _table(address: str) -> str:
    return "inet cut_" + address.replace(".", "_").replace(":", "_")


def cut(address: str) -> None:
    """Drops the address's packets on arrival, so that no sender sees an error."""
    ip = "ip6" if ":" in address else "ip"
    rules = f"{ip} saddr {address} drop; {ip} daddr {address} drop;"
    chain = f"chain arrive {{ type filter hook prerouting priority -300; {rules} }}"
    run("nft", f"table {_table(address)} {{ {chain}; }}")


def mend(address: str) -> None:
    run("nft", f"delete table {_table(address)}")
