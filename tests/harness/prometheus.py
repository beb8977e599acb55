"""Fetches the daemon's HTTP pages, and parses its metrics."""

import contextlib
import http.client
import json
import re
from dataclasses import dataclass, field

from .wait import WAIT_TIMEOUT

PORT = 9294
ADDRESS = f"127.0.0.1:{PORT}"

_LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


def get(path: str, address: str = ADDRESS, method: str = "GET") -> tuple[int, str]:
    with contextlib.closing(
        http.client.HTTPConnection(address, timeout=WAIT_TIMEOUT)
    ) as connection:
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read().decode()


@dataclass
class Family:
    help: str
    type: str = ""
    labels: list[str] = field(default_factory=list)


class Scrape:
    def __init__(self) -> None:
        status, self.text = get("/metrics")
        assert status == 200
        self.families: dict[str, Family] = {}
        self.samples: list[tuple[str, dict[str, str], float]] = []
        for line in self.text.splitlines():
            if line.startswith("# HELP "):
                _, _, name, text = line.split(" ", 3)
                family = self.families[name] = Family(text)
            elif line.startswith("# TYPE "):
                family.type = line.split()[3]
            else:
                series, value = line.rsplit(" ", 1)
                labels = {key: json.loads(f'"{text}"') for key, text in _LABEL.findall(series)}
                family.labels = [key for key in labels if key != "le"]
                self.samples.append((series.partition("{")[0], labels, float(value)))

    def value(self, name: str, **labels: str) -> float:
        """Returns the value of the only series with this name and these labels."""
        (value,) = (v for n, has, v in self.samples if n == name and labels.items() <= has.items())
        return value
