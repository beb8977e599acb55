"""What is measured, and the targets. To add a case, add a row to its subject's CASES."""

from . import blocks, limits, links, metadata, owners, shares
from .common import Case

__all__ = ["CASES", "ROUTE_NAMES", "Case"]

CASES = (*links.CASES, *metadata.CASES, *blocks.CASES, *limits.CASES, *owners.CASES, *shares.CASES)
ROUTE_NAMES = tuple(dict.fromkeys(route.name for case in CASES for route in case.routes))
