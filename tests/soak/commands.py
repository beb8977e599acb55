"""What an administrator does to each daemon during the faults of `everything`."""

from harness.netlab import server_address

METRICS = {"main": "127.0.0.1:9294", "peer": "127.0.0.1:9295"}


def commands_for(daemon: str) -> list[tuple[str, str]]:
    """Returns command lines to run in turn, each with a pattern that its output must have."""
    return [
        ("nfsplus warm --pin=soak localhost:/data/pinned", ""),
        ("nfsplus trace --timeout 3s", r" /data/"),
        ("nfsplus warm --cluster localhost:/data/dataset", ""),
        (f"busybox wget -qO- http://{METRICS[daemon]}/metrics", r"\nnfsplus_cluster_hits_total \d"),
        ("nfsplus refresh localhost:/data/dataset", ""),
        (f"nfsplus drain {server_address(2)} --timeout 20s", ""),
        (f"nfsplus resume {server_address(2)}", ""),
        ("nfsplus drop localhost:/data/pinned/sample1 localhost:/data/dataset/part0", ""),
        ("nfsplus profile --timeout 3s", r"\bREAD\b"),
        ("nfsplus datasets", r"100\.0% +pinned +/data/pinned"),
        ("nfsplus refresh --cluster localhost:/data/dataset/part1", ""),
        ("nfsplus unpin soak", ""),
    ]
