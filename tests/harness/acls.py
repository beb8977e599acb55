"""Builds NFSACL lists, and the GETACL and SETACL calls that carry them."""

from . import protocol as p
from .client import Client
from .connection import Pending
from .xdr import Fields


def acl(named: int = 1) -> Fields:
    """Returns an ACL as Linux sends it, with `named` entries for named users."""
    entries = [(p.ACL_OWNER, 0), *((p.ACL_USER, 1000 + n) for n in range(named))]
    entries += [(p.ACL_OWNING_GROUP, 0), (p.ACL_MASK, 0), (p.ACL_OTHER, 0)]
    listed = [Fields(type=kind, id=number, permissions=5) for kind, number in entries]
    return Fields(count=len(listed), entries=listed)


def get_acl(nfs: Client, handle: bytes, mask: int = p.ACCESS_ACL) -> Pending:
    return nfs.start(p.GETACL, handle=handle, mask=mask)


def set_acl(nfs: Client, handle: bytes, named: int = 1) -> Pending:
    return nfs.start(p.SETACL, handle=handle, mask=0x5, access=acl(named), default=acl(named))
