"""What the scenarios are made of: a client, the daemon, a relay per link, and real NFS servers.

    Client --> Daemon --> Relay --> Ganesha
                      --> Relay --> Ganesha

Start reading at lab.py, which puts these together for one test.
"""
