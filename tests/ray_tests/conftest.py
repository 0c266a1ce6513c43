"""Ray starts once, and only where `isolated.py` has taken the network away."""

import tempfile

import pytest
from ray_tests.isolated import is_isolated


@pytest.fixture(scope="session", autouse=True)
def _no_network():
    """For every test here, since RLlib starts Ray by itself if it finds none."""
    if not is_isolated():
        pytest.fail(
            "Ray may start only with no network but loopback. Run: "
            "python tests/ray_tests/isolated.py pytest tests/ray_tests",
            pytrace=False,
        )


@pytest.fixture(scope="session")
def cluster(_no_network, _own_cache):
    """The `ray` module, connected to a small Ray of its own."""
    import ray

    # Not pytest's folder, whose path may be too long for a socket's name.
    with tempfile.TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True) as folder:
        ray.init(
            address="local",
            num_cpus=2,
            num_gpus=0,
            include_dashboard=False,
            object_store_memory=100 * 2**20,
            _temp_dir=folder,
        )
        try:
            yield ray
        finally:
            ray.shutdown()
