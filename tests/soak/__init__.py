"""The soak test: files are checked against a model while links, the NAS and the daemon fail.

On the host, run.py starts a NAS (nas.py), boots the client's guest (guest.py) and injects faults
(faults.py). In that guest, agent.py mounts the export and starts a pool of processes (pool.py),
each of which changes and verifies its own files (worker.py). control.py runs the daemon.
"""
