"""Checks that the daemon's memory and file descriptors level off."""

from harness.errors import Failure


# In a shorter run, the caches are still filling.
MIN_SECONDS = 300

MEMORY_SLACK = 1.1
# Connections open as load needs them.
DESCRIPTOR_SLACK = 8


class UsageHistory:
    def __init__(self) -> None:
        self._samples: list[tuple[float, float, int]] = []

    def add(self, when: float, memory_mb: float, descriptors: int) -> None:
        self._samples.append((when, memory_mb, descriptors))

    def check(self) -> list[str]:
        """Fails if the peaks of the last quarter are above those of the quarter before. Returns
        lines for the summary, or none if the run was too short."""
        start, end = self._samples[0][0], self._samples[-1][0]
        if end - start < MIN_SECONDS:
            return []
        memory, descriptors = [0.0] * 4, [0] * 4
        for when, size, count in self._samples:
            quarter = min(int(4 * (when - start) / (end - start)), 3)
            memory[quarter] = max(memory[quarter], size)
            descriptors[quarter] = max(descriptors[quarter], count)
        lines = [
            f"peak MB         {', '.join(f'{size:.0f}' for size in memory)} by quarter",
            f"peak fds        {', '.join(map(str, descriptors))}",
        ]
        if (
            memory[3] > memory[2] * MEMORY_SLACK
            or descriptors[3] > descriptors[2] + DESCRIPTOR_SLACK
        ):
            raise Failure(f"the daemon does not level off: {'; '.join(lines)}")
        return lines
