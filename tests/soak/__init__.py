"""The soak test: files are checked against a model while links, the NAS and the daemon fail.

On the host, run.py starts a NAS (nas.py), boots the client's guest (guest.py) and injects faults
(faults.py). In that guest, agent.py mounts the export and starts a pool of processes (pool.py),
each of which changes and verifies its own files (worker.py). control.py runs the daemon.

everything.py adds a second daemon, Redis and memcached (cluster.py), workers that use both daemons
(sharer.py, contents.py), an administrator's commands (commands.py), and checks of what the daemons
have used (features.py) and hold (usage.py).
"""
