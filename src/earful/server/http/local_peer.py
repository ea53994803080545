"""Asks the system who holds the other end of a loopback connection.

No header can tell a program of the server's user from a proxy that speaks for strangers. But a
proxy runs as a user of its own.
"""

import contextlib
import os
import sys
from pathlib import Path

import psutil


def is_own_user(peer_port: int, server_port: int) -> bool:
    """On Linux root counts too, since a service's own user often cannot log in."""
    if sys.platform != "linux":
        return is_own_process(peer_port, server_port)
    owners = set()
    for table in Path("/proc/net").glob("tcp*"):
        for row in table.read_text().splitlines()[1:]:
            _, near, far, _, _, _, _, uid, _, inode, *_ = row.split()
            is_peer = near.endswith(f":{peer_port:04X}") and far.endswith(f":{server_port:04X}")
            if is_peer and inode != "0":  # a socket that has been closed is listed as root's
                owners.add(int(uid))
    return bool(owners) and owners <= {os.geteuid(), 0}


def is_own_process(peer_port: int, server_port: int) -> bool:
    """Slower than Linux's table, but it works on every system and needs no privileges."""
    user = psutil.Process().username()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.username() == user and any(
                each.raddr and (each.laddr[1:], each.raddr[1:]) == ((peer_port,), (server_port,))
                for each in process.net_connections("tcp")
            ):
                return True
    return False
