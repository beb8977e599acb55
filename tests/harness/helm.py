"""Rendering the chart of scripts/kubernetes."""

import json
import subprocess
from pathlib import Path
from typing import Any

import yaml  # type: ignore

from .wait import PATIENCE

KUBERNETES = Path(__file__).resolve().parents[2] / "scripts/kubernetes"


class Refusal(Exception):
    """Helm's words."""


class Helm:
    def __init__(self) -> None:
        """May download it, so it must be made before the tests leave the machine's network."""
        found = subprocess.run([KUBERNETES / "find-helm"], stdout=subprocess.PIPE, text=True)
        self.program = found.stdout.strip()

    def render(self, **values: object) -> dict[str, Any]:
        """The objects of the release nfsplus in the namespace storage, by KIND/NAME."""
        command = [self.program, "template", "nfsplus", str(KUBERNETES / "chart")]
        done = subprocess.run(
            [*command, "--namespace=storage", "--kube-version=1.30.0", "--values=-"],
            input=json.dumps({"image": {"repository": "nfsplus"}, **values}, ensure_ascii=False),
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        if done.returncode != 0:
            raise Refusal(done.stderr)
        objects = [each for each in yaml.safe_load_all(done.stdout) if each]
        return {f"{each['kind']}/{each['metadata']['name']}": each for each in objects}
