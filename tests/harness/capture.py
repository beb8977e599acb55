"""Captures the packets on the test's loopback interface, and decodes them with tshark."""

import contextlib
import socket
import struct
import subprocess
from dataclasses import dataclass

from .protocol import Procedure
from .wait import WAIT_TIMEOUT

_ETH_P_ALL, _SO_RCVBUFFORCE, _SOL_PACKET, _PACKET_STATISTICS = 3, 33, 263, 6
_LARGEST = 1 << 18
_PCAP_HEADER = struct.pack("IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, _LARGEST, 1)

# tshark assigns our ports to other protocols, so tell it to decode every port as RPC.
_TSHARK = "tshark -n -r - -d tcp.port==1-65535,rpc -d udp.port==1-65535,rpc -T fields".split()
_FIELDS = """ip.src tcp.srcport udp.srcport ip.dst tcp.dstport udp.dstport rpc.msgtyp rpc.program
    rpc.procedure _ws.malformed data.len _ws.col.Info""".split()


@dataclass(frozen=True)
class Decoded:
    server: tuple[str, int]
    program: int
    number: int
    is_reply: bool


class Decoding:
    def __init__(self, pcap: bytes) -> None:
        self.messages: set[Decoded] = set()
        self.malformed: list[str] = []  # also packets with bytes left over
        command = _TSHARK + [f"-e{field}" for field in _FIELDS]
        done = subprocess.run(command, input=pcap, capture_output=True, timeout=WAIT_TIMEOUT)
        assert done.returncode == 0, done.stderr.decode()
        for line in done.stdout.decode(errors="replace").splitlines():
            self._add(dict(zip(_FIELDS, line.split("\t"), strict=True)))

    def exchanged(self, procedure: Procedure, address: str, port: int | None = None) -> bool:
        """Returns whether that server both received a call of `procedure` and replied to one."""
        return {False, True} == {
            message.is_reply
            for message in self.messages
            if (message.program, message.number) == (procedure.program, procedure.number)
            and message.server == (address, port or message.server[1])
        }

    def _add(self, packet: dict[str, str]) -> None:
        if packet["_ws.malformed"] or packet["data.len"]:
            self.malformed.append(f"{packet['ip.src']}: {packet['_ws.col.Info']}")
        columns = (packet[f"rpc.{name}"] for name in ("msgtyp", "program", "procedure"))
        for is_reply, program, number in zip(*(text.split(",") for text in columns if text)):
            end = "src" if int(is_reply) else "dst"
            server = packet[f"ip.{end}"], int(packet[f"tcp.{end}port"] or packet[f"udp.{end}port"])
            self.messages.add(Decoded(server, int(program), int(number), end == "src"))


class Capture:
    """A packet socket. The kernel queues packets as they are sent, so a test need not wait."""

    def __init__(self) -> None:
        self._socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK)
        self._socket.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 128 << 20)
        self._socket.bind(("lo", _ETH_P_ALL))

    def decode(self) -> Decoding:
        pcap = [_PCAP_HEADER]
        with contextlib.suppress(BlockingIOError):
            while True:
                packet, (_, _, kind, _, _) = self._socket.recvfrom(_LARGEST)
                if (
                    kind == socket.PACKET_OUTGOING
                ):  # loopback shows each packet a second time, incoming
                    pcap += [struct.pack("IIII", len(pcap), 0, len(packet), len(packet)), packet]
        statistics = self._socket.getsockopt(_SOL_PACKET, _PACKET_STATISTICS, 8)
        assert struct.unpack("II", statistics)[1] == 0, "the capture has lost packets"
        return Decoding(b"".join(pcap))

    def close(self) -> None:
        self._socket.close()
