"""A pseudo-terminal, and what a program has written to it."""

import contextlib
import os
import select

from .wait import wait_until


class Terminal:
    """`line` is the slave side, for the program. `keys` is the master side, for the test."""

    def __init__(self, lab: contextlib.ExitStack) -> None:
        self.keys, self.line = os.openpty()
        lab.callback(os.close, self.keys)
        lab.callback(os.close, self.line)
        self.shown = b""

    def until(self, text: str) -> str:
        """Returns what has been written since the last call, up to that text."""

        def arrived() -> bool:
            while select.select([self.keys], [], [], 0)[0]:
                self.shown += os.read(self.keys, 65536)
            return text.encode() in self.shown

        wait_until(arrived, f"the terminal to show {text!r}")
        before, _, self.shown = self.shown.partition(text.encode())
        return before.decode()
