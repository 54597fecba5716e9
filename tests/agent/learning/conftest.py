import pytest

from tests.support import learners


@pytest.fixture(scope="session")
def blobs(tmp_path_factory):
    return learners.write_blobs(tmp_path_factory.mktemp("data") / "blobs.npz")
