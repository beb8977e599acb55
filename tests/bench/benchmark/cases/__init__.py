"""What is measured, and the targets. To add a case, add a row to its subject's CASES."""

from . import blocks, links, metadata
from .common import Case

__all__ = ["CASES", "Case"]

CASES = (*links.CASES, *metadata.CASES, *blocks.CASES)
