"""Renders the Helm chart in scripts/kubernetes."""

import json
import subprocess
from pathlib import Path
from typing import Any

import yaml  # type: ignore

from .wait import WAIT_TIMEOUT

KUBERNETES = Path(__file__).resolve().parents[2] / "scripts/kubernetes"


class HelmError(Exception):
    """Helm failed. The message is its output."""


class Helm:
    def __init__(self) -> None:
        found = subprocess.run([KUBERNETES / "find-helm"], capture_output=True, text=True)
        if found.returncode != 0:
            raise FileNotFoundError(found.stderr.strip())
        self._program = found.stdout.strip()

    def _run(self, *words: str, values: dict[str, object]) -> str:
        options = ["--namespace=storage", "--kube-version=1.30.0", "--values=-"]
        done = subprocess.run(
            [self._program, *words, str(KUBERNETES / "chart"), *options],
            input=json.dumps({"image": {"repository": "nfsplus"}, **values}, ensure_ascii=False),
            capture_output=True,
            text=True,
            timeout=WAIT_TIMEOUT,
        )
        if done.returncode != 0:
            raise HelmError(done.stdout + done.stderr)
        return done.stdout

    def lint(self, **values: object) -> str:
        return self._run("lint", "--strict", values=values)

    def render(self, **values: object) -> dict[str, Any]:
        """Returns the objects of the release nfsplus in the namespace storage, by KIND/NAME."""
        text = self._run("template", "nfsplus", values=values)
        objects = [each for each in yaml.safe_load_all(text) if each]
        return {f"{each['kind']}/{each['metadata']['name']}": each for each in objects}
