"""ACLs in their form on the wire."""

from . import protocol as p
from .xdr import Fields


def acl(named: int = 1) -> Fields:
    """As Linux sends it, with so many named users."""
    entries = [(p.ACL_OWNER, 0), *((p.ACL_USER, 1000 + n) for n in range(named))]
    entries += [(p.ACL_OWNING_GROUP, 0), (p.ACL_MASK, 0), (p.ACL_OTHER, 0)]
    listed = [Fields(type=kind, id=number, permissions=5) for kind, number in entries]
    return Fields(count=len(listed), entries=listed)
