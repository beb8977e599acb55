"""The counts of a run, and the summary that is printed from them."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Stats:
    seconds: float = 0
    faults: Counter[str] = field(default_factory=Counter)
    operations: int = 0
    commands: int = 0
    repeated_commands: int = 0
    bytes_verified: int = 0
    longest_stall: float = 0
    extra_lines: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def add(self, other: "Stats") -> None:
        self.seconds += other.seconds
        self.faults += other.faults
        self.operations += other.operations
        self.commands += other.commands
        self.repeated_commands += other.repeated_commands
        self.bytes_verified += other.bytes_verified
        self.longest_stall = max(self.longest_stall, other.longest_stall)
        self.errors += other.errors

    def describe(self, title: str) -> str:
        kinds = ", ".join(f"{kind}: {count}" for kind, count in sorted(self.faults.items()))
        lines = [
            f"{title}: {'FAILED' if self.errors else 'passed'} after {self.seconds:.0f} s",
            f"faults          {self.faults.total()} ({kinds})",
            f"operations      {self.operations:,}",
            f"commands        {self.commands} ({self.repeated_commands} repeated after a fault)",
            f"bytes verified  {self.bytes_verified:,}",
            f"longest stall   {self.longest_stall:.1f} s",
            *self.extra_lines,
            f"errors          {len(self.errors)}",
        ]
        return "\n  ".join(lines + self.errors)
