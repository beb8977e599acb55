"""The case of invalidation."""

from .. import invalidation
from ..figures import Figure, under
from .common import FOUR, Case
from .fleet import WITH

CHANGES = 30

CASES = (
    Case(
        "news-delay",
        f"{CHANGES} changes through one daemon show at another, with ttl = forever",
        FOUR,
        None,
        invalidation.delays(CHANGES),
        (
            Figure("median delay, ms", "p50_ms"),
            Figure("longest, ms", "max_ms", under(1000), summary=max),
        ),
        (WITH,),
        rounds=1,
    ),
)
