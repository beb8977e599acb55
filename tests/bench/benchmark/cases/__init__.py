"""What is measured, and the targets. To add a case, add a row to its subject's CASES."""

from . import (
    blocks,
    connections,
    fleet,
    freshness,
    limits,
    links,
    memcached,
    metadata,
    invalidation,
    mounts,
    owners,
    pauses,
    shared_metadata,
    shares,
    tls,
    whole_nas,
)
from .common import Case

__all__ = ["CASES", "ROUTE_NAMES", "Case"]

_SUBJECTS = (
    mounts,
    links,
    connections,
    tls,
    metadata,
    blocks,
    freshness,
    limits,
    owners,
    shared_metadata,
    shares,
    fleet,
    memcached,
    invalidation,
    pauses,
    whole_nas,
)
CASES: tuple[Case, ...] = tuple(case for subject in _SUBJECTS for case in subject.CASES)
ROUTE_NAMES = tuple(dict.fromkeys(route.name for case in CASES for route in case.routes))
