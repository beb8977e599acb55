"""Checks that a daemon's memory and file descriptors level off."""

from statistics import median

from harness.errors import Failure

# One sample follows each fault.
MIN_SAMPLES = 40

MEMORY_SLACK = 1.1
# Connections open as load needs them.
DESCRIPTOR_SLACK = 8


class UsageHistory:
    """The samples of the daemon's last process, since a restart would hide a leak."""

    def __init__(self) -> None:
        self._pid = 0
        self._samples: list[tuple[float, int]] = []

    def add(self, pid: int, memory_mb: float, descriptors: int) -> None:
        if pid != self._pid:
            self._pid, self._samples = pid, []
        self._samples.append((memory_mb, descriptors))

    def describe(self) -> str:
        memory, descriptors = self._quarters()
        return (
            f"{', '.join(f'{size:.1f}' for size in memory)} MB and "
            f"{', '.join(f'{count:.0f}' for count in descriptors)} descriptors, "
            f"by quarter of its last {len(self._samples)} faults"
        )

    def check(self) -> None:
        """Compares the last quarter with the second. In the first, the caches are filling."""
        if len(self._samples) < MIN_SAMPLES:
            raise Failure(f"the daemon has lived for only {len(self._samples)} faults")
        memory, descriptors = self._quarters()
        if (
            memory[3] > memory[1] * MEMORY_SLACK
            or descriptors[3] > descriptors[1] + DESCRIPTOR_SLACK
        ):
            raise Failure(f"the daemon does not level off: {self.describe()}")

    def _quarters(self) -> tuple[list[float], list[float]]:
        """Returns medians, which a burst of calls or connections does not move."""
        count = len(self._samples)
        quarters = [self._samples[n * count // 4 : (n + 1) * count // 4] for n in range(4)]
        memory = [median(size for size, _ in quarter) for quarter in quarters if quarter]
        descriptors = [median(fds for _, fds in quarter) for quarter in quarters if quarter]
        return memory, descriptors
