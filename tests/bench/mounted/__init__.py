"""The part of the benchmark that runs in a guest, on a mount of the kernel's own NFS client."""
