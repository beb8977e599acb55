"""Runs seeded random operations through NFS+ and on a direct mount, and compares every result."""
