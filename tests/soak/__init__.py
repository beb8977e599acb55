"""The soak test: files are checked against a model while links, the NAS and the daemon fail.

On the host, `trial` builds a `lab` and a `nas`, boots a `guest` and deals out `faults`. In that
guest, `agent` runs the `daemon` and the `crew`, in which each process is a `worker`.
"""


class Failure(Exception):
    """What fails a run."""
