"""Rules with which a relay holds, drops, delays or edits the messages in one direction."""

import dataclasses
import threading
from collections.abc import Callable
from typing import Any

from . import rpc
from .protocol import Procedure, Status
from .wait import wait_until


@dataclasses.dataclass
class Message:
    """A call, or the reply to it, on its way through a relay."""

    call: rpc.Call
    data: bytes
    send: Callable[[bytes], None]  # sends raw bytes to the message's destination
    send_back: Callable[[bytes], None]
    hang_up: Callable[[], None]  # resets the message's connection
    is_reply: bool = False
    fragment_size: int | None = None

    def edit(self, change: Callable[[Any], object]) -> None:
        """Lets `change` modify the call's arguments, or the reply's result if that is OK."""
        procedure = self.call.procedure
        if self.is_reply:
            result = procedure.result.unpack(rpc.reply_body(self.data))
            if getattr(result, "status", Status.OK) == Status.OK:
                change(result)
                self.data = rpc.pack_reply(self.call.xid, procedure.result.pack(result))
        else:
            call = rpc.Call.unpack(self.data)
            change(call.args)
            self.data = dataclasses.replace(call, body=procedure.arguments.pack(call.args)).pack()


# Selects all messages (None), those of one procedure, or those whose call passes a predicate.
Match = Procedure | Callable[[rpc.Call], object] | None
Onward = Callable[[], None]
Action = Callable[[Message, Onward], None]


def matches(match: Match, call: rpc.Call) -> bool:
    if isinstance(match, Procedure):
        return call.procedure == match
    return match is None or bool(match(call))


class Rule:
    """Acts on matching messages until it has matched `times` of them, or lift() is called."""

    def __init__(self, match: Match, times: int | None, action: Action | None) -> None:
        self.matched: list[rpc.Call] = []
        self._match = match
        self._times = times
        self._action = action  # None holds the messages until lift()
        self._held: list[Onward] = []
        self._lifted = False
        self._lock = threading.Lock()

    def wait(self, count: int = 1) -> None:
        wait_until(
            lambda: len(self.matched) >= count, f"{count} of {self._match} to reach the relay"
        )

    def lift(self, reverse: bool = False) -> None:
        """Ends the rule, and forwards the messages that it holds."""
        with self._lock:
            self._lifted = True
            held, self._held = self._held, []
        for onward in reversed(held) if reverse else held:
            onward()

    def apply(self, message: Message, onward: Onward) -> None:
        with self._lock:
            expired = self._lifted or len(self.matched) == self._times
            applies = not expired and matches(self._match, message.call)
            if applies:
                self.matched.append(message.call)
                if not self._action:
                    return self._held.append(onward)
        if applies and self._action:
            self._action(message, onward)
        else:
            onward()


class Rules:
    """The rules of one direction. They apply in the order in which they were added."""

    def __init__(self) -> None:
        self._rules: list[Rule] = []

    def add(self, action: Action | None, match: Match = None, times: int | None = None) -> Rule:
        rule = Rule(match, times, action)
        self._rules.append(rule)
        return rule

    def hold(self, match: Match = None, times: int | None = None) -> Rule:
        return self.add(None, match, times)

    def drop(self, match: Match = None, times: int | None = None) -> Rule:
        return self.add(lambda message, onward: None, match, times)

    def delay(self, seconds: float, match: Match = None, times: int | None = None) -> Rule:
        def action(message: Message, onward: Onward) -> None:
            timer = threading.Timer(seconds, onward)
            timer.daemon = True
            timer.start()

        return self.add(action, match, times)

    def fragment(self, size: int, match: Match = None, times: int | None = None) -> Rule:
        return self.touch(lambda message: setattr(message, "fragment_size", size), match, times)

    def alter(
        self, change: Callable[[Any], object], match: Match = None, times: int | None = None
    ) -> Rule:
        """Lets `change` modify the decoded arguments or result; see Message.edit()."""
        return self.touch(lambda message: message.edit(change), match, times)

    def mangle(
        self, change: Callable[[bytes], bytes], match: Match = None, times: int | None = None
    ) -> Rule:
        """Replaces the message with the raw bytes that `change` returns, record mark included."""
        return self.add(lambda message, onward: message.send(change(message.data)), match, times)

    def touch(
        self, change: Callable[[Message], object], match: Match = None, times: int | None = None
    ) -> Rule:
        def action(message: Message, onward: Onward) -> None:
            change(message)
            onward()

        return self.add(action, match, times)

    def forward(self, message: Message, first: int = 0) -> None:
        if first < len(self._rules):
            self._rules[first].apply(message, lambda: self.forward(message, first + 1))
        else:
            message.send(rpc.record(message.data, message.fragment_size))
