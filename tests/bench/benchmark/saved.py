"""A JSON file that gathers the results of several runs, and keeps the latest of each case."""

import json
from pathlib import Path
from typing import Any

from harness.errors import Failure


Saved = dict[str, dict[str, Any]]  # by the name of the case


def load(path: Path) -> Saved:
    try:
        return {case["name"]: case for case in json.loads(path.read_text())["cases"]}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise Failure(f"{path} holds no results ({error}); name another file") from None


def write(path: Path, text: str) -> None:
    """An interruption leaves the old file whole."""
    draft = path.with_name(f"{path.name}.new")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)
    except OSError as error:
        raise Failure(f"cannot write {path}: {error.strerror}") from None


def store(path: Path, saved: Saved) -> None:
    write(path, json.dumps({"cases": list(saved.values())}, indent=1) + "\n")
