"""A real Ray cluster of two nodes on this machine.

Ray probes outside addresses when it starts, so it runs in a network namespace with only loopback.
"""

import contextlib
import os
import secrets
import socket
import sys
import tempfile

# The command also gets its own process namespace, so that no process outlives it.
_ISOLATED = [
    "unshare", *([] if os.geteuid() == 0 else ["--map-root-user"]), "--net", "--pid", "--fork",
    "--kill-child", "--mount-proc", "sh", "-c", 'ip link set lo up && "$@"', "sh",
]  # fmt: skip
ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # makes Ray give every node the address 127.0.0.1
    "HF_HUB_OFFLINE": "1",
}


def is_isolated():
    return [name for _, name in socket.if_nameindex() if not name.startswith(("sit", "tunl"))] == [
        "lo"
    ]


def isolated(*python_arguments):
    """A command that runs Python with only loopback. Download models beforehand."""
    variables = [f"{name}={value}" for name, value in ENVIRONMENT.items()]
    return [*_ISOLATED, "env", *variables, sys.executable, *map(str, python_arguments)]


@contextlib.contextmanager
def two_nodes(cores_each=1):
    """Starts the cluster, and yields its address."""
    assert is_isolated(), "start this through `isolated`"
    from ray.cluster_utils import Cluster

    with tempfile.TemporaryDirectory(prefix="ray") as folder:
        node = {"num_cpus": cores_each, "object_store_memory": 200 << 20}
        head = node | {"include_dashboard": False}
        os.environ |= {"RAY_TMPDIR": folder, "RAY_AUTH_TOKEN": secrets.token_hex()}
        cluster = Cluster(initialize_head=True, head_node_args=head)
        try:
            cluster.add_node(**node)
            yield cluster.address
        finally:
            cluster.shutdown()
