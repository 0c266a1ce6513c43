"""A real cluster of two Ray nodes on loopback. It needs a process apart from RLlib's tests."""

import contextlib
import tempfile

import pytest
from ray_tests.conftest import _no_network  # noqa: F401

NODE = {"num_cpus": 2, "num_gpus": 0, "object_store_memory": 100 * 2**20}


@pytest.fixture(scope="session")
def nodes(_no_network, _own_cache):  # noqa: F811
    import ray
    from ray.cluster_utils import Cluster

    with contextlib.ExitStack() as stack:
        # Not pytest's folder, whose path may be too long for a socket's name.
        folder = tempfile.TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True)
        # Not `temp_dir`: Ray would still note its address in /tmp/ray, which may not exist.
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("RAY_TMPDIR", stack.enter_context(folder))
        head = {**NODE, "include_dashboard": False}
        cluster = Cluster(initialize_head=True, head_node_args=head)
        stack.callback(cluster.shutdown)
        cluster.add_node(**NODE, resources={"second": 2})
        cluster.wait_for_nodes()
        ray.init(address=cluster.address, log_to_driver=False)
        stack.callback(ray.shutdown)
        yield cluster
