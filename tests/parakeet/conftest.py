import pytest

from tests.parakeet.checkpoints import save_random_parakeet


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return save_random_parakeet(tmp_path_factory.mktemp("parakeet") / "random-parakeet")
