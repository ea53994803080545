import pytest

from earful.models.store.locate import locate
from harness.server import Server
from tests.peers import KEY


@pytest.fixture(scope="package")
def keyed(tmp_path_factory):
    """It has a key, a prefix, small limits, and no models for voices."""
    with Server(
        "--model", locate("tiny"), "--api-key", KEY, "--request-path", "/speech",
        "--max-upload", "2MiB", "--keywords", "Earful",
        env={"HF_HUB_CACHE": str(tmp_path_factory.mktemp("hub"))},
        client={"headers": {"authorization": f"Bearer {KEY}"}},
    ) as server:  # fmt: skip
        yield server
