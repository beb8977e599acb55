"""The benchmark that scripts/bench runs.

    loadgen --> a route: direct, HAProxy or nfsplusd --> shaped links --> NFS-Ganesha, or synthnas

Start reading at cases/, the tables of what is measured.
"""
