"""The driver that measures how well calls find the node that owns their file."""

import math
import time

from .cluster import Cluster
from .drivers import Driver, Run, Sample, background_load, loadgen_command
from .epochs import prefixed
from .synthetic import Tree

WATCH_SECONDS = 10
OWNER_PERCENT = 90


def _watch(cluster: Cluster) -> Sample:
    """The share of calls that reach their owner, second by second."""
    start, before, shares = time.monotonic(), cluster.counts(), []
    for second in range(1, WATCH_SECONDS + 1):
        time.sleep(max(0, start + second - time.monotonic()))
        now = cluster.counts()
        shares.append(100 * (now[0] - before[0]) / max(1, sum(now) - sum(before)))
        before = now
    last_below = max((n for n, share in enumerate(shares, 1) if share < OWNER_PERCENT), default=0)
    return {f"second{n}.owner_percent": share for n, share in enumerate(shares, 1)} | {
        "settled_s": last_below + 1 if last_below < WATCH_SECONDS else math.inf
    }


def scattered_reads(tree: Tree, move: bool) -> Driver:
    """The clock starts with the first call. The rate is that of the whole run, learning and all."""
    arguments = (
        f"--work scatter --file tree --folders {tree.directories} --files {tree.files_each} "
        f"--digits 20 --file-size {tree.file_size} --size 4K --depth 4 --warm-up 0 --time 1000"
    )

    def drive(run: Run) -> Sample:
        assert run.cluster
        cluster = run.cluster
        # The synthetic files are all zeros, not the pattern.
        command = [word for word in loadgen_command(run, arguments) if word != "--verify"]
        with background_load(run, command, lambda: sum(cluster.counts()) > 0) as load:
            sample = _watch(cluster)
            if move:
                cluster.move_owners()
                sample |= prefixed("moved", _watch(cluster))
        return sample | load

    return drive
